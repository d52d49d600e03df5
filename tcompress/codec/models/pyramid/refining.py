"""What a pass's network reads around a cell. It answers with a shift of the rise, and a better expected size."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from tcompress.base.arrays import Array
from tcompress.codec.entropy import rans
from tcompress.codec.models import network
from tcompress.codec.models.network import Network
from tcompress.codec.models.pyramid import lines, taps
from tcompress.codec.models.pyramid.lines import Around, Coding
from tcompress.codec.models.pyramid.passes import ROW_AXIS, Pass
from tcompress.codec.models.pyramid.rows import Row, Work
from tcompress.compiled.jit import inline
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    aligned,
    convert,
    count,
    fma,
    greater,
    lane_numbers,
    lesser,
    load,
    magnitude,
    nearest,
    store,
    where,
)
from tcompress.compiled.rough import rough_exp2, rough_log2

FEW_INPUTS, ALL_INPUTS = 16, 30
_FEW_DETAILS, _ALL_DETAILS = 2, 4
_LONGEST_SHIFT = 2.0**24
_UNIT_FLOOR = 0.02  # added to the expected size, to make the unit of the network's outputs


class Refiner(NamedTuple):
    """A pass with a network. One without weights takes examples to train it on, and codes nothing."""

    network: Network
    activations: Array
    shifts: Array  # in steps, laid out as a line is
    jumps: Array  # unshifted, of the latest planes of rows, laid out as `Coding.sizes` is
    examples: Array  # [example, input or miss or unit, lane], flat but for the first axis
    every: int  # about one vector in so many becomes an example
    cursor: Array  # the examples taken, and the vectors to pass before the next

    @staticmethod
    def of(trained: Network, plane_size: int, examples: int = 0, every: int = 1) -> "Refiner":
        activations = aligned((trained.inputs + trained.units) * WIDTH, float32)
        width = (trained.inputs + 2) * WIDTH
        room = aligned(examples * width, float32).reshape(examples, width)
        shifts, jumps = np.zeros(WIDTH + lines.LENGTH, float32), np.zeros(plane_size, float32)
        return Refiner(trained, activations, shifts, jumps, room, every, np.zeros(2, np.int64))


@inline
def _put(inputs: Array, number: int, value: Vector) -> None:
    store(inputs, number * WIDTH, lesser(greater(value, -8), 8))


@inline
def _sideways(each: Pass, row: Row, number: int) -> tuple[int, int]:
    """Return the distances in the known grid, back and on, along the last other axis or the one before. 0 is none."""
    for axis in range(ROW_AXIS, -1, -1):
        if axis != each.axis and each.known.lengths[axis] > 1:
            if number == 0:
                edges = row.edges >> 4 * axis if axis != ROW_AXIS else 0
                return each.known.pitches[axis] * (1 - (edges & 1)), each.known.pitches[axis] * (1 - (edges >> 2 & 1))
            number -= 1
    return 0, 0


@inline
def _fill_inputs(work: Work, row: Row, coding: Coding, refiner: Refiner, around: Around, x: int) -> Vector:
    """Fill the inputs for a vector, and return the unit, in steps, of the outputs."""
    inputs, line, at, each, known = refiner.activations, coding.line, lines.place(x), work.each, work.known
    before, onwards = row.before + x, each.known.pitches[each.axis]
    slope, even, odd = lines.differences(each, known, before)
    expected, smooth, rise = load(line.expected, at), load(line.smooth, at), load(line.rises, at)
    cubic, level, step = lines.cubic_of(slope, even), rough_log2(expected + 0.03), float32(work.step)
    activity = fma(lines.bend_of(even, odd), 0.5, fma(expected + 0.25, step, magnitude(rise - cubic)))
    per_activity, per_size = 1 / activity, 1 / (expected + 0.15)
    store(inputs, 0, 1.0)
    _put(inputs, 1, level * 0.5)
    _put(inputs, 2, rough_log2(activity / step) * 0.5)
    _put(inputs, 3, rough_log2(load(line.near, at) + 0.03) - level)
    _put(inputs, 4, convert(load(known, before), float32) * (float32(4) / float32(work.top + 1)))
    _put(inputs, 5, convert(lane_numbers() & 1, float32))
    for number, difference in enumerate((slope, even, odd, smooth - cubic, rise - smooth)):
        _put(inputs, 6 + number, difference * per_activity)
    _put(inputs, 11, load(refiner.jumps, around.above + x) * per_size)
    _put(inputs, 12, load(refiner.jumps, around.behind + x) * per_size)
    _put(inputs, 13, rough_log2(load(coding.sizes, around.above + x) + 0.03) - level)
    for tap in range(_FEW_DETAILS if refiner.network.inputs == FEW_INPUTS else _ALL_DETAILS):
        _put(inputs, 14 + tap, taps.detail(work.ring, x, work.table, tap) * per_activity)
    if refiner.network.inputs == ALL_INPUTS:
        for number in range(2):
            back, on = _sideways(each, row, number)
            for side, cell in enumerate((before, before + onwards)):
                first = 18 + 4 * number + 2 * side
                _put(inputs, first, convert(load(known, cell - back) - load(known, cell), float32) * per_activity)
                _put(inputs, first + 1, convert(load(known, cell + on) - load(known, cell), float32) * per_activity)
        _put(inputs, 26, rough_log2(load(coding.sizes, around.behind + x) + 0.03) - level)
        _put(inputs, 27, rough_log2(load(coding.sizes, around.below + x) + 0.03) - level)
        store(inputs, 28 * WIDTH, around.row & 1)
        store(inputs, 29 * WIDTH, around.plane & 1)
    return where(expected > 0, expected + _UNIT_FLOOR, 0)


@inline
def refine(work: Work, row: Row, coding: Coding, refiner: Refiner, around: Around, x: int) -> None:
    """Improve a vector's rises and expected sizes, unless it is quiet."""
    line, at = coding.line, lines.place(x)
    store(refiner.shifts, at, 0)
    if count(load(line.expected, at) >= rans.QUIET):
        unit = _fill_inputs(work, row, coding, refiner, around, x)
        shift, spread = network.run(refiner.network, refiner.activations, 0, False)
        shift = lesser(greater(shift * unit, -_LONGEST_SHIFT), _LONGEST_SHIFT)
        store(refiner.shifts, at, shift)
        store(line.rises, at, fma(shift, float32(work.step), load(line.rises, at)))
        store(line.expected, at, unit * rough_exp2(lesser(greater(spread, -8), 8)))


