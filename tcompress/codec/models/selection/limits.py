"""Which models are worth their time, going by the screening. The limits were found on a range of fields."""

import math
from dataclasses import dataclass

from tcompress.codec.entropy.sweep import coded_shape
from tcompress.codec.models.base import Field
from tcompress.codec.models.selection.screening import Estimate
from tcompress.spec.options import Effort

SHORT = 6  # an axis below this length hardly counts
_NEXT_TO_NOTHING, _HIGH_RATE, _VERY_HIGH_RATE = 0.05, 0.7, 2.5  # bits a value
_AMPLE = 2.5  # a saving in bits a value that pays for any corrections


@dataclass(frozen=True)
class Limits:
    field: Field
    estimate: Estimate
    effort: Effort

    @property
    def _axes(self) -> int:
        return sum(length >= SHORT for length in self.field.values.shape)

    @property
    def _is_exact(self) -> bool:
        return self.field.step == 1

    @property
    def favour_tucker(self) -> bool:
        """Whether Tucker may win."""
        (ratio, guess), is_best = self.estimate, self.effort == "best"
        # With few axes the predictor has few neighbours to average its rounding over, and boxes tell little.
        is_near = self._axes == 1 or ratio < (0.85 if self._is_exact and not is_best else 1.1)
        if self._axes <= 2 and guess < (2 if is_near else 0.4):
            return True
        # Boxes that hold next to nothing have missed whatever the field holds.
        if guess < _NEXT_TO_NOTHING:
            return True
        if (1 - ratio) * guess > _AMPLE:
            return True
        if self.field.rms < math.inf and not self._is_exact:
            return ratio < (1.12 if is_best else 1.0)
        # Keeping every single value in bounds costs a transform about a third more, or more again if they must
        # be exact, and the predictor nothing.
        if is_best:
            return ratio < (0.8 if self._is_exact else 0.87)
        if self._axes == 3 and guess > _HIGH_RATE:
            return ratio < (0.55 if guess > _VERY_HIGH_RATE else 0.63)
        return ratio < (0.62 if self._is_exact else 0.75)

    @property
    def favour_network(self) -> bool:
        """Where a transform finds nothing that the linear prediction missed, the network finds little either."""
        ratio, guess = self.estimate
        limit = 1.0 if len(coded_shape(self.field.values.shape)) <= 2 else 0.92
        return self.effort == "best" or self.field.warped or ratio < limit or guess < 0.75

    @property
    def hopeless_bits(self) -> float:
        """Tucker gives up if it estimates more bits a value. That leaves out signs, and for exact values flips."""
        guess = self.estimate.predictor_bits
        if self.effort == "best" or self.field.rms < math.inf or guess < _NEXT_TO_NOTHING:
            return guess * 1.35
        if self._axes <= 2:
            return guess * (0.78 if guess > 1 or self._is_exact else 1.3)
        return max(guess * (0.55 if self._is_exact else 0.7 if guess > _HIGH_RATE else 1.0), guess - _AMPLE)

    @property
    def winning_bits(self) -> float:
        """Below so many bits a value, the predictor need not be tried."""
        ratio, guess = self.estimate
        # The guess takes the size of each miss as known, which flatters the predictor most where misses are few.
        likely = guess + 0.2 * min(guess, 1) ** 0.5
        if self.effort == "best":
            return likely * 0.6
        # On a smooth field at a high rate, the predictor gains much from the taps that the guess lacks.
        if ratio < 0.55 and guess > 2 and self.field.rms == math.inf:
            return likely * (0.75 if self._is_exact else 0.58)
        # Exact values decode twice as fast from Tucker, which is worth a little of their size.
        return likely * (1.1 if self._is_exact and ratio < 0.7 else 0.8)
