"""Lattices for limits that vary from cell to cell: an even one, under a warp that makes the limit uniform."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import labels, wire
from tcompress.codec.clamping import at_most, confine
from tcompress.codec.lattices.base import LEVELS, LOGARITHMIC, Lattice
from tcompress.codec.lattices.even import cast
from tcompress.codec.models.base import Indices, select
from tcompress.codec.plain import item_bytes, read_items
from tcompress.compiled.jit import kernel
from tcompress.compiled.lanes import (
    WIDTH,
    convert,
    fma,
    full,
    greater,
    lane_numbers,
    lesser,
    load_where,
    nearest,
    reinterpret,
    store_where,
)

LN2 = 0.6931471805599453
_TERMS = 13


@kernel
def _exp2(values: Array) -> None:
    """2**x in place, by Taylor's series about the nearest whole number: libm differs between machines."""
    for at in range(0, values.size, WIDTH):
        inside = lane_numbers() < values.size - at
        power = lesser(greater(load_where(values, at, inside), -2000), 2000)
        whole = convert(nearest(power), np.int64)
        rest, series = (power - nearest(power)) * LN2, full(1, np.float64)
        for term in range(_TERMS, 0, -1):
            series = fma(series, rest * (1 / term), 1)
        first, second = (whole >> 1) + 1023 << 52, whole - (whole >> 1) + 1023 << 52
        store_where(values, at, series * reinterpret(first, np.float64) * reinterpret(second, np.float64), inside)


def _inner_values(inner: Lattice, numbers: Array, indices: Indices) -> Array:
    values = np.empty(numbers.shape)
    inner.restore(numbers, indices, values)
    return values


@dataclass(frozen=True)
class Levels:
    """Each index along an axis has its own range and limit: y = (x - low) / limit."""

    axis: int
    table: Array  # rows: low, high, limit

    def _rows(self, along: Array | slice, rank: int) -> Array:
        return self.table[:, along].reshape(3, -1, *[1] * (rank - 1 - self.axis))

    def warp(self, values: Array) -> Array:
        low, _, limit = self._rows(slice(None), values.ndim)
        return (values - low) / np.where(limit > 0, limit, np.inf)

    def unwarp(self, warped: Array, indices: Indices) -> Array:
        low, high, limit = self._rows(indices[self.axis], warped.ndim)
        return at_most(warped * limit + low, high)

    def to_bytes(self) -> bytes:
        return wire.counts(LEVELS, self.axis) + item_bytes(self.table)

    @staticmethod
    def from_bytes(reader: wire.Reader, shape: tuple[int, ...]) -> "Levels":
        axis = reader.count(len(shape) - 1, "level axis")
        return Levels(axis, read_items(reader, 3 * shape[axis], np.dtype(float)).reshape(3, -1))


@dataclass(frozen=True)
class Logarithm:
    """y = log2 |x| between a floor and a ceiling, and its tangent beyond them.

    With a floor, y is shifted to pass through 0, and takes the sign of x. Without one, the signs are stored.
    """

    floor: float
    ceiling: float
    log_floor: float
    log_ceiling: float
    low: float
    high: float
    negative: Array | None
    negative_bytes: bytes

    def warp(self, values: Array, log2: Callable[[Array], Array] = np.log2) -> Array:
        sizes = np.abs(values, dtype=float)
        warped = log2(sizes.clip(self.floor or None, self.ceiling))
        if max(-self.low, self.high) > self.ceiling:
            warped += np.maximum(sizes / self.ceiling - 1, 0) / LN2
        if not self.floor:
            return warped
        return np.copysign(warped - self.log_floor + np.minimum(sizes / self.floor, 1) / LN2, values)

    def unwarp(self, warped: Array, indices: Indices) -> Array:
        logs = np.abs(warped) - 1 / LN2 + self.log_floor if self.floor else warped
        sizes = logs.copy()
        _exp2(sizes.reshape(-1))
        if max(-self.low, self.high) > self.ceiling:
            sizes = np.where(logs > self.log_ceiling, ((logs - self.log_ceiling) * LN2 + 1) * self.ceiling, sizes)
        if self.negative is None:
            sizes = np.copysign(np.where(logs < self.log_floor, np.abs(warped) * LN2 * self.floor, sizes), warped)
        else:
            sizes *= 1 - 2 * select(self.negative, indices).view(np.int8)
        return confine(sizes, self.low, self.high)

    def to_bytes(self) -> bytes:
        numbers = wire.reals(self.floor, self.ceiling, self.log_floor, self.log_ceiling, self.low, self.high)
        return wire.counts(LOGARITHMIC) + numbers + (b"" if self.floor else wire.sized(self.negative_bytes))

    @staticmethod
    def from_bytes(reader: wire.Reader, shape: tuple[int, ...], signs: Array | None = None) -> "Logarithm":
        floor, ceiling, log_floor, log_ceiling, low, high = (reader.real() for _ in range(6))
        negative = None
        if not floor:
            data = reader.sized()
            negative = np.broadcast_to(labels.decode(data, shape), shape) if data or signs is None else signs
        return Logarithm(floor, ceiling, log_floor, log_ceiling, low, high, negative, b"")


@dataclass(frozen=True)
class Warped:
    warp: Levels | Logarithm
    inner: Lattice

    @property
    def keeps_signs_apart(self) -> bool:
        return isinstance(self.warp, Logarithm) and not self.warp.floor and self.warp.low < 0

    def to_bytes(self) -> bytes:
        return self.warp.to_bytes() + self.inner.to_bytes()

    def restore(self, numbers: Array, indices: Indices, out: Array) -> None:
        cast(self.warp.unwarp(_inner_values(self.inner, numbers, indices), indices), out)
