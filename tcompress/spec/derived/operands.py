"""The variables that an expression can name."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from tcompress.base.arrays import Array, Sliceable, is_masked
from tcompress.base.boxes import Box, Shape
from tcompress.spec.missing import Missing
from tcompress.spec.packing import Packing

_HUGE, _FAR = 1e19, 1e9  # a marker such as 1e20 is this large, and this many times the other values


@dataclass(frozen=True, eq=False)
class Operand:
    name: str
    source: Sliceable  # the stored values
    dims: tuple[str, ...] | None = None
    missing: Missing = field(default_factory=Missing)
    packing: Packing | None = None
    is_lossy: bool = False
    ends: tuple[float, float] = (-math.inf, math.inf)  # no stored value lies outside, unless it is missing
    grain: Shape | None = None  # the shape of the source's chunks, if each must be read whole

    def read(self, box: Box) -> Array:
        return self.physical(self.source[box.slices])

    def physical(self, stored: Array) -> Array:
        """Return values unpacked, in float64, with NaN where they are masked or declared missing."""
        plain = np.asarray(stored)
        values = self.packing.physical(plain) if self.packing else plain.astype(float, copy=False)
        holes = np.ma.getmaskarray(stored) if is_masked(stored) else np.False_
        if self.missing != Missing():
            holes = holes | (self.missing.mask(plain) & np.isfinite(plain))
        return np.where(holes, np.nan, values) if holes.any() else np.asarray(values, float)

    def surveyed(self, extremes: tuple[float, ...], sentinels: tuple[float, ...]) -> "Operand":
        """Describe a lossy variable. A sentinel is only a guess, so it counts as a value unless it is huge."""
        least_marker = max([_HUGE, *(_FAR * abs(end) for end in extremes)])
        markers = [each for each in sentinels if abs(each) > least_marker]
        values = *extremes, *(each for each in sentinels if each not in markers)
        ends = min(values, default=0.0), max(values, default=0.0)
        return replace(self, missing=self.missing.with_values(markers), is_lossy=True, ends=ends)
