"""The nodes that combine different cells of one operand, linearly: differences, sums and means."""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape, slabs
from tcompress.spec.derived.allowance import EPSILON, Allowance
from tcompress.spec.derived.groups import Groups
from tcompress.spec.derived.nodes import SLAB_CELLS, Allowed, Known, Node, Remembered


class Taps(NamedTuple):
    """Results along an axis, each a weighted sum of a few consecutive cells."""

    axis: int
    firsts: Array  # each result's first cell, ascending
    weights: Array  # a row for each result

    def touching(self, start: int, stop: int) -> slice:
        """Return the results that use any of these cells."""
        return slice(*self.firsts.searchsorted([start - self.weights.shape[1] + 1, stop]).tolist())

    def within(self, box: Box) -> "Taps":
        """Return the results that use a box, counting cells from its start. Some of their cells lie outside it."""
        results = self.touching(box.start[self.axis], box.stop[self.axis])
        return Taps(self.axis, self.firsts[results] - box.start[self.axis], self.weights[results])


class Stencil(Node):
    """A difference or a gradient."""

    def __init__(self, operand: Node, taps: Taps, compute: Callable[[Array, slice], Array]) -> None:
        """`compute` is NumPy's function, for the values in a run of cells along the axis."""
        shape = Box.whole(operand.shape).along(taps.axis, 0, len(taps.firsts)).shape
        super().__init__(shape, operand.dims, operand)
        self.taps, self._function, self._gains = taps, compute, np.abs(taps.weights).sum(axis=1)
        self.ceiling = float(self._gains.max()) * operand.ceiling

    def _compute(self, box: Box, known: Known) -> Array:
        axis, firsts, weights = self.taps
        start, stop = box.start[axis], box.stop[axis]
        cells = slice(int(firsts[start]), int(firsts[stop - 1]) + weights.shape[1])
        results = self._function(self.operands[0].values(box.along(axis, cells.start, cells.stop), known), cells)
        return results[(slice(None),) * axis + (slice(start - cells.start, stop - cells.start),)]

    def passed(self, index: int, allowed: Allowed, moving: Collection[str]) -> Allowed:
        (axis, firsts, weights), trailing = self.taps, [1] * (len(self.shape) - 1 - self.taps.axis)
        rounding = 8 * EPSILON * weights.shape[1] * self.operands[0].largest

        def of_operand(box: Box, known: Known) -> Allowance:
            results = self.taps.touching(box.start[axis], box.stop[axis])
            above = allowed(box.along(axis, results.start, results.stop), known).either_way
            each = Allowance.within(above / self._gains[results].reshape(-1, *trailing)).less(rounding).down
            each = np.moveaxis(np.array(each, copy=None, ndmin=len(self.shape)), axis, 0)
            least = np.full((box.shape[axis], *each.shape[1:]), np.inf)
            for tap, column in enumerate(weights[results].T):
                cells = firsts[results] + tap - box.start[axis]
                used = np.flatnonzero((cells >= 0) & (cells < len(least)) & (column != 0))
                # At each end of a gradient, two results have the same cells.
                for some in (used[0::3], used[1::3], used[2::3]):
                    least[cells[some]] = np.minimum(least[cells[some]], each[some])
            is_uniform = least.size == len(least) and least.min() == least.max()
            return Allowance.within(least.max() if is_uniform else np.moveaxis(least, 0, axis))

        return of_operand


def difference(operand: Node, order: int, axis: int) -> Stencil:
    count = operand.shape[axis] - order
    weights = np.broadcast_to(np.diff(np.eye(order + 1), order).T, (count, order + 1))
    return Stencil(operand, Taps(axis, np.arange(count), weights), lambda values, _: np.diff(values, order, axis))


def gradient(operand: Node, spacing: Any, axis: int, edge_order: Any) -> Stencil:
    """`spacing` is one number, or the coordinate of each cell."""

    def compute(values: Array, cells: slice, axis: int = axis) -> Array:
        return np.gradient(values, spacing[cells] if np.ndim(spacing) else spacing, axis=axis, edge_order=edge_order)

    length = operand.shape[axis]
    width, cells = min(length, 3), np.arange(length)
    firsts = np.clip(cells - 1, 0, length - width)
    # A comb has a tooth in just one of each result's cells, and so shows that cell's weight.
    combs = compute(1.0 * (cells[:, None] % width == np.arange(width)), slice(None), 0)
    weights = np.take_along_axis(combs, (firsts[:, None] + np.arange(width)) % width, axis=1)
    return Stencil(operand, Taps(axis, firsts, weights), compute)


class Total(Node):
    """The sum or the mean of each block of a grid, over the cells that are not missing."""

    def __init__(self, operand: Node, sides: Shape, is_mean: bool) -> None:
        super().__init__(Groups(sides, Box.whole(operand.shape)).blocks.shape, operand.dims, operand)
        self.sides, self._is_mean, self._cells = sides, is_mean, math.prod(map(min, sides, operand.shape))
        self.is_never_negative, self.ceiling = operand.is_never_negative, operand.ceiling * self._gain
        self._remembered = Remembered(self._added_up)

    @property
    def _gain(self) -> int:
        return 1 if self._is_mean else max(self._cells, 1)

    def _compute(self, box: Box, known: Known) -> Array:
        return self._remembered(box)

    def _added_up(self, box: Box) -> Array:
        (operand,), sums, counts = self.operands, np.zeros(box.shape), np.zeros(box.shape)
        ends = ((end * side for end, side in zip(each, self.sides)) for each in (box.start, box.stop))
        for slab in slabs(Box.between(*ends).clipped(operand.shape), 4 * SLAB_CELLS):
            values, groups = operand.values(slab, {}), Groups(self.sides, slab)
            holes, place = np.isnan(values), groups.blocks.relative_to(box).slices
            sums[place] += groups.sums(np.where(holes, 0, values) if holes.any() else values)
            counts[place] += groups.sums(~holes if holes.any() else 1)
        return sums / counts if self._is_mean else sums

    def passed(self, index: int, allowed: Allowed, moving: Collection[str]) -> Allowed:
        # The roundings of a long sum add up like a random walk, in whichever order it is taken.
        rounding = 2 * EPSILON * min(self._cells, 8 * math.sqrt(self._cells)) * self.operands[0].largest

        def of_operand(box: Box, known: Known) -> Allowance:
            groups = Groups(self.sides, box)
            return allowed(groups.blocks, known).over(self._gain).less(rounding).mapped(groups.spread)

        return of_operand


class AcrossSteps(Node):
    """Stands for a difference or a mean over the steps of a stream, whose neighbours are not at hand.

    Its result moves by at most `gain` times the largest move of a cell, whichever steps come before and after.
    """

    def __init__(self, operand: Node, gain: float) -> None:
        super().__init__(operand.shape, operand.dims, operand)
        self._gain, self.ceiling = gain, gain * operand.ceiling

    def _compute(self, box: Box, known: Known) -> Array:
        """Only the size of these values is used, to leave room for rounding."""
        return self._gain * self.operands[0].values(box, known)

    def passed(self, index: int, allowed: Allowed, moving: Collection[str]) -> Allowed:
        rounding = 256 * EPSILON * self.operands[0].largest
        return lambda box, known: Allowance.within(allowed(box, known).either_way / self._gain).less(rounding)
