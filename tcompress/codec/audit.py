"""The encoder's last word: the bound, checked on exactly the values that the decoder will return."""

import functools
import math
import sys
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, float64

from tcompress.base.arrays import Array
from tcompress.base.threads import each
from tcompress.codec.lattices.base import Lattice
from tcompress.codec.lattices.even import Even, unclamped_value, value_of
from tcompress.codec.lattices.warped import Warped
from tcompress.codec.models import split
from tcompress.codec.models.base import Region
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
    highest,
    lane_numbers,
    lesser,
    load,
    load_where,
    lowest,
    magnitude,
    store,
    store_where,
    total,
    where,
)
from tcompress.spec.tolerance import Tolerance

_SLAB_CELLS = 1 << 17
_FUSED_SLAB_CELLS = 1 << 21
_FIGURES = 5
_BLOCK = 1024  # cells
_SCREEN_MARGIN = 1 + 2.0**-22  # covers the rounding of a difference in float32
_TINY = sys.float_info.min
# The least and the greatest value, the worst error, the sums of the scaled errors' squares and of those errors,
# the number of stragglers, and how many of the pinned cells have been passed.
Tally = tuple[Vector, Vector, Vector, Vector, Vector, int, int]
# The scale of the errors in sums, the flat places of the pinned cells, and where stragglers and any shares go.
Outputs = tuple[float, Array, Array, Array]


class Audit(NamedTuple):
    """What holds once the stragglers, the cells that are pinned or outside their limit, are stored exactly."""

    stragglers: Array
    minimum: float
    maximum: float
    max_error: float
    norm: float  # of the errors
    total: float  # of the errors, with their signs
    # Each cell's error, with its sign, as a share of its bound; or the mean of those over each run that was asked for.
    shares: Array


@inline
def _no_tally(originals: Array) -> Tally:
    zero = full(0, float64)
    return full(np.inf, originals.dtype), full(-np.inf, originals.dtype), zero, zero, zero, 0, 0


@inline
def _error(original: Vector, value: Vector) -> Vector:
    return magnitude(convert(value, float64) - convert(original, float64))


@inline
def _add(
    tally: Tally, at: int, stop: int, original: Vector, value: Vector, good: Vector, per_bound: Vector, outputs: Outputs
) -> Tally:
    least, greatest, worst, squares, errors, found, passed = tally
    scale, pinned, stragglers, shares = outputs
    inside = lane_numbers() < stop - at
    while passed < pinned.size and pinned[passed] < min(at + WIDTH, stop):
        good &= lane_numbers() != pinned[passed] - at
        passed += 1
    present = inside & (magnitude(original) < np.inf)
    if count(present & ~good):
        compress(stragglers, found, lane_numbers() + at, present & ~good)
        found += count(present & ~good)
    error = where(present & good, convert(value, float64) - convert(original, float64), 0)
    if shares.size:
        store_where(shares, at, convert(error * per_bound, float32), inside)
    value, scaled = where(present, where(good, value, original), np.nan), error * scale
    least, greatest, worst = lesser(value, least), greater(value, greatest), greater(magnitude(error), worst)
    return least, greatest, worst, fma(scaled, scaled, squares), errors + scaled, found, passed


@inline
def _report(tally: Tally, figures: Array) -> int:
    least, greatest, worst, squares, errors, found, _ = tally
    for row, figure in enumerate((convert(least, float64), convert(greatest, float64), worst, squares, errors)):
        store(figures, row * WIDTH, figure)
    return found


@kernel
def _compare(
    originals: Array, decoded: Array, limits: Array, bias_scale: float, outputs: Outputs, figures: Array
) -> int:
    tally = _no_tally(originals)
    for at in range(0, originals.size, WIDTH):
        inside = lane_numbers() < originals.size - at
        original, value = load_where(originals, at, inside), load_where(decoded, at, inside)
        limit = load_where(limits, at, inside)
        per_bound = 1 / greater(lesser(limit, bias_scale), _TINY)
        tally = _add(tally, at, originals.size, original, value, _error(original, value) <= limit, per_bound, outputs)
    return _report(tally, figures)


