"""A stored variable's statistics, computed without holding its values."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box
from tcompress.container.format.entry import Entry
from tcompress.container.read.variable import StoredVariable
from tcompress.errors import InputError
from tcompress.reductions.aggregations import Aggregation, Extreme, Partial, Product, Sum, Variance
from tcompress.reductions.groupings import Grouping
from tcompress.reductions.query import Axes, Query, Weights
from tcompress.spec.attributes import packing_of
from tcompress.spec.packing import Packing

# Any double can be squared without overflow once divided by this, and without underflow once multiplied by it.
_LARGE_UNIT = 2.0**600
_LEAST_SQUARE = 2.0**-800  # a smaller sum may have lost terms to underflow


class MarkerWarning(UserWarning):
    """A statistic counts a value that looks like a marker of missing values, but is not declared as one."""


@dataclass(frozen=True)
class Factors:
    """A block's approximation, before its corrections, as plain arrays in physical units."""

    format: str  # "tucker": `tensor` is (core, factors); "tt": a list of cores
    tensor: Any
    box: tuple[slice, ...]  # the cells of the variable that it stands for
    # Turns the tensor, multiplied out, into those cells: a train may reorder and grouping its axes.
    arrange: Callable[[Array], Array]


class Reductions:
    """A stored variable's statistics. `tcompress.Variable` inherits them, and describes their arguments."""

    def __init__(self, stored: StoredVariable) -> None:
        self._stored = stored

    def sum(
        self,
        axis: Axes = None,
        *,
        box: Any = None,
        weights: Weights = None,
        keepdims: bool = False,
        dtype: DTypeLike | None = None,
        out: None = None,
    ) -> Any:
        """Σ w·x"""
        query = _query(self._stored, axis, box, weights, signed=True, keepdims=keepdims, dtype=dtype, out=out)
        (_, total), unit = _aggregate(Sum(), query)
        return query.shaped(unit * total)

    def mean(
        self,
        axis: Axes = None,
        *,
        box: Any = None,
        weights: Weights = None,
        keepdims: bool = False,
        dtype: DTypeLike | None = None,
        out: None = None,
    ) -> Any:
        """Σ w·x / Σ w, which is NaN where no value is present."""
        query = _query(self._stored, axis, box, weights, keepdims=keepdims, dtype=dtype, out=out)
        return query.shaped(_means(query))

    def var(
        self,
        axis: Axes = None,
        *,
        box: Any = None,
        weights: Weights = None,
        ddof: float = 0,
        keepdims: bool = False,
        dtype: DTypeLike | None = None,
        out: None = None,
    ) -> Any:
        """Σ w·|x − mean|² / (Σ w − ddof)"""
        return self.std(axis, box=box, weights=weights, ddof=ddof, keepdims=keepdims, dtype=dtype, out=out) ** 2

    def std(
        self,
        axis: Axes = None,
        *,
        box: Any = None,
        weights: Weights = None,
        ddof: float = 0,
        keepdims: bool = False,
        dtype: DTypeLike | None = None,
        out: None = None,
    ) -> Any:
        """The square root of `var`."""
        query = _query(self._stored, axis, box, weights, keepdims=keepdims, dtype=dtype, out=out)
        (weight, _, squares), unit = _aggregate(Variance(), query)
        return query.shaped(unit * np.sqrt(_quotient(squares.real, weight.real - ddof)))

    def norm(
        self,
        axis: Axes = None,
        *,
        box: Any = None,
        weights: Weights = None,
        keepdims: bool = False,
        dtype: DTypeLike | None = None,
        out: None = None,
    ) -> Any:
        """√(Σ w·|x|²)"""
        query = _query(self._stored, axis, box, weights, keepdims=keepdims, dtype=dtype, out=out)
        (squares,), unit = _aggregate(Product(), query)
        return query.shaped(unit * np.sqrt(squares.real.clip(0)))

    def dot(
        self,
        other: "Reductions",
        axis: Axes = None,
        *,
        box: Any = None,
        weights: Weights = None,
        keepdims: bool = False,
        dtype: DTypeLike | None = None,
        out: None = None,
    ) -> Any:
        """Σ w·x·y over the cells in which both are present. `other` may be in another file."""
        query = _query(self._stored, axis, box, weights, signed=True, keepdims=keepdims, dtype=dtype, out=out)
        if not isinstance(other, Reductions) or Query.of(other._stored).variable.shape != query.variable.shape:
            raise InputError(f"dot needs a stored variable of shape {query.variable.shape}, not {other!r}")
        _warn_of_markers(other._stored, stacklevel=3)
        (products,), unit = _aggregate(Product(), query, other._stored)
        return query.shaped(unit * (unit * products))

    def min(
        self,
        axis: Axes = None,
        *,
        box: Any = None,
        keepdims: bool = False,
        dtype: DTypeLike | None = None,
        out: None = None,
    ) -> Any:
        """The least value. Over all axes, only chunks that the box cuts are decoded."""
        return _extreme(np.fmin, _query(self._stored, axis, box, None, keepdims=keepdims, dtype=dtype, out=out))

    def max(
        self,
        axis: Axes = None,
        *,
        box: Any = None,
        keepdims: bool = False,
        dtype: DTypeLike | None = None,
        out: None = None,
    ) -> Any:
        """The greatest value. Over all axes, only chunks that the box cuts are decoded."""
        return _extreme(np.fmax, _query(self._stored, axis, box, None, keepdims=keepdims, dtype=dtype, out=out))

    def preview(self, shape: Sequence[int], *, box: Any = None, weights: Weights = None) -> Array:
        """Return a small copy of box means. Of n indices, i goes to i · m // n; no axis is enlarged."""
        query = _query(self._stored, (), box, weights)
        sizes = iter(query.one_per_axis("shape", shape))

        def shrunk(grouping: Grouping) -> Grouping:
            count = len(grouping.positions) or 1
            return replace(grouping, outputs=min(next(sizes), count), inputs=count)

        return query.shaped(_means(query.regrouped(shrunk)))

    def coarsen(self, factors: Sequence[int], *, box: Any = None, weights: Weights = None) -> Array:
        """Return the means of boxes of so many cells along each axis; the last may have fewer."""
        query = _query(self._stored, (), box, weights)
        lengths = iter(query.one_per_axis("factors", factors))
        return query.shaped(_means(query.regrouped(lambda grouping: replace(grouping, inputs=next(lengths)))))

    def factors(self, cell: Sequence[int] | None = None) -> Factors:
        """Return the decomposition of the block that holds a cell: by default, the first."""
        from tcompress.codec.components import Stack
        from tcompress.reductions.blocks import approximation, blocks, uncut

        variable = self._stored
        query = Query.of(self._stored, box=(0,) * variable.ndim if cell is None else cell)
        if math.prod(query.indexer.shape) != 1:
            raise InputError(f"factors needs one cell of {variable.name!r}, such as {(0,) * variable.ndim}")
        (entry,) = variable.entries(query.key)
        chunk = variable.chunk(entry)
        if isinstance(chunk.content, Stack):
            raise InputError(
                f"each component of {variable.name!r} is stored apart, so no one decomposition covers {entry.box}; "
                "write a component as a variable of its own"
            )
        box, parse = next(found for found in blocks(entry, chunk.content) if query.indexer.touches(found[0]))
        with variable.naming(entry.box):
            block = approximation(chunk.content, parse(), box.shape)
        if not block:
            raise InputError(
                f"{box} of {variable.name!r} is no decomposition of its values (its chunk uses "
                f"{', '.join(entry.models)}); encode it with method='tucker' and an absolute or range bound"
            )
        packing = _packing(variable)
        block, kept = block.mapped(float(packing.scale), float(packing.offset)), uncut(box, entry)
        tensor, corner = block.tensor, Box.whole(kept.shape).slices

        def arrange(full: Array) -> Array:
            return tensor.arrange(full).reshape(box.shape)[corner]

        return Factors(tensor.format, tensor.affine(block.scale, block.offset), kept.slices, arrange)


