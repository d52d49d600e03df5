"""Shifts: whole numbers that are added to blocks of a model's output, to take the bias out of it.

They come in layers, each an array with one entry for every block of a grid. Before they are added, the numbers
below the floor are raised to it. The floor is the number that stands for the chunk's least value.
"""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import int32, uint64

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import integers
from tcompress.codec.models.base import Indices
from tcompress.compiled.jit import kernel
from tcompress.compiled.lanes import WIDTH, greater, lane_numbers, lesser, load, load_where, store

MOST_LAYERS = 64
LONGEST_SIDE = 27  # as a power of two
Sides = tuple[int, ...]  # a block is 2**side cells long, along each axis


class Layer(NamedTuple):
    sides: Sides
    quantum: int
    shifts: Array  # of each block, in quanta


def grid_shape(shape: tuple[int, ...], sides: Sides) -> tuple[int, ...]:
    """Return how many blocks there are along each axis.

    >>> grid_shape((5, 9, 16), (0, 2, 2))
    (5, 3, 4)
    """
    return tuple(-(-length >> side) for length, side in zip(shape, sides))


def refined(blocks: Array, sides: Sides, finer: Sides, shape: tuple[int, ...]) -> Array:
    """Return each block's entry for every smaller block within it."""
    for axis, (side, fine, count) in enumerate(zip(sides, finer, grid_shape(shape, finer))):
        if side > fine:
            blocks = blocks.take(np.arange(count) >> side - fine, axis)
    return blocks


def _summed(layers: Iterable[Layer], shape: tuple[int, ...], top: int) -> Layer:
    sides, total = (LONGEST_SIDE,) * len(shape), np.zeros((1,) * len(shape), np.int64)
    for layer in layers:
        finer = tuple(map(min, sides, layer.sides))
        own = refined(layer.shifts, layer.sides, finer, shape) * np.int64(layer.quantum)
        sides, total = finer, refined(total, sides, finer, shape) + own.clip(-top, top)
    return Layer(sides, 1, total.clip(-top, top).astype(int32))


def block_places(indices: Indices, sides: Sides, grid: tuple[int, ...]) -> tuple[Array, Array]:
    """Return the terms that add up to the flat place of a cell's block: one for each row, one for each column."""
    rows = np.zeros((), np.int64)
    for along, side, length in zip(indices[:-1], sides, grid[1:]):
        rows = np.add.outer(rows, along >> side) * length
    return rows.reshape(-1), (indices[-1] >> sides[-1]).astype(int32)


@kernel
def _shift(
    numbers: Array, floor: int, top: int, shifts: Array, rows: Array, columns: Array, line: Array,
    out: Array,
) -> None:  # fmt: skip
    """The last vector of each row spills onto the next, so `line` and `out` have a vector to spare."""
    width = columns.size
    for row in range(rows.size):
        if row == 0 or rows[row] != rows[row - 1]:
            for column in range(width):
                line[column] = shifts[uint64(rows[row] + columns[column])]
        for at in range(row * width, (row + 1) * width, WIDTH):
            is_whole = at + WIDTH <= numbers.size
            number = load(numbers, at) if is_whole else load_where(numbers, at, lane_numbers() < numbers.size - at)
            number = greater(number, floor) + load(line, at - row * width)
            store(out, at, lesser(greater(number, 0), top))


@dataclass(frozen=True)
class Shifts:
    shape: tuple[int, ...]
    top: int
    floor: int = 0
    layers: tuple[Layer, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.floor or self.layers)

    def to_bytes(self) -> bytes:
        parts = [wire.counts(self.floor, len(self.layers))]
        for layer in self.layers:
            parts += [wire.counts(*layer.sides, layer.quantum), wire.sized(integers.encode(layer.shifts))]
        return b"".join(parts)

    @staticmethod
    def from_bytes(reader: wire.Reader, shape: tuple[int, ...], top: int) -> "Shifts":
        def layer() -> Layer:
            sides = tuple(reader.count(LONGEST_SIDE, "block of shifts") for _ in shape)
            quantum = reader.count(max(top, 1), "quantum", least=1)
            return Layer(sides, quantum, integers.decode(reader.sized(), grid_shape(shape, sides)))

        floor, count = reader.count(top, "floor"), reader.count(MOST_LAYERS, "count of shifts")
        # They are added up as they come, so that many layers take no more memory than one.
        return Shifts(shape, top, floor, (_summed((layer() for _ in range(count)), shape, top),) if count else ())

    @functools.cached_property
    def summed(self) -> Layer:
        """All the layers as one."""
        if len(self.layers) == 1 and self.layers[0].quantum == 1:
            return self.layers[0]
        return _summed(self.layers, self.shape, self.top)

    def apply(self, numbers: Array, indices: Indices) -> Array:
        """Return the shifted numbers of a selection."""
        if not self:
            return numbers
        sides, _, shifts = self.summed
        rows, columns = block_places(indices, sides, shifts.shape)
        given = np.require(numbers, None, ("C", "W")).reshape(-1)
        line, out = np.empty(columns.size + WIDTH, int32), np.empty(given.size + WIDTH, int32)
        _shift(given, self.floor, self.top, shifts.reshape(-1), rows, columns, line, out)
        return out[: given.size].reshape(numbers.shape)
