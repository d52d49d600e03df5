"""The likeliest change to one core or to all of them, by conjugate gradients.

No Gram matrix is formed, so the cores may be large. A ridge that is reweighted from the coefficients themselves draws
the small ones to zero, which is what lets few samples do.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy import float32

from tcompress.tensors.checks import Array

_MOST_ITERATIONS = 60
_SETTLED = 0.0008  # iterations stop when one removes less than this share of the squared misses
# The prior variance of a core's first coefficient while it is still 0, and one that all its coefficients share evenly,
# in units of the squared error.
_UNSEEN, _EVEN = 0.02, 0.003


class Site(NamedTuple):
    """A core between orthonormal neighbours. At sample q, the outputs are left[q] · core(features[q]) · right[q]."""

    left: Array  # [sample, output, rank before]
    features: Array  # [sample, function]; there may be more than the core uses
    right: Array  # [sample, rank after]
    core: Array

    def pulled_back(self, misses: Array) -> Array:
        """Return [sample, output] misses as the core sees them: [sample, rank before]."""
        return np.einsum("qoa,qo->qa", self.left, misses)


def outer(one: Array, other: Array) -> Array:
    return np.einsum("qa,qb->qab", one, other).reshape(len(one), -1)


def decay(length: int) -> Array:
    """Return how large a coefficient is expected to be at each place along an axis of a core, beside the first."""
    return 1 / (1.0 + np.arange(length))


def prior_variances(block: Array) -> Array:
    """Guess each coefficient's size from its own and from the energy of the slices that it lies in."""
    total = np.vdot(block, block)
    if not total:
        return np.zeros(block.shape)
    shares = block**2 / total
    axes = range(block.ndim)
    slices = [shares.sum(axis=tuple(k for k in axes if k != axis), keepdims=True) for axis in axes]
    return total * np.sqrt(reduce(np.minimum, slices) * np.maximum(shares, reduce(np.multiply, slices)))


def likeliest_steps(sites: Sequence[Site], misses: Array, noise: float) -> tuple[list[Array], Array]:
    """Return what to add to each core, and the misses that are then left, to first order.

    The work is in float32 and in units of the noise. A step needs few digits, since the next starts from its misses.
    """
    design, cores = _Design(sites), [site.core / noise for site in sites]
    current, misses = np.concatenate(cores, axis=None), misses / noise
    variances = np.concatenate([prior_variances(core) + _least_variances(core) for core in cores], axis=None)
    # The noise is a norm over the outputs, of which some bear more than others.
    penalty = 1 / (variances * math.sqrt(misses.shape[1]))
    diagonal = design.squared_norms() + penalty
    step, direction, before = np.zeros(len(current)), np.zeros(len(current)), math.inf
    for _ in range(_MOST_ITERATIONS):
        gradient = design.transposed(misses) - penalty * (current + step)
        if not (now := np.vdot(gradient, gradient / diagonal)) > 0:
            break
        direction, before = gradient / diagonal + now / before * direction, now
        change = design(direction)
        length = now / (np.vdot(change, change) + np.vdot(direction, penalty * direction))
        step += length * direction
        misses -= length * change
        if length * now <= _SETTLED * np.vdot(misses, misses):
            break
    return [part.reshape(core.shape) for part, core in zip(design.split(step * noise), cores)], misses * noise


def _least_variances(core: Array) -> Array:
    return _UNSEEN * reduce(np.multiply.outer, map(decay, core.shape)) ** 2 + _EVEN / core.size


class _Design:
    """The linear map from the coefficients of some cores, in one vector, to the outputs at the samples."""

    def __init__(self, sites: Sequence[Site]) -> None:
        self._left = np.concatenate([site.left for site in sites], axis=2, dtype=float32)
        self._rows = [
            outer(site.features[:, : site.core.shape[1]].astype(float32), site.right.astype(float32)) for site in sites
        ]
        ends = np.cumsum([(0, 0), *((len(site.core), site.core.size) for site in sites)], axis=0).T.tolist()
        self._ranks, self._places = ([*map(slice, each, each[1:])] for each in ends)

    def split(self, vector: Array) -> list[Array]:
        return [vector[place].reshape(-1, rows.shape[1]) for place, rows in zip(self._places, self._rows)]

    def __call__(self, vector: Array) -> Array:
        inner = np.hstack([rows @ part.T for rows, part in zip(self._rows, self.split(vector.astype(float32)))])
        return np.einsum("qoa,qa->qo", self._left, inner).astype(float)

    def transposed(self, outputs: Array) -> Array:
        inner = np.einsum("qoa,qo->qa", self._left, outputs.astype(float32))
        return np.concatenate([inner[:, ranks].T @ rows for ranks, rows in zip(self._ranks, self._rows)], axis=None)

    def squared_norms(self) -> Array:
        """Return the diagonal of the Gram matrix."""
        inner = np.einsum("qoa,qoa->qa", self._left, self._left)
        parts = [inner[:, ranks].T @ np.square(rows) for ranks, rows in zip(self._ranks, self._rows)]
        return np.concatenate(parts, axis=None)
