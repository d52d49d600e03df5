"""Which lattice a tolerance calls for, and the parser of them all."""

import math
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import labels, wire
from tcompress.codec.extremes import extremes
from tcompress.codec.lattices import even
from tcompress.codec.lattices.base import BITS, EVEN, LEVELS, MANTISSAS, TABLE, WIDE, Lattice, Placed
from tcompress.codec.lattices.exact import Bits, ValueTable
from tcompress.codec.lattices.mantissas import Mantissas
from tcompress.codec.lattices.warped import LN2, Levels, Logarithm, Warped
from tcompress.spec.options import Options
from tcompress.spec.tolerance import Tolerance

_UNIFORM = math.sqrt(3)  # the largest error of a plain quantiser, over its root mean square
_FLOAT64_SLACK = 2.0**-49  # what the decoder's few operations in float64 can add, relative to a value
_ROW_BITS = 3 * 64  # of each level in the table of a `Levels` lattice
_PLAIN: dict[int, Any] = {EVEN: even.Even, WIDE: even.Wide, BITS: Bits, TABLE: ValueTable}


def span(values: Array) -> tuple[float, float]:
    """Return the least and the greatest finite value, or two NaN."""
    found = extremes(values.reshape(-1), -math.inf, math.inf, 1)
    return (found[0], found[1]) if found else (math.nan, math.nan)


def _cast_error(largest: Any, dtype: np.dtype) -> Any:
    """Return the most that the cast to a dtype moves a value of up to this magnitude."""
    if dtype.kind != "f":
        return 0.5
    limits = np.finfo(dtype)
    return np.maximum(np.ldexp(float(limits.eps), np.frexp(largest)[1] - 2), float(limits.smallest_subnormal) / 2)


def _before_cast(error: Any, largest: Any, dtype: np.dtype) -> Any:
    """Return the error to allow in float64. The cast at most doubles it, since the original is of the dtype."""
    return np.maximum(error - _cast_error(largest, dtype), error / 2) - _FLOAT64_SLACK * largest


