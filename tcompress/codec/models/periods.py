"""Finding an axis along which a field nearly repeats, as that of a crystal or of a row of blades does.

Folded into repeats and places within one, such an axis gives a train far lower ranks.
"""

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.models.base import Field
from tcompress.codec.models.tucker.factors import LONGEST
from tcompress.tensors.decompositions.folding import Folding

_FEWEST_CELLS, _SHORTEST_AXIS = 1 << 17, 96  # below either, looking costs more than it is likely to save
_FIBRES, _MOST_CELLS_ALONG = 8, 4096
_SHORTEST, _FEWEST_REPEATS = 4, 8
# The most by which differences along the axis may change over a period, as a share of their energy.
_MISMATCH = 0.1


def periodic_folding(field: Field) -> Folding | None:
    """Return the folding of the axis that repeats best, or None if none does."""
    shape = field.values.shape
    if field.values.size < _FEWEST_CELLS or len(shape) < 2 or field.holes:
        return None
    axes = [axis for axis, length in enumerate(shape) if length >= _SHORTEST_AXIS]
    mismatch, period, folded = min(((*_best_period(field.values, axis), axis) for axis in axes), default=(1, 0, 0))
    if mismatch > _MISMATCH:
        return None
    digits = tuple((-(-length // period), period) if axis == folded else (length,) for axis, length in enumerate(shape))
    folding = Folding(shape, digits, tuple(range(len(shape) + 1)))
    return folding if max(folding.sites) <= LONGEST else None


def _best_period(values: Array, axis: int) -> tuple[float, int]:
    """Return the least mismatch of any lag, and the shortest lag that comes near it."""
    moved = np.moveaxis(values, axis, -1)[..., :_MOST_CELLS_ALONG]
    spread = (np.arange(1, _FIBRES + 1) * 0.618034 % 1 * moved[..., 0].size).astype(int)
    steps = np.diff(moved[np.unravel_index(spread, moved.shape[:-1])].astype(np.float64))
    count = steps.shape[1]
    lags = np.arange(1, (count + 1) // _FEWEST_REPEATS + 1)
    products = np.fft.irfft((np.abs(np.fft.rfft(steps, 2 * (count + 1))) ** 2).sum(axis=0))[lags]
    running = np.cumsum((steps**2).sum(axis=0))
    mismatch = 1 - 2 * products / (running[count - 1 - lags] + running[-1] - running[lags - 1] + 1e-9)
    # A smooth field matches itself at any short lag. A period comes after a lag at which it does not.
    mismatch[(np.maximum.accumulate(mismatch) < 1) | (lags < _SHORTEST)] = 1
    least = max(float(mismatch.min()), 1e-9)
    return least, int(lags[np.argmax(mismatch <= 2 * least)])
