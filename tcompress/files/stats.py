"""The statistics of a file's variables."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.container.read.variable import StoredVariable
from tcompress.errors import InputError
from tcompress.files.archives.opening import open_archive
from tcompress.files.archives.view import as_slice
from tcompress.files.decoding.decode import refuse_lost
from tcompress.files.decoding.selection import (
    FillValues,
    Picks,
    by_name,
    checked,
    pick_along,
    whole_views,
    with_fill_values,
)
from tcompress.files.decoding.subsets import consistent, with_samples
from tcompress.files.labels.picking import Labels, with_labels
from tcompress.files.options import find
from tcompress.files.work import Work
from tcompress.reductions.query import axis_numbers
from tcompress.reductions.statistics import Reductions
from tcompress.sources.conventions import text
from tcompress.sources.conventions.indices import indices

FIGURES = ("min", "max", "mean", "std", "var", "sum", "norm")
Weights = dict[tuple[str, ...], Array]  # by their dimensions


@dataclass(frozen=True)
class Statistics:
    name: str
    units: str
    indices: list[int] | None  # along `per`; each figure is then a list
    figures: dict[str, Any]
    counted_markers: tuple[float, ...]  # values that look like markers of missing ones, but are not declared


def file_statistics(
    path: Path,
    *,
    figures: Sequence[str],
    variables: Sequence[str] | None = None,
    slices: Picks | None = None,
    sel: Labels | None = None,
    per: str | int | None = None,
    weights: Sequence[str] | None = None,
    fill_value: FillValues = None,
    tier: int | None = None,
    workers: int | None = None,
    memory: int = DEFAULT_MEMORY,
) -> list[Statistics]:
    """Reduce the variables named, or else the real fields, over all their axes but `per`."""
    if not figures or set(figures) - set(FIGURES):
        raise InputError(f"choose among the figures {', '.join(FIGURES)}, not {', '.join(figures or ())!r}")
    with open_archive(path, Work.of(workers, memory), tier=tier) as archive:
        file = archive.reducible("stats")
        stored = with_fill_values(file, fill_value)
        chosen = _chosen(stored, variables, per)
        refuse_lost(named := [each.name for each in chosen], file)
        picks, arrays = _picks(stored, chosen, with_labels(slices, sel, file, variables or named)), Weights()
        for word in weights or ():
            dims, values = _weight(stored, word, chosen)
            arrays[dims] = arrays.get(dims, 1) * values
        return [_statistics(each, figures, picks, per, arrays) for each in chosen]


def _picks(file: Mapping[str, StoredVariable], chosen: list[StoredVariable], slices: Picks) -> Picks:
    """Extend a slice of a ragged array's stations to their samples, and refuse one that an index would ignore."""
    whole, dims = whole_views(file), {dim for each in chosen for dim in each.dims or ()}
    links = [link for link in indices(whole) if link.is_count and dims.intersection(link.targets)]
    counts = [file[link.name] for link in links if all(isinstance(key, str) for key in slices)]
    picks = by_name(slices, chosen + counts)
    checked(picks, counts)
    lists = [link for link in indices(whole) if whole[link.name].attrs.keys() & {"instance_dimension", "compress"}]
    consistent(picks, [link for link in lists if dims.intersection(link.rows)], whole)
    return with_samples(picks, links, whole)


def _chosen(
    file: Mapping[str, StoredVariable], words: Sequence[str] | None, per: str | int | None
) -> list[StoredVariable]:
    if words:
        named = [file[name] for name in dict.fromkeys(name for word in words for name in find(word, file))]
        if unfit := [each for each in named if each.dtype.kind not in "biuf"]:
            raise InputError(f"{unfit[0].name} holds {unfit[0].dtype}, not real numbers")
        return named
    real = [each for each in file.values() if each.dtype.kind in "biuf"]
    if not real:
        raise InputError("no variable holds real numbers; for complex ones, use a variable's own methods in Python")
    real = [each for each in real if "exact" not in each.notes] or real
    if per is not None:
        by_name({per: 0} if isinstance(per, str) else {}, real)
        return [each for each in real if isinstance(per, int) or per in (each.dims or ())]
    return real


def _weight(
    file: Mapping[str, StoredVariable], word: str, chosen: list[StoredVariable]
) -> tuple[tuple[str, ...], Array]:
    """Return the dimensions of the variable in `area` or `cos(lat)`, and its weights."""
    cosine = re.fullmatch(r"cos\((.+)\)", word, re.IGNORECASE)
    variable = file[find(cosine[1] if cosine else word, file)[0]]
    if not (dims := variable.dims):
        raise InputError(f"a weight needs a named dimension, and {variable.name} has {variable.shape}")
    refuse_lost([variable.name], file)
    lacking = {each.name: [dim for dim in dims if dim not in (each.dims or ())] for each in chosen}
    if all(lacking.values()):
        raise InputError(f"none of these variables has the dimension {' and '.join(dims)}, which --weight weights")
    if partly := next((name for name, absent in lacking.items() if 0 < len(absent) < len(dims)), None):
        raise InputError(f"{partly} lacks {lacking[partly][0]}, which {variable.name} has; choose others with --var")
    values = Reductions(variable).mean(axis=())
    if cosine and not text(variable.attrs, "units").lower().startswith("rad"):
        values = np.radians(values)
    return dims, np.cos(values).clip(0) if cosine else values


def _statistics(
    variable: StoredVariable, figures: Sequence[str], picks: Picks, per: str | int | None, arrays: Weights
) -> Statistics:
    ranges = [pick_along(variable, axis, picks) for axis in range(variable.ndim)]
    ranges = [range(p, p + 1) if isinstance(p, int) else p[:: 1 if p.step > 0 else -1] for p in ranges]
    box, dims = tuple(map(as_slice, ranges)), variable.dims or ()  # type: ignore[arg-type]
    kept = None if per is None else axis_numbers(variable, [per])[0]
    axes = tuple(axis for axis in range(variable.ndim) if axis != kept)
    weighted = {"weights": {key if key[1:] else key[0]: array for key, array in arrays.items() if key[0] in dims}}
    found = {
        name: getattr(Reductions(variable), name)(
            axes, box=box, **({} if name in ("min", "max") else weighted)
        ).tolist()
        for name in figures
    }
    rows = None if kept is None else list(ranges[kept])  # type: ignore[arg-type]
    return Statistics(variable.name, text(variable.attrs, "units"), rows, found, variable.sentinels)
