"""A stored variable's statistics, computed without holding its values."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tcompress.analysis.folds import Fold
from tcompress.analysis.tallies import Extreme, Product, Spread, Sum, Tally
from tcompress.codec.bounds import Packing
from tcompress.codec.settings import Array
from tcompress.container.boxes import Box
from tcompress.container.index import Entry
from tcompress.container.query import Axes, Query, Weights
from tcompress.errors import InputError

if TYPE_CHECKING:
    from tcompress.container.variable import Variable


@dataclass(frozen=True)
class Factors:
    """A block's approximation, before its corrections, as plain arrays in physical units."""

    format: str  # "tucker": `tensor` is (core, factors); "tt": a list of cores
    tensor: Any
    box: tuple[slice, ...]  # the cells of the variable that it stands for
    # Turns the tensor, multiplied out, into those cells: a train may reorder and fold its axes.
    arrange: Callable[[Array], Array]


class Reductions:
    """The statistics of `Variable`. They skip missing values, and are in physical units, as float64.

    `axis` is a number, a dimension's name, a tuple of those, or None for all; numbers count the
    variable's axes. `box` is integers and slices, as a tuple or by axis. `weights` maps an axis to a
    weight for each of its indices. `keepdims` is NumPy's.
    """

    def sum(self, axis: Axes = None, *, box: Any = None, weights: Weights = None, **numpy: Any) -> Any:
        """Σ w·x"""
        query = Query.of(self, axis, box, weights, signed=True, **numpy)
        unit = _summing_unit(query.variable)
        return query.shaped(unit * _run(Sum(), query, unit=unit)[1])

    def mean(self, axis: Axes = None, *, box: Any = None, weights: Weights = None, **numpy: Any) -> Any:
        """Σ w·x / Σ w, which is NaN where no value is present."""
        query = Query.of(self, axis, box, weights, **numpy)
        return query.shaped(_means(query))

    def var(self, axis: Axes = None, **keywords: Any) -> Any:
        """Σ w·|x − mean|² / (Σ w − ddof), with the keywords of `std`."""
        return self.std(axis, **keywords) ** 2

    def std(self, axis: Axes = None, *, box: Any = None, weights: Weights = None, ddof: float = 0, **numpy: Any) -> Any:
        """The square root of `var`."""
        query = Query.of(self, axis, box, weights, **numpy)
        unit = _magnitude(query.variable)
        weight, _, squares = _run(Spread(), query, unit=unit)
        return query.shaped(unit * np.sqrt(_quotient(squares.real, weight.real - ddof)))

    def norm(self, axis: Axes = None, *, box: Any = None, weights: Weights = None, **numpy: Any) -> Any:
        """√(Σ w·|x|²)"""
        query = Query.of(self, axis, box, weights, **numpy)
        unit = _magnitude(query.variable)
        return query.shaped(unit * np.sqrt(_run(Product(), query, unit=unit)[0].real.clip(0)))

    def dot(
        self, other: "Variable", axis: Axes = None, *, box: Any = None, weights: Weights = None, **numpy: Any
    ) -> Any:
        """Σ w·x·y over the cells in which both are present. `other` may be in another file."""
        query = Query.of(self, axis, box, weights, signed=True, **numpy)
        if not isinstance(other, Reductions) or Query.of(other).variable.shape != query.variable.shape:
            raise InputError(f"dot needs a stored variable of shape {query.variable.shape}, not {other!r}")
        return query.shaped(_run(Product(), query, other)[0])

    def min(self, axis: Axes = None, *, box: Any = None, **numpy: Any) -> Any:
        """The least value. Over all axes, only chunks that the box cuts are decoded."""
        return _extreme(np.fmin, Query.of(self, axis, box, None, **numpy))

    def max(self, axis: Axes = None, *, box: Any = None, **numpy: Any) -> Any:
        """The greatest value. Over all axes, only chunks that the box cuts are decoded."""
        return _extreme(np.fmax, Query.of(self, axis, box, None, **numpy))

    def preview(self, shape: Sequence[int], *, box: Any = None, weights: Weights = None) -> Array:
        """Return a small copy of box means. Of n indices, i goes to i · m // n; no axis is enlarged."""
        query = Query.of(self, (), box, weights)
        sizes = iter(query.one_per_axis("shape", shape))

        def shrunk(fold: Fold) -> Fold:
            count = len(fold.positions) or 1
            return replace(fold, outputs=min(next(sizes), count), inputs=count)

        return query.shaped(_means(query.refolded(shrunk)))

    def coarsen(self, factors: Sequence[int], *, box: Any = None, weights: Weights = None) -> Array:
        """Return the means of boxes of so many cells along each axis; the last may have fewer."""
        query = Query.of(self, (), box, weights)
        lengths = iter(query.one_per_axis("factors", factors))
        return query.shaped(_means(query.refolded(lambda fold: replace(fold, inputs=next(lengths)))))

    def factors(self, cell: Sequence[int] | None = None) -> Factors:
        """Return the decomposition of the block that holds a cell: by default, the first."""
        from tcompress.analysis.forms import approximation
        from tcompress.container.reducing import blocks, uncut

        variable = Query.of(self).variable
        query = Query.of(self, box=(0,) * variable.ndim if cell is None else cell)
        if math.prod(query.request.shape) != 1:
            raise InputError(f"factors needs one cell of {variable.name!r}, such as {(0,) * variable.ndim}")
        (entry,) = variable.entries(query.key)
        chunk = variable.chunk(entry)
        box, parse = next(block for block in blocks(entry, chunk) if query.request.touches(block[0]))
        with variable.naming(entry.box):
            form = approximation(chunk.content, parse(), box.shape)
        if not form:
            raise InputError(
                f"{box} of {variable.name!r} is no decomposition of its values (its chunk uses "
                f"{', '.join(entry.models)}); encode it with method='tucker' and an absolute or range bound"
            )
        form, kept = form.mapped(*_packing(variable)), uncut(box, entry)
        tensor, corner = form.tensor, Box.whole(kept.shape).slices

        def arrange(full: Array) -> Array:
            return tensor.arrange(full).reshape(box.shape)[corner]

        return Factors(tensor.format, tensor.affine(form.scale, form.offset), kept.slices, arrange)


