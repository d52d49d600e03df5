"""Learning the basis of one axis from a sample of the tensor's fibres."""

import math
from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.models import rates
from tcompress.codec.models.tucker import factors
from tcompress.codec.models.tucker.factors import COSINE, IDENTITY, Factor
from tcompress.tensors.decompositions.sampled_fibres import around, principal_directions, sampled_fibres

_MOST_COLUMNS_SAMPLED = 40  # and a quarter of the axis: a Gram matrix costs the cube of its side
# A slice is dropped below this energy, in squared steps for each cell of the field.
_NEGLIGIBLE = 1e-5
_FINENESS = 0.8  # of a learned column, against the step that the gaps alone would suggest
# The number of fibres that are sampled beyond the highest rank that is looked for.
_SPARE = 12
# On a longer axis, an FFT finds the cosine coefficients of a few columns faster than a product.
_LONGEST_BY_MATRIX = 320
# The rank is too high if a sampled fibre's distance from the span of the others passes the floor by this factor.
_HOPELESS = 10
# A quantiser's squared error is step**2 / 12. Corrections have about half the core's step, hence 4 * 12.
_CORRECTING = 48
# The weakest third of the eigenvalues count as noise if they differ by no more than this factor.
_FLAT = 2.5


class Demands(NamedTuple):
    """The settings for learning, which are the same for every axis of a field."""

    step: float  # about that of the core's quantiser
    cells: int
    droppable: float  # the mean square of the noise that a basis may leave out
    fibres_per_column: int  # for a Gram matrix
    cells_per_pair: float  # a basis of rank r is tried if the field has this many cells times r**2


class Learned(NamedTuple):
    factor: Factor | None  # None if it would take too long
    # The number of leading cosines that hold everything above the quantiser's noise.
    span: int
    dropped_bits: float = 0.0  # what the noise that it leaves out costs


def _kept(energies: Array, floor: float) -> int:
    """Return how many leading columns hold all whose energy passes the floor."""
    return int(np.flatnonzero(energies > floor).max(initial=0)) + 1


def _foresee(tensor: Array, axis: int, most: int, floor: float) -> tuple[int, float] | None:
    """Guess from a few fibres the rank of a long axis, and the mean square of any noise on top of that.

    Return None if the rank is plainly above `most`.
    """
    stack = around(tensor, axis)
    length, count = stack.shape[1], len(stack) * stack.shape[2]
    if count <= most + _SPARE:
        return count, 0.0
    outer, inner = np.divmod(rates.spread(count, most + _SPARE), stack.shape[2])
    few = stack[outer, :, inner].astype(np.float64)
    energies = np.linalg.eigvalsh(few @ few.T)
    energies = np.maximum(energies, 1e-13 * energies[-1] + 1e-100)
    # The harmonic mean is about the squared distance of a fibre from the span of the others.
    distance = 1 / float(np.mean(1 / energies))
    rest = distance * count / (length - most)
    if rest < floor:
        return int(np.count_nonzero(energies * count / len(few) > floor)), 0.0
    weak = energies[len(few) // 20 : len(few) // 3]
    if weak[-1] < _FLAT * weak[0] and (rank := int(np.count_nonzero(energies > 8 * weak[-1]))) < 0.6 * most:
        return rank, distance / (length - most)
    return (most, 0.0) if rest < _HOPELESS * floor else None


def _cosine_coefficients(columns: Array) -> Array:
    """Return the orthonormal DCT-II of each column."""
    length = len(columns)
    if length <= _LONGEST_BY_MATRIX:
        return factors.fixed(COSINE, length).analysis @ columns
    turns = np.exp(-0.5j * np.pi / length * np.arange(length)) / math.sqrt(2 * length)
    turns[0] /= math.sqrt(2)
    return (np.fft.rfft(np.concatenate([columns, columns[::-1]]), axis=0)[:length] * turns[:, None]).real


def _scales(energies: Array, rest: float, span: int, count: int, step: float) -> Array:
    """Return how finely to store each column, given the energy of each that was not found.

    An error in a column leaks its energy into the later ones, and costs less the more they hold.
    """
    tail = np.append(energies, np.full(max(span - len(energies), 0) + 1, rest))[1:]
    later = np.arange(len(tail), 0, -1)
    background = later / np.cumsum(1 / (tail / count + step * step / 12)[::-1])[::-1]
    gaps = np.maximum(energies - (np.cumsum(tail[::-1])[::-1] / later)[: len(energies)], 0)
    return np.sqrt(gaps / (12 * background[: len(energies)])) * _FINENESS


def learn(tensor: Array, axis: int, demands: Demands) -> Learned:
    length, count, step = tensor.shape[axis], tensor.size // tensor.shape[axis], demands.step
    most, noise = max(32, int(math.sqrt(demands.cells / demands.cells_per_pair))), 0.0
    wanted = demands.fibres_per_column * min(length, most, _MOST_COLUMNS_SAMPLED + length // 4)
    floor = step * step * max(0.1, _NEGLIGIBLE * demands.cells)
    if length <= 1.5 * most:
        most = length
    elif (foreseen := _foresee(tensor, axis, most, floor)) and foreseen[1] <= demands.droppable:
        most, noise, wanted = min(most, 2 * foreseen[0] + _SPARE), foreseen[1], wanted // 4
    else:
        return Learned(None, length)
    fibres = sampled_fibres(tensor, axis, wanted)
    energies, columns = principal_directions(fibres, most, sharpen=noise > 0)
    # The largest eigenvalue that noise alone would give, by Marchenko and Pastur.
    threshold = max(floor, 1.5 * noise * count * (1 + math.sqrt(length / len(fibres))) ** 2)
    whole = np.vdot(fibres, fibres)
    rest = max(float(whole - energies.sum()), 0.0) / max(length - len(energies), 1)
    if len(energies) < length and rest > threshold:
        return Learned(None, length)
    rank = _kept(energies, threshold)
    turned = _cosine_coefficients(columns[:, :rank])
    span = _kept((turned * turned) @ energies[:rank], floor / 4)
    rank = min(rank, span)
    scales = _scales(energies, rest, span, count, step)[:rank]
    choices = [(COSINE, turned[:span, :rank]), (IDENTITY, columns[:, :rank])]
    kind, chosen = min(choices, key=lambda choice: rates.cost(choice[1] * scales, 1.0))
    factor = factors.learned(kind, length, chosen, scales)
    if not noise:
        return Learned(factor, span)
    dropped = max(float(whole - energies[:rank].sum()), 0.0) / ((length - rank) * count)
    return Learned(factor, length, (length - rank) * count * math.log2(1 + _CORRECTING * dropped / step**2) / 2)
