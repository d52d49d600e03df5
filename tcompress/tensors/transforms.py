"""Fixed bases that cost no bytes: cosine, lapped and windowed cosines, and the CDF 9/7 wavelet.

Columns have unit length and run from coarse to fine. Every entry of a synthesis comes from correctly rounded
arithmetic in a fixed order, never from libm or BLAS, so it is the same on every machine.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tcompress.tensors.product import Array, product


class Transform(NamedTuple):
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


def _normalised(synthesis: Array, dual: Array) -> Transform:
    lengths = np.sqrt(np.cumsum(synthesis * synthesis, axis=0)[-1])
    return Transform(synthesis / lengths, (dual * lengths).T)


def identity(size: int) -> Transform:
    return Transform(np.eye(size), np.eye(size))


def cosine(size: int) -> Transform:
    """The orthonormal DCT-II."""
    columns = _dct2(size)
    return Transform(columns, columns.T)


# In 256ths. They maximise the coding gain on a range of simulations, rough and smooth.
_MIXERS = {
    4: ((182, -86), (61, 172)),
    8: ((193, -131, 27, -11), (123, 169, -89, -5), (24, 82, 191, -46), (7, 4, 37, 211)),
}
_STEEPNESS = {16: 0.1, 32: 0.2}  # of the window; a steeper one has smoother ends


def _blocks(size: int, block: int, inner: Callable[[int], Array]) -> tuple[Array, list[int]]:
    """Return a block-diagonal matrix whose last block is the DCT-II, and the blocks' edges."""
    count = max(1, size // block)
    edges = [size * index // count for index in range(count + 1)]
    columns, inner = np.zeros((size, size)), functools.cache(inner)
    for start, stop in itertools.pairwise(edges):
        columns[start:stop, start:stop] = (inner if stop < size else _dct2)(stop - start)
    return columns, edges


def _by_frequency(columns: Array, edges: list[int]) -> Array:
    frequencies = np.concatenate([np.arange(length) for length in np.diff(edges)])
    return columns.take(np.argsort(frequencies, kind="stable"), axis=1)


def _gather_constant(columns: Array) -> None:
    """Reflect orthonormal columns among themselves, so that only the first sees a constant."""
    sums = np.cumsum(columns, axis=0)[-1]
    mirror = sums / math.sqrt(np.cumsum(sums * sums)[-1])
    mirror[0] += 1
    columns -= np.cumsum(columns * mirror, axis=1)[:, -1:] * (mirror / mirror[0])


def _lap(columns: Array, edges: list[int], mixer: Array) -> Array:
    inner, distances = np.array(edges[1:-1], np.intp), np.arange(len(mixer))[:, None]
    before, after = columns[inner - 1 - distances], columns[inner + distances]
    even, odd = (before + after) / 2, product(mixer, (before - after) / 2)
    columns[inner - 1 - distances], columns[inner + distances] = even + odd, even - odd
    return _by_frequency(columns, edges)


def lapped(size: int, block: int) -> Transform:
    """Short cosine blocks, blended by mixing the odd part of the samples about each edge."""
    (columns, edges), mixer = _blocks(size, block, _dct2), np.array(_MIXERS[block]) / 256
    return _normalised(_lap(columns.copy(), edges, mixer), _lap(columns, edges, np.linalg.inv(mixer).T))


def windowed(size: int, block: int) -> Transform:
    """Local cosines under a smooth window. They are orthonormal, and part frequencies more sharply than `lapped`."""
    columns, edges = _blocks(size, block, _dct4)
    half = max(1, edges[1] // 2)
    place = ((np.arange(half) + 0.5) / half)[:, None]
    tilt = place * (1 + _STEEPNESS[block] * (1 - (place * place) * (place * place)))
    near, far = (1 + tilt) / np.sqrt(2 + 2 * tilt * tilt), (1 - tilt) / np.sqrt(2 + 2 * tilt * tilt)
    for edge in edges[1:-1]:
        before, after = columns[edge - half : edge][::-1], columns[edge : edge + half]
        before[:], after[:] = near * before + far * after, near * after - far * before
    for start, stop in itertools.pairwise(edges):
        _gather_constant(columns[max(start - half, 0) : stop + half, start:stop])
    columns = _by_frequency(columns, edges)
    return Transform(columns, columns.T)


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


def wavelet(size: int) -> Transform:
    """CDF 9/7, down to fewer than 8 samples, which get the cosine basis."""
    return _normalised(*_wavelet_columns(size))
