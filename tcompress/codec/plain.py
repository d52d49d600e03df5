"""Arrays stored bit for bit by zstd, with the bytes of their items sorted into planes."""

import math

import numpy as np
import zstandard

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.errors import CorruptError

_STORED, _COMPRESSED = range(2)
_FRAME_BYTES = 16  # that a zstd frame takes at least, with something to repeat


def encode(values: Array, level: int = 3) -> bytes:
    little = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    planes = np.ascontiguousarray(little.reshape(-1).view(np.uint8).reshape(-1, little.itemsize).T)
    packed = zstandard.ZstdCompressor(level).compress(planes.reshape(-1).data) if planes.size > _FRAME_BYTES else b""
    return (
        wire.counts(_COMPRESSED) + packed if 0 < len(packed) < planes.size else wire.counts(_STORED) + planes.tobytes()
    )


def decode(data: wire.Buffer, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    reader, size = wire.Reader(data), math.prod(shape) * dtype.itemsize
    compressed, raw = reader.count(_COMPRESSED, "storage"), reader.rest()
    try:
        wire.require((zstandard.frame_content_size(raw) if compressed else len(raw)) == size, "length")
        planes = np.frombuffer(zstandard.decompress(raw) if compressed else raw, np.uint8)
    except zstandard.ZstdError as error:
        raise CorruptError(f"the chunk has an invalid zstd frame: {error}") from error
    items = np.empty((size // dtype.itemsize, dtype.itemsize), np.uint8)
    for byte, plane in enumerate(planes.reshape(dtype.itemsize, -1)):
        items[:, byte] = plane
    return items.view(dtype.newbyteorder("<")).astype(dtype, copy=False).reshape(shape)


def bits_of(values: Array) -> Array:
    """View real values as unsigned integers, under which NaN equals itself and the zeros differ."""
    return values.view(f"u{values.itemsize}")


def item_bytes(value: Array | np.generic) -> bytes:
    return np.asarray(value, value.dtype.newbyteorder("<")).tobytes()


def read_items(reader: wire.Reader, count: int, dtype: np.dtype) -> Array:
    """Read what `item_bytes` wrote."""
    return np.frombuffer(reader.take(count * dtype.itemsize), dtype.newbyteorder("<")).astype(dtype)
