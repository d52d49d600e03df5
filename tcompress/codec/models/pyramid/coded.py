"""A row whose jumps go through the entropy coder, each with the size that is expected of it.

That size is a weighted sum of what is known around the cell: how large the jumps in the rows before it were, how
the known grid bends there, and how far the taps move the cell from a cubic. The coder takes a whole row at a time,
so a cell cannot wait for the one beside it. Instead the jumps of the odd cells *echo* into the guesses of the even
ones, which the decoder can add once it has all the jumps.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32, int32, uint64

from tcompress.base.arrays import Array
from tcompress.codec.entropy import rans
from tcompress.codec.models.pyramid import lines, refining, rows, taps
from tcompress.codec.models.pyramid.lines import LENGTH, Around, Coding
from tcompress.codec.models.pyramid.passes import ROW_AXIS
from tcompress.codec.models.pyramid.refining import Refiner
from tcompress.codec.models.pyramid.rows import Row, Work
from tcompress.compiled.jit import inline
from tcompress.compiled.lanes import WIDTH, Vector, convert, fma, greater, lane_numbers, load, magnitude, store, where

# A pass's tuning is five bytes: the weights of the terms of the expected size, and the echo's.
NEAR, BEND, MOVE, LEAST, ECHO = range(5)
USUAL_TUNING = (188, 160, 176, 120, 128)
ECHO_ZERO, ECHO_ONE = 128, 128
_WEIGHT_SHIFT, _WEIGHT_ZERO = 20, 103 << 23  # a weight's byte is the middle of its float32's bits
_OWN_SHARE = 0.4375  # of a jump's own size, in the size that it leaves for later rows
_SMALLEST = 2.0**-12


class Setting(NamedTuple):
    """A tuning, for differences that are not yet divided by the step."""

    near: float
    bend: float
    move: float
    least: float
    echo: Any


@inline
def weight_of(byte: int) -> Any:
    return int32(_WEIGHT_ZERO + (byte << _WEIGHT_SHIFT)).view(float32)


@inline
def byte_of(weight: float) -> Any:
    return min(max(float32(weight).view(int32) - _WEIGHT_ZERO + (1 << _WEIGHT_SHIFT - 1) >> _WEIGHT_SHIFT, 0), 255)


@inline
def stand_in(work: Work, before: int) -> Vector:
    """Return sizes for the first row to take as those of the row above it, which it lacks."""
    _, even, odd = lines.differences(work.each, work.known, before)
    return fma(lines.bend_of(even, odd), float32(0.25) / float32(work.step), 0.125)


@inline
def _repeat_ends(work: Work, sizes: Array, first: int) -> None:
    """The cells at a row's ends lack a neighbour on one side, and take their own column twice."""
    last = first + work.each.new.lengths[ROW_AXIS] - 1
    sizes[uint64(first - 1)], sizes[uint64(last + 1)] = sizes[uint64(first)], sizes[uint64(last)]


@inline
def start(work: Work, coding: Coding, tuning: Array) -> Setting:
    above, step = lines.around(work.each, 0, 0).above, float32(work.step)
    for x in range(0, work.each.known.lengths[ROW_AXIS], WIDTH):
        store(coding.sizes, above + x, stand_in(work, work.each.known.origin + x))
    _repeat_ends(work, coding.sizes, above)
    bend, move = weight_of(tuning[BEND]) / step, weight_of(tuning[MOVE]) / step
    echo = float32(np.int64(tuning[ECHO]) - ECHO_ZERO) * float32(1 / ECHO_ONE) * step
    return Setting(weight_of(tuning[NEAR]), bend, move, weight_of(tuning[LEAST]), echo)


@inline
def _predict(
    work: Work, row: Row, coding: Coding, setting: Setting, around: Around, x: int, field: Array | None
) -> None:
    """Fill in a vector's rises, and the sizes that are expected."""
    line, sizes, at, present = coding.line, coding.sizes, lines.place(x), rows.inside(work, x)
    slope, even, odd = lines.differences(work.each, work.known, row.before + x)
    bend, cubic = lines.bend_of(even, odd), lines.cubic_of(slope, even)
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
        stride = work.each.new.pitches[ROW_AXIS]
        present &= taps.strided(coding.absent, row.source + x * stride, stride, present) == 0
    store(line.expected, at, where(present, fma(near, setting.near, expected), 0))


