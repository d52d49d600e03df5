"""Coarsened parts of stored variables, as values to write to a file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from tcompress.base.arguments import positive
from tcompress.base.arrays import Array
from tcompress.base.boxes import Shape
from tcompress.container.read.variable import StoredVariable
from tcompress.errors import InputError
from tcompress.files.archives.view import View, as_slice
from tcompress.files.decoding.selection import by_name, whole_views
from tcompress.files.decoding.subsets import refuse_to_coarsen
from tcompress.reductions.groupings import Grouping, group_sums
from tcompress.reductions.statistics import Reductions
from tcompress.sources.conventions import text, unpacked_attrs
from tcompress.sources.conventions.relations import with_companions
from tcompress.sources.model import SourceVariable
from tcompress.spec.attributes import packing_of

# One factor for every dimension of the fields, or one by a dimension's name or an axis's number.
Coarsening = int | Mapping[str | int, int]


def coarsened(
    chosen: dict[str, SourceVariable], coarsen: Coarsening, file: Mapping[str, StoredVariable]
) -> dict[str, SourceVariable]:
    """Coarsen the variables that `select` chose from a file."""
    stored = [file[name] for name in chosen]
    fields = [each for each in stored if "exact" not in each.notes] or stored
    factors: Mapping[Any, Any]
    if isinstance(coarsen, Mapping):
        factors = by_name(coarsen, stored if all(isinstance(key, str) for key in coarsen) else fields)
    else:
        factors = {dim: coarsen for each in fields for dim in each.dims or range(each.ndim)}
    factors = {dim: positive("a coarsening factor", factor) for dim, factor in factors.items()}
    whole = whole_views(file)
    needed = with_companions(list(chosen), whole)
    refuse_to_coarsen([dim for dim in factors if factors[dim] > 1], {n: whole[n] for n in whole if n in needed})
    return {name: _coarsened(variable, file[name], factors) for name, variable in chosen.items()}


def _coarsened(variable: SourceVariable, stored: StoredVariable, factors: Mapping[Any, int]) -> SourceVariable:
    view = cast(View, variable.values)
    ranges = [(n, p) for n, p in enumerate(view.picks) if isinstance(p, range)]
    own = tuple(factors.get(stored.dims[axis] if stored.dims else axis, 1) for axis, _ in ranges)
    if set(own) <= {1}:
        return variable
    if any(pick.step < 0 for _, pick in ranges):
        raise InputError("--coarsen does not go with a reversed slice")
    role, attrs, kind = stored.notes.get("exact"), variable.attrs, stored.dtype.kind
    is_packed = bool(stored.packing or packing_of(attrs))
    is_measurement = kind in "fc" or (kind in "iu" and (not role or is_packed))
    values: Middles
    if role == "cell bounds" and own[1:] == (1,) and view.shape[1] == 2:
        values = Edges(stored, view, own)
    elif role in ("cell bounds", "category codes") or not (
        is_measurement or (kind in "iu" and role in ("coordinate", "time"))
    ):
        values = Middles(stored, view, own)
    else:
        is_longitude = re.fullmatch(r"degrees?[_ ]?e(ast)?", text(attrs, "units"), re.IGNORECASE)
        values = (Longitudes if is_longitude and not is_packed else Means)(stored, view, own)
        attrs = unpacked_attrs(attrs, stored.dtype) | {"_FillValue": values.dtype.type(np.nan)}
        attrs.pop("missing_value", None)
    grain = tuple(-(-side // factor) for side, factor in zip(view.grain, own))
    return replace(variable, values=values, attrs=attrs, grain=grain)


@dataclass(frozen=True)
class Middles:
    """Each box's middle cell, for codes and text, which have no mean."""

    stored: StoredVariable
    view: View
    factors: Shape

    @property
    def shape(self) -> Shape:
        return tuple(-(-length // factor) for length, factor in zip(self.view.shape, self.factors))

    @property
    def dtype(self) -> np.dtype:
        return self.view.dtype

    def _cells(self, key: tuple[slice, ...]) -> tuple[Any, ...]:
        """Return the stored cells that a box of the result stands for."""
        sides = (slice(side.start * n, side.stop * n) for side, n in zip(key, self.factors))
        return tuple(as_slice(p[next(sides)]) if isinstance(p, range) else p for p in self.view.picks)

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        middles = (
            np.minimum(np.arange(side.start, side.stop) * n + n // 2, length - 1)
            for side, n, length in zip(key, self.factors, self.view.shape)
        )
        picks = (p.start + p.step * next(middles) if isinstance(p, range) else p for p in self.view.picks)
        return self.stored[tuple(picks)]


class Edges(Middles):
    """The outer edges of runs of cells, from bounds of shape (cells, 2)."""

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        bounds, run = self.stored[self._cells((key[0], slice(0, 2)))], self.factors[0]
        first = np.arange(0, len(bounds), run)
        starts, ends = bounds[first], bounds[np.minimum(first + run, len(bounds)) - 1]
        # Some files list the lower edge first even where the cells descend.
        against = (starts[:, 1] > starts[:, 0]) != (ends[:, 0] >= starts[:, 0])
        edges = np.where(against, [ends[:, 0], starts[:, 1]], [starts[:, 0], ends[:, 1]])
        return edges[key[1]].T


class Means(Middles):
    """Each box's mean in physical units, or NaN if all of it is missing."""

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(self.view.dtype, np.float32)

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        return Reductions(self.stored).coarsen(self.factors, box=self._cells(key)).astype(self.dtype)


class Longitudes(Means):
    """Means that do not jump to the far side of the globe where 360 meets 0."""

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        stored = self.stored
        degrees, means = stored[self._cells(key)], super().__getitem__(key)
        holes = stored.missing.mask(degrees)
        groupings = [Grouping(range(length), 1, factor) for length, factor in zip(degrees.shape, self.factors)]
        directions = np.where(holes, 0, np.exp(1j * np.radians(np.where(holes, 0, degrees), dtype=float)))
        circular = np.angle(group_sums(directions, groupings), deg=True)
        circular = circular % 360 if stored.summary.minimum >= 0 else circular
        is_torn = np.abs((means - circular + 180) % 360 - 180) > 90 / np.prod(self.factors)
        return np.where(is_torn, circular, means).astype(self.dtype)
