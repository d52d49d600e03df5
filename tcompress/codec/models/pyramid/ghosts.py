"""Ghost cells: a grid is extrapolated past its edges, so that a tap needs no test of where it lies."""

import numpy as np
from numpy import uint64

from tcompress.base.arrays import Array
from tcompress.codec.models.pyramid.passes import GHOSTS_AFTER, GHOSTS_BEFORE, ROW_AXIS, Pass
from tcompress.codec.models.pyramid.taps import place_of
from tcompress.compiled.jit import inline, subroutine
from tcompress.compiled.lanes import WIDTH, Vector, lane_numbers, load, store_where


@inline
def _trend(nearest: Vector, second: Vector, third: Vector, degree: int) -> tuple[Vector, Vector]:
    """Return the slope and the bend at an edge, of a polynomial through the cells nearest to it."""
    return (nearest - second) * min(degree, 1), (nearest - second - second + third) * (degree >> 1)


@inline
def _extend_row(grid: Array, edge: int, outwards: int, ghosts: int, degree: int) -> None:
    value = np.int64(grid[uint64(edge)])
    slope, bend = _trend(value, grid[uint64(edge - outwards)], grid[uint64(edge - 2 * outwards)], degree)
    for ghost in range(1, ghosts + 1):
        value, slope = value + slope + bend, slope + bend
        grid[uint64(edge + ghost * outwards)] = value


@inline
def _extend_plane(grid: Array, edge: int, outwards: int, ghosts: int, degree: int) -> None:
    size = abs(outwards)
    for start in range(0, size, WIDTH):
        at, inside = edge + max(min(start, size - WIDTH), 0), lane_numbers() < min(size, WIDTH)
        value = load(grid, at)
        slope, bend = _trend(value, load(grid, at - outwards), load(grid, at - 2 * outwards), degree)
        for ghost in range(1, ghosts + 1):
            value, slope = value + slope + bend, slope + bend
            store_where(grid, at + ghost * outwards, value, inside)


@subroutine
def add(each: Pass, degree: int, known: Array) -> None:
    """Extend each row of the known grid, and then the grid along the pass's axis."""
    lengths, axis, width = each.known.lengths, each.axis, each.known.lengths[ROW_AXIS]
    own_degree = min(degree if axis == ROW_AXIS else 1, width - 1)
    for first in range(lengths[0]):
        for second in range(lengths[1]):
            for third in range(lengths[2]):
                at = place_of(each.known, first, second, third)
                _extend_row(known, at, -1, GHOSTS_BEFORE, own_degree)
                _extend_row(known, at + width - 1, 1, GHOSTS_AFTER, own_degree)
    if axis != ROW_AXIS:
        pitch, length, own_degree = each.known.pitches[axis], lengths[axis], min(degree, lengths[axis] - 1)
        for at in range(GHOSTS_BEFORE * pitch, each.known.size, (length + GHOSTS_BEFORE + GHOSTS_AFTER) * pitch):
            _extend_plane(known, at, -pitch, GHOSTS_BEFORE, own_degree)
            _extend_plane(known, at + (length - 1) * pitch, pitch, GHOSTS_AFTER, own_degree)
