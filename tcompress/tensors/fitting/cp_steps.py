"""Fitting a sum of products to samples, a term at a time."""

from functools import reduce

import numpy as np

from tcompress.tensors.checks import Array
from tcompress.tensors.decompositions.cp import Canonical, unit_columns
from tcompress.tensors.fitting.samples import MOST_CANDIDATES, Samples, Tangent, rank_one, refine_jointly, sparse_block
from tcompress.tensors.solver import Problem, solve


def grow_greedily(tensor: Canonical | None, samples: Samples, rng: np.random.Generator, max_rank: int) -> Canonical:
    """Add a term that fits the residual. The earlier terms keep their shapes and get new weights."""
    if tensor is None:
        return rank_one(samples, rng)
    if tensor.ranks[0] < max_rank:
        term = rank_one(samples.less(tensor), rng)
        tensor = Canonical(tuple(map(np.hstack, zip(tensor.factors, term.factors))))
    return reweigh(tensor, samples)


def reweigh(tensor: Canonical, samples: Samples) -> Canonical:
    factors = [unit_columns(factor)[0] for factor in tensor.factors]
    weights = solve(Problem(_terms(factors, samples, without=None), samples.values))
    return Canonical((*factors[:-1], factors[-1] * weights))


def grow_directly(tensor: Canonical | None, samples: Samples, rng: np.random.Generator, max_rank: int) -> Canonical:
    """Add a term that fits the residual, and refit all the terms together."""
    return polish(refine_jointly(grow_greedily(tensor, samples, rng, max_rank), samples, tangent), samples)


def polish(tensor: Canonical, samples: Samples) -> Canonical:
    """Refit each input's factor in turn, and then all of them together."""
    factors, weights = _normalised(tensor)
    for axis, features in enumerate(samples.features):
        design = [features, _terms(factors, samples, without=axis)]
        priors = [samples.prior(axis), np.ones(len(weights))]
        block = sparse_block(design, priors, samples.values, factors[axis] * weights, MOST_CANDIDATES)[0]
        factors[axis], weights = unit_columns(block)
        alive = weights > 0 if weights.any() else slice(1)
        factors, weights = [factor[:, alive] for factor in factors], weights[alive]
    return refine_jointly(Canonical((*factors[:-1], factors[-1] * weights)), samples, tangent)


def tangent(tensor: Canonical, samples: Samples) -> Tangent:
    factors, weights = _normalised(tensor)
    designs = [[features, _terms(factors, samples, axis)] for axis, features in enumerate(samples.features)]

    def moved(steps: list[Array]) -> Canonical:
        new = [factor + step / np.where(weights > 0, weights, 1.0) for factor, step in zip(factors, steps)]
        return Canonical((*new[:-1], new[-1] * weights))

    return Tangent(designs, [factor * weights for factor in factors], moved)


def _normalised(tensor: Canonical) -> tuple[list[Array], Array]:
    """Return factors with unit columns, and the weight of each term."""
    factors, norms = zip(*map(unit_columns, tensor.factors))
    return list(factors), np.prod(norms, axis=0)


def _terms(factors: list[Array], samples: Samples, without: int | None) -> Array:
    """Return each term's value at each sample, leaving out the factor of input `without`."""
    parts = (f @ factor for axis, (f, factor) in enumerate(zip(samples.features, factors)) if axis != without)
    return reduce(np.multiply, parts, np.ones((len(samples.values), factors[0].shape[1])))
