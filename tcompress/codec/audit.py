"""The encoder's last word: the bound, checked on exactly the values that the decoder will return."""

import math
import sys
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy import float64

from tcompress.codec.lattices.base import Lattice
from tcompress.codec.lattices.even import Even, value_of
from tcompress.codec.lattices.warped import Warped
from tcompress.codec.models import split
from tcompress.codec.models.base import Region
from tcompress.codec.settings import Array, Tolerance
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    compress,
    convert,
    count,
    fma,
    full,
    greater,
    lane_numbers,
    lesser,
    load_where,
    magnitude,
    store,
    where,
)
from tcompress.compiled.threads import each

_SLAB_CELLS = 1 << 17
_FUSED_SLAB_CELLS = 1 << 20
Tally = tuple[Vector, Vector, Vector, Vector, int]  # least, greatest, worst error, scaled squares, stragglers


class Audit(NamedTuple):
    """What holds once the stragglers, the cells outside their limit, are stored exactly."""

    stragglers: Array
    minimum: float
    maximum: float
    max_error: float
    norm: float  # of the errors


@inline
def _no_tally(originals: Array) -> Tally:
    return (full(np.inf, originals.dtype), full(-np.inf, originals.dtype), full(0, float64), full(0, float64), 0)


@inline
def _error(original: Vector, value: Vector) -> Vector:
    return magnitude(convert(value, float64) - convert(original, float64))


@inline
def _add(
    tally: Tally,
    at: int,
    original: Vector,
    value: Vector,
    inside: Vector,
    good: Vector,
    scale: float,
    stragglers: Array,
) -> Tally:
    least, greatest, worst, squares, found = tally
    present = inside & (magnitude(original) < np.inf)
    if count(present & ~good):
        compress(stragglers, found, lane_numbers() + at, present & ~good)
        found += count(present & ~good)
    error = where(present & good, _error(original, value), 0)
    value = where(present, where(good, value, original), np.nan)
    return (
        lesser(value, least),
        greater(value, greatest),
        greater(error, worst),
        fma(error * scale, error * scale, squares),
        found,
    )


@inline
def _report(tally: Tally, figures: Array) -> int:
    for row, figure in enumerate((convert(tally[0], float64), convert(tally[1], float64), tally[2], tally[3])):
        store(figures, row * WIDTH, figure)
    return tally[4]


@kernel
def _compare(originals: Array, decoded: Array, limits: Array, scale: float, stragglers: Array, figures: Array) -> int:
    tally = _no_tally(originals)
    for at in range(0, originals.size, WIDTH):
        inside = lane_numbers() < originals.size - at
        original, value = load_where(originals, at, inside), load_where(decoded, at, inside)
        good = _error(original, value) <= load_where(limits, at, inside)
        tally = _add(tally, at, original, value, inside, good, scale, stragglers)
    return _report(tally, figures)


@kernel
def _restore_and_compare(
    originals: Array, numbers: Array, even: tuple[float, float, float, float], limit: float, missing: Array,
    snapped: bool, scale: float, stragglers: Array, figures: Array,
) -> int:  # fmt: skip
    """The usual case in one pass: floats on an even lattice, with one limit for all."""
    tally = _no_tally(originals)
    for at in range(0, originals.size, WIDTH):
        inside = lane_numbers() < originals.size - at
        original, number = load_where(originals, at, inside), load_where(numbers, at, inside)
        value = unclamped = convert(value_of(number, even[0], even[1], even[2], even[3]), originals.dtype)
        good = _error(original, value) <= limit
        if snapped:
            unclamped = convert(value_of(number, even[0], even[1], -np.inf, np.inf), originals.dtype)
            good &= _error(original, unclamped) <= limit
        for marker in missing:
            good &= (value != marker) & (unclamped != marker)
        tally = _add(tally, at, original, value, inside, good, scale, stragglers)
    return _report(tally, figures)


def _limits(originals: Array, region: Region, tolerance: Tolerance) -> Array:
    limits = np.full(originals.shape, min(tolerance.absolute, sys.float_info.max))
    if tolerance.level_errors:
        levels = np.array(tolerance.level_errors[region[tolerance.level_axis]])
        limits = np.minimum(limits, levels.reshape(-1, *[1] * (originals.ndim - 1 - tolerance.level_axis)))
    if tolerance.relative < math.inf:
        sizes = np.abs(originals, dtype=float)
        # A subnormal product may have been rounded up by half its last place.
        limits = np.minimum(limits, tolerance.relative * np.maximum(sizes, tolerance.floor) - math.ulp(0.0))
    return limits