def _packing(variable: StoredVariable) -> Packing:
    return variable.packing or packing_of(variable.attrs) or Packing()


def _query(variable: Any, *arguments: Any, **keywords: Any) -> Query:
    query = Query.of(variable, *arguments, **keywords)
    _warn_of_markers(variable, stacklevel=4)
    return query


def _warn_of_markers(variable: StoredVariable, stacklevel: int) -> None:
    for sentinel in variable.sentinels:
        value = variable.dtype.type(sentinel)
        warnings.warn(
            f"{variable.name!r} holds {value!s}, which looks like a marker of missing values but is not declared "
            f"as one, and so is counted; --fill-value {value!s} (in Python, .with_fill_value({value!s})) leaves it out",
            MarkerWarning,
            stacklevel,
        )


def _aggregate(kind: Aggregation, query: Query, *others: Any) -> tuple[Partial, Any]:
    """Return the merged result, and for each output the unit that its values were measured in.

    Outputs that overflow, or whose squares underflow, are computed again in a unit that suits them.
    """
    partial, units = _run(kind, query, *others), 1.0
    sizes = np.abs(partial[-1])
    overflown, tiny = ~np.isfinite(sizes), sizes < _LEAST_SQUARE
    is_double = any(each.dtype in (np.float64, np.complex128) for each in (query.variable, *others))
    # An output of exactly 0 counts as underflow only if no output is of ordinary size.
    has_underflown = is_double and isinstance(kind, Product) and (tiny.all() or sizes[tiny].any())
    for unit, doubtful in ((_LARGE_UNIT, overflown), (1 / _LARGE_UNIT, tiny & has_underflown)):
        if doubtful.any():
            again = _run(kind, query, *others, unit=unit)[-1]
            better = doubtful & np.isfinite(again)
            np.copyto(partial[-1], again, where=better)
            units = np.where(better, unit, units)  # type: ignore[assignment]
    return partial, units


