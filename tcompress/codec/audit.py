"""The encoder's last word: the bound, checked on exactly the values that the decoder will return."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy import float64

from tcompress.codec.lattices.base import Lattice
from tcompress.codec.lattices.warped import Warped
from tcompress.codec.models import split
from tcompress.codec.models.base import Region
from tcompress.codec.settings import Array, Tolerance
from tcompress.compiled.jit import kernel
from tcompress.compiled.lanes import (
    WIDTH,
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


class Audit(NamedTuple):
    """What holds once the stragglers, the cells outside their limit, are stored exactly."""

    stragglers: Array
    minimum: float
    maximum: float
    max_error: float
    norm: float  # of the errors


@kernel
def _compare(
    originals: Array, decoded: Array, limits: Array, scale: float, stragglers: Array, figures: Array
) -> int:
    """List the stragglers; fill `figures` with each lane's least, greatest, worst error and scaled squares."""
    least, greatest = full(np.inf, originals.dtype), full(-np.inf, originals.dtype)
    worst, squares, found = full(0, float64), full(0, float64), 0
    for at in range(0, originals.size, WIDTH):
        inside = lane_numbers() < originals.size - at
        original, value = load_where(originals, at, inside), load_where(decoded, at, inside)
        present = inside & (magnitude(original) < np.inf)
        error = where(present, magnitude(convert(value, float64) - convert(original, float64)), 0)
        good = error <= (load_where(limits, at, inside) if limits.size > 1 else full(limits[0], float64))
        if count(present & ~good):
            compress(stragglers, found, lane_numbers() + at, present & ~good)
            found += count(present & ~good)
            value, error = where(good, value, original), where(good, error, 0)
        value = where(present, value, np.nan)
        least, greatest, worst = lesser(value, least), greater(value, greatest), greater(error, worst)
        squares = fma(error * scale, error * scale, squares)
    for row, figure in enumerate((convert(least, float64), convert(greatest, float64), worst, squares)):
        store(figures, row * WIDTH, figure)
    return found


def _limits(originals: Array, region: Region, tolerance: Tolerance) -> Array:
    limits = np.array([min(tolerance.absolute, np.finfo(float).max)])
    if tolerance.level_errors:
        levels = np.array(tolerance.level_errors[region[tolerance.level_axis]])
        limits = np.minimum(limits, levels.reshape(-1, *[1] * (originals.ndim - 1 - tolerance.level_axis)))
    if tolerance.relative < math.inf:
        sizes = np.abs(originals, dtype=float)
        limits = np.minimum(limits, tolerance.relative * np.maximum(sizes, tolerance.floor))
    return np.broadcast_to(limits, originals.shape).flatten() if limits.size > 1 else limits.reshape(1)


def _unclamped(lattice: Any, dtype: np.dtype) -> Any:
    if isinstance(lattice, Warped):
        return Warped(_unclamped(lattice.warp, dtype), _unclamped(lattice.inner, np.dtype(float)))
    ends = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return replace(
        lattice,
        low=max(float(ends.min), -(2.0**62) if dtype.kind != "f" else -math.inf),
        high=min(float(ends.max), 2.0**62 if dtype.kind != "f" else math.inf),
    )


def slabs(shape: tuple[int, ...]) -> list[Region]:
    """Cut a shape into contiguous regions that fit in the cache."""
    parts = [1] * len(shape)
    for axis, length in enumerate(shape):
        parts[axis] = min(length, -(-math.prod(shape[axis:]) // _SLAB_CELLS))
        if math.prod(shape[axis + 1 :]) < 4 * _SLAB_CELLS:
            break
    return split.regions(shape, tuple(parts))


def audit(
    floats: Array,
    largest: float,
    dtype: np.dtype,
    lattice: Lattice,
    numbers: Array,
    tolerance: Tolerance,
    snapped: bool,
    workers: int,
) -> Audit:
    """Measure what the lattice makes of a model's numbers.

    `floats` are the originals, up to `largest` in size, with NaN in the holes.
    """
    # Errors are squared in this unit, so that none that matters under- or overflows.
    unit = max(min(tolerance.absolute, tolerance.rms, largest), largest * 1e-100, 1e-307)
    # Clamping may hide that a grid value misses its bound, until a later write widens the chunk's range.
    views = [lattice, *([_unclamped(lattice, dtype)] if snapped else [])]

    def measure(region: Region) -> tuple[Array, Array]:
        originals, indices = floats[region], tuple(np.arange(side.start, side.stop) for side in region)
        decoded, *unclamped = np.empty((len(views), *originals.shape), dtype)
        for view, out in zip(views, (decoded, *unclamped)):
            view.restore(numbers[region], indices, out)
        limits, wrong = _limits(originals, region, tolerance), _forbidden(decoded, originals, tolerance)
        for grid_values in unclamped:
            wrong |= _forbidden(grid_values, originals, tolerance)
            wrong |= ~(
                np.abs(np.subtract(grid_values, originals, dtype=float)).reshape(-1) <= limits
            ).reshape(originals.shape)
        decoded = decoded.astype(floats.dtype, copy=False)
        if wrong is not False:
            decoded[wrong] = np.nan
        flat, figures, stragglers = (
            originals.reshape(-1),
            np.empty((4, WIDTH)),
            np.empty(decoded.size + WIDTH, np.int32),
        )
        flat.flags.writeable = False
        found = _compare(flat, decoded.reshape(-1), limits, 1 / unit, stragglers, figures.reshape(-1))
        return stragglers[:found] + np.ravel_multi_index(
            [side.start for side in region], floats.shape
        ), figures

    found, figures = zip(*each(measure, slabs(floats.shape), workers))
    least, greatest, worst, squares = np.concatenate(figures, axis=1)
    norm = math.sqrt(squares.sum()) * unit
    return Audit(np.concatenate(found), float(least.min()), float(greatest.max()), float(worst.max()), norm)


def _forbidden(decoded: Array, originals: Array, tolerance: Tolerance) -> Array | bool:
    """Return where a value turned into a missing one, or lost a sign that it must keep."""
    wrong: Array | bool = False
    if tolerance.missing.values:
        wrong = tolerance.missing.mask(decoded)
    if 1 <= tolerance.relative < math.inf and not tolerance.floor:
        wrong = wrong | (np.sign(decoded) != np.sign(originals))
    return wrong
