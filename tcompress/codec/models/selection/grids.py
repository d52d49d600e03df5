"""The choice between Tucker, the predictor and the pyramid, for values on a grid.

Trying all three would take more than twice as long, so estimates from samples say which are run, and the smallest
result is kept. A wrong estimate costs bytes or time, never accuracy. A rule belongs here if it saves about 1% of
the bytes for each 10% of time that it adds, or the reverse; `python -m bench.selection` measures both.
"""

import math

import numpy as np

from tcompress.codec.entropy.sweep import MOST_AXES
from tcompress.codec.models import constant, rates, split
from tcompress.codec.models.base import ABSENT, Encoded, Field, smallest
from tcompress.codec.models.predictor import encoder as predictor
from tcompress.codec.models.pyramid import ordering
from tcompress.codec.models.pyramid.ordering import Order
from tcompress.codec.models.pyramid.passes import row_axis
from tcompress.codec.models.selection import fibres, screening
from tcompress.codec.models.selection.candidates import decomposed, predicted, pyramidal
from tcompress.codec.models.selection.screening import Estimate
from tcompress.codec.models.tucker.factors import LONGEST
from tcompress.spec.options import Effort

# Tucker is tried if a transform takes less than this share of the predictor's bits on the samples. The share allows
# for Tucker's corrections: an RMS bound needs none, a bound on every value needs some, and exact values need most.
_RMS_RATIO, _BOUNDED_RATIO, _EXACT_RATIO = 0.95, 0.8, 0.6
# Samples of a signal or an image are too small to show what a transform gains on it. So Tucker is always tried on
# those that the predictor would take fewer bits a value for than this.
_FEW_BITS = 2.0
# The predictor's estimate leaves out its network, so Tucker wins without a contest only below this share of it.
_CLEAR_WIN_RATIO = 0.85
# The pyramid is tried if its quick form, which takes more bytes, takes less than this share of the best size so far.
_PYRAMID_RATIO = 1.4
# It is not tried where Tucker took less than this share of the predictor's estimate.
_ROUT_RATIO = 0.4
# Exact values leave the pyramid no finer step for its coarse grids. Below this many bits a value, it loses.
_FEW_EXACT_BITS = 3.0
# The best effort loosens each limit by this factor, and so tries more models.
_MARGINS = {"default": 1.0, "best": 1.25}

_BOUNDED_FIBRE_RATIO, _RMS_FIBRE_RATIO, _RMS_BOX_RATIO = 0.66, 0.75, 0.8
_DOUBTFUL_RATIO = 1.25
_FEWEST_ROWS = 64
_FEWEST_IF_ROUGH = 1 << 16

# A field is stepped if this share of its cells equal the next one, and this share of its edges end after one cell.
_MOSTLY_FLAT, _SHARP, _STEP_SAMPLES = 0.8, 0.15, 1024

_FEWEST_FOR_TUCKER = 1 << 12  # cells; on fewer, setting Tucker up takes many times as long as predicting
_MOST_COMPONENTS = 4  # a longer axis is taken for one of space or time
_FEWEST_PER_COMPONENT = 40_000  # cells; a smaller slice gets too few taps, and no network
_APART_RATIO = 0.97  # components are coded apart if that is estimated to take less than this share of the bits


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


def _components(field: Field) -> tuple[int, ...] | None:
    """Return cuts along a short axis, such as a vector's components, if its slices take fewer bits apart."""
    shape = field.values.shape
    axis = next((axis for axis, length in enumerate(shape) if 1 < length <= _MOST_COMPONENTS), None)
    if axis is None or len(shape) > MOST_AXES or field.values.size <= _FEWEST_PER_COMPONENT * shape[axis]:
        return None
    parts = tuple(length if each == axis else 1 for each, length in enumerate(shape))
    slices = [field.part(region) for region in split.regions(shape, parts)]
    apart = sum(predictor.rough_bits(each, "default") * each.count for each in slices if each.count)
    return parts if apart < _APART_RATIO * predictor.rough_bits(field, "default") * field.count else None


