"""Where the cells of each pass lie.

A pass doubles the grid along one axis: it puts a new cell after each known one. Every field is given four
axes. The cells along the last make a row, and are computed side by side.
"""

import functools
import math
from typing import NamedTuple

from tcompress.compiled.lanes import WIDTH

AXES = 4
ROW_AXIS = AXES - 1
# A grid has this many ghost cells, which are extrapolated, around each row and along the next pass's axis.
GHOSTS_BEFORE, GHOSTS_AFTER = 2, 3
SLACK = 2 * WIDTH  # cells after an array, on which the vectors of its last row may fall
MOST_CELLS = 1 << 25  # so that every place in a grid with ghosts fits in an int32
_LONG_ROW = 24  # cells; shorter rows leave much of a vector idle
Four = tuple[int, int, int, int]


class Layout(NamedTuple):
    """Where a grid's cells lie in a flat array."""

    lengths: Four
    pitches: Four
    origin: int
    size: int  # of the array


class Pass(NamedTuple):
    axis: int
    known: Layout
    doubled: Layout
    new: Layout  # in the field
    first_jump: int  # the number of new cells in the passes before it


def row_axis(shape: tuple[int, ...]) -> int:
    """Return the field's axis along which rows run: the last if it is long enough, or else the longest."""
    return len(shape) - 1 if shape[-1] >= min(_LONG_ROW, max(shape)) else shape.index(max(shape))


def four_axes(shape: tuple[int, ...]) -> Four:
    """Move the axis of rows to the end, and then merge or add leading axes.

    >>> four_axes((50, 60, 3)), four_axes((2, 3, 4, 5, 6))
    ((1, 50, 3, 60), (6, 4, 5, 6))
    """
    axis = row_axis(shape)
    *outer, second, third = 1, 1, *shape[:axis], *shape[axis + 1 :]
    return math.prod(outer), second, third, shape[axis]


def halvings(length: int) -> int:
    """Return the number of passes along an axis."""
    return (length - 1).bit_length()


def _changed(values: Four, axis: int, value: int) -> Four:
    return (*values[:axis], value, *values[axis + 1 :])  # type: ignore[return-value]


def _plain(lengths: Four) -> Layout:
    _, second, third, width = lengths
    return Layout(lengths, (second * third * width, third * width, width, 1), 0, math.prod(lengths))


def _with_ghosts(lengths: Four, axis: int) -> Layout:
    ghosts = GHOSTS_BEFORE + GHOSTS_AFTER
    room = _plain(_changed(_changed(lengths, axis, lengths[axis] + ghosts), ROW_AXIS, lengths[ROW_AXIS] + ghosts))
    origin = GHOSTS_BEFORE * (1 if axis == ROW_AXIS else 1 + room.pitches[axis])
    return Layout(lengths, room.pitches, origin, room.size)


@functools.lru_cache(maxsize=256)
def passes(shape: Four, order: tuple[int, ...]) -> tuple[Pass, ...]:
    """Return the passes from the coarsest to the finest, given the axis of each."""
    doubled, found = _plain(shape), []
    pitches = doubled.pitches
    for axis in reversed(order):
        lengths, origin = doubled.lengths, pitches[axis]
        known = _with_ghosts(_changed(lengths, axis, (lengths[axis] + 1) // 2), axis)
        pitches = _changed(pitches, axis, 2 * origin)
        new = Layout(_changed(lengths, axis, lengths[axis] // 2), pitches, origin, math.prod(shape))
        found.append(Pass(axis, known, doubled, new, math.prod(known.lengths) - 1))
        doubled = known
    return tuple(reversed(found))