@inline
def unshifted(refiner: Refiner, at: int, jumps: Vector) -> Vector:
    """Return about the jumps that there would be without the network, as in the trial run that it was trained on."""
    return jumps + convert(nearest(load(refiner.shifts, at)), int32)


@inline
def take_example(work: Work, row: Row, coding: Coding, refiner: Refiner, around: Around, x: int, miss: Vector) -> None:
    """Take a vector that is not quiet as an example, if its turn has come. `miss` is that of its guesses."""
    taken, cursor = refiner.cursor[0], refiner.cursor
    if taken == len(refiner.examples) or not count(load(coding.line.expected, lines.place(x)) >= rans.QUIET):
        return
    if cursor[1]:
        cursor[1] -= 1
        return
    unit, inputs = _fill_inputs(work, row, coding, refiner, around, x), refiner.network.inputs
    example = refiner.examples[taken]
    for number in range(inputs):
        store(example, number * WIDTH, where(unit > 0, load(refiner.activations, number * WIDTH), 0))
    store(example, inputs * WIDTH, where(unit > 0, convert(miss, float32) * (1 / work.step), 0))
    store(example, (inputs + 1) * WIDTH, unit)
    # An uneven wait keeps the examples from falling on one column.
    cursor[0], cursor[1] = taken + 1, (taken * 40503 >> 4) % (2 * refiner.every - 1)
