"""Where the cells of each pass lie.

A pass doubles the grid along one axis: it puts a new cell after each known one. Every field is given four
axes. The cells along the last make a row, and are computed side by side.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from tcompress.base.arrays import Array
from tcompress.compiled.jit import inline, kernel, subroutine
from tcompress.compiled.lanes import WIDTH, aligned

AXES = 4
ROW_AXIS = AXES - 1
REACH = 2  # of a tap, along each axis
# A grid has this many ghost cells, which are extrapolated, around each row and along the next pass's axis.
GHOSTS_BEFORE, GHOSTS_AFTER = REACH, REACH + 1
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


@functools.lru_cache(maxsize=64)
def four_axes(shape: tuple[int, ...]) -> Four:
    """Move the axis of rows to the end, and then merge or add leading axes.

    >>> four_axes((50, 60, 3)), four_axes((2, 3, 4, 5, 6))
    ((1, 50, 3, 60), (6, 4, 5, 6))
    """
    axis = row_axis(shape)
    *outer, second, third = 1, 1, *shape[:axis], *shape[axis + 1 :]
    return math.prod(outer), second, third, shape[axis]


@functools.lru_cache(maxsize=64)
def four_pitches(shape: tuple[int, ...]) -> Four:
    """Return how far apart the cells along each of the four axes lie in a C-contiguous array of this shape.

    >>> four_pitches((50, 60, 3))
    (0, 180, 1, 3)
    """
    pitches = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    last = pitches.pop(row_axis(shape))
    *_, first, second, third = 0, 0, 0, *pitches
    return first, second, third, last


def halvings(length: int) -> int:
    """Return the number of passes along an axis."""
    return (length - 1).bit_length()


@inline
def _spacings_before(order: Array, number: int) -> Four:
    """Return the spacing along each axis of the grid that a pass starts from."""
    first = second = third = last = 1
    for axis in order[number:]:
        first, second, third, last = (
            first << (axis == 0),
            second << (axis == 1),
            third << (axis == 2),
            last << (axis == 3),
        )
    return first, second, third, last


@inline
def _pitches(lengths: Four) -> Four:
    return lengths[1] * lengths[2] * lengths[3], lengths[2] * lengths[3], lengths[3], 1


@inline
def cells_in(lengths: Four) -> int:
    return lengths[0] * lengths[1] * lengths[2] * lengths[3]


@inline
def _along(axis: int, amount: int, values: Four) -> Four:
    """Add to the value of one axis."""
    a, b, c, d = values
    return a + amount * (axis == 0), b + amount * (axis == 1), c + amount * (axis == 2), d + amount * (axis == 3)


@subroutine
def _grid_before(shape: Four, order: Array, number: int) -> Layout:
    """Return the grid that a pass starts from. After the last pass that is the field, with no ghosts."""
    (a, b, c, d), (p, q, r, s) = shape, _spacings_before(order, number)
    lengths = -(-a // p), -(-b // q), -(-c // r), -(-d // s)
    if number == len(order):
        return Layout(lengths, _pitches(lengths), 0, cells_in(lengths))
    axis, ghosts = int(np.int64(order[number])), GHOSTS_BEFORE + GHOSTS_AFTER
    room = _along(axis, ghosts * (axis != ROW_AXIS), _along(ROW_AXIS, ghosts, lengths))
    origin = GHOSTS_BEFORE * (1 + _pitches(room)[axis] * (axis != ROW_AXIS))
    return Layout(lengths, _pitches(room), origin, cells_in(room))


@subroutine
def pass_of(shape: Four, order: Array, number: int) -> Pass:
    """Return one pass, given the axis of each from the coarsest to the finest."""
    axis, known, doubled = (
        int(np.int64(order[number])),
        _grid_before(shape, order, number),
        _grid_before(shape, order, number + 1),
    )
    (a, b, c, d), (p, q, r, s) = _pitches(shape), _spacings_before(order, number)
    pitches = a * p, b * q, c * r, d * s
    new = Layout(_along(axis, -known.lengths[axis], doubled.lengths), pitches, pitches[axis] // 2, cells_in(shape))
    return Pass(axis, known, doubled, new, cells_in(known.lengths) - 1)


@kernel
def _measure(shape: Four, order: Array, passes: int, extents: Array) -> tuple[Four, Four, Four, int, int]:
    """Fill the extents. Return the first passes' largest grid, ring and plane, their vectors, and their last layout."""
    grid_size = ring_size = plane_size = vectors = 0
    for number in range(len(order)):
        each = pass_of(shape, order, number)
        extents[number, 0], extents[number, 1] = cells_in(each.doubled.lengths) - 1, each.new.lengths[ROW_AXIS]
        if number < passes:
            rows = 0  # back to the furthest detail
            for length in each.new.lengths[:ROW_AXIS]:
                rows = rows * length + min(length - 1, REACH)
            grid_size, ring_size = max(grid_size, each.known.size), max(ring_size, (rows + 2) * ring_pitch(each))
            plane_size = max(plane_size, 2 * plane_rows(each) * ring_pitch(each) + 2 * WIDTH)
            vectors += cells_in(each.new.lengths) // each.new.lengths[ROW_AXIS] * (ring_pitch(each) // WIDTH - 1)
    lengths, pitches, origin, size = _grid_before(shape, order, passes)
    return (grid_size, ring_size, plane_size, vectors), lengths, pitches, origin, size


@inline
def ring_pitch(each: Pass) -> int:
    """A vector of zeros ends each row of the ring, for the taps that reach past the row or before the next."""
    return (each.known.lengths[ROW_AXIS] + 2 * WIDTH - 1) // WIDTH * WIDTH


@inline
def plane_axis(each: Pass) -> int:
    """Return the last leading axis that has more than one new cell. The rows along it make a plane."""
    return 2 if each.new.lengths[2] > 1 else int(each.new.lengths[1] > 1)


@inline
def plane_rows(each: Pass) -> int:
    """Return how many rows of a plane have to be kept for the next one: all, or only the latest if there is no next."""
    lengths = each.new.lengths
    return lengths[plane_axis(each)] if lengths[0] * lengths[1] * lengths[2] > lengths[plane_axis(each)] else 1


class Room(NamedTuple):
    """What the first passes of a pyramid work in."""

    passes: int
    extents: Array  # for every pass, the number of jumps up to its end, and the length of its rows
    grids: Array  # two, which take turns as the known one
    ring: Array  # a row of zeros, and then the details of the latest rows
    result: Array
    plane_size: int  # of two planes, with the gaps between their rows
    vectors: int


def make_room(shape: Four, order: Array, passes: int) -> tuple[Room, Array]:
    """Return room for the first passes, and a view of the cells of their result."""
    extents = np.empty((len(order), 2), np.int64)
    (grid_size, ring_size, *others), lengths, pitches, origin, size = _measure(shape, order, passes, extents)
    grids, result = np.empty((2, grid_size + SLACK), int32), np.empty(size + SLACK, int32)
    cells: Array = np.ndarray(lengths, int32, result, 4 * origin, [4 * pitch for pitch in pitches])
    return Room(passes, extents, grids, aligned(ring_size, float32), result, *others), cells
