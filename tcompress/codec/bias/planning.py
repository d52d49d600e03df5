"""Choosing the shifts that take the bias out of a chunk, with few bytes and within the bound.

Errors that fill their whole interval have no bias to speak of. Bias comes from smooth regions, where a
prediction may drift to one side of the values and stay there at no cost. So the cells of such a region have
room to move the other way together. Blocks are moved towards their own mean error being zero, large blocks
first, and only as many as it takes.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32, int32, uint64

from tcompress.base.arrays import Array
from tcompress.codec.bias import balance
from tcompress.codec.bias.balance import Errors, Target
from tcompress.codec.bias.shifts import LONGEST_SIDE, Layer, Sides, block_places, grid_shape, refined
from tcompress.codec.models.base import ABSENT, Field, everything
from tcompress.compiled.jit import kernel
from tcompress.spec.structure import Slicing

_QUANTA = 8  # in a bound
_LEAST_QUANTA = 2  # a block with less room is left to the smaller blocks within it
_OVERSHOOT = 1.5  # a block may move by so many times its mean error; up to 2, its squared error falls
_AMPLE = 1 << 30
_NO_WEIGHTS = np.zeros((0, 0), float32)


class Blocks(NamedTuple):
    """What is known of each block of a grid."""

    sides: Sides
    rise: Array  # how far its numbers may go up
    fall: Array
    error: Array  # the weighted sum of its cells' errors, in bounds
    weight: Array
    lifted: Array  # the weight of the cells above the floor, which are all that can fall


@kernel
def _gather(
    wanted: Array, numbers: Array, shares: Array, weights: Array, reach: int, floor: int, top: int,
    rows: Array, columns: Array, rooms: Array, sums: Array,
) -> None:  # fmt: skip
    """Fill rooms[block] with rise and fall, and sums[block] with error, weight and lifted."""
    for row in range(rows.size):
        for column in range(columns.size):
            goal, number, block = wanted[row, column], numbers[row, column], uint64(rows[row] + columns[column])
            if goal == ABSENT:
                continue
            rise = 0 if goal <= 1 and number <= floor else _AMPLE if goal + reach >= top else goal + reach - number
            fall = _AMPLE if goal - reach <= floor else number - goal + reach
            weight = weights[row, column] if weights.size else float32(1)
            rooms[block, 0], rooms[block, 1] = min(rooms[block, 0], rise), min(rooms[block, 1], fall)
            sums[block, 0] += shares[row, column] * weight
            sums[block, 1] += weight
            sums[block, 2] += weight * float32(number > floor)


def _smallest_blocks(field: Field, numbers: Array, floor: int, errors: Errors, sides: Sides) -> Blocks:
    shape, grid = numbers.shape, grid_shape(numbers.shape, sides)
    rooms, sums = np.full((math.prod(grid), 2), _AMPLE, int32), np.zeros((math.prod(grid), 3), float32)
    cells = [
        np.require(each, None, ("C", "W")).reshape(-1, shape[-1]) for each in (field.values, numbers, errors.shares)
    ]
    is_weighted = errors.weights is not None and errors.weights.dtype == float32
    weights = np.reshape(errors.weights, (-1, shape[-1])) if is_weighted else _NO_WEIGHTS  # type: ignore[arg-type]
    places = block_places(everything(shape), sides, grid)
    _gather(*cells, weights, field.step // 2, floor, field.top, *places, rooms, sums)
    return Blocks(sides, *(each.reshape(grid) for each in (*rooms.T, *sums.T)))


def _doubled(sides: Sides, shape: tuple[int, ...], fixed: set[int], times: int) -> Sides:
    """Double a block so many times, each time along its shortest side that is free to grow."""
    grown = list(sides)
    for _ in range(times):
        if free := [axis for axis, length in enumerate(shape) if axis not in fixed and 1 << grown[axis] < length]:
            grown[min(reversed(free), key=grown.__getitem__)] += 1
    return tuple(grown)


def _merged(blocks: Blocks, sides: Sides) -> Blocks:
    def merge(values: Array, combine: np.ufunc) -> Array:
        for axis, (side, own) in enumerate(zip(sides, blocks.sides)):
            for _ in range(side - own):
                values = np.moveaxis(values, axis, 0)
                halved, odd = values[::2].copy("K"), values[1::2]
                combine(halved[: len(odd)], odd, out=halved[: len(odd)])
                values = np.moveaxis(halved, 0, axis)
        return values

    return Blocks(sides, *map(merge, blocks[1:], (np.minimum, np.minimum, np.add, np.add, np.add)))


def _pyramid(smallest: Blocks, shape: tuple[int, ...], fixed: set[int]) -> list[Blocks]:
    """Return grids from the one whose blocks are whole slices to the finest, each with four times the blocks."""
    grids = [smallest]
    while (sides := _doubled(grids[-1].sides, shape, fixed, 2)) != grids[-1].sides:
        grids.append(_merged(grids[-1], sides))
    return grids[::-1]


def _moves(blocks: Blocks, moved: Array, over: Array, per_bound: float, quantum: int, least: int) -> Array:
    """Return the further quanta for each block, that cancel its slice's excess as far as this grid can."""
    is_high = over > 0
    mobility = np.where(is_high, blocks.lifted, blocks.weight) / float32(per_bound)
    error = _error_after(blocks, moved, per_bound) * np.sign(over).astype(float32)
    room = np.minimum(np.where(is_high, blocks.fall + moved, blocks.rise - moved), _OVERSHOOT * error / mobility)
    quanta = np.floor(room / quantum).reshape(-1)
    places = np.flatnonzero(quanta >= least)
    quanta, per_quantum = quanta[places], mobility.reshape(-1)[places] * quantum
    chosen, lacking = balance.greedy(places, moved.shape, quanta * per_quantum, over)
    moves = np.zeros(moved.shape, int32)
    moves.flat[places[chosen]] = np.minimum(quanta[chosen], np.ceil(lacking / per_quantum[chosen]))
    return np.where(is_high, -moves, moves)


