"""Evenly spaced values: number k stands for (k + base) * unit, clamped to the chunk's range."""

import math
from dataclasses import dataclass

import numpy as np
from numpy import float32, float64, int32, int64

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.clamping import at_least, at_most
from tcompress.codec.lattices.base import EVEN, WIDE, LowBits, Placed
from tcompress.codec.models.base import ABSENT, ANY_STEP, HIGHEST_TOP, Field, Indices
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    convert,
    greater,
    lane_numbers,
    lesser,
    load,
    load_where,
    magnitude,
    nearest,
    reinterpret,
    store,
    store_where,
    total,
    where,
)

_FINE = 255  # units to a step, so that a prediction can fall between the values of a plain quantiser
_UNITS_PER_RMS = 64
_EXACT_INTEGERS = 2.0**51
_SMALLEST_UNIT = 2.0**-1022  # its inverse is finite
_ROUNDER = 1.5 * 2.0**52
_SNAPPED_MARGIN = 1 - 2.0**-10


@inline
def _snap_vector(
    values: Array, at: int, inside: Vector, base: float, per_unit: float, top: int, numbers: Array, fractions: Array
) -> Vector:
    """Return 1 in the lanes that are not finite."""
    value = load_where(values, at, inside)
    finite, exact = magnitude(value) < np.inf, convert(value, float64) * per_unit - base
    # Adding this much rounds to a whole number, and leaves it in the low bits.
    number = lesser(greater(convert(reinterpret(exact + _ROUNDER, int64), int32), 0), top)
    if fractions.size:
        store_where(fractions, at, where(finite, convert(exact - nearest(exact), float32), 0), inside)
    store_where(numbers, at, where(finite, number, ABSENT), inside)
    return convert(~finite, int32)


@kernel
def _snap(values: Array, base: float, unit: float, top: int, numbers: Array, fractions: Array) -> int:
    """Return the number of values that are not finite, which become ABSENT. `fractions` may be empty."""
    tail, rest = values.size // WIDTH * WIDTH, (base, 1 / unit, top, numbers, fractions)
    absent = _snap_vector(values, tail, lane_numbers() < values.size - tail, *rest)
    for at in range(0, tail, WIDTH):
        absent += _snap_vector(values, at, lane_numbers() >= 0, *rest)
    return total(absent)


@inline
def unclamped_value(number: Vector, base: float, unit: float) -> Vector:
    return (convert(number, float64) + base) * unit


@inline
def value_of(number: Vector, base: float, unit: float, low: float, high: float) -> Vector:
    return lesser(greater(unclamped_value(number, base, unit), low), high)


@kernel
def _restore(numbers: Array, base: float, unit: float, low: float, high: float, out: Array) -> None:
    tail = numbers.size // WIDTH * WIDTH
    for at in range(0, tail, WIDTH):
        store(out, at, convert(value_of(load(numbers, at), base, unit, low, high), out.dtype))
    inside = lane_numbers() < numbers.size - tail
    last = value_of(load_where(numbers, tail, inside), base, unit, low, high)
    store_where(out, tail, convert(last, out.dtype), inside)


def cast(values: Array, out: Array) -> None:
    """Write floats that lie within the range of out's dtype, rounded to it."""
    out[...] = values if out.dtype.kind == "f" else np.rint(values)


@dataclass(frozen=True)
class Even:
    base: float
    unit: float
    low: float
    high: float

    @property
    def parameters(self) -> tuple[float, float, float, float]:
        return self.base, self.unit, self.low, self.high

    def to_bytes(self) -> bytes:
        return wire.counts(EVEN) + wire.reals(*self.parameters)

    @staticmethod
    def from_bytes(reader: wire.Reader, shape: tuple[int, ...], dtype: np.dtype) -> "Even":
        return Even(*reader.reals(4))

    def restore(self, numbers: Array, indices: Indices, out: Array) -> None:
        direct = out.flags.c_contiguous and out.flags.aligned and out.dtype in (float32, float64)
        floats = out if direct else np.empty(out.shape, float32 if out.dtype == float32 else float64)
        flat = np.require(numbers, None, ("C", "W")).reshape(-1)
        _restore(flat, *self.parameters, floats.reshape(-1))
        if not direct:
            cast(floats, out)


