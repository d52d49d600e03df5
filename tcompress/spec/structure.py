"""What a field's axes mean."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Shape

# Ways to cut an array into steps or levels. Each is the axes at whose indices the slices lie.
Slicing = tuple[tuple[int, ...], ...]
LARGE_SLICE = 10_000  # cells


@dataclass(frozen=True)
class Components:
    """Different quantities that are stacked in one variable.

    Without `runs`, index i along `axis` is component i. With them, `axis` is cut into consecutive
    runs of those lengths, which sum to its length, and run j belongs to component j % len(names).
    """

    axis: int
    names: tuple[str, ...]
    runs: tuple[int, ...] | None = None
    first: int = 0  # the index along `axis` from which `of` counts

    def after(self, skipped: int) -> "Components":
        return replace(self, first=self.first + skipped)

    @functools.cached_property
    def _run_ends(self) -> Array:
        return np.cumsum(self.runs or ())

    def of(self, indices: Array) -> Array:
        """Return the component of each index along the axis.

        >>> Components(0, ("rho", "p"), runs=(2, 2, 1, 1)).of(np.arange(6))
        array([0, 0, 1, 1, 0, 1])
        """
        places = indices + self.first
        return np.searchsorted(self._run_ends, places, "right") % len(self.names) if self.runs else places


@dataclass(frozen=True)
class Structure:
    """The axes of a field that have a known meaning. They count from zero, and no two are the same."""

    vertical_axis: int | None = None
    time_axis: int | None = None
    components: Components | None = None

    def slicing(self, shape: Shape, level_axis: int | None = None) -> Slicing:
        """Return the ways to cut a variable into steps or levels that are large enough to be kept free of bias.

        Steps and levels lie along the axes that are known as such, and along those before a map's two.

        >>> [Structure().slicing(shape) for shape in ((12, 30, 180, 360), (12, 30, 50, 50), (500, 500))]
        [((0, 1),), ((0,), (1,)), ()]
        """
        if (size := math.prod(shape)) < LARGE_SLICE:
            return ()
        known = tuple(sorted({self.time_axis, self.vertical_axis, level_axis} - {None}))  # type: ignore[type-var]
        leading = [tuple(range(stop)) for stop in range(1, len(shape))]
        candidates: set[tuple] = {*leading, known, *((axis,) for axis in (*range(len(shape) - 2), *known))}
        large = [axes for axes in candidates if axes and size >= LARGE_SLICE * math.prod(shape[each] for each in axes)]
        return tuple(sorted(axes for axes in large if not any(set(axes) < set(other) for other in large)))
