"""The quick way to no bias, from each slice's mean error alone: find none, or shift whole slices.

A shift of a whole slice needs room in every cell. The fast effort's model leaves that room where a bias is likely.
"""

import math

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.bias import balance
from tcompress.codec.bias.balance import ErrorShares
from tcompress.codec.bias.shifts import LONGEST_SIDE, Layer
from tcompress.spec.structure import Slicing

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


def plan(runs: ErrorShares, slicing: Slicing, per_bound: float, room: float) -> Layer | None:
    """Return shifts of up to `room` numbers that leave no bias, if there are such. `per_bound` numbers make a bound."""
    moves = np.zeros((1,) * runs.shares.ndim)
    weights = np.ones(runs.shares.shape) if runs.weights is None else runs.weights
    for _ in range(_MOST_ROUNDS):
        moved = ErrorShares(runs.shares + moves / per_bound, weights)
        if not (missed := next(moved.excesses(slicing, aimed=True), None)):
            sides = tuple(0 if length > 1 else LONGEST_SIDE for length in moves.shape)
            return Layer(sides, 1, moves.astype(np.int32))
        target, over = missed
        sizes = np.maximum(balance.slice_sums(weights, target.axes), 1e-30)
        moves = moves - np.sign(over) * np.ceil(np.abs(over) / sizes * per_bound)
        if np.abs(moves).max() > room:
            break
    return None
