"""Lattices that lose nothing: the values' own bits, or their places in a table."""

import math
from dataclasses import dataclass

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import plain, wire
from tcompress.codec.lattices import mantissas
from tcompress.codec.lattices.base import BITS, TABLE, LowBits, Placed
from tcompress.codec.models import rates
from tcompress.codec.models.base import Indices

_FEWEST_SAMPLED = 1 << 11  # values
_CELLS_PER_ENTRY = 3  # of a table, at least


def ordered_bits(values: Array) -> Array:
    """Return int64 keys that sort as the values do, but for the upper half of uint64."""
    if values.dtype.kind != "f":
        return values.astype(np.int64)
    signed = values.view(f"i{values.itemsize}").astype(np.int64)
    return signed ^ (signed >> 63 & np.iinfo(f"i{values.itemsize}").max)


def _values(keys: Array, dtype: np.dtype) -> Array:
    if dtype.kind != "f":
        return keys.astype(dtype)
    return (keys ^ (keys >> 63 & np.iinfo(f"i{dtype.itemsize}").max)).astype(f"i{dtype.itemsize}").view(dtype)


@dataclass(frozen=True)
class Bits:
    """The key is the integer, or the float's bits, less the `idle` lowest, which are 0 in every value."""

    idle: int
    low_bits: LowBits

    def to_bytes(self) -> bytes:
        return wire.counts(BITS, self.idle) + self.low_bits.to_bytes()

    @staticmethod
    def from_bytes(reader: wire.Reader, shape: tuple[int, ...], dtype: np.dtype) -> "Bits":
        return Bits(reader.count(8 * dtype.itemsize - 1, "shift"), LowBits.from_bytes(reader, shape))

    def restore(self, numbers: Array, indices: Indices, out: Array) -> None:
        keys = self.low_bits.keys(numbers, indices)
        # The idle bits of a negative float's key are ones.
        ones = keys >> 63 & (1 << self.idle) - 1 if out.dtype.kind == "f" else 0
        out[...] = _values(keys << self.idle | ones, out.dtype)


@dataclass(frozen=True)
class ValueTable:
    """The number is a place in the sorted list of the distinct values."""

    entries: Array

    def to_bytes(self) -> bytes:
        gaps = np.diff(ordered_bits(self.entries), prepend=0)
        return wire.counts(TABLE, len(gaps)) + wire.sized(plain.encode(gaps, 9))

    @staticmethod
    def from_bytes(reader: wire.Reader, shape: tuple[int, ...], dtype: np.dtype) -> "ValueTable":
        count = reader.count(int(np.prod(shape)), "table", least=1)
        return ValueTable(_values(np.cumsum(plain.decode(reader.sized(), (count,), np.dtype(np.int64))), dtype))

    def restore(self, numbers: Array, indices: Indices, out: Array) -> None:
        out[...] = self.entries.take(numbers, mode="clip")


def distinct_values(values: Array) -> float:
    """Guess their number, from the values that a sample holds only once or twice."""
    sample = values.reshape(-1)[:: rates.stride(values.size, max(_FEWEST_SAMPLED, 8 * math.isqrt(values.size)))]
    counts = np.unique(plain.bits_of(sample), return_counts=True)[1]
    unseen = np.count_nonzero(counts == 1) ** 2 / (2 * np.count_nonzero(counts == 2) + 1)
    return float(len(counts) + unseen * (sample.size < values.size))


def has_fewer_distinct(values: Array, limit: float) -> bool:
    """Guess whether there are fewer distinct values than this. A short sample is often enough to deny it."""
    if (glance := int(2 * limit) + 2) < _FEWEST_SAMPLED:
        ordered = np.sort(values.reshape(-1)[:: rates.stride(values.size, glance)])
        if np.count_nonzero(ordered[1:] > ordered[:-1]) >= limit:
            return False
    return distinct_values(values) < limit


def _in_table(keys: Array, holes: Array | None, dtype: np.dtype) -> Placed | None:
    entries = np.sort(keys if holes is None else keys[~holes], axis=None)
    entries = entries[np.append(True, entries[1:] != entries[:-1])]
    if len(entries) * _CELLS_PER_ENTRY > keys.size or 2 * len(entries) > int(entries[-1]) - int(entries[0]):
        return None
    return Placed(ValueTable(_values(entries, dtype)), LowBits.split(np.searchsorted(entries, keys), holes)[1])


def place(values: Array, holes: Array | None) -> Placed:
    """Put real values, not all holes, on a lattice that gives back their bits."""
    if distinct_values(values) * _CELLS_PER_ENTRY < values.size and (
        placed := _in_table(ordered_bits(values), holes, values.dtype)
    ):
        return placed
    used = int(np.bitwise_or.reduce(plain.bits_of(values), axis=None, where=True if holes is None else ~holes))
    idle = (used & -used).bit_length() - 1 if used else 0
    if values.dtype.kind == "f" and idle < 4 and (placed := mantissas.place(values, holes)):
        return placed
    low_bits, field = LowBits.split(ordered_bits(values) >> idle, holes)
    return Placed(Bits(idle, low_bits), field)
