"""Tensor trains: a[i, j, ...] = G₁[:, i, :] G₂[:, j, :] ..., their arithmetic, and how to find one for an array."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from tcompress.errors import InputError
from tcompress.tensors.checks import Array, Seed, check_truncation, moderated_numbers
from tcompress.tensors.decompositions.indexing import entries, one_for_each_axis
from tcompress.tensors.decompositions.subspace import adjoint, energy, leading_subspace


@dataclass(frozen=True, eq=False)
class TensorTrain:
    """A tensor train: a[i, j, ...] = cores[0][:, i, :] · cores[1][:, j, :] · ...

    Trains and numbers combine with `+`, `-` and `*`, entry by entry and without truncation: a sum adds the ranks, and a
    product multiplies them. Whole numbers and slices as indices give a train or a number, and an array of indices for
    every axis gives those entries.

    Args:
        cores: For each axis, a real or complex array of shape (rank before, length, rank after). The outer ranks are 1.

    >>> train = tt_svd(np.arange(24.0).reshape(2, 3, 4))
    >>> (train * train - 1)[1, :, 0].full().round(6)
    array([143., 255., 399.])
    """

    cores: tuple[Array, ...]

    def __post_init__(self) -> None:
        shapes = [core.shape for core in self.cores]
        well_formed = shapes and all(len(shape) == 3 and 0 not in shape for shape in shapes)
        if not well_formed or [1, *(s[2] for s in shapes)] != [*(s[0] for s in shapes), 1]:
            raise InputError(f"cores of shapes {shapes} do not form a train")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(core.shape[1] for core in self.cores)

    @property
    def ranks(self) -> tuple[int, ...]:
        return tuple(core.shape[2] for core in self.cores[:-1])

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{core.dtype for core in self.cores})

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
        return math.hypot(*np.abs(right_orthogonal(self.cores)[0].ravel()))

    def inner(self, other: "TensorTrain") -> Any:
        """Return the sum of conj(self) · other over all entries, as `numpy.vdot` does.

        Args:
            other: A train of the same shape.
        """
        require_alike(self, other)
        product = np.ones((1, 1))
        for one, two in zip(self.cores, other.cores):
            product = adjoint(one.reshape(-1, one.shape[2])) @ joined(product, two).reshape(-1, two.shape[2])
        return product[0, 0]

    def sum(self, axis: int | tuple[int, ...] | None = None) -> Any:
        """Return the sum over some axes: a train, or a number if no axis is left.

        Args:
            axis: The axis or axes. By default, all.
        """
        return self._reduced(np.sum, axis)

    def mean(self, axis: int | tuple[int, ...] | None = None) -> Any:
        """Return the mean over some axes: a train, or a number if no axis is left.

        Args:
            axis: The axis or axes. By default, all.
        """
        return self._reduced(np.mean, axis)

    def _reduced(self, reduce: Callable[..., Array], axis: int | tuple[int, ...] | None) -> Any:
        count = len(self.cores)
        axes = range(count) if axis is None else normalize_axis_tuple(axis, count)
        return _absorbed([reduce(core, axis=1) if k in axes else core for k, core in enumerate(self.cores)])

    def conj(self) -> "TensorTrain":
        """Return the complex conjugate."""
        return TensorTrain(tuple(core.conj() for core in self.cores))

    @property
    def real(self) -> "TensorTrain":
        """The real part. That of a complex train has twice its ranks."""
        if self.dtype.kind != "c":
            return self
        # x + iy multiplies as the matrix [[x, y], [-y, x]] does.
        cores = [np.block([[[c.real, c.imag]], [[-c.imag, c.real]]]) for c in self.cores]
        cores[0] = cores[0][:1]
        return TensorTrain((*cores[:-1], cores[-1][:, :, :1]))

    @property
    def imag(self) -> "TensorTrain":
        """The imaginary part, with twice the ranks."""
        return (self * -1j).real

    def __getitem__(self, key: Any) -> Any:
        indices = one_for_each_axis(key, self.shape)
        if any(isinstance(index, np.ndarray) for index in indices):
            return entries(self.cores, np.broadcast_arrays(*indices))
        return _absorbed([core[:, index] for core, index in zip(self.cores, indices)])

    def __add__(self, other: "TensorTrain | complex") -> "TensorTrain":
        if isinstance(other, Number):
            other = TensorTrain(tuple(np.ones((1, length, 1)) for length in self.shape)) * other
        if not isinstance(other, TensorTrain):
            return NotImplemented
        require_alike(self, other)
        cores = []
        for one, two in zip(self.cores, other.cores):
            shape = (len(one) + len(two), one.shape[1], one.shape[2] + two.shape[2])
            core = np.zeros(shape, np.result_type(one, two, float))
            core[: len(one), :, : one.shape[2]], core[len(one) :, :, one.shape[2] :] = one, two
            cores.append(core)
        return TensorTrain.closed(cores)

    def __mul__(self, other: "TensorTrain | complex") -> "TensorTrain":
        if isinstance(other, Number):
            return TensorTrain((*self.cores[:-1], self.cores[-1] * other))
        if not isinstance(other, TensorTrain):
            return NotImplemented
        require_alike(self, other)
        return TensorTrain(tuple(map(_slice_products, self.cores, other.cores)))

    __radd__, __rmul__ = __add__, __mul__
    __array_ufunc__ = None  # NumPy's scalars then leave their operators to the train

    def __neg__(self) -> "TensorTrain":
        return self * -1.0

    def __sub__(self, other: "TensorTrain | complex") -> "TensorTrain":
        return self + other * -1.0

    def __rsub__(self, other: complex) -> "TensorTrain":
        return -self + other

    def __truediv__(self, other: complex) -> "TensorTrain":
        return self * (1 / other)

    @classmethod
    def closed(cls, cores: list[Array]) -> "TensorTrain":
        """Return the train that sums over the outer ranks of `cores`.

        Args:
            cores: Cores whose outer ranks may exceed 1.
        """
        cores = [cores[0].sum(axis=0, keepdims=True), *cores[1:]]
        return cls((*cores[:-1], cores[-1].sum(axis=2, keepdims=True)))


def checked_train(train: object) -> TensorTrain:
    if not isinstance(train, TensorTrain):
        raise InputError(f"a TensorTrain is needed, such as tt_svd returns, not {type(train).__name__}")
    return train


def require_alike(one: TensorTrain, two: TensorTrain) -> None:
    if checked_train(one).shape != checked_train(two).shape:
        raise InputError(f"cannot combine trains of shapes {one.shape} and {two.shape}")


def joined(matrix: Array, core: Array) -> Array:
    """Return Σ matrix[a, b] core[b, ...] over b."""
    return (matrix @ core.reshape(len(core), -1)).reshape(len(matrix), *core.shape[1:])


def _absorbed(parts: list[Array]) -> Any:
    """Multiply the matrices among some cores into their neighbours. Return a train, or a number if no core is left."""
    cores: list[Array] = []
    leading = np.ones((1, 1))
    for part in parts:
        if part.ndim == 3:
            cores.append(part if cores else joined(leading, part))
        elif cores:
            cores[-1] = cores[-1] @ part
        else:
            leading = leading @ part
    return TensorTrain(tuple(cores)) if cores else leading[0, 0]


def _slice_products(one: Array, two: Array) -> Array:
    """Return the core whose slice i is the Kronecker product of one[:, i] and two[:, i]."""
    # Spelling out the last axis of both gives NumPy long rows to multiply.
    product = np.repeat(one, two.shape[2], axis=2)[:, None] * np.tile(two, one.shape[2])
    return product.reshape(-1, *product.shape[2:])


def advance(product: Array, core: Array, rows: Array) -> Array:
    """Return Σ product[q, a] rows[q, i] core[a, i, b] over a and i."""
    matrices = rows @ core.transpose(1, 0, 2).reshape(core.shape[1], -1)
    return np.einsum("qa,qab->qb", product, matrices.reshape(len(rows), len(core), core.shape[2]))


def tt_svd(array: ArrayLike, l2_error: float = 0.0, max_rank: int | None = None, seed: Seed = 0) -> TensorTrain:
    """Return a train with ‖array − train‖ ≤ l2_error · ‖array‖, unless `max_rank` stops it.

    Args:
        array: The tensor, with finite values, real or complex.
        l2_error: The relative error allowed, in the Frobenius norm.
        max_rank: The highest rank allowed, or None for no limit.
        seed: The seed of the random choices, or a NumPy generator.

    >>> x = np.linspace(0, 1, 9)
    >>> tt_svd(np.sin(x[:, None, None] + x[:, None] + x), l2_error=1e-10).ranks
    (2, 2)
    """
    check_truncation(l2_error, max_rank)
    rest, unit = moderated_numbers(array, "array")
    shape, rng = rest.shape, np.random.default_rng(seed)
    if not rest.ndim or not rest.size:
        raise InputError(f"array must have an axis and a value, but its shape is {shape}")
    rest = rest.reshape(1, -1)
    budget = l2_error**2 * energy(rest)
    cores = []
    for axis, length in enumerate(shape[:-1]):
        share = budget / (len(shape) - 1 - axis)
        basis, rest, lost = leading_subspace(rest.reshape(len(rest) * length, -1), share, max_rank, rng)
        cores.append(basis.reshape(-1, length, len(rest)))
        budget = max(budget - lost, 0.0)
    return TensorTrain((*cores, unit * rest.reshape(len(rest), -1, 1)))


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
