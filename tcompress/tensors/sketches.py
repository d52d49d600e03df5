"""Random maps S with few rows that nearly keep the norms in a subspace: ‖SAx‖ ≈ ‖Ax‖."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, sparse

from tcompress.tensors.checks import Array, Seed


@dataclass(frozen=True, eq=False)
class RowSample:
    """A sketch that picks rows. Called on a matrix, it returns them, weighted.

    Args:
        rows: The numbers of the rows.
        weights: The factor for each, which makes the sum of their squares unbiased.
    """

    rows: Array
    weights: Array

    def __call__(self, matrix: Array) -> Array:
        return self.weigh(matrix[self.rows])

    def weigh(self, picked: Array) -> Array:
        """Apply the weights alone.

        Args:
            picked: The rows, dense or sparse, that have been picked already.
        """
        return sparse.diags_array(self.weights) @ picked


def uniform_sampling(count: int, size: int, seed: Seed = 0) -> RowSample:
    """Pick distinct rows, each with the same chance.

    Args:
        count: The number of rows to pick from.
        size: The number to pick.
        seed: The seed of the random choices, or a NumPy generator.
    """
    rows = np.sort(np.random.default_rng(seed).choice(count, size, replace=False))
    return RowSample(rows, np.full(size, math.sqrt(count / size)))


def leverage_scores(matrix: Array, seed: Seed = 0) -> Array:
    """Return the squared row norms of an orthonormal basis of the columns; they sum to the rank.

    A very tall matrix is orthogonalised against a sketch of itself, which gives each score
    within a small factor.

    Args:
        matrix: The matrix whose rows are scored.
        seed: The seed of the random choices, or a NumPy generator.

    >>> leverage_scores(np.array([[1.0, 0.0], [1.0, 0.0], [0.0, 5.0]])).round(6)
    array([0.5, 0.5, 1. ])
    """
    count, size = len(matrix), 8 * matrix.shape[1] + 64
    reduced = fast_jl(matrix, size, seed) if count > 8 * size else matrix
    _, values, directions = np.linalg.svd(reduced, full_matrices=False)
    kept = values > 1e-13 * values[0]
    return np.square(matrix @ (directions[kept].T / values[kept])).sum(axis=1)


def leverage_sampling(scores: Sequence[Array], size: int, seed: Seed = 0) -> RowSample:
    """Draw rows in proportion to their scores; a row drawn twice is kept once, with more weight.

    Args:
        scores: A list of one vector of scores, or of several that stand for their Kronecker product, which is never
            formed.
        size: The number of draws.
        seed: The seed of the random choices, or a NumPy generator.
    """
    rng = np.random.default_rng(seed)
    chances = [s / s.sum() if s.any() else np.full(len(s), 1 / len(s)) for s in scores]
    draws = [rng.choice(len(chance), size, p=chance) for chance in chances]
    flat = np.ravel_multi_index(draws, [len(chance) for chance in chances])
    rows, first, repeats = np.unique(flat, return_index=True, return_counts=True)
    chance = np.prod([chance[draw[first]] for chance, draw in zip(chances, draws)], axis=0)
    return RowSample(rows, np.sqrt(repeats / (size * chance)))


def fast_jl(matrix: Array, size: int, seed: Seed = 0) -> Array:
    """Apply the fast Johnson-Lindenstrauss transform: random signs, a cosine transform, `size` rows.

    The mixing evens out the leverage scores, after which uniform sampling is safe.

    Args:
        matrix: The matrix to sketch.
        size: The number of rows in the result.
        seed: The seed of the random choices, or a NumPy generator.
    """
    rng, length = np.random.default_rng(seed), fft.next_fast_len(len(matrix), real=True)
    signed = matrix.T * rng.choice([-1.0, 1.0], len(matrix))
    return uniform_sampling(length, size, rng)(fft.dct(signed, n=length, norm="ortho", overwrite_x=True).T)


class TensorSketch:
    """A CountSketch of rows with several indices, whose hash is the sum of one hash per index.

    The sketch of a Kronecker product is then the circular convolution of its factors' sketches.

    Args:
        lengths: The range of each index: the number of rows of each factor.
        size: The number of rows in a sketch.
        seed: The seed of the random choices, or a NumPy generator.

    >>> sketch = TensorSketch((3, 4), size=5)
    >>> a, b = np.arange(3.0)[:, None], np.arange(4.0)[:, None]
    >>> first, second = sketch.spectra([a, b])
    >>> np.allclose(sketch.from_spectrum(first * second), sketch(np.kron(a, b)))
    True
    """

    def __init__(self, lengths: Sequence[int], size: int, seed: Seed = 0) -> None:
        rng = np.random.default_rng(seed)
        self.lengths, self.size = tuple(lengths), size
        self._buckets = [rng.integers(size, size=length) for length in lengths]
        self._signs = [rng.choice([-1.0, 1.0], length) for length in lengths]

    def __call__(self, matrix: Array, rows: Array | None = None) -> Array:
        """Return the sketch of a matrix.

        Args:
            matrix: A dense or sparse matrix.
            rows: If the matrix holds only some rows of a larger one, their numbers.
        """
        indices = np.unravel_index(np.arange(matrix.shape[0]) if rows is None else rows, self.lengths)
        buckets = np.sum([bucket[index] for bucket, index in zip(self._buckets, indices)], axis=0) % self.size
        signs = np.prod([sign[index] for sign, index in zip(self._signs, indices)], axis=0)
        return self._scatter(buckets, signs) @ matrix

    def spectra(self, factors: Sequence[Array]) -> list[Array]:
        """Return the Fourier transform of each factor's own CountSketch.

        Args:
            factors: One matrix for each of `lengths`.
        """
        triples = zip(self._buckets, self._signs, factors, strict=True)
        return [fft.rfft(self._scatter(buckets, signs) @ factor, axis=0) for buckets, signs, factor in triples]

    def from_spectrum(self, spectrum: Array) -> Array:
        """Return the sketch that has a given Fourier transform.

        Args:
            spectrum: A product of the results of `spectra`.
        """
        return fft.irfft(spectrum, self.size, axis=0)

    def _scatter(self, buckets: Array, signs: Array) -> sparse.csc_array:
        return sparse.csc_array((signs, buckets, np.arange(len(signs) + 1)), shape=(self.size, len(signs)))
