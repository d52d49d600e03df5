"""From the bytes of a variable's chunks to values, for files and blobs alike."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from tcompress.base.arrays import NUMERIC, Array, Selection
from tcompress.base.boxes import Box, Shape
from tcompress.base.threads import ordered_map, share_workers
from tcompress.container.format.frames import inflate
from tcompress.errors import CorruptError, TooLargeError
from tcompress.pipeline.chunking import working_bytes

if TYPE_CHECKING:
    from tcompress.codec.reading import Chunk

Job = TypeVar("Job")


class PlainChunk:
    """A chunk whose values are at hand."""

    content = None  # a coded chunk has its model here

    def __init__(self, values: Array) -> None:
        self._values, self.nbytes = values, values.nbytes

    def read(self, selection: Selection | None = None, out: Array | None = None, workers: int = 1) -> Array:
        values = self._values
        for axis, index in enumerate(selection or ()):
            values = values[(slice(None),) * axis + (index,)]
        if out is None:
            return values.copy()
        out[...] = values
        return out


def parse_chunk(
    data: bytes | memoryview, shape: Shape, dtype: np.dtype, points: Array | None = None, held: bool = False,
    coarser: "Chunk | None" = None,
) -> "Chunk | PlainChunk":  # fmt: skip
    """Text and times are their little-endian bytes, in one zstd frame unless an index entry has `held` them."""
    if dtype in NUMERIC:
        from tcompress.codec.reading import Chunk

        return Chunk(data, shape, dtype, points, coarser)
    size = math.prod(shape) * dtype.itemsize
    if len(raw := data if held else inflate(data, size)) != size:
        raise CorruptError(f"the chunk holds {len(raw)} bytes, not {size}")
    return PlainChunk(np.frombuffer(raw, dtype.newbyteorder("<")).reshape(shape))


def allocate(shape: Shape, dtype: np.dtype) -> Array:
    try:
        return np.empty(shape, dtype)
    except MemoryError as error:
        raise TooLargeError(f"{dtype} values of shape {shape} do not fit in memory") from error


def read_chunks(
    read: Callable[[Job, int], None],
    jobs: Iterable[Job],
    boxes: Sequence[Box],
    dtype: np.dtype,
    workers: int,
    memory: int,
) -> None:
    """Call `read(job, workers)` for the job of each box, with as many in flight as `memory` allows."""
    largest = max((box.size for box in boxes), default=1)
    # A decoder takes at most half of an encoder's memory.
    at_once, each = share_workers(workers, len(boxes), 2 * memory // working_bytes(largest, dtype))
    for _ in ordered_map(lambda job: read(job, each), jobs, at_once):
        pass
