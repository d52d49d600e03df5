"""The quick way to no bias, from each slice's mean error alone: find none, or shift whole slices.

A shift of a whole slice needs room in every cell. The fast effort's model leaves that room where a bias is likely.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import int32, uint32

from tcompress.base.arrays import Array
from tcompress.codec.bias import balance
from tcompress.codec.bias.balance import ErrorShares
from tcompress.codec.bias.shifts import LONGEST_SIDE, Layer
from tcompress.codec.models import rates
from tcompress.codec.models.base import Field
from tcompress.compiled.jit import kernel
from tcompress.spec.structure import Slicing

_SAMPLES, _LEAST_LIFTED = 1024, 0.05
_MOST_ROUNDS = 6  # the slices along one axis cross those along another, so mending one kind may spoil the other


def leading_axes(slicing: Slicing) -> int:
    """Return how many axes come before those of a *run*: cells that follow each other, and lie in the same slices."""
    return max((max(axes) + 1 for axes in slicing), default=0)


def means(shares: Array, shape: tuple[int, ...], leading: int, present: Array | None) -> ErrorShares:
    """Return errors with one cell for each run, given each run's mean share with the holes counted as exact."""
    shares = shares.reshape(shape[:leading] + (1,) * (len(shape) - leading))
    if present is None:
        return ErrorShares(shares, None)
    weights = balance.slice_sums(present, tuple(range(leading))) / math.prod(shape[leading:])
    return ErrorShares(shares / np.maximum(weights, 1e-30), weights)


def are_biased(runs: ErrorShares, slicing: Slicing) -> bool:
    is_even = runs.weights is None and np.abs(runs.shares).max() <= balance.SLICE.limit
    if is_even and abs(runs.shares.sum()) <= balance.WHOLE.limit * runs.shares.size:
        return False
    return runs.are_biased(slicing)


@kernel
def _highest_at_the_bottom(wanted: Array, numbers: Array) -> Any:
    """Return the highest number among the cells that hold the least value, which were asked for as 0 or 1."""
    highest = int32(0)
    for at in range(wanted.size):
        highest = max(highest, numbers[at] if uint32(wanted[at]) <= 1 else int32(0))
    return highest


class Plan(NamedTuple):
    """Shifts of whole slices. They are added before any floor's clamp, so that the cells below it stay there."""

    moves: Array  # in numbers, with a length of 1 along the axes that they do not depend on
    per_share: float  # the numbers by which a slice must move, for its mean error to move by a bound
    room: float

    @staticmethod
    def of(field: Field, numbers: Array, floor: int, per_bound: float, room: float) -> "Plan":
        """Return a plan to move nothing yet. `room` is how far every number may move, and keep its bound."""
        if floor and room >= 1:
            wanted, flat = field.values.reshape(-1), np.require(numbers, None, ("C", "W")).reshape(-1)
            room, every = min(room, floor - _highest_at_the_bottom(wanted, flat)), rates.stride(flat.size, _SAMPLES)
            per_bound /= max(float(np.mean(flat[::every] > floor)), _LEAST_LIFTED)
        return Plan(np.zeros((1,) * numbers.ndim), per_bound, min(room, field.top) if field.step > 1 else 0)

    def extended(self, runs: ErrorShares, slicing: Slicing) -> "Plan | None":
        """Return the plan with further moves against the errors that it left, unless those take too much room."""
        further = np.zeros(self.moves.shape)
        weights = np.ones(runs.shares.shape) if runs.weights is None else runs.weights
        for _ in range(_MOST_ROUNDS if self.room >= 1 else 0):
            moved = ErrorShares(runs.shares + further / self.per_share, weights)
            if not (missed := next(moved.excesses(slicing, aimed=True), None)):
                return self._replace(moves=self.moves + further)
            target, over = missed
            sizes = np.maximum(balance.slice_sums(weights, target.axes), 1e-30)
            further = further - np.sign(over) * np.ceil(np.abs(over) / sizes * self.per_share)
            if np.abs(self.moves + further).max() > self.room:
                break
        return None

    @property
    def layer(self) -> Layer:
        sides = tuple(0 if length > 1 else LONGEST_SIDE for length in self.moves.shape)
        return Layer(sides, 1, self.moves.astype(int32))
