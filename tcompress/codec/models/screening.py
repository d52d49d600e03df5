"""A quick look at a few boxes of a field, to tell whether a transform or the predictor will suit it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tcompress.codec.entropy import sweep
from tcompress.codec.models import rates
from tcompress.codec.models.base import ABSENT, Field
from tcompress.codec.models.predictor import linear
from tcompress.codec.models.tucker import factors
from tcompress.codec.settings import Array
from tcompress.tensors.tucker import around

_BOX_CELLS = 4096
_PROBED_RANK, _LOW_RANK_ODDS = 128, 0.5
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
    places = tuple(length - side + 1 for length, side in zip(shape, sides))
    corners = linear.spread_cells(places, count * (8 if len(shape) == 1 else 1))
    stack = np.stack([values[tuple(map(slice, corner, corner + sides))].ravel() for corner in corners.T])
    present = is_present(stack)
    floats = np.where(present, stack, 0.0)
    means = floats.sum(axis=1, keepdims=True, dtype=float) / np.maximum(present.sum(axis=1, keepdims=True), 1)
    return ((floats - means) * present).reshape(-1, *sides), corners


def _hidden_saving(values: Array, step: float) -> float:
    """Return the bits a value that a low rank of the longest axis saves, on a spread-out sample of its unfolding."""
    length = max(values.shape)
    stack = around(values, values.shape.index(length))
    count = min(values.size // length, 2 * _PROBED_RANK)
    outer, inner = np.divmod(rates.spread(values.size // length, count), stack.shape[2])
    sample = stack[outer, rates.spread(length, min(length, _PROBED_RANK))[:, None], inner]
    sample = np.where(sample == ABSENT, 0, sample - np.median(sample[0])) / step
    gram = sample @ sample.T if len(sample) <= count else sample.T @ sample
    gram[np.diag_indices(len(gram))] += max(sample.shape) / 12
    return float(np.log2(gram.diagonal()).mean() - np.linalg.slogdet(gram)[1] / math.log(2) / len(gram)) / 2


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
    odds = (transform + 1e-3) / (there + 1e-3)
    # Where neighbours say little of each other, the rank may be low and yet too high to show in a box.
    looks_like_noise = odds > _LOW_RANK_ODDS and there > max(2, rates.bits_and_error(stack, step)[0] / stack.size - 1)
    if looks_like_noise and len(shape) > 1 and _hidden_saving(field.values.reshape(shape), step) > 1:
        odds = _LOW_RANK_ODDS
    return Outlook(odds, anywhere * field.values.size / field.count)
