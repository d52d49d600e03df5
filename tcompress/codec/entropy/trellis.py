"""Trellis-coded quantisation, which has about 0.8 dB less error than rounding at the same rate.

Each lane of a sweep switches between two quantisers. In an even state the levels are 0, ±2, ±4, ...
and in an odd one 0, ±1, ±3, ...; the parity of a level's index picks the next of eight states.
Viterbi's algorithm finds the path with the least squared error plus a price for its bits.
"""

import numpy as np
from numpy import float32, int32

from tcompress.base.arrays import Array
from tcompress.codec.entropy import context, walk
from tcompress.codec.entropy.context import Context, Weighting
from tcompress.codec.entropy.rans import QUIET
from tcompress.codec.entropy.sweep import Sweep
from tcompress.codec.entropy.walk import Grid
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    convert,
    count,
    fma,
    full,
    lesser,
    load,
    load_where,
    magnitude,
    reinterpret,
    store,
    store_where,
    where,
)
from tcompress.compiled.rough import rough_log2

STATES = 8
# A value below this many units will most likely be quantised to zero.
_NOTICED = 1.5
# The squared error, in units, that is worth one bit of a level and one bit of a sign.
_LEVEL_PRICE, _SIGN_PRICE = 0.17, 0.45
_NEXT = (0, 5, 1, 6, 2, 4, 3, 7), (2, 7, 3, 4, 0, 6, 1, 5)  # after an even index, and an odd one
_FROM_EVEN, _FROM_ODD = (tuple(following.index(state) for state in range(STATES)) for following in _NEXT)


def _nibbles(states: tuple[int, ...]) -> int:
    return sum(state << 4 * position for position, state in enumerate(states))


_NEXT_EVEN, _NEXT_ODD, _BACK_EVEN, _BACK_ODD = map(_nibbles, (*_NEXT, _FROM_EVEN, _FROM_ODD))


@inline
def index_of(level: Vector) -> Vector:
    return level + convert(level > 0, int32) >> 1


@inline
def follow(state: Vector, index: Vector) -> tuple[Vector, Vector]:
    """Return the level that an index stands for, and the next state."""
    level = 2 * index - where(index > 0, state & 1, where(index < 0, 0 - (state & 1), 0))
    return level, where(index & 1 == 0, full(_NEXT_EVEN, int32), _NEXT_ODD) >> (state << 2) & 7


@inline
def _nearest_level(size: Vector, quantiser: Vector, parity: Vector) -> Vector:
    """Return the nearer of the two levels around `size` whose index has this parity."""
    below = convert(size, int32) + quantiser >> 1
    index = below + ((below ^ parity) & 1)
    return where(index > 0, 2 * index - quantiser, 0)


@inline
def _branch_costs(size: Vector, quantiser: int, per_level: Vector, per_sign: Vector) -> tuple[Vector, Vector, Vector]:
    """Return the cost of an even index and of an odd one, and where the even one had best be 0."""
    even = convert(_nearest_level(size, full(quantiser, int32), full(0, int32)), float32)
    odd = convert(_nearest_level(size, full(quantiser, int32), full(1, int32)), float32)
    even_cost = fma(size - even, size - even, fma(even, per_level, per_sign))
    odd_cost = fma(size - odd, size - odd, fma(odd, per_level, per_sign))
    zero = size * size <= even_cost
    return where(zero, size * size, even_cost), odd_cost, zero


