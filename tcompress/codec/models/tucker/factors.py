"""The basis along one axis: fixed, and so free, or learned and stored.

A learned basis is a rotation of the first columns of the identity or the cosine basis. It is stored
as Householder reflections: column j is a direction, given by whole numbers, in the space that the
columns before it leave. So it is orthonormal however coarsely it is stored, and its error costs no
distortion, because the core is computed against the stored basis.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import golomb, integers
from tcompress.compiled.jit import inline, kernel
from tcompress.tensors import transforms
from tcompress.tensors.product import Operator

LONGEST = 1024
IDENTITY, COSINE, WAVELET, LAPPED_4, LAPPED_8, WINDOWED_16, WINDOWED_32 = range(7)
_FIXED: tuple[Callable[[int], transforms.Transform], ...] = (
    transforms.identity,
    transforms.cosine,
    transforms.wavelet,
    *(functools.partial(transforms.lapped, block=block) for block in (4, 8)),
    *(functools.partial(transforms.windowed, block=block) for block in (16, 32)),
)


@functools.lru_cache(maxsize=12)  # the longest take 16 MB each
def fixed(kind: int, length: int) -> transforms.Transform:
    return _FIXED[kind](length)


@functools.lru_cache(maxsize=24)
def _fixed_analysis(kind: int, length: int, dtype: Any) -> Operator:
    """Banded matrices get their rows computed in order of place, so that a tile of them is narrow too."""
    matrix = fixed(kind, length).analysis.astype(dtype)
    if length <= 64 or kind in (IDENTITY, COSINE):
        return Operator(matrix)
    nonzero = matrix != 0
    return Operator(matrix, np.lexsort((nonzero.argmax(axis=1), nonzero.sum(axis=1) > 72)))


@functools.lru_cache(maxsize=24)
def _fixed_synthesis(kind: int, length: int, dtype: Any) -> Operator:
    return Operator(fixed(kind, length).synthesis.astype(dtype))


@inline
def _reflect(direction: Array, first: int, matrix: Array, start: int, mirror: Array, sums: Array) -> None:
    """Apply, to matrix[first:, start:], the reflection that swaps `direction` with minus the first axis."""
    size, squares = direction.size, 0.0
    for row in range(first, size):
        squares += np.float64(direction[row]) * direction[row]
    for row in range(first, size):
        mirror[row] = direction[row] / math.sqrt(squares)
    mirror[first] += 1
    along = sums[start:]
    along[:] = 0
    for row in range(first, size):
        line = matrix[row, start:]
        for column in range(along.size):
            along[column] += mirror[row] * line[column]
    for row in range(first, size):
        line, share = matrix[row, start:], mirror[row] / mirror[first]
        for column in range(along.size):
            line[column] -= share * along[column]


@kernel
def _quantise_directions(columns: Array, scales: Array, directions: Array, mirror: Array, sums: Array) -> None:
    for j in range(len(directions)):
        squares = 1e-300
        for row in range(j, len(columns)):
            squares += columns[row, j] ** 2
        gain = math.copysign(scales[j] / math.sqrt(squares), columns[j, j])
        for row in range(j, len(columns)):
            directions[j, row] = math.copysign(abs(columns[row, j] * gain) + 0.4, columns[row, j] * gain)
        directions[j, j] = max(directions[j, j], 1)
        _reflect(directions[j], j, columns, j + 1, mirror, sums)


@kernel
def _rotate(directions: Array, columns: Array, mirror: Array, sums: Array) -> None:
    for j in range(len(directions) - 1, -1, -1):
        _reflect(directions[j], j, columns, j, mirror, sums)


@dataclass(frozen=True)
class Factor:
    kind: int  # of the fixed basis
    length: int
    rank: int
    directions: Array | None = None  # [rank, span]: upper triangular, with a positive diagonal

    @functools.cached_property
    def columns(self) -> Array:
        """The float64 matrix of shape (length, rank) that turns the core's fibres into the field's."""
        if self.directions is None:
            return fixed(self.kind, self.length).synthesis[:, : self.rank]
        span, rotation = self.directions.shape[1], np.eye(self.length, self.rank)
        _rotate(self.directions, rotation[:span], np.empty(span), np.empty(self.rank))
        return _fixed_synthesis(self.kind, self.length, np.float64).apply(rotation, 0)

    def synthesis(self, dtype: Any, rows: Array | None = None) -> Operator:
        """Return `columns`, or some ascending rows of it, as an operator."""
        if rows is not None and len(rows) < self.length:
            return Operator(self.columns[rows].astype(dtype))
        if self.directions is None and self.rank == self.length:
            return _fixed_synthesis(self.kind, self.length, dtype)
        return Operator(self.columns.astype(dtype))

    def analyse(self, tensor: Array, axis: int, workers: int = 1, spend: bool = False) -> Array:
        """Return the tensor's coefficients along an axis."""
        if self.directions is not None:
            return Operator(self.columns.T.astype(tensor.dtype)).apply(tensor, axis, workers, spend)
        if self.rank < self.length:
            matrix = fixed(self.kind, self.length).analysis[: self.rank]
            return Operator(matrix.astype(tensor.dtype)).apply(tensor, axis, workers, spend)
        return _fixed_analysis(self.kind, self.length, tensor.dtype).apply(tensor, axis, workers, spend)

    def cropped(self, rank: int) -> "Factor":
        factor = replace(self, rank=rank, directions=None if self.directions is None else self.directions[:rank])
        vars(factor)["columns"] = self.columns[:, :rank]  # a column does not depend on the later ones
        return factor

    @property
    def rough_bits(self) -> float:
        return 0.0 if self.directions is None else 0.6 * float(np.log2(1 + 14.0 * self.directions**2.0).sum())


