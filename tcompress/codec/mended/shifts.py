"""Shifts of whole groups of cells, which bring each group's total within its limit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.codec import plain, wire
from tcompress.codec.entropy import integers, rans
from tcompress.spec.derived.groups import Groups

MOST_LAYERS = 16
# A cell's shift is also in proportion to nothing else, to its value, or to its size.
EVEN, BY_VALUE, BY_SIZE = range(3)
_ROUNDS = 6
_SETTLED = 0.002  # of the groups; single cells are moved in so few, rather than all the groups tried again


class Layer(NamedTuple):
    groups: Groups
    manner: int
    weights: Array  # broadcasts to the cells
    shifts: Array  # a whole number for each group

    def units(self, values: Array) -> Array:
        """Return how far each cell goes if its group's shift is 1."""
        return (
            self.weights if self.manner == EVEN else self.weights * (values if self.manner == BY_VALUE else abs(values))
        )

    def applied(self, values: Array) -> Array:
        if self.manner == EVEN and self.weights.size == 1:
            return values + self.groups.spread(self.shifts * self.weights)
        return values + self.groups.spread(self.shifts) * self.units(values)

    def to_bytes(self) -> bytes:
        sides, (starts, shape) = self.groups
        # A block that begins before the chunk is described by the cells of it that lie within.
        firsts = [min(side - start % side, length) for side, start, length in zip(sides, starts, shape)]
        varying = sum(1 << axis for axis, length in enumerate(self.weights.shape) if length > 1)
        head = wire.counts(*map(min, sides, shape), *firsts, self.manner, varying)
        return head + wire.sized(plain.encode(self.weights)) + wire.sized(integers.encode(self.shifts))

    @staticmethod
    def from_bytes(reader: wire.Reader, shape: Shape) -> "Layer":
        sides = tuple(reader.count(length, "block of shifts", least=1) for length in shape)
        groups = Groups(sides, Box(tuple(side - reader.count(side, "first block", least=1) for side in sides), shape))
        manner, varying = reader.count(BY_SIZE, "manner of shifts"), reader.count((1 << len(shape)) - 1, "weights")
        own_shape = tuple(length if varying >> axis & 1 else 1 for axis, length in enumerate(shape))
        weights = plain.decode(reader.sized(), own_shape, np.dtype(float))
        return Layer(groups, manner, weights, integers.decode(reader.sized(), groups.blocks.shape))


def solved(
    layer: Layer, values: Array, totals: Callable[[Array], Array], now: Array, budgets: Array, slopes: Array
) -> Layer | None:
    """Find shifts that bring totals within their budgets, by the secant method: clamps and curves bend the way there.

    `totals` gives each group's error for some values, and `now` is that without shifts. `slopes` are about what a
    shift of 1 adds to it, where the layer's weights are the most that cells can take.
    """
    can_help = (np.abs(now) > budgets) & (np.abs(now) < np.abs(slopes)) & (budgets > 0)
    if not can_help.any():
        return None
    # One step must fit between the two ends of nearly every group's budget.
    quantum = 1.96 * float(np.quantile((budgets / np.abs(slopes))[can_help], 0.02))
    if not quantum * rans.LARGEST > 2:
        return None
    layer, slopes, furthest = layer._replace(weights=layer.weights * quantum), slopes * quantum, np.ceil(2 / quantum)
    shifts = best = np.zeros(now.shape)
    least, steepness = np.abs(now), np.ones(now.shape)
    for _ in range(_ROUNDS):
        is_off = can_help & (least > budgets)
        if np.count_nonzero(is_off) <= _SETTLED * np.count_nonzero(can_help):
            break
        wanted = -now / (slopes * steepness)
        steps = np.where(is_off, np.copysign(np.maximum(np.rint(np.abs(wanted)), 1), wanted), 0)
        before, earlier, shifts = now, shifts, np.clip(shifts + steps, -furthest, furthest)
        now = totals(layer._replace(shifts=shifts).applied(values))
        steepness = np.fmin(np.fmax((now - before) / ((shifts - earlier) * slopes), 1 / 8), 8)
        best, least = np.where(np.abs(now) < least, shifts, best), np.fmin(np.abs(now), least)
    return layer._replace(shifts=best.astype(np.int32)) if best.any() else None
