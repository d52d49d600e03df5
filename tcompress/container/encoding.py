"""The way from a variable to its chunks' bytes and back, which files and blobs share."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import zstandard

from tcompress.codec.settings import Array, EncodedChunk, Options, Selection, Tolerance
from tcompress.compiled.threads import ordered_map
from tcompress.container.boxes import Box, Shape
from tcompress.container.frames import inflate
from tcompress.container.mesh import points_in
from tcompress.container.plan import working_bytes
from tcompress.container.pool import one_blas_thread, share_workers
from tcompress.container.values import NUMERIC
from tcompress.errors import CorruptError, TooLargeError

if TYPE_CHECKING:
    from tcompress.codec.models.sharing import Demand
    from tcompress.codec.reading import Chunk

Job = TypeVar("Job")


def chunk_tolerance(tolerance: Tolerance, box: Box) -> Tolerance:
    """Return one chunk's part of its variable's tolerance. An RMS limit that each keeps holds for all."""
    return tolerance.within(box.slices)


def shares_rms(tolerance: Tolerance, dtype: np.dtype, chunks: int) -> bool:
    """Tell whether a variable's chunks first divide an RMS limit among them, by what each asks of it."""
    return chunks > 1 and 0 < tolerance.rms < math.inf and dtype.kind in "fiu"


def rms_demand(values: Array, tolerance: Tolerance) -> "Demand":
    from tcompress.codec.chunk import demand

    with one_blas_thread:
        return demand(values, tolerance)


def rms_shares(demands: "Sequence[Demand]", tolerance: Tolerance) -> list[float]:
    from tcompress.codec.models.sharing import shares

    return shares(demands, tolerance.rms)


def encode_box(
    values: Array, box: Box, tolerance: Tolerance, options: Options, workers: int = 1, points: Array | None = None
) -> EncodedChunk:
    """Encode the values that lie in `box` of a variable with the given tolerance."""
    if values.dtype.kind in "SUMm":
        data = zstandard.compress(values.astype(values.dtype.newbyteorder("<")).tobytes())
        return EncodedChunk(data, ("exact",), values.size, math.nan, math.nan, 0.0, 0.0)
    from tcompress.codec.chunk import encode_chunk

    with one_blas_thread:
        return encode_chunk(values, chunk_tolerance(tolerance, box), options, workers, points_in(points, box))


class PlainChunk:
    """A chunk of text or times: its little-endian bytes in one zstd frame."""

    def __init__(self, data: bytes | memoryview, shape: Shape, dtype: np.dtype) -> None:
        self.nbytes = math.prod(shape) * dtype.itemsize
        raw = inflate(data, self.nbytes)
        if len(raw) != self.nbytes:
            raise CorruptError(f"the chunk holds {len(raw)} bytes, not {self.nbytes}")
        self._values = np.frombuffer(raw, dtype.newbyteorder("<")).reshape(shape)

    def read(self, selection: Selection | None, out: Array, workers: int = 1) -> Array:
        values = self._values
        for axis, index in enumerate(selection or ()):
            values = values[(slice(None),) * axis + (index,)]
        out[...] = values
        return out


def parse_chunk(
    data: bytes | memoryview, shape: Shape, dtype: np.dtype, points: Array | None = None
) -> "Chunk | PlainChunk":
    if dtype not in NUMERIC:
        return PlainChunk(data, shape, dtype)
    from tcompress.codec.reading import Chunk

    return Chunk(data, shape, dtype, points)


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
