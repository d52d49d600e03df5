"""Quick guesses at what coefficients cost, for the encoder's choices."""

import math

import numpy as np
from numpy import float32

from tcompress.codec.settings import Array
from tcompress.compiled.jit import kernel
from tcompress.compiled.lanes import WIDTH, fma, lane_numbers, lesser, load_where, total, where
from tcompress.compiled.rough import rough_log2


@kernel
def _sums(values: Array, scale: float) -> tuple[float, float, float]:
    cost = bits = error = 0.0
    for at in range(0, values.size, WIDTH):
        size = load_where(values, at, lane_numbers() < values.size - at) * scale
        square = lesser(size * size, 1e18)
        cost += total(rough_log2(fma(square, 12, 1)))
        bits += total(rough_log2(fma(square * square, 300, 1)))
        error += total(where(square < 0.3, square, 1 / 12))
    return cost / 2, bits / 4, error


def _measure(values: Array, step: float) -> tuple[float, float, float]:
    return _sums(np.ascontiguousarray(values, float32).reshape(-1), 1 / step)


def cost(coefficients: Array, step: float) -> float:
    """Return bits, with the error that quantising leaves counted at its price in bits."""
    return _measure(coefficients, step)[0]


def bits_and_error(coefficients: Array, step: float) -> tuple[float, float]:
    """Return the bits of the quantised coefficients, and their summed squared error."""
    _, bits, error = _measure(coefficients, step)
    return bits, error * step * step


def stride(size: int, samples: int) -> int:
    """Return a stride that takes up to so many items, and shares no factor with the size."""
    step = -(-size // samples)
    while math.gcd(step, size) > 1:
        step += 1
    return step


def spread(length: int, count: int) -> Array:
    """Return so many evenly spread indices below `length`."""
    return (2 * np.arange(count) + 1) * length // (2 * count)


def sides_within(shape: tuple[int, ...], cells: float) -> list[int]:
    """Return the sides of the most nearly cubic box of about so many cells that fits in the shape.

    >>> sides_within((4, 500, 500), 1600)
    [4, 20, 20]
    """
    sides = list(shape)
    for number, axis in enumerate(sorted(range(len(shape)), key=shape.__getitem__)):
        sides[axis] = max(1, min(shape[axis], round(cells ** (1 / (len(shape) - number)))))
        cells /= sides[axis]
    return sides


def coarse_grid(shape: tuple[int, ...], cells: int) -> tuple[Array, ...]:
    """Return indices along each axis, few along the first, whose product has about so many cells."""
    first = min(shape[0], 6 if math.prod(shape[1:]) * 6 >= cells else -(-cells // math.prod(shape[1:])))
    return tuple(map(spread, shape, (first, *sides_within(shape[1:], cells / first))))
