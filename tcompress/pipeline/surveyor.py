"""Surveying a variable, a slab at a time."""

import functools
import itertools
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.spec.missing import Missing
from tcompress.spec.parts import Parts
from tcompress.spec.settings import Settings
from tcompress.spec.survey import DEPTH, Survey, merged, outermost

_PIECE = 1 << 18  # values that are worked on at a time, so that they stay in the cache
_FREQUENT = 1 / 2048  # of a piece
# A value is counted if it comes up so many times among so many of a piece's values.
_SIGHTINGS, _SAMPLE = 3, 4096
_MOST_COUNTED_SINGLY = 32  # values; for more, sorting the piece is quicker
_NOTHING_MISSING = Missing()


@dataclass(frozen=True)
class Surveyor:
    """Surveys slabs. The extremes are always found; the rest costs more, and is found if asked for."""

    missing: Missing
    counts: bool = False  # of the cells, of the zeros, and of the frequent values
    origin: float | None = None  # ask for the magnitude about this value
    level_axis: int | None = None
    parts: Parts | None = None
    time_axis: int | None = None  # ask whether cells rise or fall along it

    @classmethod
    def of(cls, settings: Settings, sentinels: tuple[float, ...] = ()) -> "Surveyor":
        """Return one that finds what the settings need, and no more."""
        bounds, structure = settings.bounds, settings.structure
        origin = settings.origin if any(bound.rests_on_magnitude for bound in bounds.each) else None
        parts = None if bounds.range_error is None else Parts.of(structure, settings.level_axis)
        missing, counts = settings.missing.with_values(sentinels), bool(settings.keep_zeros)
        time_axis = structure.time_axis if settings.dtype.kind != "c" else None
        return cls(missing, counts, origin, settings.level_axis, parts, time_axis)

    @property
    def extremes_only(self) -> bool:
        return not self.counts and self.origin is self.level_axis is self.parts is self.time_axis is None

    def task(self, whole: Shape) -> Callable[[Array, Box, int], Survey]:
        """Return the pipeline's task for a variable of this shape."""
        return functools.partial(self._of_box, whole)

    def _of_box(self, whole: Shape, values: Array, box: Box, workers: int) -> Survey:
        return self(values, box.start, whole)

    def __call__(self, slab: Array, start: Shape, whole: Shape) -> Survey:
        """Survey the slab that lies at `start` in a variable of shape `whole`."""
        is_complex = slab.dtype.kind == "c"
        if is_complex:
            survey = replace(self, parts=None)._complex(slab, start, whole)
        else:
            survey = merged(map(self._piece, _pieces(slab, not self.counts and self.origin is None)))
        has_levels = self.level_axis is not None and not is_complex
        if has_levels or self.parts:
            present = slab if survey.count == slab.size and slab.dtype.kind in "fc" else self._blanked(slab)
            if has_levels:
                survey = replace(survey, level_axis=self.level_axis, levels=self._levels(present, start, whole))
            if self.parts:
                survey = replace(survey, parts=self.parts.surveyed(present, start, whole))
        if self.time_axis is not None and slab.shape[self.time_axis] > 1:
            survey = replace(survey, directions=self._directions(np.moveaxis(slab, self.time_axis, 0)))
        return survey

    def _blanked(self, slab: Array) -> Array:
        """Return the values with NaN in the holes."""
        if _is_plain(slab) and slab.size:
            from tcompress.codec.tally import tally

            if tally(flat := slab.ravel("K"), self.missing).present < slab.size:
                tally(flat, self.missing, blanked=(slab := np.empty_like(slab)).ravel("K"))
            return slab
        holes, blank = self.missing.mask(slab), complex(np.nan, np.nan) if slab.dtype.kind == "c" else np.nan
        return np.where(holes, blank, slab) if holes.any() or slab.dtype.kind not in "fc" else slab

    def _levels(self, present: Array, start: Shape, whole: Shape) -> Array:
        assert self.level_axis is not None
        first = start[self.level_axis]
        levels = np.repeat([[np.inf], [-np.inf]], whole[self.level_axis], axis=1)
        others = tuple(axis for axis in range(present.ndim) if axis != self.level_axis)
        levels[:, first : first + present.shape[self.level_axis]] = (
            np.fmin.reduce(present, others, initial=np.inf),
            np.fmax.reduce(present, others, initial=-np.inf),
        )
        return levels

    def _directions(self, steps: Array) -> frozenset[int]:
        """Nearly every field goes both ways in its first steps, and most in one row of those, so these come first."""
        row = steps[(slice(3), *(length // 2 for length in steps.shape[1:-1]))] if steps.size else steps
        for part in (row, steps[:3], steps):
            values = self._blanked(part)
            changes = {1: values[1:] > values[:-1], -1: values[1:] < values[:-1]}
            found = frozenset(direction for direction, cells in changes.items() if cells.any())
            if len(found) == 2:
                break
        return found

    def _complex(self, slab: Array, start: tuple[int, ...], whole: tuple[int, ...]) -> Survey:
        holes = self.missing.mask(slab)
        real, imaginary = (self(np.where(holes, np.nan, x), start, whole) for x in (slab.real, slab.imag))
        magnitude = math.hypot(real.magnitude, imaginary.magnitude)
        zeros = int(np.count_nonzero(slab == 0))
        return replace(real, zeros=zeros, magnitude=magnitude, imaginary=imaginary, frequent=None)

    def _piece(self, values: Array) -> Survey:
        from tcompress.codec.extremes import extremes

        missing = self.missing
        depth = DEPTH + len(missing.values) + 1  # the two zeros take a turn each
        floats = values.astype(np.result_type(values.dtype, np.float32), copy=False)
        found = extremes(floats, missing.valid_min, missing.valid_max, depth)
        if missing.values or missing.valid_min > -np.inf or missing.valid_max < np.inf:
            candidates = np.array(found, values.dtype if values.dtype.kind == "f" else float)
            found = candidates[~missing.mask(candidates)].tolist()
        ends = outermost(_inwards(found) if values.dtype.kind in "iu" else found)
        if not ends or (not self.counts and self.origin is None):
            return Survey(ends)
        return self._tallied(values, floats, ends)

    def _tallied(self, values: Array, floats: Array, ends: tuple[float, ...]) -> Survey:
        """Return the survey of a piece that has some values, with its counts and its magnitude."""
        from tcompress.codec.tally import tally

        missing, origin = self.missing, self.origin or 0.0
        if floats is not values and missing != _NOTHING_MISSING:  # the cast may make a marker of another value
            floats, missing = floats[~missing.mask(values)], _NOTHING_MISSING
        # The values are scaled so that no square under- or overflows.
        largest = 0.0 if self.origin is None else max(abs(ends[0] - origin), abs(ends[-1] - origin))
        scale = largest and 1 / min(max(largest, sys.float_info.min), 2.0**1022)
        count, zeros, squares = tally(floats, missing, origin, scale)
        magnitude = math.sqrt(squares / count) / scale if squares else 0.0
        frequent = _frequent(values, self.missing, count) if self.counts and count else None
        return Survey(ends, (), count, zeros, magnitude, frequent=frequent)


def _frequent(values: Array, missing: Missing, count: int) -> tuple[Array, Array] | None:
    """Count the frequent values other than zero in a piece, of which `count` values are not missing."""
    is_sampled = count > 2 * _SAMPLE
    sample = values[_scattered(values.size, _SAMPLE * round(values.size / count))] if is_sampled else values
    sample = np.sort(sample[(sample != 0) & ~missing.mask(sample)])
    if not is_sampled:
        distinct, counts = np.unique(sample, return_counts=True)
    elif not len(distinct := sample[_SIGHTINGS - 1 :][sample[_SIGHTINGS - 1 :] == sample[: 1 - _SIGHTINGS]]):
        return None
    elif len(distinct := np.unique(distinct)) <= _MOST_COUNTED_SINGLY:
        counts = np.array([np.count_nonzero(values == each) for each in distinct])
    else:
        ordered = np.sort(values)
        counts = ordered.searchsorted(distinct, "right") - ordered.searchsorted(distinct, "left")
    often = counts >= _FREQUENT * count
    return distinct[often].astype(float), counts[often]


@functools.lru_cache(maxsize=8)
def _scattered(size: int, count: int) -> Array:
    """Return `count` different places below `size`. Steps of the golden ratio spread them over rows of any length."""
    step = next(each for each in itertools.count(int(size * 0.6180339887)) if math.gcd(each, size) == 1)
    return np.arange(count) * step % size


def _is_plain(slab: Array) -> bool:
    """Tell whether the kernels can take a slab as it lies in memory."""
    return slab.dtype in (np.float32, np.float64) and slab.flags.forc and slab.flags.aligned


def _pieces(slab: Array, whole_if_possible: bool) -> Iterator[Array]:
    """Yield a slab's values as contiguous runs in native byte order, in any order."""
    if whole_if_possible and _is_plain(slab):
        yield slab.ravel("K")
    elif slab.size:
        yield from np.nditer(  # type: ignore[misc]
            slab,
            ["external_loop", "buffered"],
            [["readonly", "contig", "aligned", "nbo"]],  # type: ignore[list-item]
            buffersize=_PIECE,
        )


def _inwards(found: list[float]) -> list[float]:
    """Narrow the extremes of integers that float64 may have rounded outwards."""
    if not found or max(map(abs, found)) < 2.0**53:
        return found
    low, high = min(found), max(found)
    low, high = min(math.nextafter(low, high), high), max(math.nextafter(high, low), low)
    return [min(max(value, low), max(low, high)) for value in found]
