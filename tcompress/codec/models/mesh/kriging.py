"""The weights of a node's neighbours, by ordinary kriging: they follow from the geometry alone.

Point 0 is the nearest neighbour, and the last point is the node. The matrix holds the covariances of
the other points' differences from point 0, for sixteen nodes at once.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, float64

from tcompress.base.arrays import Array
from tcompress.codec.models.mesh.layout import MeshLayout
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import WIDTH, Vector, aligned, convert, full, gather, greater, load, root, store, where

_LEAST_VARIANCE = 1e-9


class Variogram(NamedTuple):
    """√(s + core) − √core + roughness · √s + nugget, at s squared distances to the farthest neighbour."""

    core: float
    roughness: float
    nugget: float


@inline
def _squared_distance(points: Array, one: int, other: int) -> Vector:
    squares = full(0, float64)
    for axis in range(points.shape[1]):
        gap = load(points[one, axis], 0) - load(points[other, axis], 0)
        squares += gap * gap
    return squares


@inline
def _gather_points(layout: MeshLayout, vector: int, points: Array) -> Vector:
    """Return the squared distance to the farthest. A neighbour that does not exist is put at the node."""
    taps, farthest = len(points) - 1, full(1, float64)
    for point in range(taps, -1, -1):
        slots = load(layout.neighbours[vector, point], 0) if point < taps else full(0, np.int32)
        for axis, along in enumerate(layout.positions):
            at = where(slots > 0, gather(along, slots, slots > 0), load(along, vector * WIDTH))
            store(points[point, axis], 0, convert(at, float64))
        farthest = greater(farthest, _squared_distance(points, point, taps))
    return farthest


@inline
def _fill(points: Array, shrink: Vector, shape: Variogram, matrix: Array) -> None:
    """Column 0 keeps each point's variogram from point 0."""
    for row in range(1, len(points)):
        for column in range(row):
            squares = _squared_distance(points, row, column) * shrink
            apart = root(squares + shape.core) - np.sqrt(shape.core)
            if shape.roughness:  # the roots take most of the time
                apart += shape.roughness * root(squares)
            apart += shape.nugget
            store(
                matrix[row, column],
                0,
                load(matrix[row, 0], 0) + load(matrix[column, 0], 0) - apart if column else apart,
            )
        store(matrix[row, row], 0, 2 * load(matrix[row, 0], 0))


@inline
def _solve(near: Array, matrix: Array) -> None:
    """Eliminate, and substitute back: the last row ends as the weights and then the variance left."""
    taps = len(near)
    for pivot in range(1, taps):
        inverse = where(load(near[pivot], 0) > 0, 1 / greater(load(matrix[pivot, pivot], 0), _LEAST_VARIANCE), 0)
        for row in range(taps, pivot, -1):
            share = load(matrix[row, pivot], 0) * inverse
            for column in range(pivot + 1, row + 1):
                store(matrix[row, column], 0, load(matrix[row, column], 0) - share * load(matrix[column, pivot], 0))
            store(matrix[row, pivot], 0, share)
    for tap in range(taps - 1, 0, -1):
        weight = load(matrix[taps, tap], 0)
        for later in range(tap + 1, taps):
            weight -= load(matrix[later, tap], 0) * load(matrix[taps, later], 0)
        store(matrix[taps, tap], 0, weight)


@kernel
def _weigh(layout: MeshLayout, vectors: Array, shape: Variogram, weights: Array, points: Array, matrix: Array) -> None:
    taps = weights.shape[1]
    for turn, vector in enumerate(vectors):
        farthest = _gather_points(layout, vector, points)
        _fill(points, 1 / farthest, shape, matrix)
        _solve(layout.neighbours[vector], matrix)
        for tap in range(1, taps):
            store(weights[turn, tap], 0, convert(load(matrix[taps, tap], 0), float32))
        variance = greater(load(matrix[taps, taps], 0), _LEAST_VARIANCE)
        store(weights[turn, 0], 0, convert(variance * root(farthest), float32))


def weigh(layout: MeshLayout, shape: Variogram, vectors: Array) -> Array:
    """Return [vector, tap, lane] weights of each neighbour's difference from the nearest.

    In place of the nearest's own stands the size, in no particular unit, of the miss to expect.
    """
    axes, taps = len(layout.positions), layout.neighbours.shape[1]
    weights, points, matrix = (
        aligned(rows * columns * WIDTH, dtype).reshape(rows, columns, WIDTH)
        for rows, columns, dtype in (
            (len(vectors), taps, float32),
            (taps + 1, axes, float64),
            (taps + 1, taps + 1, float64),
        )
    )
    _weigh(layout, vectors, shape, weights, points, matrix)
    return weights
