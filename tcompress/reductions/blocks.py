"""The blocks of a chunk whose values are a decomposition plus a few corrections."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape, overlap
from tcompress.codec.bias.shifts import Shifts
from tcompress.codec.lattices.even import Even
from tcompress.codec.models.split import Split
from tcompress.codec.reading import Modelled
from tcompress.container.format.entry import Entry
from tcompress.reductions.decompositions import Decomposition, TuckerFactors, decomposition
from tcompress.reductions.groupings import Groupings, total_weight

# Factors stand in for the decoded values only if they are within this share of the largest error.
TOLERANCE = 0.02
MOST_STRAGGLERS = 32  # in a block; each costs as many multiplications as the core has entries
_LARGEST_FACTOR = 1 << 20  # entries, in a factor of the shifts


@dataclass(frozen=True)
class FactoredBlock:
    """A block's values are offset + scale · (tensor + corrections + shifts), but for rounding and clamping.

    A row is an index along `axis`, the first that is longer than 1.
    """

    shape: Shape
    tensor: Decomposition
    scale: float
    offset: float
    places: Array  # of the corrections: flat, and ascending
    corrections: Array
    clamping: Array  # for each row, how much it was raised and lowered in all; empty if not recorded
    far_shifted: Array  # for each row, whether its shifts are so large that it has to be decoded
    shifts: TuckerFactors | None = None  # in the other rows, so small that `products` may leave them out

    @property
    def axis(self) -> int:
        return next((axis for axis, length in enumerate(self.shape) if length > 1), 0)

    def mapped(self, scale: float, offset: float) -> "FactoredBlock":
        return replace(self, scale=self.scale * scale, offset=self.offset * scale + offset)

    def with_exact(self, cells: tuple[Array, ...], values: Array, low: float, high: float) -> "FactoredBlock":
        """Add the corrections that give these cells these values. The decoder clamps the tensor to [low, high]."""
        if not len(values):
            return self
        places = np.ravel_multi_index(cells, self.shape)
        starts, stops = self.places.searchsorted(places), self.places.searchsorted(places, "right")
        earlier = [self.corrections[start:stop].sum() for start, stop in zip(starts, stops)]
        # What clamping adds to a cell is already in `clamping`, and so must not be added again.
        counted = (self.tensor.at(cells).clip(low, high) + earlier).clip(low, high)
        if self.shifts:
            counted += self.shifts.at(cells)
        further = (values.astype(float) - self.offset) / self.scale - counted
        return replace(
            self,
            places=np.insert(self.places, starts, places),
            corrections=np.insert(self.corrections, starts, further),
        )

    def rows_for_sums(self, slices: tuple[slice, ...], groupings: Groupings) -> Array:
        """Tell for each selected row whether `sums` is right for it."""
        unclamped = self.clamping[slices[self.axis]].sum(axis=1) == 0
        return (unclamped | self._sums_whole_rows(groupings)) & ~self.far_shifted[slices[self.axis]]

    def rows_for_products(self, slices: tuple[slice, ...]) -> Array:
        """Tell for each selected row whether `products` is right for it: it knows no clamping and no corrections."""
        plain = (self.clamping.sum(axis=1) == 0) & ~self.far_shifted
        plain[self.places // math.prod(self.shape[self.axis + 1 :])] = False
        return plain[slices[self.axis]]

    def _sums_whole_rows(self, groupings: Groupings) -> bool:
        return all(
            len(each.positions) == length and each.size == 1 and each.weights is None
            for each, length in zip(groupings[self.axis + 1 :], self.shape[self.axis + 1 :])
        )

    def sums(self, slices: tuple[slice, ...], groupings: Groupings) -> Array:
        """Return the weighted sums of the selected values."""
        total = self.tensor.sums(slices, groupings) + self._summed_corrections(slices, groupings)
        if self.shifts:
            total += self.shifts.sums(slices, groupings)
        if self._sums_whole_rows(groupings):
            moved = self.clamping[slices[self.axis]] @ [1, -1]
            lead = math.prod(each.dense_weights[0] for each in groupings[: self.axis])
            total += lead * groupings[self.axis].apply(moved, 0).reshape(total.shape)
        total *= self.scale
        total += self.offset * total_weight(groupings)
        return total

    def _summed_corrections(self, slices: tuple[slice, ...], groupings: Groupings) -> Array:
        rest, amounts, targets, stride = self.places, self.corrections, 0, 1
        for length, side, each in reversed(list(zip(self.shape, slices, groupings))):
            weights, groups = np.zeros(length), np.zeros(length, np.intp)
            weights[side], groups[side] = each.dense_weights, each.groups * stride
            rest, index = rest // length, rest
            index = index - rest * length
            amounts, targets, stride = amounts * weights[index], targets + groups[index], stride * each.size
        return np.bincount(targets, amounts, stride).reshape([each.size for each in groupings])

    def products(self, other: "FactoredBlock", slices: tuple[slice, ...], groupings: Groupings) -> Array:
        """Return the weighted sums of the product with another block of the same shape and kind."""
        own = self.scale * self.tensor.sums(slices, groupings, precise=True)
        others = own if other is self else other.scale * other.tensor.sums(slices, groupings, precise=True)
        cross = self.scale * other.scale * self.tensor.products(other.tensor, slices, groupings)
        return cross + other.offset * own + self.offset * (others + other.offset * total_weight(groupings))


def blocks(entry: Entry, content: Any) -> Iterator[tuple[Box, Callable[[], Any]]]:
    """Yield the boxes of a chunk's blocks in its variable, each with a function that parses its model, if any."""
    whole = Box(entry.box.start, entry.encoded_shape)
    if not isinstance(content, Modelled) or not whole.shape:
        yield whole, lambda: None
    elif not isinstance(split := content.model, Split):
        yield whole, lambda: content.model
    else:
        for number, region in enumerate(split.regions):
            cut = dict(zip(content.axes, region))
            sides = [cut.get(axis, slice(0, length)) for axis, length in enumerate(whole.shape)]
            box = Box.between((side.start for side in sides), (side.stop for side in sides)).moved(whole.start)
            if overlap(box, entry.box):
                yield box, partial(split.block, number)


