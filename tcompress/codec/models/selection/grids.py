"""The choice between Tucker, the predictor and interpolation, for values on a grid."""

import math

from tcompress.codec.entropy.sweep import MOST_AXES
from tcompress.codec.models import constant, interpolation, split
from tcompress.codec.models.base import Encoded, Field, smallest
from tcompress.codec.models.predictor import encoder as predictor
from tcompress.codec.models.selection import screening
from tcompress.codec.models.selection.candidates import SEGMENT, decomposed, predicted
from tcompress.codec.models.selection.limits import SHORT, Limits
from tcompress.codec.models.tucker import encoder as tucker
from tcompress.codec.models.tucker.factors import LONGEST
from tcompress.spec.options import Effort

_INTERPOLATION_BITS = {"default": 0.8, "best": 1.5}  # a value; above it interpolation must look likely to win
_SMALL = 40_000  # cells
_SMOOTH = 1.0  # bits a value, below which a small field is left to the cosines
_FEWEST_FOR_TUCKER = 1 << 12


def _or_interpolated(first: Encoded, field: Field, effort: Effort) -> Encoded:
    """Interpolation gains only under a bound on every value, and not where values must be exact."""
    may_interpolate = field.rms == math.inf and field.step > 2 and (effort == "best" or field.values.size > _SMALL)
    if not may_interpolate:
        return first
    bits, guess = field.bits(first), interpolation.rough_bits(field)
    # At low rates the guess is too uncertain to rule interpolation out, unless it is far off.
    most_bits = 1.1 * bits + 0.05 if bits < _INTERPOLATION_BITS[effort] else 0.8 * bits
    if guess > most_bits:
        return first
    return smallest(first, interpolation.encode(field, effort, len(first.data)))


def _screened(field: Field, effort: Effort, workers: int) -> Encoded:
    """Trust the screening, and run the predictor after Tucker only where the outcome leaves a doubt."""
    limits = Limits(field, screening.estimate(field), effort)
    if not limits.favour_tucker:
        return _or_interpolated(predicted(field, effort, workers, limits.favour_network), field, effort)
    one_block = max(field.values.shape) <= LONGEST
    first = decomposed(field, effort, workers, limits.hopeless_bits if one_block else math.inf)
    gave_up = one_block and "tucker" not in first.names
    best = _or_interpolated(first, field, effort)
    # Where interpolation wins there are sharp features, on which the predictor does better than its guess.
    if gave_up or field.bits(best) * (1 if best is first else 1.7) < limits.winning_bits:
        return best
    return smallest(best, predicted(field, effort, workers))


def _components(field: Field) -> tuple[int, ...] | None:
    """Return cuts along a short axis, such as a vector's components, if its slices are better off apart."""
    shape = field.values.shape
    axis = next((axis for axis, length in enumerate(shape) if 1 < length < SHORT - 1), None)
    if axis is None or len(shape) > MOST_AXES or field.values.size <= _SMALL * shape[axis]:
        return None
    parts = tuple(length if each == axis else 1 for each, length in enumerate(shape))
    slices = [field.part(region) for region in split.regions(shape, parts)]
    apart = sum(predictor.rough_bits(each, "default") * each.count for each in slices if each.count)
    return parts if apart < 0.97 * predictor.rough_bits(field, "default") * field.count else None


def encode(field: Field, effort: Effort, workers: int) -> Encoded:
    if field.values.size < _FEWEST_FOR_TUCKER:
        return predicted(field, effort, workers)
    if effort == "fast":
        return predicted(field, effort, workers, may_interpolate=field.error_scale >= 3)
    if field.coords is None and (parts := _components(field)):
        return split.encode(
            field, parts, lambda part, share: constant.encode(part) or encode(part, effort, share), workers
        )
    shape = field.values.shape
    if effort == "default" and field.values.size <= _SMALL and len(shape) > 1 and max(shape) <= SEGMENT:
        return tucker.encode_hastily(field, _SMOOTH) or predicted(field, effort, workers)
    return _screened(field, effort, workers)
