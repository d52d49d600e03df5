"""Choosing a pass's taps and their weights, by least squares on sampled vectors of its cells.

The pairs are fitted first, and then the details that they leave.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from tcompress.base.arrays import Array
from tcompress.codec.models import rates
from tcompress.codec.models.base import ABSENT
from tcompress.codec.models.pyramid import taps
from tcompress.codec.models.pyramid.passes import AXES, REACH, ROW_AXIS, Pass, cells_in
from tcompress.codec.models.pyramid.rows import Work
from tcompress.codec.models.pyramid.taps import CUBIC, DIGITS, OFFSETS, WEIGHT_ONE, place_of
from tcompress.compiled.jit import inline, subroutine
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

_FEWEST_CELLS, _FEWEST_VECTORS = 1000, 24  # in a pass that is fitted, and in its sample
_TAP_BITS = 150  # what a tap must promise to save; it takes 32, and a sample flatters it
_CHANCE_GAIN = 4  # divided by the number of samples, what a useless tap may seem to gain
_RIDGE = 0.003  # in squared steps
_CALM = 0.3  # misses below this many steps cost about the same


class Budget(NamedTuple):
    """What the fit of a pass may spend."""

    pairs: int
    details: int
    reach: int  # the candidates' greatest squared distance
    cells_per_vector: int  # that is sampled
    least_share: float  # of the cells, in a pass that is fitted
    least_gain: float  # of a tap, as a share of the weighted squared miss
    networks: bool


class FitScratch(NamedTuple):
    """What the fits of one block share."""

    offsets: Array  # the numbers of those within reach, nearest first
    points: Array  # any first few of which fill the unit box evenly
    candidates: Array  # a row for each: its offset, the edges at which it does not apply, its distance, its number
    examples: Array
    weights: Array  # of the sampled cells
    gram: Array
    taken: Array  # the rows of the candidates that were chosen
    terms: Array  # for `tuning`

    @staticmethod
    def of(budget: Budget, cells: int) -> "FitScratch":
        offsets, vectors = _offsets_within(budget.reach), max(_FEWEST_VECTORS, cells // budget.cells_per_vector)
        rows, points = len(offsets) + 1, rates.even_points(AXES + 1, 1 << vectors.bit_length())[1:]
        examples = np.empty(rows * vectors * WIDTH, float32)
        candidates, lines = np.empty((rows, AXES + 3), np.int64), np.empty((7, vectors * WIDTH), float32)
        return FitScratch(
            offsets, points, candidates, examples, lines[0], np.empty((rows, rows)), np.empty(rows, np.int64), lines[1:]
        )


@functools.cache
def _offsets_within(reach: int) -> Array:
    """Return the numbers of the offsets that lie along one axis, or whose squared length is within reach."""
    offsets = np.indices((DIGITS,) * AXES).reshape(AXES, OFFSETS) - REACH
    lengths, axes = (offsets**2).sum(axis=0), np.count_nonzero(offsets, axis=0)
    numbers = np.flatnonzero((axes == 1) | (axes > 1) & (lengths <= reach))
    return numbers[np.argsort(lengths[numbers], kind="stable")]


@subroutine
def _list_candidates(each: Pass, offsets: Array, of_details: bool, candidates: Array) -> int:
    """Return how many there are. Of the pairs, the cubic's comes first."""
    found = 0 if of_details else 1
    for number in offsets:
        offset = taps.unpacked(number)
        barred, distance = taps.locate_detail(each, offset) if of_details else taps.locate_pair(each, offset)
        is_possible, length = distance > 0 if of_details else offset[each.axis] >= 0, 0
        for axis in range(AXES):
            is_possible &= axis == each.axis or abs(offset[axis]) < each.new.lengths[axis]
            length += abs(offset[axis])
        is_cubic = not of_details and length == offset[each.axis] == 1
        for column, value in enumerate((*offset, barred, distance, number)):
            candidates[0 if is_cubic else found, column] = value
        found += is_possible and not is_cubic
    return found


@inline
def sampled(each: Pass, points: Array, sample: int) -> tuple[int, int, int, int]:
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
    smooth = taps.interpolation(known, before, each.known.pitches[each.axis], table)
    return where(wanted != ABSENT, convert(wanted - load(known, before), float32) - smooth, 0), wanted != ABSENT


