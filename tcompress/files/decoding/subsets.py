"""Keeping a subset's counts and indices true: those of ragged and gathered arrays, meshes and geometries."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from tcompress.base.boxes import Box
from tcompress.errors import InputError
from tcompress.sources.conventions import missing_of
from tcompress.sources.conventions.indices import Index, indices
from tcompress.sources.model import SourceVariable

Picks = Mapping[str | int, slice | int]  # by a dimension's name, or an axis's number


def lengths_of(variables: Iterable[SourceVariable]) -> dict[str, int]:
    return {dim: length for each in variables for dim, length in zip(each.dims or (), each.values.shape)}


def with_samples(picks: Picks, links: Collection[Index], variables: Mapping[str, SourceVariable]) -> Picks:
    """Add the samples that belong to the picked runs of contiguous ragged arrays."""
    extended = dict(picks)
    for link in links:
        samples = _samples(link, picks, variables)
        if samples and extended.setdefault(link.targets[0], samples) != samples:
            raise InputError(f"{_reason(link)}, so slice only one of the two dimensions")
    return extended


def consistent(picks: Picks, links: Collection[Index], variables: Mapping[str, SourceVariable]) -> Picks:
    """Return the picks with their samples, or refuse them if an index would then mislead."""
    extended, lengths = with_samples(picks, links, variables), lengths_of(variables.values())
    for link in links:
        own = variables[link.name].dims or ()
        fixed = [*link.targets, *(dim for dim in own if dim not in link.rows)]
        cut = [dim for dim in fixed if dim in lengths and is_cut(extended.get(dim), lengths[dim])]
        if cut and not _samples(link, picks, variables):
            remedy = f"slice {own[0]} instead, or " if own and link.is_count and cut[0] in picks else ""
            raise InputError(f"cannot slice {cut[0]}, because {_reason(link)}; {remedy}write one variable to .npy")
    return extended


def is_cut(pick: slice | int | None, length: int) -> bool:
    return pick is not None and (not isinstance(pick, slice) or range(length)[pick] != range(length))


def _samples(link: Index, picks: Picks, variables: Mapping[str, SourceVariable]) -> slice | None:
    """Return the part of its target that a count's picked runs cover, if it is a count and is cut."""
    counts = variables[link.name]
    if not (link.is_count and counts.dims and len(counts.dims) == len(link.targets) == 1):
        return None
    dim, length = counts.dims[0], counts.values.shape[0]
    if not is_cut(pick := picks.get(dim), length):
        return None
    if not isinstance(pick, slice) or (runs := range(length)[pick]).step != 1:
        raise InputError(f"{_reason(link)}, so {dim} takes only a range with no step, as in {dim}=3:4")
    values = counts.values[Box.whole(counts.values.shape).slices]
    lengths = np.where(missing_of(counts).mask(values), 0, values).astype(np.int64).clip(0)
    return slice(int(lengths[: runs.start].sum()), int(lengths[: runs.stop].sum()))


def refuse_to_coarsen(dims: Collection[str | int], variables: Mapping[str, SourceVariable]) -> None:
    """Neighbours along a dimension that is counted or indexed need not be neighbours in space."""
    for link in indices(variables):
        if dim := next((dim for dim in (*link.targets, *(variables[link.name].dims or ())) if dim in dims), None):
            raise InputError(f"cannot coarsen {dim}, because {_reason(link)}; name other dimensions, as in time=4")


def _reason(link: Index) -> str:
    return f"{link.name} {link.meaning} {' and '.join(link.targets) or 'another dimension'}"
