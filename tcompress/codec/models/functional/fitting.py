"""Least-squares splines on ever finer grids, by conjugate gradients on sampled rows."""

import math
from collections.abc import Iterator

import numpy as np

from tcompress.codec.models.functional import spline
from tcompress.codec.models.functional.model import LONGEST, SHORTEST
from tcompress.codec.settings import Array
from tcompress.tensors.product import product

_GROWTH = 1.4  # of the intervals along an axis, from one grid to the next
_ROWS_PER_COEFFICIENT = 24
_SETTLED = 0.02  # iterations stop when one removes less than this share of the squared error


def refinements(
    places: Array, values: Array, present: Array, most: float, aim: float, iterations: int
) -> Iterator[tuple[Array, float]]:
    """Yield [slice, ...] grids of up to `most` coefficients a slice, each with its rms error.

    Each grid starts from the one before, and iterations move only what the points demand. So where
    there are no points, the spline stays as smooth as a coarse one.
    """
    rng, axes = np.random.default_rng(0), places.shape[1]
    means = (values * present).sum(axis=1) / np.maximum(present.sum(axis=1), 1)
    grids = np.multiply.outer(means, np.ones((SHORTEST,) * axes))
    while True:
        rows = np.flatnonzero(rng.random(len(places)) * len(places) < _ROWS_PER_COEFFICIENT * grids[0].size)
        error = _improve(grids, places[rows], values[:, rows], present[:, rows], aim, iterations)
        yield grids, error
        sides = _finer(grids, most)
        if error <= aim or math.prod(sides) < 1.2 * grids[0].size:
            return
        for axis, side in enumerate(sides, 1):
            grids = product(_refinement(grids.shape[axis], side), grids, axis)


def _finer(grids: Array, most: float) -> tuple[int, ...]:
    """Refine most along the axes with the largest fourth differences, to which the error is proportional."""
    sides = np.array(grids.shape[1:])
    coefficients = spline.coefficients(grids)
    rough = np.array(
        [np.square(np.diff(coefficients, 4, axis)).mean() + 1e-30 for axis in range(1, grids.ndim)]
    )
    growth = np.clip(_GROWTH * (rough / rough.max()) ** (1 / 8), 1, None)
    for share in np.linspace(1, 0, 33):
        finer = np.minimum(np.ceil((sides - 3) * growth**share) + 3, LONGEST).astype(int)
        if finer.prod() <= most:
            break
    return tuple(finer.tolist())


def _improve(
    grids: Array, places: Array, values: Array, present: Array, aim: float, iterations: int
) -> float:
    """Improve the grids in place, and return the rms error left."""
    sides, count = grids.shape[1:], max(int(present.sum()), 1)

    def forward(grid: Array) -> Array:
        return spline.evaluate(spline.coefficients(grid), places) * present

    def backward(misses: Array) -> Array:
        return spline.coefficients(spline.spread(misses, places, sides), transposed=True)

    density = np.maximum(backward(present), 0)
    scale = 1 / (density + density.mean() + 1e-30)
    residuals, direction, before = (
        values * present - forward(grids),
        np.zeros_like(grids),
        np.ones(len(grids)),
    )
    for _ in range(iterations):
        gradient = backward(residuals)
        now = _dots(gradient, scale * gradient)
        direction, before = scale * gradient + _times(now / before, direction), now
        change = forward(direction)
        length = now / _dots(change, change)
        grids += _times(length, direction)
        residuals -= _times(length, change)
        squares = _dots(residuals, residuals).sum()
        if length @ now < _SETTLED * max(squares, aim * aim * count):
            break
    return math.sqrt(squares / count)


def _dots(one: Array, other: Array) -> Array:
    """Return each slice's inner product, which is never quite zero."""
    return np.einsum("sq,sq->s", one.reshape(len(one), -1), other.reshape(len(one), -1)) + 1e-100


def _times(factors: Array, array: Array) -> Array:
    return factors.reshape(-1, *[1] * (array.ndim - 1)) * array


def _basis(side: int, samples: int) -> Array:
    return spline.evaluate(spline.conditioning(side).T, ((np.arange(samples) + 0.5) / samples)[:, None]).T


def _refinement(coarse: int, fine: int) -> Array:
    """Return the matrix that gives the nearest spline on a finer grid."""
    basis = _basis(fine, 4 * fine)
    return np.linalg.solve(basis.T @ basis, basis.T @ _basis(coarse, 4 * fine))
