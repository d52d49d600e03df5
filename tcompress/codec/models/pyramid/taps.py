"""The terms of a prediction, which the decoder and the fit share.

A new cell lies between two known ones. Its interpolation is their mean, plus weighted *pairs*: a pair is two
known cells on opposite sides of it, less those two. What the interpolation leaves out is the cell's *detail*.
The prediction is the interpolation, plus the weighted details of new cells in earlier rows.

A tap is two int16: an offset along the four axes, as digits in base 5, and a weight.
"""

from numpy import float32, int32, uint64

from tcompress.base.arrays import Array
from tcompress.codec.models.base import ABSENT
from tcompress.codec.models.pyramid.passes import REACH, ROW_AXIS, Four, Layout, Pass
from tcompress.compiled.jit import inline, subroutine
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    aligned,
    convert,
    deinterleave,
    fma,
    full,
    gather,
    lane_numbers,
    load,
    reinterpret,
    store,
    where,
)

DIGITS = 2 * REACH + 1
OFFSETS = DIGITS**4
WEIGHT_ONE = 1 << 12
CUBIC = -WEIGHT_ONE // 16  # the weight of the nearest pair along the axis, in cubic interpolation
MOST_TAPS = 15  # of each kind, in a pass
# Kernels keep a pass's taps in a table of int32. It has these rows for the pairs, and again for the details: the edges
# of the grid at which a tap does not apply, how far away it lies, where the present row reads it, and its weight's
# bits. A weight of 0 ends the list, which keeps LLVM from unrolling loops that are only a few turns long.
_BARRED, _DISTANCE, _PLACE, _WEIGHT, _DETAILS = range(0, 5 * WIDTH, WIDTH)
_SIDEWAYS = 2 * _DETAILS  # a further row: each detail's offset within its row
_BEND_WEIGHT = _SIDEWAYS + WIDTH  # a last entry: the weight of the cubic's pair, which every pass has
_EVERYWHERE = 1 << 12  # an edge that every row is at


def empty_table() -> Array:
    return aligned(_BEND_WEIGHT + 1, int32)


@inline
def unpacked(number: int) -> Four:
    """Return the offset that a tap's first number stands for."""
    first, second = number // DIGITS**3 - REACH, number // DIGITS**2 % DIGITS - REACH
    return first, second, number // DIGITS % DIGITS - REACH, number % DIGITS - REACH


@inline
def place_of(layout: Layout, first: int, second: int, third: int) -> int:
    """Return where a row starts."""
    return layout.origin + first * layout.pitches[0] + second * layout.pitches[1] + third * layout.pitches[2]


@inline
def _edges_along(index: int, length: int) -> int:
    return (index < 1) + 2 * (index < 2) + 4 * (index + 1 >= length) + 8 * (index + 2 >= length)


@inline
def edges_of(lengths: Four, first: int, second: int, third: int) -> int:
    """Return four bits for each leading axis, set where the offsets −1, −2, 1 and 2 from a row leave the grid."""
    outer = _edges_along(first, lengths[0]) | _edges_along(second, lengths[1]) << 4
    return outer | _edges_along(third, lengths[2]) << 8 | _EVERYWHERE


@inline
def _edge(along: int, axis: int) -> int:
    return (-along if along < 0 else 4 * along) << 4 * axis


@subroutine
def locate_pair(each: Pass, offset: Four) -> tuple[int, int]:
    """Return the edges at which a pair does not apply, and how far it lies from the two nearest cells."""
    barred = distance = 0
    for axis in range(ROW_AXIS + 1):
        distance += offset[axis] * each.known.pitches[axis]
        if axis != each.axis and axis != ROW_AXIS:
            barred |= _edge(offset[axis], axis) | _edge(-offset[axis], axis)
    return barred, distance


@subroutine
def locate_detail(each: Pass, offset: Four) -> tuple[int, int]:
    """Return the edges at which a detail does not apply, and how many rows back it lies."""
    barred = back = 0
    for axis in range(ROW_AXIS):
        back = back * each.new.lengths[axis] - offset[axis]
        barred |= _edge(offset[axis], axis) if abs(offset[axis]) < each.new.lengths[axis] else _EVERYWHERE
    return (barred, back) if back > 0 and barred < _EVERYWHERE else (_EVERYWHERE, 0)


