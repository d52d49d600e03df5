"""Products of a tensor with a matrix that give the same bits on every machine.

Each output is a chain of fused multiply-adds, from 0, over the contracted index in ascending order.
So it depends on no BLAS, and a part of the output equals the same part of the whole. Zeros of the
matrix, and those that end the tensor's fibres, are skipped. That makes wavelets, lapped bases and
quantised cores cheap, and changes no value.
"""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcompress.base.threads import each
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    aligned,
    count,
    fma,
    full,
    has_wide_registers,
    lane_numbers,
    load,
    load_where,
    store,
    store_where,
)

Array = NDArray[Any]
Pair = tuple[Vector, Vector]
_NARROW = 8
_PANEL_ITEMS = 1 << 15
_WORTH_A_THREAD = 1 << 18  # cells
_ROWS, _COLUMNS = 6, 2 * WIDTH  # of a tile of the output, which stays in registers


@inline
def _add(sums: Pair, weight: float, values: Pair, wide: bool) -> Pair:
    return fma(values[0], weight, sums[0]), fma(values[1], weight, sums[1]) if wide else sums[1]


@inline
def _panel_row(panel: Array, k: int, wide: bool) -> Pair:
    first = load(panel, k * np.uint64(_COLUMNS))
    return first, load(panel, k * np.uint64(_COLUMNS) + np.uint64(WIDTH)) if wide else first


@inline
def _six_rows(left: Array, row: int, panel: Array, terms: Array, wide: bool) -> Any:
    end = left.shape[0] - 1
    a, b, c = left[row], left[min(row + 1, end)], left[min(row + 2, end)]
    d, e, f = left[min(row + 3, end)], left[min(row + 4, end)], left[min(row + 5, end)]
    zero = full(0, panel.dtype)
    p = q = r = s = t = u = (zero, zero)
    for term in range(terms.size):
        k = np.uint64(terms[term])
        values = _panel_row(panel, k, wide)
        p, q, r = _add(p, a[k], values, wide), _add(q, b[k], values, wide), _add(r, c[k], values, wide)
        s, t, u = _add(s, d[k], values, wide), _add(t, e[k], values, wide), _add(u, f[k], values, wide)
    return p, q, r, s, t, u


@inline
def _two_rows(left: Array, row: int, panel: Array, terms: Array, wide: bool) -> tuple[Pair, Pair]:
    a, b = left[min(row, left.shape[0] - 1)], left[min(row + 1, left.shape[0] - 1)]
    zero = full(0, panel.dtype)
    p = q = (zero, zero)
    for term in range(terms.size):
        k = np.uint64(terms[term])
        values = _panel_row(panel, k, wide)
        p, q = _add(p, a[k], values, wide), _add(q, b[k], values, wide)
    return p, q


@inline
def _narrow_rows(left: Array, row: int, panel: Array, terms: Array, wide: bool) -> tuple[Pair, Pair]:
    """Like `_two_rows`, with no more sums at a time than sixteen short registers hold."""
    if wide and panel.itemsize == 4:
        return _two_rows(left, row, panel, terms, True)
    p, q = _two_rows(left, row, panel, terms, False)
    r, s = _two_rows(left, row, panel[WIDTH:], terms, False) if wide else (p, q)
    return (p[0], r[0]), (q[0], s[0])


@inline
def _tile(left: Array, row: int, panel: Array, terms: Array, wide: bool) -> Any:
    if has_wide_registers():
        return _six_rows(left, row, panel, terms, True) if wide else _six_rows(left, row, panel, terms, False)
    upper, middle = _narrow_rows(left, row, panel, terms, wide), _narrow_rows(left, row + 2, panel, terms, wide)
    return upper + middle + _narrow_rows(left, row + 4, panel, terms, wide)


@inline
def _put(out: Array, at: int, sums: Pair, room: int, wanted: bool) -> None:
    if wanted:
        store_where(out, at, sums[0], lane_numbers() < room)
        store_where(out, at + WIDTH, sums[1], lane_numbers() < room - WIDTH)


@inline
def _pack(source: Array, at: int, room: int, panels: Array, row: int, depths: Array) -> None:
    """Copy a run of a row of the right matrix into its tiles' panels, noting each one's last row that is not 0."""
    for column in range(0, room, _COLUMNS):
        tile, rest = column // _COLUMNS, room - column
        first = load_where(source, at + column, lane_numbers() < rest)
        second = load_where(source, at + column + WIDTH, lane_numbers() < rest - WIDTH)
        store(panels[tile], row * _COLUMNS, first)
        store(panels[tile], row * _COLUMNS + WIDTH, second)
        depths[tile] = row if count((first != 0) | (second != 0)) else depths[tile]