@inline
def _guess(work: Work, coding: Coding, echo: float, base: Vector, odd_jumps: Array, at: int) -> Vector:
    rise = load(coding.line.rises, at)
    if echo:
        beside = where(lane_numbers() & 1 == 0, load(odd_jumps, at - 1) + load(odd_jumps, at + 1), 0)
        rise = fma(convert(beside, float32), echo, rise)
    return rows.raised(work, base, rise)


@inline
def _leave_sizes(coding: Coding, around: Around, x: int, jumps: Vector) -> None:
    near, present = load(coding.line.near, lines.place(x)), load(coding.line.expected, lines.place(x)) > 0
    size = where(present, fma(magnitude(convert(jumps, float32)) - near, _OWN_SHARE, near), near)
    store(coding.sizes, around.own + x, greater(size, _SMALLEST))


@inline
def _part(
    work: Work, row: Row, coding: Coding, refiner: Refiner | None, setting: Setting, around: Around, first: int,
    stop: int, field: Array | None, dead_zone: float,
) -> None:  # fmt: skip
    """Code the cells of a row from `first` to `stop`."""
    line, end, is_encoding, is_trial = coding.line, WIDTH + stop - first, field is not None, False
    odd_jumps = line.unechoed if is_encoding or refiner is not None else line.jumps
    odd_jumps[WIDTH - 1] = odd_jumps[WIDTH + LENGTH - 1] if first else 0
    for x in range(first, stop, WIDTH):
        _predict(work, row, coding, setting, around, x, field)
    if refiner is not None:
        is_trial = not refiner.network.weights.size
        for x in range(stop if is_trial else first, stop, WIDTH):
            refining.refine(work, row, coding, refiner, around, x)
    if not is_encoding:
        rans.decode(coding.coder, line.jumps, line.expected, line.kinds, WIDTH, end)
    elif setting.echo:
        for x in range(first, stop, WIDTH):
            at = lines.place(x)
            guess = rows.raised(work, load(work.known, row.before + x), load(line.rises, at))
            store(odd_jumps, at, rows.jump(work, load(line.wanted, at), guess, dead_zone))
    if refiner is not None:
        for at in range(WIDTH, end, WIDTH):
            store(odd_jumps, at, refining.unshifted(refiner, at, load(odd_jumps if is_encoding else line.jumps, at)))
    for x in range(first, stop, WIDTH):
        at, base = lines.place(x), load(work.known, row.before + x)
        guess = _guess(work, coding, setting.echo, base, odd_jumps, at)
        if is_encoding:
            store(line.jumps, at, rows.jump(work, load(line.wanted, at), guess, dead_zone))
        jumps = load(line.jumps, at)
        rows.settle(work, row, x, base, load(line.smooth, at), guess, jumps)
        if refiner is not None:
            refining.take_example(work, row, coding, refiner, around, x, load(line.wanted, at) - guess)
            jumps = refining.unshifted(refiner, at, jumps)
            store(refiner.jumps, around.own + x, convert(jumps, float32))
        _leave_sizes(coding, around, x, jumps)
    if is_encoding and not is_trial:
        rans.record(coding.coder, line.jumps, line.expected, line.kinds, WIDTH, end)


@inline
def row(
    work: Work, row: Row, coding: Coding, refiner: Refiner | None, setting: Setting, around: Around,
    field: Array | None, dead_zone: float,
) -> None:  # fmt: skip
    width = work.each.known.lengths[ROW_AXIS]
    for first in range(0, width, LENGTH):
        _part(work, row, coding, refiner, setting, around, first, min(first + LENGTH, width), field, dead_zone)
    _repeat_ends(work, coding.sizes, around.own)
