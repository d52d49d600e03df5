"""From decoded values that keep most conditions to values that keep them all."""

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.clamping import confine
from tcompress.codec.entropy import rans
from tcompress.codec.mended import shifts
from tcompress.codec.mended.flips import Flips
from tcompress.codec.mended.layout import MOST_HALVINGS, Moves
from tcompress.codec.mended.shifts import BY_SIZE, BY_VALUE, EVEN, MOST_LAYERS, Layer
from tcompress.codec.mending.limits import Limits, at
from tcompress.codec.mending.pools import Account
from tcompress.spec.derived.groups import Groups

# From these rounds on, a cell that is pulled goes within its own share of the pool, and then becomes exact.
_STRICT_ROUND, _EXACT_ROUND, _LAST_ROUND = 6, 12, 40
_EXACT = -1  # in place of a number of halvings
_NUDGE = 2.0**-10


class Mending:
    """The shifts, flips and moves for a chunk's decoded values, and the values that they give."""

    def __init__(self, limits: Limits, values: Array) -> None:
        """`values` are float64 with NaN in the holes, and are used up."""
        self._limits, self._accounts = limits, [Account(pool, limits) for pool in limits.pools]
        self.layers: list[Layer] = []
        self._moved: list[Array] = []  # the places of each batch of moves
        values = self._shifted(values)
        self.flips = self._flipped(values)
        self.decoded = self._as_stored(values)
        self._before, self.errors = self.decoded.flatten(), limits.errors(self.decoded)
        self._quantum = max(float(self.errors.max()), -float(self.errors.min()))
        self._multiples, self._halvings = np.zeros(values.size, np.int32), np.zeros(values.size, np.int8)

    def _as_stored(self, values: Array) -> Array:
        decoded = self._limits.span.cast(values)
        if self._limits.holes is not None:
            np.copyto(decoded, self._limits.values, where=self._limits.holes)
        return decoded

    def _shifted(self, values: Array) -> Array:
        totals = [each for each in self._accounts if isinstance(each.pool.over, Groups)]
        # One pool's shifts disturb another's totals, but less in each turn.
        for account in (totals * (3 if len(totals) > 1 else 1))[:MOST_LAYERS]:
            if layer := self._layer(account, values):
                self.layers.append(layer)
                values = layer.applied(values)
        return values

    def _layer(self, account: Account, values: Array) -> Layer | None:
        limits, groups = self._limits, account.pool.over
        assert isinstance(groups, Groups)

        def totals(shifted: Array) -> Array:
            return groups.sums(account.errors(self._as_stored(shifted)))

        now, none = totals(values.copy()), np.zeros(groups.blocks.shape, np.int32)
        if (np.abs(now) <= account.budgets).all():
            return None
        # Cells take part by their bounds, so that a trace species does not pay for the errors of a main one.
        largest = min(limits.span.high - limits.span.low, 4 * limits.tolerance.rms)
        weights = np.array(np.minimum(limits.bound, largest), ndmin=values.ndim)
        weights = _along_few_axes(weights, groups)
        layers, size = [Layer(groups, EVEN, weights, none)], max(-limits.span.low, limits.span.high)
        if limits.tolerance.relative < np.inf:
            layers = [Layer(groups, BY_SIZE, np.full([1] * values.ndim, limits.tolerance.relative), none)]
        elif account.pool.errors:
            layers.append(Layer(groups, BY_VALUE, weights / size, none))
        slopes = [self._slopes(account, layer, values) for layer in layers]
        best = int(np.argmin([np.fmin(np.abs(now / each), 1).mean() for each in slopes]))  # it has the least way to go
        return shifts.solved(layers[best], values, totals, now, account.budgets, slopes[best])

    def _slopes(self, account: Account, layer: Layer, values: Array) -> Array:
        """Return what a shift of 1 would add to each group's total, if no cell were clamped."""
        holes, originals = self._limits.holes, self._limits.values
        units = layer.units(values) if holes is None else np.where(holes, 0, layer.units(values))
        if not account.pool.errors:
            return layer.groups.sums(units)
        return layer.groups.sums(account.pool.errors(originals + _NUDGE * units.astype(float))) / _NUDGE

    def _flipped(self, values: Array) -> Flips | None:
        limits = self._limits
        if not (gates := limits.gates()):
            return None
        confine(values, limits.span.low, limits.span.high)
        wrong = np.flatnonzero(limits.sides(self._as_stored(values.copy())) != limits.sides(limits.values))
        return Flips.applied(gates, values, limits.values, wrong) if wrong.size else None

    def finish(self) -> bool:
        """Move single cells until every condition holds. Return False if that does not come about."""
        limits = self._limits
        self._move(limits.suspects(self.decoded, self.errors), -np.inf, np.inf)
        self._make_exact(limits.pinned)
        accounts = [*self._accounts, *(Account(pool, limits) for pool in limits.balances())]
        for number in range(_LAST_ROUND):
            were_over = [self._pull(account, number) for account in accounts]
            if not any(were_over):
                return True
        return False

    def _pull(self, account: Account, number: int) -> bool:
        """Move the cells that put a pool over its limits, in a round of this number. Tell whether there were any."""
        places, *multiples = account.pulls(self.decoded, self.errors, self._moved)
        if not places.size:
            return False
        self._moved.append(places)
        if number >= _EXACT_ROUND:
            self._make_exact(places)
        else:
            ends = np.array([each * self.errors.take(places) for each in multiples])
            least, greatest = ends.min(axis=0), ends.max(axis=0)
            if number >= _STRICT_ROUND:
                safe = np.minimum(at(account.pool.safe, self._limits.shape, places), greatest - least)
                least, greatest = -safe, safe
            self._move(places, least, greatest)
        return True

    def _move(self, places: Array, least: Array | float, greatest: Array | float) -> None:
        """Give cells errors within a range, and within their own limits, by the move with the fewest halvings."""
        limits, (low, high) = self._limits, self._limits.error_range(places)
        originals, before = limits.values.take(places).astype(float), self._before[places].astype(float)
        low, high = np.maximum(low, least), np.minimum(high, greatest)
        is_too_low = before - originals < low
        needed = np.where(is_too_low, low - (before - originals), np.minimum(high - (before - originals), 0))
        for halvings in range(MOST_HALVINGS + 1):
            if not places.size:
                return
            multiples = np.ceil(np.abs(needed) / (self._quantum / (1 << halvings)))
            is_possible = (multiples < rans.LARGEST // 4) & ((multiples % 2 == 1) | (not halvings))
            multiples = np.where(is_possible, np.copysign(multiples, needed), 0)
            after = Moves(self._quantum, places, multiples, np.array(halvings)).moved(before, limits.span)
            after = np.where(multiples == 0, self._before[places], after)
            errors = after - originals
            fits = (low <= errors) & (errors <= high) & ~limits.are_outside(after, errors, places)
            done = places[fits]
            self.decoded.put(done, after[fits])
            self.errors.put(done, errors[fits])
            self._multiples[done], self._halvings[done] = multiples[fits], halvings
            rest = (each[~fits] for each in (places, originals, before, low, high, needed))
            places, originals, before, low, high, needed = rest
        self._make_exact(places)

    def _make_exact(self, places: Array) -> None:
        self.decoded.put(places, self._limits.values.take(places))
        self.errors.put(places, 0)
        self._multiples[places], self._halvings[places] = 0, _EXACT

    @property
    def moves(self) -> Moves:
        places = np.flatnonzero(self._multiples != 0)
        return Moves(self._quantum, places, self._multiples[places], self._halvings[places].astype(np.int32))

    @property
    def stragglers(self) -> Array:
        return np.flatnonzero(self._halvings == _EXACT)


def _along_few_axes(weights: Array, groups: Groups) -> Array:
    """Return weights that are cheap to store: they vary only along the axes that a group spans from end to end."""
    lengths = zip(weights.shape, groups.sides)
    spanned = [axis for axis, (length, side) in enumerate(lengths) if 1 < length <= side]
    kept = [min(spanned, key=lambda axis: weights.shape[axis])] if spanned else []
    others = tuple(axis for axis in range(weights.ndim) if axis not in kept)
    return np.mean(weights, others, keepdims=True)
