"""Least-squares splines on ever finer grids, by conjugate gradients on sampled rows."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.models.base import ABSENT
from tcompress.codec.models.functional import knots, spline
from tcompress.codec.models.functional.model import LONGEST, SHORTEST, Domain
from tcompress.spec.options import Effort
from tcompress.tensors.product import product

# Each grid has this many times the intervals of the one before, along an axis.
_GROWTH = 1.4
# The sampled points for each coefficient.
_LEAST_ROWS, _MOST_ROWS = 2, 24
_ITERATIONS = {"fast": 8, "default": 24, "best": 60}
_SETTLED = 0.02  # iterations stop when one removes less than this share of the squared error
_AIM = 0.04  # an error that is small enough, in steps of the field
_COARSENINGS = {"fast": (), "default": (1, 0.5, 0.3), "best": (1, 0.7, 0.5, 0.35, 0.25, 0.2)}


class SplineFit(NamedTuple):
    domain: Domain
    grids: Array  # [slice, ...] values to store


def fit(box: Domain, points: Array, values: Array, step: float, effort: Effort, hopeless: float) -> SplineFit | None:
    """Fit [slice, point] values; give up once even the finest grid is sure to miss by `hopeless` steps.

    Each grid starts from the one before, and iterations move only what the points demand. So where
    there are no points, the spline stays as smooth as a coarse one.
    """
    rng, places, most = np.random.default_rng(0), box.places(points), len(points) / _LEAST_ROWS
    present = values != ABSENT
    means = values.sum(axis=1, where=present, dtype=float) / np.maximum(present.sum(axis=1), 1)
    grids, previous = np.multiply.outer(means, np.ones((SHORTEST,) * places.shape[1])), math.inf
    improve = partial(_improve, aim=_AIM * step, iterations=_ITERATIONS[effort])
    while True:
        rows = _sampled_rows(len(points), grids, rng)
        misses, error = improve(grids, places[rows], values[:, rows], linear=False)
        if error <= _AIM * step:
            return SplineFit(box, grids)
        # Kinks show once a finer grid stops helping.
        stalled = error > previous / _GROWTH**2 and error < 16 * step
        source = knots.source_grid(box, spline.coefficients(grids), places[rows], misses) if stalled else None
        if source and math.prod(source[1]) <= most:
            kinked = _resampled(grids, box, *source)
            left = improve(kinked, source[0].places(points), values, linear=True)[1]
            if left < error / 2:
                return SplineFit(source[0], kinked)
        # At best, the error falls with the fourth power of the spacing.
        if error * min(grids[0].size / most, 1) ** (4 / places.shape[1]) > hopeless * step:
            return None
        sides, previous = _finer(grids, most), error
        if math.prod(sides) < 1.2 * grids[0].size:
            return SplineFit(box, grids)
        for axis, side in enumerate(sides, 1):
            grids = product(_refinement(grids.shape[axis], side), grids, axis)


def simplified(
    found: SplineFit,
    points: Array,
    values: Array,
    step: float,
    effort: Effort,
    coarsen: Callable[[Array, float], Array],
) -> Array:
    """Return grids that fit about as well and cost fewer bytes.

    Where points are few, a fit has wiggles that no point calls for. `coarsen(grids, error)` drops
    those along with some real detail, and a few iterations bring back only the detail.
    """
    grids, places = found.grids, found.domain.places(points)
    rows = _sampled_rows(len(points), grids, np.random.default_rng(1))
    places, values = places[rows], values[:, rows]
    for error in _COARSENINGS[effort]:
        grids = coarsen(grids, error * step)
        _improve(grids, places, values, found.domain.linear, _AIM * step, iterations=4)
    return grids


def _sampled_rows(count: int, grids: Array, rng: np.random.Generator) -> Array:
    return np.flatnonzero(rng.random(count) * count < _MOST_ROWS * grids[0].size)


def _resampled(grids: Array, box: Domain, other: Domain, sides: tuple[int, ...]) -> Array:
    """Return a cubic spline's values at the knots of a linear one."""
    starts, ends = box.places(np.stack([other.lows, other.highs]))
    for axis, (start, end, side) in enumerate(zip(starts, ends, sides), 1):
        grids = product(_basis(grids.shape[axis], np.linspace(start, end, side)), grids, axis)
    return grids


def _finer(grids: Array, most: float) -> tuple[int, ...]:
    """Refine most along the axes with the largest fourth differences, to which the error is proportional."""
    sides = np.array(grids.shape[1:])
    coefficients = spline.coefficients(grids)
    rough = np.array([np.square(np.diff(coefficients, 4, axis)).mean() + 1e-30 for axis in range(1, grids.ndim)])
    growth = np.clip(_GROWTH * (rough / rough.max()) ** (1 / 8), 1, None)
    for share in np.linspace(1, 0, 33):
        finer = np.minimum(np.ceil((sides - 3) * growth**share) + 3, LONGEST).astype(int)
        if finer.prod() <= most:
            break
    return tuple(finer.tolist())


def _improve(
    grids: Array, places: Array, values: Array, linear: bool, aim: float, iterations: int
) -> tuple[Array, float]:
    """Improve the grids in place, and return the misses and their root mean square."""
    present = values != ABSENT
    count = max(int(present.sum()), 1)
    backward = partial(spline.spread, places=places, stored_sides=grids.shape[1:], linear=linear)

    def forward(grid: Array) -> Array:
        return spline.evaluate(spline.coefficients(grid, linear), places, linear) * present

    density = np.maximum(backward(present), 0)
    scale, residuals = 1 / (density + density.mean() + 1e-30), values * present - forward(grids)
    direction, before = np.zeros_like(grids), np.ones(len(grids))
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
    return residuals, math.sqrt(squares / count)


def _dots(one: Array, other: Array) -> Array:
    """Return each slice's inner product, which is never quite zero."""
    return np.einsum("sq,sq->s", one.reshape(len(one), -1), other.reshape(len(one), -1)) + 1e-100


def _times(factors: Array, array: Array) -> Array:
    return factors.reshape(-1, *[1] * (array.ndim - 1)) * array


def _basis(side: int, places: Array) -> Array:
    """Return the matrix from stored values along one axis to a cubic spline's values at some places."""
    return spline.evaluate(spline.conditioning(side).T, places[:, None]).T


def _refinement(coarse: int, fine: int) -> Array:
    """Return the matrix that gives the nearest spline on a finer grid."""
    places = (np.arange(4 * fine) + 0.5) / (4 * fine)
    basis = _basis(fine, places)
    return np.linalg.solve(basis.T @ basis, basis.T @ _basis(coarse, places))
