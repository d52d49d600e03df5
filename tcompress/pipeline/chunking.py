"""How a variable is cut into chunks. The plan never depends on the number of workers."""

import math

import numpy as np

from tcompress.base.boxes import Shape
from tcompress.spec.options import Effort
from tcompress.spec.settings import Settings

CHUNK_VALUES = 2**24
AXIS_LENGTH = 1024
# A chunk's axes pass AXIS_LENGTH only to keep it from falling below this many values.
FEW_VALUES = 2**20
_FAST_DEPTH = 10  # of the slabs that the fast effort cuts, along each leading axis
# Values. A pyramid predicts poorly near the faces of a thin slab, and the C library hands the memory of a much
# thicker one back to the system after each chunk.
_PYRAMID_SLAB = 3 * 2**20
MESH_NODES = 2**22
_BYTES_PER_NODE = 300  # while it is coded: its position, its neighbours and their weights
_MENDING_BYTES, _EXPRESSION_BYTES = 64, 64
# The most that a chunk takes while it is encoded, in multiples of its own size. Several models may be tried.
_PEAKS = {"fast": 7, "default": 5, "best": 12}
_PEAK_PER_TIER = 2  # for each coarser tier's decoded core or numbers


def working_bytes(values: int, dtype: np.dtype) -> int:
    """Return the memory that a chunk of so many values takes, with its encoder's."""
    return 5 * values * max(dtype.itemsize, 4)


def _mending_bytes(settings: Settings) -> int:
    """Return the further memory for each cell of a chunk that has conditions beside its bounds."""
    bounds = settings.bounds
    return _MENDING_BYTES + _EXPRESSION_BYTES * len(bounds.derived or ()) if bounds.conditions else 0


def peak_bytes(shape: Shape, settings: Settings) -> int:
    """Return the memory to set aside for each chunk of this shape that is encoded at the same time as others."""
    nodes = 0 if settings.points is None else math.prod(shape[1 - settings.points.ndim :])
    own_size = math.prod(shape) * max(settings.dtype.itemsize, 4)
    peak = _PEAKS[settings.options.effort] + _PEAK_PER_TIER * len(settings.tiers)
    return max(1, peak * own_size + _BYTES_PER_NODE * nodes + math.prod(shape) * _mending_bytes(settings))


def planned_chunk(shape: Shape, settings: Settings, memory: int) -> Shape:
    """Return a variable's chunk shape. A mesh stays whole if it can, since neighbours may be stored far apart."""
    # Large chunks gain nothing without loss, and a lossless chunk may have to be decoded whole.
    effort: Effort = "fast" if settings.bounds.lossless else settings.options.effort
    dtype, points = settings.dtype, settings.points
    memory = memory * working_bytes(1, dtype) // (working_bytes(1, dtype) + _mending_bytes(settings))
    if points is None:
        return chunk_shape(shape, dtype, effort, memory, FEW_VALUES if settings.bounds.lossless else _PYRAMID_SLAB)
    leading, mesh = shape[: 1 - points.ndim], points.shape[:-1]
    room = min(memory, working_bytes(min(MESH_NODES, memory // _BYTES_PER_NODE), dtype))
    if not 0 < working_bytes(math.prod(mesh), dtype) <= room:
        mesh = chunk_shape(mesh, dtype, effort, room)
    room = min(memory, working_bytes(CHUNK_VALUES, dtype)) // math.prod(mesh)
    return *chunk_shape(leading, dtype, effort, room), *mesh


def chunk_shape(shape: Shape, dtype: np.dtype, effort: Effort, memory: int, slab: int = FEW_VALUES) -> Shape:
    """Return large, even chunks that span every axis, or for the fast effort slabs of about `slab` values.

    >>> chunk_shape((100, 512, 512, 512), np.dtype("f4"), "default", 2**30)
    (50, 64, 64, 74)
    """
    most = max(1, min(CHUNK_VALUES, memory // working_bytes(1, dtype)))
    chunk = [max(length, 1) for length in shape]
    if effort == "fast":
        # Slabs that are contiguous, and stay in the cache.
        for axis in range(len(shape) - 2):
            depth = max(slab * chunk[axis] // math.prod(chunk), _FAST_DEPTH if axis == len(shape) - 3 else 2)
            chunk[axis] = -(-chunk[axis] // -(-chunk[axis] // depth))
        most = min(most, max(slab, 2 * FEW_VALUES))
    while True:
        size, longest = math.prod(chunk), max(chunk, default=1)
        if size <= most and (longest <= AXIS_LENGTH or len(shape) < 2 or size <= 2 * FEW_VALUES):
            return tuple(chunk)
        axis = chunk.index(longest)
        parts = -(-shape[axis] // (longest - max(1, longest // 16)))
        chunk[axis] = -(-shape[axis] // parts)
