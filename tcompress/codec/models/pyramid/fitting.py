"""Choosing a pass's taps and their weights, by least squares on sampled vectors of its cells.

The pairs are fitted first, and then the details that they leave.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy import float32, int16

from tcompress.base.arrays import Array
from tcompress.codec.models import rates
from tcompress.codec.models.base import ABSENT
from tcompress.codec.models.pyramid import taps
from tcompress.codec.models.pyramid.passes import AXES, ROW_AXIS, Pass
from tcompress.codec.models.pyramid.taps import REACH, WEIGHT_ONE, place_of
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    convert,
    fma,
    full,
    lane_numbers,
    load,
    magnitude,
    nearest,
    store,
    total,
    where,
)

import os
T = lambda k, v: float(os.environ.get(k, v))
_FEWEST_VECTORS = int(T("FV",24))
_TAP_BITS = T("TB", 150)  # what a tap must promise to save; it takes 32, and a sample flatters it
_RIDGE = T("RG", 0.003)  # in squared steps
_CALM = T("CALM", 0.3)  # misses below this many steps cost about the same


class Budget(NamedTuple):
    """What the fit of a pass may spend."""

    pairs: int
    details: int
    reach: int  # the candidates' greatest squared distance
    cells_per_vector: int  # that is sampled
    fewest_cells: int  # of a pass that is fitted
    least_gain: float  # of a tap, as a share of the weighted squared miss


@functools.cache
def cubic(axis: int) -> Array:
    """Return the one pair of cubic interpolation."""
    return np.array([[taps.packed(tuple(int(each == axis) for each in range(AXES))), -WEIGHT_ONE // 16]], int16)


@functools.lru_cache(maxsize=256)
def _candidates(axis: int, is_long: tuple[bool, ...], reach: int) -> tuple[Array, Array]:
    """Return the pairs, with the cubic's first, and the details."""
    offsets = list(itertools.product(*(range(-REACH * long, REACH * long + 1) for long in is_long)))
    offsets.sort(key=lambda offset: (sum(along**2 for along in offset), -abs(offset[axis])))

    def aside(offset: tuple[int, ...]) -> int:
        return sum(along**2 for along in offset) - offset[axis] ** 2

    pairs = [o for o in offsets if any(o) and o[axis] >= 0 and (not aside(o) or aside(o) + o[axis] ** 2 <= reach)]
    details = [
        o for o in offsets if o[:ROW_AXIS] < (0,) * ROW_AXIS and (sum(a**2 for a in o) <= reach or o.count(0) == 3)
    ]
    return tuple(np.array([(taps.packed(o), 0) for o in kind], int16).reshape(-1, 2) for kind in (pairs, details))  # type: ignore[return-value]


@inline
def _sampled(each: Pass, points: Array, sample: int) -> tuple[int, int, int, int]:
    lengths = each.new.lengths
    x = min(int(points[0, sample] * (lengths[3] + WIDTH)) - WIDTH, lengths[3] - WIDTH)
    third, second = int(points[1, sample] * lengths[2]), int(points[2, sample] * lengths[1])
    return int(points[3, sample] * lengths[0]), second, third, max(x, 0)


@inline
def _detail(
    each: Pass, known: Array, field: Array, table: Array, first: int, second: int, third: int, x: int
) -> tuple[Vector, Vector]:
    """Return the true details of a vector of new cells, and which of the cells there are."""
    stride, before = each.new.pitches[ROW_AXIS], place_of(each.known, first, second, third) + x
    inside = (lane_numbers() >= -x) & (lane_numbers() < each.new.lengths[ROW_AXIS] - x)
    wanted = taps.originals_at(field, place_of(each.new, first, second, third) + x * stride, stride, inside)
    taps.aim_pairs(table, taps.edges_of(each.new.lengths, first, second, third))
    smooth = taps.interpolation(known, before, before + each.known.pitches[each.axis], table)
    return where(wanted != ABSENT, convert(wanted - load(known, before), float32) - smooth, 0), wanted != ABSENT


@kernel
def _sample(
    each: Pass, step: int, known: Array, field: Array, points: Array, table: Array, offsets: Array, of_details: bool,
    examples: Array,
) -> None:  # fmt: skip
    """Fill a row of `examples` for each candidate, and the last with the details to predict, all weighted."""
    last, weight, lengths = len(offsets), full(0, float32), each.new.lengths
    for sample in range(points.shape[1]):
        first, second, third, x = _sampled(each, points, sample)
        edges, before = taps.edges_of(lengths, first, second, third), place_of(each.known, first, second, third) + x
        for tap in range(last, -1, -1):
            a = b = c = d = barred = distance = 0
            if tap < last:
                a, b, c, d = offsets[tap, 0], offsets[tap, 1], offsets[tap, 2], offsets[tap, 3]
                barred, distance = offsets[tap, 4], offsets[tap, 5]
            if barred & edges:
                term = full(0, float32)
            elif tap < last and not of_details:
                term = taps.pair(known, before, before + each.known.pitches[each.axis], distance)
            else:
                term, present = _detail(each, known, field, table, first + a, second + b, third + c, x + d)
                if tap == last:
                    # A miss costs the logarithm of its size, so rough places must count for less.
                    usual = total(magnitude(term)) / WIDTH
                    weight = where(present, 1 / (magnitude(term) * 0.25 + float32(usual + _CALM * step)), 0)
                else:
                    term = nearest(term * (1 / step)) * step  # the decoder will know it to within a step
            store(examples[tap], sample * WIDTH, term * weight)


