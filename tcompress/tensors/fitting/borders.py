"""Surfaces that part two sets of samples."""

import itertools
import math
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import special

from tcompress.tensors.checks import Array

MOST_TERMS = 45
SAMPLES_PER_TERM = 4
# As its ridge vanishes, a logistic regression on separable samples tends to the widest margin.
BORDER_RIDGE, BORDER_STEPS = 1e-7, 30
PATCH_RIDGE, PATCH_STEPS = 1e-4, 12


class Border(NamedTuple):
    """A polynomial whose sign tells on which side a point lies."""

    centre: Array
    scale: float
    powers: Array
    weights: Array

    def __call__(self, points: Array) -> Array:
        return _monomials((points - self.centre) / self.scale, self.powers) @ self.weights


def fit_border(points: Array, sides: Array) -> Border | None:
    """Return a polynomial of the least degree that has the sign of every side, if a short one does."""
    inputs, most = points.shape[1], min(MOST_TERMS, len(points) // SAMPLES_PER_TERM)
    centre, scale = points.mean(axis=0), points.std(axis=0).max() or 1.0
    degree = 1
    while math.comb(degree + inputs, inputs) <= most:
        powers = powers_up_to(inputs, degree, most)
        design = _monomials((points - centre) / scale, powers) * sides[:, None]
        weights = _logistic(design, BORDER_RIDGE, BORDER_STEPS)
        if (design @ weights > 0).all():
            return Border(centre, scale, powers, weights)
        degree += 1
    return None


def side_of_origin(offsets: Array, sides: Array) -> Array:
    """For each patch of samples, part them by a sphere or plane and return its value at 0. A side of 0 is ignored."""
    design = np.dstack([np.ones(sides.shape), offsets, np.square(offsets).sum(axis=2)]) * sides[..., None]
    return _logistic(design, PATCH_RIDGE, PATCH_STEPS)[:, 0]


def powers_up_to(inputs: int, degree: int, most: int) -> Array:
    """Return the exponents of at most so many monomials, by rising total degree."""
    terms = (itertools.combinations_with_replacement(range(inputs), total) for total in range(degree + 1))
    chosen = itertools.islice(itertools.chain.from_iterable(terms), most)
    return np.array([[term.count(axis) for axis in range(inputs)] for term in chosen])


def _monomials(points: Array, powers: Array) -> Array:
    factors = (np.vander(x, power.max() + 1, increasing=True)[:, power] for x, power in zip(points.T, powers.T))
    return reduce(np.multiply, factors)


def _logistic(design: Array, ridge: float, steps: int) -> Array:
    """Minimise Σ log(1 + exp(-design · w)) + ridge · |w|² / 2 by Newton's steps, for one design or a stack."""
    terms = design.shape[-1]
    weights = np.zeros((*design.shape[:-2], terms, 1))
    for _ in range(steps):
        miss = special.expit(-design @ weights)
        curvature = design.mT @ (design * (miss * (1 - miss))) + ridge * np.eye(terms)
        weights += np.linalg.solve(curvature, design.mT @ miss - ridge * weights)
    return weights[..., 0]
