"""Predict a cell as a weighted sum of its earlier neighbours.

The weights apply to differences from a base, which is the nearest neighbour that has a value. A
missing neighbour has a difference of 0. Cells beside an edge or a hole fall into classes with
weights of their own, by the first of a few probed neighbours that they lack. The weights are fitted
by least squares on sampled cells, reweighted so that large misses count for little.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import golomb
from tcompress.codec.entropy.sweep import Offset, Sweep
from tcompress.codec.models import rates
from tcompress.codec.models.base import ABSENT, Field
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    convert,
    count,
    fma,
    full,
    gather,
    has_wide_registers,
    lane_numbers,
    load,
    look_up,
    nearest,
    padded,
    store,
    total,
    where,
)
from tcompress.compiled.permutes import HALF, look_up_low

MOST_TAPS = 96
CLASSES = WIDTH
_FINEST = 24  # a weight is a multiple of 2**-precision
_CACHED_ROWS = 64  # of samples, which stay in the first-level cache while a Gram matrix takes them in


class Weights(NamedTuple):
    """A linear predictor, as kernels see it."""

    # The number of nearest taps that may serve as the base.
    bases: int
    distances: Array  # of the taps, in the sheet; an even number
    probes: Array  # distances; the last one that is missing gives the class
    columns: Array  # of the table, for each probe's class; that of a cell that lacks no probe is 0
    table: Array  # [tap * CLASSES + column]


class Linear(NamedTuple):
    """A linear predictor, as it is stored."""

    # The number of neighbours that are read, in the sweep's order of nearness.
    taps: int
    probes: tuple[int, ...]
    precisions: Array  # per class
    multiples: Array  # [class, tap]

    def to_bytes(self) -> bytes:
        header = wire.counts(self.taps, len(self.probes), *self.probes, *self.precisions.tolist())
        return header + wire.sized(golomb.encode(self.multiples.reshape(-1)))

    @staticmethod
    def from_bytes(reader: wire.Reader, sweep: Sweep) -> "Linear":
        taps = reader.count(min(MOST_TAPS, len(sweep.neighbours)), "tap count")
        probes = tuple(reader.count(taps - 1, "probe") for _ in range(reader.count(CLASSES - 1, "probe count")))
        precisions = np.array([reader.count(_FINEST, "precision") for _ in range(len(probes) + 1)])
        multiples = golomb.decode(reader.sized(), len(precisions) * taps).reshape(len(precisions), taps)
        return Linear(taps, probes, precisions, multiples)

    def weights(self, distances: Array, axes: int) -> Weights:
        # The furthest probes are missing least often, so they get the columns that take longest to look up.
        probes = distances[list(self.probes)]
        columns = np.zeros(len(probes) + 1, int32)
        columns[1 + np.argsort(-probes)] = range(1, len(columns))
        table = np.zeros((self.taps + self.taps % 2, CLASSES), float32)
        table[: self.taps, columns] = np.ldexp(self.multiples.T, -self.precisions)
        paired = np.append(distances, distances[:1]) if self.taps % 2 else distances
        return Weights(min(self.taps, axes), paired, probes, columns[1:], table.reshape(-1))


# Values are never negative, so the sign alone tells a cell that is ABSENT, and that saves a comparison.
@inline
def base_and_class(weights: Weights, sheet: Array, at: int, fallback: Vector) -> tuple[Vector, Vector]:
    """Return the base, and the column of the class."""
    base, kind = fallback, full(0, int32)
    for tap in range(weights.bases - 1, -1, -1):
        neighbour = load(sheet, at + weights.distances[np.uint64(tap)])
        base = where(neighbour < 0, base, neighbour)
    for probe in range(weights.probes.size):
        kind = where(load(sheet, at + weights.probes[probe]) < 0, weights.columns[probe], kind)
    return base, kind


@inline
def difference(sheet: Array, at: int, base: Vector) -> Vector:
    neighbour = load(sheet, at)
    return convert(where(neighbour < 0, base, neighbour) - base, float32)


@inline
def _weight(table: Array, tap: int, kind: Vector, columns: int) -> Vector:
    if columns == 1:
        return full(table[np.uint64(tap * CLASSES)], float32)
    return look_up_low(table, tap * CLASSES, kind) if columns == HALF else look_up(table, tap * CLASSES, kind)


@inline
def _weighted_sum(weights: Weights, sheet: Array, at: int, base: Vector, kind: Vector, columns: int) -> Vector:
    """Every lane's class is among the table's first `columns`."""
    even = odd = full(0, float32)
    table, distances = weights.table, weights.distances
    for pair in range(distances.size >> 1):
        tap = 2 * pair
        even = fma(_weight(table, tap, kind, columns), difference(sheet, at + distances[tap], base), even)
        odd = fma(_weight(table, tap + 1, kind, columns), difference(sheet, at + distances[tap + 1], base), odd)
    return even + odd


@inline
def predict(weights: Weights, sheet: Array, at: int, base: Vector, kind: Vector) -> Vector:
    """Return the prediction less the base: the sum over the even taps plus that over the odd ones."""
    if has_wide_registers() or count(kind >= HALF):
        return _weighted_sum(weights, sheet, at, base, kind, CLASSES)
    if count(kind > 0):
        return _weighted_sum(weights, sheet, at, base, kind, HALF)
    return _weighted_sum(weights, sheet, at, base, kind, 1)


@kernel
def _sample(
    values: Array, step: int, shape: Array, offsets: Array, origins: Array, weights: Weights,
    cells: Array, rows: Array, kinds: Array,
) -> None:  # fmt: skip
    """Fill rows[sample] with a cell's neighbours and then itself, less its base, in steps.

    The neighbours are rounded to whole steps, as a stand-in for the decoded ones that the weights
    will meet. A cell that is absent gets the class -1.
    """
    size, taps = kinds.size, len(offsets) - 1
    for first in range(0, size, WIDTH):
        for tap in range(taps + 1):
            index, inside = full(0, int32), lane_numbers() >= 0
            for axis in range(shape.size):
                position = load(origins, axis * size + first) + offsets[tap, axis]
                index = index * shape[axis] + position
                inside &= (position >= 0) & (position < shape[axis])
            value = gather(values, index, inside)
            inside &= value != ABSENT
            if step > 1 and tap < taps:
                value = convert(nearest(convert(value, np.float64) * (1 / step)), int32) * step
            store(cells, tap * WIDTH, where(inside, value, ABSENT))
        base, kind = base_and_class(weights, cells, 0, full(ABSENT, int32))
        store(kinds, first, where((load(cells, taps * WIDTH) != ABSENT) & (base != ABSENT), kind, -1))
        for tap in range(taps + 1):
            store(cells, tap * WIDTH, convert(difference(cells, tap * WIDTH, base), int32))
        for lane in range(WIDTH):
            for tap in range(taps + 1):
                rows[first + lane, tap] = cells[tap * WIDTH + lane] * (1 / step)


@inline
def _add_outer_products(rows: Array, weights: Array, columns: int, gram: Array) -> None:
    """Add the weighted sum over the rows to the lower triangle of gram, as many lines at a time as registers hold."""
    pitch, flat, wide = rows.shape[1], rows.reshape(-1), has_wide_registers()
    for line in range(0, columns, 4 if wide else 2):
        for start in range(0, line + 1, WIDTH):
            a, b = load(gram[line], start), load(gram[line + 1], start)
            c, d = (load(gram[line + 2], start), load(gram[line + 3], start)) if wide else (a, b)
            for sample in range(weights.size):
                at, weight = np.uint64(sample * pitch + line), weights[sample]
                values = load(flat, sample * pitch + start)
                a, b = fma(values, flat[at] * weight, a), fma(values, flat[at + np.uint64(1)] * weight, b)
                if wide:
                    c = fma(values, flat[at + np.uint64(2)] * weight, c)
                    d = fma(values, flat[at + np.uint64(3)] * weight, d)
            store(gram[line], start, a)
            store(gram[line + 1], start, b)
            if wide:
                store(gram[line + 2], start, c)
                store(gram[line + 3], start, d)


@inline
def _factorise(gram: Array, columns: int, ridge: float) -> None:
    """Cholesky, in place in the lower triangle."""
    for line in range(columns):
        gram[line, line] = gram[line, line] * (1 + 1e-12) + ridge
        for column in range(line + 1):
            rest = gram[line, column]
            for earlier in range(column):
                rest -= gram[line, earlier] * gram[column, earlier]
            gram[line, column] = rest / gram[column, column] if column < line else math.sqrt(max(rest, ridge))


@inline
def _substitute(factor: Array, taps: int, unit: float, solution: Array) -> None:
    """Solve in multiples of `unit`; each weight makes up for the rounding of those before it."""
    for tap in range(taps - 1, -1, -1):
        rest = factor[taps, tap]
        for later in range(tap + 1, taps):
            rest -= factor[later, tap] * solution[later]
        solution[tap] = np.rint(min(max(rest / factor[tap, tap], -16.0), 16.0) / unit) * unit


@kernel
def _fit_class(
    rows: Array, taps: int, rounds: int, cells: float, trust: Array, gram: Array, solution: Array, misses: Array
) -> int:
    """Fit the weights of one class, and return the precision at which storing them costs least overall."""
    samples, near = rows.shape[0], min(taps, 6)
    precision = _FINEST
    for round_ in range(rounds):
        typical = 0.0
        for sample in range(samples):
            typical += abs(misses[sample]) * (1 / samples) if round_ else 0.0
        for sample in range(samples):
            activity = 0.5
            for tap in range(near):
                activity += abs(rows[sample, tap]) * (1 / near)
            trust[sample] = 1 / (activity * (abs(misses[sample]) + 0.3 * typical + 0.2 if round_ else activity))
        gram[:] = 0
        for first in range(0, samples, _CACHED_ROWS):
            _add_outer_products(rows[first : first + _CACHED_ROWS], trust[first : first + _CACHED_ROWS], taps + 1, gram)
        _factorise(gram, taps + 1, 1.0)
        # Rounding adds unit**2 / 12 of each pivot to the squared misses; each halving costs a bit a tap.
        pivots = 0.0
        for tap in range(taps):
            pivots += gram[tap, tap] ** 2 / taps
        if round_ == rounds - 1:
            wanted = -0.5 * math.log2(12 * gram[taps, taps] ** 2 / (cells * pivots + 1e-9))
            precision = min(max(int(wanted + 0.5), 0), _FINEST)
        _substitute(gram, taps, 2.0**-precision, solution)
        for sample in range(samples):
            miss = load(rows[sample], 0) * load(solution, 0)
            for start in range(WIDTH, taps, WIDTH):
                miss = fma(load(rows[sample], start), load(solution, start), miss)
            misses[sample] = rows[sample, taps] - total(miss)
    return precision


@functools.lru_cache(maxsize=64)
def _probes(offsets: tuple[Offset, ...]) -> tuple[int, ...]:
    """Probe the nearest tap that crosses each face of the array, at each depth; the nearest last."""
    crossings: dict[tuple[int, int], int] = {}
    for tap, offset in enumerate(offsets):
        for axis, distance in enumerate(offset):
            if distance:
                crossings.setdefault((axis, distance), tap)
    return tuple(sorted(set(crossings.values()))[: CLASSES - 1][::-1])


@functools.lru_cache(maxsize=16)
def spread_cells(shape: tuple[int, ...], count: int, edges: float = 0.0) -> Array:
    """Return `count` spread-out cells, as [axis, cell]. A further share `edges` of them lie at each axis's ends."""
    lengths = np.array(shape, int32)[:, None]
    cells = np.floor((rates.even_points(len(shape), count) * (1 + edges) - edges * 2 / 3) * lengths).astype(int32)
    return np.minimum(np.maximum(cells, cells & 1), lengths - 1)


