"""The order in which an array is coded, so that sixteen cells never depend on each other.

One axis runs across the lanes, and the others, flattened, number the rows. At step t, lane x
holds row t - skew * x. With a skew of 2 the steps are diagonal wavefronts, and a cell has earlier
neighbours along every axis. With a skew of 0 a step is a plain row, which is faster to read but
has no neighbour along the lanes. Where no axis suits, the longest is folded into segments, one to
a lane.
"""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import sheets
from tcompress.codec.entropy.walk import Grid, Ring
from tcompress.compiled.lanes import WIDTH, aligned, padded

MOST_AXES = 4
# How far a neighbour may lie along any axis but the outermost. This many empty rows follow each such axis.
REACH = 2
ROWS, DIAGONALS, FOLDED = range(3)
Offset = tuple[int, ...]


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
        return sheets.marks_of(self.grid)

    def sheet(self, array: Array | None = None) -> Array:
        """Lay out an array of 4-byte items, or else room for one, as int32. The result may be a view of the array."""
        grid = self.grid
        flat = None if array is None else np.require(array, None, ("C", "W")).reshape(-1).view(np.int32)
        if grid.origin < 0:
            return np.empty(math.prod(self.shape), np.int32) if flat is None else flat
        return sheets.sheet_of(grid, self._marks, flat)

    def array(self, sheet: Array) -> Array:
        """The reverse of `sheet`."""
        if self.grid.origin < 0:
            return sheet.reshape(self.shape)
        array = np.empty(self.shape, np.int32)
        sheets.fill_from(self.grid, sheet, array.reshape(-1))
        return array

    @property
    def most_vectors(self) -> int:
        """An upper limit on the number of vectors that hold a cell."""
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
        """Return the offsets in a sheet from a cell to its nearest `taps` neighbours."""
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
        """Return `count` zeroed int32 rows, each with room for one step."""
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
