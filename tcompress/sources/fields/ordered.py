"""Recognising coordinates and cell faces that no convention names: each of their rows is strictly monotonic."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tcompress.base.arrays import Array

FIRST_LOOK = 64  # values, which are enough to rule out nearly every field


@dataclass(frozen=True)
class OrderedRows:
    """A stretch of some rows, each of which only rises or only falls. The arrays have an entry for each row."""

    length: int
    first: Array
    last: Array
    rises: Array  # a stretch of one value both rises and falls
    falls: Array

    def then(self, other: "OrderedRows") -> "OrderedRows | None":
        """Continue the rows with their next stretch, if they stay ordered."""
        rises = self.rises & other.rises & (self.last < other.first)
        falls = self.falls & other.falls & (self.last > other.first)
        joined = OrderedRows(self.length + other.length, self.first, other.last, rises, falls)
        return joined if np.all(rises | falls) else None


def ordered_rows(block: Array, axis: int) -> OrderedRows | None:
    """Describe a block's rows along an axis, unless one of them is not strictly ordered."""
    rows = np.moveaxis(block, axis, -1)
    corner = rows[(0,) * (rows.ndim - 1)][:FIRST_LOOK]
    for part in (corner, rows):
        rises, falls = np.all([part[..., :-1] < part[..., 1:], part[..., :-1] > part[..., 1:]], axis=-1)
        if not np.all(rises | falls):
            return None
    return OrderedRows(rows.shape[-1], rows[..., 0].copy(), rows[..., -1].copy(), rises, falls)


def all_ordered(blocks: Iterable[OrderedRows | None], length: int) -> bool:
    """Tell whether all rows of this length are ordered, given their blocks in C order. Stop at the first that is not.

    >>> faces = np.array([[0.0, 1, 2, 3], [9, 8, 7, 6]])
    >>> all_ordered([ordered_rows(faces[:, :2], 1), ordered_rows(faces[:, 2:], 1)], 4)
    True
    >>> all_ordered([ordered_rows(faces[:, 2:], 1), ordered_rows(faces[:, :2], 1)], 4)
    False
    """
    begun: OrderedRows | None = None
    all_rise = all_fall = True
    for block in blocks:
        if (rows := begun.then(block) if begun and block else block) is None:
            return False
        all_rise, all_fall = all_rise and bool(rows.rises.all()), all_fall and bool(rows.falls.all())
        # Any two different numbers are ordered, so pairs count only if they all run the same way.
        if length == 2 and not (all_rise or all_fall):
            return False
        begun = rows if rows.length < length else None
    return True
