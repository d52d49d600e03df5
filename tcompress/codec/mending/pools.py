"""Which cells to move, and how far, where pooled errors pass their limit."""

import math
from typing import Any, NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.mending.limits import LARGEST_VALUE, Limits
from tcompress.compiled.jit import inline, kernel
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


@inline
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


@inline
def _add_products(totals: Array, weights: Array, values: Array) -> None:
    for at in range(totals.size):
        totals[at] += weights[at] * values[at]


@kernel
def _check_all(lines: _Lines, by_tap: Array, lead: int, least_budgets: Array, totals: Array) -> None:
    """Nearly every sum is within the least budget that its row has anywhere, which is quick to see.

    `by_tap` is the weights, transposed. A row's first cell is `lead` places after it, or else its budget is negative.
    """
    (_, length, across), rows = lines.errors.shape, lines.firsts.size
    start = min(max(-lead, 0), rows)
    stop = max(min(rows, length - len(by_tap) + 1 - lead), start)
    for outer in range(len(lines.errors)):
        plane = lines.errors[outer].reshape(-1)
        if across == 1:  # then the rows are what lies side by side
            own = totals[start:stop]
            own[:] = 0
            for tap, weights in enumerate(by_tap):
                _add_products(own, weights[start:stop], plane[start + lead + tap :])
            for row in range(rows):
                if abs(totals[row]) > least_budgets[row]:
                    _check_sum(lines, outer, row, 0)
            continue
        for row in range(rows):
            totals[:across] = 0
            for tap in range(len(by_tap) if least_budgets[row] >= 0 else 0):
                weight, cells = by_tap[tap, row], plane[(lines.firsts[row] + tap) * across :]
                for inner in range(across):
                    totals[inner] += weight * cells[inner]
            for inner in range(across):
                if abs(totals[inner]) > least_budgets[row]:
                    _check_sum(lines, outer, row, inner)


@kernel
def _check_around(lines: _Lines, places: Array) -> None:
    """Check the sums that some cells are in. A gradient has two sums with the same cells at each end."""
    (_, length, across), taps = lines.errors.shape, lines.weights.shape[1]
    for place in places:
        line = place // across
        outer = line // length
        cell, inner = line - outer * length, place - line * across
        last = cell - lines.firsts[0] + 2
        for row in range(max(last - taps - 1, 0), min(last + 1, lines.firsts.size)):
            if 0 <= cell - lines.firsts[row] < taps:
                _check_sum(lines, outer, row, inner)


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
            cells, leads = taps.firsts[:, None] + np.arange(weights.shape[1]), taps.firsts - np.arange(len(weights))
            budgets = np.nansum(np.abs(weights) * shares.min(axis=(0, 2)).take(cells, mode="clip"), axis=1)
            lead = int(leads[len(leads) // 2])
            budgets[(leads != lead) | (cells[:, 0] < 0) | (cells[:, -1] >= shape[axis])] = -1
            _check_all(lines, weights.T.copy(), lead, budgets, np.zeros(max(len(weights), errors.shape[2])))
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
        for cut in (0.5, 0.1, 0.01, 0.0) if np.mean(is_over) > 0.1 else (0.0,):
            places = np.flatnonzero(gains > cut * gains.max() if cut else gains > 0)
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
