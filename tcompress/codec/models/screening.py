"""A quick look at a few boxes of a field, to tell whether a transform or the predictor will suit it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tcompress.codec.entropy import sweep
from tcompress.codec.models import rates
from tcompress.codec.models.base import ABSENT, Field
from tcompress.codec.models.predictor import linear
from tcompress.codec.models.tucker import factors
from tcompress.codec.settings import Array

_BOX_CELLS = 4096
_TAPS = (8, 12, 14, 14)


class Outlook(NamedTuple):
    odds: float  # a transform's bits over the predictor's, in the boxes
    predictor: float  # its bits per value over the whole field, roughly


def decorrelated(stack: Array) -> Array:
    """Turn each box to its own principal axes or, where it has too few fibres to tell, to cosines."""
    count, cells = len(stack), stack[0].size
    for side in stack.shape[1:]:
        matrices = stack.reshape(count, side, -1)
        if cells >= 8 * side * side:
            basis = np.linalg.eigh(matrices @ matrices.transpose(0, 2, 1))[1]
        else:
            basis = factors.fixed(factors.COSINE, side).synthesis
        stack = matrices.transpose(0, 2, 1) @ basis
    return stack


def boxes(values: Array, is_present: Callable[[Array], Array]) -> tuple[Array, Array]:
    """Return a stack of spread-out boxes, each less its mean and with 0 in its holes, and their corners."""
    shape = sweep.coded_shape(values.shape)
    values, count = values.reshape(shape), min(max(values.size >> 18, 4), 32)
    sides = [min(shape[0], 256)] if len(shape) == 1 else rates.sides_within(shape, _BOX_CELLS)
    if len(shape) == 2 and min(sides) > 22:
        sides = [22, min(shape[1], 186)] if shape[1] >= shape[0] else [min(shape[0], 186), 22]
    corners = linear.spread_cells(
        tuple(n - side + 1 for n, side in zip(shape, sides)), count * (8 if len(shape) == 1 else 1)
    )
    stack = np.stack([values[tuple(map(slice, corner, corner + sides))] for corner in corners.T]).reshape(
        corners.shape[1], -1
    )
    present = is_present(stack)
    floats = np.where(present, stack, 0.0)
    means = floats.sum(axis=1, keepdims=True, dtype=float) / np.maximum(present.sum(axis=1, keepdims=True), 1)
    return ((floats - means) * present).reshape(-1, *sides), corners


def look(field: Field) -> Outlook:
    shape, step = sweep.coded_shape(field.values.shape), field.error_scale
    stack, corners = boxes(field.values, lambda values: values != ABSENT)
    # So many in the boxes, and as many again over the whole field.
    samples = 768 if field.values.size < 1 << 21 else 2048
    if field.fractions is not None:
        stack += boxes(field.fractions, np.isfinite)[0]
    inside = linear.spread_cells(stack.shape[1:], samples) + corners[:, np.arange(samples) % len(stack)]
    cells = np.concatenate([inside, linear.spread_cells(shape, samples)], axis=1)
    misses = linear.fit(field, int(step), sweep.fastest(shape, sweep.DIAGONALS), _TAPS[len(shape) - 1], cells, 2).misses
    there, anywhere = (rates.bits_and_error(part, 1.0)[0] / samples for part in misses.reshape(2, -1))
    transform = rates.bits_and_error(decorrelated(stack), step)[0] / stack.size
    return Outlook((transform + 1e-3) / (there + 1e-3), anywhere * field.values.size / field.count)
