"""A contest among all the models that may win on a grid: for the best effort, exact values and scattered holes."""

import math

from tcompress.codec.entropy.sweep import MOST_AXES
from tcompress.codec.models import constant, split
from tcompress.codec.models.base import Encoded, Field, smallest
from tcompress.codec.models.predictor import encoder as predictor
from tcompress.codec.models.selection import fibres, screening, trains
from tcompress.codec.models.selection.candidates import decomposed, predicted, pyramidal
from tcompress.codec.models.selection.screening import Estimate
from tcompress.codec.models.tucker import encoder as tucker
from tcompress.codec.models.tucker.factors import LONGEST
from tcompress.spec.options import Effort

# Tucker is tried if a transform takes less than this share of the predictor's bits on the samples. The share allows
# for Tucker's corrections: an RMS bound needs none, a bound on every value needs some, and exact values need most.
_RMS_RATIO, _BOUNDED_RATIO, _EXACT_RATIO = 0.95, 0.8, 0.6
# Samples of a signal or an image are too small to show what a transform gains on it. So Tucker is always tried on
# those that the predictor would take fewer bits a value for than this.
_FEW_BITS = 2.0
# Under a bound on every value the pyramid is Tucker's real rival, so a large field is judged on its fibres instead.
_MANY_CELLS, _FIBRE_RATIO = 1 << 19, 0.8
# The predictor's estimate leaves out its network, so Tucker wins without a contest only below this share of it.
_CLEAR_WIN_RATIO = 0.85
# The predictor is not run if the pyramid took less than this share of its estimate.
_ROUT_RATIO = 0.5
# Where Tucker's ratio in the boxes and that on fibres are both below this, the pyramid is not run.
_SURE_RATIO = 0.55
# Networks take off up to this share of a pyramid's bytes. With more bits a value, they help the predictor more.
_NETWORK_SAVING, _MOST_BITS_FOR_NETWORKS = 0.2, 1.65
_MOST_BITS_FOR_TRAINS = 2.0  # a value; a field that takes more has too much detail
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
    is_large = field.values.size > _MANY_CELLS and field.values.ndim > 1
    if is_large and field.rms == math.inf and not field.is_nearly_exact:
        return fibres.ratio(field) < _FIBRE_RATIO or estimate.ratio == screening.LOW_RANK_RATIO
    long_axes = sum(length > _MOST_COMPONENTS for length in field.values.shape)
    if long_axes <= 2 and estimate.predictor_bits < _FEW_BITS * margin:
        return True
    limit = _EXACT_RATIO if field.step == 1 else _RMS_RATIO if field.rms < math.inf else _BOUNDED_RATIO
    return estimate.ratio < limit * margin


def _tucker(field: Field, estimate: Estimate, effort: Effort, workers: int, rival: Encoded | None) -> Encoded | None:
    """Run Tucker if it may win. It gives up where it looks set to lose to the predictor, or to a rival."""
    margin = _MARGINS[effort]
    if not _tucker_may_win(field, estimate, margin):
        return None
    if max(field.values.shape) > LONGEST:  # the estimate is a mean, and so no limit for the blocks of a long field
        return decomposed(field, effort, workers)
    most_bits = min(estimate.predictor_bits * margin, field.bits(rival) if rival else math.inf)
    return tucker.encode(field, effort, workers, most_bits)


def _contest(field: Field, effort: Effort, workers: int) -> Encoded:
    estimate, margin = screening.estimate(field), _MARGINS[effort]
    is_sure = estimate.ratio < _SURE_RATIO and fibres.ratio(field) < _SURE_RATIO
    plain = None if field.is_nearly_exact or is_sure else pyramidal(field, "default", workers)
    transformed = _tucker(field, estimate, effort, workers, plain)
    # A block of a long field that Tucker gave up on has had the predictor already.
    is_predicted = transformed and "tucker" not in transformed.names
    is_clear = transformed and field.bits(transformed) * margin < _CLEAR_WIN_RATIO * estimate.predictor_bits
    is_routed = plain and field.bits(plain) < _ROUT_RATIO * estimate.predictor_bits
    last = None if is_predicted or is_clear or is_routed else predicted(field, effort, workers)
    best = smallest(*filter(None, (transformed, last, plain)))
    if plain and effort == "best":
        saving = _NETWORK_SAVING if field.bits(plain) < _MOST_BITS_FOR_NETWORKS else 0.0
        if (1 - saving) * len(plain.data) <= len(best.data):
            best = smallest(best, pyramidal(field, effort, workers))
    if trains.has_many_axes(field) and field.bits(best) < _MOST_BITS_FOR_TRAINS * margin:
        best = smallest(best, trains.on_many_axes(field, effort, workers))
    return best


def encode(field: Field, effort: Effort, workers: int) -> Encoded:
    """Return the smallest encoding among the models that the estimates give a chance."""
    if field.coords is None and (parts := _components(field)):
        return split.encode(
            field, parts, lambda part, share: constant.encode(part) or encode(part, effort, share), workers
        )
    return _contest(field, effort, workers)
