"""The refining pass over a block, which the encoder and the decoder share.

The coarser tier gives every cell a *guide*, from which its number is expected to lie at most `reach` away. A cell is
predicted in three stages: from its earlier neighbours, as the predictor does it; then from that and from the guides on
all sides of it; and last by a network. Its code counts the steps from the prediction, in an order that begins with
those within reach. So a guide that is further off costs only bits.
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
    look_up,
    magnitude,
    nearest,
    store,
    where,
)
from tcompress.compiled.rough import rough_exp2, rough_log2

CLASSES = 10  # of roughness, each with its own weights for the second stage
KINDS = 4  # of table: for cells with 0, 1, 2 or more steps within reach on the side that has fewer
_FIXED_INPUTS = 10
# Where the miss is expected to reach this many steps, cells are rounded to the steps that tile their reach exactly.
_WIDE_MISS = 1.0


def term_count(taps: int) -> int:
    return 2 + 3 * taps


def input_count(sight: int) -> int:
    return _FIXED_INPUTS + 6 * sight


class Line(NamedTuple):
    """One step of the sweep, lane by lane. Predictions are in steps from the guide."""

    centres: Array
    ahead: Array  # the steps within reach on the side that comes first, or -1 less those if that is the lower side
    behind: Array
    codes: Array
    kinds: Array
    first: Array  # float32 from here on: the first stage's prediction
    second: Array
    usual: Array  # the size of the second stage's misses nearby; 0 where there is no cell
    expected: Array


class State(NamedTuple):
    """All that a pass works with."""

    top: int
    step: int
    reach: int
    weights: Weights  # of the first stage
    table: Array  # of the second stage: [term * WIDTH + class]
    near: Context
    network: Network
    sight: int  # how many neighbours the network looks at
    guides: Array  # a sheet
    guide_misses: Array  # a sheet: by how many steps the first stage would miss each guide, given only guides
    distances: Array  # of the second stage's taps, in a sheet
    moves: Ring  # of each cell from its guide, in steps
    misses: Ring  # of the first stage, in steps
    terms: Array  # of the second stage, and then a row for the cell's move and one for its class
    inputs: Array  # of the network, and then a row for the second stage's miss and one for its unit
    line: Line


@kernel
def guide_misses(grid: Grid, weights: Weights, guides: Array, step: int, out: Array) -> None:
    for turn in range(grid.steps):
        start, stop = walk.span(grid, turn)
        first = walk.first_cell(grid, turn)
        for at in range(first + start, first + stop, WIDTH):
            guide = load(guides, at)
            base, kind = linear.base_and_class(weights, guides, at, guide)
            miss = convert(guide - base, float32) - linear.predict(weights, guides, at, base, kind)
            store(out, at, where(guide < 0, 0, miss * (1 / step)))


@inline
def _within(value: Vector, limit: float) -> Vector:
    return lesser(greater(value, -limit), limit)


@inline
def _second_stage(state: State, at: int, lane: int, first: Vector) -> tuple[Vector, Vector, Vector]:
    """Return the prediction, and the mean size of the first stage's misses before the cell and after it."""
    terms, taps, own = state.terms, state.distances.size, load(state.guide_misses, at)
    store(terms, 0, first)
    store(terms, WIDTH, own)
    before, after, near = full(0, float32), magnitude(own), min(taps, 6)
    for tap in range(taps):
        miss = load(state.misses.cells, state.misses.places[tap] + lane)
        later = load(state.guide_misses, at - state.distances[tap])
        store(terms, (2 + 3 * tap) * WIDTH, load(state.moves.cells, state.moves.places[tap] + lane))
        store(terms, (3 + 3 * tap) * WIDTH, miss)
        store(terms, (4 + 3 * tap) * WIDTH, later)
        if tap < near:
            before, after = before + magnitude(miss), after + magnitude(later)
    before, after = before * (1 / max(near, 1)), after * (1 / (near + 1))
    roughness = rough_log2(fma(before, state.step / (state.reach + 1), 0.01))
    kind = lesser(convert(fma(roughness, 1.2, 8), int32), CLASSES - 1)
    store(terms, terms.size - WIDTH, convert(kind, float32))
    second = full(0, float32)
    for term in range(terms.size // WIDTH - 2):
        second = fma(look_up(state.table, term * WIDTH, kind), load(terms, term * WIDTH), second)
    return _within(second, state.reach / state.step), before, after


@inline
def _fill_inputs(state: State, at: int, lane: int, guide: Vector, before: Vector, after: Vector) -> Vector:
    """Fill the network's inputs for a vector, and return the unit, in steps, of its outputs."""
    rows, terms, line, near = state.inputs, state.terms, state.line, state.near.ring
    usual, second = load(line.usual, lane), load(line.second, lane)
    level, height = rough_log2(usual + 0.03), fma(convert(guide, float32), 1 / state.step, second)
    per_miss, per_reach = 1 / (before + 0.15), state.step / (state.reach + 1)
    per_guide = 1 / fma(after * per_reach, 1, 0.25) * per_reach
    store(rows, 0, 1.0)
    store(rows, WIDTH, level * 0.5)
    store(rows, 2 * WIDTH, rough_log2(before + 0.03) * 0.5)
    store(rows, 3 * WIDTH, rough_log2(after + 0.03) * 0.5)
    store(rows, 4 * WIDTH, second * per_reach)
    store(rows, 5 * WIDTH, magnitude(second) * per_reach)
    store(rows, 6 * WIDTH, rough_log2(greater(height, 0) + 0.25) * 0.25)
    store(rows, 7 * WIDTH, _within((load(terms, 0) - second) * per_miss, 4))
    store(rows, 8 * WIDTH, _within(load(terms, WIDTH) * per_guide, 4))
    store(rows, 9 * WIDTH, convert(load(line.kinds, lane) > 0, float32))
    for tap in range(state.sight):
        row, size = (_FIXED_INPUTS + 6 * tap) * WIDTH, load(near.cells, near.places[tap] + lane)
        earlier = convert(load(state.guides, at + state.distances[tap]) >= 0, float32)
        slope = linear.difference(state.guides, at + state.distances[tap], guide) * (1 / state.step)
        slope = (slope + load(terms, (2 + 3 * tap) * WIDTH) - second) * earlier
        rise = linear.difference(state.guides, at - state.distances[tap], guide) * (1 / state.step)
        store(rows, row, _within(slope * per_miss * 0.25, 2))
        store(rows, row + WIDTH, _within(load(terms, (3 + 3 * tap) * WIDTH) * per_miss, 4))
        store(rows, row + 2 * WIDTH, _within(load(terms, (4 + 3 * tap) * WIDTH) * per_guide, 4))
        store(rows, row + 3 * WIDTH, where(size > 0, rough_log2(size + 0.03) - level, 0))
        store(rows, row + 4 * WIDTH, _within(rise * per_guide * 0.25, 2))
        store(rows, row + 5 * WIDTH, rough_log2(magnitude(slope) + 0.25) * 0.25)
    return where(usual > 0, usual + 0.02, 0)


@inline
def _whole_steps(distance: Vector, step: int, offset: float) -> Vector:
    """Return distance / step + offset, rounded towards zero."""
    return convert(fma(convert(distance, float64), 1 / step, offset), int32)


@inline
def _centre(state: State, lane: int, guide: Vector, prediction: Vector) -> None:
    """Choose the number from which a cell's steps are counted, and find how many are within reach on each side."""
    line, step, reach = state.line, state.step, state.reach
    low, high = greater(guide - reach, 0), lesser(guide + reach, state.top)
    change = lesser(greater(prediction * step, convert(low - guide, float32)), convert(high - guide, float32))
    free = lesser(greater(guide + convert(nearest(change), int32), low), high)
    tiles = max((2 * reach + step - step // 32) // step, 1)
    lowest = guide - (tiles - 1) * step // 2
    tiled = lowest + lesser(_whole_steps(greater(free - lowest, 0), step, 0.5), tiles - 1) * step
    centre = where(load(line.expected, lane) >= _WIDE_MISS, tiled, free)
    above = _whole_steps(greater(high - centre, 0), step, 0.45)
    below = _whole_steps(greater(centre - low, 0), step, 0.45)
    rest = change - convert(centre - guide, float32)
    is_downward = where(magnitude(rest) * 8 > step, convert(rest < 0, int32), convert(below > above, int32)) != 0
    store(line.centres, lane, centre)
    store(line.ahead, lane, where(is_downward, -1 - below, above))
    store(line.behind, lane, where(is_downward, above, below))
    store(line.kinds, lane, lesser(lesser(above, below), KINDS - 1))


@inline
def _code_of(jump: Vector, ahead: Vector, behind: Vector) -> Vector:
    """Number the jumps 0, 1, -1, 2, -2, ... from -behind to ahead, and after those the others likewise."""
    size, is_ahead = magnitude(jump), convert(jump > 0, int32)
    beyond, both = size - where(jump > 0, ahead, behind), lesser(ahead, behind)
    return where(beyond > 0, ahead + behind + 2 * beyond - is_ahead, lesser(2 * size - is_ahead, both + size))


@inline
def _jump_of(code: Vector, ahead: Vector, behind: Vector) -> Vector:
    both, beyond = lesser(ahead, behind), code - ahead - behind
    inner = where(code & 1 == 1, code + 1 >> 1, 0 - (code >> 1))
    outer = where(beyond & 1 == 1, ahead + (beyond + 1 >> 1), 0 - behind - (beyond >> 1))
    return where(beyond > 0, outer, where(code <= 2 * both, inner, where(ahead > behind, code - both, both - code)))


@inline
def _predict(state: State, sheet: Array, at: int, lane: int, shows_inputs: bool) -> tuple[Vector, Vector]:
    """Return a vector's last prediction, and the unit of the network's outputs if its inputs were filled."""
    line, guide = state.line, load(state.guides, at)
    base, edge = linear.base_and_class(state.weights, sheet, at, guide)
    change = linear.predict(state.weights, sheet, at, base, edge)
    first = where(guide < 0, 0, (convert(base - guide, float32) + change) * (1 / state.step))
    second, before, after = _second_stage(state, at, lane, first)
    usual = where(guide < 0, 0, context.expect(state.near, lane))
    store(line.kinds, lane, edge)
    store(line.first, lane, first)
    store(line.second, lane, second)
    store(line.usual, lane, usual)
    store(line.expected, lane, usual)
    if not (shows_inputs or state.network.weights.size) or not count(usual >= rans.QUIET):
        return second, full(0, float32)
    unit = _fill_inputs(state, at, lane, guide, before, after)
    if not state.network.weights.size:
        return second, unit
    shift, spread = network.run(state.network, state.inputs, 0, False)
    store(line.expected, lane, unit * rough_exp2(_within(spread, 8)))
    return fma(shift, unit, second), unit


@inline
def _take_example(state: State, number: Vector, guide: Vector, lane: int, unit: Vector, example: Array) -> None:
    move, terms = convert(number - guide, float32) * (1 / state.step), state.terms.size
    store(state.terms, terms - 2 * WIDTH, move)
    store(state.inputs, state.inputs.size - 2 * WIDTH, move - load(state.line.second, lane))
    store(state.inputs, state.inputs.size - WIDTH, unit)
    for row in range(0, terms, WIDTH):
        store(example, row, where(unit > 0, load(state.terms, row), 0))
    for row in range(0, state.inputs.size, WIDTH):
        store(example, terms + row, where(unit > 0, load(state.inputs, row), 0))


@inline
def _find_code(state: State, number: Vector, lane: int) -> None:
    line = state.line
    miss, ahead = where(number < 0, 0, number - load(line.centres, lane)), load(line.ahead, lane)
    size = _whole_steps(magnitude(miss), state.step, 0.5)
    jump = where((miss < 0) ^ (ahead < 0), 0 - size, size)
    store(line.codes, lane, _code_of(jump, ahead ^ (ahead >> 31), load(line.behind, lane)))


@inline
def _reconstruct(state: State, sheet: Array, at: int, lane: int, places: tuple[int, int, int]) -> None:
    line, guide = state.line, load(state.guides, at)
    ahead, usual, centre = load(line.ahead, lane), load(line.usual, lane), load(line.centres, lane)
    jump = _jump_of(load(line.codes, lane), ahead ^ (ahead >> 31), load(line.behind, lane))
    number = lesser(greater(centre + where(ahead < 0, 0 - jump, jump) * state.step, 0), state.top)
    move = convert(number - guide, float32) * (1 / state.step)
    store(sheet, at, where(guide < 0, ABSENT, number))
    store(state.moves.cells, places[0] + lane, where(guide < 0, 0, move))
    store(state.misses.cells, places[1] + lane, where(guide < 0, 0, move - load(line.first, lane)))
    context.leave(state.near, places[2] + lane, magnitude(nearest(move - load(line.second, lane))), usual)


@kernel
def run(
    grid: Grid, state: State, coder: Coder, sheet: Array, steps: tuple[int, int, int], examples: Array, every: int
) -> int:
    """Replace a sheet's cells by their decoded numbers; a decoder's sheet shows only which there are.

    `steps` are the first, the first to take examples from, and the end. With `every`, nothing is
    coded: about one vector in `every` is put in `examples`, and their number is returned.
    """
    line, taken, wait = state.line, 0, 0
    for step in range(steps[0], steps[2]):
        start, stop = walk.span(grid, step)
        at, moves_at = walk.first_cell(grid, step), walk.turn(grid, state.moves, step)
        places = moves_at, walk.turn(grid, state.misses, step), walk.turn(grid, state.near.ring, step)
        for lane in range(start, stop, WIDTH):
            guide = load(state.guides, at + lane)
            if not count(guide >= 0):
                store(line.usual, lane, 0)
                store(line.expected, lane, 0)
                continue
            is_example = every > 0 and step >= steps[1] and wait <= 0 and taken < len(examples)
            prediction, unit = _predict(state, sheet, at + lane, lane, is_example)
            wait -= 1
            if is_example:
                wait = (step * 40503 + lane * 617 + taken * 9973 >> 4) % (2 * every - 1)
                if count(unit > 0):
                    _take_example(state, load(sheet, at + lane), guide, lane, unit, examples[taken])
                    taken += 1
            _centre(state, lane, greater(guide, 0), prediction)
            if not coder.decoding:
                _find_code(state, load(sheet, at + lane), lane)
        if not every:
            rans.code(coder, line.codes, line.expected, line.kinds, start, stop)
        for lane in range(start, stop, WIDTH):
            _reconstruct(state, sheet, at + lane, lane, places)
    return taken
