"""Values that are the same all along some axes, such as a latitude for every cell and step."""

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import plain, wire
from tcompress.codec.recast.base import Decode, Encode


def encode(values: Array, holes: Array | None, inner: Encode) -> bytes | None:
    kept = plain.unrepeated(plain.bits_of(values)).view(values.dtype)
    if kept.size == values.size:
        return None
    varying = sum(1 << axis for axis, length in enumerate(kept.shape) if length > 1)
    return wire.counts(varying) + inner(kept, None if holes is None else holes[tuple(map(slice, kept.shape))])


def decode(reader: wire.Reader, shape: tuple[int, ...], dtype: np.dtype, inner: Decode) -> Array:
    varying = reader.count((1 << len(shape)) - 1, "list of axes")
    kept = tuple(length if varying >> axis & 1 else 1 for axis, length in enumerate(shape))
    return np.broadcast_to(inner(reader.rest(), kept, dtype), shape)
