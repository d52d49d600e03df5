"""Which model a field gets."""

import math
from dataclasses import replace
from functools import partial

from tcompress.codec.entropy.sweep import MOST_AXES, coded_shape
from tcompress.codec.models import balance, constant, families, folded, interpolation, screening, split
from tcompress.codec.models.base import Encoded, Field
from tcompress.codec.models.predictor import encoder as predictor
from tcompress.codec.models.tucker import encoder as tucker
from tcompress.codec.models.tucker.factors import LONGEST
from tcompress.codec.settings import Effort, Options

_SEGMENT = 256
# Tucker's bits over the guess at the predictor's. Its own estimate may be so high, below and above a bit a value:
_GIVE_UP = {"default": (1.3, 0.78), "best": (1.35, 1.35)}
_SURE = {"default": 0.8, "best": 0.6}  # and below this, its outcome stands
_SHORT = 6  # an axis below this length hardly counts
_INTERPOLATION_BITS = {"default": 0.8, "best": 1.5}  # a value; above it interpolation is not tried
_SMALL = 40_000  # cells
_SMOOTH = 1.0  # bits a value, below which a small field is left to the cosines
_FAST_SMOOTH = 0.6  # and below which the fast effort interpolates
_FEWEST_FOR_TUCKER = 1 << 12


def _interpolated(field: Field, effort: Effort) -> Encoded:
    def attempt(step: float) -> Encoded:
        encoded = interpolation.encode(replace(field, step=max(1, int(step))), effort)
        assert encoded  # it gives up only where it is given a size to beat
        return encoded

    return balance.by_step(field, attempt, effort)


def predicted(field: Field, effort: Effort, workers: int, refine: bool = True, least_bits: float = 0.0) -> Encoded:
    """Return the predictor's blocks. Its own rounding keeps it from very low rates, so a block that looks set
    to take under `least_bits` a value is interpolated.
    """

    def encode_block(block: Field, _: int) -> Encoded:
        return (
            constant.encode(block)
            or predictor.encode(block, effort, refine, least_bits)
            or _interpolated(block, effort)
        )

    parts = split.parts_within(field.values.shape, predictor.BUDGETS[effort].block_cells)
    return split.encode(field, parts, encode_block, workers)


def decomposed(field: Field, effort: Effort, workers: int, most_bits: float = math.inf) -> Encoded:
    """Return the Tucker model, of a field cut or folded until its axes are short enough.

    A block for which it fails, or looks set to take more than `most_bits` a value, gets the predictor.
    """
    shape = field.values.shape
    longest = max(shape)
    if longest > LONGEST and field.values.size < 64 * longest:
        return folded.encode(
            field, shape.index(longest), _SEGMENT, lambda each: decomposed(each, effort, workers, most_bits)
        )

    def encode_block(block: Field, share: int) -> Encoded:
        return (
            constant.encode(block) or tucker.encode(block, effort, share, most_bits) or predicted(block, effort, share)
        )

    return split.encode(field, split.parts_within(shape, field.values.size, LONGEST), encode_block, workers)


def _size(encoded: Encoded) -> int:
    return len(encoded.data)


def _is_promising(field: Field, outlook: screening.Outlook, effort: Effort) -> bool:
    """Tell whether Tucker may win. The limits on the odds were found on a range of fields."""
    # With few axes the predictor has few neighbours to average its rounding over, and boxes tell little.
    axes = sum(length >= _SHORT for length in field.values.shape)
    if axes <= 2 and outlook.predictor < (2 if axes == 1 or outlook.odds < 1.1 else 0.4):
        return True
    # Boxes that hold next to nothing have missed whatever the field holds.
    if outlook.predictor < 0.05:
        return True
    # Keeping every single value in bounds costs a transform about a third more, or more again if they must
    # be exact, and the predictor nothing.
    limit = 0.68 if field.step == 1 else 0.75 if field.rms == math.inf else 1.0
    return outlook.odds < limit + (0.12 if effort == "best" else 0.0)