@kernel
def _search(grid: Grid, near: Context, sheet: Array, scale: float, choices: Array, lines: Array) -> None:
    """Note in `choices`, per cell, the parity that leads best to each state, and where 0 is best."""
    for step in range(grid.steps):
        start, stop = walk.span(grid, step)
        at, place = walk.first_cell(grid, step), walk.turn(grid, near.ring, step)
        costs, updated = lines[step & 1], lines[1 - (step & 1)]
        for lane in range(start, stop, WIDTH):
            bits, present = walk.read(grid, sheet, at, lane)
            size = magnitude(reinterpret(bits, float32)) * scale
            expected = context.expect(near, lane)
            context.leave(near, place + lane, where(size > _NOTICED, size * 0.5, 0), where(present, expected, 0))
            if not count((size > _NOTICED) | (present & (expected > QUIET))):
                for state in range(STATES):
                    kept = load(costs, lane * STATES + state * WIDTH)
                    moved = load(costs, lane * STATES + _FROM_EVEN[state] * WIDTH)
                    store(updated, lane * STATES + state * WIDTH, where(present, moved, kept))
                store_where(choices, at + lane, 3 << STATES, present)
                continue
            # Indices fall off about geometrically; far out in the tail every candidate costs the same.
            per_level = where(size < 16, rough_log2(1 + 1 / expected) * _LEVEL_PRICE, 0)
            per_sign = where(size < 16, _SIGN_PRICE / (1 + expected), 0)
            even = _branch_costs(size, 0, per_level, per_sign)
            odd = _branch_costs(size, 1, per_level, per_sign * 1.5)
            chosen = convert(even[2], int32) << STATES | convert(odd[2], int32) << STATES + 1
            first = load(costs, lane * STATES)
            for state in range(STATES):
                a, b = _FROM_EVEN[state], _FROM_ODD[state]
                by_even = load(costs, lane * STATES + a * WIDTH) + (odd[0] if a & 1 else even[0])
                by_odd = load(costs, lane * STATES + b * WIDTH) + (odd[1] if b & 1 else even[1])
                chosen |= where(by_odd < by_even, full(1 << state, int32), 0)
                kept = load(costs, lane * STATES + state * WIDTH)
                store(updated, lane * STATES + state * WIDTH, where(present, lesser(by_odd, by_even) - first, kept))
            store_where(choices, at + lane, chosen, present)


@kernel
def _trace_back(grid: Grid, sheet: Array, scale: float, choices: Array, states: Array) -> None:
    """Replace each cell's choices by its level, along the paths that end in `states`."""
    for step in range(grid.steps - 1, -1, -1):
        start, stop = walk.span(grid, step)
        at = walk.first_cell(grid, step)
        for lane in range(stop - 1 & -WIDTH, start - 1, -WIDTH):
            (bits, present), state = walk.read(grid, sheet, at, lane), load(states, lane)
            chosen = load_where(choices, at + lane, present)
            parity = chosen >> state & 1
            before = where(parity == 0, full(_BACK_EVEN, int32), _BACK_ODD) >> (state << 2) & 7
            level = _nearest_level(magnitude(reinterpret(bits, float32)) * scale, before & 1, parity)
            level = where((parity == 0) & (chosen >> STATES + (before & 1) & 1 == 1), 0, level)
            store_where(choices, at + lane, where(bits < 0, 0 - level, level), present)
            store(states, lane, where(present, before, state))


def quantise(values: Array, unit: float, order: Sweep, weighting: Weighting) -> Array:
    """Return int32 levels, with level * unit near each value; no level may pass 2**24."""
    # As a float, a sheet's mark for "no cell" is -0.0. Adding 0 turns a real -0.0 into 0.0.
    grid = order.grid
    sheet = order.sheet(np.asarray(values, float32) if grid.origin < 0 else np.add(values, 0, dtype=float32))
    lines = order.lines(2 * STATES).view(float32).reshape(2, -1, STATES, WIDTH)
    lines[:, :, 1:] = 1e30
    levels = np.empty_like(sheet)
    _search(grid, context.start(order, weighting), sheet, 1 / unit, levels, lines.reshape(2, -1))
    # Every lane ends on empty rows, so both copies of the costs are final.
    _trace_back(grid, sheet, 1 / unit, levels, lines[0].argmin(axis=1).astype(int32).reshape(-1))
    return order.array(levels).reshape(values.shape)
