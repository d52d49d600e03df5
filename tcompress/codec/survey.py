"""Statistics of a variable, gathered slab by slab, from which its bounds are resolved."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from tcompress.codec.settings import Array, Missing

MAX_SENTINELS = 3  # on each side of the data
# An extreme is a sentinel if its distance from the rest is this many times the range of the rest.
ISOLATED = 10.0
ISOLATED_IF_CUSTOMARY = 0.5
_DEPTH = MAX_SENTINELS + 1
_PIECE = 1 << 16  # values that NumPy works on at a time, so that temporaries stay in the cache


@dataclass(frozen=True)
class Survey:
    """What is known of the values that are not missing. Surveys of disjoint parts merge."""

    extremes: tuple[float, ...] = ()  # the few lowest and the few highest distinct values, ascending
    sentinels: tuple[float, ...] = ()  # left out of every other figure
    count: int = 0
    zeros: int = 0
    magnitude: float = 0.0  # root mean square, which unlike the norm cannot overflow
    level_axis: int | None = None
    levels: Array | None = None  # two rows: each level's minimum, and its maximum
    imaginary: "Survey | None" = None  # `extremes` and `levels` are then of the real parts

    @property
    def minimum(self) -> float:
        return self.extremes[0] if self.extremes else math.nan

    @property
    def maximum(self) -> float:
        return self.extremes[-1] if self.extremes else math.nan

    @property
    def spread(self) -> float:
        """max − min; for complex values, the greater of the real and the imaginary parts'."""
        own = self.maximum - self.minimum if self.extremes else 0.0
        return max(own, self.imaginary.spread) if self.imaginary else own

    @property
    def level_spreads(self) -> list[float]:
        """Each level's spread. A level with no values has none."""
        if self.levels is None:
            return []
        own = [max(high - low, 0.0) for low, high in self.levels.T.tolist()]
        return list(map(max, own, self.imaginary.level_spreads)) if self.imaginary else own

    def merge(self, other: "Survey") -> "Survey":
        count = self.count + other.count
        shares = [part.magnitude * math.sqrt(part.count / count) for part in (self, other) if part.count]
        levels = other.levels if self.levels is None else self.levels
        if self.levels is not None and other.levels is not None:
            both = np.stack([self.levels, other.levels])
            levels = np.stack([both[:, 0].min(axis=0), both[:, 1].max(axis=0)])
        imaginary = self.imaginary or other.imaginary
        if self.imaginary and other.imaginary:
            imaginary = self.imaginary.merge(other.imaginary)
        return Survey(
            _outermost(self.extremes + other.extremes),
            tuple(sorted({*self.sentinels, *other.sentinels})),
            count,
            self.zeros + other.zeros,
            math.hypot(*shares),
            other.level_axis if self.level_axis is None else self.level_axis,
            levels,
            imaginary,
        )

    def without_sentinels(self) -> "Survey":
        """Move the isolated extremes to `sentinels`. Counts, norm and levels still include them.

        >>> Survey((-9999.0, 271.0, 280.0, 303.0, 1e36)).without_sentinels().sentinels
        (-9999.0, 1e+36)
        """
        values, size = self.extremes, len(self.extremes)
        cuts = [(low, size - high) for low in range(_DEPTH) for high in range(_DEPTH) if low + high < size]
        fitting = [cut for cut in cuts if _stands_apart(values, *cut)]
        if len(fitting) < 2 or self.imaginary:
            return self
        start, stop = min(fitting, key=lambda cut: cut[1] - cut[0])
        sentinels = tuple(sorted(self.sentinels + values[:start] + values[stop:]))
        return replace(self, extremes=values[start:stop], sentinels=sentinels)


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
        depth = _DEPTH + len(missing.values) + 1  # the two zeros take a turn each
        floats = values.astype(np.result_type(values.dtype, np.float32), copy=False)
        found = extremes(floats, missing.valid_min, missing.valid_max, depth)
        if missing.values or missing.valid_min > -np.inf or missing.valid_max < np.inf:
            candidates = np.array(found, values.dtype if values.dtype.kind == "f" else float)
            found = candidates[~missing.mask(candidates)].tolist()
        outermost = _outermost(_inwards(found) if values.dtype.kind in "iu" else found)
        if not outermost or (not self.counts and self.origin is None):
            return Survey(outermost)
        holes = missing.mask(values)
        present = values[~holes] if holes.any() else values
        zeros = present.size - int(np.count_nonzero(present != 0))
        magnitude = 0.0 if self.origin is None else _magnitude(present, self.origin, outermost)
        return Survey(outermost, (), present.size, zeros, magnitude)


def merged(surveys: Iterable[Survey]) -> Survey:
    parts = iter(surveys)
    return reduce(Survey.merge, parts, next(parts, Survey()))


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


def _outermost(values: Iterable[float]) -> tuple[float, ...]:
    distinct = sorted(set(values))
    return tuple(distinct if len(distinct) <= 2 * _DEPTH else distinct[:_DEPTH] + distinct[-_DEPTH:])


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


def _stands_apart(values: tuple[float, ...], start: int, stop: int) -> bool:
    """Tell whether whatever lies outside values[start:stop] is far from it."""
    low, high = values[start], values[stop - 1]
    below = start == 0 or _is_far(values[start - 1], low - values[start - 1], high - low)
    return below and (stop == len(values) or _is_far(values[stop], values[stop] - high, high - low))


def _is_far(value: float, gap: float, spread: float) -> bool:
    if gap <= ISOLATED_IF_CUSTOMARY * spread:
        return False
    return 0 < ISOLATED * spread < gap or _is_customary(value)


def _is_customary(value: float) -> bool:
    """Tell whether a value looks like a marker: a run of nines, an integer type's end, 1e20 and the like."""
    size = abs(value)
    nines = size >= 99 and re.fullmatch(r"9+(\.9+)?", f"{size:.7g}")
    huge = size >= 1e10 and re.fullmatch(r"(1|9\.9+|9\.96921)e\+\d+", f"{size:.6g}")
    return bool(nines or huge or size in (32767, 32768, 65535, 2147483647, 2147483648))
