"""Surveying a variable, a slab at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tcompress.base.arrays import Array
from tcompress.spec.missing import Missing
from tcompress.spec.survey import DEPTH, Survey, merged, outermost

_PIECE = 1 << 16  # values that NumPy works on at a time, so that temporaries stay in the cache


@dataclass(frozen=True)
class Surveyor:
    """Surveys slabs. The extremes are always found; the rest costs more, and is found if asked for."""

    missing: Missing
    counts: bool = False
    origin: float | None = None  # ask for the magnitude about this value, and for the counts
    level_axis: int | None = None

    @property
    def extremes_only(self) -> bool:
        return not self.counts and self.origin is None and self.level_axis is None

    def __call__(self, slab: Array, start: tuple[int, ...], whole: tuple[int, ...]) -> Survey:
        """Survey the slab that lies at `start` in a variable of shape `whole`."""
        if slab.dtype.kind == "c":
            return self._complex(slab, start, whole)
        survey = merged(self._piece(piece) for piece in _pieces(slab, self.extremes_only))
        if self.level_axis is None:
            return survey
        first, count = start[self.level_axis], whole[self.level_axis]
        levels = np.repeat([[np.inf], [-np.inf]], count, axis=1)
        others = tuple(axis for axis in range(slab.ndim) if axis != self.level_axis)
        present = np.where(self.missing.mask(slab), np.nan, slab)
        levels[:, first : first + slab.shape[self.level_axis]] = (
            np.fmin.reduce(present, others, initial=np.inf),
            np.fmax.reduce(present, others, initial=-np.inf),
        )
        return replace(survey, level_axis=self.level_axis, levels=levels)

    def _complex(self, slab: Array, start: tuple[int, ...], whole: tuple[int, ...]) -> Survey:
        holes = self.missing.mask(slab)
        real, imaginary = (self(np.where(holes, np.nan, x), start, whole) for x in (slab.real, slab.imag))
        magnitude = math.hypot(real.magnitude, imaginary.magnitude)
        return replace(real, zeros=int(np.count_nonzero(slab == 0)), magnitude=magnitude, imaginary=imaginary)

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
        return Survey(ends, (), present.size, zeros, magnitude)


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
