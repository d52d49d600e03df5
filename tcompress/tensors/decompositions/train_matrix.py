"""TT-matrices: linear maps between tensors, held as trains with a row index and a column index in each core."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tcompress.errors import InputError
from tcompress.tensors.checks import Array, Seed, check_truncation, moderated_numbers, whole_number
from tcompress.tensors.decompositions.products import MatrixProductCore
from tcompress.tensors.decompositions.rounding import rounded, tt_round
from tcompress.tensors.decompositions.train import TensorTrain, checked_train, tt_svd

NEARLY_EXACT = 1e-12
# The rows and columns of a matrix are split into digits of about this base, unless the caller gives their shapes.
BASE = 4


@dataclass(frozen=True, eq=False)
class TrainMatrix:
    """A TT-matrix: m[(i, j, ...), (k, l, ...)] = cores[0][:, i, k, :] · cores[1][:, j, l, :] · ...

    `matrix @ x` and `x @ matrix` are exact for a vector or a dense matrix x. With a train or another TT-matrix, `@` is
    rounded as it goes. TT-matrices also take `+`, `-`, and `*` by a number, and SciPy's iterative solvers take them.

    Args:
        cores: For each axis, an array of shape (rank before, rows, columns, rank after). The outer ranks are 1.
        l2_error: The relative error to which `@` rounds. Where two TT-matrices meet, the smaller holds.

    >>> swap = TrainMatrix.kronecker([[[0, 1], [1, 0]], np.eye(2)])
    >>> swap @ np.arange(4)
    array([2., 3., 0., 1.])
    """

    cores: tuple[Array, ...]
    l2_error: float = NEARLY_EXACT

    def __post_init__(self) -> None:
        if any(core.ndim != 4 for core in self.cores):
            raise InputError(f"cores of shapes {[core.shape for core in self.cores]} do not form a TT-matrix")
        check_truncation(self.l2_error)
        self.as_train()  # which checks the ranks

    @classmethod
    def kronecker(cls, matrices: Sequence[ArrayLike], l2_error: float = NEARLY_EXACT) -> "TrainMatrix":
        """Return the Kronecker product of some matrices. Sums of these give operators that are too large to form.

        Args:
            matrices: For each axis of a tensor, the dense matrix that acts along it.
            l2_error: The relative error to which `@` rounds.
        """
        checked = [_checked_matrix(matrix, f"matrices[{axis}]") for axis, matrix in enumerate(matrices)]
        return cls(tuple(matrix[None, :, :, None] for matrix in checked), l2_error)

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of the tensors that the matrix gives."""
        return tuple(core.shape[1] for core in self.cores)

    @property
    def column_shape(self) -> tuple[int, ...]:
        """The shape of the tensors that the matrix takes."""
        return tuple(core.shape[2] for core in self.cores)

    @property
    def shape(self) -> tuple[int, int]:
        return math.prod(self.row_shape), math.prod(self.column_shape)

    @property
    def ranks(self) -> tuple[int, ...]:
        return self.as_train().ranks

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.as_train().dtype

    @property
    def parameters(self) -> int:
        return self.as_train().parameters

    @property
    def T(self) -> "TrainMatrix":
        """The transpose."""
        return replace(self, cores=tuple(core.swapaxes(1, 2) for core in self.cores))

    def conj(self) -> "TrainMatrix":
        """Return the complex conjugate."""
        return replace(self, cores=tuple(core.conj() for core in self.cores))

    def as_train(self) -> TensorTrain:
        """Return the train of the same entries, with each core's row and column as one index."""
        return TensorTrain(tuple(core.reshape(len(core), -1, core.shape[3]) for core in self.cores))

    def full(self) -> Array:
        """Return the dense matrix."""
        product = np.ones((1, 1, 1))
        for core in self.cores:
            grown = np.tensordot(product, core, 1).swapaxes(1, 2)
            product = grown.reshape(len(product) * core.shape[1], -1, core.shape[3])
        return product[:, :, 0]

    def rounded(self, l2_error: float, max_rank: int | None = None) -> "TrainMatrix":
        """Return the matrix with lower ranks, as `tt_round` does for a train.

        Args:
            l2_error: The relative error allowed, in the Frobenius norm.
            max_rank: The highest rank allowed, or None for no limit.
        """
        return _of_train(tt_round(self.as_train(), l2_error, max_rank), self.row_shape, self.l2_error)

    def apply(self, train: TensorTrain, l2_error: float, max_rank: int | None = None) -> TensorTrain:
        """Return `matrix @ train` to within l2_error of its norm, unless `max_rank` stops it.

        Args:
            train: A train of shape `column_shape`.
            l2_error: The relative error allowed, in the Frobenius norm.
            max_rank: The highest rank allowed, or None for no limit.
        """
        return self._rounded_product([core[:, :, None] for core in checked_train(train).cores], l2_error, max_rank)

    def matvec(self, vectors: ArrayLike) -> Array:
        """Return `matrix @ vectors`, without forming the matrix.

        Args:
            vectors: A vector with one entry for each column, or a matrix of such columns.
        """
        array = np.asarray(vectors)
        if array.dtype.kind not in "fiubc" or array.ndim not in (1, 2) or len(array) != self.shape[1]:
            raise InputError(
                f"the TT-matrix takes vectors of {self.shape[1]} numbers, not {array.dtype} of shape {array.shape}"
            )
        # The axes are the rank, the column indices to come, the vectors, and the row indices so far.
        product = array.astype(np.result_type(array, float), copy=False)
        for core in self.cores:
            matrix = core.transpose(3, 0, 2, 1).reshape(core.shape[3], -1, core.shape[1])
            product = product.reshape(matrix.shape[1], -1).T @ matrix
        return product.reshape(*array.shape[1:], self.shape[0]).T

    def rmatvec(self, vectors: ArrayLike) -> Array:
        """Return the product of the conjugate transpose with some vectors.

        Args:
            vectors: A vector with one entry for each row, or a matrix of such columns.
        """
        return self.T.conj().matvec(vectors)

    def _rounded_product(self, cores: Sequence[Array], l2_error: float, max_rank: int | None = None) -> TensorTrain:
        if (shape := tuple(core.shape[1] for core in cores)) != self.column_shape:
            raise InputError(f"the TT-matrix takes tensors of shape {self.column_shape}, not {shape}")
        return rounded([MatrixProductCore(*pair).quickest() for pair in zip(self.cores, cores)], l2_error, max_rank)

    def __matmul__(self, other: Any) -> Any:
        if isinstance(other, TrainMatrix):
            l2_error = min(self.l2_error, other.l2_error)
            return _of_train(self._rounded_product(other.cores, l2_error), self.row_shape, l2_error)
        return self.apply(other, self.l2_error) if isinstance(other, TensorTrain) else self.matvec(other)

    def __rmatmul__(self, other: Any) -> Any:
        return self.T @ other if isinstance(other, TensorTrain) else self.T.matvec(np.transpose(other)).T

    def __add__(self, other: "TrainMatrix") -> "TrainMatrix":
        if not isinstance(other, TrainMatrix):
            return NotImplemented
        shapes = [(each.row_shape, each.column_shape) for each in (self, other)]
        if shapes[0] != shapes[1]:
            raise InputError(f"cannot add TT-matrices whose rows and columns have shapes {shapes[0]} and {shapes[1]}")
        return _of_train(self.as_train() + other.as_train(), self.row_shape, min(self.l2_error, other.l2_error))

    def __radd__(self, other: int) -> "TrainMatrix":
        """Let `sum` start from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __mul__(self, other: complex) -> "TrainMatrix":
        if not isinstance(other, Number):
            return NotImplemented
        return _of_train(self.as_train() * other, self.row_shape, self.l2_error)

    __rmul__ = __mul__
    __array_ufunc__ = None  # NumPy's arrays and scalars then leave their operators to the TT-matrix

    def __neg__(self) -> "TrainMatrix":
        return self * -1.0

    def __sub__(self, other: "TrainMatrix") -> "TrainMatrix":
        return self + other * -1.0

    def __truediv__(self, other: complex) -> "TrainMatrix":
        return self * (1 / other)


def tt_matrix(
    matrix: ArrayLike,
    row_shape: Sequence[int] | None = None,
    column_shape: Sequence[int] | None = None,
    l2_error: float = NEARLY_EXACT,
    max_rank: int | None = None,
    seed: Seed = 0,
) -> TrainMatrix:
    """Return a TT-matrix within l2_error · ‖matrix‖ of a dense matrix, unless `max_rank` stops it.

    Args:
        matrix: The matrix, with finite values, real or complex.
        row_shape: Lengths whose product is the number of rows, one for each core. By default they are about 4.
        column_shape: The same for the columns. By default it has as many lengths as `row_shape`, and equals that if
            the matrix is square.
        l2_error: The relative error allowed, in the Frobenius norm. The result's `@` rounds to it too.
        max_rank: The highest rank allowed, or None for no limit.
        seed: The seed of the random choices, or a NumPy generator.

    >>> second_difference = tt_matrix(np.eye(256, k=1) - 2 * np.eye(256) + np.eye(256, k=-1))
    >>> second_difference.row_shape, second_difference.ranks
    ((4, 4, 4, 4), (3, 3, 3))
    """
    array = _checked_matrix(matrix, "matrix")
    rows, columns = _shapes(array.shape, row_shape, column_shape)
    paired = [axis for site in range(len(rows)) for axis in (site, len(rows) + site)]
    sites = array.reshape(*rows, *columns).transpose(paired).reshape(np.multiply(rows, columns))
    return _of_train(tt_svd(sites, l2_error, max_rank, seed), rows, l2_error)


def _of_train(train: TensorTrain, row_shape: Sequence[int], l2_error: float) -> TrainMatrix:
    cores = (core.reshape(len(core), rows, -1, core.shape[2]) for core, rows in zip(train.cores, row_shape))
    return TrainMatrix(tuple(cores), l2_error)


def _checked_matrix(values: ArrayLike, name: str) -> Array:
    array, unit = moderated_numbers(values, name)
    if array.ndim != 2 or not array.size:
        raise InputError(f"{name} must have rows and columns, but its shape is {array.shape}")
    return array if unit == 1 else array * unit


def _shapes(
    sizes: tuple[int, ...], row_shape: Sequence[int] | None, column_shape: Sequence[int] | None
) -> list[tuple[int, ...]]:
    """Return the shapes of the rows and of the columns, as given or else chosen."""
    given = {}
    for name, size, shape in zip(("row_shape", "column_shape"), sizes, (row_shape, column_shape)):
        if shape is not None:
            given[name] = tuple(whole_number(length, f"a length in {name}") for length in np.ravel(shape).tolist())
            if math.prod(given[name]) != size:
                raise InputError(f"the product of {name} must be {size}, but it is {math.prod(given[name])}")
    counts = {len(shape) for shape in given.values()} or {max(round(math.log(max(sizes), BASE)), 1)}
    if len(counts) > 1:
        raise InputError("row_shape and column_shape must be equally long; fill up the shorter with ones")
    if len(given) == 1 and sizes[0] == sizes[1]:
        return [*given.values()] * 2
    count = counts.pop()
    return [given.get(name) or _even_factors(size, count) for name, size in zip(("row_shape", "column_shape"), sizes)]


def _even_factors(number: int, count: int) -> tuple[int, ...]:
    """Return `count` factors of a number, as nearly equal as its primes easily allow.

    >>> _even_factors(360, 3)
    (10, 6, 6)
    """
    primes = []
    for divisor in range(2, math.isqrt(number) + 1):
        while number % divisor == 0:
            primes.append(divisor)
            number //= divisor
    factors = [1] * count
    for prime in [number, *primes[::-1]]:
        factors[factors.index(min(factors))] *= prime
    return tuple(factors)
