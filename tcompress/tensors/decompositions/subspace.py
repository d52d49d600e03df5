"""The leading column space of a real or complex matrix, for a given error or rank."""

import numpy as np

from tcompress.tensors.checks import Array, Seed

# A Gram matrix resolves energies down to about this fraction of the total.
GRAM_RESOLUTION = 1e-13
# With fewer rows than this, a Gram matrix costs less than a search with random probes.
FEW_ROWS = 256
FIRST_PROBES = 24
OVERSAMPLING = 8


def energy(array: Array) -> float:
    """Return the sum of the squared magnitudes."""
    flat = array.ravel("K")
    return float(np.vdot(flat, flat).real)


def adjoint(matrix: Array) -> Array:
    return matrix.T.conj()


def truncation_rank(energies: Array, budget: float) -> int:
    """Return the least r with sum(energies[r:]) <= budget; the energies descend.

    >>> truncation_rank(np.array([9.0, 4.0, 0.5, 0.25]), budget=1.0)
    2
    """
    return int(np.count_nonzero(np.cumsum(energies[::-1]) > budget))


def leading_subspace(
    matrix: Array, budget: float, max_rank: int | None = None, seed: Seed = 0
) -> tuple[Array, Array, float]:
    """Return an orthonormal U, UᵀA, and the energy ‖A − UUᵀA‖² that they lose.

    The loss is at most `budget` unless `max_rank` stops it. U has a column at least, and the
    rows of UᵀA descend in norm.

    >>> basis, weights, lost = leading_subspace(np.diag([3.0, 2.0, 0.1]), budget=0.02)
    >>> basis.shape, round(lost, 6)
    ((3, 2), 0.01)
    """
    max_rank = min(*matrix.shape, max_rank or len(matrix))
    total = energy(matrix)
    precise = budget < GRAM_RESOLUTION * total
    found = None
    if min(matrix.shape) >= FEW_ROWS and (not precise or max_rank < min(matrix.shape)):
        # So small a budget is lost in the rounding of the total, and only the rank can end the search.
        found = _probe(matrix, np.inf if precise else total - budget, max_rank, np.random.default_rng(seed))
    reduced = matrix if found is None else found[1]
    vectors, energies = singular_vectors(reduced, precise)
    missed = 0.0
    if found is not None:
        missed = energy(matrix - found[0] @ reduced) if precise else max(total - energies.sum(), 0.0)
    rounding = 0.0 if precise else GRAM_RESOLUTION / 32 * total
    rank = min(max(truncation_rank(energies, budget - missed - rounding), 1), max_rank)
    kept = np.ascontiguousarray(vectors[:, :rank])
    return kept if found is None else found[0] @ kept, adjoint(kept) @ reduced, missed + float(energies[rank:].sum())


def random_range(matrix: Array, rank: int, seed: Seed = 0) -> Array:
    """Return about the leading `rank` left singular vectors of a dense or sparse matrix."""
    rows = matrix.shape[0]
    basis = np.random.default_rng(seed).standard_normal((rows, min(rank + OVERSAMPLING, rows)))
    for _ in range(2):
        basis = np.linalg.qr(matrix @ (matrix.T @ basis))[0]
    weights = matrix.T @ basis
    return basis @ np.linalg.eigh(weights.T @ weights)[1][:, ::-1][:, :rank]


def _probe(matrix: Array, wanted: float, max_rank: int, rng: np.random.Generator) -> tuple[Array, Array] | None:
    """Return Q and QᵀA that hold the `wanted` energy or `max_rank`, or None if the rank is high.

    Each block of probes gets one power iteration, and spare columns let the truncation that
    follows come close to the best one.
    """
    basis, weights = np.empty((len(matrix), 0)), np.empty((0, matrix.shape[1]))
    while True:
        count = min(max(FIRST_PROBES, len(weights)), max_rank + OVERSAMPLING - len(weights))
        if 4 * (len(weights) + count) > min(matrix.shape):
            return None
        block = _orthogonal_to(basis, rng.standard_normal((len(matrix), count)))
        block = _orthogonal_to(basis, matrix @ adjoint(adjoint(block) @ matrix))
        basis, weights = np.hstack([basis, block]), np.vstack([weights, adjoint(block) @ matrix])
        energies = np.linalg.eigvalsh(weights @ adjoint(weights))
        if energies[OVERSAMPLING:].sum() >= wanted or len(weights) >= max_rank + OVERSAMPLING:
            return basis, weights


def _orthogonal_to(basis: Array, block: Array) -> Array:
    return np.linalg.qr(np.hstack([basis, block]))[0][:, basis.shape[1] :]


def singular_vectors(matrix: Array, precise: bool) -> tuple[Array, Array]:
    """Return the left singular vectors and the squared singular values, largest first."""
    if len(matrix) < matrix.shape[1]:
        if not precise:
            energies, vectors = np.linalg.eigh(matrix @ adjoint(matrix))
            return vectors[:, ::-1], np.maximum(energies[::-1], 0.0)
        matrix = np.transpose(np.linalg.qr(matrix.T, mode="r"))
    vectors, values, _ = np.linalg.svd(matrix, full_matrices=False)
    return vectors, values**2
