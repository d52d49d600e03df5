"""Small boxes cut from a field, as a sample of what a transform would make of it."""

from collections.abc import Callable

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.entropy import sweep
from tcompress.codec.models import rates
from tcompress.codec.models.predictor import linear
from tcompress.codec.models.tucker import factors

_BOX_CELLS = 4096


def decorrelated(stack: Array) -> Array:
    """Transform each box to its own principal axes, or to cosines where it has too few fibres to find those."""
    count, cells = len(stack), stack[0].size
    for side in stack.shape[1:]:
        matrices = stack.reshape(count, side, -1)
        if cells >= 8 * side * side:
            basis = np.linalg.eigh(matrices @ matrices.transpose(0, 2, 1))[1]
        else:
            basis = factors.fixed(factors.COSINE, side).synthesis
        stack = matrices.transpose(0, 2, 1) @ basis
    return stack


def sample(values: Array, is_present: Callable[[Array], Array]) -> tuple[Array, Array]:
    """Return a stack of spread-out boxes, each less its mean and with 0 in its holes, and their corners."""
    shape = sweep.coded_shape(values.shape)
    values, count = values.reshape(shape), min(max(values.size >> 18, 4), 32)
    sides = [min(shape[0], 256)] if len(shape) == 1 else rates.sides_within(shape, _BOX_CELLS)
    if len(shape) == 2 and min(sides) > 22:
        sides = [22, min(shape[1], 186)] if shape[1] >= shape[0] else [min(shape[0], 186), 22]
    places = tuple(length - side + 1 for length, side in zip(shape, sides))
    corners = linear.spread_cells(places, count * (8 if len(shape) == 1 else 1))
    stack = np.stack([values[tuple(map(slice, corner, corner + sides))].ravel() for corner in corners.T])
    present = is_present(stack)
    floats = np.where(present, stack, 0.0)
    means = floats.sum(axis=1, keepdims=True, dtype=float) / np.maximum(present.sum(axis=1, keepdims=True), 1)
    return ((floats - means) * present).reshape(-1, *sides), corners
