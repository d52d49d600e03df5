"""What rounding a train does at one bond: factoring a Gram matrix, and splitting off the leading directions.

Each has a fast form, through the Gram matrix, and a precise one, through QR.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from tcompress.tensors.checks import Array
from tcompress.tensors.decompositions.subspace import adjoint, energy, leading_subspace, truncation_rank

# The rounding errors of a Gram matrix's eigenvalues add up to less than this share of their sum.
GRAM_NOISE = 2e-14
REFLECTOR_BLOCK = 16

# From a matrix A, a factor L, a norm, a budget and a rank limit: an orthonormal U, UᴴA, and ‖(A − UUᴴA) L / norm‖².
Split = Callable[[Array, Array, float, float, int | None], tuple[Array, Array, float]]


def factor_by_gram(wide: Array) -> Array:
    """Return an L for which LLᴴ exceeds AAᴴ by a little more than its rounding errors."""
    gram = wide @ adjoint(wide)
    squares = gram.diagonal().real
    if not 1e-150 < squares.min() <= squares.max() < 1e150:
        raise np.linalg.LinAlgError("the squares are out of range")
    np.fill_diagonal(gram, squares * (1 + 2 * len(gram) * np.finfo(float).eps))
    return np.linalg.cholesky(gram)


def split_by_gram(
    matrix: Array, factor: Array, norm: float, budget: float, max_rank: int | None
) -> tuple[Array, Array, float]:
    if len(matrix) <= factor.shape[1]:
        return split_by_qr(matrix, factor, norm, budget, max_rank)
    gram, factor = adjoint(matrix) @ matrix, factor / norm
    energies, vectors = np.linalg.eigh(adjoint(factor) @ gram @ factor)
    energies, vectors = np.maximum(energies[::-1], 0.0), vectors[:, ::-1]
    rank = _rank(energies, budget, max_rank)
    mixing = factor @ (vectors[:, :rank] / np.sqrt(energies[:rank]))
    return matrix @ mixing, adjoint(mixing) @ gram, float(energies[rank:].sum())


def split_by_checked_gram(
    matrix: Array, factor: Array, norm: float, budget: float, max_rank: int | None
) -> tuple[Array, Array, float]:
    """Measure the loss on the residual, so that an exactly low rank is found for any budget. Else raise LinAlgError."""
    if len(matrix) <= factor.shape[1]:
        return split_by_qr(matrix, factor, norm, budget, max_rank)
    basis, weights, _ = split_by_gram(matrix, factor, norm, max(0.9 * budget, GRAM_NOISE), max_rank)
    if not (lost := energy((matrix - basis @ weights) @ (factor / norm))) <= budget:
        raise np.linalg.LinAlgError("the budget is lost in rounding")
    return basis, weights, lost


def factor_by_qr(wide: Array) -> Array:
    """Return an L with LLᴴ = AAᴴ."""
    return np.triu(_reflectors(wide.T)[0][: len(wide)]).T


def split_by_qr(
    matrix: Array, factor: Array, norm: float, budget: float, max_rank: int | None
) -> tuple[Array, Array, float]:
    if len(matrix) <= factor.shape[1]:
        basis, _, lost = leading_subspace(matrix @ factor / norm, budget, max_rank)
        return basis, adjoint(basis) @ matrix, lost
    reflectors, blocks = _reflectors((factor.T @ matrix.T).T)  # the product in LAPACK's order
    vectors, values, _ = np.linalg.svd(np.triu(reflectors[: factor.shape[1]]) / norm)
    rank = _rank(values**2, budget, max_rank)
    padded = np.zeros((len(matrix), rank), reflectors.dtype, order="F")
    padded[: len(vectors)] = vectors[:, :rank]
    basis = linalg.get_lapack_funcs("gemqrt", (padded,))(reflectors, blocks, padded, overwrite_c=True)[0]
    return basis, adjoint(basis) @ matrix, energy(values[rank:])


def _reflectors(tall: Array) -> tuple[Array, Array]:
    """Return a QR decomposition in LAPACK's compact form. On tall matrices, NumPy's is several times slower."""
    decompose = linalg.get_lapack_funcs("geqrt", (tall,))
    return decompose(min(REFLECTOR_BLOCK, tall.shape[1]), tall, overwrite_a=True)[:2]


def _rank(energies: Array, budget: float, max_rank: int | None) -> int:
    return min(max(truncation_rank(energies, budget), 1), max_rank or len(energies))
