"""Sharing a limit on the root-mean-square error among the parts of an array.

The total is smallest where every part has the same quantiser step, since a bit then buys the same
fall in error everywhere. A part that is mostly below that step makes less error than its share, and
leaves the rest to the others.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.models import boxes, rates

_STEPS = math.sqrt(12) * 2 ** np.arange(0, 8, 0.5)  # in units of the limit
# The least squared error that is assumed of a part, since its samples may have missed its detail.
_LEAST_SQUARE = 0.05


class Demand(NamedTuple):
    """A part's number of values, and its mean squared error at each of the steps, in units of the limit."""

    values: int
    squares: Array


def demand(values: Array, rms: float, is_present: Callable[[Array], Array] = np.isfinite) -> Demand:
    """Estimate, from sampled boxes, the error that a part would have at each quantiser step."""
    present = is_present(values)
    count, stride = int(np.count_nonzero(present)), rates.stride(values.size, 1 << 16)
    sample = values.reshape(-1)[::stride][present.reshape(-1)[::stride]]
    if not sample.size or sample.min() == sample.max():
        sample = values[present]
    if not count or sample.min() == sample.max():
        return Demand(count, np.zeros(len(_STEPS)))
    with np.errstate(all="ignore"):
        variance = float(np.var(sample / rms, dtype=float))
        sampled = np.nan_to_num(boxes.sample(values, is_present)[0] / rms).clip(-1e15, 1e15)
    coefficients = boxes.decorrelated(sampled)
    squares = np.array([rates.bits_and_error(coefficients, step)[1] for step in _STEPS]) / sampled.size
    return Demand(count, np.fmin(np.maximum(np.maximum.accumulate(squares), _LEAST_SQUARE), variance + 1e-3))


def shares(demands: Sequence[Demand], rms: float) -> list[float]:
    """Return a limit for each part; together they keep `rms`. A constant part gets 0, and so must be exact.

    >>> busy, constant = Demand(10, _STEPS**2 / 12), Demand(30, 0 * _STEPS)
    >>> [round(share, 6) for share in shares([busy, constant], 1.0)]
    [2.0, 0.0]
    """
    counts, squares = np.array([part.values for part in demands], float), np.stack([part.squares for part in demands])
    totals = counts @ squares
    if not totals[-1]:
        return [rms] * len(demands)
    place = np.interp(counts.sum(), totals, np.arange(len(_STEPS)))
    chosen = np.array([np.interp(place, np.arange(len(_STEPS)), row) for row in squares])
    return (np.sqrt(chosen * (counts.sum() / (counts @ chosen))) * (1 - 1e-12) * rms).tolist()