def _error_after(blocks: Blocks, moved: Array, per_bound: float) -> Array:
    return blocks.error + np.where(moved < 0, blocks.lifted, blocks.weight) * moved.astype(float32) / float32(per_bound)


def plan(
    field: Field, numbers: Array, floor: int, errors: Errors, slicing: Slicing, per_bound: float, doublings: int
) -> list[Layer]:
    """Return layers of shifts for a model's numbers, in blocks of at least 2**doublings cells.

    `per_bound` is how many numbers make one bound. The outcome is an estimate, and has to be measured.
    """
    shape, fixed = numbers.shape, {axis for axes in slicing for axis in axes}
    smallest = _smallest_blocks(field, numbers, floor, errors, _doubled((0,) * len(shape), shape, fixed, doublings))
    grids = _pyramid(smallest, shape, fixed)
    sizes = {target: balance.slice_sums(grids[0].weight, target.axes) for target in balance.targets(slicing)}

    def over(target: Target, sums: Array) -> Array:
        return balance.excess(balance.slice_sums(sums, target.axes), sizes[target], target.aim)

    layers, sides, sums = [], (LONGEST_SIDE,) * len(shape), grids[0].error.astype(float)
    moved: Array = np.zeros((1,) * len(shape), int32)
    for blocks in grids:
        if not any(over(target, sums).any() for target in sizes):
            break
        moved, sides = refined(moved, sides, blocks.sides, shape), blocks.sides
        # A whole slice moves by just what it needs, since its one entry costs next to nothing.
        quantum = 1 if blocks is grids[0] else max(1, int(per_bound / _QUANTA))
        least = 1 if blocks is grids[0] or blocks is smallest or per_bound < _QUANTA else _LEAST_QUANTA
        shifts: Array = np.zeros(moved.shape, int32)
        for target in sizes:
            if (excess := over(target, sums)).any():
                moves = _moves(blocks, moved, excess, per_bound, quantum, least)
                shifts, moved = shifts + moves, moved + moves * int32(quantum)
                sums = balance.slice_sums(_error_after(blocks, moved, per_bound), tuple(sorted(fixed)))
        if shifts.any():
            layers.append(Layer(sides, quantum, shifts))
    return layers
