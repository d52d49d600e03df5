"""Which cells to move, and how far, where pooled errors pass their limit."""

import math
from typing import Any, NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.mending.limits import LARGEST_VALUE, Limits
from tcompress.compiled.jit import kernel, subroutine
from tcompress.spec.derived.groups import Groups
from tcompress.spec.derived.spatial import Taps
from tcompress.spec.derived.tracing import Pool

_LEFT = 0.35  # of its error, that a cell may have after it has been pulled back


class Pulls(NamedTuple):
    """Flat places of cells, and the least and the greatest multiple of its present error that each is to have."""

    places: Array
    least: Any = -_LEFT
    greatest: Any = _LEFT


_NO_PULLS = Pulls(np.zeros(0, np.intp))


class _Lines(NamedTuple):
    """A chunk as three axes, with taps along the middle one."""

    errors: Array
    shares: Array  # of the same shape, or of length 1 on the first and the last axis
    marks: Array  # True for the cells that are to be pulled back, which count as exact
    firsts: Array
    weights: Array


@subroutine
def _check_sum(lines: _Lines, outer: int, row: int, inner: int) -> None:
    """Mark the cell that adds the most to a sum, if that is too large."""
    errors, shares, marks, firsts, weights = lines
    own_shares = shares[min(outer, len(shares) - 1), :, min(inner, shares.shape[2] - 1)]
    cells = range(max(firsts[row], 0), min(firsts[row] + weights.shape[1], errors.shape[1]))
    total = budget = 0.0
    for cell in cells:
        weight = weights[row, cell - firsts[row]]
        if weight != 0:
            total += weight * errors[outer, cell, inner] * (not marks[outer, cell, inner])
            budget += abs(weight) * own_shares[cell]
    if abs(total) > budget:
        culprit, most = 0, -np.inf
        for cell in cells:
            weight = weights[row, cell - firsts[row]]
            excess = weight * errors[outer, cell, inner] * np.sign(total) - abs(weight) * own_shares[cell]
            if weight != 0 and not marks[outer, cell, inner] and excess > most:
                culprit, most = cell, excess
        marks[outer, culprit, inner] = True


@kernel
def _check_all(lines: _Lines, least_budgets: Array) -> None:
    """Nearly every sum is within the least budget that its row has anywhere, which is quick to see."""
    (_, length, across), taps, errors = lines.errors.shape, lines.weights.shape[1], lines.errors.reshape(-1)
    for outer in range(len(lines.errors)):
        for row in range(lines.firsts.size):
            first, weights = lines.firsts[row], lines.weights[row]
            is_whole, start = 0 <= first <= length - taps, (outer * length + first) * across
            for inner in range(across):
                total = 0.0
                for tap in range(taps if is_whole else 0):
                    total += weights[np.uint64(tap)] * errors[np.uint64(start + tap * across + inner)]
                if not is_whole or abs(total) > least_budgets[row]:
                    _check_sum(lines, outer, row, inner)


