"""Surveying a variable, a slab at a time."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.spec.missing import Missing
from tcompress.spec.parts import Parts
from tcompress.spec.settings import Settings
from tcompress.spec.survey import DEPTH, Survey, merged, outermost

_PIECE = 1 << 16  # values that NumPy works on at a time, so that temporaries stay in the cache
_SAMPLE = np.random.default_rng(0).permutation(_PIECE)[:2048]  # of a piece, to tell whether any value is frequent
_FREQUENT = 1 / 2048  # of a piece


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
        return self == Surveyor(self.missing)

    def task(self, whole: Shape) -> Callable[[Array, Box, int], Survey]:
        """Return the pipeline's task for a variable of this shape."""
        return functools.partial(self._of_box, whole)

    def _of_box(self, whole: Shape, values: Array, box: Box, workers: int) -> Survey:
        return self(values, box.start, whole)

    def __call__(self, slab: Array, start: Shape, whole: Shape) -> Survey:
        """Survey the slab that lies at `start` in a variable of shape `whole`."""
        if slab.dtype.kind == "c":
            survey = replace(self, parts=None)._complex(slab, start, whole)
        else:
            survey = merged(self._piece(piece) for piece in _pieces(slab, not self.counts and self.origin is None))
            if self.level_axis is not None:
                survey = replace(survey, level_axis=self.level_axis, levels=self._levels(slab, start, whole))
        if self.parts:
            survey = replace(survey, parts=self.parts.surveyed(self._blanked(slab), start, whole))
        if self.time_axis is not None and slab.shape[self.time_axis] > 1:
            survey = replace(survey, directions=self._directions(np.moveaxis(slab, self.time_axis, 0)))
        return survey

    def _blanked(self, slab: Array) -> Array:
        """Return the values with NaN in the holes."""
        holes, blank = self.missing.mask(slab), complex(np.nan, np.nan) if slab.dtype.kind == "c" else np.nan
        return np.where(holes, blank, slab) if holes.any() or slab.dtype.kind not in "fc" else slab

    def _levels(self, slab: Array, start: Shape, whole: Shape) -> Array:
        assert self.level_axis is not None
        first, present = start[self.level_axis], self._blanked(slab)
        levels = np.repeat([[np.inf], [-np.inf]], whole[self.level_axis], axis=1)
        others = tuple(axis for axis in range(slab.ndim) if axis != self.level_axis)
        levels[:, first : first + slab.shape[self.level_axis]] = (
            np.fmin.reduce(present, others, initial=np.inf),
            np.fmax.reduce(present, others, initial=-np.inf),
        )
        return levels

    def _directions(self, steps: Array) -> frozenset[int]:
        """Nearly every field goes both ways within its first steps, so those are looked at first."""
        for part in (steps[:3], steps):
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
        holes = missing.mask(values)
        present = values[~holes] if holes.any() else values
        zeros = present.size - int(np.count_nonzero(present != 0))
        magnitude = 0.0 if self.origin is None else _magnitude(present, self.origin, ends)
        return Survey(ends, (), present.size, zeros, magnitude, frequent=_frequent(present) if self.counts else None)


def _frequent(values: Array) -> tuple[Array, Array] | None:
    """Count the frequent values of a piece. Sorting it takes long, so a sample must show that there may be one."""
    sample = np.sort(values[_SAMPLE[values.size > _SAMPLE]] if values.size > _PIECE // 2 else values)
    if values.size > _PIECE // 2 and not (sample[2:] == sample[:-2]).any():
        return None
    distinct, counts = np.unique(values, return_counts=True)
    often = counts >= _FREQUENT * values.size
    return distinct[often].astype(float), counts[often]


def _pieces(slab: Array, whole_if_possible: bool) -> Iterator[Array]:
    """Yield a slab's values as contiguous runs in native byte order, in any order."""
    if whole_if_possible and slab.dtype in (np.float32, np.float64) and slab.flags.forc and slab.flags.aligned:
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


def _magnitude(values: Array, origin: float, extremes: tuple[float, ...]) -> float:
    """Return the root mean square of values − origin, scaled so that no square under- or overflows."""
    largest = max(abs(extremes[0] - origin), abs(extremes[-1] - origin))
    if not largest or not values.size:
        return 0.0
    scaled = np.subtract(values, origin, dtype=np.float64)
    if 1e-100 < largest < 1e100:
        largest = 1.0
    else:
        scaled /= largest
    return largest * math.sqrt(np.einsum("i,i", scaled, scaled) / values.size)
