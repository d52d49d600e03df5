"""Copying cells between an array and its sheet: the same cells, laid out in the order in which they are coded."""

import numpy as np
from numpy import uint64

from tcompress.base.arrays import Array
from tcompress.codec.entropy.walk import NO_CELL, Grid, first_cell, span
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

# The spare entries on each side of the array that `marks_of` returns.
_MARGIN = 2 * WIDTH
# Copies go by tiles of this size, which fit in the first-level cache.
_TILE_ROWS, _TILE_LANES = 256, 4 * WIDTH
# The rows that `_shear` copies at a time: so few that memory is read and written nearly in order.
_SHEARED_ROWS = 8
# The steps by which a vector's last lane is behind its first.
_LAG = 2 * (WIDTH - 1)


def marks_of(grid: Grid) -> Array:
    """Return 0 for each row and NO_CELL for each empty one: last first, and the odd ones apart from the even."""
    rows = len(grid.starts)
    marks = np.full(4 * _MARGIN + rows + rows % 2, NO_CELL, np.int32)
    marks[2 * _MARGIN : 2 * _MARGIN + rows] = grid.starts & NO_CELL
    return marks.reshape(-1, 2)[::-1].T.flatten()


def _shears(grid: Grid) -> bool:
    return bool(grid.skew) and grid.lane_stride == 1


def sheet_of(grid: Grid, marks: Array, flat: Array | None) -> Array:
    """Lay out a flat int32 array, or else zeros."""
    sheet = aligned(grid.origin + grid.steps * grid.pitch + grid.line + WIDTH, np.int32)
    _outline(grid, marks[:0] if flat is not None and _shears(grid) else marks, sheet)
    if flat is not None:
        _transfer(grid, flat, sheet, True)
    return sheet


def fill_from(grid: Grid, sheet: Array, flat: Array) -> None:
    """The reverse of `sheet_of`."""
    _transfer(grid, flat, sheet, False)


def _transfer(grid: Grid, flat: Array, sheet: Array, to_sheet: bool) -> None:
    if _shears(grid):
        _shear(
            grid, flat, sheet, to_sheet, aligned(2 * WIDTH * padded(grid.lanes), np.int32).reshape(-1, 2, WIDTH * WIDTH)
        )
    else:
        _copy(grid, flat, sheet, to_sheet)


@kernel
def _outline(grid: Grid, marks: Array, sheet: Array) -> None:
    """Put 0 in each cell of a sheet, and NO_CELL between. Without marks, the vectors at work are left as they are."""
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
                    cell = grid.starts[row] + lane * grid.lane_stride
                    place = grid.origin + row * grid.pitch + lane * pace
                    start, at = (cell, place) if to_sheet else (place, cell)
                    for each in range(min(_TILE_LANES, grid.lanes - (row >= grid.full_rows) - lane)):
                        target[uint64(at + each * target_stride)] = source[uint64(start + each * stride)]


@inline
def _held(history: Array, count: int, turns: int, value: Vector, delays: Vector) -> Vector:
    """Hold back, by `turns`, the lanes whose delay has that bit. Vectors `turns` to 2 * `turns` of `history` serve."""
    at = (turns + (count & turns - 1)) * WIDTH
    earlier = load(history, at)
    store(history, at, value)
    return where(delays & turns != 0, earlier, value)


@inline
def _delayed(history: Array, count: int, value: Vector, delays: Vector) -> Vector:
    """Take vector number `count`, and return each lane as it was so many vectors earlier."""
    value = _held(history, count, 2, _held(history, count, 1, value, delays), delays)
    return _held(history, count, 8, _held(history, count, 4, value, delays), delays)


@inline
def _row(grid: Grid, row: int, lane: int) -> tuple[int, Vector]:
    """Return where a vector of a row starts in the array, and which of its lanes have a cell."""
    start = grid.starts[uint64(row)] if uint64(row) < uint64(grid.starts.size) else -1
    return start + lane, lane_numbers() < (grid.lanes - lane if start >= 0 else 0)


@kernel
def _shear(grid: Grid, array: Array, sheet: Array, to_sheet: bool, histories: Array) -> None:
    """Like `_copy` and a vector at a time, for diagonals whose lanes run along the array's last axis."""
    histories[:] = NO_CELL
    for tile in range(0, grid.starts.size + _LAG, _SHEARED_ROWS):
        stop = min(tile + _SHEARED_ROWS, grid.starts.size + _LAG)
        for lane in range(0, grid.lanes, WIDTH):
            origin, turns = grid.origin + 2 * lane * grid.pitch + lane, grid.steps - 2 * lane
            for turn in range(tile, min(stop, turns) if to_sheet else 0):
                at, cells = _row(grid, turn, lane)
                value = where(cells, load_where(array, at, cells), NO_CELL)
                value = _delayed(histories[lane // WIDTH, turn & 1], turn >> 1, value, lane_numbers())
                store(sheet, origin + turn * grid.pitch, value)
            for turn in range(tile, 0 if to_sheet else stop):
                value = load(sheet, origin + min(turn, turns - 1) * grid.pitch)
                value = _delayed(histories[lane // WIDTH, turn & 1], turn >> 1, value, WIDTH - 1 - lane_numbers())
                at, cells = _row(grid, turn - _LAG, lane)
                store_where(array, at, value, cells)