def _forbid(limits: Array, decoded: Array, originals: Array, tolerance: Tolerance) -> None:
    """Make the limit one that nothing meets where a value turned into a missing one, or lost its sign."""
    if tolerance.missing.values:
        limits[tolerance.missing.mask(decoded)] = -1
    if 1 <= tolerance.relative < math.inf and not tolerance.floor:
        limits[np.sign(decoded) != np.sign(originals)] = -1


def _unclamped(lattice: Any, dtype: np.dtype) -> Any:
    if isinstance(lattice, Warped):
        return Warped(_unclamped(lattice.warp, dtype), _unclamped(lattice.inner, np.dtype(float)))
    if dtype.kind == "f":
        return replace(lattice, low=-math.inf, high=math.inf)
    return replace(lattice, low=float(np.iinfo(dtype).min), high=min(float(np.iinfo(dtype).max), 2.0**62))


def _slabs(shape: tuple[int, ...], cells: int) -> list[Region]:
    """Cut a shape into contiguous regions of about so many cells."""
    parts = [1] * len(shape)
    for axis, length in enumerate(shape):
        parts[axis] = min(length, -(-math.prod(shape[axis:]) // cells))
        if math.prod(shape[axis + 1 :]) < 4 * cells:
            break
    return split.regions(shape, tuple(parts))


class Auditor(NamedTuple):
    """A chunk's originals, as floats up to `largest` in size with NaN in the holes, and what they may become.

    In snapped mode a grid value must keep the bound before clamping too, since a later write may
    widen the chunk's range.
    """

    floats: Array
    largest: float
    dtype: np.dtype
    tolerance: Tolerance
    snapped: bool

    def _restored(self, lattice: Lattice, numbers: Array, region: Region) -> Array:
        decoded = np.empty(numbers.shape, self.dtype)
        lattice.restore(numbers, tuple(np.arange(side.start, side.stop) for side in region), decoded)
        return decoded

    def _decoded_and_limits(self, lattice: Lattice, numbers: Array, region: Region) -> tuple[Array, Array]:
        originals, decoded = self.floats[region], self._restored(lattice, numbers, region)
        limits = _limits(originals, region, self.tolerance)
        _forbid(limits, decoded, originals, self.tolerance)
        if self.snapped:
            unclamped = self._restored(_unclamped(lattice, self.dtype), numbers, region)
            _forbid(limits, unclamped, originals, self.tolerance)
            limits[~(np.abs(np.subtract(unclamped, originals, dtype=float)) <= limits)] = -1
        return decoded.astype(self.floats.dtype, copy=False).reshape(-1), limits.reshape(-1)

    def measure(self, lattice: Lattice, numbers: Array, workers: int) -> Audit:
        """Measure what the lattice makes of a model's numbers."""
        floats, tolerance = self.floats, self.tolerance
        # Errors are squared in this unit, so that none that matters under- or overflows.
        unit = max(min(tolerance.absolute, tolerance.rms, self.largest), self.largest * 1e-100, 1e-307)
        even = lattice if isinstance(lattice, Even) and floats.dtype == self.dtype else None

        def measure_slab(region: Region) -> tuple[Array, Array]:
            originals, figures = floats[region].reshape(-1), np.empty((4, WIDTH))
            originals.flags.writeable = False  # one compiled kernel serves read-only arrays too
            stragglers = np.empty(originals.size + WIDTH, np.int32)
            outputs = 1 / unit, stragglers, figures.reshape(-1)
            if even:
                limit = min(tolerance.absolute, sys.float_info.max)
                missing = np.array(tolerance.missing.values, self.dtype)
                slab = np.require(numbers[region], None, ("C", "W")).reshape(-1)
                found = _restore_and_compare(originals, slab, even.parameters, limit, missing, self.snapped, *outputs)
            else:
                found = _compare(originals, *self._decoded_and_limits(lattice, numbers[region], region), *outputs)
            return stragglers[:found] + np.ravel_multi_index([side.start for side in region], floats.shape), figures

        slabs = _slabs(floats.shape, _FUSED_SLAB_CELLS if even else _SLAB_CELLS)
        found, figures = zip(*each(measure_slab, slabs, workers))
        least, greatest, worst, squares = np.concatenate(figures, axis=1)
        norm = math.sqrt(squares.sum()) * unit
        return Audit(np.concatenate(found), float(least.min()), float(greatest.max()), float(worst.max()), norm)
