"""How large a value is expected to be: a weighted mean over the neighbours already coded.

For its later neighbours, each cell records a blend of its own magnitude and of the magnitude that was
expected of it. So the mean reflects many more cells than the few neighbours that are read.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy.sweep import Sweep
from tcompress.codec.entropy.walk import Ring
from tcompress.compiled.jit import inline
from tcompress.compiled.lanes import Vector, fma, full, greater, lesser, load, store, where

MOST_TAPS = 24
_SMALLEST = 2.0**-10
# The expected magnitude of a cell that has no neighbours.
_UNKNOWN = 4.0


class Weighting(NamedTuple):
    """The weights of the nearest neighbours, and the share (in 64ths) of a cell's own magnitude in its blend."""

    weights: tuple[int, ...]
    own_share: int

    def to_bytes(self) -> bytes:
        return wire.counts(self.own_share, len(self.weights), *self.weights)

    @staticmethod
    def from_bytes(reader: wire.Reader, sweep: Sweep) -> "Weighting":
        own_share = reader.count(64, "context")
        taps = reader.count(min(MOST_TAPS, len(sweep.neighbours)), "context")
        return Weighting(tuple(reader.count(127, "context") for _ in range(taps)), own_share)


class Context(NamedTuple):
    ring: Ring  # 0 where there is no cell
    weights: Array
    own_share: float


def by_distance(sweep: Sweep, taps: int, own_share: int) -> Weighting:
    """Return weights that fall with the square of a neighbour's distance."""
    return Weighting(tuple(max(1, 24 // sum(d * d for d in o)) for o in sweep.neighbours[:taps]), own_share)


def start(sweep: Sweep, weighting: Weighting) -> Context:
    used = [tap for tap, weight in enumerate(weighting.weights) if weight]
    return Context(sweep.ring(used), np.array(weighting.weights, float32)[used], weighting.own_share / 64)


@inline
def expect(context: Context, lane: int) -> Vector:
    """Return the expected magnitudes, all positive, of a vector of the ring's current step."""
    mass, weight = full(0, float32), full(0, float32)
    for tap in range(context.weights.size):
        left = load(context.ring.cells, context.ring.places[tap] + lane)
        mass = fma(left, context.weights[tap], mass)
        # A cell holds 0 or at least _SMALLEST, so this adds up the weights of those that exist, scaled exactly.
        weight = fma(lesser(left, _SMALLEST), context.weights[tap], weight)
    return where(weight > 0, mass / (weight * (1 / _SMALLEST)), _UNKNOWN)


@inline
def leave(context: Context, place: int, size: Vector, expected: Vector) -> None:
    """Note a vector's magnitudes for its later neighbours; lanes where `expected` is 0 have no cell."""
    blend = greater(fma(size - expected, context.own_share, expected), _SMALLEST)
    store(context.ring.cells, place, where(expected > 0, lesser(blend, 2.0**30), 0))
