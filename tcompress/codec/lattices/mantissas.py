"""A lossless lattice for floats of both signs, whose own bits would jump at every zero crossing.

A magnitude is cut at a fixed power of two. The part above the cut is the model's number, which is as
smooth as the field. The bits below it are stored plainly, and the number tells how many there are:
all of the value's, where nothing is above the cut.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy import uint64

from tcompress.base.arrays import Array
from tcompress.codec import plain, wire
from tcompress.codec.lattices.base import MANTISSAS, Placed
from tcompress.codec.models.base import ABSENT, Field, Indices
from tcompress.compiled.jit import kernel

_MOST_BITS_ABOVE = 27
_MOST_BELOW_THE_CUT = 0.05  # of the values


@kernel
def _pack(bits: Array, lengths: Array, words: Array, packing: bool) -> None:
    """Move the lowest bits of each item into zeroed 64-bit words, or out of them; lengths are below 64."""
    position = 0
    for index in range(bits.size):
        word, shift = position >> 6, uint64(position & 63)
        mask, rest = (uint64(1) << uint64(lengths[index])) - uint64(1), uint64(63) - shift
        if packing:
            words[word] |= (bits[index] & mask) << shift
            words[word + 1] |= (bits[index] & mask) >> rest >> uint64(1)
        else:
            bits[index] |= (words[word] >> shift | words[word + 1] << rest << uint64(1)) & mask
        position += lengths[index]


def _lengths(above: Array, dtype: np.dtype, absent: Array | None) -> Array:
    lengths = np.where(above > 0, np.finfo(dtype).nmant + 1 - np.frexp(above)[1], 8 * dtype.itemsize - 1).clip(0)
    return (lengths if absent is None else lengths * ~absent).astype(np.uint8).reshape(-1)


@dataclass(frozen=True)
class Mantissas:
    """Number `zero` + m stands for m * 2**cut and more; `zero` - 1 - m for the same, negated."""

    cut: int
    zero: int
    words: Array
    absent: Array | None = None

    def to_bytes(self) -> bytes:
        return wire.counts(MANTISSAS, self.cut + 1100, self.zero, len(self.words)) + plain.item_bytes(self.words)

    @staticmethod
    def from_bytes(reader: wire.Reader, dtype: np.dtype, absent: Array | None) -> "Mantissas":
        wire.require(dtype.kind == "f", "lattice")
        cut = reader.count(2200, "cut") - 1100
        zero = reader.count(1 << 29, "cut")
        size = reader.count(1 << 40)
        return Mantissas(cut, zero, plain.read_items(reader, size, np.dtype(uint64)), absent)

    def restore(self, numbers: Array, indices: Indices, out: Array) -> None:
        """It takes all of the chunk's numbers at once."""
        signed = numbers - self.zero
        above = signed ^ signed >> 31
        lengths = _lengths(above, out.dtype, self.absent)
        wire.require(int(lengths.sum(dtype=np.int64)) // 64 + 2 == len(self.words), "list of low bits")
        bits = plain.bits_of(np.ldexp(above, self.cut).astype(out.dtype)).astype(uint64).reshape(-1)
        _pack(bits, lengths, self.words, False)
        sizes = bits.astype(f"u{out.itemsize}").view(out.dtype).reshape(out.shape)
        out[...] = np.where(signed < 0, -sizes, sizes)


def place(values: Array, holes: Array | None) -> Placed | None:
    """Return None unless the floats are finite and have both signs, and few of them are tiny beside the largest."""
    limits, present = np.finfo(values.dtype), values if holes is None else np.where(holes, 0, values)
    low, high = float(present.min()), float(present.max())
    cut = math.frexp(max(-low, high))[1] - min(limits.nmant + 1, _MOST_BITS_ABOVE)
    if not -math.inf < low < 0 < high < math.inf or cut < limits.minexp:
        return None
    above = np.ldexp(np.abs(present, dtype=float), -cut).astype(np.int32)
    lengths = _lengths(above, values.dtype, holes)
    if np.count_nonzero(lengths > limits.nmant) > _MOST_BELOW_THE_CUT * values.size:
        return None
    words = np.zeros(int(lengths.sum(dtype=np.int64)) // 64 + 2, uint64)
    _pack(plain.bits_of(values).astype(uint64).reshape(-1), lengths, words, True)
    signed = np.where(np.signbit(present), ~above, above)
    zero = -int(signed.min())
    numbers = signed + np.int32(zero) if holes is None else np.where(holes, np.int32(ABSENT), signed + np.int32(zero))
    absent = 0 if holes is None else int(np.count_nonzero(holes))
    return Placed(Mantissas(cut, zero, words), Field(numbers, int(signed.max()) + zero, 1, holes=absent))