@kernel
def _check_around(lines: _Lines, places: Array) -> None:
    """Check the sums that some cells are in. A gradient has two sums with the same cells at each end."""
    (_, length, across), taps = lines.errors.shape, lines.weights.shape[1]
    for place in places:
        last = place // across % length - lines.firsts[0] + 2
        for row in range(max(last - taps - 1, 0), min(last + 1, lines.firsts.size)):
            _check_sum(lines, place // (across * length), row, place % across)


class Account:
    """A pool of a chunk, whose errors can be checked again and again."""

    def __init__(self, pool: Pool, limits: Limits) -> None:
        self.pool, self._limits = pool, limits
        if isinstance(pool.over, Groups):
            # A mean is over the cells that are there, so a missing one has no share.
            self.budgets = pool.over.sums(
                np.where(limits.missing, 0, pool.shares) if limits.missing.any() else pool.shares
            )
        self._moves_seen: int | None = None

    def errors(self, decoded: Array, errors: Array | None = None) -> Array:
        """Return the pooled quantity's error in each cell. The values' own `errors` may be known."""
        if self.pool.errors:
            return self.pool.errors(decoded)
        return self._limits.errors(decoded) if errors is None else errors

    def pulls(self, decoded: Array, errors: Array, moved: list[Array]) -> Pulls:
        """Return what should bring the pool within its limits. There are no places only if it is within them.

        `moved` has the flat places of every move so far, in the order in which they were made.
        """
        seen, self._moves_seen = self._moves_seen, len(moved)
        if seen == len(moved):
            return _NO_PULLS
        own, over = self.errors(decoded, errors), self.pool.over
        if self.pool.errors and (lost := np.flatnonzero(np.abs(own) > LARGEST_VALUE)).size:
            self._moves_seen = None
            return Pulls(lost)
        if isinstance(over, Groups):
            return self._of_groups(over, own)
        return self._of_taps(over, own, None if seen is None else np.concatenate(moved[seen:]))

    def _of_taps(self, taps: Taps, errors: Array, changed: Array | None) -> Pulls:
        axis, shape = taps.axis, errors.shape
        errors = errors.reshape(math.prod(shape[:axis]), shape[axis], -1)
        shares = np.array(self.pool.shares, float, copy=None, ndmin=len(shape))
        if shares.size == shares.shape[axis]:
            shares = np.broadcast_to(shares.reshape(1, -1, 1), (1, shape[axis], 1))
        else:
            shares = np.broadcast_to(shares, shape).reshape(errors.shape)
        shares, weights = (np.require(each, None, ("C", "W")) for each in (shares, taps.weights))
        lines = _Lines(errors, shares, np.zeros(errors.shape, bool), taps.firsts, weights)
        if changed is None:
            cells = np.clip(taps.firsts[:, None] + np.arange(weights.shape[1]), 0, shape[axis] - 1)
            _check_all(lines, np.nansum(np.abs(weights) * shares.min(axis=(0, 2))[cells], axis=1))
        else:
            _check_around(lines, changed)
        return Pulls(np.flatnonzero(lines.marks))

    def _of_groups(self, groups: Groups, errors: Array) -> Pulls:
        """In each group that is over its budget, take the cells that add the most, until they have enough to give."""
        sums = groups.sums(errors)
        if not (is_over := ~(np.abs(sums) <= self.budgets)).any():
            return _NO_PULLS
        gains = groups.spread(np.where(is_over, np.sign(sums), 0).astype(np.int8)) * errors
        # Sorting is slow, so small gains are left out where the large ones are enough.
        for least in (0.5, 0.1, 0.01, 0.0) if np.mean(is_over) > 0.1 else (0.0,):
            places = np.flatnonzero(gains > least * gains.max() if least else gains > 0)
            owners, own = groups.of_places(places), gains.reshape(-1)[places]
            if np.all(np.bincount(owners, own, sums.size) >= 1.5 * (np.abs(sums) - self.budgets).reshape(-1)):
                break
        gains = own
        order = np.argsort(owners - 0.5 * gains / gains.max(), kind="stable")
        places, owners, gains = places[order], owners[order], gains[order]
        given = np.cumsum(gains) - gains
        budgets = self.budgets.flat[owners]
        lacking = np.abs(sums.flat[owners]) - budgets - (1 - _LEFT / 2) * (given - given[owners.searchsorted(owners)])
        places, lacking, gains, budgets = (each[lacking > 0] for each in (places, lacking, gains, budgets))
        # A cell that has enough alone must not give so much that the sum passes the other end of its budget.
        is_last = lacking < gains
        least = np.where(is_last, np.maximum(1 - (lacking + 2 * budgets) / gains, -1), -_LEFT)
        return Pulls(places, least, np.where(is_last, 1 - lacking / gains, _LEFT))
