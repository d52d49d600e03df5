"""Tensor trains: a[i, j, ...] = G₁[:, i, :] G₂[:, j, :] ..., and how to find and shrink them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tcompress.errors import InputError
from tcompress.tensors.checks import Array, Seed, moderated, unit_of, whole_number
from tcompress.tensors.decompositions.subspace import OVERSAMPLING, leading_subspace


@dataclass(frozen=True, eq=False)
class TensorTrain:
    """A tensor train: a[i, j, ...] = cores[0][:, i, :] · cores[1][:, j, :] · ...

    Args:
        cores: For each axis, an array of shape (rank before, length, rank after). The outer ranks are 1.
    """

    cores: tuple[Array, ...]

    def __post_init__(self) -> None:
        shapes = [core.shape for core in self.cores]
        well_formed = shapes and all(len(shape) == 3 for shape in shapes)
        if not well_formed or [1, *(s[2] for s in shapes)] != [*(s[0] for s in shapes), 1]:
            raise InputError(f"cores of shapes {shapes} do not form a train")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(core.shape[1] for core in self.cores)

    @property
    def ranks(self) -> tuple[int, ...]:
        return tuple(core.shape[2] for core in self.cores[:-1])

    @property
    def parameters(self) -> int:
        return sum(core.size for core in self.cores)

    def full(self) -> Array:
        """Return the dense array."""
        product = np.ones((1, 1))
        for core in self.cores:
            product = product.reshape(-1, len(core)) @ core.reshape(len(core), -1)
        return product.reshape(self.shape)

    def contract(self, rows: Sequence[Array]) -> Array:
        """Return, for each q, the train contracted with rows[k][q] along every axis k.

        Args:
            rows: For each axis k, a matrix with one row for each result and one column for each index of that axis.
        """
        product = np.ones((len(rows[0]), 1))
        for core, row in zip(self.cores, rows, strict=True):
            product = advance(product, core, row)
        return product[:, 0]

    def norm(self) -> float:
        """Return the Frobenius norm, without forming the array."""
        return math.hypot(*right_orthogonal(self.cores)[0].ravel())

    def __add__(self, other: "TensorTrain") -> "TensorTrain":
        if self.shape != other.shape:
            raise InputError(f"cannot add trains of shapes {self.shape} and {other.shape}")
        cores = []
        for one, two in zip(self.cores, other.cores):
            core = np.zeros((len(one) + len(two), one.shape[1], one.shape[2] + two.shape[2]))
            core[: len(one), :, : one.shape[2]], core[len(one) :, :, one.shape[2] :] = one, two
            cores.append(core)
        return TensorTrain.closed(cores)

    @classmethod
    def closed(cls, cores: list[Array]) -> "TensorTrain":
        """Return the train that sums over the outer ranks of `cores`.

        Args:
            cores: Cores whose outer ranks may exceed 1.
        """
        cores = [cores[0].sum(axis=0, keepdims=True), *cores[1:]]
        return cls((*cores[:-1], cores[-1].sum(axis=2, keepdims=True)))


def advance(product: Array, core: Array, rows: Array) -> Array:
    """Return Σ product[q, a] rows[q, i] core[a, i, b] over a and i."""
    matrices = rows @ core.transpose(1, 0, 2).reshape(core.shape[1], -1)
    return np.einsum("qa,qab->qb", product, matrices.reshape(len(rows), len(core), core.shape[2]))


def tt_svd(array: ArrayLike, l2_error: float = 0.0, max_rank: int | None = None, seed: Seed = 0) -> TensorTrain:
    """Return a train with ‖array − train‖ ≤ l2_error · ‖array‖, unless `max_rank` stops it.

    Args:
        array: The tensor, with finite values.
        l2_error: The relative error allowed, in the Frobenius norm.
        max_rank: The highest rank allowed, or None for no limit.
        seed: The seed of the random choices, or a NumPy generator.

    >>> x = np.linspace(0, 1, 9)
    >>> tt_svd(np.sin(x[:, None, None] + x[:, None] + x), l2_error=1e-10).ranks
    (2, 2)
    """
    rest, unit = moderated(array, "array")
    shape, rng = rest.shape, np.random.default_rng(seed)
    if not rest.ndim or not rest.size:
        raise InputError(f"array must have an axis and a value, but its shape is {shape}")
    rest = rest.reshape(1, -1)
    budget = _checked(l2_error, max_rank) ** 2 * float(np.vdot(rest, rest))
    cores = []
    for axis, length in enumerate(shape[:-1]):
        share = budget / (len(shape) - 1 - axis)
        basis, rest, lost = leading_subspace(rest.reshape(len(rest) * length, -1), share, max_rank, rng)
        cores.append(basis.reshape(-1, length, len(rest)))
        budget = max(budget - lost, 0.0)
    return TensorTrain((*cores, unit * rest.reshape(len(rest), -1, 1)))


def tt_round(train: TensorTrain, l2_error: float = 0.0, max_rank: int | None = None) -> TensorTrain:
    """Return a train of lower ranks within l2_error · ‖train‖ of it, unless `max_rank` stops it.

    Args:
        train: The train to round.
        l2_error: The relative error allowed, in the Frobenius norm.
        max_rank: The highest rank allowed, or None for no limit.

    >>> train = tt_svd(np.arange(60.0).reshape(3, 4, 5), l2_error=1e-12)
    >>> (train + train).ranks, tt_round(train + train, l2_error=1e-12).ranks
    ((4, 4), (2, 2))
    """
    cores = right_orthogonal(train.cores)
    cores[0], unit = moderated(cores[0], "the train")
    budget = _checked(l2_error, max_rank) ** 2 * float(np.vdot(cores[0], cores[0]))
    for axis in range(len(cores) - 1):
        core, share = cores[axis], budget / (len(cores) - 1 - axis)
        basis, weights, lost = leading_subspace(core.reshape(-1, core.shape[2]), share, max_rank)
        cores[axis] = basis.reshape(*core.shape[:2], -1)
        cores[axis + 1] = np.tensordot(weights, cores[axis + 1], 1)
        budget = max(budget - lost, 0.0)
    return TensorTrain((*cores[:-1], unit * cores[-1]))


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
        sketches.append(sketch / unit_of(sketch))
    cores, current = [], train.cores[0]
    for sketch, following in zip(sketches[::-1], train.cores[1:]):
        unfolded = current.reshape(-1, current.shape[2])
        basis = np.linalg.qr(unfolded @ sketch)[0]
        cores.append(basis.reshape(*current.shape[:2], -1))
        current = np.tensordot(basis.T @ unfolded, following, 1)
    return tt_round(TensorTrain((*cores, current)), max_rank=max_rank)


def right_orthogonal(cores: Sequence[Array]) -> list[Array]:
    """Return cores of the same train in which all but the first have orthonormal rows."""
    result = list(cores)
    for axis in range(len(result) - 1, 0, -1):
        core = result[axis]
        basis, weights = np.linalg.qr(core.reshape(len(core), -1).T)
        result[axis] = basis.T.reshape(-1, *core.shape[1:])
        result[axis - 1] = result[axis - 1] @ weights.T
    return result


def mirrored(cores: Sequence[Array]) -> list[Array]:
    """Return the cores of the train with its axes in reverse order."""
    return [core.T for core in cores[::-1]]


def _checked(l2_error: float, max_rank: int | None) -> float:
    if max_rank is not None:
        whole_number(max_rank, "max_rank")
    if not 0 <= l2_error < math.inf:
        raise InputError(f"l2_error must be finite and not negative, not {l2_error}")
    return l2_error
