"""The order in which an array is coded, so that sixteen cells never depend on each other.

One axis runs across the lanes, and the others, flattened, number the rows. At step t, lane x
holds row t - skew * x. With a skew of 2 the steps are diagonal wavefronts, and a cell has earlier
neighbours along every axis. With a skew of 0 a step is a plain row, which is faster to read but
has no neighbour along the lanes. Where no axis suits, the longest is folded into segments, one to
a lane. Kernels work on a sheet, the array laid out step by step, where each neighbour of a vector
is one unaligned load. What they need of the last few steps only, they keep in a ring.
"""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from tcompress.codec import wire
from tcompress.codec.settings import Array
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    aligned,
    full,
    lane_numbers,
    load,
    load_where,
    padded,
    store,
    store_where,
    where,
)

MOST_AXES = 4
REACH = 2  # of a neighbour along any axis but the outermost; so many empty rows follow each
ROWS, DIAGONALS, FOLDED = range(3)
NO_CELL = -(1 << 31)  # in a sheet; as a float32 it is -0.0
_MARGIN = 2 * WIDTH
Offset = tuple[int, ...]
_TILE_ROWS, _TILE_LANES = 256, 4 * WIDTH  # a copy between array and sheet stays in the first cache
_SHEARED_ROWS, _LAG = 512, 2 * (WIDTH - 1)  # the second is of a vector's last lane behind its first
History = tuple[Any, ...]


class Grid(NamedTuple):
    """A sweep, as kernels see it. Lane x of step t is at origin + t * pitch + x in a sheet."""

    starts: Array  # index in the array of each row's first cell, or -1
    steps: int
    lanes: int
    full_rows: int  # later rows lack the last lane
    lane_stride: int
    skew: int
    pitch: int
    origin: int  # or -1 where the rows are contiguous, and the array is its own sheet
    line: int  # room for any step's lanes, with a margin


@inline
def span(grid: Grid, step: int) -> tuple[int, int]:
    """Return the lanes at work in a step; the first starts a vector."""
    if grid.skew:
        return max(0, (step - grid.starts.size + 2) >> 1) & -WIDTH, min(grid.lanes, (step >> 1) + 1)
    return 0, grid.lanes


@inline
def first_cell(grid: Grid, step: int) -> int:
    """Return the place in the sheet of a step's lane 0."""
    return grid.starts[step] if grid.origin < 0 else grid.origin + step * grid.pitch


@inline
def present(grid: Grid, sheet: Array, at: int, lane: int) -> Vector:
    """Tell which lanes of a vector have a cell, in the step whose lane 0 is at `at`."""
    if grid.origin >= 0:
        return load(sheet, at + lane) != NO_CELL
    return lane_numbers() < (grid.lanes - lane if at >= 0 else 0)


@inline
def read(grid: Grid, sheet: Array, at: int, lane: int) -> tuple[Vector, Vector]:
    """Return a vector, with 0 in the lanes that have no cell, and which have one."""
    cells = present(grid, sheet, at, lane)
    return load_where(sheet, at + lane, cells), cells


@kernel
def _outline(grid: Grid, marks: Array, sheet: Array) -> None:
    """Put 0 in each cell of a sheet, and NO_CELL between. `marks` has that for the rows, last first, by parity.

    Without marks, the vectors at work are left as they are.
    """
    for at in range(0, grid.origin, WIDTH):
        store(sheet, at, NO_CELL)
    done, half = grid.origin, marks.size >> 1
    for step in range(grid.steps):
        start, stop = span(grid, step)
        at, stop = first_cell(grid, step), stop - (step >= grid.full_rows and not grid.skew)
        for gap in range(done, at + start, WIDTH):
            store(sheet, gap, NO_CELL)
        for lane in range(start, stop if half else 0, WIDTH):
            place = (step & 1) * half + half - 1 - _MARGIN - (step >> 1) + lane
            mark = load(marks, place) if grid.skew else full(0 if grid.starts[step] >= 0 else NO_CELL, np.int32)
            store(sheet, at + lane, where(lane_numbers() < stop - lane, mark, NO_CELL))
        done = at + (stop + WIDTH - 1 & -WIDTH)
    for gap in range(done, sheet.size, WIDTH):
        store(sheet, gap, NO_CELL)


