"""The canonical (CP) decomposition: a sum of outer products, by sketched alternating least squares."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from tcompress.base.blas import one_blas_thread
from tcompress.errors import InputError
from tcompress.tensors.checks import Array, Seed, one_of, whole_number
from tcompress.tensors.decompositions.hooi import LEAST_ROWS, leading_fibres
from tcompress.tensors.decompositions.train import TensorTrain
from tcompress.tensors.designs import Fibres, KhatriRao, fibres_of
from tcompress.tensors.solver import Sketch, least_squares

ROWS_PER_TERM = 100
# Sweeps stop once no factor moves by more than this fraction.
SETTLED = 1e-10


@dataclass(frozen=True, eq=False)
class Canonical:
    """A sum of outer products: a[i, j, ...] = Σ factors[0][i, r] · factors[1][j, r] · ... over r.

    Args:
        factors: For each axis, a matrix of shape (length, rank).
    """

    factors: tuple[Array, ...]

    def __post_init__(self) -> None:
        shapes = [factor.shape for factor in self.factors]
        if any(len(shape) != 2 for shape in shapes) or len({shape[1] for shape in shapes}) != 1:
            raise InputError(f"factors of shapes {shapes} do not form a canonical tensor")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.factors))

    @property
    def ranks(self) -> tuple[int]:
        return (self.factors[0].shape[1],)

    def full(self) -> Array:
        """Return the dense array."""
        leading = KhatriRao([np.ones((1, self.ranks[0])), *self.factors[:-1]])
        return (leading.rows(np.arange(leading.shape[0])) @ self.factors[-1].T).reshape(self.shape)

    def contract(self, rows: Sequence[Array]) -> Array:
        """Return, for each q, the tensor contracted with rows[k][q] along every axis k.

        Args:
            rows: For each axis k, a matrix with one row for each result and one column for each index of that axis.
        """
        return np.prod([row @ factor for row, factor in zip(rows, self.factors, strict=True)], axis=0).sum(1)

    def as_train(self) -> TensorTrain:
        """Return the same tensor as a train with diagonal cores."""
        return TensorTrain.closed([np.einsum("ia,ab->aib", f, np.eye(f.shape[1])) for f in self.factors])


@one_blas_thread
def sketched_cp(
    tensor: ArrayLike | sparse.coo_array,
    rank: int,
    sweeps: int = 50,
    rows: int | None = None,
    sketch: Sketch = "leverage",
    seed: Seed = 0,
) -> Canonical:
    """Decompose a tensor into a sum of outer products.

    Each step fits one factor against the Khatri-Rao product of the others, on a sketch of the fibres.
    Like any alternating method, it may settle in a local minimum.

    Args:
        tensor: An array or a `scipy.sparse.coo_array`, with two axes or more.
        rank: The number of outer products.
        sweeps: The most passes over the axes.
        rows: The size of each sketch: by default 100 times the rank, and at least 2,000.
        sketch: "leverage", "uniform" or "tensorsketch".
        seed: The seed of the random choices, or a NumPy generator.

    >>> rng = np.random.default_rng(0)
    >>> tensor = Canonical(tuple(rng.standard_normal((3, 60, 2)))).full()
    >>> np.allclose(sketched_cp(tensor, 2).full(), tensor)
    True
    """
    one_of(sketch, "sketch", ("leverage", "uniform", "tensorsketch"))
    rank, rng = whole_number(rank, "rank"), np.random.default_rng(seed)
    _, unit, fibres = fibres_of(tensor)
    factors = first_factors(fibres, rank, rng)
    size, norms = rows or max(ROWS_PER_TERM * rank, LEAST_ROWS), np.ones(rank)
    for _ in range(whole_number(sweeps, "sweeps")):
        before = list(factors)
        for axis, along in enumerate(fibres):
            design = KhatriRao(factors[:axis] + factors[axis + 1 :])
            factors[axis], norms = unit_columns(least_squares(design, along, size, sketch, rng).T)
        if max(np.abs(new - old).max() for new, old in zip(factors, before)) < SETTLED:
            break
    return Canonical((*factors[:-1], factors[-1] * norms * unit))


def first_factors(fibres: list[Fibres], rank: int, rng: np.random.Generator) -> list[Array]:
    """Return each axis's leading directions, and random ones where it has too few."""
    starts = [leading_fibres(along, rank, rng) for along in fibres]
    return [np.hstack([s, rng.standard_normal((len(s), rank - s.shape[1]))]) for s in starts]


def unit_columns(matrix: Array) -> tuple[Array, Array]:
    """Return the matrix with columns of norm 1 or 0, and the norms that they had."""
    norms = np.linalg.norm(matrix, axis=0)
    return matrix / np.where(norms > 0, norms, 1.0), norms
