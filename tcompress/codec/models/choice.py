"""Which model a field gets."""

import math

from tcompress.codec.models import constant, folded, screening, split
from tcompress.codec.models.base import Encoded, Field
from tcompress.codec.models.predictor import model as predictor
from tcompress.codec.models.tucker import encoder as tucker
from tcompress.codec.models.tucker.factors import LONGEST
from tcompress.codec.settings import Effort, Options
from tcompress.errors import InputError

_SEGMENT = 256
_FEWEST_FOR_TUCKER = 1 << 12


def predicted(field: Field, effort: Effort, workers: int) -> Encoded:
    parts = split.parts_within(field.values.shape, predictor.BUDGETS[effort].block_cells)
    return split.encode(
        field, parts, lambda block, _: constant.encode(block) or predictor.encode(block, effort), workers
    )


def decomposed(field: Field, effort: Effort, workers: int) -> Encoded:
    """Return the Tucker model, of a field cut or folded until its axes are short enough."""
    shape = field.values.shape
    longest = max(shape)
    if longest > LONGEST and field.values.size < 64 * longest:
        return folded.encode(
            field, shape.index(longest), _SEGMENT, lambda each: decomposed(each, effort, workers)
        )
    parts = split.parts_within(shape, field.values.size, LONGEST)
    return split.encode(
        field,
        parts,
        lambda block, share: constant.encode(block) or tucker.encode(block, effort, share),
        workers,
    )


def _automatic(field: Field, effort: Effort, workers: int) -> Encoded:
    if effort == "fast" or field.values.size < _FEWEST_FOR_TUCKER:
        return predicted(field, effort, workers)
    outlook = screening.look(field)
    if outlook.transform_in_boxes > outlook.predictor_in_boxes * (0.75 if field.rms == math.inf else 1.0):
        return predicted(field, effort, workers)
    first = decomposed(field, effort, workers)
    if 8 * len(first.data) < 0.95 * outlook.predictor * field.values.size:
        return first
    return min(first, predicted(field, effort, workers), key=lambda encoded: len(encoded.data))


def encode(field: Field, options: Options, workers: int) -> Encoded:
    """Return the field under the model that `options` names, or the one that suits it best."""
    encoders = {"auto": _automatic, "predict": predicted, "tucker": decomposed}
    if options.method not in encoders:
        raise InputError(f"method {options.method!r} is not available")
    return constant.encode(field) or encoders[options.method](field, options.effort, workers)
