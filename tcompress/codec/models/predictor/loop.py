"""The predictor's pass over a block, which the encoder and the decoder share.

A cell is returned as its prediction plus a whole number of steps, and that is what its later
neighbours see. With a step of 1 the values are exact, and the prediction's fraction goes into the
context instead.
"""

from typing import NamedTuple

from numpy import float32, float64, int32

from tcompress.base.arrays import Array
from tcompress.codec.entropy import context, rans, walk
from tcompress.codec.entropy.context import Context
from tcompress.codec.entropy.rans import Coder
from tcompress.codec.entropy.walk import Grid, Ring
from tcompress.codec.models import network
from tcompress.codec.models.base import ABSENT
from tcompress.codec.models.network import Network
from tcompress.codec.models.predictor import linear
from tcompress.codec.models.predictor.linear import Weights
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    convert,
    count,
    fma,
    full,
    greater,
    lesser,
    load,
    magnitude,
    nearest,
    store,
    where,
)
from tcompress.compiled.rough import rough_exp2, rough_log2

FRACTIONS = 4
FIXED_INPUTS = 6


class Sight(NamedTuple):
    """The network's inputs: from how many neighbours it reads the difference, the miss and the expected size."""

    differences: int
    misses: int
    sizes: int


class Line(NamedTuple):
    """One step of the sweep, lane by lane."""

    bases: Array  # also the last value of a lane, for a cell with no neighbour
    centres: Array
    codes: Array
    kinds: Array
    changes: Array  # float32 from here on: the linear prediction less the base
    refined: Array  # the final prediction less the base
    usual: Array  # the context's expectation; 0 where there is no cell
    expected: Array


class State(NamedTuple):
    """All that a pass works with."""

    top: int
    step: int
    dead_zone: float  # the encoder rounds towards the prediction by this part of a step
    weights: Weights
    near: Context
    sight: Sight
    network: Network
    misses: Ring  # of the linear prediction, in steps
    rows: Array  # the network's activations
    line: Line


@inline
def _predict_linearly(state: State, sheet: Array, at: int, start: int, stop: int) -> None:
    line = state.line
    for lane in range(start, stop, WIDTH):
        present = load(sheet, at + lane) != ABSENT
        if not count(present):
            store(line.usual, lane, 0)
            store(line.expected, lane, 0)
            continue
        base, kind = linear.base_and_class(state.weights, sheet, at + lane, load(line.bases, lane))
        change = linear.predict(state.weights, sheet, at + lane, base, kind)
        usual = where(present, context.expect(state.near, lane), 0)
        store(line.bases, lane, where(present, base, load(line.bases, lane)))
        store(line.kinds, lane, kind)
        store(line.changes, lane, change)
        store(line.refined, lane, change)
        store(line.usual, lane, usual)
        store(line.expected, lane, usual)


@inline
def _fill_inputs(state: State, sheet: Array, at: int, lane: int) -> Vector:
    """Fill the network's inputs for a vector, and return the unit, in steps, of its outputs."""
    rows, sight, near, line = state.rows, state.sight, state.near.ring, state.line
    base, usual = load(line.bases, lane), load(line.usual, lane)
    row, activity = FIXED_INPUTS * WIDTH, full(0, float32)
    for tap in range(sight.differences):
        difference = linear.difference(sheet, at + lane + state.weights.distances[tap], base)
        activity += magnitude(difference)
        store(rows, row + tap * WIDTH, difference)
    activity = fma(activity, 1 / max(sight.differences, 1), 0.25 * state.step)
    per_activity, per_miss, level = 1 / activity, 1 / (usual + 0.15), rough_log2(usual + 0.03)
    for _ in range(sight.differences):
        store(rows, row, load(rows, row) * per_activity)
        row += WIDTH
    for tap in range(sight.misses):
        store(rows, row, lesser(greater(load(state.misses.cells, state.misses.places[tap] + lane) * per_miss, -4), 4))
        row += WIDTH
    for tap in range(sight.sizes):
        size = load(near.cells, near.places[tap] + lane)
        store(rows, row, where(size > 0, rough_log2(size + 0.03) - level, 0))
        row += WIDTH
    store(rows, 0, 1.0)
    store(rows, WIDTH, level * 0.5)
    store(rows, 2 * WIDTH, rough_log2(activity * (1 / state.step)) * 0.5)
    store(rows, 3 * WIDTH, convert(base, float32) * (4 / (state.top + 1)))
    store(rows, 4 * WIDTH, lesser(greater(load(line.changes, lane) * per_activity, -8), 8))
    store(rows, 5 * WIDTH, convert(load(line.kinds, lane) > 0, float32))
    return where(usual > 0, usual + (0.15 if state.step == 1 else 0.02), 0)


