"""The way from a variable to its chunks' bytes and back, which files and blobs share."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import zstandard

from tcompress.base.arrays import Array
from tcompress.base.blas import one_blas_thread
from tcompress.base.boxes import Box
from tcompress.codec.encoded import EncodedChunk
from tcompress.pipeline.mesh import points_in
from tcompress.spec.options import Options
from tcompress.spec.tolerance import Tolerance

if TYPE_CHECKING:
    from tcompress.codec.models.sharing import Demand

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
