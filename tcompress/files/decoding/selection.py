"""Choosing the variables, and the parts of them, that a new file is to hold."""

from collections.abc import Mapping, Sequence
from typing import Any

from tcompress.container.read.variable import StoredVariable
from tcompress.errors import InputError
from tcompress.files.archives.interface import Archive, ArchivedVariable
from tcompress.files.archives.view import View
from tcompress.files.decoding.subsets import Picks, consistent, lengths_of, with_samples
from tcompress.files.options import find
from tcompress.sources.conventions import netcdf_default_fill
from tcompress.sources.conventions.indices import indices
from tcompress.sources.conventions.relations import with_companions
from tcompress.sources.formats.export import ExportContents
from tcompress.sources.model import SourceVariable, listing

FillValues = float | Mapping[str, float | None] | None  # by variables' names or patterns, with "*" for the other fields


def view(stored: ArchivedVariable, picks: Picks) -> SourceVariable:
    """Describe the picked part of a stored variable."""
    chosen = [pick_along(stored, axis, picks) for axis in range(len(stored.shape))]
    values = View(stored, tuple(chosen))
    dims = stored.dims and tuple(dim for dim, pick in zip(stored.dims, chosen) if isinstance(pick, range))
    attrs = dict(stored.attrs)
    fills = [fill for fill in stored.missing.values if fill != netcdf_default_fill(stored.dtype)]
    if fills and not attrs.keys() & {"_FillValue", "missing_value"}:
        attrs["_FillValue"] = stored.dtype.type(fills[0])
    return SourceVariable(stored.name, values, dims, attrs, values.grain, stored.notes.get("deflate", 0))


def pick_along(stored: ArchivedVariable, axis: int, picks: Picks) -> range | int:
    dim = stored.dims[axis] if stored.dims else axis
    pick, length = picks.get(dim, picks.get(axis, slice(None))), stored.shape[axis]
    try:
        chosen = range(length)[pick]
    except IndexError as error:
        raise InputError(f"index {pick} is outside {dim} of {stored.name}, whose length is {length}") from error
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot slice {dim}: {error}") from error
    if length and isinstance(chosen, range) and not chosen:
        raise InputError(f"the slice of {dim} is empty: its length in {stored.name} is {length}")
    return chosen


def select(
    stored: Mapping[str, ArchivedVariable], words: Sequence[str] | None, picks: Picks, companions: bool
) -> dict[str, SourceVariable]:
    """Return the parts asked for; with `companions`, their coordinates, bounds and the like too."""
    asked = [name for word in words for name in find(word, stored)] if words else list(stored)
    whole = whole_views(stored)
    wanted = with_companions(asked, whole) if words else set(asked)
    links = [link for link in indices(whole) if link.name in wanted]
    # A ragged array is sliced along the dimension of its counts, which it does not have itself.
    counts = [stored[link.name] for link in links if link.is_count and all(isinstance(key, str) for key in picks)]
    picks = by_name(picks, [stored[name] for name in asked] + counts)
    checked(picks, [stored[name] for name in wanted])
    if companions:
        picks = consistent(picks, links, whole)
    else:
        picks, wanted = with_samples(picks, links, whole), set(asked)
    return {name: view(each, picks) for name, each in stored.items() if name in wanted}


def with_fill_values(file: Mapping[str, StoredVariable], given: FillValues) -> Mapping[str, StoredVariable]:
    """Return a file's variables with one more missing value each: that named for it, or else the one for all fields."""
    if given is None:
        return file
    own = dict(given) if isinstance(given, Mapping) else {"*": given}
    numeric = [name for name, each in file.items() if each.dtype.kind in "iuf"]
    fields = [name for name in numeric if "exact" not in file[name].notes] or numeric
    values: dict[str, Any] = dict.fromkeys(fields, own.pop("*", None))
    values |= {name: value for word, value in own.items() for name in find(word, file)}
    return {
        name: each if values.get(name) is None else each.with_fill_value(values[name]) for name, each in file.items()
    }


def whole_views(stored: Mapping[str, ArchivedVariable]) -> dict[str, SourceVariable]:
    return {name: view(each, {}) for name, each in stored.items()}


def checked(picks: Picks, variables: Sequence[ArchivedVariable]) -> None:
    """Refuse picks that are out of range, or empty."""
    for each in variables:
        for axis, dim in enumerate(each.dims or ()):
            if dim in picks:
                pick_along(each, axis, picks)


def by_name(picks: Picks, asked: Sequence[ArchivedVariable]) -> Picks:
    """Check the picks. Axis numbers become names where they can, so that coordinates are cut alike."""
    known = dict.fromkeys(dim for each in asked for dim in each.dims or ())
    layouts = {each.dims or len(each.shape) for each in asked}
    named: dict[str | int, slice | int] = {}
    for key, pick in picks.items():
        if isinstance(key, str) and key not in known:
            hint = f"there are: {', '.join(known)}" if known else "the axes have no names, so slice as in 0:10,:,5"
            raise InputError(f"there is no dimension {key}; {hint}")
        if not isinstance(key, str):
            if len(layouts) != 1:
                raise InputError("the variables' axes differ; name the dimensions to slice, or choose one with --var")
            if not 0 <= key < len(asked[0].shape):
                raise InputError(f"{asked[0].name} has only {len(asked[0].shape)} axes")
            key = asked[0].dims[key] if asked[0].dims else key
        named[key] = pick
    return named


def contents_of(archive: Archive, chosen: dict[str, SourceVariable]) -> ExportContents:
    """Put chosen variables together with their groups."""
    file, declared = archive.variables, archive.dimensions
    used = {
        dim: length
        for name in sorted(chosen, key=lambda name: -name.count("/"))
        for dim, length in zip(chosen[name].dims or (), chosen[name].values.shape)
    }
    # An index needs the dimensions that it points into, whether or not a variable has them.
    if targets := [dim for link in indices(chosen) for dim in link.targets if dim not in used]:
        lengths = lengths_of(whole_views(file).values()) | declared
        used |= {dim: lengths[dim] for dim in targets if dim in lengths}
        declared = declared | {dim: used[dim] for dim in targets if dim in used}
    unused = declared.keys() - {dim for each in file.values() for dim in each.dims or ()}
    kept = used | {dim: declared[dim] for dim in unused if len(chosen) == len(file)}
    groups = {
        group: attrs
        for group, attrs in archive.groups.items()
        if not group or len(chosen) == len(file) or any(name.startswith(group + "/") for name in chosen)
    }
    return ExportContents(chosen, groups, archive.unlimited, {dim: kept[dim] for dim in declared if dim in kept})


def refuse_to_drop(carried: Mapping[str, str], remedy: str) -> None:
    if carried:
        listed = listing([f"{name} ({why})" for name, why in carried.items()], 8)
        raise InputError(f"a newly defined file cannot hold {listed}; {remedy}")