@inline
def _refine(state: State, sheet: Array, at: int, start: int, stop: int) -> None:
    line = state.line
    for lane in range(start, stop, WIDTH):
        if count(load(line.usual, lane) >= rans.QUIET):
            unit = _fill_inputs(state, sheet, at, lane)
            shift, spread = network.run(state.network, state.rows, 0, False)
            store(line.refined, lane, fma(shift, unit * state.step, load(line.changes, lane)))
            store(line.expected, lane, unit * rough_exp2(lesser(greater(spread, -8), 8)))


@inline
def _take_example(state: State, sheet: Array, at: int, lane: int, example: Array) -> None:
    unit, inputs = _fill_inputs(state, sheet, at, lane), state.network.inputs
    for row in range(inputs):
        store(example, row * WIDTH, where(unit > 0, load(state.rows, row * WIDTH), 0))
    miss = convert(load(sheet, at + lane) - load(state.line.bases, lane), float32) - load(state.line.changes, lane)
    store(example, inputs * WIDTH, where(unit > 0, miss * (1 / state.step), 0))
    store(example, (inputs + 1) * WIDTH, unit)


@inline
def _centre(state: State, sheet: Array, at: int, start: int, stop: int, encoding: bool) -> None:
    """Round the predictions, and for the encoder find the codes. `refined` is left with the fraction."""
    line = state.line
    for lane in range(start, stop, WIDTH):
        base = load(line.bases, lane)
        change = lesser(
            greater(load(line.refined, lane), convert(0 - base, float32)), convert(state.top - base, float32)
        )
        centre, fraction = base + convert(nearest(change), int32), change - nearest(change)
        store(line.centres, lane, centre)
        store(line.refined, lane, fraction)
        if state.step == 1:
            expected = load(line.expected, lane)
            kind = lesser(convert(magnitude(fraction) * (2 * FRACTIONS), int32), FRACTIONS - 1)
            store(line.kinds, lane, where(expected < 2, kind, 0))
            store(line.expected, lane, expected * 2)
        else:
            store(line.kinds, lane, 0)
        if encoding:
            miss = where(load(line.usual, lane) > 0, load(sheet, at + lane) - centre, 0)
            if state.step == 1:
                miss = where(fraction < 0, 0 - miss, miss)
                store(line.codes, lane, where(miss > 0, 2 * miss - 1, -2 * miss))
            else:
                steps = convert(fma(convert(magnitude(miss), float64), 1 / state.step, 0.5 - state.dead_zone), int32)
                store(line.codes, lane, where(miss < 0, 0 - steps, steps))


@inline
def _reconstruct(state: State, sheet: Array, at: int, start: int, stop: int, near_at: int, misses_at: int) -> None:
    line = state.line
    for lane in range(start, stop, WIDTH):
        code, usual, base = load(line.codes, lane), load(line.usual, lane), load(line.bases, lane)
        if state.step == 1:
            jump = where((code & 1 == 1) ^ (load(line.refined, lane) < 0), code + 1 >> 1, 0 - (code + 1 >> 1))
        else:
            jump = code * state.step
        value = lesser(greater(load(line.centres, lane) + jump, 0), state.top)
        store(sheet, at + lane, where(usual > 0, value, ABSENT))
        store(line.bases, lane, where(usual > 0, value, base))
        miss = (convert(value - base, float32) - load(line.changes, lane)) * (1 / state.step)
        if state.step > 1:
            # In whole steps, as in the pass without the network that the network was trained on.
            miss = nearest(miss)
        if state.sight.misses:
            store(state.misses.cells, misses_at + lane, where(usual > 0, miss, 0))
        context.leave(state.near, near_at + lane, magnitude(miss), usual)


@kernel
def run(
    grid: Grid, state: State, coder: Coder, sheet: Array, steps: tuple[int, int, int], examples: Array, every: int
) -> int:
    """Replace a sheet's cells by their decoded values; a decoder's sheet shows only which there are.

    `steps` are the first, the first to take examples from, and the end. With `every`, nothing is
    coded: about one vector in `every` is put in `examples`, and their number is returned.
    """
    line, taken, wait = state.line, 0, 0
    for step in range(steps[0], steps[2]):
        start, stop = walk.span(grid, step)
        at = walk.first_cell(grid, step)
        near_at, misses_at = walk.turn(grid, state.near.ring, step), walk.turn(grid, state.misses, step)
        _predict_linearly(state, sheet, at, start, stop)
        if every and step >= steps[1]:
            while start + wait < stop and taken < len(examples):
                if count(load(line.usual, start + wait) >= rans.QUIET):
                    _take_example(state, sheet, at, start + wait, examples[taken])
                    taken += 1
                wait += WIDTH * (1 + (step * 40503 + taken * 9973 >> 4) % (2 * every - 1))
            wait = max(wait - (stop - start + WIDTH - 1 & -WIDTH), 0)
        if state.network.weights.size:
            _refine(state, sheet, at, start, stop)
        _centre(state, sheet, at, start, stop, not coder.decoding)
        if not every:
            rans.code(coder, line.codes, line.expected, line.kinds, start, stop)
        _reconstruct(state, sheet, at, start, stop, near_at, misses_at)
    return taken
