"""Variables on unstructured meshes: their nodes' coordinates are exact variables of the same file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Shape
from tcompress.errors import InputError
from tcompress.spec.points import Coords, as_points, names_in


def are_names(coords: Any) -> bool:
    return isinstance(coords, str) or (
        isinstance(coords, tuple | list) and len(coords) > 0 and all(isinstance(name, str) for name in coords)
    )


def load_points(variables: Mapping[str, Any], coords: Coords, shape: Shape) -> Array:
    """Return the points that `coords` names, for a variable of the given shape."""
    arrays: list[Array] = []
    for name in names_in(coords):
        if name not in variables or not variables[name].bounds.lossless or variables[name].coords:
            raise InputError(f"coords names {name!r}, but the file holds no such lossless variable")
        if variables[name].declaration.role != "array" or (arrays and variables[name].shape != arrays[0].shape):
            raise InputError(f"coords must name variables of one fixed shape, unlike {name!r}")
        arrays.append(variables[name][...])
    return as_points(arrays[0] if isinstance(coords, str) else np.stack(arrays, -1), shape)
