"""Quick estimates of the bits that coefficients take, and ways to draw samples, for the encoder's choices."""

import functools
import math

import numpy as np
from numpy import float32

from tcompress.base.arrays import Array
from tcompress.compiled.jit import kernel
from tcompress.compiled.lanes import WIDTH, convert, fma, full, lane_numbers, lesser, load_where, total, where
from tcompress.compiled.rough import rough_log2


@kernel
def _cost(values: Array, weights: Array, scale: float) -> float:
    sums = full(0, np.float64)
    for row in values:
        for at in range(0, row.size, WIDTH):
            inside = lane_numbers() < row.size - at
            size = load_where(row, at, inside) * scale
            bits = rough_log2(fma(lesser(size * size, 1e30), 12, 1)) * load_where(weights, at, inside)
            sums += convert(bits, np.float64)
    return total(sums) / 2


def cost(coefficients: Array, step: float, weights: Array | None = None) -> float:
    """Return a matrix's bits, with the error that quantising leaves counted at its price in bits.

    `weights` says how many times each column counts.
    """
    weights = np.ones(coefficients.shape[1], float32) if weights is None else weights
    return _cost(np.ascontiguousarray(coefficients, float32), weights, 1 / step)


@kernel
def _bits_and_error(values: Array, scale: float) -> tuple[float, float]:
    bits = error = full(0, float32)
    for at in range(0, values.size, WIDTH):
        size = load_where(values, at, lane_numbers() < values.size - at) * scale
        square = lesser(size * size, 1e17)
        bits += rough_log2(fma(square * square, 300, 1))
        error += where(square < 0.3, square, 1 / 12)
    return total(bits) / 4, total(error)


def bits_and_error(sample: Array, step: float) -> tuple[float, float]:
    """Return the bits of a sample of quantised coefficients, and their summed squared error."""
    bits, error = _bits_and_error(np.ascontiguousarray(sample, float32).reshape(-1), 1 / step)
    return bits, error * step * step


def stride(size: int, samples: int) -> int:
    """Return a stride that takes at most `samples` of `size` items, and shares no factor with `size`."""
    step = -(-size // samples)
    while math.gcd(step, size) > 1:
        step += 1
    return step


def spread(length: int, count: int) -> Array:
    """Return `count` evenly spread indices below `length`."""
    return (2 * np.arange(count) + 1) * length // (2 * count)


@functools.lru_cache(maxsize=32)
def even_points(axes: int, count: int) -> Array:
    """Return points[axis, point] that fill the unit box evenly, by a recurrence with irrational strides."""
    root = 2.0
    for _ in range(40):
        root = (1 + root) ** (1 / max(axes, 2))
    points = np.outer([1 / count, *root ** -np.arange(1.0, axes)], np.arange(count) + 0.5)[:axes]
    return (points - np.floor(points)).astype(float32).clip(0, 1 - 2.0**-20)


def sides_within(shape: tuple[int, ...], cells: float) -> list[int]:
    """Return the sides of the most nearly cubic box of about `cells` cells that fits in the shape.

    >>> sides_within((4, 500, 500), 1600)
    [4, 20, 20]
    """
    sides = list(shape)
    for number, axis in enumerate(sorted(range(len(shape)), key=shape.__getitem__)):
        sides[axis] = max(1, min(shape[axis], round(cells ** (1 / (len(shape) - number)))))
        cells /= sides[axis]
    return sides


def coarse_grid(shape: tuple[int, ...], cells: int) -> tuple[Array, ...]:
    """Return indices along each axis, few along the first, that select about `cells` cells."""
    first = min(shape[0], 6 if math.prod(shape[1:]) * 6 >= cells else -(-cells // math.prod(shape[1:])))
    return tuple(map(spread, shape, (first, *sides_within(shape[1:], cells / first))))