class LinearFit(NamedTuple):
    linear: Linear
    misses: Array  # of the sampled cells, in steps


def fit(field: Field, step: int, sweep: Sweep, taps: int, cells: Array, rounds: int) -> LinearFit:
    """Fit the weights of the nearest `taps` neighbours on cells[axis, sample], whose number fills whole vectors."""
    offsets = sweep.neighbours[: min(taps, MOST_TAPS)]
    taps, samples, probes = len(offsets), cells.shape[1], _probes(offsets)
    linear = Linear(taps, probes, np.zeros(len(probes) + 1, np.int64), np.zeros((len(probes) + 1, taps), int32))
    rows, kinds = np.zeros((samples, padded(taps + 1))), np.empty(samples, int32)
    # The samples need no weights, and their classes keep the numbers under which they are stored.
    distances, classes = np.arange(taps) * WIDTH, np.arange(1, len(probes) + 1, dtype=int32)
    blank = Weights(min(taps, len(sweep.shape)), distances, distances[list(probes)], classes, np.zeros(0, float32))
    _sample(
        field.values.reshape(-1), step, np.array(sweep.shape), np.array([*offsets, (0,) * len(sweep.shape)]),
        cells.reshape(-1), blank,
        np.empty((taps + 1) * WIDTH, int32), rows, kinds,
    )  # fmt: skip
    by_class = np.argsort(kinds.astype(np.int8), kind="stable")
    rows, edges = rows.take(by_class, axis=0), np.cumsum(np.bincount(kinds + 1, minlength=len(probes) + 2)).tolist()
    trust, misses, gram = np.empty(samples), np.zeros(samples), np.empty((rows.shape[1],) * 2)
    for kind, (start, stop) in enumerate(itertools.pairwise(edges)):
        if start < stop and taps:
            solution, part = np.zeros(rows.shape[1]), slice(start, stop)
            members = field.values.size * (stop - start) / samples * (0.5 if kind else 1)
            precision = _fit_class(rows[part], taps, rounds, members, trust[part], gram, solution, misses[part])
            linear.precisions[kind], linear.multiples[kind] = precision, solution[:taps] * 2.0**precision
    trust[by_class] = misses
    return LinearFit(linear, trust)