@inline
def _screen(
    originals: Array, numbers: Array, start: int, stop: int, even: tuple[float, float, float, float], missing: Array,
    per_bound: float, shares: Array, has_holes: bool,
) -> tuple[Vector, Vector, float, float, float]:  # fmt: skip
    """Measure whole vectors in the originals' own precision, which takes half the time.

    Return the least and the greatest value, a limit on the errors, and the sums of the shares squared and plain.
    The limit is infinite if a value may have turned into a missing one.
    """
    least, greatest = full(np.inf, originals.dtype), full(-np.inf, originals.dtype)
    worst, squares, shares_sum = full(0, originals.dtype), full(0, float32), full(0, float32)
    for at in range(start, stop, WIDTH):
        original = load(originals, at)
        # Rounding keeps order, so the clamp may follow the cast.
        value = convert(unclamped_value(load(numbers, at), even[0], even[1]), originals.dtype)
        value = lesser(greater(value, even[2]), even[3])
        error = value - original
        if has_holes:
            value += original - original  # which is 0, but NaN in the holes
            error = where(value == value, error, 0)
        share = convert(error * per_bound, float32)
        if shares.size:
            store(shares, at, share)
        least, greatest, worst = lesser(value, least), greater(value, greatest), greater(magnitude(error), worst)
        squares, shares_sum = fma(share, share, squares), shares_sum + share
    low, high, worst_error = lowest(least), highest(greatest), float(float64(highest(worst)))
    # The difference of two floats is exact if neither is more than twice the other.
    worst_error *= 1 if max(low, -high) > 4 * worst_error else _SCREEN_MARGIN
    for marker in missing:
        worst_error = np.inf if low <= marker <= high else worst_error
    return least, greatest, worst_error, total(squares), total(shares_sum)


@kernel
def _restore_and_compare(
    originals: Array, numbers: Array, even: tuple[float, float, float, float], limit: float, missing: Array,
    snapped: bool, may_screen: bool, runs: tuple[int, int, Array], bias_scale: float, outputs: Outputs, figures: Array,
) -> int:  # fmt: skip
    """The usual case in one pass: floats on an even lattice, with one limit for all.

    A screened block is measured in full only if it may hold the worst error so far, or a straggler. `runs` has the
    first cell's place in the chunk, the length of a run, and room for the sum of each run's scaled errors.
    """
    tally, per_bound, record, start = _no_tally(originals), 1 / max(bias_scale, _TINY), 0.0, 0
    (scale, pinned, _, shares), (first, length, sums) = outputs, runs
    is_plain = not shares.size  # a quicker loop serves until it meets a hole
    low = high = _no_tally(originals)[0]
    own_worst = own_squares = own_sum = 0.0
    while start < originals.size:
        least, greatest, worst, squares, errors, found, passed = tally
        run = (first + start) // length
        stop = min(start + _BLOCK, originals.size, (run + 1) * length - first)
        whole = stop - (stop - start) % WIDTH
        if may_screen and (passed == pinned.size or pinned[passed] >= whole):
            given = originals, numbers, start, whole, even, missing, per_bound
            if is_plain:
                low, high, own_worst, own_squares, own_sum = _screen(*given, shares[:0], False)
                is_plain = own_squares < np.inf
            if not is_plain:
                low, high, own_worst, own_squares, own_sum = _screen(*given, shares, True)
            if own_worst <= record:
                squares += own_squares * (bias_scale * scale) ** 2 / WIDTH
                sums[run], start = sums[run] + own_sum * bias_scale * scale, whole
                tally = lesser(low, least), greater(high, greatest), worst, squares, errors, found, passed
        if start == stop:
            continue
        for at in range(start, stop, WIDTH):
            inside = lane_numbers() < stop - at
            original, number = load_where(originals, at, inside), load_where(numbers, at, inside)
            value = unclamped = convert(value_of(number, even[0], even[1], even[2], even[3]), originals.dtype)
            good = _error(original, value) <= limit
            if snapped:
                unclamped = convert(unclamped_value(number, even[0], even[1]), originals.dtype)
                good &= _error(original, unclamped) <= limit
            for marker in missing:
                good &= (value != marker) & (unclamped != marker)
            tally = _add(tally, at, stop, original, value, good, full(per_bound, float64), outputs)
        least, greatest, worst, squares, errors, found, passed = tally
        record, start, sums[run] = highest(worst), stop, sums[run] + total(errors)
        tally = least, greatest, worst, squares, full(0, float64), found, passed
    return _report(tally, figures)


