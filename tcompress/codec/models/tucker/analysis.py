"""From a field to its factors and its unquantised core, one axis after another.

Each axis gets the basis under which a sample of the tensor, as it is by then, costs least.
"""

import math
from typing import NamedTuple

import numpy as np

from tcompress.codec.models import rates
from tcompress.codec.models.tucker import factors
from tcompress.codec.models.tucker.factors import (
    COSINE,
    IDENTITY,
    LAPPED_4,
    LAPPED_8,
    LAPPED_16,
    LAPPED_32,
    WAVELET,
    Factor,
)
from tcompress.codec.settings import Array
from tcompress.tensors.tucker import principal_directions, sampled_fibres

_PATCH = 8
_NEGLIGIBLE = 0.1  # energy of a slice, in squared steps
_FINENESS = 1.0


class Budget(NamedTuple):
    """What an effort may spend on choosing bases."""

    kinds: tuple[int, ...]
    cells_per_sample: int
    fibres_per_column: int  # for a Gram matrix
    cells_per_pair: float  # a learned basis of rank r is tried if the field has this many cells times r**2


BUDGETS = {
    "fast": Budget((LAPPED_8,), 256, 16, 400),
    "default": Budget((WAVELET, LAPPED_8, LAPPED_16), 64, 48, 60),
    "best": Budget((IDENTITY, COSINE, WAVELET, LAPPED_4, LAPPED_8, LAPPED_16, LAPPED_32), 8, 400, 8),
}


def _patches(tensor: Array, axis: int, done: list[int], cells: int) -> Array:
    """Return whole fibres along `axis` that are roughly decorrelated along all other axes.

    Axes that are `done` are decorrelated already. The others give runs of cells, in the cosine basis.
    """
    others = sorted(set(range(tensor.ndim)) - {axis}, key=lambda other: (other in done, tensor.shape[other]))
    room, indices, runs = max(cells // tensor.shape[axis], 16), [np.arange(n) for n in tensor.shape], {}
    for number, other in enumerate(others):
        length, share = tensor.shape[other], max(room, 1) ** (1 / (len(others) - number))
        run = 1 if other in done else min(length, _PATCH if share > 5 else 4 if share > 2.5 else 1)
        starts = rates.spread(length - run + 1, max(1, min(length // run, round(share / run))))
        indices[other], runs[other] = np.add.outer(starts, np.arange(run)).ravel(), run
        room /= len(indices[other])
    sample = tensor[np.ix_(*indices)]
    for other, run in runs.items():
        if run > 1:
            blocks = sample.reshape(-1, run, math.prod(sample.shape[other + 1 :]))
            sample = Factor(COSINE, run, run).analyse(blocks, 1).reshape(sample.shape)
    return np.ascontiguousarray(np.moveaxis(sample, axis, 0).reshape(tensor.shape[axis], -1))


def _kept(energies: Array, floor: float) -> int:
    """Return how many leading columns hold all whose energy passes the floor."""
    return int(np.flatnonzero(energies > floor).max(initial=0)) + 1


def _learn(tensor: Array, axis: int, step: float, most: int, budget: Budget) -> tuple[Factor | None, int]:
    """Return the learned basis, and how many cosines hold all that matters along the axis."""
    length, count = tensor.shape[axis], tensor.size // tensor.shape[axis]
    fibres, floor = (
        sampled_fibres(tensor, axis, budget.fibres_per_column * min(length, most)),
        _NEGLIGIBLE * step * step,
    )
    if length <= most:
        energies, columns = principal_directions(fibres, most)
        turned = factors.fixed(COSINE, length).analysis @ columns
        spectrum = (turned * turned) @ energies
    else:
        in_cosines = fibres @ factors.fixed(COSINE, length).synthesis
        spectrum = np.einsum("ij,ij->j", in_cosines, in_cosines)
        energies, turned = principal_directions(in_cosines[:, : _kept(spectrum, floor)], most)
        columns = factors.fixed(COSINE, length).synthesis[:, : len(turned)] @ turned
    span = _kept(spectrum, floor)
    rank = min(_kept(energies, floor), span)
    # An error in a column leaks its energy into the later ones, where it must stay below what they hold.
    rest = max(float(spectrum.sum() - energies.sum()), 0.0) / max(span - len(energies), 1)
    tail = np.append(energies, np.full(max(span - len(energies), 0) + 1, rest))[1:]
    later = np.arange(len(tail), 0, -1)
    background = np.exp(np.cumsum(np.log(tail / count + step * step / 12)[::-1])[::-1] / later)
    gaps = np.maximum(energies - (np.cumsum(tail[::-1])[::-1] / later)[: len(energies)], 0)
    scales = np.sqrt(gaps[:rank] / (12 * background[:rank])) * _FINENESS
    if rest > floor:
        return None, span
    choices = [(COSINE, turned[:span, :rank]), (IDENTITY, columns[:, :rank])]
    kind, chosen = min(choices, key=lambda choice: rates.cost(choice[1] * scales, 1.0))
    return factors.learned(kind, length, chosen, scales), span


def _choose(tensor: Array, axis: int, done: list[int], step: float, cells: int, budget: Budget) -> Factor:
    length = tensor.shape[axis]
    most = max(32, int(math.sqrt(cells / budget.cells_per_pair)))
    own, span = _learn(tensor, axis, step, most, budget)
    candidates = [Factor(COSINE, length, span), *([own] if own else [])]
    if own is None or own.rank > 0.4 * length or own.rough_bits * 8 > tensor.size // length * own.rank * 0.01:
        candidates += [
            Factor(kind, length, length)
            for kind in budget.kinds
            if kind != COSINE and (length >= 12 or kind == IDENTITY)
        ]
    sample = _patches(tensor, axis, done, max(cells // budget.cells_per_sample, 1 << 14))

    def cost(factor: Factor) -> float:
        coefficients = factor.analyse(sample, 0)
        return rates.cost(coefficients, step) * tensor.size / sample.size + factor.rough_bits

    return min(candidates, key=cost)


def analyse(tensor: Array, step: float, effort: str, workers: int) -> tuple[list[Factor], Array]:
    """Return a factor for each axis and the core, for a quantiser of about this step."""
    chosen: dict[int, Factor] = {}
    cells = tensor.size
    # A long axis goes last, when the others have left it few fibres.
    for axis in sorted(range(tensor.ndim), key=lambda axis: tensor.shape[axis] ** 2 > cells / 2):
        length = tensor.shape[axis]
        chosen[axis] = (
            _choose(tensor, axis, list(chosen), step, cells, BUDGETS[effort])
            if length > 1
            else Factor(IDENTITY, 1, 1)
        )
        tensor = chosen[axis].analyse(tensor, axis, workers)
    return [chosen[axis] for axis in range(tensor.ndim)], tensor
