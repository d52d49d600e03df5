"""All that is asked of each cell of a mended chunk, gathered from its tolerance and its conditions."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box
from tcompress.codec import plain
from tcompress.codec.audit import cell_limits
from tcompress.codec.bias.balance import targets
from tcompress.codec.mended.flips import Gates
from tcompress.codec.mended.layout import Span
from tcompress.spec.derived.allowance import KEPT, Allowance
from tcompress.spec.derived.groups import Groups
from tcompress.spec.derived.tracing import Conditions, Pool
from tcompress.spec.tolerance import MOST_COMPONENTS, Tolerance

LARGEST_VALUE = 1e290  # so that sums do not overflow
_MANY = 0.002  # of the cells: if so many must be exact, a mask of them costs less than a list
_FEW_CUTS, _PIECE = 8, 1 << 15
# Negative values are taken for rounding errors if their sum is below this share of a limit for each cell,
_NEGLIGIBLE = 0.002
_FEW = 0.0005  # and if at most this share of the cells lie more than their limit below zero.


def at(values: Any, shape: tuple[int, ...], places: Array) -> Any:
    """Return a number as it is, and of an array that broadcasts the cells at some flat places."""
    if not np.ndim(values):
        return values
    if values.shape == shape and values.flags.c_contiguous:
        return values.take(places)
    return np.broadcast_to(values, shape)[np.unravel_index(places, shape)]


def tolerated(values: Array, tolerance: Tolerance) -> Any:
    """Return the largest error that a tolerance allows each cell, as a number or an array that broadcasts."""
    if stacked := tolerance.components:
        owners = stacked.of(np.arange(values.shape[stacked.axis])) % MOST_COMPONENTS
        owners, limits = owners.reshape(-1, *[1] * (values.ndim - 1 - stacked.axis)), np.zeros([1] * values.ndim)
        for component in np.unique(owners):
            limits = np.where(owners == component, tolerated(values, tolerance.component_limits[component]), limits)
        return limits
    if tolerance.relative == math.inf and not tolerance.level_errors:
        return np.float64(tolerance.absolute)
    if tolerance.relative == math.inf:
        values = np.empty([length if axis == tolerance.level_axis else 1 for axis, length in enumerate(values.shape)])
    elif not tolerance.floor:  # signs are kept
        tolerance = replace(tolerance, relative=min(tolerance.relative, KEPT))
    return np.fmax(cell_limits(values, (slice(None),) * values.ndim, tolerance), 0)


def _next(values: Array, direction: int) -> Array:
    """Return the next values of the dtype."""
    if values.dtype.kind == "f":
        return np.nextafter(values, values.dtype.type(direction * math.inf))
    return values + 1 if direction > 0 else values - 1


class Limits:
    def __init__(self, values: Array, tolerance: Tolerance, conditions: Conditions) -> None:
        self.values, self.tolerance, self.shape = values, tolerance, values.shape
        self.curves = conditions.curves  # they are no part of the allowances here
        self.tolerated = tolerated(values, tolerance)
        given = plain.unrepeated(conditions.limits) if np.ndim(conditions.limits) else conditions.limits
        self.bound = np.minimum(self.tolerated, given)  # what the user's bounds on the values come to
        self.further = Allowance.within(given) & conditions.allowance  # beside the tolerance
        self.allowance = Allowance.within(self.bound) & conditions.allowance
        # A pool asks nothing more if each cell is within its share anyway.
        self.pools = [pool for pool in conditions.pools if any(np.any(pool.safe < side) for side in self.allowance)]
        # The least value of the dtype that is not below each threshold.
        cuts = np.array(tolerance.thresholds, float)
        held = (cuts if values.dtype.kind == "f" else np.ceil(cuts)).astype(values.dtype)
        self._cuts = np.unique(np.where(held < cuts, _next(held, 1), held))

    def set_cells_aside(self) -> bool:
        """Find the holes, the few other cells that must be exact, and the span of the rest. Tell if there is a rest."""
        values, tolerance, is_whole = self.values, self.tolerance, self.values.dtype.kind != "f"
        self.missing = holes = tolerance.missing.mask(values)
        for value in tolerance.kept:
            holes = holes | (values == value)
        exact = np.maximum(*self.allowance) < (1 if is_whole else math.ulp(0.0))
        for value in self._alone():
            exact = exact | (values == value)
        aside = holes | exact if np.any(exact) else holes
        if aside.all():
            return False
        holes = aside if np.count_nonzero(aside) - np.count_nonzero(holes) > _MANY * values.size else holes
        self.holes = holes if holes.any() else None
        rest = values[~aside] if aside.any() else values
        self.span = Span(float(rest.min()), float(rest.max()), values.dtype)
        if self.span.low < 0 < self.span.high and self._rests_on_zero(aside):
            self.span = self.span._replace(low=0.0)
        ends = (int(np.argmax(values == end)) for end in tolerance.extremes)
        firsts = [place for place, end in zip(ends, tolerance.extremes) if values.flat[place] == end]
        pinned = np.union1d(np.flatnonzero(aside & ~holes), firsts).astype(np.intp)
        self.pinned = pinned[~holes.flat[pinned]]
        return True

    def _alone(self) -> Array:
        """Return the values that lie on a threshold, or that the thresholds leave no other value to become."""
        low, high = np.array(self.tolerance.extremes, self.values.dtype)[[0, -1]]
        firsts, lasts = np.append(low, self._cuts), np.append(_next(self._cuts, -1), high)
        return firsts[firsts == lasts]

    def _rests_on_zero(self, aside: Array) -> bool:
        """Tell whether the negative values are only a few rounding errors, so that no other cell should join them."""
        if np.count_nonzero(self.values < -np.max(self.bound)) > _FEW * self.values.size + np.count_nonzero(aside):
            return False
        places = np.flatnonzero((self.values < 0) & ~aside)
        depths = -self.values.take(places) / np.minimum(self.allowance_at(places).up, self.tolerance.rms)
        is_deep = ~(depths < 1)
        return bool(is_deep.sum() <= _FEW * aside.size and depths[~is_deep].sum() <= _NEGLIGIBLE * aside.size)

    @property
    def cuts_through(self) -> bool:
        """Whether any threshold could be crossed."""
        return bool(self._cuts.size)

    def gates(self) -> Gates | None:
        """Return the thresholds within the span. Two with one value between them are one: that is set aside."""
        cuts = self._cuts
        is_apart = _next(cuts[:-1], 1) != cuts[1:]
        below, above = (
            _next(cuts[np.append(True, is_apart)[: cuts.size]], -1),
            cuts[np.append(is_apart, True)[: cuts.size]],
        )
        within = (below >= np.float64(self.span.low)) & (above <= np.float64(self.span.high))
        return Gates(below[within].astype(float), above[within].astype(float)) if within.any() else None

    def sides(self, values: Array) -> Any:
        """Count the thresholds that each value has reached."""
        if self._cuts.size > _FEW_CUTS:
            return self._cuts.searchsorted(values, "right")
        return sum((values >= cut).view(np.uint8) for cut in self._cuts)

    def errors(self, decoded: Array) -> Array:
        """Return the errors in float64, with 0 in the holes."""
        errors = np.subtract(decoded, self.values, dtype=float)
        if self.holes is not None:
            np.copyto(errors, 0, where=self.holes)
        return errors

    def are_outside(self, decoded: Array, errors: Array, places: Array | None = None) -> Array:
        """Tell which cells break a limit other than a curve: of the whole chunk, or of those at some flat places."""

        def own(values: Any) -> Any:
            return values if places is None else at(values, self.shape, places)

        outside = (errors < -own(self.allowance.down)) | (errors > own(self.allowance.up))
        if self.cuts_through:
            outside |= self.sides(decoded) != self.sides(own(self.values))
        for marker in self.tolerance.missing.values:
            if self.span.low <= marker <= self.span.high:
                outside |= (decoded == marker) & (own(self.values) != marker)
        return outside

    def suspects(self, decoded: Array, errors: Array) -> Array:
        """Return the flat places of the cells that break a limit of their own, and maybe of others."""
        outside = self.are_outside(decoded, errors).reshape(-1)
        for curve, start in itertools.product(self.curves, range(0, outside.size, _PIECE)):
            piece = slice(start, start + _PIECE)
            outside[piece] |= curve.is_broken(self.values.reshape(-1)[piece], decoded.reshape(-1)[piece])
        return np.flatnonzero(outside if self.holes is None else outside & ~self.holes.reshape(-1))

    def allowance_at(self, places: Array) -> Allowance:
        own = Conditions(allowance=self.allowance.mapped(lambda side: at(side, self.shape, places)), curves=self.curves)
        return own.traced(self.values.take(places)).allowance

    def error_range(self, places: Array) -> tuple[Array, Array]:
        """Return the least and the greatest error that some cells may have."""
        (down, up), originals = self.allowance_at(places), self.values.take(places)
        sides = self.sides(originals)
        floors, ceilings = np.append(-np.inf, self._cuts), np.append(_next(self._cuts, -1), np.inf)
        wide = originals.astype(float)
        return np.maximum(-down, floors[sides] - wide), np.minimum(up, ceilings[sides] - wide)

    def balances(self) -> Iterator[Pool]:
        """Yield pools that keep the chunk, and each of its steps and levels, free of bias."""
        scale = np.minimum(self.bound, self.tolerance.bias_scale)

        def as_shares(decoded: Array) -> Array:
            return np.divide(self.errors(decoded), scale, out=np.zeros(self.shape), where=scale > 0)

        for target in targets(self.tolerance.slicing):
            sides = tuple(1 if axis in target.axes else length for axis, length in enumerate(self.shape))
            groups, safe = Groups(sides, Box.whole(self.shape)), target.limit * scale
            yield Pool(groups, safe, safe)
            if np.ndim(scale):  # each cell counts by its limit in a total, and the same in a mean of shares
                yield Pool(groups, target.limit, safe, as_shares)