@kernel
def _multiply(
    left: Array, right: Array, out: Array, columns: int, used: Array, starts: Array, terms: Array, by_column: bool,
    panels: Array, depths: Array, first: int, last: int,
) -> None:  # fmt: skip
    """out[batch] = left @ right[batch], both flat, for the strips of columns from `first` to `last`.

    Tile t sums over terms[starts[t] : starts[t + 1]]. A strip is copied into `panels` row by row,
    so that memory is read in long runs whatever its stride.
    """
    (rows, depth), width = left.shape, len(panels) * _COLUMNS
    strips = (columns + width - 1) // width
    for strip in range(first, last):
        batch, origin = strip // strips, strip % strips * width
        room = min(width, columns - origin)
        depths[:] = -1
        for k in used:
            _pack(right, (batch * depth + k) * columns + origin, room, panels, k, depths)
        for row in range(0, rows, _ROWS):
            for column in range(0, room, _COLUMNS):
                tile, rest = (origin + column) // _COLUMNS if by_column else row // _ROWS, room - column
                start, stop, deepest = starts[tile], starts[tile + 1], depths[column // _COLUMNS]
                if stop - start == depth:
                    stop = start + deepest + 1
                while stop > start and terms[stop - 1] > deepest:
                    stop -= 1
                panel, chosen = panels[column // _COLUMNS], terms[start:stop]
                sums = _tile(left, row, panel, chosen, rest > WIDTH)
                at = (batch * rows + row) * columns + origin + column
                _put(out, at, sums[0], rest, True)
                _put(out, at + columns, sums[1], rest, row + 1 < rows)
                _put(out, at + 2 * columns, sums[2], rest, row + 2 < rows)
                _put(out, at + 3 * columns, sums[3], rest, row + 3 < rows)
                _put(out, at + 4 * columns, sums[4], rest, row + 4 < rows)
                _put(out, at + 5 * columns, sums[5], rest, row + 5 < rows)


@kernel
def _list_terms(nonzero: Array, height: int, starts: Array, terms: Array, seen: Array) -> None:
    found = 0
    for tile in range(starts.size - 1):
        seen[:] = False
        for row in range(tile * height, min((tile + 1) * height, nonzero.shape[0])):
            for k in range(seen.size):
                seen[k] |= nonzero[row, k]
        for k in range(seen.size):
            terms[found] = k
            found += seen[k]
        starts[tile + 1] = found


class Operator:
    """A float32 or float64 matrix, ready to be applied along an axis of many tensors."""

    def __init__(self, matrix: Array) -> None:
        self.matrix = np.ascontiguousarray(matrix)

    def _terms(self, height: int) -> tuple[Array, Array, Array]:
        rows, depth = self.matrix.shape
        starts = np.zeros(-(-rows // height) + 1, np.int32)
        terms = np.empty(len(starts) * depth, np.int32)
        nonzero = self.matrix != 0
        _list_terms(nonzero, height, starts, terms, np.empty(depth, np.bool_))
        return np.flatnonzero(nonzero.any(axis=0)), starts, terms

    @functools.cached_property
    def _from_left(self) -> tuple[Array, Array, Array]:
        return self._terms(_ROWS)

    @functools.cached_property
    def _from_right(self) -> tuple[Array, tuple[Array, Array, Array]]:
        return self.matrix.T.flatten(), self._terms(_COLUMNS)

    def apply(self, tensor: Array, axis: int, workers: int = 1, spend: bool = False) -> Array:
        """Return the tensor with each fibre v along `axis` replaced by matrix @ v; `spend` allows overwriting it.

        >>> Operator(np.array([[1.0, 1.0]])).apply(np.array([[1.0, 2.0], [3.0, 4.0]]), axis=0)
        array([[4., 6.]])
        """
        (rows, depth), dtype = self.matrix.shape, self.matrix.dtype
        if tensor.shape[axis] != depth:
            raise ValueError(f"axis {axis} has length {tensor.shape[axis]}, and the matrix {depth} columns")
        shape = (*tensor.shape[:axis], rows, *tensor.shape[axis + 1 :])
        if tensor.size == 0 or rows == 0:
            return np.zeros(shape, dtype)
        if 1 < math.prod(shape[axis + 1 :]) < _NARROW < rows:
            # So few columns would leave most lanes idle.
            return np.ascontiguousarray(
                np.moveaxis(self.apply(np.moveaxis(tensor, axis, -1), tensor.ndim - 1, workers), -1, axis)
            )
        flat = np.require(tensor, dtype, ("C", "W")).reshape(-1)
        size, trailing = math.prod(shape), math.prod(shape[axis + 1 :])
        # A strip is packed before it is written, and overwrites only itself and strips before it.
        in_place = spend and trailing > 1 and (rows == depth or (rows < depth and (axis == 0 or workers == 1)))
        out = flat[:size] if in_place else aligned(size, dtype)
        by_column, columns = trailing == 1, trailing if trailing > 1 else rows
        right, terms = self._from_right if by_column else (flat, self._from_left)
        tiles = min(-(-columns // _COLUMNS), max(4, _PANEL_ITEMS // (len(terms[0]) * _COLUMNS + 1)))
        strips = -(-columns // (tiles * _COLUMNS)) * (1 if by_column else math.prod(shape[:axis]))

        parts = max(1, min(workers, size // _WORTH_A_THREAD))

        def run(part: int) -> None:
            # One more row than needed keeps the panels from sharing cache sets.
            scratch = (aligned(tiles * (depth | 1) * _COLUMNS, dtype).reshape(tiles, -1), np.empty(tiles, np.int64))
            if by_column:
                start, stop = (flat.size // depth * end // parts for end in (part, part + 1))
                left = flat[start * depth : stop * depth].reshape(-1, depth)
                own = out[start * rows : stop * rows]
                _multiply(left, right, own, columns, *terms, True, *scratch, 0, strips)
            else:
                first, last = strips * part // parts, strips * (part + 1) // parts
                _multiply(self.matrix, right, out, columns, *terms, False, *scratch, first, last)

        each(run, range(parts), parts)
        return out.reshape(shape)


def product(matrix: Array, tensor: Array, axis: int = 0) -> Array:
    """Apply a matrix once; for two matrices that is matrix @ tensor."""
    return Operator(matrix).apply(tensor, axis)
