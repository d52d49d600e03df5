"""The models to choose from, each made to take a field of any shape. The rarer ones load only when they are tried."""

import math
from dataclasses import replace

from tcompress.codec.models import balance, constant, folded, interpolation, split
from tcompress.codec.models.base import Encoded, Field
from tcompress.codec.models.predictor import encoder as predictor
from tcompress.codec.models.tucker import encoder as tucker
from tcompress.codec.models.tucker.factors import LONGEST
from tcompress.spec.options import Effort

_SEGMENT = 256  # the length of the pieces into which a long axis is folded
# Interpolation's estimate leaves out the errors of the cells that it starts from, so it is raised by this factor.
_INTERPOLATION_SURCHARGE = 1.4


def interpolated(field: Field, effort: Effort) -> Encoded:
    """Return the field interpolated, at the largest step that keeps its limits."""

    def attempt(step: float) -> Encoded:
        encoded = interpolation.encode(replace(field, step=max(1, int(step))), effort)
        assert encoded  # it gives up only where it is given a size to beat
        return encoded

    return balance.by_step(field, attempt, effort)


def predicted(field: Field, effort: Effort, workers: int, may_interpolate: bool = False) -> Encoded:
    """Return the field in blocks under the predictor. With `may_interpolate`, a block may be interpolated instead."""

    def encode_block(block: Field, _: int) -> Encoded:
        if same := constant.encode(block):
            return same
        most_bits = interpolation.rough_bits(block) * _INTERPOLATION_SURCHARGE if may_interpolate else math.inf
        return predictor.encode(block, effort, most_bits) or interpolated(block, effort)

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


def on_mesh(field: Field, effort: Effort, workers: int) -> Encoded | None:
    """Return the mesh model, or None if the field has no coordinates or too few nodes."""
    if field.coords is None:
        return None
    from tcompress.codec.models.mesh import model

    return model.encode(field, effort, workers) if field.coords[..., 0].size >= model.FEWEST_NODES else None


def train(field: Field, effort: Effort, workers: int) -> Encoded | None:
    """Return the tensor-train model, or None if the field's shape does not allow one."""
    from tcompress.codec.models.train import encoder

    return encoder.encode(field, effort, workers)


def spline(field: Field, effort: Effort, workers: int, insist: bool) -> Encoded | None:
    """Return the functional model. Unless told to `insist`, it gives up on a field that a spline fits badly."""
    from tcompress.codec.models.functional import encoder

    return encoder.encode(field, effort, workers, lambda grid: decomposed(grid, effort, workers), insist)
