"""The few lowest and highest distinct values of an array, in one vectorised pass.

Floats are compared as integers, because LLVM vectorises an integer minimum without fast-math:
flipping all but the sign bit of a negative float gives a key that sorts as the float does.
"""

import math
from functools import lru_cache

import numpy as np

from tcompress.base.arrays import Array
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import WIDTH, full, greater, highest, lesser, load, lowest, reinterpret

BLOCK = 1024


def extremes(values: Array, low: float, high: float, depth: int) -> list[float]:
    """Return the `depth` lowest and highest of flat float32 or float64 values in [low, high]. Zero may count twice."""
    return _search(values, low, high, depth)[0]


def ends(values: Array) -> tuple[float, float, tuple[int, ...]]:
    """Return the least and the greatest finite value, and an early flat place of each; or else two NaN and no places.

    >>> ends(np.array([3.0, np.inf, -1.0, 4.0, -1.0]))
    (-1.0, 4.0, (2, 3))
    """
    found, spans = _search(flat := values.reshape(-1), -math.inf, math.inf, 1)
    if not found:
        return math.nan, math.nan, ()
    starts = BLOCK * int(spans[:, 0].argmin()), BLOCK * int(spans[:, 1].argmax())
    places = (at + int((flat[at : at + BLOCK] == end).argmax()) for at, end in zip(starts, found))
    return found[0], found[1], tuple(places)


def _search(values: Array, low: float, high: float, depth: int) -> tuple[list[float], Array]:
    """Return the extremes, and the keys of each block's least and greatest value among those not taken before."""
    window = _window(values.dtype, low, high)
    values = values.view()
    values.flags.writeable = False  # numba would compile once more for writable arrays
    found = np.empty(2 * depth, window.dtype)
    spans = np.empty(((values.size + BLOCK - 1) // BLOCK, 2), window.dtype)
    size = _peel(values, values.view(window.dtype), window, spans, found)
    return found[:size].view(values.dtype).tolist(), spans


@lru_cache(maxsize=64)
def _window(dtype: np.dtype, low: float, high: float) -> Array:
    """Return the bits of the least and the greatest finite value allowed, and the mask below the sign."""
    largest = float(np.finfo(dtype).max)
    ends = np.clip([low or -0.0, high or 0.0], -largest, largest).astype(dtype).view(f"i{dtype.itemsize}")
    return np.array([*ends, np.iinfo(ends.dtype).max], ends.dtype)


@inline
def _flip(bits: int, mask: int) -> int:
    """Turn a float's bits into its key, or a key back into bits."""
    return type(mask)(bits ^ mask) if bits < 0 else bits


@inline
def _span(bits: Array, low: int, high: int, mask: int) -> tuple[int, int]:
    """Return the least and the greatest key in [low, high]; the first is `mask` if there is none."""
    top, bottom = mask, type(mask)(~mask)
    least, greatest = top, bottom
    for i in range(bits.size):
        key = _flip(bits[i], mask)
        inside = (key >= low) & (key <= high)
        least = min(least, key if inside else top)
        greatest = max(greatest, key if inside else bottom)
    return least, greatest


@inline
def _plain_span(values: Array, bits: Array, start: int, mask: int) -> tuple[int, int]:
    """Return the keys of a whole block's least and greatest value that is not NaN. The two zeros are not told apart."""
    least = other_least = full(np.inf, values.dtype)
    greatest = other_greatest = full(-np.inf, values.dtype)
    for at in range(start, start + BLOCK, 2 * WIDTH):
        first, second = load(values, at), load(values, at + WIDTH)
        least, other_least = lesser(first, least), lesser(second, other_least)
        greatest, other_greatest = greater(first, greatest), greater(second, other_greatest)
    low, high = lowest(lesser(least, other_least)), highest(greater(greatest, other_greatest))
    low_bits, high_bits = (
        reinterpret(full(low, values.dtype), bits.dtype),
        reinterpret(full(high, values.dtype), bits.dtype),
    )
    return _flip(lowest(low_bits), mask), _flip(lowest(high_bits), mask)


@kernel
def _peel(values: Array, bits: Array, window: Array, spans: Array, found: Array) -> int:
    """Take off the least and the greatest in turns; only the blocks that held them are read again."""
    mask = window[2]
    low, high = _flip(window[0], mask), _flip(window[1], mask)
    for turn in range(found.size // 2):
        least, greatest = mask, type(mask)(~mask)
        for block in range(len(spans)):
            if turn == 0 or spans[block, 0] < low or spans[block, 1] > high:
                is_plain = turn == 0 and (block + 1) * BLOCK <= bits.size
                span = _plain_span(values, bits, block * BLOCK, mask) if is_plain else (low, high)
                if not (is_plain and low <= span[0] <= span[1] <= high):
                    span = _span(bits[block * BLOCK : (block + 1) * BLOCK], low, high, mask)
                spans[block, 0], spans[block, 1] = span
            least, greatest = min(least, spans[block, 0]), max(greatest, spans[block, 1])
        if least > greatest:
            return 2 * turn
        found[2 * turn], found[2 * turn + 1] = _flip(least, mask), _flip(greatest, mask)
        low, high = type(mask)(least + 1), type(mask)(greatest - 1)
    return found.size
