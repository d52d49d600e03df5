"""Lowering the ranks of a tensor train.

A pass from the right finds, for each bond, a small factor L with the Gram matrix LLᴴ of all that follows the bond.
A pass from the left then truncates each core in the norm that L gives. Neither needs more of a core than its product
with a matrix, so the cores of a product of trains need not be formed.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

import numpy as np

from tcompress.base.blas import one_blas_thread
from tcompress.errors import InputError
from tcompress.tensors.checks import Array, Seed, check_truncation, unit_of, whole_number
from tcompress.tensors.decompositions.bonds import (
    Split,
    factor_by_gram,
    factor_by_qr,
    split_by_checked_gram,
    split_by_gram,
    split_by_qr,
)
from tcompress.tensors.decompositions.subspace import OVERSAMPLING, adjoint, energy
from tcompress.tensors.decompositions.train import TensorTrain, checked_train, joined

# Gram matrices are several times faster than QR, but square the condition number. Their eigenvalues resolve errors
# down to this. Below it they serve only as factors, which never understate an error but may leave a rank too high.
LEAST_GRAM_ERROR = 3e-6
# That risks a second rounding. It never pays up to the first rank, and up to the second only for exactly low ranks.
LOW_RANK, HIGH_RANK = 32, 64
# The share of the squared error that is set aside for the rounding errors of Gram matrices.
SLACK = 0.1
# A sum of squares is trusted unless it cancels to this share of its terms.
RESOLVED = 1e-11


class Core(Protocol):
    """A train's core of shape (rank before, length, rank after), known by its products with matrices."""

    @property
    def rank(self) -> int:
        """The rank before."""

    def times(self, right: Array) -> Array:
        """Return Σ core[a, i, b] right[b, c] over b."""

    def after(self, left: Array) -> Array:
        """Return Σ left[c, a] core[a, i, b] over a."""


class Formed(NamedTuple):
    """A core that is held as an array."""

    array: Array

    @property
    def rank(self) -> int:
        return len(self.array)

    def times(self, right: Array) -> Array:
        return (self.array.reshape(-1, len(right)) @ right).reshape(*self.array.shape[:2], -1)

    def after(self, left: Array) -> Array:
        return joined(left, self.array)


def tt_round(train: TensorTrain, l2_error: float = 0.0, max_rank: int | None = None) -> TensorTrain:
    """Return a train of lower ranks within l2_error · ‖train‖ of it, unless `max_rank` stops it.

    Args:
        train: The train to round.
        l2_error: The relative error allowed, in the Frobenius norm.
        max_rank: The highest rank allowed, or None for no limit.

    >>> from tcompress.tensors import tt_svd
    >>> train = tt_svd(np.arange(60.0).reshape(3, 4, 5), l2_error=1e-12)
    >>> (train + train).ranks, tt_round(train + train, l2_error=1e-12).ranks
    ((4, 4), (2, 2))
    """
    return rounded([Formed(core) for core in checked_train(train).cores], l2_error, max_rank)


@one_blas_thread
@np.errstate(all="ignore")
def rounded(cores: Sequence[Core], l2_error: float, max_rank: int | None) -> TensorTrain:
    """Like `tt_round`. All the result's cores but the last have orthonormal columns, or nearly so."""
    check_truncation(l2_error, max_rank)
    l2_error = min(l2_error, 1.0)
    with suppress(np.linalg.LinAlgError):
        if l2_error >= LEAST_GRAM_ERROR:
            return _by_grams(cores, [split_by_gram], l2_error, max_rank, doubt=l2_error**2).train
        if max_rank is None and (rank := max(core.rank for core in cores)) > LOW_RANK:
            splits: list[Split] = [split_by_checked_gram, split_by_qr] if rank > HIGH_RANK else [split_by_checked_gram]
            first = _by_grams(cores, splits, l2_error, None, doubt=1.0)
            if first.resolved():
                return first.train
            cores, l2_error = list(map(Formed, first.train.cores)), l2_error - math.sqrt(first.lost / first.kept)
    return _truncated(cores, _right_factors(cores, factor_by_qr), split_by_qr, l2_error**2, max_rank).train


