"""The coordinates of a mesh's nodes, as the codec takes them."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tcompress.base.arrays import Array, is_masked
from tcompress.base.boxes import Box
from tcompress.errors import InputError

MAX_DIMENSIONS = 16
# The variables that hold the points: one whose last axis runs over the dimensions, or one for each dimension.
Coords = str | tuple[str, ...]


def names_in(coords: Coords | None) -> tuple[str, ...]:
    return (coords,) if isinstance(coords, str) else tuple(coords or ())


def as_points(coords: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Return float64 points shaped like some trailing axes of `shape`, plus one axis of length d.

    Masked and infinite coordinates become NaN, and the bits depend on the values alone.

    >>> as_points([[0, 0], [1, 0], [0, 1]], shape=(12, 3)).shape
    (3, 2)
    """
    given: Any = coords if type(coords) is np.ndarray else np.ma.asarray(coords)
    if given.dtype.kind not in "fiu":
        raise InputError(f"coords must hold real numbers, not {given.dtype}")
    mesh_shape = given.shape[:-1]
    if not mesh_shape or mesh_shape != tuple(shape[-len(mesh_shape) :]):
        raise InputError(
            f"coords has shape {given.shape}, but values of shape {tuple(shape)} need their trailing axes "
            f"plus one for the dimensions, such as {(*shape[-1:], 2)}; use np.stack([x, y], axis=-1)"
        )
    if not 1 <= given.shape[-1] <= MAX_DIMENSIONS:
        raise InputError(f"coords must have 1 to {MAX_DIMENSIONS} dimensions, not {given.shape[-1]}")
    floats = given.astype(np.float64).filled(np.nan) if is_masked(given) else given
    points = np.add(floats, 0.0, dtype=np.float64, order="C")  # adding zero turns -0.0 into 0.0
    if not (is_finite := np.isfinite(points)).all():
        points[~is_finite] = np.nan
    return points


def digest(points: Array) -> bytes:
    """Return 16 bytes that tell the result of `as_points` from any other."""
    hasher = hashlib.sha256(np.array(points.shape, "<i8").tobytes())
    hasher.update(np.ascontiguousarray(points, "<f8").reshape(-1).data)
    return hasher.digest()[:16]


def points_in(points: Array | None, box: Box) -> Array | None:
    return None if points is None else points[box.slices[1 - points.ndim :]]
