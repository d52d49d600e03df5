"""Choosing the shifts that take the bias out of a chunk, with few bytes and within the bound.

Errors that fill their whole interval have no bias to speak of. Bias comes from smooth regions, where a
prediction may drift to one side of the values and stay there at no cost. So the cells of such a region have
room to move the other way together. Blocks are moved towards their own mean error being zero, large blocks
first, and only as many as it takes.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy import float32, int32, uint64

from tcompress.base.arrays import Array
from tcompress.codec.bias import balance
from tcompress.codec.bias.balance import ErrorShares, Target
from tcompress.codec.bias.shifts import LONGEST_SIDE, Layer, Sides, block_places, grid_shape, refined
from tcompress.codec.models.base import ABSENT, Field, everything
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    deinterleave,
    fma,
    full,
    lane_numbers,
    lesser,
    load,
    load_where,
    magnitude,
    store,
    where,
)
from tcompress.spec.structure import Slicing

_QUANTA = 8  # in a bound
_LEAST_QUANTA = 2  # a block with less room is left to the smaller blocks within it
_OVERSHOOT = 1.5  # a block may move by so many times its mean error; up to 2, its squared error falls
_MOST_DOUBLINGS = 12  # of a block that is less than a whole slice; a larger one would save few bytes
_AMPLE = 1 << 30
_NO_WEIGHTS = np.zeros(0, float32)
_LANE_BITS = WIDTH.bit_length() - 1


class BlockGrid(NamedTuple):
    """What is known of each block of a grid."""

    sides: Sides
    rooms: Array  # two grids: how far its numbers may rise, and fall
    # Four grids: the weighted sum of its cells' errors in bounds; their weight; their *pull*, which is their weight
    # but negative where a value falls as its number rises; and the pull of those above the floor, which alone can fall.
    sums: Array


@inline
def _add_pairs(values: Vector) -> Vector:
    even, odd = deinterleave(values, values)
    return even + odd


@kernel
def _gather(
    wanted: Array, numbers: Array, shares: Array, weights: Array, limits: tuple[int, int, int], width: int, side: int,
    order: Array, rows: Array, lanes: Array, rooms: Array, sums: Array,
) -> None:  # fmt: skip
    """Fill rooms[:, block] with rise and fall, and sums[:, block] with those of a `BlockGrid`.

    Each of the `weights` has the sign of its pull. `order` lists the rows so that those of the same blocks follow
    each other, and `rows` has each one's first block.
    """
    (reach, floor, top), first, lane_sums = limits, 0, lanes.view(float32)
    while first < order.size:
        stop = first + 1
        while stop < order.size and rows[stop] == rows[first]:
            stop += 1
        for x in range(0, width, WIDTH):
            inside = lane_numbers() < width - x
            rise = fall = full(_AMPLE, int32)
            error = weight = pull = lifted = full(0, float32)
            for row in range(first, stop):
                at = order[row] * width + x
                if at + WIDTH <= wanted.size:
                    goal, number, share = load(wanted, at), load(numbers, at), where(inside, load(shares, at), 0)
                else:
                    goal, number = load_where(wanted, at, inside), load_where(numbers, at, inside)
                    share = load_where(shares, at, inside)
                present = inside & (goal != ABSENT)
                room = where(
                    (goal <= 1) & (number <= floor), 0, where(goal >= top - reach, rise, goal + reach - number)
                )
                rise = where(present, lesser(rise, room), rise)
                fall = where(present & (goal > floor + reach), lesser(fall, number - goal + reach), fall)
                own = where(present, load_where(weights, at, inside) if weights.size else full(1, float32), 0)
                error, weight = fma(share, magnitude(own), error), weight + magnitude(own)
                pull, lifted = pull + own, lifted + where(number > floor, own, 0)
            span = min(1 << side, WIDTH)
            for _ in range(min(side, _LANE_BITS)):
                rise, fall = lesser(*deinterleave(rise, rise)), lesser(*deinterleave(fall, fall))
                error, weight = _add_pairs(error), _add_pairs(weight)
                pull, lifted = _add_pairs(pull), _add_pairs(lifted)
            for figure, vector in enumerate((rise, fall)):
                store(lanes, figure * WIDTH, vector)
            for figure, floats in enumerate((error, weight, pull, lifted)):
                store(lane_sums, (2 + figure) * WIDTH, floats)
            for lane in range((min(width - x, WIDTH) + span - 1) >> min(side, _LANE_BITS)):
                block = uint64(rows[first] + (x >> side) + lane)
                for figure in range(2):
                    rooms[figure, block] = min(rooms[figure, block], lanes[figure * WIDTH + lane])
                for figure in range(4):
                    sums[figure, block] += lane_sums[(2 + figure) * WIDTH + lane]
        first = stop


def _smallest_blocks(field: Field, numbers: Array, floor: int, errors: ErrorShares, sides: Sides) -> BlockGrid:
    shape, grid = numbers.shape, grid_shape(numbers.shape, sides)
    rooms, sums = np.full((2, math.prod(grid)), _AMPLE, int32), np.zeros((4, math.prod(grid)), float32)
    weights = errors.weights if errors.weights is not None and errors.weights.dtype == float32 else _NO_WEIGHTS
    if errors.is_mirrored is not None:
        weights = np.where(errors.is_mirrored, float32(-1), float32(1)) * (weights if weights.size else 1)
    cells = (np.require(each, None, ("C", "W")).reshape(-1) for each in (field.values, numbers, errors.shares, weights))
    rows = block_places(everything(shape), sides, grid)[0]
    order, limits, lanes = (
        np.argsort(rows, kind="stable"),
        (field.step // 2, floor, field.top),
        np.empty(6 * WIDTH, int32),
    )
    _gather(*cells, limits, shape[-1], sides[-1], order, rows[order], lanes, rooms, sums)
    return BlockGrid(sides, rooms.reshape(2, *grid), sums.reshape(4, *grid))


def _doubled(sides: Sides, shape: tuple[int, ...], fixed: set[int], times: int) -> Sides:
    """Double a block so many times, each time along its shortest side that is free to grow."""
    grown = list(sides)
    for _ in range(times):
        if free := [axis for axis, length in enumerate(shape) if axis not in fixed and 1 << grown[axis] < length]:
            grown[min(reversed(free), key=grown.__getitem__)] += 1
    return tuple(grown)


def _merged(blocks: BlockGrid, sides: Sides) -> BlockGrid:
    def merge(values: Array, combine: np.ufunc) -> Array:
        for axis, (side, own) in enumerate(zip(sides, blocks.sides), 1):
            before = (slice(None),) * axis
            for _ in range(side - own):
                values, odd = values[(*before, slice(0, None, 2))].copy(), values[(*before, slice(1, None, 2))]
                paired = values[(*before, slice(odd.shape[axis]))]
                combine(paired, odd, out=paired)
        return values

    return BlockGrid(sides, merge(blocks.rooms, np.minimum), merge(blocks.sums, np.add))


def _grids(smallest: BlockGrid, shape: tuple[int, ...], fixed: set[int]) -> list[BlockGrid]:
    """Return the grid whose blocks are whole slices, and then ever finer ones, each with four times the blocks."""
    grids = [smallest]
    while (sides := _doubled(grids[-1].sides, shape, fixed, 2)) != grids[-1].sides and sum(sides) <= _MOST_DOUBLINGS:
        grids.append(_merged(grids[-1], sides))
    free, (_, rooms, sums) = tuple(axis + 1 for axis in range(len(shape)) if axis not in fixed), grids[-1]
    sides = tuple(0 if axis in fixed else LONGEST_SIDE for axis in range(len(shape)))
    return [BlockGrid(sides, rooms.min(free, keepdims=True), sums.sum(free, keepdims=True)), *reversed(grids)]


def _moves(blocks: BlockGrid, moved: Array, over: Array, per_bound: float, quantum: int, least: int) -> Array:
    """Return the further quanta for each block, that cancel its slice's excess as far as this grid can."""
    (rise, fall), (_, _, pull, lifted) = blocks.rooms, blocks.sums
    falls = (over > 0) ^ (pull < 0)
    mobility = np.abs(np.where(falls, lifted, pull)) / float32(per_bound)
    error = _error_after(blocks, moved, per_bound) * np.sign(over).astype(float32)
    room = np.minimum(np.where(falls, fall + moved, rise - moved), _OVERSHOOT * error / mobility)
    quanta = np.floor(room / quantum).reshape(-1) * (mobility.reshape(-1) > 0)
    places = np.flatnonzero(quanta >= least)
    moves = np.zeros(moved.shape, int32)
    if not places.size:
        return moves
    quanta, per_quantum = quanta[places], mobility.reshape(-1)[places] * quantum
    chosen, lacking = balance.greedy(places, moved.shape, quanta * per_quantum, over)
    moves.flat[places[chosen]] = np.minimum(quanta[chosen], np.ceil(lacking / per_quantum[chosen]))
    return np.where(falls, -moves, moves)


