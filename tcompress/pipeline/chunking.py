"""How a variable is cut into chunks. The plan never depends on the number of workers."""

import math

import numpy as np

from tcompress.base.boxes import Shape
from tcompress.spec.options import Effort

CHUNK_VALUES = 2**24
AXIS_LENGTH = 1024
# A chunk's axes pass AXIS_LENGTH only to keep it from falling below this many values.
FEW_VALUES = 2**20
_FAST_DEPTH = 10  # of the slabs that the fast effort cuts, along each leading axis


def working_bytes(values: int, dtype: np.dtype) -> int:
    """Return the memory that a chunk of so many values takes, with its encoder's."""
    return 5 * values * max(dtype.itemsize, 4)


def chunk_shape(shape: Shape, dtype: np.dtype, effort: Effort, memory: int) -> Shape:
    """Return large, even chunks that span every axis.

    >>> chunk_shape((100, 512, 512, 512), np.dtype("f4"), "default", 2**30)
    (50, 64, 64, 74)
    """
    most = max(1, min(CHUNK_VALUES, memory // working_bytes(1, dtype)))
    chunk = [max(length, 1) for length in shape]
    if effort == "fast":
        # Slabs that are contiguous, and stay in the cache.
        for axis in range(len(shape) - 2):
            depth = max(FEW_VALUES * chunk[axis] // math.prod(chunk), _FAST_DEPTH if axis == len(shape) - 3 else 2)
            chunk[axis] = -(-chunk[axis] // -(-chunk[axis] // depth))
        most = min(most, 2 * FEW_VALUES)
    while True:
        size, longest = math.prod(chunk), max(chunk, default=1)
        if size <= most and (longest <= AXIS_LENGTH or len(shape) < 2 or size <= 2 * FEW_VALUES):
            return tuple(chunk)
        axis = chunk.index(longest)
        parts = -(-shape[axis] // (longest - max(1, longest // 16)))
        chunk[axis] = -(-shape[axis] // parts)