@kernel
def _copy(grid: Grid, array: Array, sheet: Array, to_sheet: bool) -> None:
    rows, pace = grid.starts.size, grid.skew * grid.pitch + 1
    source, target = (array, sheet) if to_sheet else (sheet, array)
    stride, target_stride = (grid.lane_stride, pace) if to_sheet else (pace, grid.lane_stride)
    for first_row in range(0, rows, _TILE_ROWS):
        for lane in range(0, grid.lanes, _TILE_LANES):
            for row in range(first_row, min(first_row + _TILE_ROWS, rows)):
                if grid.starts[row] >= 0:
                    cell, place = (
                        grid.starts[row] + lane * grid.lane_stride,
                        grid.origin + row * grid.pitch + lane * pace,
                    )
                    start, at = (cell, place) if to_sheet else (place, cell)
                    for each in range(min(_TILE_LANES, grid.lanes - (row >= grid.full_rows) - lane)):
                        target[uint64(at + each * target_stride)] = source[uint64(start + each * stride)]


@inline
def _no_history() -> History:
    none = full(NO_CELL, np.int32)
    two = none, none
    return none, two, two + two, two + two + two + two


@inline
def _delayed(history: History, value: Vector, delays: Vector) -> tuple[History, Vector]:
    """Take a vector at each turn, and return each lane as it was so many turns earlier: by 1, 2, 4 and 8 in turn."""
    one, two, four, eight = history
    first = where(delays & 1 != 0, one, value)
    second = where(delays & 2 != 0, two[0], first)
    third = where(delays & 4 != 0, four[0], second)
    history = value, (two[1], first), (*four[1:], second), (*eight[1:], third)
    return history, where(delays & 8 != 0, eight[0], third)


@inline
def _row(grid: Grid, row: int, lane: int) -> tuple[int, Vector]:
    """Return where a vector of a row starts in the array, and which of its lanes have a cell."""
    start = grid.starts[uint64(row)] if uint64(row) < uint64(grid.starts.size) else -1
    return start + lane, lane_numbers() < (grid.lanes - lane if start >= 0 else 0)


@kernel
def _shear(grid: Grid, array: Array, sheet: Array, to_sheet: bool) -> None:
    """Like `_copy` and a vector at a time, for diagonals whose lanes run along the array's last axis."""
    for tile in range(0, grid.starts.size + _LAG, _SHEARED_ROWS):
        for lane in range(0, grid.lanes, WIDTH):
            origin, turns = grid.origin + 2 * lane * grid.pitch + lane, grid.steps - 2 * lane
            stop = min(tile + _SHEARED_ROWS, grid.starts.size + _LAG)
            for first in range(max(tile - _LAG, 0), max(tile - _LAG, 0) + 2):
                history = _no_history()
                for turn in range(first, min(stop, turns) if to_sheet else 0, 2):
                    at, cells = _row(grid, turn, lane)
                    history, value = _delayed(
                        history, where(cells, load_where(array, at, cells), NO_CELL), lane_numbers()
                    )
                    if turn >= tile:
                        store(sheet, origin + turn * grid.pitch, value)
                for turn in range(first, 0 if to_sheet else stop, 2):
                    value = load(sheet, origin + min(turn, turns - 1) * grid.pitch)
                    history, value = _delayed(history, value, WIDTH - 1 - lane_numbers())
                    if turn >= tile:
                        at, cells = _row(grid, turn - _LAG, lane)
                        store_where(array, at, value, cells)


class Ring(NamedTuple):
    """One float32 per cell of the last steps, 0 where there is none, and where a cell's neighbours are."""

    cells: Array
    last_step: int  # a power of two, less one
    delays: Array
    shifts: Array
    places: Array  # of each neighbour of lane 0, in the current step


@inline
def turn(grid: Grid, ring: Ring, step: int) -> int:
    """Point the ring's places at this step's neighbours, and return the place of its own lane 0."""
    for tap in range(ring.places.size):
        ring.places[tap] = (step - ring.delays[tap] & ring.last_step) * grid.line + WIDTH + ring.shifts[tap]
    return (step & ring.last_step) * grid.line + WIDTH


