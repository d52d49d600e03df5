"""The models to choose from, each made to take a field of any shape. The rarer ones load only when they are tried."""

import math
from collections.abc import Callable

from tcompress.codec.models import constant, folded, split
from tcompress.codec.models.base import Encoded, Field
from tcompress.codec.models.predictor import encoder as predictor
from tcompress.codec.models.pyramid import encoder as pyramid
from tcompress.codec.models.pyramid.ordering import Order
from tcompress.codec.models.selection import series
from tcompress.codec.models.tucker import encoder as tucker
from tcompress.codec.models.tucker.factors import LONGEST
from tcompress.spec.options import Effort

Model = Callable[[Field, Effort, int], Encoded]
_SEGMENT = 256  # the length of the pieces into which a long axis is folded
_PYRAMID_CELLS = 1 << 22  # in a block, which is the least that a read decodes


def _in_blocks(field: Field, most_cells: int, encode: Callable[[Field], Encoded], workers: int) -> Encoded:
    if field.values.size <= most_cells and not field.series:
        return constant.encode(field) or encode(field)
    shape = field.values.shape
    parts = series.parts_within(field, most_cells) if field.series else split.parts_within(shape, most_cells)
    return split.encode(field, parts, lambda block, _: constant.encode(block) or encode(block), workers)


def pyramidal(field: Field, effort: Effort, workers: int, order: Order | None = None) -> Encoded:
    """Return the field in blocks under the pyramid. `order` is that of the whole field, if it is known."""
    return _in_blocks(
        field, _PYRAMID_CELLS, lambda block: pyramid.encode(block, effort, order if block is field else None), workers
    )


def predicted(field: Field, effort: Effort, workers: int) -> Encoded:
    """Return the field in blocks under the predictor."""
    return _in_blocks(
        field, predictor.BUDGETS[effort].block_cells, lambda block: predictor.encode(block, effort), workers
    )


def decomposed(
    field: Field, effort: Effort, workers: int, most_bits: float = math.inf, otherwise: Model = predicted
) -> Encoded:
    """Return the Tucker model, of a field cut or folded until its axes are short enough.

    A block for which it fails, or looks set to take more than `most_bits` a value, gets the other model.
    """
    shape = field.values.shape
    longest = max(shape)
    if longest > LONGEST and field.values.size < 64 * longest:
        return folded.encode(
            field, shape.index(longest), _SEGMENT, lambda each: decomposed(each, effort, workers, most_bits, otherwise)
        )

    def encode_block(block: Field, share: int) -> Encoded:
        return (
            constant.encode(block) or tucker.encode(block, effort, share, most_bits) or otherwise(block, effort, share)
        )

    return split.encode(field, split.parts_within(shape, field.values.size, LONGEST), encode_block, workers)


def on_mesh(field: Field, effort: Effort, workers: int) -> Encoded | None:
    """Return the mesh model, or None if the field has no coordinates or too few nodes."""
    if field.coords is None:
        return None
    from tcompress.codec.models.mesh import model

    return model.encode(field, effort, workers) if field.coords[..., 0].size >= model.FEWEST_NODES else None


def spline(field: Field, effort: Effort, workers: int, insist: bool) -> Encoded | None:
    """Return the functional model. Unless told to `insist`, it gives up on a field that a spline fits badly."""
    from tcompress.codec.models.functional import encoder

    return encoder.encode(field, effort, workers, lambda grid: decomposed(grid, effort, workers), insist)
