"""Statistics of a variable, gathered slab by slab, from which its bounds are resolved."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.spec.parts import Parts

MAX_SENTINELS = 3  # on each side of the data
# An extreme is a sentinel if its distance from the rest is this many times the range of the rest.
ISOLATED = 10.0
ISOLATED_IF_CUSTOMARY = 0.5
DEPTH = MAX_SENTINELS + 1
MANY = 0.01  # a value that this share of the cells have is kept exact
# A slab reports only its frequent values, so a count may lack up to this share of the cells.
UNCOUNTED = 0.0015
_MOST_FREQUENT = 4096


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
    frequent: tuple[Array, Array] | None = None  # values that many cells have, ascending, and at least how many
    parts: Parts | None = None
    directions: frozenset[int] | None = None  # 1 if any cell rises along time, and -1 if any falls

    @property
    def has_many_zeros(self) -> bool:
        return self.zeros > 0 and self.zeros >= MANY * self.count

    @property
    def piles(self) -> tuple[float, ...]:
        """The values other than zero that many cells have."""
        if self.frequent is None:
            return ()
        values, counts = self.frequent
        return tuple(values[(counts >= max((MANY - UNCOUNTED) * self.count, 2)) & (values != 0)].tolist())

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
        return Survey(
            outermost(self.extremes + other.extremes),
            tuple(sorted({*self.sentinels, *other.sentinels})),
            count,
            self.zeros + other.zeros,
            math.hypot(*shares),
            other.level_axis if self.level_axis is None else self.level_axis,
            _either(self.levels, other.levels, _merged_levels),
            _either(self.imaginary, other.imaginary, Survey.merge),
            _either(self.frequent, other.frequent, _merged_counts),
            _either(self.parts, other.parts, Parts.merge),
            _either(self.directions, other.directions, frozenset.union),
        )

    def without_sentinels(self) -> "Survey":
        """Move the isolated extremes to `sentinels`. Counts, norm and levels still include them.

        >>> Survey((-9999.0, 271.0, 280.0, 303.0, 1e36)).without_sentinels().sentinels
        (-9999.0, 1e+36)
        """
        values, size = self.extremes, len(self.extremes)
        if size == 2 * DEPTH and _has_no_gap(values):
            return self
        cuts = [(low, size - high) for low in range(DEPTH) for high in range(DEPTH) if low + high < size]
        fitting = [cut for cut in cuts if _stands_apart(values, *cut)]
        if len(fitting) < 2 or self.imaginary:
            return self
        start, stop = min(fitting, key=lambda cut: cut[1] - cut[0])
        sentinels = tuple(sorted(self.sentinels + values[:start] + values[stop:]))
        return replace(self, extremes=values[start:stop], sentinels=sentinels)


def merged(surveys: Iterable[Survey]) -> Survey:
    parts = iter(surveys)
    return reduce(Survey.merge, parts, next(parts, None) or Survey())


def _either(one: Any, other: Any, merge: Callable[[Any, Any], Any]) -> Any:
    """Merge two figures, of which either may not have been found."""
    return other if one is None else one if other is None else merge(one, other)


def _merged_levels(one: Array, other: Array) -> Array:
    return np.stack([np.minimum(one[0], other[0]), np.maximum(one[1], other[1])])


def _merged_counts(one: tuple[Array, Array], other: tuple[Array, Array]) -> tuple[Array, Array]:
    values, places = np.unique(np.concatenate([one[0], other[0]]), return_inverse=True)
    counts = np.bincount(places, np.concatenate([one[1], other[1]]))
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_FREQUENT])
    return values[kept], counts[kept]


def outermost(values: Iterable[float]) -> tuple[float, ...]:
    distinct = sorted(set(values))
    return tuple(distinct if len(distinct) <= 2 * DEPTH else distinct[:DEPTH] + distinct[-DEPTH:])


def _has_no_gap(values: tuple[float, ...]) -> bool:
    """Tell whether the lowest values, and the highest, lie too close together for any of them to stand apart."""
    low, high = values[DEPTH - 1], values[DEPTH]
    return max(low - values[0], values[-1] - high) <= ISOLATED_IF_CUSTOMARY * (high - low)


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
