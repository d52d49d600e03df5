"""The quantiser and coder of a decomposition's core, shared by the models that have one."""

from typing import NamedTuple

import numpy as np
from numpy import int32

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import integers, trellis
from tcompress.codec.models import rates
from tcompress.compiled.jit import kernel
from tcompress.compiled.lanes import (
    WIDTH,
    convert,
    count,
    full,
    greater,
    highest,
    lane_numbers,
    load_where,
    magnitude,
    nearest,
    store_where,
    where,
)
from tcompress.spec.options import Effort

_TRELLIS_LIMIT = 1 << 23
# Added to a magnitude before it is rounded down. It is below a half, since a smaller level takes fewer bits.
_ROUNDING = 0.38
_TRELLIS_UNIT = 0.62  # in steps
# A trailing slice of the core is dropped if none of its values passes this many steps.
_SIGNIFICANT = 0.85
_OWN_SHARE = 44


class Core(NamedTuple):
    """Level k stands for k * unit, but ±1 and ±2 for the mean of the values that they were given to."""

    levels: Array
    unit: float
    first: int  # in 64ths of the unit
    second: int
    trellised: bool

    def values(self, dtype: type, spend: bool = False) -> Array:
        """Return the coefficients that the levels stand for. With `spend`, the levels may be overwritten."""
        out: Array = self.levels.view(dtype) if spend and dtype is np.float32 else np.empty(self.levels.shape, dtype)
        _dequantise(self.levels.reshape(-1), self.unit, self.first / 64, self.second / 64, out.reshape(-1))
        return out

    def to_bytes(self, effort: Effort) -> bytes:
        chosen = _scan(self.levels.shape, effort)
        stream = integers.encode(self.levels, chosen, trellised=self.trellised)
        return wire.reals(self.unit) + wire.counts(self.first, self.second) + wire.sized(stream)

    @staticmethod
    def from_bytes(reader: wire.Reader, shape: tuple[int, ...]) -> "Core":
        unit, first, second = reader.real(), reader.count(255), reader.count(255)
        return Core(integers.decode(reader.sized(), shape), unit, first, second, False)


@kernel
def _dequantise(levels: Array, unit: float, first: float, second: float, out: Array) -> None:
    for at in range(0, levels.size, WIDTH):
        inside = lane_numbers() < levels.size - at
        level = load_where(levels, at, inside)
        size = convert(level, out.dtype)
        size = where(magnitude(level) == 1, size * first, where(magnitude(level) == 2, size * (second / 2), size))
        store_where(out, at, size * unit, inside)


@kernel
def _round(values: Array, step: float, out: Array) -> None:
    for at in range(0, values.size, WIDTH):
        inside = lane_numbers() < values.size - at
        steps = load_where(values, at, inside) * (1 / step)
        size = nearest(magnitude(steps) - (0.5 - _ROUNDING)) * step
        store_where(out, at, where(steps < 0, 0 - size, size), inside)


def rounded(values: Array, step: float) -> Array:
    """Return the values as a plain quantiser with a dead zone leaves them."""
    out = np.empty_like(values, order="C")
    _round(np.ascontiguousarray(values).reshape(-1), step, out.reshape(-1))
    return out


def _scan(shape: tuple[int, ...], effort: Effort) -> integers.Scan:
    return integers.scan(shape, thorough=effort == "best", own_share=_OWN_SHARE)


@kernel
def _row_extents(rows: Array, threshold: float, lengths: Array) -> float:
    """Note where each row's last value above the threshold ends, and return the largest magnitude."""
    largest = full(0, rows.dtype)
    for number, row in enumerate(rows):
        ends = full(0, int32)
        for at in range(0, row.size, WIDTH):
            size = magnitude(load_where(row, at, lane_numbers() < row.size - at))
            largest, ends = greater(size, largest), where(size > threshold, lane_numbers() + (at + 1), ends)
        lengths[number] = highest(ends) if count(ends > 0) else 0
    return highest(largest)


def _extent(lengths: Array) -> list[int]:
    """Return the sides of the smallest corner box, of at least one cell, that holds rows of these lengths."""
    sides = []
    while lengths.ndim:
        sides.append(int(np.flatnonzero(lengths.reshape(len(lengths), -1).any(axis=1)).max(initial=0)) + 1)
        lengths = lengths[: sides[-1]].max(axis=0)
    return [*sides, max(int(lengths), 1)]


def quantise(values: Array, step: float, effort: Effort, crop: bool = True) -> Core:
    """Quantise with about the error of a plain quantiser of this step; `crop` drops trailing zero slices."""
    values, lengths = np.ascontiguousarray(values), np.empty(values.shape[:-1], int32)
    largest = _row_extents(values.reshape(-1, values.shape[-1]), _SIGNIFICANT * step, lengths.reshape(-1))
    if crop:
        # Cropping a long axis means building a new operator and saves only zeros, so it is done only for many.
        sides = zip(_extent(lengths), values.shape)
        corner = tuple(slice(None if length > 200 and side > 0.8 * length else side) for side, length in sides)
        values = np.ascontiguousarray(values[corner])
    trellised = effort != "fast" and largest < _TRELLIS_LIMIT * step
    if trellised:
        unit = step * _TRELLIS_UNIT
        levels = trellis.quantise(values, unit, *_scan(values.shape, effort))
    else:
        unit = max(step, largest * 2.0**-29)
        levels = rounded(values / unit, 1.0).astype(int32)
    stride = rates.stride(levels.size, 1 << 14)
    sizes, given = np.abs(levels.reshape(-1)[::stride]), np.abs(values.reshape(-1)[::stride]) / unit
    sums, counts = (np.bincount(np.minimum(sizes, 3), weights, 3) for weights in (given, None))
    first, second = (min(255, round(64 * (sums[k] + 8 * k) / (counts[k] + 8))) for k in (1, 2))
    return Core(levels, unit, first, second, trellised)