class _Truncation(NamedTuple):
    """A truncated train, and the shares of the energy that it kept and lost.

    `bonds` has, for each bond, the weights UᴴA of the kept directions over the norm, and the factor.
    """

    train: TensorTrain
    kept: float
    lost: float
    bonds: list[tuple[Array, Array]]

    def resolved(self) -> bool:
        """Return whether every kept direction has far more energy than `factor_by_gram` may have added to it."""
        return all(
            (_row_energies(weights @ factor) > RESOLVED * (np.abs(weights) ** 2 @ _row_energies(factor))).all()
            for weights, factor in self.bonds
        )


def _row_energies(matrix: Array) -> Array:
    return np.sum(np.abs(matrix) ** 2, axis=1)


def _by_grams(
    cores: Sequence[Core], splits: list[Split], l2_error: float, max_rank: int | None, doubt: float
) -> _Truncation:
    """Truncate with the faster factors, by the first split under which the energies add up to a small part of `doubt`.

    Raise LinAlgError if there is none, as where the train is the small difference of two large ones.
    """
    factors = _right_factors(cores, factor_by_gram)
    for split in splits:
        with suppress(np.linalg.LinAlgError):
            result = _truncated(cores, factors, split, (1 - SLACK) * l2_error**2, max_rank)
            if abs(1 - result.kept - result.lost) < SLACK / 2 * doubt * result.kept:
                return result
    raise np.linalg.LinAlgError("the norm is lost in rounding")


def _right_factors(cores: Sequence[Core], factor_of: Callable[[Array], Array]) -> list[Array]:
    """Return the factor before each core, and 1 for the end. The first is the norm of the train, but for its sign."""
    factors = [np.ones((1, 1))]
    for core in cores[::-1]:
        product = core.times(factors[-1])
        matrix = product.reshape(len(product), -1)
        factors.append(factor_of(matrix) if matrix.shape[1] > len(matrix) else matrix)
    return factors[::-1]


def _truncated(
    cores: Sequence[Core], factors: list[Array], split: Split, budget: float, max_rank: int | None
) -> _Truncation:
    """Truncate from the left, losing at most the share `budget` of the energy."""
    norm = abs(factors[0].item()) or 1.0
    if not math.isfinite(norm):
        raise InputError("the train's cores and its norm must be finite")
    result, bonds, weights, lost = [], [], np.ones((1, 1)), 0.0
    for axis, core in enumerate(cores[:-1]):
        current, factor = core.after(weights), factors[axis + 1]
        matrix, share = current.reshape(-1, len(factor)), max(budget - lost, 0.0) / (len(cores) - 1 - axis)
        basis, weights, loss = split(matrix, factor, norm, share, max_rank)
        result.append(basis.reshape(*current.shape[:2], -1))
        bonds.append((weights / norm, factor))
        lost += loss
    last = cores[-1].after(weights)
    return _Truncation(TensorTrain((*result, last)), energy(last / norm), lost, bonds)


def tt_round_randomized(train: TensorTrain, max_rank: int, seed: Seed = 0) -> TensorTrain:
    """Round to `max_rank` by sketching with a random train, without orthogonalising the large cores.

    From rank R to r, each core costs about R²r per index, where `tt_round` takes R³.

    Args:
        train: The train to round.
        max_rank: The highest rank of the result.
        seed: The seed of the random choices, or a NumPy generator.
    """
    rng, width = np.random.default_rng(seed), whole_number(max_rank, "max_rank") + OVERSAMPLING
    sketches = [np.ones((1, 1))]
    for core in train.cores[:0:-1]:
        partial = (core @ sketches[-1]).reshape(len(core), -1)
        sketch = partial @ rng.standard_normal((partial.shape[1], width))
        sketches.append(sketch / unit_of(np.abs(sketch)))
    cores, current = [], train.cores[0]
    for sketch, following in zip(sketches[::-1], train.cores[1:]):
        unfolded = current.reshape(-1, current.shape[2])
        basis = np.linalg.qr(unfolded @ sketch)[0]
        cores.append(basis.reshape(*current.shape[:2], -1))
        current = joined(adjoint(basis) @ unfolded, following)
    return tt_round(TensorTrain((*cores, current)), max_rank=max_rank)
