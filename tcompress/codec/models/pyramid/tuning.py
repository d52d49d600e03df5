"""Fitting a pass's tuning, on the same sampled cells as its taps: the echo, and the terms of the expected size."""

from numpy import float32

from tcompress.base.arrays import Array
from tcompress.codec.models.pyramid import coded, fitting, lines, taps
from tcompress.codec.models.pyramid.coded import BEND, ECHO, ECHO_ONE, ECHO_ZERO, LEAST, MOVE, NEAR
from tcompress.codec.models.pyramid.fitting import FitScratch
from tcompress.codec.models.pyramid.passes import ROW_AXIS, cells_in
from tcompress.codec.models.pyramid.rows import Work
from tcompress.codec.models.pyramid.taps import WEIGHT_ONE, place_of
from tcompress.compiled.jit import inline, subroutine
from tcompress.compiled.lanes import (
    WIDTH,
    convert,
    count,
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

_MISS, _SIZE = LEAST + 1, LEAST + 2  # rows of the scratch array, after one for each term
_FIRST_SHARES = (0.6, 0.2, 0.19, 0.01)  # of the terms in the expected size, which the fit starts from
_ROUNDS = 4
_INERTIA = 4.0  # a weight moves little unless it accounts for more jumps than this
_LEAST_ECHO_GAIN = 0.008  # as a share of the weighted squared miss


@inline
def _sample_terms(work: Work, scratch: FitScratch, details: Array, examples: Array, terms: Array) -> None:
    """Fill in the terms, and what each cell's guess misses, in steps. A cell that is not present has only zeros."""
    each, per_step = work.each, float32(1 / work.step)
    for at in range(0, examples.shape[1], WIDTH):
        weight, adjustment = load(scratch.weights, at), full(0, float32)
        for tap in range(len(details)):
            adjustment = fma(load(examples[scratch.taken[tap]], at), details[tap, 1] / WEIGHT_ONE, adjustment)
        unweighted = where(weight > 0, 1 / weight, 0)
        miss = (load(examples[-1], at) - adjustment) * unweighted * per_step
        first, second, third, x = fitting.sampled(each, scratch.points, at // WIDTH)
        before = place_of(each.known, first, second, third) + x
        taps.aim_pairs(work.table, taps.edges_of(each.new.lengths, first, second, third))
        smooth = taps.interpolation(work.known, before, each.known.pitches[each.axis], work.table)
        slope, even, odd = lines.differences(each, work.known, before)
        bend, cubic = lines.bend_of(even, odd), lines.cubic_of(slope, even)
        size, present = magnitude(nearest(miss)), convert(weight > 0, float32)
        # The rest of the vector stands in for the rows before it.
        near = (total(size) - size) * (1 / max(count(weight > 0) - 1, 1))
        if cells_in(each.new.lengths) == each.new.lengths[ROW_AXIS]:
            near = (coded.stand_in(work, before - (x > 0)) + coded.stand_in(work, before + 1)) * 0.5
        store(terms[NEAR], at, near * present)
        store(terms[BEND], at, bend * per_step * present)
        store(terms[MOVE], at, magnitude(fma(adjustment, unweighted, smooth - cubic)) * per_step * present)
        store(terms[LEAST], at, present)
        store(terms[_MISS], at, miss)
        store(terms[_SIZE], at, size)


@inline
def _echo(terms: Array, weights: Array, samples: int, step: int) -> float:
    """Return the weight under which the jumps on both sides of a cell best predict its miss, if that gains enough."""
    squares = products = misses = full(0, float32)
    inner = (lane_numbers() > 0) & (lane_numbers() < WIDTH - 1)
    for at in range(WIDTH, samples - WIDTH, WIDTH):
        miss, beside = load(terms[_MISS], at), nearest(load(terms[_MISS], at - 1)) + nearest(load(terms[_MISS], at + 1))
        weight = where(inner, load(weights, at) * step, 0)
        beside, miss = beside * weight, miss * weight
        squares, products, misses = fma(beside, beside, squares), fma(beside, miss, products), fma(miss, miss, misses)
    echo = total(products) / (total(squares) + 2)
    return echo if echo * total(products) > max(_LEAST_ECHO_GAIN, 6 / samples) * total(misses) else 0.0


@inline
def _fit_weights(terms: Array, samples: int, weights: Array) -> None:
    """Raise the likelihood of the jumps' sizes, taken as geometric, by multiplying each weight in turn."""
    for row in range(_SIZE + 1):
        sums = full(0, float32)
        for at in range(0, samples, WIDTH):
            sums += load(terms[row], at)
        weights[row] = total(sums) + 0.25
    for term in range(LEAST + 1):
        weights[term] = _FIRST_SHARES[term] * weights[_SIZE] / weights[term]
    for _ in range(_ROUNDS):
        for at in range(0, samples, WIDTH):
            expected = full(1e-6, float32)
            for term in range(LEAST + 1):
                expected = fma(load(terms[term], at), weights[term], expected)
            store(terms[_MISS], at, expected)
        for term in range(LEAST + 1):
            found = foreseen = full(0, float32)
            for at in range(0, samples, WIDTH):
                expected = load(terms[_MISS], at)
                share = load(terms[term], at) * weights[term] / fma(expected, expected, expected)
                found, foreseen = fma(share, load(terms[_SIZE], at), found), fma(share, expected, foreseen)
            weights[term] *= (total(found) + _INERTIA) / (total(foreseen) + _INERTIA)


@subroutine
def fit(work: Work, scratch: FitScratch, details: Array, examples: Array, tuning: Array) -> None:
    """Fill a pass's tuning, given its details and the examples that those were fitted on. The table has its pairs."""
    samples, weights = examples.shape[1], scratch.gram.reshape(-1)
    if not samples:
        return
    _sample_terms(work, scratch, details, examples, scratch.terms)
    echo = _echo(scratch.terms, scratch.weights, samples, work.step)
    tuning[ECHO] = min(max(round(echo * ECHO_ONE) + ECHO_ZERO, 0), 255)
    _fit_weights(scratch.terms, samples, weights)
    for term in range(LEAST + 1):
        tuning[term] = coded.byte_of(weights[term])
