"""One array as one checksummed string of bytes."""

import math
from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import zstandard

from tcompress.base.arrays import NUMERIC, Array, is_masked
from tcompress.base.boxes import Box, Shape, grid, grid_size
from tcompress.base.limits import DEFAULT_MEMORY, MAX_BYTES, MAX_CHUNK_VALUES, MAX_RANK
from tcompress.codec import wire
from tcompress.container.format.chunks import allocate, parse_chunk, read_chunks
from tcompress.container.format.frames import MAGIC as FILE_MAGIC
from tcompress.container.format.frames import VERSION, check_version, inflate, is_sealed, sealed
from tcompress.errors import CorruptError, InputError
from tcompress.pipeline import sequence
from tcompress.pipeline.chunking import planned_chunk
from tcompress.pipeline.executor import Threads
from tcompress.spec.bounds import Bounds
from tcompress.spec.points import as_points, digest, points_in
from tcompress.spec.settings import Settings

MAGIC = b"\x89tc"
_DIGEST_SIZE = 16


class Flag(IntEnum):
    BIG_ENDIAN = 1
    SPLIT = 2  # into several chunks
    MASKED = 4  # the cells that hold the fill value are masked
    MASK_STORED = 8  # a stored mask says which are
    MESH = 16  # decoding needs the nodes' coordinates


def pack(array: Array, settings: Settings, workers: int) -> bytes:
    flags = Flag.BIG_ENDIAN if array.dtype.str[0] == ">" else 0
    shape, mask_part = array.shape, b""
    if is_masked(array):
        array, settings, mask_flags, mask_part = _unmask(array, settings)
        flags |= mask_flags
    step = planned_chunk(shape, settings, DEFAULT_MEMORY)
    # The caller holds the whole array, so the chunks in flight may take as much again.
    blocks = Threads(workers, DEFAULT_MEMORY + array.nbytes).blocks(array, settings, step)
    chunks = [chunk.data for _, chunk in sequence.encode(blocks, settings).chunks]
    mesh_part = b"" if settings.points is None else digest(settings.points)
    flags |= Flag.MESH if mesh_part else 0
    numbers = [VERSION, NUMERIC.index(settings.dtype), 0, len(shape), *shape]
    if len(chunks) > 1:
        flags |= Flag.SPLIT
        numbers += [*step, *map(len, chunks[:-1])]
    numbers[2] = flags
    return sealed(b"".join([MAGIC, wire.counts(*numbers), mask_part, mesh_part, *chunks]))


class Contents(NamedTuple):
    """A blob, taken apart."""

    shape: Shape
    dtype: np.dtype
    big_endian: bool
    fill: Any  # None unless the array is masked
    mask: memoryview | None
    points: Array | None
    chunks: dict[Box, memoryview]

    def chunk(self, box: Box) -> Any:
        return parse_chunk(self.chunks[box], box.shape, self.dtype, points_in(self.points, box))


def parse(blob: memoryview, coords: Any = None) -> Contents:
    reader = wire.Reader(_checked(blob))
    check_version(reader.count(MAX_BYTES, "version"))
    dtype, flags = NUMERIC[reader.count(len(NUMERIC) - 1, "dtype")], reader.count(31, "set of flags")
    wire.require(flags & Flag.MASKED or not flags & Flag.MASK_STORED, "set of flags")
    shape = tuple(reader.count(MAX_BYTES, "shape") for _ in range(reader.count(MAX_RANK, "rank")))
    step = tuple(reader.count(MAX_BYTES, "shape") if flags & Flag.SPLIT else max(n, 1) for n in shape)
    huge = math.prod(max(length, 1) for length in shape) * dtype.itemsize > MAX_BYTES
    if huge or 0 in step or (0 not in shape and math.prod(step) > MAX_CHUNK_VALUES):
        raise CorruptError(f"the data claims the shape {shape}, in chunks of {step}")
    sizes = [reader.count(len(blob), "length", least=1) for _ in range(grid_size(shape, step) - 1)]
    fill = np.frombuffer(reader.take(dtype.itemsize), dtype.newbyteorder("<"))[0] if flags & Flag.MASKED else None
    mask = reader.sized() if flags & Flag.MASK_STORED else None
    points = _matching_points(coords, shape, reader.take(_DIGEST_SIZE)) if flags & Flag.MESH else None
    chunks = dict(zip(grid(shape, step), [*map(reader.take, sizes), reader.rest()]))
    return Contents(shape, dtype, bool(flags & Flag.BIG_ENDIAN), fill, mask, points, chunks)


