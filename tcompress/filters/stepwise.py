"""Chunks that other programs can read a step at a time, with their default settings.

A band is the chunks that one step touches. It costs little more to read its steps one by one than all at once if
HDF5's cache holds it, or the filter's does and it has few steps, or it has so few that each may decode it again.
"""

import math

import numpy as np

from tcompress.base.boxes import Shape
from tcompress.filters.decoded import CACHE_BYTES
from tcompress.pipeline import chunking
from tcompress.spec.settings import Settings

# The least of the libraries' default caches for one dataset: HDF5 1's. HDF5 2 has 8 MiB, and netCDF 16 MiB or more.
_LIBRARY_CACHE = 1 << 20
# Each step copies its band out of the filter's cache, which takes up to an eighth of the time of reading it.
_COPIED_STEPS = 24
_DECODED_STEPS = 4
_CACHE_SHARE = 0.75  # the rest is for the chunks' own bytes, and the padding of those at an edge
# From 32 MiB on, glibc's malloc takes fresh pages for each copy of a chunk, which makes it several times slower.
_CHUNK_BYTES = (1 << 25) - (1 << 16)


def band_shape(shape: Shape, settings: Settings, together: float = 1.0) -> Shape:
    """Return the shape of a band, which spans as many steps as can be read one by one.

    Steps lie along the first axis that is longer than 1, and along time. `together` is the size of all the variables
    that share the filter's cache, in multiples of this one's.
    """
    band, nbytes = list(shape), math.prod(shape) * settings.dtype.itemsize
    first = next((axis for axis, length in enumerate(shape) if length > 1), None)
    for axis in {first, settings.structure.time_axis} if nbytes else ():
        if axis is not None:
            step = nbytes / shape[axis]
            copied = min(_COPIED_STEPS, int(_CACHE_SHARE * CACHE_BYTES / together / step))
            most = max(int(_LIBRARY_CACHE / step), copied, _DECODED_STEPS)
            band[axis] = -(-shape[axis] // -(-shape[axis] // most))
    return tuple(band)


def most_values(dtype: np.dtype) -> int:
    return min(_CHUNK_BYTES // max(dtype.itemsize, 1), chunking.CHUNK_VALUES)


def chunk_shape(band: Shape, settings: Settings, memory: int) -> Shape:
    """Cut a band into chunks."""
    room = min(memory, chunking.working_bytes(most_values(settings.dtype), settings.dtype))
    return chunking.chunk_shape(band, settings.dtype, settings.options.effort, room)
