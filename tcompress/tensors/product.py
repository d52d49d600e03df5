"""Products of a tensor with a matrix that give the same bits on every machine.

Each output is a chain of fused multiply-adds, from 0, over the contracted index in ascending order.
So it depends on no BLAS, and a part of the output equals the same part of the whole. Zeros of the
matrix are skipped, which makes wavelets and lapped bases cheap and changes no value.
"""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    aligned,
    fma,
    lane_numbers,
    load,
    load_where,
    store,
    store_where,
)

Array = NDArray[Any]
Pair = tuple[Vector, Vector]
_ROWS, _COLUMNS = 6, 2 * WIDTH  # of a tile of the output, which stays in registers


@inline
def _add(sums: Pair, weight: float, values: Pair, wide: bool) -> Pair:
    return fma(values[0], weight, sums[0]), fma(values[1], weight, sums[1]) if wide else sums[1]


@inline
def _tile(left: Array, row: int, panel: Array, terms: Array, first: int, last: int, wide: bool) -> Any:
    end = left.shape[0] - 1
    a, b, c = left[row], left[min(row + 1, end)], left[min(row + 2, end)]
    d, e, f = left[min(row + 3, end)], left[min(row + 4, end)], left[min(row + 5, end)]
    zero = load_where(panel, 0, lane_numbers() < 0)
    p = q = r = s = t = u = (zero, zero)
    for term in range(first, last):
        k = np.uint64(terms[np.uint64(term)])
        values = load(panel, k * np.uint64(_COLUMNS)), load(panel, k * np.uint64(_COLUMNS) + np.uint64(WIDTH))
        p, q, r = _add(p, a[k], values, wide), _add(q, b[k], values, wide), _add(r, c[k], values, wide)
        s, t, u = _add(s, d[k], values, wide), _add(t, e[k], values, wide), _add(u, f[k], values, wide)
    return p, q, r, s, t, u


@inline
def _put(out: Array, at: int, sums: Pair, masks: Pair, wanted: bool) -> None:
    if wanted:
        store_where(out, at, sums[0], masks[0])
        store_where(out, at + WIDTH, sums[1], masks[1])


@kernel
def _multiply(
    left: Array,
    right: Array,
    out: Array,
    columns: int,
    starts: Array,
    terms: Array,
    by_column: bool,
    panel: Array,
) -> None:
    """out[batch] = left @ right[batch], both flat; tile t sums over terms[starts[t] : starts[t + 1]]."""
    rows, depth = left.shape
    for batch in range(out.size // (rows * columns)):
        for column in range(0, columns, _COLUMNS):
            masks = lane_numbers() < columns - column, lane_numbers() < columns - column - WIDTH
            tile = column // _COLUMNS
            for term in range(starts[tile] if by_column else 0, starts[tile + 1] if by_column else depth):
                k = terms[term] if by_column else term
                at = (batch * depth + k) * columns + column
                store(panel, k * _COLUMNS, load_where(right, at, masks[0]))
                store(panel, k * _COLUMNS + WIDTH, load_where(right, at + WIDTH, masks[1]))
            for row in range(0, rows, _ROWS):
                tile = column // _COLUMNS if by_column else row // _ROWS
                if columns - column > WIDTH:
                    sums = _tile(left, row, panel, terms, starts[tile], starts[tile + 1], True)
                else:
                    sums = _tile(left, row, panel, terms, starts[tile], starts[tile + 1], False)
                at = (batch * rows + row) * columns + column
                _put(out, at, sums[0], masks, True)
                _put(out, at + columns, sums[1], masks, row + 1 < rows)
                _put(out, at + 2 * columns, sums[2], masks, row + 2 < rows)
                _put(out, at + 3 * columns, sums[3], masks, row + 3 < rows)
                _put(out, at + 4 * columns, sums[4], masks, row + 4 < rows)
                _put(out, at + 5 * columns, sums[5], masks, row + 5 < rows)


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

    def _terms(self, height: int) -> tuple[Array, Array]:
        rows, depth = self.matrix.shape
        starts = np.zeros(-(-rows // height) + 1, np.int32)
        terms = np.empty(len(starts) * depth, np.int32)
        _list_terms(self.matrix != 0, height, starts, terms, np.empty(depth, np.bool_))
        return starts, terms

    @functools.cached_property
    def _from_left(self) -> tuple[Array, Array]:
        return self._terms(_ROWS)

    @functools.cached_property
    def _from_right(self) -> tuple[Array, Array, Array]:
        return self.matrix.T.flatten(), *self._terms(_COLUMNS)

    def apply(self, tensor: Array, axis: int, workers: int = 1) -> Array:
        """Return the tensor with each fibre v along `axis` replaced by matrix @ v.

        >>> Operator(np.array([[1.0, 1.0]])).apply(np.array([[1.0, 2.0], [3.0, 4.0]]), axis=0)
        array([[4., 6.]])
        """
        (rows, depth), dtype = self.matrix.shape, self.matrix.dtype
        if tensor.shape[axis] != depth:
            raise ValueError(f"axis {axis} has length {tensor.shape[axis]}, and the matrix {depth} columns")
        shape = (*tensor.shape[:axis], rows, *tensor.shape[axis + 1 :])
        if tensor.size == 0 or rows == 0:
            return np.zeros(shape, dtype)
        flat = np.require(tensor, dtype, ("C", "W")).reshape(-1)
        out, panel = aligned(math.prod(shape), dtype), aligned(depth * _COLUMNS, dtype)
        if (trailing := math.prod(shape[axis + 1 :])) > 1:
            _multiply(self.matrix, flat, out, trailing, *self._from_left, False, panel)
        else:
            transposed, starts, terms = self._from_right
            _multiply(flat.reshape(-1, depth), transposed, out, rows, starts, terms, True, panel)
        return out.reshape(shape)


def product(matrix: Array, tensor: Array, axis: int = 0) -> Array:
    """Apply a matrix once; for two matrices that is matrix @ tensor."""
    return Operator(matrix).apply(tensor, axis)
