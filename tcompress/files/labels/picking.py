"""Turning a selection by coordinates into one by indices."""

import posixpath
from collections.abc import Mapping, Sequence
from typing import Any

from tcompress.errors import CorruptError, InputError
from tcompress.files.archives.interface import ArchivedVariable
from tcompress.files.labels.coordinates import coordinate_of
from tcompress.files.options import find
from tcompress.sources.model import listing

Labels = Mapping[str, Any]  # for each coordinate's name, a value or a slice of values
Variables = Mapping[str, ArchivedVariable]


def with_labels(
    slices: Mapping[str | int, slice | int] | None, sel: Labels | None, file: Variables, words: Sequence[str] | None
) -> dict[str | int, slice | int]:
    """Add the indices that `sel` means for the variables that `words` name, or for all."""
    picks = dict(slices or {})
    if not sel:
        return picks
    if not isinstance(sel, Mapping):
        raise InputError("sel must map coordinates to values, as in sel={'lat': slice(40, 60)}")
    if not all(isinstance(key, str) for key in picks):
        raise InputError("with --sel, name the dimensions that --slice cuts, as in lev=0:10")
    asked = [file[name] for word in words for name in find(word, file)] if words else list(file.values())
    for name, label in sel.items():
        found = [(dim, coordinate_of(each).pick(label)) for dim, each in _coordinates(name, file, asked)]
        dim, pick = found[0]
        if any(other != found[0] for other in found):
            raise InputError(f"{name} differs from group to group; choose one group's variables with --var")
        if dim in picks:
            raise InputError(f"{dim} is selected twice")
        picks[dim] = pick
    return picks


def _coordinates(name: str, file: Variables, asked: Sequence[ArchivedVariable]) -> list[tuple[str, ArchivedVariable]]:
    """Find the coordinates of this name that the variables lie along, each with its dimension."""
    vectors = {key: each.dims[0] for key, each in file.items() if each.dims and len(each.dims) == 1}
    named = [key for key in file if name in (key, posixpath.basename(key))]
    if not (candidates := {posixpath.dirname(key): key for key in named if key in vectors}):
        if named:
            raise InputError(f"--sel needs a coordinate of one named dimension, and {name} is not one; use --slice")
        known = [key for key, dim in vectors.items() if posixpath.basename(key) == dim]
        hint = f"there are: {listing(known, 12)}" if known else "--slice selects by index"
        raise InputError(f"there is no coordinate {name}; {hint}")
    dims, used = {vectors[key] for key in candidates.values()}, {}
    for variable in (each for each in asked if dims.intersection(each.dims or ())):
        group = posixpath.dirname(variable.name)
        while group and group not in candidates:
            group = posixpath.dirname(group)
        key = candidates.get(group, name)
        lengths = dict(zip(variable.dims or (), variable.shape))
        if key not in vectors or lengths.get(vectors[key]) != file[key].shape[0]:
            raise InputError(f"no coordinate {name} fits {variable.name}; choose other variables with --var")
        if file[key].lost:
            raise CorruptError(f"{key} has lost {file[key].lost[0]}; --slice selects by index")
        used[key] = vectors[key]
    if not used:
        raise InputError(f"none of these variables lies along {name}")
    return [(dim, file[key]) for key, dim in used.items()]
