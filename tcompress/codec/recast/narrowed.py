"""Values of float64 that were once float32."""

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import plain, wire
from tcompress.codec.recast.base import Decode, Encode

_EXTRA_BITS = np.uint64((1 << 29) - 1)  # of float64's mantissa


def _widened(narrow: Array) -> Array:
    """Machines differ in what a cast makes of a NaN's bits, so every NaN becomes the usual one."""
    return np.where(np.isnan(narrow), np.nan, narrow.astype(np.float64))


def encode(values: Array, holes: Array | None, inner: Encode) -> bytes | None:
    if values.dtype != np.float64 or (plain.bits_of(values).reshape(-1)[:: 1 + values.size // 99] & _EXTRA_BITS).any():
        return None
    narrow = values.astype(np.float32)
    return inner(narrow, holes) if np.array_equal(plain.bits_of(_widened(narrow)), plain.bits_of(values)) else None


def decode(reader: wire.Reader, shape: tuple[int, ...], dtype: np.dtype, inner: Decode) -> Array:
    wire.require(dtype == np.float64, "kind")
    return _widened(inner(reader.rest(), shape, np.dtype(np.float32)))
