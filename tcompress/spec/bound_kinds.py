"""The kinds of error bound. Each gives the limits that keep it, and tells from measured errors whether it held.

A new kind is a class here, a line in `KINDS`, a field of `Bounds`, and a keyword in keywords.py.
"""

import math
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol

from tcompress.spec.packing import Packing, unit_of
from tcompress.spec.parts import with_levels_apart
from tcompress.spec.survey import Survey
from tcompress.spec.tolerance import MOST_COMPONENTS, Tolerance

# A derived limit is cut by this, so that it holds in whichever order a check rounds its sums.
MARGIN = 1 - 2.0**-30
LEVEL_SHARE = 0.1  # of its own range, by which a level of a vertical axis may be off under `range_error`
FLAT = 1e-6  # a level that spans less than this share of the whole counts as flat, and has no limit of its own


class Measured(Protocol):
    """Errors, as they were measured on the decoded values, in physical units."""

    @property
    def max_error(self) -> float: ...
    @property
    def rms_error(self) -> float: ...
    @property
    def max_relative(self) -> float: ...
    @property
    def max_range_share(self) -> float: ...
    @property
    def spread(self) -> float: ...
    @property
    def magnitude(self) -> float: ...


@dataclass(frozen=True)
class Bound(ABC):
    keyword: ClassVar[str]
    qualifier: ClassVar[str | None] = None  # the keyword that goes only with this one
    is_relative: ClassVar[bool] = True  # to the data, so that one value suits fields in any units
    is_fraction: ClassVar[bool] = True
    rests_on_range: ClassVar[bool] = False
    rests_on_magnitude: ClassVar[bool] = False
    is_average: ClassVar[bool] = False

    value: float
    qualified: Any = None  # the qualifier's value

    @abstractmethod
    def limits(self, survey: Survey, ranges: Survey, packing: Packing | None) -> Tolerance:
        """Return the limits, in stored units, that keep the bound on the surveyed values.

        Ranges are taken from `ranges`, which may cover fewer of a stream's steps.
        """

    @abstractmethod
    def reached(self, errors: Measured) -> float:
        """Return the figure that the bound limits."""

    def holds(self, figure: float) -> bool:
        return figure <= self.value

    def scales(self, survey: Survey) -> list[float]:
        """Return the sizes of which the limits are shares, and which a stream's later steps may change."""
        return []

    def survives_rounding(self, absolute: float, relative: float) -> bool:
        """Tell whether the bound can hold on values that have already been rounded by this much."""
        return True


class AbsoluteBound(Bound):
    keyword, is_relative, is_fraction = "abs_error", False, False

    def limits(self, survey: Survey, ranges: Survey, packing: Packing | None) -> Tolerance:
        return Tolerance(absolute=_stored(self.value / unit_of(packing), survey, packing))

    def reached(self, errors: Measured) -> float:
        return errors.max_error

    def survives_rounding(self, absolute: float, relative: float) -> bool:
        return self.value >= absolute


class RangeBound(Bound):
    keyword, qualifier, rests_on_range = "range_error", "range_per", True

    def limits(self, survey: Survey, ranges: Survey, packing: Packing | None) -> Tolerance:
        def limit(spread: float, fraction: float = self.value) -> float:
            return _stored(_share(fraction, spread), survey, packing)

        def of_levels(axis: int | None, spreads: list[float]) -> Tolerance:
            if axis is None:
                return Tolerance(absolute=limit(spreads[0]))
            return Tolerance(level_axis=axis, level_errors=tuple(map(limit, spreads)))

        # Each step of a stream that is a level has all of its own range at once.
        ranges = survey if survey.level_axis == 0 else ranges
        if (parts := ranges.parts) is None:
            return Tolerance(absolute=limit(ranges.spread))
        own = []
        for whole, by_level, by_height in zip(*parts.spreads()):
            tolerance = of_levels(parts.level_axis, by_level)
            heights = [limit(each, LEVEL_SHARE) if each >= FLAT * whole else math.inf for each in by_height]
            if parts.vertical_axis is not None and min(heights) < limit(max(by_level)):
                tolerance &= Tolerance(level_axis=parts.vertical_axis, level_errors=tuple(heights))
            own.append(tolerance)
        if parts.components is None:
            return with_levels_apart(own[0]) if (survey.parts or parts).has_unlike_levels() else own[0]
        groups = tuple(Tolerance.of_all(own[first::MOST_COMPONENTS]) for first in range(min(len(own), MOST_COMPONENTS)))
        return Tolerance(absolute=limit(ranges.spread), components=parts.components, component_limits=groups)

    def reached(self, errors: Measured) -> float:
        return errors.max_range_share

    def scales(self, survey: Survey) -> list[float]:
        return [] if survey.level_axis == 0 else survey.level_spreads or [survey.spread]


