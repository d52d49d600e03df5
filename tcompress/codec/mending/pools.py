"""Which cells to move, and how far, where pooled errors pass their limit."""

import math
from typing import Any, NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.mending.limits import Limits
from tcompress.compiled.jit import kernel
from tcompress.spec.derived.groups import Groups
from tcompress.spec.derived.spatial import Taps
from tcompress.spec.derived.tracing import Pool

_LEFT = 0.35  # of its error, that a cell may have after it has been pulled back


class Pulls(NamedTuple):
    """Flat places of cells, and the least and the greatest multiple of its present error that each is to have."""

    places: Array
    least: Any = -_LEFT
    greatest: Any = _LEFT


@kernel
def _mark_culprits(errors: Array, shares: Array, firsts: Array, weights: Array, scratch: Array, marks: Array) -> None:
    """Along the middle axis, mark the cell that adds the most to each sum that is too large, and count it as exact."""
    (_, length, across), taps = errors.shape, weights.shape[1]
    for outer in range(len(errors)):
        own, limits, marked = errors[outer], shares[outer], marks[outer]
        for row in range(firsts.size):
            first = firsts[row]
            start, stop = max(-first, 0), min(taps, length - first)
            for inner in range(across):
                total = budget = 0.0
                for tap in range(start, stop):
                    cell, weight = np.uint64(first + tap), weights[row, np.uint64(tap)]
                    if weight:
                        total += 0.0 if marked[cell, inner] else weight * own[cell, inner]
                        budget += abs(weight) * limits[cell, inner]
                if abs(total) > budget:
                    for tap in range(start, stop):
                        cell, weight = np.uint64(first + tap), weights[row, np.uint64(tap)]
                        excess = weight * own[cell, inner] * np.sign(total) - abs(weight) * limits[cell, inner]
                        scratch[tap - start] = excess if weight and not marked[cell, inner] else -np.inf
                    marked[first + start + np.argmax(scratch[: stop - start]), inner] = True


class Account:
    """A pool of a chunk, whose errors can be checked again and again."""

    def __init__(self, pool: Pool, limits: Limits) -> None:
        self.pool, self._limits = pool, limits
        if isinstance(pool.over, Groups):
            # A mean is over the cells that are there, so a missing one has no share.
            self.budgets = pool.over.sums(
                np.where(limits.missing, 0, pool.shares) if limits.missing.any() else pool.shares
            )
        else:
            axis, shape = pool.over.axis, limits.shape
            self._lines = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
            self._shares = np.array(np.broadcast_to(pool.shares, shape), order="C").reshape(self._lines)

    def errors(self, decoded: Array, errors: Array | None = None) -> Array:
        """Return the pooled quantity's error in each cell. The values' own `errors` may be known."""
        if self.pool.errors:
            return self.pool.errors(decoded)
        return self._limits.errors(decoded) if errors is None else errors

    def pulls(self, decoded: Array, errors: Array) -> Pulls:
        """Return what should bring the pool within its limits. There are no places only if it is within them."""
        own, over = self.errors(decoded, errors), self.pool.over
        if self.pool.errors and (lost := np.flatnonzero(np.isinf(own))).size:
            return Pulls(lost)
        return self._of_groups(over, own) if isinstance(over, Groups) else self._of_taps(over, own)

    def _of_taps(self, taps: Taps, errors: Array) -> Pulls:
        marks, weights = np.zeros(self._lines, bool), np.array(taps.weights, order="C")
        _mark_culprits(
            errors.reshape(self._lines), self._shares, taps.firsts, weights, np.empty(weights.shape[1]), marks
        )
        return Pulls(np.flatnonzero(marks))

    def _of_groups(self, groups: Groups, errors: Array) -> Pulls:
        """In each group that is over its budget, take the cells that add the most, until they have enough to give."""
        sums = groups.sums(errors)
        if not (is_over := ~(np.abs(sums) <= self.budgets)).any():
            return Pulls(np.zeros(0, np.intp))
        places = np.flatnonzero(groups.spread(np.where(is_over, np.sign(sums), 0).astype(np.int8)) * errors > 0)
        if not places.size:
            raise FloatingPointError
        owners, gains = groups.of_places(places), np.abs(errors.reshape(-1)[places])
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
