"""Cubic B-splines on an even grid over a box, at scattered points."""

import functools
import math
from typing import NamedTuple

import numpy as np

from tcompress.codec.settings import Array
from tcompress.compiled.jit import inline, kernel
from tcompress.tensors.product import product

ORDER = 4  # coefficients along each axis that bear on a point


class _Stencil(NamedTuple):
    sides: Array
    offsets: Array  # in the flat grid, of each run of ORDER coefficients along the last axis
    weights: Array  # of each run


def _stencil(sides: tuple[int, ...]) -> _Stencil:
    runs = np.indices((ORDER,) * (len(sides) - 1) + (1,)).reshape(len(sides), -1)
    return _Stencil(
        np.array(sides), np.asarray(np.ravel_multi_index(tuple(runs), sides)), np.empty(runs.shape[1])
    )


def fractions(columns: Array, lows: Array, highs: Array) -> Array:
    """Return [point, axis] places in the box, from 0 to 1, without the axes along which it is flat."""
    spread = highs > lows
    if not spread.any():
        return np.zeros((columns.shape[1], 1))
    places = (columns[spread].T - lows[spread]) / (highs - lows)[spread]
    return np.ascontiguousarray(np.nan_to_num(places).clip(0, 1))


@inline
def _pieces(fraction: float, side: int) -> tuple[int, tuple[float, float, float, float]]:
    """Return the first coefficient that bears on a place, and the weights of it and the next three."""
    first = min(int(fraction * (side - 3)), side - ORDER)
    t = fraction * (side - 3) - first
    s = 1 - t
    return first, (
        s * s * s * (1 / 6),
        2 / 3 - t * t * (1 - t / 2),
        2 / 3 - s * s * (1 - s / 2),
        t * t * t * (1 / 6),
    )


@inline
def _prepare(stencil: _Stencil, place: Array) -> tuple[int, tuple[float, float, float, float]]:
    """Set the runs' weights, and return the corner in the flat grid and the weights within a run."""
    corner, runs = 0, 1
    stencil.weights[0] = 1
    for axis in range(len(place) - 1):
        first, pieces = _pieces(place[axis], stencil.sides[axis])
        for run in range(runs - 1, -1, -1):
            weight = stencil.weights[run]
            for piece in range(ORDER):
                stencil.weights[ORDER * run + piece] = weight * pieces[piece]
        corner, runs = corner * stencil.sides[axis] + first, runs * ORDER
    first, pieces = _pieces(place[-1], stencil.sides[-1])
    return corner * stencil.sides[-1] + first, pieces


@kernel
def _evaluate(stencil: _Stencil, places: Array, grids: Array, out: Array) -> None:
    for point, place in enumerate(places):
        corner, (p, q, r, s) = _prepare(stencil, place)
        for number, grid in enumerate(grids):
            a = b = c = d = 0.0
            for offset, weight in zip(stencil.offsets, stencil.weights):
                run = grid[np.uint64(corner + offset) :]
                a, b, c, d = (
                    a + weight * run[0],
                    b + weight * run[1],
                    c + weight * run[2],
                    d + weight * run[3],
                )
            out[number, point] = a * p + b * q + c * r + d * s


@kernel
def _spread(stencil: _Stencil, places: Array, values: Array, grids: Array) -> None:
    for point, place in enumerate(places):
        corner, pieces = _prepare(stencil, place)
        for number, grid in enumerate(grids):
            for offset, weight in zip(stencil.offsets, stencil.weights):
                run, share = grid[np.uint64(corner + offset) :], weight * values[number, point]
                for piece in range(ORDER):
                    run[piece] += share * pieces[piece]


@functools.lru_cache(maxsize=16)
def conditioning(side: int) -> Array:
    """Return the matrix from a grid's stored values to its coefficients, along one axis.

    A spline damps its roughest patterns, and feels its outer coefficients only faintly. This undoes
    most of both, so that an error in any stored value costs about the same. Its entries are exact.
    """
    matrix = np.eye(side)
    matrix[2:-2] -= np.diff(np.eye(side), 2, axis=0)[1:-1] / 4
    for rows in matrix, matrix[::-1]:
        rows[0], rows[1] = 6 * (rows[0] - rows[1]) + rows[2], (3 * rows[1] - rows[2]) / 2
    return matrix


def coefficients(stored: Array, leading: int = 1, transposed: bool = False) -> Array:
    """Apply `conditioning` along all axes but the leading ones."""
    for axis in range(leading, stored.ndim):
        matrix = conditioning(stored.shape[axis])
        stored = product(matrix.T if transposed else matrix, stored, axis)
    return stored


def evaluate(grids: Array, places: Array) -> Array:
    """Return [slice, point] values of [slice, ...] coefficients.

    >>> evaluate(np.arange(5.0)[None], np.array([[0.0], [0.25], [1.0]])).round(12)
    array([[1. , 1.5, 3. ]])
    """
    out = np.empty((len(grids), len(places)))
    _evaluate(_stencil(grids.shape[1:]), places, np.ascontiguousarray(grids).reshape(len(grids), -1), out)
    return out


def spread(values: Array, places: Array, sides: tuple[int, ...]) -> Array:
    """Apply the transpose of `evaluate`."""
    grids = np.zeros((len(values), math.prod(sides)))
    _spread(_stencil(sides), places, np.ascontiguousarray(values, np.float64), grids)
    return grids.reshape(-1, *sides)
