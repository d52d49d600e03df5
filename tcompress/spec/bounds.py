"""The error bounds that users name, and the tolerance that keeps them."""

import math
import sys
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from tcompress.errors import InputError
from tcompress.spec.packing import Packing
from tcompress.spec.survey import Survey
from tcompress.spec.tolerance import LOSSLESS, Tolerance

LIMITS = ("abs_error", "range_error", "pointwise_rel_error", "rms_error", "psnr", "l2_error")
# A derived limit is cut by this, so that it holds in whichever order a check rounds its sums.
MARGIN = 1 - 2.0**-30


@dataclass(frozen=True)
class Bounds:
    """What a user asks of one variable. At least one bound is named, and all that are named hold.

    >>> print(Bounds(abs_error=0.01, psnr=60))
    abs_error=0.01, psnr=60
    """

    abs_error: float | None = None
    range_error: float | None = None
    range_per: int | str | None = None
    pointwise_rel_error: float | None = None
    floor: float | None = None
    rms_error: float | None = None
    psnr: float | None = None
    l2_error: float | None = None
    lossless: bool = False

    def __post_init__(self) -> None:
        for name in (*LIMITS, "floor"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, _checked_limit(name, getattr(self, name)))
        if self.lossless not in (True, False):
            raise InputError(f"lossless must be True or False, not {self.lossless!r}")
        object.__setattr__(self, "lossless", bool(self.lossless))
        if self.range_per is not None and not isinstance(self.range_per, str):
            if not isinstance(self.range_per, Integral) or isinstance(self.range_per, bool):
                raise InputError(f"range_per must be an axis or a dimension's name, not {self.range_per!r}")
            object.__setattr__(self, "range_per", int(self.range_per))
        for option, bound in (("range_per", "range_error"), ("floor", "pointwise_rel_error")):
            if getattr(self, option) is not None and getattr(self, bound) is None:
                raise InputError(f"{option} needs {bound}")
        if not self.as_dict():
            raise InputError(f"no bound is assumed: name one of {', '.join(LIMITS)}, or lossless=True")

    def as_dict(self) -> dict[str, Any]:
        """Return the keywords that were given."""
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in given.items() if value is not None and value is not False}

    def __str__(self) -> str:
        if self.lossless:
            return "lossless"
        return ", ".join(f"{name}={value}".removesuffix(".0") for name, value in self.as_dict().items())

    def level_axis(self, rank: int, dims: tuple[str, ...] | None = None) -> int | None:
        """Return the axis that `range_per` names, counted from the front."""
        axis = self.range_per
        if isinstance(axis, str):
            if axis not in (dims or ()):
                raise InputError(f"range_per={axis!r} is not one of the dimensions {dims or ()}")
            return (dims or ()).index(axis)
        if axis is not None and not -rank <= axis < rank:
            raise InputError(f"range_per={axis} is not an axis of an array of rank {rank}")
        return None if axis is None else axis % rank

    def tolerance(self, survey: Survey, packing: Packing | None = None, ranges: Survey | None = None) -> Tolerance:
        """Return the limits, in stored units, that keep every bound on the surveyed values.

        `range_error` refers to `ranges`, if that is given.
        """
        ranges = ranges or survey
        if self.lossless or not survey.extremes:
            return LOSSLESS
        unit = abs(float(packing.scale)) if packing else 1.0

        def stored(limit: float) -> float:
            return packing.stored_limit(limit * unit, survey) if packing else limit

        absolute, rms, relative, floor = [math.inf], [math.inf], math.inf, (self.floor or 0.0) / unit
        level_errors: tuple[float, ...] = ()
        if self.abs_error is not None:
            absolute.append(stored(self.abs_error / unit))
        if self.range_error is not None and self.range_per is None:
            absolute.append(stored(_share(self.range_error, ranges.spread)))
        elif self.range_error is not None:
            level_errors = tuple(stored(_share(self.range_error, each)) for each in ranges.level_spreads)
        if self.pointwise_rel_error is not None:
            if not packing:
                relative = self.pointwise_rel_error
            elif not packing.offset:
                relative = max(0.0, self.pointwise_rel_error * (1 - packing.epsilon) - 2 * packing.epsilon)
            else:  # only the value nearest to the physical zero can set a limit for all
                nearest = max(survey.minimum - packing.origin, packing.origin - survey.maximum, floor)
                absolute.append(stored(_share(min(self.pointwise_rel_error, 1.0), nearest)))
        if self.rms_error is not None:
            rms.append(stored(_share(1 / unit, self.rms_error)))
        if self.psnr is not None:
            rms.append(stored(_share(10 ** (-self.psnr / 20), survey.spread)))
        if self.l2_error is not None:
            rms.append(stored(_share(self.l2_error, _rounded_down(survey.magnitude))))
        levels = survey.level_axis or 0, level_errors
        return Tolerance(min(absolute), min(rms), relative, floor, *levels, variable_rms=min(rms))


def _checked_limit(name: str, value: Any) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number that is not negative, not {value!r}")
    return float(value)


def _share(fraction: float, whole: float) -> float:
    """Return a little less than fraction · whole, also where that overflows or is subnormal."""
    return math.nextafter(fraction * min(whole, sys.float_info.max) * MARGIN, 0.0)


def _rounded_down(total: float) -> float:
    """Keep 20 bits of a sum, so that the order in which it was added up leaves the limit as it is."""
    fraction, exponent = math.frexp(min(total, sys.float_info.max))
    return math.ldexp(math.floor(fraction * 2**20), exponent - 20)
