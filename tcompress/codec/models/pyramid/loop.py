"""One pass, which both encodes and decodes: predict each new cell, and correct it by a whole number of steps.

Rows are written in order, so the last vector of a row may spill over onto the next.
"""

import numpy as np
from numpy import float32, float64, int32, uint64

from tcompress.base.arrays import Array
from tcompress.codec.models.base import ABSENT
from tcompress.codec.models.pyramid import passes, taps
from tcompress.codec.models.pyramid.passes import GHOSTS_AFTER, GHOSTS_BEFORE, ROW_AXIS, Pass, Room
from tcompress.codec.models.pyramid.taps import place_of
from tcompress.compiled.jit import inline, subroutine
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    convert,
    greater,
    interleave,
    lane_numbers,
    lesser,
    load,
    magnitude,
    nearest,
    store,
    store_where,
    where,
)

FULL_SHARE = 128
# A pass's head: its axis + 4 × the degree of its ghosts, its share of the step, and its pairs + 16 × its details.
AXIS_AND_DEGREE, SHARE, COUNTS = range(3)
_LONGEST_RISE = 2.0**29
_SINGLE_PRECISION = 1 << 22  # float32 rounds the quotient of smaller numbers the right way


@inline
def own_step(step: int, share: int) -> int:
    return max(1, step * share // FULL_SHARE)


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
def _add_ghosts(each: Pass, degree: int, known: Array) -> None:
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


@inline
def start(each: Pass, number: int, degree: int, first: int, room: Room) -> tuple[Array, Array]:
    """Return a pass's known grid, with its ghosts, and the array for its doubled one."""
    known = room.grids[number & 1]
    if number == 0:
        known[each.known.origin] = first
    _add_ghosts(each, degree, known)
    return known, room.result if number == room.passes - 1 else room.grids[~number & 1]


@inline
def _jump(miss: Vector, step: int, top: int, dead_zone: float) -> Vector:
    if top >= _SINGLE_PRECISION:
        return convert(nearest(convert(miss, float64) * (1 / step)), int32)
    steps = convert(miss, float32) * (1 / step)
    if dead_zone:
        steps = where(magnitude(steps) < 0.5 + dead_zone, 0, steps)
    return convert(nearest(steps), int32)


@subroutine
def double(
    each: Pass, step: int, top: int, table: Array, rows_back: int, ring: Array, known: Array, doubled: Array,
    jumps: Array, field: Array | None, dead_zone: float,
) -> None:  # fmt: skip
    """Fill the doubled grid, from the known one with its ghosts. Given a field, first choose the jumps."""
    axis, lengths, stride = each.axis, each.doubled.lengths, each.new.pitches[ROW_AXIS]
    width, known_width, onwards = each.new.lengths[ROW_AXIS], each.known.lengths[ROW_AXIS], each.known.pitches[axis]
    ring_pitch = passes.ring_pitch(each)
    ring_size, turn, jump_at = (rows_back + 1) * ring_pitch, 0, each.first_jump
    for at in range(0, ring_pitch + ring_size, WIDTH):
        store(ring, at, 0)
    for first in range(lengths[0]):
        for second in range(lengths[1]):
            for third in range(lengths[2]):
                row = first >> (axis == 0), second >> (axis == 1), third >> (axis == 2)
                before, out, x = place_of(each.known, *row), place_of(each.doubled, first, second, third), 0
                if not (first & (axis == 0) | second & (axis == 1) | third & (axis == 2) | (axis == ROW_AXIS)):
                    while x < known_width:
                        store(doubled, out + x, load(known, before + x))
                        x += WIDTH
                    continue
                source, edges = place_of(each.new, *row), taps.edges_of(each.new.lengths, *row)
                taps.aim_pairs(table, edges)
                taps.aim_details(table, edges, turn, ring_pitch, ring_pitch, ring_size)
                while x < known_width:
                    inside, base = lane_numbers() < width - x, load(known, before + x)
                    smooth = taps.interpolation(known, before + x, before + x + onwards, table)
                    rise = taps.with_details(smooth, ring, x, table)
                    rise = nearest(lesser(greater(rise, -_LONGEST_RISE), _LONGEST_RISE))
                    guess = lesser(greater(base + convert(rise, int32), 0), top)
                    if field is None:
                        jump = load(jumps, jump_at + x)
                    else:
                        wanted = taps.originals_at(field, source + x * stride, stride, inside)
                        jump = where(wanted != ABSENT, _jump(wanted - guess, step, top, dead_zone), 0)
                        store(jumps, jump_at + x, jump)
                    value = lesser(greater(guess + jump * step, 0), top)
                    store(ring, ring_pitch + turn + x, where(inside, convert(value - base, float32) - smooth, 0))
                    if axis == ROW_AXIS:
                        low, high = interleave(base, value)
                        store(doubled, out + 2 * x, low)
                        store(doubled, out + 2 * x + WIDTH, high)
                    else:
                        store(doubled, out + x, value)
                    x += WIDTH
                turn, jump_at = (turn + ring_pitch) * (turn + ring_pitch < ring_size), jump_at + width
