"""From a field to its factors and its unquantised core, one axis after another.

Each axis gets the basis under which a sample of the tensor, as it is by then, costs least.
"""

import math
from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.models import rates
from tcompress.codec.models.tucker.factors import (
    COSINE,
    IDENTITY,
    LAPPED_4,
    LAPPED_8,
    WAVELET,
    WINDOWED_16,
    WINDOWED_32,
    Factor,
)
from tcompress.codec.models.tucker.learning import Demands, learn

# The cells in a sampled patch of the axes that are not yet transformed.
_PATCH = 16
# On a longer axis the dense cosine product is slow, and a lapped basis does about as well.
_LONGEST_COSINE = 320
# The shortest axis on which each basis is tried.
_SHORTEST = {IDENTITY: 2, LAPPED_8: 16, WINDOWED_16: 32, WINDOWED_32: 160}
# The least number of fibres in a sample.
_FEWEST = 192
# The sample underestimates these bases' bits. The wavelet is far from orthogonal and gives poorer contexts,
# and small patches favour windows over the short lapped blocks.
_SURCHARGES = {WAVELET: 1.1, WINDOWED_16: 1.04}
USUAL_BONUS = 1.2
# The bonus of a learned basis is at most this share of its cost.
_MOST_HIDDEN = 0.05


class TuckerBudget(NamedTuple):
    """What an effort may spend on choosing bases."""

    kinds: tuple[int, ...]
    cells_per_sample: int
    fibres_per_column: int  # these two are as in `learning.Demands`
    cells_per_pair: float


BUDGETS = {
    "fast": TuckerBudget((LAPPED_8,), 256, 16, 400),
    "default": TuckerBudget((WAVELET, LAPPED_8, WINDOWED_16, WINDOWED_32), 64, 48, 60),
    "best": TuckerBudget((IDENTITY, WAVELET, LAPPED_4, LAPPED_8, WINDOWED_16, WINDOWED_32), 16, 300, 10),
}


def _patches(tensor: Array, axis: int, done: list[int], wanted: int) -> tuple[Array, Array]:
    """Return about `wanted` fibres along `axis` as columns, roughly decorrelated along the others, and their weights.

    The axes that are `done` are decorrelated already, and are drawn more often near 0, where a core is
    largest. The others give small patches, in the cosine basis.
    """
    others = [other for other in range(tensor.ndim) if other != axis]
    raw = [other for other in others if other not in done]
    runs = dict(zip(raw, rates.sides_within(tuple(tensor.shape[other] for other in raw), _PATCH)))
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


def _needs_no_trial(own: Factor, span: int, fibres: int) -> bool:
    """A basis that drops most of the axis needs no trial, if it is cheap or the fibres share it well."""
    is_cheap = own.rough_bits < 0.02 * fibres * own.rank
    return own.rank <= 0.3 * own.length and (is_cheap or 3 * own.rank < min(fibres, span / 2))


def _choose(tensor: Array, axis: int, done: list[int], demands: Demands, budget: TuckerBudget, bonus: float) -> Factor:
    length, step = tensor.shape[axis], demands.step
    own, span, dropped_bits = learn(tensor, axis, demands)
    if own and (bonus == math.inf or (not dropped_bits and _needs_no_trial(own, span, tensor.size // length))):
        return own
    kinds = [kind for kind in budget.kinds if length >= _SHORTEST.get(kind, 12)]
    candidates = [
        Factor(COSINE, length, span),
        *(Factor(kind, length, length) for kind in kinds),
        *([own] if own else []),
    ]
    if span > _LONGEST_COSINE and not own:
        del candidates[0]
    sample, weights = _patches(tensor, axis, done, max(demands.cells // budget.cells_per_sample // length, _FEWEST))
    costs = [
        rates.cost(each.analyse(sample, 0), step, weights) * _SURCHARGES.get(each.kind, 1) + each.rough_bits
        for each in candidates
    ]
    if own:
        costs[-1] += dropped_bits
        # A learned basis gains more once the remaining axes are learned too, which the patches cannot show.
        hidden = min(tensor.ndim - 1 - len(done), 2) * max(costs[0] - costs[-1], 0)
        costs[-1] -= bonus * min(hidden, _MOST_HIDDEN * costs[-1])
    return candidates[costs.index(min(costs))]


def analyse(
    tensor: Array, step: float, effort: str, workers: int, bonus: float = USUAL_BONUS, droppable: float = 0.0
) -> tuple[list[Factor], Array]:
    """Return a factor for each axis and the core, for a quantiser of about this step. The tensor is overwritten.

    For each axis still to come, a learned basis is credited with `bonus` times its gain over the cosines.
    An infinite bonus takes it without a trial. It may leave out noise whose mean square is up to `droppable`.
    """
    chosen: dict[int, Factor] = {}
    cells, budget = tensor.size, BUDGETS[effort]
    demands = Demands(step, cells, droppable, budget.fibres_per_column, budget.cells_per_pair)
    # A long axis goes last, when the others have left it few fibres.
    for axis in sorted(range(tensor.ndim), key=lambda axis: tensor.shape[axis] ** 2 > cells / 2):
        trivial = Factor(IDENTITY, 1, 1) if tensor.shape[axis] == 1 else None
        chosen[axis] = trivial or _choose(tensor, axis, list(chosen), demands, budget, bonus)
        tensor = chosen[axis].analyse(tensor, axis, workers, spend=True)
    return [chosen[axis] for axis in range(tensor.ndim)], tensor
