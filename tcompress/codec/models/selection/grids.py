"""The choice between Tucker, the train, the pyramid and the predictor, for values on a grid.

Trying them all would take several times as long, so estimates from samples say which are run, and the smallest
result is kept. A wrong estimate costs bytes or time, never accuracy. A rule belongs here if it saves about 1% of
the bytes for each 10% of time that it adds, or the reverse; `python -m bench.selection` measures both.
"""

import math
from functools import partial

import numpy as np

from tcompress.codec.models import folded, rates
from tcompress.codec.models.base import ABSENT, Encoded, Field, smallest
from tcompress.codec.models.periods import period_of
from tcompress.codec.models.predictor import encoder as predictor
from tcompress.codec.models.pyramid import ordering
from tcompress.codec.models.pyramid.ordering import Order
from tcompress.codec.models.pyramid.passes import row_axis
from tcompress.codec.models.selection import contest, fibres, screening, trains
from tcompress.codec.models.selection.candidates import decomposed, predicted, pyramidal
from tcompress.spec.options import Effort

_FEWEST_CELLS = 1 << 12  # on fewer, only the predictor earns what it stores
# Exact values leave the pyramid no finer step for its coarse grids. Below this many bits a value, it loses.
_FEW_EXACT_BITS = 3.0
# A field is stepped if this share of its cells equal the next one, and this share of its edges end after one cell.
_MOSTLY_FLAT, _SHARP, _STEP_SAMPLES = 0.8, 0.15, 1024
_SCATTERED = 0.2  # the ends of holes, for each cell that has a value. With more, samples tell little
_FEWEST_ROWS = 64  # with fewer, most of a cell's likeness is to its own row, of which the pyramid sees little
_LORENZO_RATIO = 0.7  # of the bits so far; that estimate is too low by about this much

# Tucker is run if the ratio on fibres is below these. An RMS bound needs no corrections, so it asks for less,
# and a gain in small boxes is then enough too.
_BOUNDED_FIBRE_RATIO, _RMS_FIBRE_RATIO, _RMS_BOX_RATIO = 0.66, 0.75, 0.8
# With next to no bits to compare, the ratio on fibres is drawn towards 1, and plain interpolation promises too few.
_SPARSE_BITS, _SPARSE_FIBRE_RATIO, _UNSEEN_BITS = 0.1, 0.9, 0.02
# Short taps cannot follow a smooth field to many digits, so there a large gain in the boxes counts under any bound.
_PRECISE_BITS, _BOUNDED_BOX_RATIO, _FEWEST_FOR_BOXES = 1.5, 0.4, 1 << 19
_FEWEST_IF_ROUGH = 1 << 16  # cells; sampling the fibres of fewer takes as long as the pyramid
_DOUBTFUL_RATIO = 1.25  # to plain interpolation's bits, above which the pyramid may yet beat Tucker
_HOPELESS_RATIO, _FEWEST_BITS = 1.5, 0.5  # Tucker gives up where its estimate passes this ratio by so many bits
_MOST_BITS_FOR_TRAINS = 2.5  # a value, under plain interpolation; a field that takes more has too much detail


def _has_scattered_holes(field: Field) -> bool:
    if not field.holes:
        return False
    flat, every = field.values.reshape(-1), rates.stride(field.values.size, _STEP_SAMPLES)
    present, has_next = flat[:-1:every] != ABSENT, flat[1::every] != ABSENT
    return bool(np.count_nonzero(present != has_next) > _SCATTERED * np.count_nonzero(present))


def _is_stepped(field: Field) -> bool:
    """Tell whether the field is mostly flat, with sharp edges. A pyramid pays for an edge in every pass."""
    flat = field.values.reshape(-1)
    every = rates.stride(flat.size, _STEP_SAMPLES)
    first, second, third = flat[:-2:every], flat[1:-1:every], flat[2::every]
    is_flat = first == second
    if np.count_nonzero(is_flat) < _MOSTLY_FLAT * first.size:
        return False
    present = np.minimum(first, second) != ABSENT
    edges = present & (np.abs(first - second) > field.error_scale)
    sharp, flats = np.count_nonzero(edges & (second == third)), np.count_nonzero(is_flat & present)
    return bool(flats >= _MOSTLY_FLAT * np.count_nonzero(present) and sharp > _SHARP * np.count_nonzero(edges))


