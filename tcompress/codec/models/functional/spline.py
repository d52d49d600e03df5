"""Cubic and linear B-splines on an even grid over a box, at scattered points."""

import functools
import math
from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.compiled.jit import inline, kernel
from tcompress.tensors.product import Operator

ORDER = 4  # coefficients along each axis that bear on a point; a linear spline gives two of them no weight
Pieces = tuple[float, float, float, float]


class _Stencil(NamedTuple):
    linear: bool
    sides: tuple[int, ...]  # a tuple, so that kernels are compiled for its length and their loops unroll
    offsets: Array  # in the flat grid, of each run of ORDER coefficients along the last axis
    weights: Array  # of each run


def _stencil(sides: tuple[int, ...], linear: bool) -> _Stencil:
    runs = np.indices((ORDER,) * (len(sides) - 1) + (1,)).reshape(len(sides), -1)
    offsets = np.asarray(np.ravel_multi_index(tuple(runs), sides))
    return _Stencil(linear, tuple(map(int, sides)), offsets, np.empty(len(offsets)))


def fractions(points: Array, lows: Array, highs: Array) -> Array:
    """Return [point, axis] places in the box, from 0 to 1, without the axes along which it is flat."""
    spread, points = highs > lows, points.reshape(-1, len(lows))
    if not spread.any():
        return np.zeros((len(points), 1))
    places = (points[:, spread] - lows[spread]) / (highs - lows)[spread]
    return np.ascontiguousarray(np.fmin(np.fmax(places, 0), 1))


@inline
def _pieces(fraction: float, side: int, linear: bool) -> tuple[int, Pieces]:
    """Return the first coefficient that bears on a place, and the weights of it and the next three."""
    first = min(int(fraction * (side - 3)), side - ORDER)
    t = fraction * (side - 3) - first
    s = 1 - t
    if linear:
        return first, (0.0, s, t, 0.0)
    second, third = 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2)
    return first, (s * s * s * (1 / 6), second, third, t * t * t * (1 / 6))


@inline
def _prepare(stencil: _Stencil, places: Array, point: int) -> tuple[int, int, Pieces]:
    """Set the runs' weights, and return their number, the corner in the flat grid and the weights within a run."""
    corner, runs, last = 0, 1, len(stencil.sides) - 1
    stencil.weights[0] = 1
    for axis in range(last):
        first, pieces = _pieces(places[point, axis], stencil.sides[axis], stencil.linear)
        for run in range(runs - 1, -1, -1):
            weight = stencil.weights[np.uint64(run)]
            for piece in range(ORDER):
                stencil.weights[np.uint64(ORDER * run + piece)] = weight * pieces[piece]
        corner, runs = corner * stencil.sides[axis] + first, runs * ORDER
    first, pieces = _pieces(places[point, last], stencil.sides[last], stencil.linear)
    return runs, corner * stencil.sides[last] + first, pieces


@kernel
def _evaluate(stencil: _Stencil, places: Array, grids: Array, out: Array) -> None:
    for grid, values in zip(grids, out):
        for point in range(len(places)):
            runs, corner, (p, q, r, s) = _prepare(stencil, places, point)
            a = b = c = d = 0.0
            for run in range(runs):
                at, weight = corner + stencil.offsets[run], stencil.weights[run]
                a += weight * grid[np.uint64(at)]
                b += weight * grid[np.uint64(at + 1)]
                c += weight * grid[np.uint64(at + 2)]
                d += weight * grid[np.uint64(at + 3)]
            values[point] = a * p + b * q + c * r + d * s


@kernel
def _spread(stencil: _Stencil, places: Array, slices: Array, grids: Array) -> None:
    for grid, values in zip(grids, slices):
        for point in range(len(places)):
            runs, corner, pieces = _prepare(stencil, places, point)
            for run in range(runs):
                at, share = corner + stencil.offsets[run], stencil.weights[run] * values[point]
                for piece in range(ORDER):
                    grid[np.uint64(at + piece)] += share * pieces[piece]


@functools.lru_cache(maxsize=16)
def conditioning(side: int, linear: bool = False) -> Array:
    """Return the matrix from a grid's stored values to its coefficients, along one axis.

    A cubic spline damps its roughest patterns, and feels its outer coefficients only faintly. This
    undoes most of both, so that an error in any stored value costs about the same. Its entries are exact.
    """
    if linear:
        return np.eye(side + 2, side, -1)
    matrix = np.eye(side)
    matrix[2:-2] -= np.diff(np.eye(side), 2, axis=0)[1:-1] / 4
    for rows in matrix, matrix[::-1]:
        rows[0], rows[1] = 6 * (rows[0] - rows[1]) + rows[2], (3 * rows[1] - rows[2]) / 2
    return matrix


@functools.lru_cache(maxsize=8)
def _conditioner(side: int, linear: bool, transposed: bool) -> Operator:
    return Operator(conditioning(side, linear).T if transposed else conditioning(side, linear))


def coefficients(stored: Array, linear: bool = False) -> Array:
    """Return the coefficients of [slice, ...] stored values."""
    for axis in range(1, stored.ndim):
        stored = _conditioner(stored.shape[axis], linear, False).apply(stored, axis)
    return stored


def evaluate(grids: Array, places: Array, linear: bool = False) -> Array:
    """Return [slice, point] values of [slice, ...] coefficients.

    >>> evaluate(np.arange(5.0)[None], np.array([[0.0], [0.25], [1.0]])).round(12)
    array([[1. , 1.5, 3. ]])
    """
    out, flat = np.empty((len(grids), len(places))), np.ascontiguousarray(grids).reshape(len(grids), -1)
    _evaluate(_stencil(grids.shape[1:], linear), places, flat, out)
    return out


def spread(values: Array, places: Array, stored_sides: tuple[int, ...], linear: bool) -> Array:
    """Apply the transpose of `coefficients` followed by `evaluate`."""
    operators = [_conditioner(side, linear, True) for side in stored_sides]
    sides = tuple(operator.matrix.shape[1] for operator in operators)
    grids = np.zeros((len(values), math.prod(sides)))
    _spread(_stencil(sides, linear), places, np.ascontiguousarray(values, np.float64), grids)
    grids = grids.reshape(-1, *sides)
    for axis, operator in enumerate(operators, 1):
        grids = operator.apply(grids, axis)
    return grids
