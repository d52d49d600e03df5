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
_IN_ORDER = np.zeros(0, np.uint32)
_PANEL_ITEMS = 1 << 15
_WORTH_A_THREAD = 1 << 18  # cells


@inline
def _tile_rows() -> int:
    """A tile of the output stays in registers, and so is smaller where those are sixteen short ones."""
    return 6 if has_wide_registers() else 4


@inline
def _tile_columns() -> int:
    return 2 * WIDTH if has_wide_registers() else WIDTH


@kernel
def _tile_shape() -> tuple[int, int]:
    return _tile_rows(), _tile_columns()


@inline
def _add(sums: Pair, weight: float, values: Pair, wide: bool) -> Pair:
    return fma(values[0], weight, sums[0]), fma(values[1], weight, sums[1]) if wide else sums[1]


@inline
def _panel_row(panel: Array, k: int, wide: bool) -> Pair:
    first = load(panel, k * np.uint64(_tile_columns()))
    return first, load(panel, k * np.uint64(_tile_columns()) + np.uint64(WIDTH)) if wide else first


@inline
def _sums(left: Array, row: int, panel: Array, terms: Array, height: int, wide: bool) -> Any:
    """Return six rows of sums, of which the first `height` are computed. Rows beyond the last repeat it."""
    end = left.shape[0] - 1
    a, b, c = left[min(row, end)], left[min(row + 1, end)], left[min(row + 2, end)]
    d, e, f = left[min(row + 3, end)], left[min(row + 4, end)], left[min(row + 5, end)]
    zero = full(0, panel.dtype)
    p = q = r = s = t = u = (zero, zero)
    for term in range(terms.size):
        k = np.uint64(terms[term])
        values = _panel_row(panel, k, wide)
        p, q = _add(p, a[k], values, wide), _add(q, b[k], values, wide)
        if height > 2:
            r, s = _add(r, c[k], values, wide), _add(s, d[k], values, wide)
        if height > 4:
            t, u = _add(t, e[k], values, wide), _add(u, f[k], values, wide)
    return p, q, r, s, t, u


@inline
def _tile(left: Array, row: int, panel: Array, terms: Array, wide: bool) -> Any:
    if has_wide_registers() and wide:
        return _sums(left, row, panel, terms, 6, True)
    if has_wide_registers() or np.finfo(panel.dtype).bits == 32:
        return _sums(left, row, panel, terms, _tile_rows(), False)
    return _sums(left, row, panel, terms, 2, False)[:2] + _sums(left, row + 2, panel, terms, 2, False)[:4]


@inline
def _put(out: Array, at: int, sums: Pair, room: int) -> None:
    if room >= WIDTH and not has_wide_registers():
        store(out, at, sums[0])
        return
    store_where(out, at, sums[0], lane_numbers() < room)
    if has_wide_registers():
        store_where(out, at + WIDTH, sums[1], lane_numbers() < room - WIDTH)