def learned(kind: int, length: int, columns: Array, scales: Array) -> Factor:
    """Store orthonormal columns, given in a fixed basis, each to a precision of 1 / its scale."""
    span, rank = columns.shape
    directions = np.zeros((rank, span), np.int32)
    _quantise_directions(columns.copy(), scales.clip(1, 1 << 28), directions, np.empty(span), np.empty(rank))
    return Factor(kind, length, rank, directions)


def _above_diagonal(matrix: Array) -> Array:
    return np.arange(matrix.shape[1]) > np.arange(len(matrix))[:, None]


def _skipped(shapes: list[tuple[int, int]]) -> Array:
    """The directions lie one under another, each from just after its diagonal; the rest is skipped."""
    lengths = np.concatenate([span - 1 - np.arange(rank) for rank, span in shapes])
    return np.arange(max(span for _, span in shapes)) >= lengths[:, None]


def to_bytes(factors: list[Factor]) -> bytes:
    stored = [factor.directions for factor in factors if factor.directions is not None]
    spans = [0 if factor.directions is None else factor.directions.shape[1] for factor in factors]
    header = b"".join(wire.counts(factor.kind, span, factor.rank) for factor, span in zip(factors, spans))
    if not stored:
        return header
    skipped = _skipped([directions.shape for directions in stored])
    rest = np.zeros(skipped.shape, np.int32)
    rest[~skipped] = np.concatenate([directions[_above_diagonal(directions)] for directions in stored])
    diagonals = golomb.encode(np.concatenate([directions.diagonal() for directions in stored]) - 1)
    tails = integers.encode(rest, integers.scan(rest.shape, True, 32), skipped)
    return header + wire.sized(diagonals) + wire.sized(tails)


def from_bytes(reader: wire.Reader, shape: tuple[int, ...]) -> list[Factor]:
    factors = []
    for length in shape:
        wire.require(length <= LONGEST, "axis length")
        kind, span = reader.count(len(_FIXED) - 1, "basis"), reader.count(length, "basis")
        rank = reader.count(span or length, "rank", least=1)
        factors.append(Factor(kind, length, rank, np.zeros((rank, span), np.int32) if span else None))
    stored = [factor.directions for factor in factors if factor.directions is not None]
    if stored:
        skipped = _skipped([directions.shape for directions in stored])
        diagonals = golomb.decode(reader.sized(), len(skipped)) + 1
        wire.require(diagonals.min() > 0, "basis")
        rest = integers.decode(reader.sized(), skipped.shape, skipped)[~skipped]
        for directions in stored:
            upper = _above_diagonal(directions)
            directions[upper], rest = np.split(rest, [np.count_nonzero(upper)])
            np.fill_diagonal(directions, diagonals[: len(directions)])
            diagonals = diagonals[len(directions) :]
    return factors
