"""Opaque bytes, as the declaration and the chunks of a variable."""

import math
from collections.abc import Iterator
from typing import IO

import numpy as np
import zstandard

from tcompress.base.boxes import Box, grid
from tcompress.codec.encoded import EncodedChunk
from tcompress.container.format.metadata import Declaration
from tcompress.errors import InputError
from tcompress.spec.bounds import Bounds

PIECE_BYTES = 1 << 23


def blob_declaration(name: str, size: int) -> Declaration:
    return Declaration(name, (size,), np.dtype("S1"), (PIECE_BYTES,), Bounds(lossless=True), role="blob")


def blob_chunks(declaration: Declaration, file: IO[bytes], level: int = 3) -> Iterator[tuple[Box, EncodedChunk]]:
    """Read a blob's bytes from a file, and compress them at a level of zstd's."""
    (size,) = declaration.shape
    for box in grid(declaration.shape, declaration.chunk_shape):
        if len(piece := file.read(box.size)) != box.size:
            ended = box.start[0] + len(piece)
            raise InputError(f"the data for {declaration.name!r} ended after {ended} of {size} bytes")
        yield box, EncodedChunk(zstandard.compress(piece, level), ("exact",), box.size, math.nan, math.nan, 0.0, 0.0)