class PointwiseBound(Bound):
    keyword, qualifier = "pointwise_rel_error", "floor"

    def limits(self, survey: Survey, ranges: Survey, packing: Packing | None) -> Tolerance:
        tolerance = Tolerance(relative=self.value, floor=(self.qualified or 0.0) / unit_of(packing))
        if not packing:
            return tolerance
        if not packing.offset:
            return replace(tolerance, relative=max(0.0, self.value * (1 - packing.epsilon) - 2 * packing.epsilon))
        # Behind an offset, only the value nearest to the physical zero can set a limit for all.
        nearest = max(survey.minimum - packing.origin, packing.origin - survey.maximum, tolerance.floor)
        return Tolerance(absolute=_stored(_share(min(self.value, 1.0), nearest), survey, packing))

    def reached(self, errors: Measured) -> float:
        return errors.max_relative

    def survives_rounding(self, absolute: float, relative: float) -> bool:
        return self.value >= relative


class RmsBound(Bound):
    keyword, is_relative, is_fraction, is_average = "rms_error", False, False, True

    def limits(self, survey: Survey, ranges: Survey, packing: Packing | None) -> Tolerance:
        return _on_average(_share(1 / unit_of(packing), self.value), survey, packing)

    def reached(self, errors: Measured) -> float:
        return errors.rms_error

    def survives_rounding(self, absolute: float, relative: float) -> bool:
        return self.value >= absolute


class PsnrBound(Bound):
    keyword, is_fraction, rests_on_range, is_average = "psnr", False, True, True

    def limits(self, survey: Survey, ranges: Survey, packing: Packing | None) -> Tolerance:
        return _on_average(_share(10 ** (-self.value / 20), ranges.spread), survey, packing)

    def reached(self, errors: Measured) -> float:
        noise = ratio(errors.rms_error, errors.spread)
        return -20 * math.log10(noise) if noise else math.inf

    def holds(self, figure: float) -> bool:
        return figure >= self.value

    def scales(self, survey: Survey) -> list[float]:
        return [survey.spread]


class L2Bound(Bound):
    keyword, rests_on_magnitude, is_average = "l2_error", True, True

    def limits(self, survey: Survey, ranges: Survey, packing: Packing | None) -> Tolerance:
        return _on_average(_share(self.value, _rounded_down(survey.magnitude)), survey, packing)

    def reached(self, errors: Measured) -> float:
        return ratio(errors.rms_error, errors.magnitude)

    def scales(self, survey: Survey) -> list[float]:
        return [survey.magnitude]


KINDS: dict[str, type[Bound]] = {
    kind.keyword: kind for kind in (AbsoluteBound, RangeBound, PointwiseBound, RmsBound, PsnrBound, L2Bound)
}
QUALIFIERS = {kind.qualifier: keyword for keyword, kind in KINDS.items() if kind.qualifier}


def ratio(part: float, whole: float) -> float:
    """Return part / whole, where nothing of nothing is 0."""
    return float(part / whole) if whole else math.inf if part else 0.0


def _stored(limit: float, survey: Survey, packing: Packing | None) -> float:
    """Take from a limit in stored units what unpacking two values can round away."""
    if not packing:
        return limit
    largest = abs(packing.origin) + max(abs(survey.minimum), abs(survey.maximum))
    return max(0.0, limit - 2 * packing.epsilon * largest)


def _on_average(limit: float, survey: Survey, packing: Packing | None) -> Tolerance:
    rms = _stored(limit, survey, packing)
    return Tolerance(rms=rms, variable_rms=rms)


def _share(fraction: float, whole: float) -> float:
    """Return a little less than fraction · whole, also where that overflows or is subnormal."""
    return math.nextafter(fraction * min(whole, sys.float_info.max) * MARGIN, 0.0)


def _rounded_down(total: float) -> float:
    """Keep 20 bits of a sum, so that the order in which it was added up leaves the limit as it is."""
    fraction, exponent = math.frexp(min(total, sys.float_info.max))
    return math.ldexp(math.floor(fraction * 2**20), exponent - 20)