def _is_too_fine(values: Array, error: float, largest: float, dtype: np.dtype) -> bool:
    """Tell whether the bound is below the spacing of most values, so that their own bits are the shorter."""
    if error > 2 * _cast_error(largest, dtype):
        return False
    sample = np.abs(values.reshape(-1)[:: 1 + values.size // 1000], dtype=float)
    present = sample[np.isfinite(sample)]
    return not present.size or bool(np.mean(error < 2 * _cast_error(present, dtype)) > 0.5)


def _evenly(
    values: Array, dtype: np.dtype, low: float, high: float, tolerance: Tolerance, snapped: bool
) -> Placed | None:
    error, rms, largest, integral = tolerance.absolute, tolerance.rms, max(-low, high), dtype.kind != "f"
    if snapped:
        return even.on_grid(values, low, high, even.snapped_unit(error, integral))
    if _is_too_fine(values, min(error, rms * _UNIFORM), largest, dtype):
        return None
    if integral and high - low < even.HIGHEST_TOP:
        return even.place(values, low, high, error, rms, integral=True)
    noise = min(_cast_error(largest, dtype) / _UNIFORM / rms, 0.8) if rms < math.inf else 0.0
    return even.place(values, low, high, float(_before_cast(error, largest, dtype)), rms * math.sqrt(1 - noise**2))


def _under(warp: Levels | Logarithm, values: Array, error: float, snapped: bool) -> Placed | None:
    warped = warp.warp(values)
    low, high = span(warped)
    if not error > 0 or np.count_nonzero(np.isfinite(warped)) != np.count_nonzero(np.isfinite(values)):
        return None
    if snapped:
        inner = even.on_grid(warped, low, high, even.snapped_unit(error, False))
    else:
        inner = even.place(warped, low, high, error - _FLOAT64_SLACK * max(-low, high), math.inf)
    return inner and Placed(Warped(warp, inner.lattice), replace(inner.field, warped=isinstance(warp, Logarithm)))


def _by_levels(values: Array, dtype: np.dtype, tolerance: Tolerance, ceiling: float) -> Placed | None:
    others = tuple(axis for axis in range(values.ndim) if axis != tolerance.level_axis)
    finite = np.where(np.isfinite(values), values, np.nan)
    low, high = (np.nan_to_num(ufunc.reduce(finite, others).astype(float)) for ufunc in (np.fmin, np.fmax))
    limits = _before_cast(np.minimum(tolerance.level_errors, min(ceiling, 1e300)), np.maximum(-low, high), dtype)
    if ((limits <= 0) & (low < high)).any():
        return None
    return _under(Levels(tolerance.level_axis, np.stack([low, high, limits.clip(0)])), values, 1.0, False)


def _logarithmically(
    values: Array, dtype: np.dtype, low: float, high: float, tolerance: Tolerance, absolute: float, options: Options
) -> Placed | None:
    # The cast to an integer has no relative limit, but at most doubles the error.
    relative, floor = min(tolerance.relative, 1e3), tolerance.floor
    rounding = float(np.finfo(dtype).eps) / 2 if dtype.kind == "f" else math.inf
    kept = max(relative - rounding * (1 + relative), relative / 2)
    if relative < 2 * rounding < math.inf or kept < 1e-12:
        return None
    ceiling = min(absolute / relative, sys.float_info.max)
    floor = min(floor, ceiling)
    if not ceiling > 0:
        return None
    negative = None if floor else (values < 0).view(np.uint8)
    stored = b"" if negative is None else labels.encode(negative, options.effort, 1)
    warp = Logarithm(floor, ceiling, math.log2(floor or 1), math.log2(ceiling), low, high, negative, stored)
    return _under(warp, values, math.log1p(kept) / LN2 * (1 - 1e-9) - 1e-14, options.snapped)


def simplified(tolerance: Tolerance, cells: int) -> Tolerance:
    """Give all levels the tightest one's limit, if that costs fewer bits than a table of their own limits."""
    if not tolerance.level_errors:
        return tolerance
    limits = np.minimum(tolerance.level_errors, tolerance.absolute)
    if not limits.min() > 0 or cells * np.log2(limits / limits.min()).mean() > _ROW_BITS * limits.size:
        return tolerance
    return replace(tolerance, absolute=float(limits.min()), level_errors=())


def place(
    values: Array, low: float, high: float, dtype: np.dtype, tolerance: Tolerance, options: Options
) -> Placed | None:
    """Put float32 or float64 values, with NaN in the holes, on a lattice; None if only their own bits will do.

    `dtype` is what the values will be returned as.
    """
    if not low < high or (dtype.kind != "f" and max(-low, high) >= 2.0**51):
        return None
    if tolerance.relative == math.inf and not tolerance.level_errors:
        return _evenly(values, dtype, low, high, tolerance, options.snapped)
    absolute = min(tolerance.absolute, tolerance.rms * _UNIFORM * 0.98)
    if tolerance.relative == math.inf:
        return _by_levels(values, dtype, tolerance, absolute)
    absolute = min([absolute, *(error for error in tolerance.level_errors if error)])
    return _logarithmically(values, dtype, low, high, tolerance, absolute, options)


def parse(
    reader: wire.Reader, shape: tuple[int, ...], dtype: np.dtype, absent: Array | None, signs: Array | None = None
) -> Lattice:
    """`signs` are those of the coarser tier, if it stores any."""
    kind = reader.count(MANTISSAS, "lattice")
    if kind == MANTISSAS:
        return Mantissas.from_bytes(reader, dtype, absent)
    if kind in _PLAIN:
        return _PLAIN[kind].from_bytes(reader, shape, dtype)
    warp = Levels.from_bytes(reader, shape) if kind == LEVELS else Logarithm.from_bytes(reader, shape, signs)
    inner = reader.count(WIDE, "lattice")
    wire.require(inner in (EVEN, WIDE), "lattice")
    return Warped(warp, _PLAIN[inner].from_bytes(reader, shape, dtype))
