"""Which model a field gets."""

import math
from dataclasses import replace
from functools import partial

from tcompress.codec.entropy.sweep import MOST_AXES
from tcompress.codec.models import balance, constant, families, folded, interpolation, screening, split
from tcompress.codec.models.base import Encoded, Field, smallest
from tcompress.codec.models.odds import SHORT, Odds
from tcompress.codec.models.predictor import encoder as predictor
from tcompress.codec.models.tucker import encoder as tucker
from tcompress.codec.models.tucker.factors import LONGEST
from tcompress.codec.settings import Effort, Options

_SEGMENT = 256
_INTERPOLATION_BITS = {"default": 0.8, "best": 1.5}  # a value; above it interpolation must look likely to win
_INTERPOLATION_SURCHARGE = 1.4  # on its estimate, which leaves out the errors of the cells that it starts from
_SMALL = 40_000  # cells
_SMOOTH = 1.0  # bits a value, below which a small field is left to the cosines
_FEWEST_FOR_TUCKER = 1 << 12


def _interpolated(field: Field, effort: Effort) -> Encoded:
    def attempt(step: float) -> Encoded:
        encoded = interpolation.encode(replace(field, step=max(1, int(step))), effort)
        assert encoded  # it gives up only where it is given a size to beat
        return encoded

    return balance.by_step(field, attempt, effort)


def predicted(
    field: Field, effort: Effort, workers: int, refine: bool = True, may_interpolate: bool = False
) -> Encoded:
    """Return the predictor's blocks or, where that is allowed and samples favour it, interpolated ones."""

    def encode_block(block: Field, _: int) -> Encoded:
        if same := constant.encode(block):
            return same
        most_bits = interpolation.rough_bits(block) * _INTERPOLATION_SURCHARGE if may_interpolate else math.inf
        return predictor.encode(block, effort, refine, most_bits) or _interpolated(block, effort)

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
    odds = Odds(field, screening.look(field), effort)
    if not odds.favour_tucker:
        return _or_interpolated(predicted(field, effort, workers, odds.favour_network), field, effort)
    one_block = max(field.values.shape) <= LONGEST
    first = decomposed(field, effort, workers, odds.hopeless_bits if one_block else math.inf)
    gave_up = one_block and "tucker" not in first.names
    best = _or_interpolated(first, field, effort)
    # Where interpolation wins there are sharp features, on which the predictor does better than its guess.
    if gave_up or field.bits(best) * (1 if best is first else 1.7) < odds.winning_bits:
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


def _automatic(field: Field, effort: Effort, workers: int) -> Encoded:
    if field.values.size < _FEWEST_FOR_TUCKER:
        return predicted(field, effort, workers)
    if effort == "fast":
        return predicted(field, effort, workers, may_interpolate=field.error_scale >= 3)
    if field.coords is None and (parts := _components(field)):
        return split.encode(
            field, parts, lambda part, share: constant.encode(part) or _automatic(part, effort, share), workers
        )
    shape = field.values.shape
    if effort == "default" and field.values.size <= _SMALL and len(shape) > 1 and max(shape) <= _SEGMENT:
        return tucker.encode_hastily(field, _SMOOTH) or predicted(field, effort, workers)
    return _screened(field, effort, workers)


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