def _run(
    kind: Aggregation, query: Query, *others: Any, unit: float = 1.0, entries: list[Entry] | None = None
) -> Partial:
    from tcompress.reductions.reducing import Operand, Reduction

    operands = [Operand.of(each, _packing(each), unit) for each in (query.variable, *others)]
    entries = query.variable.entries(query.key) if entries is None else entries
    return Reduction(kind, operands, query).run(entries)


def _quotient(total: Array, weight: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return total / np.where(weight > 0, weight, np.nan)


def _means(query: Query) -> Array:
    (weight, total), unit = _aggregate(Sum(), query)
    return unit * _quotient(total, weight.real)


def _extreme(pick: Any, query: Query) -> Any:
    variable = query.variable
    if variable.dtype.kind == "c":
        raise InputError(f"{variable.name!r} is complex, and so has no least or greatest value")
    if any(each.size != 1 for each in query.groupings):
        return query.shaped(_run(Extreme(pick), query)[0])
    physical = _packing(variable).physical

    def known(entry: Entry) -> float:
        return pick(physical(entry.minimum), physical(entry.maximum))

    def may_hold_sentinels(entry: Entry) -> bool:
        return bool(variable.sentinels) and (entry.count < entry.box.size or entry.surplus > 0)

    def limit(entry: Entry) -> float:
        """Return the most extreme value that a chunk may hold: the index leaves sentinels out."""
        sentinels = variable.sentinels if may_hold_sentinels(entry) else ()
        return pick.reduce([known(entry), *map(physical, sentinels)])

    def is_known(entry: Entry) -> bool:
        is_whole = not entry.surplus and query.indexer.place(entry.box).size == entry.box.size
        return is_whole and not {entry.minimum, entry.maximum} & {*variable.missing.values}

    entries = variable.entries(query.key)
    best = pick.reduce([np.nan, *map(known, filter(is_known, entries))])
    # A sentinel is usually in every chunk that may hold one, so one chunk is tried before the others.
    for part in (slice(1), slice(None)):
        entries = [each for each in entries if not np.isnan(limit(each)) and pick(best, limit(each)) != best]
        if entries:
            best = pick(best, _run(Extreme(pick), query, entries=entries[part])[0].item())
        del entries[part]
    return query.shaped(np.full((1,) * variable.ndim, best))
