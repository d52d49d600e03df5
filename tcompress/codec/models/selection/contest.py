"""A contest among all the models that may win on a grid: for the best effort, exact values and scattered holes."""

import math

from tcompress.codec.entropy.sweep import MOST_AXES
from tcompress.codec.models import constant, split
from tcompress.codec.models.base import Encoded, Field, smallest
from tcompress.codec.models.predictor import encoder as predictor
from tcompress.codec.models.selection import screening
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
# The pyramid is not tried where Tucker took less than this share of the predictor's estimate.
_ROUT_RATIO = 0.3
# Networks take off up to these shares of a pyramid's bytes: below one bit a value, and above.
_LOW_RATE_SAVING, _HIGH_RATE_SAVING = 0.22, 0.07
# The best effort loosens each limit by this factor, and so tries more models.
_MARGINS = {"default": 1.0, "best": 1.25}

_MOST_COMPONENTS = 4  # a longer axis is taken for one of space or time
_FEWEST_PER_COMPONENT = 40_000  # cells; a smaller slice gets too few taps, and no network
_APART_RATIO = 0.97  # components are coded apart if that is estimated to take less than this share of the bits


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
    """Try the pyramid too, and with its networks if those could make it the smallest."""
    is_routed = field.bits(best) < _ROUT_RATIO * estimate.predictor_bits and "tucker" in best.names
    if field.is_nearly_exact or is_routed:
        return best
    plain = pyramidal(field, "default", workers)
    saving = _LOW_RATE_SAVING if field.bits(plain) < 1 else _HIGH_RATE_SAVING
    may_win = effort == "best" and (1 - saving) * len(plain.data) < len(best.data)
    return smallest(best, plain, pyramidal(field, effort, workers) if may_win else None)


def encode(field: Field, effort: Effort, workers: int) -> Encoded:
    """Return the smallest encoding among the models that the estimates give a chance."""
    if field.coords is None and (parts := _components(field)):
        return split.encode(
            field, parts, lambda part, share: constant.encode(part) or encode(part, effort, share), workers
        )
    estimate = screening.estimate(field)
    return _or_pyramidal(_tucker_or_predicted(field, estimate, effort, workers), field, estimate, effort, workers)
