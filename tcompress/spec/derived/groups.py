"""A box of cells, in the groups over which they are added up."""

from typing import Any, NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape


class Groups(NamedTuple):
    """The groups are the blocks of a grid with these sides, which begins at cell 0. Those at the edges may be cut.

    >>> groups = Groups((4,), Box((3,), (6,)))
    >>> str(groups.blocks), groups.sums(np.ones(6)), groups.spread(np.arange(3))
    ('[0:3]', array([1., 4., 1.]), array([0, 1, 1, 1, 1, 2]))
    """

    sides: Shape
    cells: Box

    @property
    def blocks(self) -> Box:
        """The groups that have any of the cells."""
        first = (start // side for start, side in zip(self.cells.start, self.sides))
        return Box.between(first, (-(-stop // side) for stop, side in zip(self.cells.stop, self.sides)))

    def along(self, axis: int) -> Array:
        """Return the group of each index along an axis, counted from the first of `blocks`."""
        side = self.sides[axis]
        return (np.arange(self.cells.shape[axis]) + self.cells.start[axis] % side) // side

    def of_places(self, places: Array) -> Array:
        """Return the flat place of the group, for cells at some flat places."""
        cells = np.unravel_index(places, self.cells.shape)
        return np.ravel_multi_index([self.along(axis)[each] for axis, each in enumerate(cells)], self.blocks.shape)

    def sums(self, values: Any) -> Array:
        """Add up each group's values, which may be one number or an array that broadcasts."""
        sums = np.array(values, float, copy=None, ndmin=len(self.sides))
        for axis, (side, length, count) in enumerate(zip(self.sides, self.cells.shape, self.blocks.shape)):
            before, after = sums.shape[:axis], sums.shape[axis + 1 :]
            if count == length:
                continue
            if sums.shape[axis] == 1:
                sums = sums * np.bincount(self.along(axis)).reshape(-1, *[1] * len(after))
            elif count == 1 or (count * side == length and after):
                sums = sums.reshape(*before, count, -1, *after).sum(axis + 1)
            else:
                sums = np.add.reduceat(sums, self.along(axis).searchsorted(np.arange(count)), axis)
        return np.broadcast_to(sums, self.blocks.shape)

    def spread(self, of_groups: Any) -> Any:
        """Give each cell its group's value. A number, and an axis of length 1, are left to broadcast."""
        for axis in reversed(range(np.ndim(of_groups))):
            if 1 < of_groups.shape[axis] < self.cells.shape[axis]:
                of_groups = of_groups.take(self.along(axis), axis)
        return of_groups
