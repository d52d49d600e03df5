"""The rows of a pass, and the arithmetic of their cells, whichever way their jumps are stored.

Rows are written in order, so the last vector of a row may spill over onto the next.
"""

from typing import NamedTuple

from numpy import float32, float64, int32

from tcompress.base.arrays import Array
from tcompress.codec.models.pyramid import ghosts, passes, taps
from tcompress.codec.models.pyramid.passes import AXES, ROW_AXIS, Pass, Room
from tcompress.codec.models.pyramid.taps import place_of
from tcompress.compiled.jit import inline
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    convert,
    greater,
    interleave,
    lane_numbers,
    lesser,
    magnitude,
    nearest,
    store,
    where,
)

FULL_SHARE = 128
# A pass's head: its axis + 4 × the degree of its ghosts, its share of the step, and its pairs + 16 × its details.
AXIS_AND_DEGREE, SHARE, COUNTS = range(3)
_LONGEST_RISE = 2.0**29
_SINGLE_PRECISION = 1 << 22  # float32 rounds the quotient of smaller numbers the right way


class Work(NamedTuple):
    """What one pass works on."""

    each: Pass
    step: int
    top: int
    known: Array  # with its ghosts
    doubled: Array
    table: Array  # of its taps
    ring: Array  # a row of zeros, and then the details of the latest rows


class Row(NamedTuple):
    """Where a row of new cells starts."""

    before: int  # in the known grid
    out: int  # in the doubled grid
    source: int  # in the field
    details: int  # in the ring
    edges: int  # as `taps.edges_of` gives them


@inline
def start(each: Pass, number: int, head: Array, first: int, step: int, top: int, room: Room, table: Array) -> Work:
    """Give a pass's known grid its ghosts. `first` is the value of the field's first cell."""
    known = room.grids[number & 1]
    if number == 0:
        known[each.known.origin] = first
    ghosts.add(each, head[AXIS_AND_DEGREE] // AXES, known)
    doubled = room.result if number == room.passes - 1 else room.grids[~number & 1]
    return Work(each, max(1, step * head[SHARE] // FULL_SHARE), top, known, doubled, table, room.ring)


@inline
def empty_ring(work: Work, rows_back: int) -> int:
    """Zero as much of the ring as the pass's details need, and return the size of its rows but the first."""
    pitch = passes.ring_pitch(work.each)
    for at in range(0, (rows_back + 2) * pitch, WIDTH):
        store(work.ring, at, 0)
    return (rows_back + 1) * pitch


@inline
def enter(work: Work, index: tuple[int, int, int], out: int, turn: int, ring_size: int, edges_before: int) -> Row:
    """Aim the taps at the row with this index in the new grid, whose details go `turn` items into the ring's rows."""
    each, pitch = work.each, passes.ring_pitch(work.each)
    edges = taps.edges_of(each.new.lengths, *index)
    if edges != edges_before:
        taps.aim_pairs(work.table, edges)
    taps.aim_details(work.table, edges, turn, pitch, pitch, ring_size)
    return Row(place_of(each.known, *index), out, place_of(each.new, *index), pitch + turn, edges)


@inline
def leave(work: Work, row: Row) -> None:
    """Clear the details that the row's last vector put past its end."""
    store(work.ring, row.details + work.each.new.lengths[ROW_AXIS], 0)


@inline
def inside(work: Work, x: int) -> Vector:
    """Tell which lanes of a row's vector have a new cell."""
    return lane_numbers() < int32(work.each.new.lengths[ROW_AXIS] - x)


@inline
def interpolation(work: Work, row: Row, x: int) -> Vector:
    return taps.interpolation(work.known, row.before + x, work.each.known.pitches[work.each.axis], work.table)


@inline
def wanted(work: Work, row: Row, x: int, field: Array) -> Vector:
    """Return the field's values in the lanes with a new cell, and ABSENT in the others."""
    stride = work.each.new.pitches[ROW_AXIS]
    return taps.originals_at(field, row.source + x * stride, stride, inside(work, x))


@inline
def raised(work: Work, base: Vector, rise: Vector) -> Vector:
    """Return the whole number nearest to base + rise, within the field's range."""
    rise = nearest(lesser(greater(rise, -_LONGEST_RISE), _LONGEST_RISE))
    return lesser(greater(base + convert(rise, int32), 0), work.top)


@inline
def jump(work: Work, wanted: Vector, guess: Vector, dead_zone: float) -> Vector:
    """Return the number of steps from the guess to the wanted value, rounded towards 0 by the dead zone."""
    if work.top >= _SINGLE_PRECISION:
        jumps = convert(nearest(convert(wanted - guess, float64) * (1 / work.step)), int32)
    else:
        steps = convert(wanted - guess, float32) * (1 / work.step)
        if dead_zone:
            steps = where(magnitude(steps) < 0.5 + dead_zone, 0, steps)
        jumps = convert(nearest(steps), int32)
    return where(wanted < 0, 0, jumps)  # of the values, only ABSENT is negative


@inline
def settle(work: Work, row: Row, x: int, base: Vector, smooth: Vector, guess: Vector, jumps: Vector) -> None:
    """Put a vector's values in the doubled grid, and their details in the ring."""
    value = lesser(greater(guess + jumps * work.step, 0), work.top)
    store(work.ring, row.details + x, convert(value - base, float32) - smooth)
    if work.each.axis == ROW_AXIS:
        low, high = interleave(base, value)
        store(work.doubled, row.out + 2 * x, low)
        store(work.doubled, row.out + 2 * x + WIDTH, high)
    else:
        store(work.doubled, row.out + x, value)
