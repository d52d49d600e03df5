"""Telling from a few hundred nodes whether a functional train has a chance.

On a smooth function, each batch of terms in a polynomial expansion saves about as many bits as the one before. On rough
values the savings stop after a batch or two, and so does the screening, which then has cost a millisecond.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.models import rates
from tcompress.codec.models.base import ABSENT, Field
from tcompress.codec.models.functional_train.samples import LOPSIDED, Samples, likeliest_places
from tcompress.spec.options import Effort
from tcompress.tensors.fitting.shared.chain import Table
from tcompress.tensors.fitting.shared.expansion import expansions


class _Budget(NamedTuple):
    nodes_per_row: int
    horizon: int  # the last batch's saving is taken to go on for so many more


_BUDGETS = {"fast": _Budget(48, 4), "default": _Budget(48, 8), "best": _Budget(12, 16)}
_FEWEST_ROWS, _MOST_ROWS = 384, 4000
_FEWEST_HELD_OUT = 8
_MOST_SLICES_PER_NODE = 8
_RIDGE_INPUTS = 4  # from so many inputs on, two combinations of them count as further ones
_SLICES, _BATCHES = 4, 4
_PEAK_POWER = 4
_ENTROPY_PER_MISS = 5.18  # normal misses of the mean size m take log2(5.18 m) bits
_FUNCTIONS, _LEAST_DEGREE, _MOST_DEGREE = 32, 4, 10  # of all inputs together, and of each
_WORTHWHILE = 0.8  # of the bits so far: a smaller saving does not pay for the time


def has_chance(field: Field, effort: Effort, bits_so_far: float) -> bool:
    """Tell whether a train may take clearly fewer bits a value than a field with coordinates does so far."""
    samples, budget = Samples.of(field), _BUDGETS[effort]
    # A train saves on what belongs to each node. Beside the weights of very many slices, that is little.
    if len(samples.slices) > _MOST_SLICES_PER_NODE * len(samples.nodes):
        return False
    points, targets = _drawn(samples, len(samples.nodes) // budget.nodes_per_row)
    if (held := len(targets) // 3) < _FEWEST_HELD_OUT:
        return False
    # A peak is often near a product of functions of one input each. A train suits that, but an expansion only its root.
    power = _PEAK_POWER if targets.shape[1] == 1 and np.mean(targets < LOPSIDED * targets.max()) > 0.5 else 1
    places, roots = np.array([likeliest_places(x) for x in points.T]), targets ** (1 / power)
    if len(places) >= _RIDGE_INPUTS:
        places = np.vstack([places, _ridges(places, roots[:, -1], slice(held, None))])
    table = Table(_features(places), roots)
    held_out, goal, before = table.rows(slice(held)), _WORTHWHILE * bits_so_far, math.inf
    for fit in itertools.islice(expansions(table.rows(slice(held, None)), len(targets)), _BATCHES + 1):
        miss = float(np.abs(fit(held_out.features) ** power - targets[:held]).mean())
        bits = math.log2(_ENTROPY_PER_MISS * miss / samples.step + 1e-9)
        if bits < goal - 1:
            return True
        if bits - budget.horizon * (before - bits) > goal:
            return False
        before = bits
    return True


def _drawn(samples: Samples, count: int) -> tuple[Array, Array]:
    """Return some nodes, and their values in a few slices that have no holes there."""
    nodes, slices = len(samples.nodes), len(samples.slices)
    rows = np.random.default_rng(0).choice(nodes, min(max(count, _FEWEST_ROWS), _MOST_ROWS, nodes), replace=False)
    numbers = samples.slices[rates.spread(slices, min(slices, _SLICES)), rows[:, None]]
    present = numbers != ABSENT
    known = present[:, present.sum(axis=0).argmax()]
    return samples.nodes[rows[known]], numbers[known][:, present[known].all(axis=0)].astype(float)


def _ridges(places: Array, values: Array, fitted: slice) -> Array:
    """Return the places along the direction in which the values slope most, and the one in which they bend most.

    A function of a sum of many inputs has low ranks, but needs far more products of single inputs than a screening has.
    """
    standard = places - places.mean(axis=1, keepdims=True)
    standard /= standard.std(axis=1, keepdims=True) + 1e-9
    x, y = standard[:, fitted], values[fitted] - values[fitted].mean()
    slope = np.linalg.solve(x @ x.T + np.eye(len(x)), x @ y)
    bends, directions = np.linalg.eigh((x * (y - slope @ x)) @ x.T)
    along = np.array([slope, directions[:, np.abs(bends).argmax()]]) @ standard
    return 0.5 + along / (2 * np.abs(along).max(axis=1, keepdims=True) + 1e-300)


def _features(places: Array) -> list[Array]:
    """Return orthonormal polynomials of a low degree for [input, sample] places from 0 to 1."""
    degree = min(max(_FUNCTIONS // len(places), _LEAST_DEGREE), _MOST_DEGREE)
    powers = np.polynomial.polynomial.polyvander(2 * places - 1, degree)
    values, triangles = np.linalg.qr(powers)
    pivots = triangles.diagonal(axis1=1, axis2=2) / math.sqrt(places.shape[1])
    # An input with few distinct values runs out of polynomials.
    widths = np.cumprod(np.abs(pivots) > 1e-6, axis=1).sum(axis=1)
    return [own[:, :width] for own, width in zip(values / values[:, :1, :1], widths)]
