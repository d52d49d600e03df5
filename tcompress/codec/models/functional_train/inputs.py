"""The polynomials of one input. They follow from the nodes' coordinates, and so take no bytes."""

from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.tensors.fitting import polynomials

# After so many square roots, a positive number is its logarithm but for scale and offset, to five digits. Unlike a
# logarithm, a square root has the same bits on every machine.
LOGARITHM = 16
_QUANTILES = 1024


def quantiles(column: Array) -> Array:
    """Return evenly spread order statistics of the finite coordinates, from the least to the greatest, or one 0."""
    known = np.sort(column[np.isfinite(column)])
    count = min(len(known), _QUANTILES)
    return known[np.arange(count) * (len(known) - 1) // max(count - 1, 1)] if count else np.zeros(1)


class Scale(NamedTuple):
    """The map from an input's range to the interval from 0 to 1, after some square roots."""

    low: float
    high: float
    roots: int

    def __call__(self, x: Array) -> Array:
        """Whatever lies outside the range counts as its nearer end, and NaN as its lower one."""
        rooted = np.append(np.fmin(np.fmax(x, self.low), self.high), (self.low, self.high))
        for _ in range(self.roots):
            np.sqrt(rooted, out=rooted)
        rooted /= 2  # so that no difference overflows
        return (rooted[:-2] - rooted[-2]) / ((rooted[-1] - rooted[-2]) or 1.0)


class Polynomials(NamedTuple):
    """The polynomials that are orthonormal over an input's quantiles, once those are scaled."""

    scale: Scale
    centres: Array
    norms: Array

    @staticmethod
    def of(quantiles: Array, roots: int, width: int) -> "Polynomials":
        scale = Scale(quantiles[0], quantiles[-1], roots)
        return Polynomials(scale, *polynomials.recurrence(scale(quantiles), width - 1))

    def first(self, width: int) -> "Polynomials":
        return Polynomials(self.scale, self.centres[: width - 1], self.norms[: width - 1])

    def __call__(self, x: Array) -> Array:
        """Return [degree, point] values."""
        return polynomials.evaluate(self.scale(x), self.centres, self.norms)
