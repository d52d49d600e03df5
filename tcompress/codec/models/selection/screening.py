"""Estimates from a few boxes and cells of a field, to tell whether a transform or the predictor suits it."""

import functools
import math
from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.entropy import sweep
from tcompress.codec.models import boxes, rates
from tcompress.codec.models.base import ABSENT, Field
from tcompress.codec.models.predictor import linear
from tcompress.tensors.decompositions.sampled_fibres import around

_PROBED_RANK = 128  # the highest rank that is looked for in a field that seems to be noise
LOW_RANK_RATIO = 0.5  # the ratio reported where one is found: low enough that Tucker is tried under any bound
_LORENZO_SAMPLES = 256
_TAPS = (8, 12, 14, 14)  # of the trial predictor, for each number of axes


class Estimate(NamedTuple):
    ratio: float  # a transform's bits divided by the predictor's, in the boxes
    predictor_bits: float  # the predictor's bits per value, over the whole field


def has_hidden_rank(field: Field) -> bool:
    """Tell whether a low rank of the longest axis saves a bit a value, on a spread-out sample of its fibres."""
    values, step = field.values, field.error_scale
    if (length := max(values.shape)) == values.size:
        return False
    stack = around(values, values.shape.index(length))
    count = min(values.size // length, 2 * _PROBED_RANK)
    outer, inner = np.divmod(rates.spread(values.size // length, count), stack.shape[2])
    sample = stack[outer, rates.spread(length, min(length, _PROBED_RANK))[:, None], inner]
    sample = np.where(sample == ABSENT, 0, sample - np.median(sample[0])) / step
    gram = sample @ sample.T if len(sample) <= count else sample.T @ sample
    gram[np.diag_indices(len(gram))] += max(sample.shape) / 12
    return float(np.log2(gram.diagonal()).mean() - np.linalg.slogdet(gram)[1] / math.log(2) / len(gram)) > 2


def lorenzo_bits(field: Field) -> float:
    """Return about the bits a value under the Lorenzo predictor, which takes a difference along every axis in turn."""
    shape = sweep.coded_shape(field.values.shape)
    places, signs = _corners(shape)
    corners = field.values.reshape(-1).take(places)
    if field.holes and not len(corners := corners[corners.min(axis=1) != ABSENT]):
        return math.inf
    # The errors of the decoded neighbours add to the miss.
    misses = np.hypot(corners @ signs / field.error_scale, math.sqrt((len(signs) - 1) / 12))
    return rates.bits_and_error(misses, 1.0)[0] / len(misses)


@functools.lru_cache(maxsize=16)
def _corners(shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Return the flat places of the corners of spread-out unit boxes, and each corner's sign in a difference."""
    offsets = np.indices((2,) * len(shape)).reshape(len(shape), 1, -1)
    firsts = linear.spread_cells(tuple(length - 1 for length in shape), _LORENZO_SAMPLES)
    return np.ravel_multi_index(tuple(firsts[:, :, None] + offsets), shape), (-1.0) ** offsets.sum(axis=0)[0]


def estimate(field: Field) -> Estimate:
    """Fit a small predictor, and compare its bits with those of a transform of the same boxes."""
    shape, step = sweep.coded_shape(field.values.shape), field.error_scale
    stack, corners = boxes.sample(field.values, lambda values: values != ABSENT)
    # The predictor is fitted on this many cells in the boxes, and as many again over the whole field.
    samples = 768 if field.values.size < 1 << 21 else 2048
    if field.fractions is not None:
        stack += boxes.sample(field.fractions, np.isfinite)[0]
    inside = linear.spread_cells(stack.shape[1:], samples) + corners[:, np.arange(samples) % len(stack)]
    cells = np.concatenate([inside, linear.spread_cells(shape, samples)], axis=1)
    misses = linear.fit(field, int(step), sweep.fastest(shape, sweep.DIAGONALS), _TAPS[len(shape) - 1], cells, 2).misses
    in_boxes, overall = (rates.bits_and_error(part, 1.0)[0] / samples for part in misses.reshape(2, -1))
    transform = rates.bits_and_error(boxes.decorrelated(stack), step)[0] / stack.size
    ratio = (transform + 1e-3) / (in_boxes + 1e-3)
    # A field that looks like noise in a box may still have a low rank, if that rank is above the box's side.
    looks_like_noise = ratio > LOW_RANK_RATIO and in_boxes > max(
        2, rates.bits_and_error(stack, step)[0] / stack.size - 1
    )
    if looks_like_noise and has_hidden_rank(field):
        ratio = LOW_RANK_RATIO
    return Estimate(ratio, overall * field.values.size / field.count)
