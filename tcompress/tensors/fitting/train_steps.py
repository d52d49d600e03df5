"""Fitting a tensor train to samples, by sweeps that adapt its ranks."""

import numpy as np

from tcompress.tensors.checks import Array
from tcompress.tensors.decompositions.rounding import tt_round
from tcompress.tensors.decompositions.train import TensorTrain, advance, mirrored
from tcompress.tensors.fitting.samples import MOST_CANDIDATES, Samples, Tangent, rank_one, refine_jointly, sparse_block
from tcompress.tensors.fitting.shared.chain import split
from tcompress.tensors.fitting.shared.steps import retracted
from tcompress.tensors.fitting.sparsity import sparse_solve
from tcompress.tensors.solver import Problem

# The most terms in the correction that a two-site step fits to the residual.
TWO_SITE_TERMS = 30
# With n samples, a higher rank must cut the leave-one-out error by the fraction min(RANK_COST / n, 0.1).
RANK_COST = 50


def grow(train: TensorTrain | None, samples: Samples, rng: np.random.Generator, max_rank: int) -> TensorTrain:
    """Return a train whose ranks may be a little higher, or lower.

    A two-site step cannot couple inputs that are far apart in the train. So a rank-one fit to the residual
    first raises every rank by one, and the sweep then lowers those that are not needed.
    """
    if train is None:
        starts = [rank_one(samples, rng).as_train(), *([_additive(samples)] if max_rank > 1 else [])]
        return polish(min(starts, key=lambda start: np.linalg.norm(samples.residuals(start))), samples)
    train = refine_jointly(train + rank_one(samples.less(train), rng).as_train(), samples, tangent)
    adapted = TensorTrain(tuple(_two_site_sweep(_right_orthogonal_by_weight(train), samples, max_rank)))
    return polish(refine_jointly(adapted, samples, tangent), samples)


def polish(train: TensorTrain, samples: Samples) -> TensorTrain:
    """Refit at the same ranks or lower: a sweep each way, then all the cores together."""
    cores = _sweep(_right_orthogonal_by_weight(train), samples)
    cores = mirrored(_sweep(mirrored(cores), samples.mirrored()))
    return refine_jointly(TensorTrain(tuple(cores)), samples, tangent)


def _additive(samples: Samples) -> TensorTrain:
    """Fit a sum of functions of one input each. It has rank 2, but is far from any one product."""
    ones = [features @ basis.means for features, basis in zip(samples.features, samples.bases)]
    # The first input's features carry the samples' weights.
    design = np.hstack([f * (ones[0] / one)[:, None] for f, one in zip(samples.features, ones)])
    priors = np.concatenate([samples.prior(axis) for axis in range(len(ones))])
    solution = sparse_solve(Problem(design, samples.values), priors, len(priors)).coefficients
    parts = np.split(solution, np.cumsum([basis.size for basis in samples.bases]))
    cores = [np.array([[b.means, part], [0 * part, b.means]]).mT for b, part in zip(samples.bases, parts)]
    cores[0] = cores[0][:1]
    cores[-1] = cores[-1][..., 1:]
    return TensorTrain(tuple(cores))


def _sweep(cores: list[Array], samples: Samples) -> list[Array]:
    """Refit each core in turn, left to right, between orthonormal interfaces."""
    left, rights = np.ones((len(samples.values), 1)), _right_interfaces(cores, samples)
    for axis, features in enumerate(samples.features):
        cores[axis] = _fit_core(samples, axis, left, rights[axis], cores[axis])[0]
        if axis + 1 < len(cores):
            cores[axis], weights = split(cores[axis])
            cores[axis + 1] = np.tensordot(weights, cores[axis + 1], 1)
            left = advance(left, cores[axis], features)
    return cores


def _two_site_sweep(cores: list[Array], samples: Samples, max_rank: int) -> list[Array]:
    """Merge each pair of cores, correct it, and split it at the rank with the least leave-one-out error."""
    left, rights = np.ones((len(samples.values), 1)), _right_interfaces(cores, samples)
    for axis, features in enumerate(samples.features[:-1]):
        right = rights[axis + 1]
        residuals = samples.values - np.einsum("qa,qa->q", advance(left, cores[axis], features), rights[axis])
        factors = [left, features, samples.features[axis + 1], right]
        priors = [_bond_prior(left), samples.prior(axis), samples.prior(axis + 1), _bond_prior(right)]
        pair = np.tensordot(cores[axis], cores[axis + 1], 1)
        pair += sparse_block(factors, priors, residuals, None, TWO_SITE_TERMS)[0]
        basis, weights = split(pair.reshape(*pair.shape[:2], -1), min(cores[axis].shape[2] + 1, max_rank))
        left, weights = advance(left, basis, features), weights.reshape(-1, *pair.shape[2:])
        least = np.inf
        for rank in range(max(len(weights) - 2, 1), len(weights) + 1):
            core, error = _fit_core(samples, axis + 1, left[:, :rank], right, weights[:rank])
            if error < max(1 - RANK_COST / len(left), 0.9) * least:
                least, cores[axis], cores[axis + 1] = error, basis[:, :, :rank], core
        left = left[:, : cores[axis].shape[2]]
    return cores


def _fit_core(samples: Samples, axis: int, left: Array, right: Array, core: Array) -> tuple[Array, float]:
    priors = [_bond_prior(left), samples.prior(axis), _bond_prior(right)]
    return sparse_block([left, samples.features[axis], right], priors, samples.values, core, MOST_CANDIDATES)


def tangent(train: TensorTrain, samples: Samples) -> Tangent:
    """Make each core in turn the only one that is not orthonormal."""
    after = _right_orthogonal_by_weight(train)
    left, rights = np.ones((len(samples.values), 1)), _right_interfaces(after, samples)
    before, centres, factors = [], [after[0]], [[left, samples.features[0], rights[0]]]
    for axis in range(1, len(after)):
        core, weights = split(centres[-1])
        left = advance(left, core, samples.features[axis - 1])
        before.append(core)
        centres.append(np.tensordot(weights, after[axis], 1))
        factors.append([left, samples.features[axis], rights[axis]])
    return Tangent(factors, centres, lambda steps: TensorTrain(tuple(retracted(before, after, centres[-1], steps))))


def _right_orthogonal_by_weight(train: TensorTrain) -> list[Array]:
    """Return right-orthogonal cores whose bonds are sorted by singular value, in which form they are sparse."""
    return mirrored(tt_round(TensorTrain(tuple(mirrored(train.cores))), l2_error=1e-14).cores)


def _right_interfaces(cores: list[Array], samples: Samples) -> list[Array]:
    """Return, for each core, the product of those after it at every sample."""
    interfaces = [np.ones((len(samples.values), 1))]
    for core, features in zip(cores[:0:-1], samples.features[:0:-1]):
        interfaces.append(advance(interfaces[-1], core.T, features))
    return interfaces[::-1]


def _bond_prior(interface: Array) -> Array:
    return 1 / (1.0 + np.arange(interface.shape[1]))
