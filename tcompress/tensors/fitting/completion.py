"""Filling the gaps of a partly sampled grid with a smooth low-rank tensor."""

import math
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse

from tcompress.base.blas import one_blas_thread
from tcompress.errors import InputError
from tcompress.tensors.checks import Array, Seed, real_array, unit_of, whole_number
from tcompress.tensors.decompositions.cp import Canonical, unit_columns

LEAST_KNOWN = 20
# One known entry in HELD_OUT, and at most MOST_HELD_OUT, is kept out of the fit to judge the rank.
HELD_OUT, MOST_HELD_OUT = 10, 20_000
# The strengths of smoothing that each step tries, relative to the weight of a slice's samples.
SMOOTHINGS = (1e-8, 1e-5, 1e-3, 1e-1, 10.0, 1e3)
WARM_UP_SWEEPS, SWEEPS = 8, 30
PATIENCE = 2
# A slice is fitted to at most this many of its samples per unknown.
ROWS_PER_TERM = 100
# Slices are taken together until they have about this many samples.
BLOCK = 4096


@one_blas_thread
def complete(array: ArrayLike, max_rank: int = 48, seed: Seed = 0) -> Array:
    """Return a copy of `array` in which a low-rank fit to the other entries replaces NaN or masked ones.

    The rank, and the smoothness along each axis, are those that best predict some held-out entries.

    Args:
        array: A grid of values, with NaN or a mask at the gaps.
        max_rank: The most terms in the sum of products that is fitted.
        seed: The seed of the random choices, or a NumPy generator.

    >>> table = np.outer(np.arange(1.0, 9), np.arange(1.0, 9))
    >>> table[2, 3] = np.nan
    >>> print(complete(table)[2, 3].round(2))
    12.0
    """
    whole_number(max_rank, "max_rank")
    values, given = real_array(array, "array"), np.asanyarray(array)
    gaps, known = np.isnan(values), np.flatnonzero(np.isfinite(values))
    result = values.astype(given.dtype if given.dtype.kind == "f" else np.float64)
    if not gaps.any():
        return result
    if len(known) < LEAST_KNOWN:
        raise InputError(f"completion takes at least {LEAST_KNOWN} known entries, not {len(known)}")
    rng = np.random.default_rng(seed)
    known, shape = rng.permutation(known), np.squeeze(values).shape
    unit, held = unit_of(values.flat[known]), min(len(known) // HELD_OUT, MOST_HELD_OUT)
    everything, test, train = (_Entries(shape, p, values.flat[p] / unit) for p in (known, known[:held], known[held:]))
    tensor, smoothings = _search_rank(train, test, min(max_rank, values.size // max(shape)), rng)
    factors = list(tensor.factors)
    for axis in [*range(len(shape))] * 2:
        factors[axis] = _refit(factors, axis, everything, [smoothings[axis]])[0]
    result[gaps] = unit * Canonical(tuple(factors)).full().reshape(values.shape)[gaps]
    return result


class _Entries:
    """Known entries in random order, with a table for each axis of those in each slice."""

    def __init__(self, shape: tuple[int, ...], places: Array, values: Array) -> None:
        self.shape, self.values, self.indices = shape, values, np.unravel_index(places, shape)
        self.slices = [_by_slice(index, length) for index, length in zip(self.indices, shape)]

    def terms(self, factors: list[Array], without: int, rows: Array | slice = slice(None)) -> Array:
        """Return each term's value at some entries, leaving out the factor of axis `without`."""
        parts = (f[index[rows]] for axis, (f, index) in enumerate(zip(factors, self.indices)) if axis != without)
        return reduce(np.multiply, parts, np.ones((*self.values[rows].shape, factors[0].shape[1])))

    def normal_equations(self, factors: list[Array], axis: int) -> tuple[Array, Array]:
        """Return the Gram matrix and the right-hand side that fit each row of one factor."""
        length, rank = factors[axis].shape
        grams, moments = np.empty((length, rank, rank)), np.empty((length, rank))
        table = self.slices[axis][:, : ROWS_PER_TERM * rank]
        step = max(BLOCK // table.shape[1], 1)
        for start in range(0, length, step):
            rows = table[part := slice(start, start + step)]
            terms = self.terms(factors, axis, rows)
            terms[rows < 0] = 0
            grams[part], moments[part] = terms.mT @ terms, (self.values[rows][:, None] @ terms)[:, 0]
        return grams, moments


def _by_slice(index: Array, length: int) -> Array:
    """Return a row for each value of an index, with the places at which it occurs, filled up with −1."""
    counts = np.bincount(index, minlength=length)
    table = np.full((length, counts.max()), -1)
    table[np.arange(counts.max()) < counts[:, None]] = np.argsort(index, kind="stable")
    return table


def _search_rank(
    train: _Entries, test: _Entries, max_rank: int, rng: np.random.Generator
) -> tuple[Canonical, list[float]]:
    """Add terms while the held-out error falls; return the best tensor and its smoothing per axis."""
    factors = [1 + rng.standard_normal((length, 1)) for length in train.shape]
    least, idle = math.inf, 0
    while True:
        error, smoothings = _sweeps(factors, train, test)
        idle = 0 if error < 0.95 * least else idle + 1
        if error < least:
            least, best = error, (Canonical(tuple(factors)), smoothings)
        rank = factors[0].shape[1]
        if idle >= PATIENCE or rank >= max_rank or least <= 1e-6 * np.linalg.norm(test.values):
            return best
        added = min(max(rank // 2, 1), max_rank - rank)
        factors = [np.hstack([f, rng.standard_normal((len(f), added))]) for f in factors]


def _sweeps(factors: list[Array], train: _Entries, test: _Entries) -> tuple[float, list[float]]:
    """Refit the factors in place until the held-out error settles, and return it."""
    smoothings, history = [0.0] * len(factors), [math.inf] * 3
    # New terms start as noise, which the held-out error would smooth away, so the first sweeps fix the smoothing.
    for axis in [*range(len(factors))] * WARM_UP_SWEEPS:
        factors[axis] = _refit(factors, axis, train, [1e-3])[0]
    for _ in range(SWEEPS):
        for axis in range(len(factors)):
            trials = _refit(factors, axis, train, list(SMOOTHINGS))
            terms, index = test.terms(factors, axis), test.indices[axis]
            errors = [np.linalg.norm(np.einsum("qr,qr->q", terms, t[index]) - test.values) for t in trials]
            factors[axis], smoothings[axis] = trials[np.argmin(errors)], SMOOTHINGS[np.argmin(errors)]
        history.append(float(min(errors)))
        if history[-1] >= 0.97 * history[-4]:
            break
    return history[-1], smoothings


def _refit(factors: list[Array], axis: int, entries: _Entries, smoothings: list[float]) -> list[Array]:
    """Normalise the other factors, and solve for this one under each penalty on its second differences."""
    factors[:] = [unit_columns(factor)[0] for factor in factors]
    length, rank = factors[axis].shape
    grams, moments = entries.normal_equations(factors, axis)
    typical = grams.mean(axis=0)
    grams += (1e-10 * np.trace(typical) / rank or 1.0) * np.eye(rank)
    differences = sparse.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(length, length + 2)).tocsr()
    inner = differences[: max(length - 2, 0), :length]
    bending = inner.T @ inner
    data = _banded([grams])
    penalty = _banded([bending.diagonal(k)[:, None, None] * typical for k in range(3)])
    return [
        linalg.solveh_banded(data + s * penalty, moments.ravel(), lower=True, check_finite=False).reshape(length, rank)
        for s in smoothings
    ]


def _banded(diagonals: list[Array]) -> Array:
    """Return LAPACK's lower band form of a symmetric matrix with up to three diagonals of square blocks."""
    length, rank, _ = diagonals[0].shape
    columns = np.zeros((length, rank, 4 * rank))
    for offset, blocks in enumerate(diagonals):
        columns[: len(blocks), :, offset * rank : (offset + 1) * rank] = blocks
    below = np.arange(rank)[:, None] + np.arange(3 * rank)
    return np.take_along_axis(columns, below[None], axis=2).reshape(length * rank, -1).T
