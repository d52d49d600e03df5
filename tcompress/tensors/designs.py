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


def row_products(factors: Sequence[Array]) -> Array:
    """Return the Kronecker product of the factors' first rows, of their second rows, and so on."""
    return reduce(lambda a, b: (a[:, :, None] * b[:, None, :]).reshape(len(a), -1), factors)


class Kronecker:
    """The Kronecker product of some matrices; of one matrix, that matrix."""

    def __init__(self, factors: Sequence[Array]) -> None:
        self.factors = list(factors)
        self.lengths = tuple(len(factor) for factor in factors)

    @property
    def shape(self) -> tuple[int, int]:
        return math.prod(self.lengths), math.prod(factor.shape[1] for factor in self.factors)

    def rows(self, rows: Array) -> Array:
        indices = np.unravel_index(rows, self.lengths)
        return self._combine([factor[index] for factor, index in zip(self.factors, indices)])

    def scores(self, seed: Seed) -> list[Array]:
        """Return vectors whose Kronecker product is, or bounds, the leverage scores."""
        return [leverage_scores(factor, seed) for factor in self.factors]

    def sketched(self, sketch: TensorSketch) -> Array:
        return sketch.from_spectrum(self._combine(sketch.spectra(self.factors)))

    def _combine(self, factors: Sequence[Array]) -> Array:
        return row_products(factors)


class KhatriRao(Kronecker):
    """The Kronecker product of the factors' first columns, of their second columns, and so on."""

    @property
    def shape(self) -> tuple[int, int]:
        return math.prod(self.lengths), self.factors[0].shape[1]

    def _combine(self, factors: Sequence[Array]) -> Array:
        return reduce(np.multiply, factors)


class Fibres:
    """A dense tensor's fibres along one axis, as the rows of a matrix."""

    def __init__(self, tensor: Array, axis: int) -> None:
        self._moved = np.moveaxis(tensor, axis, -1)
        self.shape = (math.prod(self._moved.shape[:-1]), tensor.shape[axis])

    def rows(self, rows: Array) -> Array:
        return self._moved[np.unravel_index(rows, self._moved.shape[:-1])]

    def stored(self) -> tuple[Array, Array | None]:
        """Return the rows that may hold a value, and their numbers unless they are all there."""
        return self._moved.reshape(self.shape), None

    def energies(self) -> tuple[Array, Array]:
        """Return the squared norms of the stored rows, and their numbers."""
        return np.einsum("...i,...i->...", self._moved, self._moved).ravel(), np.arange(self.shape[0])


class SparseFibres(Fibres):
    """The same for a COO tensor, of which only the fibres that hold a value are kept."""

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


def fibres_of(tensor: Any) -> tuple[Any, float, list[Fibres]]:
    """Check a dense or sparse tensor; return it in some unit, that unit, and each axis's fibres."""
    if sparse.issparse(tensor):
        entries = tensor.tocoo()
        data, unit = moderated(entries.data, "tensor.data")
        tensor = sparse.coo_array((data, entries.coords), entries.shape)
    else:
        tensor, unit = moderated(tensor, "tensor")
    if tensor.ndim < 2 or 0 in tensor.shape:
        raise InputError(f"tensor must have two axes or more, none empty, but its shape is {tensor.shape}")
    kind = SparseFibres if sparse.issparse(tensor) else Fibres
    return tensor, unit, [kind(tensor, axis) for axis in range(tensor.ndim)]
