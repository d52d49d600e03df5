"""Bounds for a variable whose later steps are not known yet, and may yet be dropped.

Each run of steps gets a tolerance that keeps the bounds however the variable goes on, and wherever it is
cut: `range_error` and `psnr` take the range up to the run's first step, and `l2_error` the run's own norm.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tcompress.container.format.entry import summed
from tcompress.container.format.metadata import Record
from tcompress.errors import InputError
from tcompress.pipeline.surveyor import Surveyor
from tcompress.spec.parts import with_limits
from tcompress.spec.settings import Settings
from tcompress.spec.survey import Survey
from tcompress.spec.tolerance import Tolerance

# Surveys the steps from start to stop of a block, as an array of their own.
SurveySteps = Callable[[Surveyor, int, int], Survey]
# A run ends before the range or the magnitude has grown by this many bits, which its later steps pay a value.
GROWTH_BITS = 1.0
_MOST_BITS = 8.0  # that one level's growth counts for
MAX_SENTINELS = 16


class Run(NamedTuple):
    """Steps of a block that are encoded together."""

    start: int
    stop: int
    tolerance: Tolerance
    magnitude: float = 0.0  # their root mean square, under `l2_error`

    @property
    def length(self) -> int:
        return self.stop - self.start

    def part(self, start: int, stop: int) -> "Run":
        """Return some of the steps, which take their own limits along if each has one."""
        tolerance = self.tolerance
        if tolerance.level_axis == 0:
            own = tolerance.level_errors[start - self.start : stop - self.start]
            tolerance = with_limits(tolerance, level_errors=own)
        return Run(start, stop, tolerance, self.magnitude)


class RunningLimits:
    """What a stream has seen so far."""

    def __init__(self, settings: Settings, record: Record) -> None:
        self.settings = settings
        self.sentinels = record.declaration.sentinels
        # The originals of the steps in the file reach at least this far, and at most two errors farther.
        stored = summed(record.top)
        low, high = stored.minimum + stored.max_error, stored.maximum - stored.max_error
        exact = settings.dtype.kind == "f" or max(-low, high) < 2.0**53
        self._seen = Survey(tuple(sorted({low, high})) if exact and low <= high else ())
        self._doubt = 2 * stored.max_error
        self._rests_on_first_step = any(
            bound.scales(Survey(level_axis=settings.level_axis)) for bound in settings.bounds.each
        )

    def runs(self, steps: int, survey: SurveySteps, rounded: bool) -> Iterator[Run]:
        """Cut a block into runs.

        `rounded` says that the steps were rounded to the dtype, which has used up part of each bound.
        """
        if self.settings.bounds.lossless:
            yield Run(0, steps, self.settings.tolerance(Survey()))
            return
        start, rest = 0, self._find_sentinels(steps, survey)
        between = partial(survey, Surveyor.of(self.settings, self.sentinels))
        while start < steps:
            stop, own = steps, between(start, steps) if start else rest
            first = between(start, start + 1) if self._rests_on_first_step else own
            if self._outgrows(first, own):
                stop = self._end_of_run(first, start, steps, between)
                own = between(start, stop)
            tolerance = self._tolerance(first, own)
            self._seen = self._with(own)
            yield Run(start, stop, self._less_rounding(tolerance, own) if rounded else tolerance, own.magnitude)
            start = stop

    def _outgrows(self, first: Survey, run: Survey) -> bool:
        """Tell whether a run's first step would need a much finer tolerance than the others."""
        so_far = self._with(first), self._with(run)
        for bound in self.settings.bounds.each:
            before, after = map(bound.scales, so_far if bound.rests_on_range else (first, run))
            if before and _growth(before, after) > GROWTH_BITS:
                return True
        return False

    def _with(self, survey: Survey) -> Survey:
        """Return what has been seen, and more. Steps as levels share nothing with the earlier ones."""
        if self.settings.level_axis == 0:
            return replace(survey, extremes=Survey(self._seen.extremes).merge(Survey(survey.extremes)).extremes)
        return self._seen.merge(survey)

    def _find_sentinels(self, steps: int, survey: SurveySteps) -> Survey:
        """Return a block's survey without sentinels. What has once counted as data never becomes one."""
        block = survey(Surveyor.of(self.settings, self.sentinels), 0, steps)
        found = self._with(block).without_sentinels().sentinels
        low, high = self._seen.minimum - self._doubt, self._seen.maximum + self._doubt
        new = tuple(value for value in found if not low <= value <= high)
        if not new or len(self.sentinels + new) > MAX_SENTINELS:
            return block
        self.sentinels = tuple(sorted(self.sentinels + new))
        return survey(Surveyor.of(self.settings, self.sentinels), 0, steps)

    def _end_of_run(self, first: Survey, start: int, steps: int, survey: Callable[[int, int], Survey]) -> int:
        """Bisect for the last stop at which the run has not outgrown its first step."""
        fits, grown, so_far = start + 1, steps, first
        while grown - fits > 1:
            middle = (fits + grown) // 2
            more = survey(fits, middle)
            # Steps as levels cannot merge with other steps, and have no say in where a run ends.
            longer = so_far.merge(_without_levels(more) if self.settings.level_axis == 0 else more)
            if self._outgrows(first, longer):
                grown = middle
            else:
                fits, so_far = middle, longer
        return fits

    def _tolerance(self, first: Survey, own: Survey) -> Tolerance:
        known = replace(self._with(own), magnitude=own.magnitude, sentinels=self.sentinels)
        tolerance = self.settings.tolerance(known, ranges=self._with(first))
        # A value is kept if it is frequent among the steps so far, or among these alone.
        return replace(tolerance, kept=tuple(sorted({*tolerance.kept, *self.settings.kept(own)})))

    def _less_rounding(self, tolerance: Tolerance, own: Survey) -> Tolerance:
        dtype, bounds = self.settings.dtype, self.settings.bounds
        half = float(np.finfo(dtype).eps) / 2
        parts = [part for part in (own, own.imaginary) if part]

        def rounding_of(largest: float) -> float:
            return max(half * largest, float(np.finfo(dtype).smallest_subnormal)) * math.sqrt(len(parts))

        rounding = rounding_of(max((abs(end) for part in parts for end in part.extremes), default=0.0))
        # A trace species is rounded far less than the largest one.
        level_ends = [np.nan_to_num(np.abs(part.levels), posinf=0.0) for part in parts if part.levels is not None]
        by_level = np.max(level_ends, axis=(0, 1)).tolist() if level_ends else []
        for bound in bounds.each:
            if not bound.survives_rounding(rounding, half):
                raise InputError(
                    f"{bound.keyword}={bound.value} is finer than {dtype} can hold these steps: use a wider dtype"
                )
        # Once for the value itself, and once for each end of the range.
        slack = 3 * rounding
        return with_limits(
            tolerance,
            absolute=max(0.0, tolerance.absolute - slack),
            rms=max(0.0, tolerance.rms - slack),
            relative=max(0.0, tolerance.relative * (1 - 2 * half) - 2 * half),
            level_errors=tuple(
                max(0.0, limit * (1 - 4 * half) - 3 * rounding_of(largest))
                for limit, largest in zip(tolerance.level_errors, by_level)
            ),
        )


def _without_levels(survey: Survey) -> Survey:
    return replace(survey, levels=None, parts=None, imaginary=survey.imaginary and _without_levels(survey.imaginary))


def _growth(before: list[float], after: list[float]) -> float:
    """Return by how many bits some sizes have grown, on average."""
    pairs = list(zip(before, after))
    bits = (_MOST_BITS if new > old * 2**_MOST_BITS else math.log2(new / old) for old, new in pairs if new > old)
    return sum(bits) / len(pairs)
