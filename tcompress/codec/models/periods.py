"""Finding an axis along which a field nearly repeats, as with the seasons, a crystal or a row of blades.

Folded into repeats and places within one, such an axis has far lower ranks, and each cell has a further near neighbour.
"""

from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.models.base import Field
from tcompress.spec.options import Effort

_FIBRES, _MOST_CELLS_ALONG = 8, 4096
_SHORTEST, _FEWEST_REPEATS = 4, 8


class _Demands(NamedTuple):
    fewest_cells: int  # on fewer, or on a shorter axis, looking costs more than it is likely to save
    shortest_axis: int
    mismatch: float  # the most by which differences along the axis may change over a period, as a share of their energy


# The best effort encodes both ways, and so can afford to be wrong.
_USUAL, _THOROUGH = _Demands(1 << 17, 96, 0.1), _Demands(1 << 12, 48, 0.35)


class Period(NamedTuple):
    axis: int
    length: int


def period_of(field: Field, effort: Effort) -> Period | None:
    """Return the period of the axis that repeats best, or None if none does."""
    shape, demands = field.values.shape, _THOROUGH if effort == "best" else _USUAL
    if field.values.size < demands.fewest_cells or len(shape) < 2 or field.coords is not None:
        return None
    axes = [axis for axis, length in enumerate(shape) if length >= demands.shortest_axis]
    mismatch, length, axis = min(((*_best_period(field.values, axis), axis) for axis in axes), default=(1, 0, 0))
    return Period(axis, length) if mismatch <= demands.mismatch else None


def _best_period(values: Array, axis: int) -> tuple[float, int]:
    """Return the least mismatch of any lag, and the shortest lag that comes near it."""
    moved = np.moveaxis(values, axis, -1)[..., :_MOST_CELLS_ALONG]
    spread = (np.arange(1, _FIBRES + 1) * 0.618034 % 1 * moved[..., 0].size).astype(int)
    steps = np.diff(moved[np.unravel_index(spread, moved.shape[:-1])].clip(0).astype(np.float64))
    count = steps.shape[1]
    lags = np.arange(1, (count + 1) // _FEWEST_REPEATS + 1)
    products = np.fft.irfft((np.abs(np.fft.rfft(steps, 2 * (count + 1))) ** 2).sum(axis=0))[lags]
    running = np.cumsum((steps**2).sum(axis=0))
    mismatch = 1 - 2 * products / (running[count - 1 - lags] + running[-1] - running[lags - 1] + 1e-9)
    # A smooth field matches itself at any short lag. A period comes after a lag at which it does not.
    mismatch[(np.maximum.accumulate(mismatch) < 1) | (lags < _SHORTEST)] = 1
    least = max(float(mismatch.min()), 1e-9)
    return least, int(lags[np.argmax(mismatch <= 2 * least)])
