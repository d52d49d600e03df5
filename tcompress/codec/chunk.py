"""How a chunk becomes bytes, and the way back.

The bytes hold no shape, dtype or checksum: whoever stores them keeps those.
"""

import math

import numpy as np
import zstandard

from tcompress.codec.settings import Array, EncodedChunk, Options, Selection, Tolerance
from tcompress.errors import CorruptError


def encode_chunk(values: Array, tolerance: Tolerance, options: Options, workers: int = 1) -> EncodedChunk:
    """Encode a non-empty numeric array of any layout. The bytes do not depend on `workers`."""
    values = np.asarray(values, values.dtype.newbyteorder("<"))
    present = values[~tolerance.missing.mask(values.real)]
    ordered = present.size and values.dtype.kind != "c"
    low, high = (float(present.min()), float(present.max())) if ordered else (math.nan, math.nan)
    return EncodedChunk(zstandard.compress(values.tobytes(), 1), ("exact",), present.size, low, high, 0, 0)


class Chunk:
    """A parsed chunk, from which any number of threads may read."""

    def __init__(self, data: bytes | memoryview, shape: tuple[int, ...], dtype: np.dtype) -> None:
        try:
            self._values = np.frombuffer(zstandard.decompress(data), dtype.newbyteorder("<")).reshape(shape)
        except (zstandard.ZstdError, ValueError) as error:
            raise CorruptError(f"the chunk does not parse: {error}") from error

    @property
    def nbytes(self) -> int:
        """The most memory that this object comes to hold."""
        return self._values.nbytes

    def read(self, selection: Selection | None = None, out: Array | None = None, workers: int = 1) -> Array:
        """Return the selected values, with every axis kept; `out` may be a strided view."""
        values = self._values
        for axis, index in enumerate(selection or ()):
            values = values[(slice(None),) * axis + (index,)]
        if out is None:
            return values.copy()
        out[...] = values
        return out