def _is_worth_refining(field: Field, outlook: screening.Outlook) -> bool:
    """Where a transform finds nothing that the linear prediction missed, the network finds little either."""
    return (
        field.warped
        or outlook.odds < (1.0 if len(coded_shape(field.values.shape)) <= 2 else 0.92)
        or outlook.predictor < 0.75
    )


def _screened(field: Field, effort: Effort, workers: int) -> Encoded:
    """Trust the screening, and run the predictor after Tucker only where the outcome leaves a doubt."""
    outlook = screening.look(field)
    if not _is_promising(field, outlook, effort):
        return predicted(field, effort, workers, effort == "best" or _is_worth_refining(field, outlook))
    one_block = max(field.values.shape) <= LONGEST
    most_bits = _GIVE_UP[effort][outlook.predictor > 1 and field.rms == math.inf] * outlook.predictor
    first = decomposed(field, effort, workers, most_bits if one_block else math.inf)
    gave_up = one_block and "tucker" not in first.names
    # The guess takes the size of each miss as known, which flatters the predictor most where misses are few.
    likely = outlook.predictor + 0.2 * min(outlook.predictor, 1) ** 0.5
    if gave_up or 8 * _size(first) < _SURE[effort] * likely * field.count:
        return first
    return min(first, predicted(field, effort, workers), key=_size)


def _transformed_or_predicted(field: Field, effort: Effort, workers: int) -> Encoded:
    shape = field.values.shape
    if effort == "default" and field.values.size <= _SMALL and len(shape) > 1 and max(shape) <= _SEGMENT:
        return tucker.encode_hastily(field, _SMOOTH) or predicted(field, effort, workers)
    return _screened(field, effort, workers)


def _components(field: Field) -> tuple[int, ...] | None:
    """Return cuts along a short axis, such as a vector's components, if its slices are better off apart."""
    shape = field.values.shape
    axis = next((axis for axis, length in enumerate(shape) if 1 < length < _SHORT - 1), None)
    if axis is None or len(shape) > MOST_AXES or field.values.size <= _SMALL * shape[axis]:
        return None
    parts = tuple(length if each == axis else 1 for each, length in enumerate(shape))
    slices = [field.part(region) for region in split.regions(shape, parts)]
    apart = sum(predictor.rough_bits(each, "default") * each.count for each in slices if each.count)
    return parts if apart < 0.97 * predictor.rough_bits(field, "default") * field.count else None


def _automatic(field: Field, effort: Effort, workers: int) -> Encoded:
    if field.values.size < _FEWEST_FOR_TUCKER:
        return predicted(field, effort, workers)
    if effort == "fast":
        return predicted(field, effort, workers, least_bits=_FAST_SMOOTH if field.error_scale >= 3 else 0.0)
    if field.coords is None and (parts := _components(field)):
        return split.encode(
            field, parts, lambda part, share: constant.encode(part) or _automatic(part, effort, share), workers
        )
    first = _transformed_or_predicted(field, effort, workers)
    # Interpolation gains only under a bound on every value, and not where values must be exact.
    may_interpolate = field.rms == math.inf and field.step > 2 and (effort == "best" or field.values.size > _SMALL)
    if not may_interpolate or 8 * _size(first) > _INTERPOLATION_BITS[effort] * field.count:
        return first
    return min(filter(None, (first, interpolation.encode(field, effort, _size(first)))), key=_size)


def encode(field: Field, options: Options, workers: int) -> Encoded:
    """Return the field under the model that `options` names, or the one that suits it best."""
    encoders: dict[str, families.Encoder] = {
        "auto": partial(families.automatic, _automatic, decomposed),
        "predict": partial(families.predicted, predicted),
        "tucker": decomposed,
        "tt": partial(families.train, decomposed),
        "functional": partial(families.functional, decomposed),
    }
    return constant.encode(field) or encoders[options.method](field, options.effort, workers)