@kernel
def _locate(each: Pass, candidates: Array, of_details: bool, offsets: Array) -> None:
    """Fill a row for each candidate: its offset, the edges at which it does not apply, and its distance."""
    for tap in range(len(candidates)):
        offset = taps.unpacked(candidates[tap, 0])
        located = taps.locate_detail(each, offset) if of_details else taps.locate_pair(each, offset)
        for column, value in enumerate(offset + located):
            offsets[tap, column] = value


@kernel
def _multiply(examples: Array, gram: Array) -> None:
    """Fill the lower triangle of examples @ examples.T."""
    for row in range(len(examples)):
        for column in range(0, row + 1, 2):
            own, first, second = examples[row], examples[column], examples[min(column + 1, row)]
            one = other = full(0, float32)
            for at in range(0, own.size, WIDTH):
                one, other = fma(load(own, at), load(first, at), one), fma(load(own, at), load(second, at), other)
            gram[row, column], gram[row, min(column + 1, row)] = total(one), total(other)


@kernel
def _select(gram: Array, ridge: float, least_gain: float, forced: int, candidates: Array, chosen: Array) -> int:
    """Take the best candidate while it gains enough, by Gauss-Jordan elimination. Return how many were taken."""
    last = len(candidates)
    for row in range(last + 1):
        gram[row, row] = gram[row, row] * (1 + 2e-6) + ridge
        for column in range(row):
            gram[column, row] = gram[row, column]
    taken = 0
    while taken < min(len(chosen), last):
        best, best_gain = taken if taken < forced else -1, least_gain * gram[last, last]
        for tap in range(last if best < 0 else 0):
            gain = gram[tap, last] ** 2 / gram[tap, tap] if gram[tap, tap] > 0 else 0
            for earlier in range(taken):
                gain *= chosen[earlier, 0] != tap
            if gain > best_gain:
                best, best_gain = tap, gain
        if best < 0:
            break
        for row in range(last + 1):
            share = gram[row, best] / gram[best, best] * (row != best)
            for column in range(last + 1):
                gram[row, column] -= share * gram[best, column]
        chosen[taken, 0], taken = best, taken + 1
    for number in range(taken):
        tap = chosen[number, 0]
        weight = min(max(gram[tap, last] / gram[tap, tap], -4.0), 4.0)
        chosen[number, 0], chosen[number, 1] = candidates[tap, 0], math.floor(weight * WEIGHT_ONE + 0.5)
    return taken


def fit(each: Pass, step: int, known: Array, field: Array, table: Array, budget: Budget) -> tuple[Array, Array]:
    """Return the pairs and the details of a pass, whose known grid has its ghosts."""
    cells, pairs = math.prod(each.new.lengths), cubic(each.axis)
    if cells < budget.fewest_cells:
        return pairs, pairs[:0]
    vectors = max(_FEWEST_VECTORS, 1 << (cells // budget.cells_per_vector).bit_length() >> 1)
    points = rates.even_points(AXES, vectors)
    is_long = tuple(length > 1 or axis == each.axis for axis, length in enumerate(each.new.lengths))
    least_gain = max(budget.least_gain, _TAP_BITS / cells, T("OV", 4) / (vectors * WIDTH))

    def best_of(candidates: Array, most: int, of_details: bool) -> Array:
        size = len(candidates) + 1
        examples, gram = np.empty((size, vectors * WIDTH), float32), np.empty((size, size))
        taps.fill_table(each, pairs, pairs[:0], table)
        _locate(each, candidates, of_details, offsets := np.empty((size - 1, AXES + 2), np.int64))
        _sample(each, step, known, field, points, table, offsets, of_details, examples)
        _multiply(examples, gram)
        chosen = np.empty((most, 2), int16)
        return chosen[: _select(gram, _RIDGE * examples.shape[1], least_gain, not of_details, candidates, chosen)]

    pair_candidates, detail_candidates = _candidates(each.axis, is_long, budget.reach)
    pairs = best_of(pair_candidates, budget.pairs, False)
    pairs[0, 1] += cubic(each.axis)[0, 1]
    return pairs, best_of(detail_candidates, budget.details, True)