@subroutine
def _sample(
    each: Pass, step: int, known: Array, field: Array, points: Array, table: Array, candidates: Array, of_details: bool,
    examples: Array, weights: Array,
) -> None:  # fmt: skip
    """Fill a row of `examples` for each candidate, and the last with the details to predict, all weighted."""
    last, weight, lengths = len(candidates), full(0, float32), each.new.lengths
    for sample in range(examples.shape[1] // WIDTH):
        first, second, third, x = sampled(each, points, sample)
        edges, before = taps.edges_of(lengths, first, second, third), place_of(each.known, first, second, third) + x
        for tap in range(last, -1, -1):
            a = b = c = d = barred = distance = 0
            if tap < last:
                a, b, c, d = candidates[tap, 0], candidates[tap, 1], candidates[tap, 2], candidates[tap, 3]
                barred, distance = candidates[tap, 4], candidates[tap, 5]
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
                    store(weights, sample * WIDTH, weight)
                else:
                    term = nearest(term * (1 / step)) * step  # the decoder will know it to within a step
            store(examples[tap], sample * WIDTH, term * weight)


@subroutine
def _multiply(examples: Array, gram: Array) -> None:
    """Fill the lower triangle of examples @ examples.T."""
    for row in range(len(examples)):
        for column in range(0, row + 1, 2):
            own, first, second = examples[row], examples[column], examples[min(column + 1, row)]
            one = other = full(0, float32)
            for at in range(0, own.size, WIDTH):
                one, other = fma(load(own, at), load(first, at), one), fma(load(own, at), load(second, at), other)
            gram[row, column], gram[row, min(column + 1, row)] = total(one), total(other)


@subroutine
def _select(
    gram: Array, ridge: float, least_gain: float, forced: int, candidates: Array, rows: Array, chosen: Array
) -> int:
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
                gain *= rows[earlier] != tap
            if gain > best_gain:
                best, best_gain = tap, gain
        if best < 0:
            break
        for row in range(last + 1):
            share = gram[row, best] / gram[best, best] * (row != best)
            for column in range(last + 1):
                gram[row, column] -= share * gram[best, column]
        rows[taken], taken = best, taken + 1
    for number in range(taken):
        tap = rows[number]
        weight = min(max(gram[tap, last] / gram[tap, tap], -4.0), 4.0)
        chosen[number, 0], chosen[number, 1] = candidates[tap, -1], math.floor(weight * WEIGHT_ONE + 0.5)
    return taken


@subroutine
def fit(work: Work, field: Array, budget: Budget, scratch: FitScratch, chosen: Array) -> tuple[int, int, Array]:
    """Put a pass's pairs and then its details in `chosen`. Return how many, and the details' examples."""
    each, cells, pairs, details = work.each, cells_in(work.each.new.lengths), 0, 0
    examples = scratch.examples[:0].reshape(1, 0)
    if cells < max(_FEWEST_CELLS, budget.least_share * field.size):
        return pairs, details, examples
    samples = WIDTH * max(_FEWEST_VECTORS, cells // budget.cells_per_vector)
    least_gain = max(budget.least_gain, _TAP_BITS / cells, _CHANCE_GAIN / samples)
    for of_details in (False, True):
        count = _list_candidates(each, scratch.offsets, of_details, scratch.candidates)
        candidates, examples = (
            scratch.candidates[:count],
            scratch.examples[: (count + 1) * samples].reshape(-1, samples),
        )
        taps.fill_table(each, chosen[:pairs], chosen[:0], work.table)
        _sample(
            each,
            work.step,
            work.known,
            field,
            scratch.points,
            work.table,
            candidates,
            of_details,
            examples,
            scratch.weights,
        )
        _multiply(examples, scratch.gram)
        room = chosen[pairs : pairs + (budget.details if of_details else budget.pairs)]
        taken = _select(
            scratch.gram, _RIDGE * samples, least_gain, int(not of_details), candidates, scratch.taken, room
        )
        pairs, details = (pairs, taken) if of_details else (taken, 0)
        chosen[0, 1] += 0 if of_details else CUBIC  # the examples were what cubic interpolation leaves
    return pairs, details, examples