def _error_after(blocks: BlockGrid, moved: Array, per_bound: float) -> Array:
    error, _, pull, lifted = blocks.sums
    return error + np.where(moved < 0, lifted, pull) * moved.astype(float32) / float32(per_bound)


def _has_room(blocks: BlockGrid, least: float) -> bool:
    """Tell whether some block can move so far towards its mean error being zero."""
    (rise, fall), error = blocks.rooms, blocks.sums[0] * np.sign(blocks.sums[2])
    return bool(np.where(error > 0, fall, rise * (error < 0)).max() >= least)


def _layers(
    field: Field,
    numbers: Array,
    floor: int,
    errors: ErrorShares,
    targets: list[Target],
    per_bound: float,
    doublings: int,
) -> list[Layer]:
    shape, fixed = numbers.shape, {axis for target in targets for axis in target.axes}
    smallest = _smallest_blocks(field, numbers, floor, errors, _doubled((0,) * len(shape), shape, fixed, doublings))
    grids = _grids(smallest, shape, fixed)
    sizes = {target: balance.slice_sums(grids[0].sums[1], target.axes) for target in targets}

    def over(target: Target, sums: Array) -> Array:
        return balance.excess(balance.slice_sums(sums, target.axes), sizes[target], target.aim)

    layers, sides, sums = [], (LONGEST_SIDE,) * len(shape), grids[0].sums[0].astype(float)
    moved: Array = np.zeros((1,) * len(shape), int32)
    for blocks in grids:
        # Large blocks seldom have room, and that is quicker to see than to plan for.
        if grids[0] is not blocks is not smallest and not _has_room(blocks, _LEAST_QUANTA * per_bound // _QUANTA):
            continue
        moved, sides = refined(moved, sides, blocks.sides, shape), blocks.sides
        # A whole slice moves by just what it needs, since its one entry costs next to nothing.
        quantum = 1 if blocks is grids[0] else max(1, int(per_bound / _QUANTA))
        least = 1 if blocks is grids[0] or blocks is smallest or per_bound < _QUANTA else _LEAST_QUANTA
        shifts: Array = np.zeros(moved.shape, int32)
        for target in sizes:
            if (excess := over(target, sums)).any():
                if not (moves := _moves(blocks, moved, excess, per_bound, quantum, least)).any():
                    continue
                shifts, moved = shifts + moves, moved + moves * int32(quantum)
                sums = balance.slice_sums(_error_after(blocks, moved, per_bound), tuple(sorted(fixed)))
        if shifts.any():
            layers.append(Layer(sides, quantum, shifts))
            if not any(over(target, sums).any() for target in sizes):
                break
    return layers


def plan(
    field: Field, numbers: Array, floor: int, errors: ErrorShares, slicing: Slicing, per_bound: float, doublings: int
) -> list[Layer]:
    """Return layers of shifts for a model's numbers, in blocks of at least 2**doublings cells.

    `per_bound` is how many numbers make one bound. The outcome is an estimate, and has to be measured.
    Where only a few slices are biased, the others are not looked at.
    """
    (target, over), *others = errors.excesses(slicing, aimed=True)
    leading, chosen = len(target.axes), np.flatnonzero(over)
    if others or len(slicing) != 1 or target.axes != tuple(range(leading)) or 2 * len(chosen) > over.size:
        return _layers(field, numbers, floor, errors, balance.targets(slicing), per_bound, doublings)

    def taken(cells: Array) -> Array:
        return cells.reshape(over.size, *cells.shape[leading:])[chosen]

    def spread(layer: Layer) -> Layer:
        shifts = np.zeros((over.size, *layer.shifts.shape[1:]), int32)
        shifts[chosen] = layer.shifts
        sides = (0,) * leading + layer.sides[1:]
        return Layer(sides, layer.quantum, shifts.reshape(grid_shape(numbers.shape, sides)))

    own = ErrorShares(taken(errors.shares), *(None if cells is None else taken(cells) for cells in errors[1:]))
    part, targets = replace(field, values=taken(field.values)), [target._replace(axes=(0,))]
    return [spread(layer) for layer in _layers(part, taken(numbers), floor, own, targets, per_bound, doublings)]
