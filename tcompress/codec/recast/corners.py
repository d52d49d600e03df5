"""The bounds of a grid's cells, which neighbours share: two for each cell of a line, or four of a plane.

The grid of vertices is stored, which is one longer than the cells' along each axis. Corner k of every cell lies
at one offset from the cell, of 0 or 1 along each axis. An offset's bits give these, the last axis's lowest.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.recast.base import Decode, Encode, corrected, encode_residuals, signed_bits

_SAMPLE_SIDE = 16  # cells
_MOST_UNSHARED = 0.2  # of the corners; a wrong order of offsets leaves more


def _suits(shape: tuple[int, ...]) -> bool:
    return len(shape) in (2, 3) and shape[-1] == 2 ** (len(shape) - 1)


def _window(cells: tuple[int, ...], offset: int) -> tuple[slice, ...]:
    starts = np.unravel_index(offset, (2,) * len(cells))
    return tuple(slice(start, start + length) for start, length in zip(starts, cells))


def _vertices(corners: Array, offsets: Sequence[int]) -> Array:
    vertices = np.empty([length + 1 for length in corners.shape[:-1]], corners.dtype)
    for corner, offset in enumerate(offsets):
        vertices[_window(corners.shape[:-1], offset)] = corners[..., corner]
    return vertices


def _corners(vertices: Array, offsets: Sequence[int]) -> Array:
    cells = tuple(length - 1 for length in vertices.shape)
    return np.stack([vertices[_window(cells, offset)] for offset in offsets], -1)


def encode(values: Array, holes: Array | None, inner: Encode) -> bytes | None:
    if not _suits(values.shape) or min(values.shape[:-1]) < 3:
        return None
    bits = signed_bits(values)
    sample = bits[tuple(slice(length // 3, length // 3 + _SAMPLE_SIDE) for length in values.shape[:-1])]
    unshared, offsets = min(
        (float(np.mean(_corners(_vertices(sample, each), each) != sample)), each)
        for each in itertools.permutations(range(values.shape[-1]))
    )
    if unshared > _MOST_UNSHARED:
        return None
    vertices = _vertices(values, offsets)
    residuals = bits - _corners(signed_bits(vertices), offsets)
    if np.count_nonzero(residuals) > _MOST_UNSHARED * residuals.size:
        return None
    stored = inner(vertices, None if holes is None else _vertices(holes, offsets))
    return wire.counts(*offsets) + wire.sized(stored) + encode_residuals(residuals, inner)


def decode(reader: wire.Reader, shape: tuple[int, ...], dtype: np.dtype, inner: Decode) -> Array:
    wire.require(_suits(shape), "kind")
    offsets = [reader.count(shape[-1] - 1, "corner") for _ in range(shape[-1])]
    vertices = inner(reader.sized(), tuple(length + 1 for length in shape[:-1]), dtype)
    return corrected(_corners(vertices, offsets), reader.rest(), inner)
