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

_PATCH = 16  # cells
_LONGEST_COSINE = 320  # its product is dense, and a lapped basis does about as well
_SHORTEST = {IDENTITY: 2, LAPPED_16: 24, LAPPED_32: 160}  # axis that is worth trying a basis on
_MOST_COLUMNS_SAMPLED = 40  # and a quarter of the axis: a Gram matrix costs the cube of its side
_FEWEST = 192  # fibres in a sample
_WAVELET_SURCHARGE = 1.1  # it is further from orthogonal than the others, and its contexts are poorer
_NEGLIGIBLE = 1e-5  # the energy of a slice, in squared steps for each cell of the field
_FINENESS = 0.8  # of a learned column, against the step that the gaps alone would suggest
_HELD_OUT = 12  # fibres, beyond the highest rank that is looked for
_CROWDED = 0.9  # of that rank; a few fibres show fewer directions than all would
USUAL_FAITH = 1.2
_MOST_HIDDEN = 0.05  # of a learned basis's cost


class Budget(NamedTuple):
    """What an effort may spend on choosing bases."""

    kinds: tuple[int, ...]
    cells_per_sample: int
    fibres_per_column: int  # for a Gram matrix
    cells_per_pair: float  # a learned basis of rank r is tried if the field has this many cells times r**2


BUDGETS = {
    "fast": Budget((LAPPED_8,), 256, 16, 400),
    "default": Budget((WAVELET, LAPPED_8, LAPPED_16, LAPPED_32), 64, 48, 60),
    "best": Budget((IDENTITY, WAVELET, LAPPED_4, LAPPED_8, LAPPED_16, LAPPED_32), 16, 300, 10),
}


