"""A row whose jumps go through the entropy coder, each with the size that is expected of it.

That size is a weighted sum of what is known around the cell: how large the jumps in the rows before it were, how
the known grid bends there, and how far the taps move the cell from a cubic. The coder takes a whole row at a time,
so a cell cannot wait for the one beside it. Instead the jumps of the odd cells *echo* into the guesses of the even
ones, which the decoder can add once it has all the jumps.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32, uint64

from tcompress.base.arrays import Array
from tcompress.codec.entropy import rans
from tcompress.codec.entropy.rans import Coder
from tcompress.codec.models.pyramid import passes, rows, taps
from tcompress.codec.models.pyramid.passes import ROW_AXIS, Four, Pass
from tcompress.codec.models.pyramid.rows import Row, Work
from tcompress.compiled.jit import inline
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    aligned,
    convert,
    fma,
    greater,
    lane_numbers,
    load,
    magnitude,
    padded,
    store,
    where,
)

# A pass's tuning is five bytes: the weights of the terms of the expected size, and the echo's.
NEAR, BEND, MOVE, LEAST, ECHO = range(5)
USUAL_TUNING = (188, 160, 176, 120, 128)
ECHO_ZERO, ECHO_ONE = 128, 128
_WEIGHT_SHIFT, _WEIGHT_ZERO = 20, 103 << 23  # a weight's byte is the middle of its float32's bits
_OWN_SHARE = 0.4375  # of a jump's own size, in the size that it leaves for later rows
_SMALLEST = 2.0**-12


class Line(NamedTuple):
    """One row, cell by cell. Each array has a vector of zeros before the row."""

    jumps: Array
    wanted: Array  # this and the next are the encoder's
    unechoed: Array
    kinds: Array  # all 0
    smooth: Array  # float32 from here on
    rises: Array
    near: Array
    expected: Array


class Coding(NamedTuple):
    coder: Coder
    line: Line
    sizes: Array  # what the cells of the latest plane of rows left
    absent: Array  # the decoder's: 1 in the field's cells that have no jump; empty if there are none

    @staticmethod
    def of(coder: Coder, shape: Four, plane_size: int, absent: Array) -> "Coding":
        lines = aligned(len(Line._fields) * (padded(shape[ROW_AXIS]) + 2 * WIDTH), int32).reshape(len(Line._fields), -1)
        lines.fill(0)
        return Coding(coder, Line(*lines[:4], *lines[4:].view(float32)), aligned(plane_size, float32), absent)


class Setting(NamedTuple):
    """What stays the same throughout a pass."""

    plane_axis: int
    near: float
    bend: float
    move: float
    least: float
    echo: float


class Around(NamedTuple):
    """Where in `Coding.sizes` a row's own go, and where those of its neighbours lie."""

    own: int
    above: int
    behind: int  # the same row of the plane before
    below: int  # the next row of that plane


@inline
def weight_of(byte: int) -> float:
    return int32(_WEIGHT_ZERO + (byte << _WEIGHT_SHIFT)).view(float32)


@inline
def byte_of(weight: float) -> int:
    return min(max(float32(weight).view(int32) - _WEIGHT_ZERO + (1 << _WEIGHT_SHIFT - 1) >> _WEIGHT_SHIFT, 0), 255)


@inline
def bend_and_cubic(each: Pass, known: Array, before: int) -> tuple[Vector, Vector]:
    """Return the summed sizes of the second differences at the two known cells, and the cubic's rise."""
    onwards = each.known.pitches[each.axis]
    slope = load(known, before + onwards) - load(known, before)
    even = taps.pair(known, before, before + onwards, onwards)
    odd = convert(load(known, before + 2 * onwards) - load(known, before - onwards) - 3 * slope, float32)
    # The second differences are half the sum and half the difference of these two.
    return greater(magnitude(even), magnitude(odd)), fma(even, -1 / 16, convert(slope, float32) * 0.5)


@inline
def start(work: Work, coding: Coding, tuning: Array) -> Setting:
    """The first row has no rows before it, so its slopes stand in for their sizes."""
    each, per_step = work.each, float32(1) / float32(work.step)
    pitch, axis = passes.ring_pitch(each), passes.plane_axis(each)
    for at in range(0, WIDTH + passes.plane_rows(each) * pitch, WIDTH):
        store(coding.sizes, at, 0)
    for x in range(0, pitch - WIDTH, WIDTH):
        before = each.known.origin + x
        slope = load(work.known, before + each.known.pitches[each.axis]) - load(work.known, before)
        size = fma(magnitude(convert(slope, float32)), per_step * float32(0.25), 0.5)
        store(coding.sizes, WIDTH + x, where(rows.inside(work, x), size, 0))
    bend, move = weight_of(tuning[BEND]) * per_step, weight_of(tuning[MOVE]) * per_step
    echo = float32(np.int64(tuning[ECHO]) - ECHO_ZERO) * float32(1 / ECHO_ONE) * float32(work.step)
    return Setting(axis, weight_of(tuning[NEAR]), bend, move, weight_of(tuning[LEAST]), echo)


