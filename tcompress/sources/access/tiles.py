"""Rechunking: copying an array from one chunk shape to another in bounded memory, decoding no chunk many times."""

import math
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tcompress.base.arrays import Array, Sliceable
from tcompress.base.boxes import Box, Shape, grid
from tcompress.sources.access.flat import FlatArray
from tcompress.sources.model import Slot

# Past this many decodings of the average block, one pass through a scratch file is cheaper.
MOST_REPEATS = 2.0
BLOCK_CELLS = 1 << 22

Advance = Callable[[int], None]  # is told how many more bytes are done


@dataclass(frozen=True)
class Workspace:
    """What a job may use beside the codec's own memory."""

    tile_bytes: int
    scratch: Path | None = None  # a folder; the system's own may be in memory

    def cells(self, dtype: np.dtype) -> int:
        return self.tile_bytes // max(dtype.itemsize, 1)


def grow(unit: Shape, shape: Shape, cells: int) -> Shape:
    """Repeat a block along the last axis, then the one before, and so on, up to `cells` values.

    >>> grow((2, 10, 10), (8, 95, 100), 9000)
    (2, 40, 100)
    """
    tile = [max(min(side, length), 1) for side, length in zip(unit, shape)]
    for axis in reversed(range(len(tile))):
        room = cells // (math.prod(tile) // tile[axis])
        if room < shape[axis]:
            tile[axis] *= max(room // tile[axis], 1)
            break
        tile[axis] = max(shape[axis], 1)
    return tuple(tile)


def shrunk(shape: Shape, cells: float) -> Shape:
    """Halve the longest side until at most `cells` values are left."""
    sides = list(shape)
    while math.prod(sides) > max(cells, 1):
        longest = sides.index(max(sides))
        sides[longest] = -(-sides[longest] // 2)
    return tuple(sides)


def choose_tile(shape: Shape, keep: Shape | None, spare: Shape | None, cells: int) -> Shape:
    """Choose the shape of the boxes to move at once, of about so many cells.

    A tile never cuts a block of the shape `keep`, and cuts as few of the shape `spare` as it can.
    """
    keep, spare = keep or (1,) * len(shape), spare or (1,) * len(shape)
    unit = [min(math.lcm(a, b), length) for a, b, length in zip(keep, spare, shape)]
    while math.prod(unit) > cells:
        # Halve the side that spans the most spare blocks: the cuts there are the fewest.
        axes = [axis for axis, side in enumerate(unit) if side > keep[axis]]
        if not axes:
            break
        axis = max(axes, key=lambda axis: unit[axis] / min(spare[axis], shape[axis]))
        half = unit[axis] // 2
        common = math.lcm(keep[axis], spare[axis])
        step = common if common <= half else keep[axis]
        unit[axis] = max(half // step, 1) * step
    return grow(tuple(unit), shape, cells)


def tile_along(stored: Sliceable | Slot, keep: Shape | None, spare: Shape | None, cells: int) -> Shape:
    """Choose a tile that is long in the direction in which `stored` lies in its file."""
    if not getattr(stored, "is_fortran", False):
        return choose_tile(stored.shape, keep, spare, cells)
    return choose_tile(stored.shape[::-1], keep and keep[::-1], spare and spare[::-1], cells)[::-1]


def repeats(shape: Shape, tile: Shape, grain: Shape | None) -> float:
    """Count how many tiles touch the average block.

    >>> repeats((8, 100), (2, 100), (8, 10))
    4.0
    """
    total = 1.0
    for length, step, side in zip(shape, tile, grain or ()):
        cuts = (length - 1) // step - (length - 1) // math.lcm(step, side) if step < length else 0
        total *= 1 + cuts / max(-(-length // side), 1)
    return total


def copy(values: Sliceable, grain: Shape | None, slot: Slot, space: Workspace, advance: Advance) -> None:
    """Fill a slot from values of its shape, which are stored in blocks of `grain`."""
    tile = tile_along(slot, slot.grain, grain, space.cells(values.dtype))
    with readable_in(tile, values, grain, space) as source:
        parts = list(grid(values.shape, tile))
        if len(parts) == 1:
            block = source[parts[0].slices]
            slot.write(parts[0], block)
            advance(block.nbytes)
            return
        # Each tile is written while the next is read.
        with ThreadPoolExecutor(1) as writer:
            writing = None
            for box in parts:
                block = source[box.slices]
                if writing:
                    writing.result()
                writing = writer.submit(slot.write, box, block)
                advance(block.nbytes)
            if writing:
                writing.result()


@contextmanager
def readable_in(tile: Shape, values: Sliceable, grain: Shape | None, space: Workspace) -> Iterator[Sliceable]:
    """Yield the values, by way of a scratch file if tiles in C order would cut their blocks too often."""
    if grain is None or repeats(values.shape, tile, grain) <= MOST_REPEATS:
        yield values
        return
    with tempfile.TemporaryDirectory(prefix=".tcompress-", dir=space.scratch) as folder:
        yield Spooled(values, grain, -(-grain[0] // tile[0]) * tile[0], Path(folder, "band"), space)


class Spooled:
    """Keeps one band of `rows` along the first axis in a flat file, and serves boxes that lie in one band."""

    def __init__(self, values: Sliceable, grain: Shape, rows: int, path: Path, space: Workspace) -> None:
        self.shape, self.dtype = values.shape, values.dtype
        self._values, self._rows, self._first = values, rows, -1
        self._tile = choose_tile(self.shape, grain, None, space.cells(self.dtype))
        self._band = FlatArray.packed(path, 0, (min(rows, self.shape[0]), *self.shape[1:]), self.dtype)
        with path.open("wb") as file:
            file.truncate(self._band.end)

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        box = Box.of(key)
        first = box.start[0] // self._rows * self._rows
        band = Box.whole(self.shape).along(0, first, first + self._rows)
        if first != self._first:
            for tile in grid(self.shape, self._tile):
                start, stop = max(tile.start[0], first), min(tile.stop[0], band.stop[0])
                if start < stop:
                    part = tile.along(0, start, stop)
                    self._band.write(part.relative_to(band), self._values[part.slices])
            self._first = first
        return self._band[box.relative_to(band).slices]


def block_shape(values: Sliceable, grain: Shape | None, space: Workspace) -> Shape:
    """Return the tile in which some values are quickest to read once."""
    return tile_along(values, grain, None, min(space.cells(values.dtype), BLOCK_CELLS))


def blocks(values: Sliceable, grain: Shape | None, space: Workspace) -> Iterator[Box]:
    return grid(values.shape, block_shape(values, grain, space))


class Tiled:
    """Serves boxes that each lie in one tile, and keeps the last tile."""

    def __init__(self, values: Sliceable, tile: Shape) -> None:
        self.shape, self.dtype = values.shape, values.dtype
        self._values, self._tile = values, tile
        self._kept: tuple[Box, Array] | None = None

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        box = Box.of(key)
        corner = tuple(at // step * step for at, step in zip(box.start, self._tile))
        outer = Box(corner, self._tile).clipped(self.shape)
        if self._kept is None or self._kept[0] != outer:
            self._kept = None
            self._kept = outer, self._values[outer.slices]
        tile = self._kept[1]
        # A view would keep the whole tile alive.
        return tile if box == outer else tile[box.relative_to(outer).slices].copy()


@contextmanager
def in_chunks(values: Sliceable, grain: Shape | None, chunks: Shape, space: Workspace) -> Iterator[Sliceable]:
    """Yield the values in a form that is quick to read in chunks of this shape, in C order."""
    # Tiles that grow from the last axis are visited once each, as the chunks are in C order.
    tile = grow(chunks, values.shape, space.cells(values.dtype))
    with readable_in(tile, values, grain, space) as source:
        yield Tiled(source, tile) if math.prod(tile) > math.prod(chunks) else source
