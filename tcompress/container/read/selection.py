"""NumPy-style keys, turned into ascending indices per axis."""

import operator
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np

from tcompress.base.arrays import Array, Selection
from tcompress.base.boxes import Box, Shape


class Indexer:
    """The cells that a key asks for, in storage order, and the way from those to the key's own order.

    Lists select along their own axis, independently of each other, as in netCDF4.
    """

    def __init__(self, key: Any, shape: Shape) -> None:
        self.axes: list[range | Array] = []
        self._orders: dict[int, Array] = {}
        self._view: list[Any] = []
        for index in _expanded(key, len(shape)):
            if index is None or index is Ellipsis:
                self._view.append(index)
            else:
                self._add(index, shape[len(self.axes)])
        self.shape = tuple(map(len, self.axes))

    def _add(self, index: Any, length: int) -> None:
        axis = len(self.axes)
        if isinstance(index, slice):
            chosen = range(length)[index]
            self.axes.append(chosen if chosen.step > 0 else chosen[::-1])
            self._view.append(slice(None, None, 1 if chosen.step > 0 else -1))
            return
        if type(index) is int and 0 <= index < length:  # the usual case, which NumPy would take far longer over
            self._view.append(0)
            self.axes.append(range(index, index + 1))
            return
        listed = _indices(index, length, axis)
        self._view.append(slice(None) if listed.ndim else 0)
        if listed.ndim:
            ascending, order = np.unique(listed, return_inverse=True)
            self.axes.append(ascending)
            if not np.array_equal(ascending, listed):
                self._orders[axis] = order
        else:
            self.axes.append(range(int(listed), int(listed) + 1))

    def place(self, box: Box) -> Box:
        """Return where the requested cells inside `box` go, in an array of `self.shape`."""
        return Box.between(map(bisect_left, self.axes, box.start), map(bisect_left, self.axes, box.stop))

    def touches(self, box: Box) -> bool:
        return self.place(box).size > 0

    def within(self, box: Box) -> Selection:
        """Return the requested cells inside `box`, counted from its corner."""
        parts = (axis[part] for axis, part in zip(self.axes, self.place(box).slices))
        return tuple(
            slice(part[0] - low, part[-1] + 1 - low, part.step if len(part) > 1 else 1)
            if isinstance(part, range)
            else part - low
            for part, low in zip(parts, box.start)
        )

    def arrange(self, values: Array) -> Any:
        for axis, order in self._orders.items():
            values = values.take(order, axis)
        return values[tuple(self._view)]


def _expanded(key: Any, rank: int) -> Sequence[Any]:
    """Return a key with an index for every axis. An ellipsis stays, to keep the result an array."""
    indices = list(key) if isinstance(key, tuple) else [key]
    ellipses = [place for place, index in enumerate(indices) if index is Ellipsis]
    given = sum(index is not None for index in indices) - len(ellipses)
    if len(ellipses) > 1:
        raise IndexError("an index can have only one ellipsis")
    if given > rank:
        raise IndexError(f"too many indices: the variable has {rank} axes, but {given} were indexed")
    place = ellipses[0] if ellipses else len(indices)
    indices[place:place] = [slice(None)] * (rank - given)
    return indices


def _indices(index: Any, length: int, axis: int) -> Array:
    """Return an integer or a list as indices that are not negative."""
    listed = np.asarray(index)
    if listed.dtype == bool and listed.shape == (length,):
        return np.flatnonzero(listed)
    if listed.ndim > 1 or (listed.dtype.kind not in "iu" and listed.shape != (0,)):
        raise IndexError(
            f"axis {axis} takes an integer, a slice, a list of integers or {length} booleans, not {index!r}"
        )
    for end in (listed.min(), listed.max()) if listed.size else ():
        if not -length <= operator.index(end) < length:
            raise IndexError(f"index {end} is out of bounds for axis {axis} with size {length}")
    listed = listed.astype(np.intp)
    return np.where(listed < 0, listed + length, listed)
