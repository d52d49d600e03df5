"""Variables on unstructured meshes: their nodes' coordinates are exact variables of the same file."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.errors import InputError
from tcompress.pipeline.chunking import CHUNK_VALUES, chunk_shape, working_bytes
from tcompress.spec.options import Effort
from tcompress.spec.points import as_points

# One variable whose last axis runs over the dimensions, or one variable for each dimension.
Coords = str | tuple[str, ...]
MESH_NODES = 2**22
_BYTES_PER_NODE = 300  # while it is coded: its position, its neighbours and their weights


def are_names(coords: Any) -> bool:
    return isinstance(coords, str) or (
        isinstance(coords, tuple | list) and len(coords) > 0 and all(isinstance(name, str) for name in coords)
    )


def load_points(variables: Mapping[str, Any], coords: Coords, shape: Shape) -> Array:
    """Return the points that `coords` names, for a variable of the given shape."""
    arrays: list[Array] = []
    for name in [coords] if isinstance(coords, str) else coords:
        if name not in variables or not variables[name].bounds.lossless or variables[name].coords:
            raise InputError(f"coords names {name!r}, but the file holds no such lossless variable")
        if variables[name].declaration.role != "array" or (arrays and variables[name].shape != arrays[0].shape):
            raise InputError(f"coords must name variables of one fixed shape, unlike {name!r}")
        arrays.append(variables[name][...])
    return as_points(arrays[0] if isinstance(coords, str) else np.stack(arrays, -1), shape)


def points_in(points: Array | None, box: Box) -> Array | None:
    return None if points is None else points[box.slices[1 - points.ndim :]]


def plan(shape: Shape, dtype: np.dtype, effort: Effort, memory: int, points: Array | None) -> Shape:
    """Return a chunk shape. A mesh stays whole if it can, since neighbours may be stored far apart."""
    if points is None:
        return chunk_shape(shape, dtype, effort, memory)
    leading, mesh = shape[: 1 - points.ndim], points.shape[:-1]
    room = min(memory, working_bytes(min(MESH_NODES, memory // _BYTES_PER_NODE), dtype))
    if not 0 < working_bytes(math.prod(mesh), dtype) <= room:
        mesh = chunk_shape(mesh, dtype, effort, room)
    room = min(memory, working_bytes(CHUNK_VALUES, dtype)) // math.prod(mesh)
    return *chunk_shape(leading, dtype, effort, room), *mesh