@inline
def _pack(source: Array, at: int, room: int, panels: Array, row: int, depths: Array) -> None:
    """Copy a run of a row of the right matrix into its tiles' panels, noting each one's last row that is not 0."""
    width = _tile_columns()
    for tile in range((room + width - 1) // width):
        start, rest = at + tile * width, room - tile * width
        whole = rest >= WIDTH and not has_wide_registers()
        first = load(source, start) if whole else load_where(source, start, lane_numbers() < rest)
        store(panels[tile], row * width, first)
        nonzero = first != 0
        if has_wide_registers():
            second = load_where(source, start + WIDTH, lane_numbers() < rest - WIDTH)
            store(panels[tile], row * width + WIDTH, second)
            nonzero |= second != 0
        depths[tile] = row if count(nonzero) else depths[tile]


@inline
def _row_starts(places: Array, row: int, rows: int, columns: int) -> Any:
    """Return where a tile's rows go. Those beyond the last repeat it, as their sums do."""

    def start(offset: int) -> Any:
        own = min(row + offset, rows - 1)
        return (np.int64(places[own]) if places.size else own) * columns

    return start(0), start(1), start(2), start(3), start(4), start(5)


@kernel
def _multiply(
    left: Array, right: Array, out: Array, columns: int, used: Array, starts: Array, terms: Array, by_column: bool,
    places: Array, panels: Array, depths: Array, first: int, last: int,
) -> None:  # fmt: skip
    """out[batch, places] = left @ right[batch], both flat, for the strips of columns from `first` to `last`.

    Tile t sums over terms[starts[t] : starts[t + 1]]. A strip is copied into `panels` row by row,
    so that memory is read in long runs whatever its stride. Without `places`, the rows keep their order.
    If it goes `by_column`, the panels of all strips are given instead of `right`, and tiles count along the columns.
    """
    (rows, depth), across = left.shape, _tile_columns()
    width = len(depths) * across
    strips = (columns + width - 1) // width
    for strip in range(first, last):
        batch, origin = strip // strips, strip % strips * width
        room = min(width, columns - origin)
        own = panels[origin // across if by_column else 0 :]
        depths[:] = depth - 1 if by_column else -1
        for k in used[: 0 if by_column else used.size]:
            _pack(right, (batch * depth + k) * columns + origin, room, panels, k, depths)
        for row in range(0, rows, _tile_rows()):
            a, b, c, d, e, f = _row_starts(places, row, rows, columns)
            for number in range((room + across - 1) // across):
                column = origin + number * across
                tile, rest = np.uint64(column // across if by_column else row // _tile_rows()), origin + room - column
                start, stop, deepest = starts[tile], starts[tile + np.uint64(1)], depths[number]
                if stop - start == depth:
                    stop = start + deepest + 1
                while stop > start and terms[np.uint64(stop - 1)] > deepest:
                    stop -= 1
                sums = _tile(left, row, own[number], terms[start:stop], rest > WIDTH)
                at = batch * rows * columns + column
                _put(out, at + a, sums[0], rest)
                _put(out, at + b, sums[1], rest)
                _put(out, at + c, sums[2], rest)
                _put(out, at + d, sums[3], rest)
                if _tile_rows() > 4:
                    _put(out, at + e, sums[4], rest)
                    _put(out, at + f, sums[5], rest)


@kernel
def _move_columns(matrix: Array, places: Array, line: Array) -> None:
    for row in matrix:
        for column in range(line.size):
            line[column] = row[column]
        for column in range(line.size):
            row[places[column]] = line[column]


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


def _panels(tiles: int, depth: int, dtype: Any) -> Array:
    # One more row than needed keeps the panels from sharing cache sets.
    return aligned(tiles * (depth | 1) * _tile_shape()[1], dtype).reshape(tiles, -1)


class Operator:
    """A float32 or float64 matrix, ready to be applied along an axis of many tensors.

    Rows are computed a few at a time, over every column that any of them uses. An `order` that brings
    rows with the same zeros together therefore saves time. It does not change the result.
    """

    def __init__(self, matrix: Array, order: Array | None = None) -> None:
        self.matrix = np.ascontiguousarray(matrix)
        self._order = _IN_ORDER if order is None else order.astype(np.uint32)
        self._sorted = self.matrix if order is None else self.matrix[order]

    def _terms(self, height: int) -> tuple[Array, Array, Array]:
        rows, depth = self.matrix.shape
        starts = np.zeros(-(-rows // height) + 1, np.int32)
        terms = np.empty(len(starts) * depth, np.int32)
        nonzero = self._sorted != 0
        _list_terms(nonzero, height, starts, terms, np.empty(depth, np.bool_))
        return np.flatnonzero(nonzero.any(axis=0)), starts, terms

    @functools.cached_property
    def _from_left(self) -> tuple[Array, Array, Array]:
        return self._terms(_tile_shape()[0])

    @functools.cached_property
    def _from_right(self) -> tuple[Array, Array, Array]:
        return self._terms(_tile_shape()[1])

    @functools.cached_property
    def _own_panels(self) -> Array:
        """The transposed matrix, packed as `_multiply` packs a tensor."""
        (rows, depth), across = self.matrix.shape, _tile_shape()[1]
        panels, whole = _panels(-(-rows // across), depth, self.matrix.dtype), rows // across
        cells = panels.reshape(len(panels), -1, across)[:, :depth]
        cells[:whole] = self._sorted[: whole * across].reshape(whole, across, depth).transpose(0, 2, 1)
        cells[whole:] = 0
        cells[whole:, :, : rows % across] = self._sorted[whole * across :].T
        return panels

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
        if rows == depth == 1:
            return np.multiply(tensor, self.matrix[0, 0], dtype=dtype, order="C") + 0  # a sum from 0 is never -0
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
        terms = self._from_right if by_column else self._from_left
        across = _tile_shape()[1]
        tiles = min(-(-columns // across), max(8 * WIDTH // across, _PANEL_ITEMS // (len(terms[0]) * across + 1)))
        strips = -(-columns // (tiles * across)) * (1 if by_column else math.prod(shape[:axis]))

        parts = max(1, min(workers, size // _WORTH_A_THREAD))

        def run(part: int) -> None:
            depths = np.empty(tiles, np.int64)
            if by_column:
                start, stop = (flat.size // depth * end // parts for end in (part, part + 1))
                left = flat[start * depth : stop * depth].reshape(-1, depth)
                own = out[start * rows : stop * rows]
                _multiply(left, flat, own, columns, *terms, True, _IN_ORDER, self._own_panels, depths, 0, strips)
                if self._order.size:
                    _move_columns(own.reshape(-1, rows), self._order, np.empty(rows, dtype))
            else:
                first, last = strips * part // parts, strips * (part + 1) // parts
                panels = _panels(tiles, depth, dtype)
                _multiply(self._sorted, flat, out, columns, *terms, False, self._order, panels, depths, first, last)

        each(run, range(parts), parts)
        return out.reshape(shape)


def product(matrix: Array, tensor: Array, axis: int = 0) -> Array:
    """Apply a matrix once; for two matrices that is matrix @ tensor."""
    return Operator(matrix).apply(tensor, axis)