def cell_limits(originals: Array, region: Region, tolerance: Tolerance) -> Array:
    """Return the largest error that each value of a region may have."""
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
    for threshold in map(np.float64, tolerance.thresholds):
        limits[(decoded < threshold) != (originals < threshold)] = -1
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
    if math.prod(shape) <= cells:
        return [tuple(slice(0, length) for length in shape)]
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
    pinned: Array  # the ascending flat places of cells that must be exact

    def _restored(self, lattice: Lattice, numbers: Array, region: Region) -> Array:
        decoded = np.empty(numbers.shape, self.dtype)
        lattice.restore(numbers, tuple(np.arange(side.start, side.stop) for side in region), decoded)
        return decoded

    def _decoded_and_limits(self, lattice: Lattice, numbers: Array, region: Region) -> tuple[Array, Array]:
        originals, decoded = self.floats[region], self._restored(lattice, numbers, region)
        limits = cell_limits(originals, region, self.tolerance)
        _forbid(limits, decoded, originals, self.tolerance)
        if self.snapped:
            unclamped = self._restored(_unclamped(lattice, self.dtype), numbers, region)
            _forbid(limits, unclamped, originals, self.tolerance)
            limits[~(np.abs(np.subtract(unclamped, originals, dtype=float)) <= limits)] = -1
        return decoded.astype(self.floats.dtype, copy=False).reshape(-1), limits.reshape(-1)

    def weightings(self, has_holes: bool) -> list[Array | None]:
        """Return each way in which cells count in a mean of their errors' shares.

        They count the same. Where their limits differ they also count by those, as they do in a total.
        """
        present = np.isfinite(self.floats) if has_holes else None
        if self.tolerance.relative == math.inf and not self.tolerance.level_errors:
            return [present]
        limits = cell_limits(self.floats, (slice(None),) * self.floats.ndim, self.tolerance)
        limits = np.where(True if present is None else present, limits.clip(0, self.tolerance.bias_scale), 0)
        return [present, (limits / max(limits.max(), _TINY)).astype(float32)]

    def _even(self, lattice: Lattice) -> Even | None:
        """Return the lattice if one kernel can both restore and measure its values."""
        is_plain = self.floats.dtype == self.dtype and not self.tolerance.thresholds
        return lattice if is_plain and isinstance(lattice, Even) else None

    def can_average(self, lattice: Lattice, run: int) -> bool:
        """Tell whether `measure` can give the mean share of each run of so many cells, in place of every share."""
        return bool(self._even(lattice)) and run >= min(_BLOCK, self.floats.size) and self.tolerance.bias_scale > _TINY

    def measure(self, lattice: Lattice, numbers: Array, workers: int, run: int = 0) -> Audit:
        """Measure what the lattice makes of a model's numbers."""
        floats, tolerance, even = self.floats, self.tolerance, self._even(lattice)
        shares, length = np.empty(0 if run else floats.size, float32), run or floats.size
        # Errors are squared in this unit, so that none that matters under- or overflows.
        unit = max(min(tolerance.absolute, tolerance.rms, self.largest), self.largest * 1e-100, 1e-307)
        may_screen = not self.snapped and 1e-30 < tolerance.bias_scale <= min(unit, 1e30)

        def measure_slab(region: Region) -> tuple[Array, Array, Array]:
            originals, figures = floats[region].reshape(-1), np.empty((_FIGURES, WIDTH))
            originals.flags.writeable = False  # one compiled kernel serves read-only arrays too
            first = int(np.ravel_multi_index([side.start for side in region], floats.shape))
            stragglers, sums = np.empty(originals.size + WIDTH, np.int32), np.zeros(floats.size // length)
            pinned = self.pinned[self.pinned.searchsorted(first) :] - first if first else self.pinned
            outputs = 1 / unit, pinned, stragglers, shares[first : first + originals.size]
            rest = tolerance.bias_scale, outputs, figures.reshape(-1)
            if even:
                limit = min(tolerance.absolute, sys.float_info.max)
                missing = np.array(tolerance.missing.values, self.dtype)
                slab, runs = np.require(numbers[region], None, ("C", "W")).reshape(-1), (first, length, sums)
                found = _restore_and_compare(
                    originals, slab, even.parameters, limit, missing, self.snapped, may_screen, runs, *rest
                )
            else:
                found = _compare(originals, *self._decoded_and_limits(lattice, numbers[region], region), *rest)
            return stragglers[:found] + first, figures, sums

        slabs = _slabs(floats.shape, _FUSED_SLAB_CELLS if even else _SLAB_CELLS)
        found, figures, own_sums = zip(*each(measure_slab, slabs, workers))
        least, greatest, worst, squares, errors = np.concatenate(figures, axis=1).tolist()
        sums = functools.reduce(np.add, own_sums)
        totals = math.sqrt(sum(squares)) * unit, (sum(errors) + float(sums.sum())) * unit
        wanted = sums * (unit / tolerance.bias_scale / run) if run else shares.reshape(floats.shape)
        return Audit(np.concatenate(found), min(least), max(greatest), max(worst), *totals, wanted)