def _tucker_is_likely(field: Field, order: Order) -> bool:
    if field.values.size < _FEWEST_IF_ROUGH and not order.is_smooth:
        return False
    if order.looks_like_noise and screening.has_hidden_rank(field):
        return True
    if field.rms < math.inf:
        return fibres.ratio(field) < _RMS_FIBRE_RATIO or screening.estimate(field).ratio < _RMS_BOX_RATIO
    if fibres.ratio(field) < (_SPARSE_FIBRE_RATIO if order.mean_bits < _SPARSE_BITS else _BOUNDED_FIBRE_RATIO):
        return True
    is_precise = order.is_smooth and order.mean_bits > _PRECISE_BITS and field.values.size >= _FEWEST_FOR_BOXES
    return is_precise and screening.estimate(field).ratio < _BOUNDED_BOX_RATIO


def _predictor_is_likely(field: Field, bits: float) -> bool:
    """Tell whether the predictor looks set to take fewer bits a value than these."""
    if screening.lorenzo_bits(field) < _LORENZO_RATIO * bits:
        return True
    has_few_rows = field.values.size < _FEWEST_ROWS * field.values.shape[row_axis(field.values.shape)]
    return (has_few_rows or _is_stepped(field)) and predictor.rough_bits(field, "default") < bits


def _decomposition(field: Field, order: Order, workers: int) -> Encoded | None:
    """Return the better of a train and Tucker, if either is likely to win."""
    is_likely = _tucker_is_likely(field, order)
    may_chain = trains.has_many_axes(field) and (is_likely or order.mean_bits < _MOST_BITS_FOR_TRAINS)
    train = trains.on_many_axes(field, "default", workers) if may_chain else None
    if not is_likely:
        return train
    most_bits = _HOPELESS_RATIO * order.mean_bits + _FEWEST_BITS
    tucker = partial(decomposed, effort="default", workers=workers, most_bits=most_bits, otherwise=pyramidal)
    # An axis that repeats has a low rank, so only a field that suits Tucker is searched for one.
    period = period_of(field, "default")
    return smallest(folded.encode(field, *period, tucker) if period else tucker(field), train)


def _likeliest(field: Field, workers: int) -> Encoded:
    """Run the model that the samples favour, and another only if the result leaves a doubt."""
    order = ordering.of(field)
    best = _decomposition(field, order, workers)
    doubtful_bits = _DOUBTFUL_RATIO * order.mean_bits + _UNSEEN_BITS
    if not best or ({"tucker", "tt"} & {*best.names} and field.bits(best) > doubtful_bits):
        best = smallest(pyramidal(field, "default", workers, order), best)
    if _predictor_is_likely(field, field.bits(best)):
        best = smallest(best, predicted(field, "default", workers))
    return best


def encode(field: Field, effort: Effort, workers: int) -> Encoded:
    """Return the smallest encoding among the models that the estimates give a chance."""
    if field.values.size < _FEWEST_CELLS:
        return predicted(field, effort, workers)
    if effort == "fast":
        is_coarse = field.is_nearly_exact and predictor.rough_bits(field, effort) < _FEW_EXACT_BITS
        return (predicted if is_coarse or _is_stepped(field) else pyramidal)(field, effort, workers)
    if effort == "default" and not field.is_nearly_exact and not _has_scattered_holes(field):
        return _likeliest(field, workers)
    best = contest.encode(field, effort, workers)
    if (effort == "best" or "tucker" in best.names) and (period := period_of(field, effort)):
        best = smallest(best, folded.encode(field, *period, partial(contest.encode, effort=effort, workers=workers)))
        best = smallest(best, trains.train(field, effort, workers, period=period) if "tucker" in best.names else None)
    return best
