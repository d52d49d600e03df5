"""Lowering the ranks of a tensor train.

A pass from the right finds, for each bond, a small factor L with the Gram matrix LLᴴ of all that follows the bond.
A pass from the left then truncates each core in the norm that L gives. Neither needs more of a core than its product
with a matrix, so the cores of a product of trains are never formed.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

import numpy as np
from scipy import linalg

from tcompress.base.blas import one_blas_thread
from tcompress.errors import InputError
from tcompress.tensors.checks import Array, Seed, check_truncation, unit_of, whole_number
from tcompress.tensors.decompositions.subspace import OVERSAMPLING, adjoint, energy, leading_subspace, truncation_rank
from tcompress.tensors.decompositions.train import TensorTrain, joined

# Gram matrices are several times faster than QR, but square the condition number: they serve errors down to this.
LEAST_GRAM_ERROR = 3e-6
# The share of the squared error that is set aside for their rounding.
GRAM_SLACK = 0.05
REFLECTOR_BLOCK = 16


class Core(Protocol):
    """A train's core of shape (rank before, length, rank after), known by its products with matrices."""

    def times(self, right: Array) -> Array:
        """Return Σ core[a, i, b] right[b, c] over b."""

    def after(self, left: Array) -> Array:
        """Return Σ left[c, a] core[a, i, b] over a."""


class Formed(NamedTuple):
    """A core that is held as an array."""

    array: Array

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
    return rounded([Formed(core) for core in train.cores], l2_error, max_rank)


@one_blas_thread
def rounded(cores: Sequence[Core], l2_error: float, max_rank: int | None) -> TensorTrain:
    """Like `tt_round`. All the result's cores but the last have orthonormal columns."""
    check_truncation(l2_error, max_rank)
    allowed = min(l2_error, 1.0) ** 2
    with np.errstate(over="ignore", invalid="ignore"):
        if l2_error >= LEAST_GRAM_ERROR:
            with suppress(np.linalg.LinAlgError):
                factors = _right_factors(cores, _factor_by_gram)
                train, kept, lost = _truncated(cores, factors, (1 - GRAM_SLACK) * allowed, max_rank)
                # These factors overstate every norm: by little, unless the train's terms nearly cancel.
                if 1 - kept - lost <= GRAM_SLACK * allowed * kept:
                    return train
        return _truncated(cores, _right_factors(cores, _factor_by_qr), allowed, max_rank)[0]


def _right_factors(cores: Sequence[Core], factor_of: Callable[[Array], Array]) -> list[Array]:
    """Return the factor before each core, and 1 for the end. The first is the norm of the train, but for its sign."""
    factors = [np.ones((1, 1))]
    for core in cores[::-1]:
        product = core.times(factors[-1])
        factors.append(factor_of(product.reshape(len(product), -1)))
    return factors[::-1]


def _factor_by_gram(matrix: Array) -> Array:
    """Return an L for which LLᴴ exceeds AAᴴ by a little more than its rounding errors."""
    if matrix.shape[1] <= len(matrix) > 1:
        return matrix
    gram = matrix @ adjoint(matrix)
    squares = gram.diagonal().real
    if not 1e-250 < squares.min() <= squares.max() < 1e250:
        raise np.linalg.LinAlgError("the squares are out of range")
    np.fill_diagonal(gram, squares * (1 + 2 * len(gram) * np.finfo(float).eps))
    return np.linalg.cholesky(gram)


def _factor_by_qr(matrix: Array) -> Array:
    """Return an L with LLᴴ = AAᴴ."""
    if matrix.shape[1] <= len(matrix) > 1:
        return matrix
    return np.triu(_reflectors(matrix.T)[0][: len(matrix)]).T


def _reflectors(tall: Array) -> tuple[Array, Array]:
    """Return a QR decomposition in LAPACK's compact form. On tall matrices, NumPy's is several times slower."""
    decompose = linalg.get_lapack_funcs("geqrt", (tall,))
    return decompose(min(REFLECTOR_BLOCK, tall.shape[1]), tall, overwrite_a=True)[:2]


def _truncated(
    cores: Sequence[Core], factors: list[Array], budget: float, max_rank: int | None
) -> tuple[TensorTrain, float, float]:
    """Return the truncated train and the energies kept and lost, which like the budget are shares of the whole."""
    norm = abs(factors[0].item()) or 1.0
    if not math.isfinite(norm):
        raise InputError("the train's cores and its norm must be finite")
    result, weights, lost = [], np.ones((1, 1)), 0.0
    for axis, core in enumerate(cores[:-1]):
        current = core.after(weights)
        matrix = current.reshape(-1, current.shape[2])
        share = max(budget - lost, 0.0) / (len(cores) - 1 - axis)
        weighted = (factors[axis + 1].T @ matrix.T).T  # in LAPACK's order
        weighted /= norm
        basis, loss = _leading_basis(weighted, share, max_rank)
        result.append(basis.reshape(*current.shape[:2], -1))
        weights, lost = adjoint(basis) @ matrix, lost + loss
    last = cores[-1].after(weights)
    return TensorTrain((*result, last)), energy(last / norm), lost


def _leading_basis(matrix: Array, budget: float, max_rank: int | None) -> tuple[Array, float]:
    """Return the basis and the loss of `leading_subspace`, sooner if the matrix is tall. Its energy is at most 1."""
    rows, columns = matrix.shape
    if rows <= columns:
        return leading_subspace(matrix, budget, max_rank)[::2]
    if budget > 1e-13 * columns and energy(matrix) > budget:
        # Every direction that is kept then stands well above the rounding errors of the Gram matrix.
        energies, vectors = np.linalg.eigh(adjoint(matrix) @ matrix)
        energies = np.maximum(energies[::-1], 0.0)
        rank = min(max(truncation_rank(energies, budget), 1), max_rank or columns)
        basis = matrix @ (vectors[:, ::-1][:, :rank] / np.sqrt(energies[:rank]))
        correction = np.linalg.inv(np.linalg.cholesky(adjoint(basis) @ basis))
        return basis @ adjoint(correction), float(energies[rank:].sum())
    reflectors, blocks = _reflectors(matrix)
    vectors, _, lost = leading_subspace(np.triu(reflectors[:columns]), budget, max_rank)
    padded = np.zeros((rows, vectors.shape[1]), matrix.dtype, order="F")
    padded[:columns] = vectors
    return linalg.get_lapack_funcs("gemqrt", (matrix,))(reflectors, blocks, padded, overwrite_c=True)[0], lost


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