@subroutine
def fill_table(each: Pass, pairs: Array, details: Array, table: Array) -> int:
    """Return how many rows back the furthest detail lies. The first pair is the cubic's, and may be left out."""
    for at in range(table.size):
        table[at] = 0
    table[_BEND_WEIGHT], furthest = float32((pairs[0, 1] if len(pairs) else CUBIC) / WEIGHT_ONE).view(int32), 0
    for at, own in ((0, pairs[1:]), (_DETAILS, details[0:])):
        for tap in range(len(own)):
            offset, is_detail = unpacked(own[tap, 0]), at >= _DETAILS
            barred, distance = locate_detail(each, offset) if is_detail else locate_pair(each, offset)
            table[at + _BARRED], table[at + _DISTANCE] = barred, distance
            table[at + _WEIGHT] = float32(own[tap, 1] / WEIGHT_ONE).view(int32)
            if is_detail:
                table[at - _DETAILS + _SIDEWAYS], furthest = offset[ROW_AXIS], max(furthest, distance)
            at += own[tap, 1] != 0
    return furthest


@inline
def aim_pairs(table: Array, edges: int) -> None:
    """A pair that does not apply is read at the two nearest cells, which makes it zero."""
    store(table, _PLACE, where(load(table, _BARRED) & edges != 0, 0, load(table, _DISTANCE)))


@inline
def aim_details(table: Array, edges: int, turn: int, ring_pitch: int, ring_start: int, ring_size: int) -> None:
    """A detail that does not apply is read at the zeros before the ring's start."""
    earlier = turn - load(table, _DETAILS + _DISTANCE) * ring_pitch
    earlier = where(earlier < 0, earlier + ring_size, earlier) + load(table, _SIDEWAYS) + ring_start
    store(table, _DETAILS + _PLACE, where(load(table, _DETAILS + _BARRED) & edges != 0, 0, earlier))


@inline
def _weight(table: Array, at: int) -> Vector:
    return reinterpret(full(table[at], int32), float32)


@inline
def pair(known: Array, before: int, after: int, distance: int) -> Vector:
    far = load(known, before - distance) + load(known, after + distance)
    return convert(far - (load(known, before) + load(known, after)), float32)


@inline
def interpolation(known: Array, before: int, onwards: int, table: Array) -> Vector:
    """Return the interpolation of a vector of cells, less the known cells before them."""
    after, tap = before + onwards, 0
    rise = convert(load(known, after) - load(known, before), float32) * 0.5
    rise = fma(pair(known, before, after, onwards), _weight(table, _BEND_WEIGHT), rise)
    while table[_WEIGHT + tap]:
        rise = fma(pair(known, before, after, table[_PLACE + tap]), _weight(table, _WEIGHT + tap), rise)
        tap += 1
    return rise


@inline
def detail(ring: Array, x: int, table: Array, tap: int) -> Vector:
    """Return one tap's details, or zeros if the pass has fewer taps."""
    return load(ring, table[_DETAILS + _PLACE + tap] + x if table[_DETAILS + _WEIGHT + tap] else 0)


@inline
def adjustment(ring: Array, x: int, table: Array) -> Vector:
    """Return the weighted sum of the details."""
    tap, details = _DETAILS, full(0, float32)
    while table[_WEIGHT + tap]:
        details = fma(load(ring, table[_PLACE + tap] + x), _weight(table, _WEIGHT + tap), details)
        tap += 1
    return details


@inline
def strided(array: Array, at: int, stride: int, inside: Vector) -> Vector:
    """Return array[at::stride] in the lanes that are inside, and anything in the others."""
    if stride <= 4 and uint64(at) < uint64(max(array.size - 4 * WIDTH, 0)):
        if stride == 1:
            return load(array, at)
        first = deinterleave(load(array, at), load(array, at + WIDTH))[0]
        if stride == 2:
            return first
        return deinterleave(first, deinterleave(load(array, at + 2 * WIDTH), load(array, at + 3 * WIDTH))[0])[0]
    return gather(array, lane_numbers() * int32(stride) + int32(at), inside)


@inline
def originals_at(field: Array, at: int, stride: int, inside: Vector) -> Vector:
    """Return field[at::stride] in the lanes that are inside, and ABSENT in the others."""
    return where(inside, strided(field, at, stride, inside), ABSENT)