def _tucker_may_win(field: Field, estimate: Estimate, margin: float) -> bool:
    long_axes = sum(length > _MOST_COMPONENTS for length in field.values.shape)
    if long_axes <= 2 and estimate.predictor_bits < _FEW_BITS * margin:
        return True
    limit = _EXACT_RATIO if field.step == 1 else _RMS_RATIO if field.rms < math.inf else _BOUNDED_RATIO
    return estimate.ratio < limit * margin


def _tucker_or_predicted(field: Field, estimate: Estimate, effort: Effort, workers: int) -> Encoded:
    """Run Tucker if it may win, and the predictor unless Tucker has clearly beaten the predictor's estimate."""
    margin = _MARGINS[effort]
    if not _tucker_may_win(field, estimate, margin):
        return predicted(field, effort, workers)
    # The estimate is a mean over the whole field, so it is no limit for the blocks that a long field is cut into.
    most_bits = estimate.predictor_bits * margin if max(field.values.shape) <= LONGEST else math.inf
    first = decomposed(field, effort, workers, most_bits)
    gave_way_to_predictor = "tucker" not in first.names
    if gave_way_to_predictor or field.bits(first) * margin < _CLEAR_WIN_RATIO * estimate.predictor_bits:
        return first
    return smallest(first, predicted(field, effort, workers))


def _or_pyramidal(best: Encoded, field: Field, estimate: Estimate, effort: Effort, workers: int) -> Encoded:
    """Try the pyramid too. It wins under a bound on every value, where most values take no bits."""
    if field.rms < math.inf or field.step <= 2 or field.bits(best) > _FEW_BITS * _MARGINS[effort]:
        return best
    if field.bits(best) * _MARGINS[effort] < _ROUT_RATIO * estimate.predictor_bits and "tucker" in best.names:
        return best
    if len(pyramidal(field, "fast", workers).data) > _PYRAMID_RATIO * _MARGINS[effort] * len(best.data):
        return best
    return smallest(best, pyramidal(field, effort, workers))


def _transform_may_win(field: Field, order: Order) -> bool:
    cells = field.values.size
    if cells < _FEWEST_IF_ROUGH and not order.is_smooth:
        return False
    ratio = fibres.ratio(field, 24 if cells < 1 << 20 else 48)
    if field.rms == math.inf:
        return ratio < _BOUNDED_FIBRE_RATIO
    return ratio < _RMS_FIBRE_RATIO or screening.estimate(field).ratio < _RMS_BOX_RATIO


def _one_model(field: Field, effort: Effort, workers: int) -> Encoded:
    """Run the model that the samples favour, and another only if the result leaves a doubt."""
    order, best = ordering.of(field), None
    if _transform_may_win(field, order):
        best = decomposed(field, effort, workers, otherwise=pyramidal)
    if not best or ("tucker" in best.names and field.bits(best) > _DOUBTFUL_RATIO * order.mean_bits):
        best = smallest(pyramidal(field, effort, workers, order), best)
    has_few_rows = field.values.size < _FEWEST_ROWS * field.values.shape[row_axis(field.values.shape)]
    if (has_few_rows or _is_stepped(field)) and predictor.rough_bits(field, effort) < field.bits(best):
        best = smallest(best, predicted(field, effort, workers))
    return best


def encode(field: Field, effort: Effort, workers: int) -> Encoded:
    """Return the smallest encoding among the models that the estimates give a chance."""
    if field.values.size < _FEWEST_FOR_TUCKER:
        return predicted(field, effort, workers)
    if effort == "fast":
        is_coarse = field.error_scale < 3 and predictor.rough_bits(field, effort) < _FEW_EXACT_BITS
        return (predicted if is_coarse or _is_stepped(field) else pyramidal)(field, effort, workers)
    if effort == "default" and field.error_scale >= 3:
        return _one_model(field, effort, workers)
    if field.coords is None and (parts := _components(field)):
        return split.encode(
            field, parts, lambda part, share: constant.encode(part) or encode(part, effort, share), workers
        )
    estimate = screening.estimate(field)
    return _or_pyramidal(_tucker_or_predicted(field, estimate, effort, workers), field, estimate, effort, workers)
