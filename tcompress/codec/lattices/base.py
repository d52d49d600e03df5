"""What all lattices share."""

from typing import NamedTuple, Protocol

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import plain, wire
from tcompress.codec.models.base import ABSENT, HIGHEST_TOP, Field, Indices, select

EVEN, LEVELS, LOGARITHMIC, WIDE, BITS, TABLE, MANTISSAS = range(7)


class Lattice(Protocol):
    def to_bytes(self) -> bytes:
        """Return its number in the format, and its parameters."""

    def restore(self, numbers: Array, indices: Indices, out: Array) -> None:
        """Write the values of a selection, given its numbers, which may be anything in the holes."""


class Placed(NamedTuple):
    lattice: Lattice
    field: Field


class LowBits(NamedTuple):
    """Keys too wide for a model: it gets their high bits less `base`, and the low bits are stored."""

    base: int
    shift: int
    bits: Array | None

    @staticmethod
    def split(keys: Array, holes: Array | None) -> tuple["LowBits", Field]:
        """Split int64 keys."""
        present = keys if holes is None else keys[~holes]
        low, high = int(present.min()), int(present.max())
        shift = 0
        while (high >> shift) - (low >> shift) > HIGHEST_TOP:
            shift += 1
        numbers, bits = ((keys >> shift) - (low >> shift)).astype(np.int32), None
        if shift:
            bits = (keys & (1 << shift) - 1).astype(np.min_scalar_type((1 << shift) - 1))
        if holes is not None:
            numbers[holes] = ABSENT
        absent = keys.size - present.size
        return LowBits(low >> shift, shift, bits), Field(numbers, (high >> shift) - (low >> shift), 1, holes=absent)

    def keys(self, numbers: Array, indices: Indices) -> Array:
        keys = np.add(numbers, self.base, dtype=np.int64)
        if self.bits is not None:
            keys <<= self.shift
            keys |= select(self.bits, indices).astype(np.int64)
        return keys

    def to_bytes(self) -> bytes:
        head = wire.counts(2 * abs(self.base) - (self.base < 0), self.shift)
        return head if self.bits is None else head + wire.sized(plain.encode(self.bits, 1))

    @staticmethod
    def from_bytes(reader: wire.Reader, shape: tuple[int, ...]) -> "LowBits":
        zigzag, shift = reader.count((1 << 64) - 1, "base"), reader.count(40, "shift")
        bits = plain.decode(reader.sized(), shape, np.min_scalar_type((1 << shift) - 1)) if shift else None
        return LowBits(zigzag >> 1 ^ -(zigzag & 1), shift, bits)