@inline
def _around(each: Pass, number: int, index: int) -> Around:
    pitch, kept = passes.ring_pitch(each), passes.plane_rows(each)
    own = WIDTH + pitch * min(index, kept - 1)
    above = own - pitch * (0 < index < kept)
    if number == index:  # there is no plane before
        return Around(own, above, above - 1, above + 1)
    return Around(own, above, own, own + pitch * (index + 1 < kept))


@inline
def _guess(work: Work, setting: Setting, base: Vector, rise: Vector, jumps: Array, at: int) -> Vector:
    if setting.echo:
        beside = where(lane_numbers() & 1 == 0, load(jumps, at - 1) + load(jumps, at + 1), 0)
        rise = fma(convert(beside, float32), setting.echo, rise)
    return rows.raised(work, base, rise)


@inline
def _predict(work: Work, row: Row, coding: Coding, setting: Setting, around: Around, field: Array | None) -> None:
    """Fill in the line's rises, and the sizes that are expected."""
    line, sizes, stride, x = coding.line, coding.sizes, work.each.new.pitches[ROW_AXIS], 0
    while x < work.each.known.lengths[ROW_AXIS]:
        at, present = WIDTH + x, rows.inside(work, x)
        bend, cubic = bend_and_cubic(work.each, work.known, row.before + x)
        smooth = rows.interpolation(work, row, x)
        rise = smooth + taps.adjustment(work.ring, x, work.table)
        store(line.smooth, at, smooth)
        store(line.rises, at, rise)
        expected = fma(magnitude(rise - cubic), setting.move, fma(bend, setting.bend, setting.least))
        corners = load(sizes, around.above + x - 1) + load(sizes, around.above + x + 1)
        near = load(sizes, around.above + x) + load(sizes, around.behind + x) + load(sizes, around.below + x)
        near = fma(corners, 0.5, near) * 0.25
        store(line.near, at, near)
        if field is not None:
            wanted = rows.wanted(work, row, x, field)
            present = wanted >= 0
            store(line.wanted, at, wanted)
        elif coding.absent.size:
            present &= taps.strided(coding.absent, row.source + x * stride, stride, present) == 0
        store(line.expected, at, where(present, fma(near, setting.near, expected), 0))
        x += WIDTH


@inline
def _settle(work: Work, row: Row, coding: Coding, own: int, x: int, base: Vector, guess: Vector, jumps: Vector) -> None:
    line, at = coding.line, WIDTH + x
    rows.settle(work, row, x, base, load(line.smooth, at), guess, jumps)
    near = load(line.near, at)
    size = fma(magnitude(convert(jumps, float32)) - near, _OWN_SHARE, near)
    store(coding.sizes, own + x, greater(where(load(line.expected, at) > 0, size, near), _SMALLEST))


@inline
def row(
    work: Work, row: Row, coding: Coding, setting: Setting, number: int, index: int, field: Array | None,
    dead_zone: float,
) -> None:  # fmt: skip
    """Code the pass's row of this number, which has this index in its plane."""
    line, around, width = coding.line, _around(work.each, number, index), work.each.known.lengths[ROW_AXIS]
    _predict(work, row, coding, setting, around, field)
    if field is None:
        rans.decode(coding.coder, line.jumps, line.expected, line.kinds, WIDTH, WIDTH + width)
    x = 0
    while field is not None and setting.echo and x < width:
        guess = rows.raised(work, load(work.known, row.before + x), load(line.rises, WIDTH + x))
        store(line.unechoed, WIDTH + x, rows.jump(work, load(line.wanted, WIDTH + x), guess, dead_zone))
        x += WIDTH
    x = 0
    while x < width:
        at, base = WIDTH + x, load(work.known, row.before + x)
        guess = _guess(work, setting, base, load(line.rises, at), line.jumps if field is None else line.unechoed, at)
        if field is not None:
            store(line.jumps, at, rows.jump(work, load(line.wanted, at), guess, dead_zone))
        _settle(work, row, coding, around.own, x, base, guess, load(line.jumps, at))
        x += WIDTH
    # The cell past the row's end is a neighbour of the last one below.
    end = around.own + work.each.new.lengths[ROW_AXIS]
    coding.sizes[uint64(around.own - 1)], coding.sizes[uint64(end)] = (
        coding.sizes[uint64(around.own)],
        coding.sizes[uint64(end - 1)],
    )
    if field is not None:
        rans.record(coding.coder, line.jumps, line.expected, line.kinds, WIDTH, WIDTH + width)
