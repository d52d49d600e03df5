"""Arrays stored bit for bit by a general-purpose compressor: zstd or pcodec."""

import math

import numpy as np
import zstandard
from pcodec import ChunkConfig, PagingSpec, wrapped

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.errors import CorruptError
from tcompress.spec.options import Effort

# In planes, the first bytes of all items come first, then the second bytes, and so on.
_STORED_PLANES, _ZSTD_PLANES, _ZSTD_ITEMS, _PCO = range(4)
_FRAME_BYTES = 16  # that a zstd frame takes at least, with something to repeat
_PCO_PAGE = 1 << 18  # items


def highest_level(size: int, effort: Effort) -> int:
    """Return the highest level of zstd that is worth its time on so many bytes."""
    if effort == "fast":
        return 1
    return 19 if effort == "best" or size <= 1 << 20 else 9


def encode(values: Array, level: int = 3) -> bytes:
    """Store the values' bytes in planes, under zstd where that saves anything."""
    little = _little_endian(values)
    planes = np.ascontiguousarray(little.view(np.uint8).reshape(-1, little.itemsize).T).reshape(-1)
    packed = zstandard.ZstdCompressor(level).compress(planes.data) if planes.size > _FRAME_BYTES else b""
    if 0 < len(packed) < planes.size:
        return wire.counts(_ZSTD_PLANES) + packed
    return wire.counts(_STORED_PLANES) + planes.tobytes()


def encode_items(values: Array, level: int) -> bytes:
    """Store the values under zstd as they lie, which suits runs of whole values that recur."""
    return wire.counts(_ZSTD_ITEMS) + zstandard.ZstdCompressor(level).compress(_little_endian(values).view("u1").data)


def encode_pco(values: Array) -> bytes:
    """Store real values of two bytes or more under pcodec, which suits sequences and lumpy distributions."""
    flat, compressor = np.ascontiguousarray(values).reshape(-1), wrapped.FileCompressor()
    parts = [wire.counts(_PCO), compressor.write_header()]
    for page in np.split(flat, range(_PCO_PAGE, flat.size, _PCO_PAGE)):
        chunk = compressor.chunk_compressor(page, ChunkConfig(paging_spec=PagingSpec.exact_page_sizes([page.size])))
        parts.append(wire.sized(chunk.write_meta() + chunk.write_page(0)))
    return b"".join(parts)


def decode(data: wire.Buffer, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    reader, size = wire.Reader(data), math.prod(shape) * dtype.itemsize
    storage, raw = reader.count(_PCO, "storage"), reader.rest()
    if storage == _PCO:
        return _decode_pco(raw, math.prod(shape), dtype).reshape(shape)
    try:
        wire.require((len(raw) if storage == _STORED_PLANES else zstandard.frame_content_size(raw)) == size, "length")
        stored = np.frombuffer(raw if storage == _STORED_PLANES else zstandard.decompress(raw), np.uint8)
    except zstandard.ZstdError as error:
        raise CorruptError(f"the chunk has an invalid zstd frame: {error}") from error
    if storage == _ZSTD_ITEMS:
        return stored.view(dtype.newbyteorder("<")).astype(dtype).reshape(shape)
    items = np.empty((size // dtype.itemsize, dtype.itemsize), np.uint8)
    for byte, plane in enumerate(stored.reshape(dtype.itemsize, -1)):
        items[:, byte] = plane
    return items.view(dtype.newbyteorder("<")).astype(dtype, copy=False).reshape(shape)


def _decode_pco(data: memoryview, count: int, dtype: np.dtype) -> Array:
    wire.require(dtype.kind in "fiu" and dtype.itemsize > 1, "storage")
    values = np.empty(count, dtype)
    try:
        decompressor, header_size = wrapped.FileDecompressor.new(bytes(data[:16]))
        reader = wire.Reader(data[header_size:])
        for page in np.split(values, range(_PCO_PAGE, count, _PCO_PAGE)):
            stored = bytes(reader.sized())
            chunk, meta_size = decompressor.chunk_decompressor(stored, f"{dtype.kind}{8 * dtype.itemsize}")
            chunk.read_page_into(stored[meta_size:], page.size, page)
    except RuntimeError as error:
        raise CorruptError(f"the chunk has an invalid pcodec page: {error}") from error
    return values


def _little_endian(values: Array) -> Array:
    return np.ascontiguousarray(values, values.dtype.newbyteorder("<")).reshape(-1)


def bits_of(values: Array) -> Array:
    """View real values as unsigned integers, under which NaN equals itself and the zeros differ."""
    return values.view(f"u{values.itemsize}")


def unrepeated(values: Array) -> Array:
    """Return a view with a length of 1 on each axis along which the values are all equal."""
    for axis in range(values.ndim):
        first, second = (values[(slice(None),) * axis + (slice(start, start + 1),)] for start in (0, 1))
        if np.array_equal(first, second) and (values == first).all():
            values = first
    return values


def item_bytes(value: Array | np.generic) -> bytes:
    return np.asarray(value, value.dtype.newbyteorder("<")).tobytes()


def read_items(reader: wire.Reader, count: int, dtype: np.dtype) -> Array:
    """Read what `item_bytes` wrote."""
    return np.frombuffer(reader.take(count * dtype.itemsize), dtype.newbyteorder("<")).astype(dtype)