def unpack(blob: memoryview, workers: int, coords: Any = None) -> Array:
    held = parse(blob, coords)
    boxes, out = list(held.chunks), allocate(held.shape, held.dtype)

    def read(box: Box, workers: int) -> None:
        held.chunk(box).read(None, out[box.key], workers)

    read_chunks(read, boxes, boxes, held.dtype, workers, DEFAULT_MEMORY + out.nbytes)
    out = out.astype(held.dtype.newbyteorder(">"), copy=False) if held.big_endian else out
    if held.fill is None:
        return out
    mask = out == held.fill if held.mask is None else _parse_mask(held.mask, out)
    return np.ma.MaskedArray(out, mask, fill_value=held.fill)


def _checked(blob: memoryview) -> memoryview:
    if blob[: len(FILE_MAGIC)] == FILE_MAGIC:
        raise InputError("these are the bytes of a .tcz file: read them with tcompress.open")
    if blob[: len(MAGIC)] != MAGIC:
        raise CorruptError("these bytes did not come from tcompress.encode, or their start is damaged")
    if not is_sealed(blob):
        raise CorruptError("the data is damaged or cut short: its checksum does not match")
    return blob[len(MAGIC) : -4]


def _matching_points(coords: Any, shape: Shape, stored: memoryview) -> Array:
    if coords is None:
        raise InputError("these values lie on a mesh: pass the coords that they were encoded with")
    points = as_points(coords, shape)
    if digest(points) != stored:
        raise InputError("coords differs from the coordinates that these values were encoded with")
    return points


def _unmask(array: Any, settings: Settings) -> tuple[Array, Settings, int, bytes]:
    """Return plain values and their settings, and the flags and bytes that bring the mask back.

    Masked cells take a value that no other cell has, which then counts as missing.
    """
    dtype, mask, data = settings.dtype, np.ma.getmaskarray(array), np.asarray(array.data)
    little = dtype.newbyteorder("<")
    with np.errstate(all="ignore"):
        own = np.asarray(array.fill_value).astype(dtype)[()]
    ends = np.iinfo(dtype) if dtype.kind in "iu" else np.finfo(dtype) if dtype.kind in "fc" else None
    for fill in map(dtype.type, (own, ends.min, ends.max) if ends and not settings.bounds.lossless else ()):
        if np.isfinite(fill) and not np.any((data == fill) & ~mask):
            missing = replace(settings.missing, values=(fill.real.item(), *settings.missing.values))
            part = np.asarray(fill, little).tobytes()
            return np.where(mask, fill, data), replace(settings, missing=missing), Flag.MASKED, part
    packed = zstandard.compress(np.packbits(mask.ravel()).tobytes())
    part = np.asarray(own, little).tobytes() + wire.sized(packed)
    return data, replace(settings, bounds=Bounds(lossless=True)), Flag.MASKED | Flag.MASK_STORED, part


def _parse_mask(data: memoryview, values: Array) -> Array:
    size = -(-values.size // 8)
    bits = np.frombuffer(inflate(data, size), np.uint8)
    if bits.size != size:
        raise CorruptError(f"the mask has {bits.size} bytes, not {size}")
    return np.unpackbits(bits, count=values.size).view(bool).reshape(values.shape)
