"""A quick look at a few boxes of a field, to tell whether a transform or the predictor will suit it."""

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
_SAMPLES = 1024  # in the boxes, and as many again over the whole field


class Outlook(NamedTuple):
    odds: float  # a transform's bits over the predictor's, in the boxes
    predictor: float  # its bits per value over the whole field, roughly


def _decorrelated(boxes: Array) -> Array:
    """Turn each box to its own principal axes or, where it has too few fibres to tell, to cosines."""
    count, cells = len(boxes), boxes[0].size
    for side in boxes.shape[1:]:
        matrices = boxes.reshape(count, side, -1)
        if cells >= 8 * side * side:
            basis = np.linalg.eigh(matrices @ matrices.transpose(0, 2, 1))[1]
        else:
            basis = factors.fixed(factors.COSINE, side).synthesis
        boxes = matrices.transpose(0, 2, 1) @ basis
    return boxes


def _filled(box: Array) -> Array:
    present = box != ABSENT
    return np.where(present, box - box.sum(where=present, dtype=float) / max(present.sum(), 1), 0)


def look(field: Field) -> Outlook:
    shape, step = sweep.coded_shape(field.values.shape), field.error_scale
    values, count = field.values.reshape(shape), min(max(field.values.size >> 17, 4), 32)
    sides = (min(shape[0], 256),) if len(shape) == 1 else rates.sides_within(shape, _BOX_CELLS)
    if len(shape) == 2 and min(sides) > 22:
        sides = [22, min(shape[1], 186)] if shape[1] >= shape[0] else [min(shape[0], 186), 22]
    corners = linear.spread_cells(tuple(n - side + 1 for n, side in zip(shape, sides)), count)
    boxes = np.stack([_filled(values[tuple(map(slice, corner, corner + sides))]) for corner in corners.T])
    inside = linear.spread_cells(tuple(sides), _SAMPLES) + corners[:, np.arange(_SAMPLES) % count]
    cells = np.concatenate([inside, linear.spread_cells(shape, _SAMPLES)], axis=1)
    order = sweep.fastest(shape, sweep.DIAGONALS)
    misses = linear.fit(field, int(step), order, _TAPS[len(shape) - 1], cells, 2).misses
    there, anywhere = (rates.bits_and_error(part, 1.0)[0] / _SAMPLES for part in np.split(misses, 2))
    transform = rates.bits_and_error(_decorrelated(boxes), step)[0] / boxes.size
    return Outlook((transform + 1e-3) / (there + 1e-3), anywhere * field.values.size / field.count)