@dataclass(frozen=True)
class Sweep:
    """An order through a C-contiguous array of at most MOST_AXES axes."""

    shape: tuple[int, ...]
    style: int
    axis: int
    lanes: int

    def to_bytes(self) -> bytes:
        return wire.counts(self.style * MOST_AXES + self.axis, *[self.lanes] * (self.style == FOLDED))

    @staticmethod
    def from_bytes(reader: wire.Reader, shape: tuple[int, ...]) -> "Sweep":
        style, axis = divmod(reader.count(3 * MOST_AXES - 1, "sweep"), MOST_AXES)
        wire.require(axis < len(shape), "sweep")
        lanes = reader.count(8 * WIDTH, "sweep", least=1) if style == FOLDED else shape[axis]
        wire.require((lanes - 1) * -(-shape[axis] // lanes) < shape[axis], "sweep")
        order = _sweep(shape, style, axis, lanes)
        wire.require(order.is_compact, "sweep")
        return order

    @functools.cached_property
    def is_compact(self) -> bool:
        """Tell whether the steps, with their idle lanes and empty rows, are in proportion to the array."""
        rows = math.prod(length + REACH for length in self._row_axes.values())
        ramps = 2 * self.lanes * min(self.lanes, rows + 5 * WIDTH) if self.style == DIAGONALS else 0
        return rows * (self.lanes + 2 * WIDTH) + ramps <= 32 * math.prod(self.shape) + (1 << 20)

    @functools.cached_property
    def _row_axes(self) -> dict[int, int]:
        """The length of each axis that numbers the rows, outermost first."""
        others = {axis: length for axis, length in enumerate(self.shape) if axis != self.axis}
        return ({self.axis: -(-self.shape[self.axis] // self.lanes)} if self.style == FOLDED else {}) | others

    @functools.cached_property
    def _row_strides(self) -> dict[int, int]:
        strides, stride = {}, 1
        for axis, length in reversed(self._row_axes.items()):
            strides[axis], stride = stride, stride * (length + REACH)
        return strides

    @functools.cached_property
    def grid(self) -> Grid:
        strides = [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        starts = np.zeros(1, np.int64)
        for axis, length in self._row_axes.items():
            along = np.arange(0, (length + REACH) * strides[axis], strides[axis])
            along[length:] = -(1 << 40)
            starts = np.add.outer(starts, along).ravel()
        starts = np.maximum(starts[: np.flatnonzero(starts >= 0)[-1] + 1 + REACH], -1).astype(np.int32)
        rows = full_rows = len(starts)
        lane_stride, skew = strides[self.axis], 2 * (self.style == DIAGONALS)
        if self.style == FOLDED:
            segment = self._row_axes[self.axis]
            full_rows = (self.shape[self.axis] - (self.lanes - 1) * segment) * self._row_strides[self.axis]
            lane_stride *= segment
        # Steps may overlap in the sheet where few lanes are at work. An odd pitch spreads them over the cache.
        longest_delay = int(self._earlier[1].max(initial=0))
        busy_lanes = min(self.lanes, (rows + longest_delay) // 2 + 4 * WIDTH) if skew else self.lanes
        pitch = padded(busy_lanes + REACH) | (WIDTH if skew else 0)
        origin = -1 if self.style == ROWS and lane_stride == 1 else longest_delay * pitch + WIDTH
        line = padded(self.lanes + REACH)
        return Grid(
            starts, rows + skew * (self.lanes - 1), self.lanes, full_rows, lane_stride, skew, pitch, origin, line
        )

    @functools.cached_property
    def _marks(self) -> Array:
        rows = len(self.grid.starts)
        marks = np.full(4 * _MARGIN + rows + rows % 2, NO_CELL, np.int32)
        marks[2 * _MARGIN : 2 * _MARGIN + rows] = self.grid.starts & NO_CELL
        return marks.reshape(-1, 2)[::-1].T.flatten()

    def sheet(self, array: Array | None = None) -> Array:
        """Lay out an array of 4-byte items, or else room for one, as int32. The result may be a view of the array."""
        grid = self.grid
        flat = None if array is None else np.require(array, None, ("C", "W")).reshape(-1).view(np.int32)
        if grid.origin < 0:
            return np.empty(math.prod(self.shape), np.int32) if flat is None else flat
        sheet = aligned(grid.origin + grid.steps * grid.pitch + grid.line + WIDTH, np.int32)
        _outline(grid, self._marks[:0] if flat is not None and self._shears else self._marks, sheet)
        if flat is not None:
            self._move(flat, sheet, True)
        return sheet

    @property
    def _shears(self) -> bool:
        return self.style == DIAGONALS and self.grid.lane_stride == 1

    def _move(self, flat: Array, sheet: Array, to_sheet: bool) -> None:
        (_shear if self._shears else _copy)(self.grid, flat, sheet, to_sheet)

    def array(self, sheet: Array) -> Array:
        """The reverse of `sheet`."""
        if self.grid.origin < 0:
            return sheet.reshape(self.shape)
        array = np.empty(self.shape, np.int32)
        self._move(array.reshape(-1), sheet, False)
        return array

    @property
    def most_vectors(self) -> int:
        """A limit on the vectors that hold a cell."""
        rows = math.prod(self._row_axes.values()) if self.style != DIAGONALS else self.grid.starts.size + 2 * WIDTH
        return rows * padded(self.lanes) // WIDTH

    def _delays_and_shifts(self, offsets: Array) -> tuple[Array, Array]:
        """Return how many steps earlier each neighbour comes (0 if it may not be used), and how many lanes on."""
        shifts = offsets[:, self.axis] * (self.style != FOLDED)
        rows = offsets @ [self._row_strides.get(axis, 0) for axis in range(len(self.shape))]
        return (-rows - 2 * (self.style == DIAGONALS) * shifts) * (rows <= REACH), shifts

    @functools.cached_property
    def _earlier(self) -> tuple[tuple[Offset, ...], Array, Array]:
        """The neighbours, with their delays and their shifts."""
        outermost = next(iter(self._row_axes), None)
        far = 4 * REACH if len(self.shape) == 1 else 2 * REACH if len(self.shape) == 2 else REACH
        offsets, table = _nearest_first(
            tuple(min(far if axis == outermost else REACH, n - 1) for axis, n in enumerate(self.shape))
        )
        delays, shifts = self._delays_and_shifts(table)
        usable = delays > 0
        return tuple(itertools.compress(offsets, usable.tolist())), delays[usable], shifts[usable]

    @property
    def neighbours(self) -> tuple[Offset, ...]:
        """The offsets of the cells coded before a cell, nearest first, and backward ones before others."""
        return self._earlier[0]

    def distances(self, taps: int) -> Array:
        """Return where the nearest so many neighbours are in a sheet, from a cell."""
        _, delays, shifts = self._earlier
        return shifts[:taps] - delays[:taps] * self.grid.pitch

    def ring(self, taps: slice | list[int]) -> Ring:
        """Return an empty ring that reaches these of the neighbours."""
        delays, shifts = self._earlier[1][taps], self._earlier[2][taps]
        depth = 1 << max(delays.tolist(), default=0).bit_length()
        memory = aligned(depth * self.grid.line + 2 * WIDTH, np.float32)
        memory.fill(0)
        return Ring(memory, depth - 1, delays, shifts, np.empty(len(delays), np.int64))

    def lines(self, count: int) -> Array:
        """Return so many zeroed int32 rows, each with room for one step."""
        memory = aligned(count * self.grid.line, np.int32).reshape(count, -1)
        memory.fill(0)
        return memory


_sweep = functools.lru_cache(maxsize=128)(Sweep)


@functools.lru_cache(maxsize=256)
def _nearest_first(reaches: tuple[int, ...]) -> tuple[list[Offset], Array]:
    offsets = list(itertools.product(*(range(-reach, reach + 1) for reach in reaches)))
    table = np.array(offsets, np.int64)
    order = np.lexsort((*-table.T[::-1], table.max(axis=1) > 0, (table * table).sum(axis=1)))
    return [offsets[at] for at in order.tolist()], table[order]


def coded_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Drop axes of length 1, and merge the leading ones until MOST_AXES are left."""
    lengths = tuple(length for length in shape if length > 1) or (1,)
    merged = max(1, len(lengths) - MOST_AXES + 1)
    return (math.prod(lengths[:merged]), *lengths[merged:])


@functools.lru_cache(maxsize=256)
def fastest(shape: tuple[int, ...], style: int) -> Sweep:
    """Return the quickest sweep of a style, or a folded one where that style would leave lanes idle."""
    size, last = math.prod(shape), len(shape) - 1

    def time(axis: int) -> float:
        lanes, rows = shape[axis], size // shape[axis]
        vectors = (rows + 2 * WIDTH * (style == DIAGONALS)) * padded(lanes) / WIDTH
        steps = rows + 2 * lanes * (style == DIAGONALS)
        far_apart = 1.0 if axis == last else 1.25 if style == DIAGONALS else 1.6
        return (vectors + 1.5 * steps) * far_apart

    axis = min(range(len(shape)), key=time)
    longest = max(range(len(shape)), key=lambda axis: shape[axis])
    plain = _sweep(shape, style, axis, shape[axis])
    if len(shape) > 1 and (time(axis) < 3.5 * size / WIDTH or shape[longest] < 16 * WIDTH) and plain.is_compact:
        return plain
    segment = max(min(8, shape[longest]), -(-shape[longest] // (4 * WIDTH if size > 1 << 16 else WIDTH)))
    return _sweep(shape, FOLDED, longest, -(-shape[longest] // segment))
