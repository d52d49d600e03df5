"""Fixed bases that cost no bytes: cosine, lapped cosine and the CDF 9/7 wavelet.

Columns have unit length and run from coarse to fine. Every entry comes from correctly rounded
arithmetic in a fixed order, never from libm or BLAS, so it is the same on every machine.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from tcompress.tensors.product import Array, product


class Basis(NamedTuple):
    """A signal is synthesis @ coefficients, and coefficients are analysis @ signal."""

    synthesis: Array
    analysis: Array


def cos_pi(numerators: Array, denominator: int) -> Array:
    """Return cos(pi * numerators / denominator) for integers, by Taylor's series to x**22.

    >>> cos_pi(np.array([0, 1, 3]), 3).round(15)
    array([ 1. ,  0.5, -1. ])
    """
    turn = np.arange(2 * denominator)
    half_turn = np.minimum(turn, 2 * denominator - turn)
    angle = np.minimum(half_turn, denominator - half_turn) * math.pi / denominator
    square, series = angle * angle, np.ones(len(turn))
    for power in range(22, 0, -2):
        series = 1 - series * square / (power * (power - 1))
    return np.where(2 * half_turn > denominator, -series, series)[numerators % (2 * denominator)]


def _dct2(size: int) -> Array:
    index = np.arange(size)
    columns = cos_pi(np.outer(2 * index + 1, index), 2 * size) * math.sqrt(2 / size)
    columns[:, 0] = math.sqrt(1 / size)
    return columns


def _dct4(size: int) -> Array:
    odd = 2 * np.arange(size) + 1
    return cos_pi(np.outer(odd, odd), 4 * size) * math.sqrt(2 / size)


def _normalised(synthesis: Array, dual: Array) -> Basis:
    lengths = np.sqrt(np.cumsum(synthesis * synthesis, axis=0)[-1])
    return Basis(synthesis / lengths, (dual * lengths).T)


def identity(size: int) -> Basis:
    return Basis(np.eye(size), np.eye(size))


def cosine(size: int) -> Basis:
    """The orthonormal DCT-II."""
    columns = _dct2(size)
    return Basis(columns, columns.T)


def _lap(columns: Array, edges: list[int], half: int, first_gain: float) -> Array:
    """Mix the odd part of the samples about each inner edge, so that the blocks blend."""
    gains = np.append(first_gain, np.ones(half - 1))
    mixer = product(_dct4(half) * gains, _dct2(half).T)[::-1, ::-1]
    for edge in edges[1:-1]:
        before, after = columns[edge - half : edge][::-1], columns[edge : edge + half]
        even, odd = (before + after) / 2, product(mixer, (before - after) / 2)
        before[:], after[:] = even + odd, even - odd
    return columns


def lapped(size: int, block: int) -> Basis:
    """Cosine blocks of about this length with time-domain lapping, by frequency and then place."""
    count = max(1, (size + block // 2) // block)
    edges = [size * index // count for index in range(count + 1)]
    blocks = {length: _dct2(length) for length in set(np.diff(edges).tolist())}
    columns, frequencies = np.zeros((size, size)), np.empty(size, np.intp)
    for start, stop in itertools.pairwise(edges):
        columns[start:stop, start:stop], frequencies[start:stop] = blocks[stop - start], range(stop - start)
    columns, half = columns[:, np.argsort(frequencies, kind="stable")], max(1, min(blocks) // 2)
    gain = math.sqrt(2)
    return _normalised(_lap(columns.copy(), edges, half, 1 / gain), _lap(columns, edges, half, gain))


_LIFTS = (-1.586134342059924, -0.052980118572961, 0.882911075530934, 0.443506852043971)


def _lifting_steps(size: int) -> list[tuple[Array, Array, Array, float]]:
    """Each adds to the rows of one parity a multiple of their two neighbours, mirrored at the ends."""
    steps = []
    for number, weight in enumerate(_LIFTS):
        rows = np.arange(1 - number % 2, size, 2)
        steps.append((rows, np.abs(rows - 1), size - 1 - np.abs(size - 2 - rows), weight))
    return steps


def _wavelet_columns(size: int) -> tuple[Array, Array]:
    if size < 8:
        return _dct2(size), _dct2(size)
    coarse = (size + 1) // 2
    synthesis, dual = np.zeros((2, size, size))
    synthesis[::2, :coarse], dual[::2, :coarse] = _wavelet_columns(coarse)
    synthesis[1::2, coarse:] = dual[1::2, coarse:] = np.eye(size - coarse)
    for rows, before, after, weight in reversed(_lifting_steps(size)):
        synthesis[rows] -= weight * (synthesis[before] + synthesis[after])
        dual[before[1:]] += weight * dual[rows[1:]]
        dual[before[0]] += weight * dual[rows[0]]
        dual[after[:-1]] += weight * dual[rows[:-1]]
        dual[after[-1]] += weight * dual[rows[-1]]
    return synthesis, dual


def wavelet(size: int) -> Basis:
    """CDF 9/7, down to fewer than 8 samples, which get the cosine basis."""
    return _normalised(*_wavelet_columns(size))
