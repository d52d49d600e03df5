"""Floats that were once whole numbers: packed with a scale and an offset, as in GRIB, or rounded to decimals.

The cells are cut, in flat order, into equal slices, each with its own scale. Code 0 stands for a filler, and any
other code c for (base + (c + shift) * unit) / divisor, clamped to the chunk's range. Residuals mend whatever other
arithmetic once made of that.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import plain, wire
from tcompress.codec.recast.base import Decode, Encode, corrected, encode_residuals, residual_bits, signed_bits

Scale = tuple[float, float, float]  # base, unit and divisor

_FEWEST_CELLS = 256  # of a slice
_SAMPLE, _BLOCK = 1 << 12, 1 << 16  # cells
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
    # Floats with short mantissas are all multiples of their least gap too, but their own bits are fewer.
    used = int(np.bitwise_or.reduce(plain.bits_of(distinct)))
    if (used & -used) * float(np.spacing(np.sort(np.abs(distinct))[len(distinct) // 2])) > 1.5 * unit:
        return None
    # Short gaps tell the unit well enough to count the units in longer ones.
    for longest in (1.5, 4.5, 16.5, 128.5, math.inf):
        short = gaps[gaps < longest * unit]
        unit = float(short.sum() / np.rint(short / unit).sum())
    codes = np.append(0, np.rint(gaps / unit).cumsum())
    centred, rises = codes - codes.mean(), wide - wide[0]
    unit = float((centred * rises).sum() / (centred * centred).sum())
    misses = rises - codes * unit
    base = float(wide[0] + misses.mean())
    return (base, unit) if math.isfinite(base) and np.ptp(misses) <= min(8 * spacing, 0.6 * unit) else None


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

    return min((scale for scale in scales if np.isfinite(scale).all() and all(scale[1:])), key=cost)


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
    return np.array(scales).T[..., None]


def _blocks(shape: tuple[int, ...]) -> Iterator[tuple[slice, slice]]:
    """Cut the slices into blocks, so that the arithmetic in float64 takes little memory."""
    height = max(_BLOCK // shape[1], 1)
    for top, left in itertools.product(range(0, shape[0], height), range(0, shape[1], _BLOCK)):
        yield slice(top, top + height), slice(left, left + _BLOCK)


def _predicted(codes: Array, table: Array, items: Array) -> Array:
    """The table has a column each of bases, units, divisors and shifts."""
    (filler, low, high), predicted = items, np.empty(codes.shape, items.dtype)
    for block in _blocks(codes.shape):
        values = _values(codes[block] + table[3, block[0]], table[:3, block[0]], items.dtype)
        predicted[block] = np.where(values < low, low, np.where(values > high, high, values))
    predicted[codes == 0] = filler
    return predicted


def _present(values: Array, holes: Array | None) -> Array:
    return np.isfinite(values) if holes is None else np.isfinite(values) & ~holes


def encode(values: Array, holes: Array | None, inner: Encode) -> bytes | None:
    if values.dtype.kind != "f":
        return None
    present = _present(values, holes)
    for count in sorted({math.prod(values.shape[:axis]) for axis in range(values.ndim)}):
        slices = values.reshape(count, -1), present.reshape(count, -1)
        if count * _FEWEST_CELLS <= values.size and (scales := _scales(*slices)) is not None:
            return _to_bytes(values, present, scales, inner)
    return None


def encode_multiples(unit: float, values: Array, holes: Array | None, inner: Encode) -> bytes | None:
    """Encode floats that are known to be multiples of `unit`, but for a few."""
    return _to_bytes(values, _present(values, holes), np.reshape([0.0, unit, 1.0], (3, 1, 1)), inner)


def _to_bytes(values: Array, present: Array, scales: Array, inner: Encode) -> bytes | None:
    slices, filler = values.reshape(scales.shape[1], -1), values.reshape(-1)[present.argmin()]
    low, high = values.min(where=present, initial=np.inf), values.max(where=present, initial=-np.inf)
    # With these shifts a value has about the same code in all slices, and no code is below 1.
    shifts, codes = _codes(low, scales) - 1, np.zeros(slices.shape, np.int32)
    if not (_codes(high, scales) - shifts <= 4 * _MOST_CODES).all() or low > high:
        return None
    for block in _blocks(slices.shape):
        own = _codes(slices[block], scales[:, block[0]]) - shifts[block[0]]
        np.copyto(codes[block], own, "unsafe", present.reshape(slices.shape)[block])
    table, items = np.array([*scales, shifts]), np.array([filler, low, high])
    residuals = signed_bits(values) - signed_bits(_predicted(codes, table, items)).reshape(values.shape)
    head = wire.counts(len(slices)) + plain.item_bytes(items) + wire.sized(plain.encode(table))
    return head + wire.sized(inner(codes.reshape(values.shape), ~present)) + encode_residuals(residuals, inner)


def decode(reader: wire.Reader, shape: tuple[int, ...], dtype: np.dtype, inner: Decode) -> Array:
    count = reader.count(math.prod(shape), "count of slices", least=1)
    wire.require(dtype.kind == "f" and math.prod(shape) % count == 0, "count of slices")
    items, table = plain.read_items(reader, 3, dtype), plain.decode(reader.sized(), (4, count, 1), np.dtype(float))
    wire.require(np.isfinite(table).all() and table[1:3].all(), "scale")
    codes = inner(reader.sized(), shape, np.dtype(np.int32)).reshape(count, -1)
    return corrected(_predicted(codes, table, items).reshape(shape), reader.rest(), inner)