@dataclass(frozen=True)
class Wide:
    """An even lattice with more values than a model can number: key k stands for k * unit."""

    unit: float
    low: float
    high: float
    low_bits: LowBits

    def to_bytes(self) -> bytes:
        return wire.counts(WIDE) + wire.reals(self.unit, self.low, self.high) + self.low_bits.to_bytes()

    @staticmethod
    def from_bytes(reader: wire.Reader, shape: tuple[int, ...], dtype: np.dtype) -> "Wide":
        return Wide(reader.real(), reader.real(), reader.real(), LowBits.from_bytes(reader, shape))

    def restore(self, numbers: Array, indices: Indices, out: Array) -> None:
        cast(at_most(at_least(self.low_bits.keys(numbers, indices) * self.unit, self.low), self.high), out)


def _placed(values: Array, lattice: Even, step: int, rms: float, coarse: bool = False) -> Placed:
    top = round(lattice.high / lattice.unit - lattice.base)
    numbers, flat = np.empty(values.shape, int32), values.reshape(-1)
    flat.flags.writeable = False  # one compiled kernel serves read-only arrays too
    fractions = np.empty(values.shape if coarse else 0, float32)
    holes = _snap(flat, lattice.base, lattice.unit, top, numbers.reshape(-1), fractions.reshape(-1))
    return Placed(
        lattice, Field(numbers, top, min(step, ANY_STEP), rms, holes, fractions=fractions if coarse else None)
    )


def on_grid(values: Array, low: float, high: float, unit: float) -> Placed | None:
    """Round to the multiples of `unit`, which a model must then return exactly."""
    if not max(-low, high, _SMALLEST_UNIT * _EXACT_INTEGERS) < _EXACT_INTEGERS * unit:
        return None
    if high / unit - low / unit < HIGHEST_TOP - 1:
        return _placed(values, Even(float(round(low / unit)), unit, low, high), 1, math.inf, coarse=True)
    holes = ~np.isfinite(values)
    keys = np.rint(np.where(holes, low, values).astype(float64) / unit).astype(np.int64)
    low_bits, field = LowBits.split(keys, holes if holes.any() else None)
    return Placed(Wide(unit, low, high, low_bits), field)


def snapped_unit(error: float, integral: bool) -> float:
    """Return the spacing of the one grid that a bound stands for, whatever the chunk."""
    error = min(error, 1e300)
    return 2.0 * math.floor(error) + 1 if integral else 2 * error * _SNAPPED_MARGIN


def place(values: Array, low: float, high: float, error: float, rms: float, integral: bool = False) -> Placed | None:
    """Put float32 or float64 values in [low, high], with NaN in the holes, on a lattice that allows these errors.

    Return None where float64 cannot tell the lattice's values apart.
    """
    half_range = high / 2 - low / 2
    error, rms = (limit if limit / 2 < half_range else math.inf for limit in (error, rms))
    if integral and half_range < HIGHEST_TOP / 2 and max(-low, high) < _EXACT_INTEGERS:
        step = 2 * int(min(error, HIGHEST_TOP)) + 1 if rms >= 0.3 else 1
        return _placed(values, Even(low, 1.0, low, high), step, rms if step > 1 else math.inf)
    unit = min(error / _FINE * 2, rms / _UNITS_PER_RMS, half_range / 64)
    unit = max(unit, half_range / HIGHEST_TOP * 2.001, max(-low, high) / _EXACT_INTEGERS * 4, _SMALLEST_UNIT)
    if unit > min(error / 1.5, rms / 2):
        return on_grid(values, low, high, min(2 * error, 3.4 * rms))
    step = ANY_STEP
    if error < unit * HIGHEST_TOP:
        step = int(error / unit * 2 + 1e-6) - 1 | 1
        unit = error / step * 2
    # Rounding to the lattice adds its own error to the model's.
    return _placed(values, Even(low / unit, unit, low, high), step, math.sqrt((rms / unit) ** 2 - 1 / 12))