def uncut(block: Box, entry: Entry) -> Box:
    """Return a block without the steps that were cut from its stream."""
    return Box.between(block.start, map(min, block.stop, entry.box.stop))


def approximation(content: Any, model: Any, shape: Shape) -> FactoredBlock | None:
    """Return a block's decomposition in the units of its values, without its corrections."""
    if not isinstance(content, Modelled) or not isinstance(lattice := content.lattice, Even):
        return None
    if not (found := decomposition(model, content.axes, len(shape))):
        return None
    tensor, middle = found
    none = np.zeros(0, np.intp)
    return FactoredBlock(shape, tensor, lattice.unit, (middle + lattice.base) * lattice.unit, none, none, none, none)


def factored(entry: Entry, content: Any, box: Box, model: Any, dtype: np.dtype) -> FactoredBlock | None:
    """Return a block if its factors and corrections give its unclamped values to TOLERANCE of the largest error."""
    if not getattr(model, "listed", None) or not len(model.clamping) or content.holes:
        return None
    if dtype.kind != "f" or not (block := approximation(content, model, box.shape)) or not block.tensor.is_separable:
        return None
    lattice, frame = content.lattice, model._frame
    # Where the numbers reach below the least value, the lattice clamps them, and nothing records by how much.
    if content.shifts.floor or (lattice.base + 1) * lattice.unit <= lattice.low:
        return None
    # Decoding differs by its rounding to the lattice, by the noise of its synthesis, and by the cast to the dtype.
    noise = 4 * block.tensor.epsilon * frame.top
    cast = float(np.finfo(dtype).eps) / 2 * max(-lattice.low, lattice.high)
    room = (TOLERANCE * entry.max_error - cast) / lattice.unit - (1 + noise)
    if len(model.clamping) != box.shape[block.axis] or not room >= 0:
        return None
    places, steps = model.listed
    block = replace(
        block,
        places=places,
        corrections=steps * float(frame.step),
        clamping=model.clamping,
        far_shifted=np.zeros(len(model.clamping), bool),
    )
    in_chunk = box.moved(tuple(-low for low in entry.box.start))
    if content.shifts and not (block := _with_shifts(block, content.shifts, in_chunk, room)):
        return None
    if not content.stragglers:
        return block
    cells = np.column_stack(np.unravel_index(content.stragglers.places, entry.encoded_shape)) - in_chunk.start
    inside = ((cells >= 0) & (cells < box.shape)).all(axis=1)
    if np.count_nonzero(inside) > MOST_STRAGGLERS:
        return None
    lowest = lattice.base - block.offset / block.scale
    return block.with_exact(tuple(cells[inside].T), content.stragglers.values[inside], lowest, lowest + frame.top)


def _with_shifts(block: FactoredBlock, shifts: Shifts, in_chunk: Box, room: float) -> FactoredBlock | None:
    """Add the shifts, as a Tucker tensor whose core is their grid and whose factors pick each index's place in it.

    The decoder clamps shifted numbers, and does not record by how much. So a shift may be off by its own size,
    and the rows with a shift larger than `room` are left to be decoded.
    """
    sides, _, grid = shifts.summed
    picks = [np.arange(low, high) >> side for low, high, side in zip(in_chunk.start, in_chunk.stop, sides)]
    grid = grid[tuple(slice(each[0], each[-1] + 1) for each in picks)].astype(float)
    picks = [each - each[0] for each in picks]
    if max(len(each) * count for each, count in zip(picks, grid.shape)) > _LARGEST_FACTOR:
        return None
    factors = [(each[:, None] == np.arange(count)).astype(float) for each, count in zip(picks, grid.shape)]
    largest = np.abs(np.moveaxis(grid, block.axis, 0)).reshape(grid.shape[block.axis], -1).max(axis=1)
    return replace(block, shifts=TuckerFactors(grid, factors), far_shifted=(largest > room)[picks[block.axis]])