def _packing(variable: "Variable") -> tuple[float, float]:
    packing = variable.packing or Packing()
    return float(packing.scale), float(packing.offset)


def _magnitude(variable: "Variable") -> float:
    """Return a power of two near the largest magnitude, in whose units no square under- or overflows."""
    (scale, offset), summary = _packing(variable), variable.summary
    largest = max(abs(end * scale + offset) for end in (summary.minimum, summary.maximum))
    return 2.0 ** max(math.frexp(largest)[1] - 1, -1000) if math.isfinite(largest) else 1.0


def _summing_unit(variable: "Variable") -> float:
    """Return a unit in which no sum overflows: if it can be, 1, which spares scaling every value."""
    return max(1.0, _magnitude(variable) * 2.0**-512)


def _run(kind: Sum, query: Query, *others: Any, unit: float = 1.0, entries: list[Entry] | None = None) -> Tally:
    from tcompress.container.reducing import Operand, Reduction

    operands = [Operand(each, *(x / unit for x in _packing(each))) for each in (query.variable, *others)]
    entries = query.variable.entries(query.key) if entries is None else entries
    return Reduction(kind, operands, query.request, query.folds).run(entries)


def _quotient(total: Array, weight: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return total / np.where(weight > 0, weight, np.nan)


def _means(query: Query) -> Array:
    unit = _summing_unit(query.variable)
    weight, total = _run(Sum(), query, unit=unit)
    return unit * _quotient(total, weight.real)


def _extreme(pick: Any, query: Query) -> Any:
    variable = query.variable
    if variable.dtype.kind == "c":
        raise InputError(f"{variable.name!r} is complex, and so has no least or greatest value")
    if any(each.size != 1 for each in query.folds):
        return query.shaped(_run(Extreme(pick), query)[0])
    scale, offset = _packing(variable)

    def indexed(entry: Entry) -> float:
        return pick(entry.minimum * scale + offset, entry.maximum * scale + offset)

    entries = variable.entries(query.key)
    cut = {each for each in entries if each.surplus or query.request.place(each.box).size < each.box.size}
    best = pick.reduce([np.nan, *(indexed(each) for each in entries if each not in cut)])
    if doubtful := [each for each in entries if each in cut and pick(best, indexed(each)) != best]:
        best = pick(best, _run(Extreme(pick), query, entries=doubtful)[0].item())
    return query.shaped(np.full((1,) * variable.ndim, best))
