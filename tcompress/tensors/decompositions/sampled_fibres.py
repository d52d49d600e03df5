"""The statistics of one mode of a tensor, from sampled fibres."""

import math

import numpy as np

from tcompress.compiled.jit import kernel
from tcompress.compiled.lanes import WIDTH, fma, full, lane_numbers, load_where, store_where, total
from tcompress.tensors.product import Array

_STRIP = 2048


@kernel
def _add_squared_steps(flat: Array, outer: int, length: int, inner: int, sums: Array) -> None:
    """Add up, for each fibre of an (outer, length, inner) tensor, the squares of some of its differences."""
    gap = 1 + length // 12
    for block in range(outer):
        if inner == 1:
            squares = full(0, flat.dtype)
            for at in range(block * length, (block + 1) * length - 1, WIDTH):
                inside = lane_numbers() < (block + 1) * length - 1 - at
                step = load_where(flat, at + 1, inside) - load_where(flat, at, inside)
                squares = fma(step, step, squares)
            sums[block] = total(squares)
            continue
        for strip in range(0, inner, _STRIP):
            for row in range(block * length + gap, (block + 1) * length, gap):
                for at in range(strip, min(strip + _STRIP, inner), WIDTH):
                    inside = lane_numbers() < inner - at
                    step = load_where(flat, row * inner + at, inside) - load_where(
                        flat, (row - gap) * inner + at, inside
                    )
                    store_where(
                        sums, block * inner + at, fma(step, step, load_where(sums, block * inner + at, inside)), inside
                    )


@kernel
def _draw(chances: Array, mark: float, drawn: Array) -> int:
    """Systematic sampling: take an item each time the running sum of the chances passes a whole number."""
    found = 0
    for item in range(chances.size):
        mark += chances[item]
        if mark >= 1 and found < drawn.size:
            drawn[found], found, mark = item, found + 1, mark - 1
    return found


def around(tensor: Array, axis: int) -> Array:
    """View a tensor as [outer, axis, inner], so that fibre number i is [i // inner, :, i % inner]."""
    return tensor.reshape(math.prod(tensor.shape[:axis]), tensor.shape[axis], -1)


def sampled_fibres(tensor: Array, axis: int, wanted: int, seed: int = 0) -> Array:
    """Return a float64 matrix F of about `wanted` fibres as rows, with F.T @ F near the mode's Gram matrix.

    A fibre is drawn with a chance that grows with how much it varies, so that small features are not
    missed, and is scaled to make up for that.

    >>> sampled_fibres(np.arange(6.0).reshape(2, 3), axis=0, wanted=9)
    array([[0., 3.],
           [1., 4.],
           [2., 5.]])
    """
    stack = around(tensor, axis)
    count = len(stack) * stack.shape[2]
    if count <= wanted:
        return stack.transpose(0, 2, 1).astype(np.float64, order="C").reshape(count, -1)
    lengths = np.zeros(count, stack.dtype)
    _add_squared_steps(stack.reshape(-1), *stack.shape, lengths)
    lengths = np.sqrt(lengths, out=lengths)
    lengths += lengths.mean() / 8 + 1e-20
    chances = np.minimum(lengths * (wanted / float(lengths.sum())), 1)
    drawn = np.empty(wanted + 2, np.intp)
    drawn = drawn[: _draw(chances, np.random.default_rng(seed).random(), drawn)]
    outer, inner = np.divmod(drawn, stack.shape[2])
    return stack[outer, :, inner] / np.sqrt(chances[drawn], dtype=np.float64)[:, None]


def principal_directions(fibres: Array, most: int, sharpen: bool = False, seed: int = 0) -> tuple[Array, Array]:
    """Return up to `most` leading eigenvalues of fibres.T @ fibres, descending, and their vectors as columns.

    Where both sides are longer than `most`, a randomized range finder narrows them first; its last
    few directions are then rough. Under noise so are all, unless `sharpen` adds a power iteration.

    >>> energies, _ = principal_directions(np.diag([1.0, 3.0]), most=2)
    >>> energies
    array([9., 1.])
    """
    count, length = fibres.shape
    if length <= 1.5 * min(most, count):
        energies, directions = np.linalg.eigh(fibres.T @ fibres)
        return np.maximum(energies[::-1][:most], 0), directions[:, ::-1][:, :most]
    if count > most:
        span = np.linalg.qr(fibres.T @ np.random.default_rng(seed).standard_normal((count, most)))[0]
        if sharpen:
            span = np.linalg.qr(fibres.T @ (fibres @ span))[0]
    else:
        span = np.linalg.qr(fibres.T)[0]
    energies, directions = principal_directions(fibres @ span, span.shape[1])
    return energies, span @ directions
