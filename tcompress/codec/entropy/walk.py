"""How a kernel walks along a sweep.

It works on a sheet, the array laid out step by step, where each neighbour of a vector is one
unaligned load. What it needs of the last few steps only, it keeps in a ring.
"""

from typing import NamedTuple

from tcompress.base.arrays import Array
from tcompress.compiled.jit import inline
from tcompress.compiled.lanes import WIDTH, Vector, lane_numbers, load, load_where, store, store_where, where

NO_CELL = -(1 << 31)  # in a sheet; as a float32 it is -0.0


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
def is_full(grid: Grid, at: int, lane: int) -> bool:
    """Tell, without a look at the sheet, that every lane of a vector has a cell."""
    return grid.origin < 0 and at >= 0 and lane + WIDTH <= grid.lanes


@inline
def read(grid: Grid, sheet: Array, at: int, lane: int) -> tuple[Vector, Vector]:
    """Return a vector, with 0 in the lanes that have no cell, and which have one."""
    cells = present(grid, sheet, at, lane)
    if is_full(grid, at, lane):
        return load(sheet, at + lane), cells
    return load_where(sheet, at + lane, cells), cells


@inline
def write(grid: Grid, sheet: Array, at: int, lane: int, values: Vector) -> None:
    """The reverse of `read`."""
    if is_full(grid, at, lane):
        store(sheet, at + lane, values)
    elif grid.origin >= 0:
        store(sheet, at + lane, where(load(sheet, at + lane) != NO_CELL, values, NO_CELL))
    else:
        store_where(sheet, at + lane, values, present(grid, sheet, at, lane))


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
