"""container.md, "Blob", and filter.md, "A chunk"."""

from itertools import product
from math import prod

import numpy as np
import zstandard

from .chunk import decode
from .container import is_sealed, unpack
from .notation import Fields

DTYPES = [
    np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16")
]


def blob(data, points=None):
    """Return the values, and where they are masked."""
    assert data[:3] == b"\x89tc" and is_sealed(data)
    fields = Fields(data[3:-4])
    _, code, flags, rank = fields.counts(4)
    dtype, shape = DTYPES[code], fields.counts(rank)
    steps = fields.counts(rank) if flags & 2 else [max(length, 1) for length in shape]
    boxes = list(product(*([slice(at, at + step) for at in range(0, n, step)] for n, step in zip(shape, steps))))
    lengths = fields.counts(len(boxes) - 1)
    fill = fields.items(1, dtype)[0] if flags & 4 else None
    mask = np.unpackbits(np.frombuffer(zstandard.decompress(fields.sized().rest()), "u1")) if flags & 8 else None
    fields.take(16 if flags & 16 else 0)
    values = np.empty(shape, dtype)
    for box, chunk in zip(boxes, [*map(fields.take, lengths), fields.rest()]):
        own = points[box[1 - points.ndim :]] if flags & 16 else None
        values[box] = decode(chunk, values[box].shape, dtype, own)
    if mask is None:
        mask = np.zeros(shape, bool) if fill is None else values == fill
    mask = mask.ravel()[: values.size].reshape(shape).astype(bool)
    return values.astype(dtype.newbyteorder(">" if flags & 1 else "=")), mask


def filtered_chunk(data):
    assert data[:3] == b"\x89tf" and is_sealed(data)
    fields = Fields(data[3:-4])
    _, code, is_transposed, rank = fields.take(4)
    shape, corner, dtype = unpack(fields, f"{rank}I"), unpack(fields, f"{rank}I"), DTYPES[code % 128]
    stored = dtype.newbyteorder(">" if code >= 128 else "<")
    values = np.frombuffer(fields.take(dtype.itemsize) * prod(shape), stored).reshape(shape).copy()
    if prod(corner):
        values[tuple(map(slice, corner))] = decode(fields.rest(), corner, dtype)
    return values.T if is_transposed else values
