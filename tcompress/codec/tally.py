"""One vectorised pass that counts an array's values and zeros, sums their squares, and can blank its holes."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import float64

from tcompress.base.arrays import Array
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    convert,
    count,
    full,
    greater,
    lane_numbers,
    load_where,
    store_where,
    total,
    where,
)
from tcompress.spec.missing import Missing


class Tally(NamedTuple):
    """Of the values that are not missing."""

    present: int
    zeros: int
    squares: float  # the sum of ((value − origin) · scale)²


@inline
def _present(values: Array, at: int, inside: Vector, rule: Array, blanked: Array) -> Vector:
    """Return a vector of the values, with NaN in the holes and in the lanes that are not `inside`."""
    value = load_where(values, at, inside)
    valid = inside & (value >= rule[0]) & (value <= rule[1])
    value = where(valid, value, np.nan)
    for marker in range(2, rule.size):
        value = where(value == rule[marker], np.nan, value)
    if blanked.size:
        store_where(blanked, at, value, inside)
    return value


@kernel
def _tally(values: Array, rule: Array, origin: float, scale: float, blanked: Array) -> tuple[int, int, float]:
    present, zeros, squares = 0, 0, full(0, float64)
    for at in range(0, values.size, WIDTH):
        if at + WIDTH <= values.size:
            value = _present(values, at, lane_numbers() >= 0, rule, blanked)
        else:
            value = _present(values, at, lane_numbers() < values.size - at, rule, blanked)
        present += count(value <= np.inf)
        zeros += count(value == 0)
        if scale:
            scaled = (convert(value, float64) - origin) * scale
            squares += greater(scaled * scaled, 0)
    return present, zeros, total(squares)


@lru_cache(maxsize=64)
def _rule(missing: Missing, dtype: np.dtype) -> Array:
    """Return the least and the greatest valid value, and then the markers, as `Missing.mask` compares them."""
    largest = float(np.finfo(dtype).max)
    with np.errstate(over="ignore"):
        return np.array([max(missing.valid_min, -largest), min(missing.valid_max, largest), *missing.values], dtype)


def tally(
    values: Array, missing: Missing, origin: float = 0.0, scale: float = 0.0, blanked: Array | None = None
) -> Tally:
    """Tally flat float32 or float64 values. If `blanked` is given, copy them to it with NaN in the holes.

    >>> tally(np.array([3.0, 0.0, -9.0, np.inf, 4.0]), Missing((-9.0,)), scale=1.0)
    Tally(present=3, zeros=1, squares=25.0)
    """
    values = values.view()
    values.flags.writeable = False  # numba would compile once more for writable arrays
    blanked = np.empty(0, values.dtype) if blanked is None else blanked
    return Tally(*_tally(values, _rule(missing, values.dtype), float(origin), float(scale), blanked))