def _patches(tensor: Array, axis: int, done: list[int], wanted: int) -> tuple[Array, Array]:
    """Return so many fibres along `axis` as columns, roughly decorrelated along the other axes, and their weights.

    The axes that are `done` are decorrelated already, and are drawn more often near 0, where a core is
    largest. The others give small patches, in the cosine basis.
    """
    others = [other for other in range(tensor.ndim) if other != axis]
    raw = [other for other in others if other not in done]
    runs = dict(zip(raw, rates.sides_within(tuple(min(tensor.shape[other], 8) for other in raw), _PATCH)))
    count = -(-min(wanted, 2 * tensor.size // tensor.shape[axis]) // math.prod(runs.values()))
    indices, weights = [], np.full(count, tensor.size / tensor.shape[axis] / count / math.prod(runs.values()))
    spreads = dict(zip(raw, np.indices(tuple(runs.values())).reshape(len(raw), math.prod(runs.values()), 1)))
    for other, points in zip(others, rates.even_points(len(others), count)):
        length = tensor.shape[other]
        if other in done:
            indices.append((points * points * length).astype(int)[None])
            weights /= np.diff(np.sqrt(np.arange(length + 1) * length))[indices[-1][0]]
        else:
            indices.append((points * (length - runs[other] + 1)).astype(int) + spreads[other])
    sample = np.moveaxis(tensor, axis, -1)[tuple(indices)].reshape(*runs.values(), -1, tensor.shape[axis])
    for number, run in enumerate(runs.values()):
        sample = Factor(COSINE, run, run).analyse(sample, number)
    columns = np.ascontiguousarray(sample.reshape(-1, tensor.shape[axis]).T)
    return columns, np.resize(weights, columns.shape[1]).astype(np.float32)


def _kept(energies: Array, floor: float) -> int:
    """Return how many leading columns hold all whose energy passes the floor."""
    return int(np.flatnonzero(energies > floor).max(initial=0)) + 1


def _likely_rank(tensor: Array, axis: int, most: int, floor: float) -> int | None:
    """Guess from a few fibres how many directions matter; None if they are plainly more than `most`."""
    stack = tensor.reshape(math.prod(tensor.shape[:axis]), tensor.shape[axis], -1)
    count = len(stack) * stack.shape[2]
    if count <= most:
        return count
    outer, inner = np.divmod(rates.spread(count, min(count, most + _HELD_OUT)), stack.shape[2])
    few = stack[outer, :, inner].astype(np.float64)
    energies = np.linalg.eigvalsh(few @ few.T) * (count / len(few))
    rank = int(np.count_nonzero(energies > floor))
    return None if rank > most * _CROWDED else rank


def _cosine_coefficients(columns: Array) -> Array:
    """The orthonormal DCT-II of a few long columns, without its matrix."""
    length = len(columns)
    turns = np.exp(-0.5j * np.pi / length * np.arange(length)) / math.sqrt(2 * length)
    turns[0] /= math.sqrt(2)
    return (np.fft.rfft(np.concatenate([columns, columns[::-1]]), axis=0)[:length] * turns[:, None]).real


def _learn(tensor: Array, axis: int, step: float, cells: int, budget: Budget) -> tuple[Factor | None, int]:
    """Return the learned basis, unless it would take too long, and how many cosines hold all that matters."""
    length, count = tensor.shape[axis], tensor.size // tensor.shape[axis]
    most = max(32, int(math.sqrt(cells / budget.cells_per_pair)))
    wanted = budget.fibres_per_column * min(length, most, _MOST_COLUMNS_SAMPLED + length // 4)
    floor, is_long = step * step * max(0.1, _NEGLIGIBLE * cells), length > 1.5 * most
    if is_long:
        if (likely := _likely_rank(tensor, axis, most, floor)) is None:
            return None, length
        most = min(most, 2 * likely + _HELD_OUT)
    fibres = sampled_fibres(tensor, axis, wanted // 4 if is_long else wanted)
    energies, columns = principal_directions(fibres, most if is_long else length)
    rest = max(float(np.vdot(fibres, fibres) - energies.sum()), 0.0) / max(length - len(energies), 1)
    if len(energies) < length and rest > floor:
        return None, length
    rank = _kept(energies, floor)
    kept = columns[:, :rank]
    turned = _cosine_coefficients(kept) if length > _LONGEST_COSINE else factors.fixed(COSINE, length).analysis @ kept
    span = _kept((turned * turned) @ energies[:rank], floor / 4)
    rank = min(rank, span)
    # An error in a column leaks its energy into the later ones, and costs less the more they hold.
    tail = np.append(energies, np.full(max(span - len(energies), 0) + 1, rest))[1:]
    later = np.arange(len(tail), 0, -1)
    background = later / np.cumsum(1 / (tail / count + step * step / 12)[::-1])[::-1]
    gaps = np.maximum(energies - (np.cumsum(tail[::-1])[::-1] / later)[: len(energies)], 0)
    scales = np.sqrt(gaps[:rank] / (12 * background[:rank])) * _FINENESS
    choices = [(COSINE, turned[:span, :rank]), (IDENTITY, columns[:, :rank])]
    kind, chosen = min(choices, key=lambda choice: rates.cost(choice[1] * scales, 1.0))
    return factors.learned(kind, length, chosen, scales), span


def _choose(tensor: Array, axis: int, done: list[int], step: float, cells: int, budget: Budget, faith: float) -> Factor:
    length = tensor.shape[axis]
    own, span = _learn(tensor, axis, step, cells, budget)
    count = tensor.size // length
    # A basis that drops most of the axis needs no trial, if it is cheap or the fibres share it well.
    if (
        own
        and own.rank <= 0.3 * length
        and (own.rough_bits < 0.02 * count * own.rank or 3 * own.rank < min(count, span / 2))
    ):
        return own
    kinds = [kind for kind in budget.kinds if length >= _SHORTEST.get(kind, 12)]
    candidates = [
        Factor(COSINE, length, span),
        *(Factor(kind, length, length) for kind in kinds),
        *([own] if own else []),
    ]
    if span > _LONGEST_COSINE and not own:
        del candidates[0]
    sample, weights = _patches(tensor, axis, done, max(cells // budget.cells_per_sample // length, _FEWEST))
    costs = [
        rates.cost(each.analyse(sample, 0), step, weights) * (_WAVELET_SURCHARGE if each.kind == WAVELET else 1)
        + each.rough_bits
        for each in candidates
    ]
    if own:
        # Learned bases gain from each other, and patches hide that for the axes still to come.
        hidden = min(tensor.ndim - 1 - len(done), 2) * max(costs[0] - costs[-1], 0)
        costs[-1] -= faith * min(hidden, _MOST_HIDDEN * costs[-1])
    return candidates[costs.index(min(costs))]


def in_cosines(tensor: Array) -> tuple[list[Factor], Array]:
    """Like `analyse`, with no time spent on choosing."""
    chosen = [Factor(COSINE, length, length) for length in tensor.shape]
    for axis, factor in enumerate(chosen):
        tensor = factor.analyse(tensor, axis)
    return chosen, tensor


def analyse(
    tensor: Array, step: float, effort: str, workers: int, faith: float = USUAL_FAITH
) -> tuple[list[Factor], Array]:
    """Return a factor for each axis and the core, for a quantiser of about this step. The tensor is spent.

    A learned basis is credited with `faith` times its gain over the cosines again, for each axis still to come.
    """
    chosen: dict[int, Factor] = {}
    cells = tensor.size
    # A long axis goes last, when the others have left it few fibres.
    for axis in sorted(range(tensor.ndim), key=lambda axis: tensor.shape[axis] ** 2 > cells / 2):
        trivial = Factor(IDENTITY, 1, 1) if tensor.shape[axis] == 1 else None
        chosen[axis] = trivial or _choose(tensor, axis, list(chosen), step, cells, BUDGETS[effort], faith)
        tensor = chosen[axis].analyse(tensor, axis, workers, spend=True)
    return [chosen[axis] for axis in range(tensor.ndim)], tensor
