"""Tall matrices that are too large to form, but whose rows and sketches are cheap."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from tcompress.errors import InputError
from tcompress.tensors.checks import Array, Seed, moderated
from tcompress.tensors.sketches import TensorSketch, leverage_scores

# The most entries of a Kronecker product that are formed at once.
BLOCK = 1 << 22
# A matrix product with fewer columns than this is no faster, since memory bandwidth limits it.
LEAST_WIDTH = 16


def row_products(factors: Sequence[Array]) -> Array:
    """Return the Kronecker product of the factors' first rows, of their second rows, and so on."""
    return reduce(lambda a, b: (a[:, :, None] * b[:, None, :]).reshape(len(a), -1), factors)


def multiply_axes(tensor: Array, matrices: Sequence[Array]) -> Array:
    """Contract the leading axes with the rows of their matrices; each product moves its axis to the back."""
    for matrix in matrices:
        product = tensor.reshape(len(matrix), -1).T @ matrix
        tensor = product.reshape(*tensor.shape[1:], matrix.shape[1])
    return tensor


class Kronecker:
    """The Kronecker product of some matrices, as a design for `least_squares`.

    Args:
        factors: The matrices. The product of one matrix is that matrix.
    """

    def __init__(self, factors: Sequence[Array]) -> None:
        self.factors = list(factors)
        self.lengths = tuple(len(factor) for factor in factors)

    @property
    def shape(self) -> tuple[int, int]:
        return math.prod(self.lengths), math.prod(factor.shape[1] for factor in self.factors)

    def rows(self, rows: Array) -> Array:
        """Form some rows of the product.

        Args:
            rows: Their numbers.
        """
        indices = np.unravel_index(rows, self.lengths)
        return self._combine([factor[index] for factor, index in zip(self.factors, indices)])

    def scores(self, seed: Seed) -> list[Array]:
        """Return vectors whose Kronecker product is, or bounds, the leverage scores.

        Args:
            seed: The seed of the random choices, or a NumPy generator.
        """
        return [leverage_scores(factor, seed) for factor in self.factors]

    def sketched(self, sketch: TensorSketch) -> Array:
        """Return a sketch of the product, computed from its factors.

        Args:
            sketch: A sketch made for this product's `lengths`.
        """
        return sketch.from_spectrum(self._combine(sketch.spectra(self.factors)))

    def _combine(self, factors: Sequence[Array]) -> Array:
        return row_products(factors)


class KhatriRao(Kronecker):
    """The Kronecker product of the factors' first columns, of their second columns, and so on.

    Args:
        factors: Matrices with the same number of columns.
    """

    @property
    def shape(self) -> tuple[int, int]:
        return math.prod(self.lengths), self.factors[0].shape[1]

    def _combine(self, factors: Sequence[Array]) -> Array:
        return reduce(np.multiply, factors)


class Fibres:
    """A dense tensor's fibres along one axis, as the rows of a matrix."""

    def __init__(self, tensor: Array, axis: int) -> None:
        self._tensor, self._axis = tensor, axis
        self._moved = np.moveaxis(tensor, axis, -1)
        self.shape = (math.prod(self._moved.shape[:-1]), tensor.shape[axis])

    def rows(self, rows: Array) -> Array:
        return self._moved[np.unravel_index(rows, self._moved.shape[:-1])]

    def stored(self) -> tuple[Array, Array | None]:
        """Return the rows that may hold a value, and their row numbers, or None if no row is left out."""
        return self._moved.reshape(self.shape), None

    def energies(self) -> tuple[Array, Array]:
        """Return the squared norms of the stored rows, and their numbers."""
        return np.einsum("...i,...i->...", self._moved, self._moved).ravel(), np.arange(self.shape[0])

    def projected(self, design: Kronecker) -> Array:
        """Return the transpose of this matrix times the design, which has a factor for each other axis."""
        before, after = design.factors[: self._axis], design.factors[self._axis :]
        tensor = multiply_axes(self._tensor, before)
        # The fibres' axis is now first, and each product below contracts the axis that follows it.
        length = len(tensor)
        for factor in after:
            tensor = tensor.reshape(length, len(factor), -1).mT @ factor
        return tensor.reshape(length, -1)

    def projection_cost(self, design: Kronecker) -> float:
        """Return about how many multiplications `projected` takes."""
        return 2.0 * math.prod(self.shape) * max(design.factors[0].shape[1], LEAST_WIDTH)


class SparseFibres(Fibres):
    """A COO tensor's fibres along one axis. Only those that hold a value are stored."""

    def __init__(self, tensor: sparse.coo_array, axis: int) -> None:
        others = [k for k in range(tensor.ndim) if k != axis]
        lengths = [tensor.shape[k] for k in others]
        self.shape = (math.prod(lengths), tensor.shape[axis])
        if self.shape[0] >= 2**63:
            raise InputError(f"a sparse tensor of shape {tensor.shape} has more than 2**63 fibres")
        numbers = np.ravel_multi_index([tensor.coords[k] for k in others], lengths)
        self._numbers, places = np.unique(numbers, return_inverse=True)
        entries = (tensor.data, (places, tensor.coords[axis]))
        # One more row, of zeros, stands for every empty fibre.
        self._matrix = sparse.csr_array(entries, shape=(len(self._numbers) + 1, self.shape[1]))

    def rows(self, rows: Array) -> Array:
        places = np.searchsorted(self._numbers, rows)
        return self._matrix[np.where(np.append(self._numbers, -1)[places] == rows, places, len(self._numbers))]

    def stored(self) -> tuple[Array, Array | None]:
        return self._matrix, np.append(self._numbers, 0)

    def energies(self) -> tuple[Array, Array]:
        return self._matrix.power(2).sum(axis=1), np.append(self._numbers, 0)

    def projected(self, design: Kronecker) -> Array:
        step, total = max(BLOCK // design.shape[1], 1), np.zeros((self.shape[1], design.shape[1]))
        for start in range(0, len(self._numbers), step):
            numbers = self._numbers[start : start + step]
            total += self._matrix[start : start + len(numbers)].T @ design.rows(numbers)
        return total

    def projection_cost(self, design: Kronecker) -> float:
        return 2.0 * LEAST_WIDTH * self._matrix.nnz * design.shape[1]


def fibres_of(tensor: Any) -> tuple[tuple[int, ...], float, list[Fibres]]:
    """Check a dense or sparse tensor; return its shape, a scale, and each axis's fibres divided by that scale."""
    if sparse.issparse(tensor):
        entries = tensor.tocoo()
        data, unit = moderated(entries.data, "tensor.data")
        tensor = sparse.coo_array((data, entries.coords), entries.shape)
    else:
        tensor, unit = moderated(tensor, "tensor")
    if tensor.ndim < 2 or 0 in tensor.shape:
        raise InputError(f"tensor must have two axes or more, none empty, but its shape is {tensor.shape}")
    kind = SparseFibres if sparse.issparse(tensor) else Fibres
    return tensor.shape, unit, [kind(tensor, axis) for axis in range(tensor.ndim)]
