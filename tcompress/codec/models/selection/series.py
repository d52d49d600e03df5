"""Blocks of few steps for a long series, so that reading one step decodes little else.

A block's first step cannot be predicted from the step before, and so takes more bits. The more that costs, the more
steps a block gets.
"""

import math
import statistics

from tcompress.codec.models import rates, split
from tcompress.codec.models.base import Field
from tcompress.codec.models.predictor import encoder as predictor

_FEWEST_STEPS = 8
_FEWEST_CELLS = 1 << 20  # a smaller block has too few cells to fit its model on
_MOST_COST = 0.05  # of the bytes, by an estimate that is often half the truth
_TRIALS = 3  # steps on which that cost is estimated
_MANY_STEPS = 256  # in a block; the first of so many costs little, whatever it takes


def parts_within(field: Field, most_cells: int) -> tuple[int, ...]:
    """Return cuts that leave blocks of at most so many cells, and of few steps along the first axis."""
    steps, *others = field.values.shape
    count = min(steps // _FEWEST_STEPS, round(field.values.size / _FEWEST_CELLS))
    if count > 1 and steps < _MANY_STEPS * count:
        count = min(count, int(steps * _MOST_COST / _cost_of_a_cut(field)))
    usual = split.parts_within(field.values.shape, most_cells)
    if count <= usual[0]:
        return usual
    within = split.parts_within((-(-steps // count), *others), most_cells)
    return count * within[0], *within[1:]


def _cost_of_a_cut(field: Field) -> float:
    """Return about how many steps' worth of bits a cut adds."""
    costs = []
    for middle in _FEWEST_STEPS + rates.spread(len(field.values) - 2 * _FEWEST_STEPS, _TRIALS):
        if (alone := field.part((slice(middle, middle + 1),))).count:
            together = field.part((slice(middle - _FEWEST_STEPS, middle + _FEWEST_STEPS),))
            first, usual = (predictor.rough_bits(each, "default") + 1e-3 for each in (alone, together))
            costs.append(first / usual - 1)
    return max(statistics.median(costs), 0.01) if costs else math.inf
