"""Floats that were once whole numbers: packed with a scale and an offset, as in GRIB, or rounded to decimals.

The cells are cut, in flat order, into equal slices, each with its own scale. Code 0 stands for a filler, and any
other code c for (base + c * unit) / divisor. Residuals mend whatever other arithmetic once made of that.
"""

import math

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import plain, wire
from tcompress.codec.recast.base import Decode, Encode, corrected, encode_residuals, residual_bits, signed_bits

Scale = tuple[float, float, float]  # base, unit and divisor

_FEWEST_CELLS = 256  # of a slice
_SAMPLE = 1 << 12  # cells
_MOST_CODES = 1 << 26
_LEAST_UNIT = 3  # spacings of the dtype; finer codes are no shorter than the floats' own bits


def _values(codes: Array, scale: Scale | Array, dtype: np.dtype) -> Array:
    base, unit, divisor = scale
    return ((base + codes * unit) / divisor).astype(dtype)


def _codes(values: Array, scale: Scale | Array) -> Array:
    base, unit, divisor = scale
    return np.rint((values.astype(float) * divisor - base) / unit)


def _fitted(distinct: Array) -> tuple[float, float] | None:
    """Return a base and a unit that put ascending values, two or more, on whole codes, if there are such."""
    wide = distinct.astype(float)
    spacing, gaps = float(np.spacing(np.abs(distinct).max())), np.diff(wide)
    unit = float(gaps.min())
    if not max(_LEAST_UNIT * spacing, (wide[-1] - wide[0]) / _MOST_CODES) <= unit < math.inf:
        return None
    # Short gaps tell the unit well enough to count the units in longer ones.
    for longest in (1.5, 4.5, 16.5, 128.5, math.inf):
        short = gaps[gaps < longest * unit]
        unit = float(short.sum() / np.rint(short / unit).sum())
    codes = np.append(0, np.rint(gaps / unit).cumsum())
    centred, rises = codes - codes.mean(), wide - wide[0]
    unit = float((centred * rises).sum() / (centred * centred).sum())
    misses = rises - codes * unit
    return (float(wide[0] + misses.mean()), unit) if np.ptp(misses) <= min(8 * spacing, 0.6 * unit) else None


def _scale(present: Array) -> Scale | None:
    """Return the scale that gives back most of a slice's bits: the fitted one, or a round one near it."""
    distinct = np.unique(present)
    if len(distinct) < 2:
        return float(distinct.sum()), 1.0, 1.0
    if not (fitted := _fitted(distinct)):
        return None
    (base, unit), sample = fitted, distinct[:: 1 + len(distinct) // 256]
    divisor = float(np.power(10.0, 1 - math.floor(math.log10(unit))))
    scales = [
        (float(np.rint(base * divisor)), float(np.rint(unit * divisor)), divisor),
        (float(distinct[0]), float(np.exp2(np.rint(math.log2(unit)))), 1.0),
        (base, unit, 1.0),
    ]

    def cost(scale: Scale) -> float:
        return residual_bits(signed_bits(sample) - signed_bits(_values(_codes(sample, scale), scale, sample.dtype)))

    return min((scale for scale in scales if np.isfinite(scale).all()), key=cost)


def _scales(slices: Array, present: Array) -> Array | None:
    """Return the bases, the units and the divisors, as a column each, if every slice has them."""
    # The cells that are tried first come from all over a slice, so that two scales within it are seen.
    middle, every = len(slices) // 2, 1 + slices.shape[1] // _SAMPLE
    if not _scale(slices[middle, ::every][present[middle, ::every]]):
        return None
    scales = []
    for values, is_present in zip(slices, present):
        if not (scale := _scale(values[is_present])):
            return None
        scales.append(scale)
    return np.array(scales).T[..., None].copy()


def _predicted(codes: Array, scales: Array, filler: Array) -> Array:
    return np.where(codes == 0, filler, _values(codes, scales, filler.dtype))


def encode(values: Array, holes: Array | None, inner: Encode) -> bytes | None:
    if values.dtype.kind != "f":
        return None
    present = np.isfinite(values) if holes is None else np.isfinite(values) & ~holes
    counts = sorted({math.prod(values.shape[:axis]) for axis in range(max(values.ndim, 1))})
    for count in (count for count in counts if count * _FEWEST_CELLS <= values.size):
        slices, is_present = values.reshape(count, -1), present.reshape(count, -1)
        if present.any() and (scales := _scales(slices, is_present)) is not None:
            return _to_bytes(slices, is_present, scales, values.shape, inner)
    return None


def _to_bytes(slices: Array, present: Array, scales: Array, shape: tuple[int, ...], inner: Encode) -> bytes | None:
    # Move each base by whole units, so that one value has about one code in all slices, and no code is below 1.
    lowest = slices.min(where=present, initial=np.inf)
    scales[0] += (_codes(lowest, scales) - 1) * scales[1]
    codes = np.where(present, _codes(slices, scales), 0)
    if not (np.isfinite(scales).all() and codes.min() >= 0 and codes.max() <= 4 * _MOST_CODES):
        return None
    codes, filler = codes.astype(np.int32), slices.reshape(-1)[present.argmin() :][:1]
    residuals = signed_bits(slices) - signed_bits(_predicted(codes, scales, filler))
    head = wire.counts(len(slices)) + plain.item_bytes(filler) + wire.sized(plain.encode(scales))
    stored = inner(codes.reshape(shape), ~present.reshape(shape))
    return head + wire.sized(stored) + encode_residuals(residuals.reshape(shape), inner)


def decode(reader: wire.Reader, shape: tuple[int, ...], dtype: np.dtype, inner: Decode) -> Array:
    count = reader.count(math.prod(shape) // _FEWEST_CELLS, "count of slices", least=1)
    wire.require(dtype.kind == "f" and math.prod(shape) % count == 0, "count of slices")
    filler, scales = plain.read_items(reader, 1, dtype), plain.decode(reader.sized(), (3, count, 1), np.dtype(float))
    wire.require(np.isfinite(scales).all() and scales[2].all(), "scale")
    codes = inner(reader.sized(), shape, np.dtype(np.int32)).reshape(count, -1)
    return corrected(_predicted(codes, scales, filler).reshape(shape), reader.rest(), inner)
