"""Which steps the values are first encoded with: one for all, one for each class of cells, or one for each value.

Each way is given a cost in bits on a sample. A wrong estimate costs bytes, never accuracy, since mending follows.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.mended import warp
from tcompress.codec.mended.layout import FLOATS, MOST_HALVINGS, MOST_PARTS
from tcompress.codec.mended.warp import Warp
from tcompress.codec.mending.limits import Limits, at, tolerated
from tcompress.spec.derived.allowance import FREE, Allowance
from tcompress.spec.derived.groups import Groups
from tcompress.spec.derived.spatial import Taps
from tcompress.spec.derived.tracing import Conditions
from tcompress.spec.tolerance import Tolerance

_SAMPLE = 4096
_LEVELS = MOST_PARTS // 2  # steps to choose from, by rank and again by size
_MOVE_BITS, _HALVING_BITS = 4.0, 1.3  # beside those that say which cell is moved
_MASK_BITS, _COAST_BITS = 3.0, 1.0  # for two neighbours in different classes: in the masks, and in worse predictions
_PART_BITS, _PART_SHARE = (
    1500,
    0.02,
)  # that each further part costs, and the share that it must save to be worth its time
_WARP_BITS, _WARP_SHARE = 1800, 0.02
_MOVES_PER_SUM = 0.75  # that is over its limit, since one move mends several
_LOOSENESSES = np.linspace(1, 2, 21)


class Plan(NamedTuple):
    """Cells go to the last step that is within what they want, or else the first. A warp takes the place of steps."""

    steps: tuple[float, ...]
    wanted: Any
    share: float  # of the tolerance's own limits, which hold too unless there is a warp
    warp: Warp | None = None


def _move_bits(share: Any) -> Any:
    """Return the bits a value that it takes to move this share of the cells."""
    return share * (_MOVE_BITS - np.log2(np.maximum(share, 1e-30)))


def _looseness(taps: Taps) -> float:
    """Return by how much errors under these taps may pass their shares, since they seldom all add up."""
    weights = taps.weights[len(taps.weights) // 2]
    sums = np.abs(np.random.default_rng(0).uniform(-1, 1, (_SAMPLE, len(weights))) @ weights) / np.abs(weights).sum()
    broken = np.mean(sums * _LOOSENESSES[:, None] > 1, axis=1)
    return float(_LOOSENESSES[np.argmin(_move_bits(_MOVES_PER_SUM * broken) - np.log2(_LOOSENESSES))])


def _headroom(groups: Groups) -> float:
    """Return the share of a cell's limit that leaves room for its group's shift. Neighbours' errors are alike."""
    return 1 / (1 + 1.1 * math.prod(map(min, groups.sides, groups.cells.shape)) ** (-1 / 3))


def _aims(limits: Limits, is_pooled: bool) -> tuple[Allowance, float]:
    """Return the errors to aim for beside the tolerance, and the share of the tolerance."""
    aims, share = limits.further, 1.0
    for pool in limits.pools:
        if not is_pooled or isinstance(pool.over, Taps):
            aims &= Allowance.within(pool.safe * (_looseness(pool.over) if is_pooled else 1))  # type: ignore[arg-type]
    totals = [pool for pool in limits.pools if is_pooled and isinstance(pool.over, Groups)]
    if totals:
        share = min(_headroom(pool.over) for pool in totals)  # type: ignore[arg-type]
        aims = aims.mapped(lambda side: side * share)
    return aims, share


class _Sample:
    """Some cells that are not holes, with the least and the greatest among them."""

    def __init__(self, limits: Limits, floats: Array, aims: Allowance, share: float) -> None:
        self.shape, flat = limits.shape, floats.reshape(-1)
        places = np.random.default_rng(0).integers(0, flat.size, _SAMPLE)
        if limits.holes is not None:
            present = np.flatnonzero(~limits.holes)
            places = present[places * len(present) // flat.size]
        self.places = places = np.append(
            places, [np.argmax(flat == end(flat)) for end in (np.fmin.reduce, np.fmax.reduce)]
        )
        self.values, self.cells = flat[places].astype(float), flat.size
        # An error of one step is all that the sample's cells could have without a limit.
        self._widest = min(limits.span.high - limits.span.low, 4 * limits.tolerance.rms)
        self.tolerated = np.minimum(self.of(limits.tolerated) * share, self._widest)
        aims = aims.mapped(self.of)
        if limits.curves:
            aims &= limits.allowance_at(places)
        self.aims = Allowance(*(np.minimum(side, self.tolerated) for side in aims))
        bends = [np.abs(flat[before] - 2 * self.values + flat[after]) for before, after in self.neighbours()]
        self._roughness = np.nan_to_num(np.fmin.reduce(bends))

    def of(self, values: Any) -> Array:
        return np.broadcast_to(at(values, self.shape, self.places), self.places.shape)

    def neighbours(self) -> list[tuple[Array, Array]]:
        """Return the places before and after each cell along each axis. At an edge, both are on the one side."""
        found = []
        for axis, (index, length) in enumerate(zip(np.unravel_index(self.places, self.shape), self.shape)):
            stride = math.prod(self.shape[axis + 1 :])
            before, after = np.where(index > 0, -stride, stride), np.where(index < length - 1, stride, -stride)
            found += [(self.places + before, self.places + after)] * (length > 1)
        return found

    def coding_bits(self, steps: Any) -> Array:
        return 0.5 * np.log2(
            1 + np.minimum(self._roughness / np.maximum(np.minimum(steps, self.tolerated), 1e-300), 1e15) ** 2
        )

    def moving_bits(self, steps: Array) -> Array:
        """Return, for each step in a column, the bits a value that it takes to move the cells that need a finer one."""
        steps = np.minimum(steps, self.tolerated)
        chances = (np.fmax(1 - self.aims.down / steps, 0) + np.fmax(1 - self.aims.up / steps, 0)) / 2
        halvings = np.log2(np.fmin(steps / (self.aims.down + self.aims.up), 2.0**MOST_HALVINGS).clip(1))
        return _move_bits(chances.mean(axis=1)) + _HALVING_BITS * np.mean(chances * halvings, axis=1)


def _in_classes(sample: _Sample, wanted: Any) -> tuple[float, tuple[float, ...]]:
    """Choose the steps of the classes by dynamic programming. Return also the bits a value."""
    own = np.minimum(sample.of(wanted), sample.tolerated.max())
    if not (distinct := np.unique(own[own > 0])).size:
        return math.inf, (float(sample.tolerated.max()),)
    by_size = distinct.searchsorted(np.geomspace(distinct[0], distinct[-1], _LEVELS)).clip(max=len(distinct) - 1)
    by_rank = np.quantile(own[own > 0], np.linspace(0, 1, _LEVELS) ** 2, method="lower")
    levels = np.unique(np.append(distinct[by_size], by_rank))
    bits = sample.coding_bits(levels[:, None]) / len(own)
    # Row i, column j: the bits of the cells below level j, at the step of level i.
    below = bits @ (own[:, None] < np.append(levels, np.inf))
    border_bits = _COAST_BITS + _MASK_BITS * np.size(wanted) / sample.cells
    others = (at(wanted, sample.shape, after) for _, after in sample.neighbours())
    borders = sum(np.mean((own < levels[:, None]) != (other < levels[:, None]), axis=1) for other in others)
    opening = borders * border_bits + _PART_BITS / sample.cells + _PART_SHARE * below[0, -1]
    moving = sample.moving_bits(levels[:, None])
    # The cheapest steps that end with each level, and their bits for the cells below that level.
    best: list[tuple[float, tuple[int, ...]]] = []
    for level in range(len(levels)):
        ways = [
            (cost + below[i, level] - below[i, i] + opening[level], chosen) for i, (cost, chosen) in enumerate(best)
        ]
        cost, chosen = min([(moving[level] + below[level, level], ()), *ways])
        best.append((cost, (*chosen, level)))
    cost, chosen = min((cost + below[i, -1] - below[i, i], chosen) for i, (cost, chosen) in enumerate(best))
    return cost, tuple(levels[list(chosen)].tolist())


def _along_curves(sample: _Sample, share: float) -> Plan:
    """Limits that follow the value get a warp, unless they are all alike."""
    wanted = sample.aims.either_way
    fitted = warp.fitted(sample.values, wanted)
    if fitted and np.mean(np.log2(fitted.limits_at(sample.values) / wanted.min())) * sample.cells > _WARP_BITS:
        return Plan((1.0,), None, math.inf, fitted)
    return Plan((float(wanted.min()) or sample.tolerated.min(),), None, share)


def suits_curves(values: Array, tolerance: Tolerance, conditions: Conditions) -> bool:
    """Tell whether curves can be kept without tracing every cell: they are the only limits that vary, and none is 0."""
    is_plain = np.ndim(tolerated(values, tolerance)) == np.ndim(conditions.limits) == 0 and tolerance.rms == math.inf
    if not is_plain or conditions.pools or conditions.allowance is not FREE:
        return False
    if values.size < 16 * _SAMPLE or values.dtype not in FLOATS:
        return False
    sample = values.reshape(-1)[np.random.default_rng(0).integers(0, values.size, _SAMPLE)]
    sample = sample[~tolerance.missing.mask(sample) & ~np.isin(sample, tolerance.kept)]
    wanted = conditions.traced(sample).allowance.either_way
    # A curve that the sample keeps anyway is traced, since the chunk may then need no mending.
    return bool(sample.size and 0 < np.min(wanted) < tolerance.absolute)


def plan(limits: Limits, floats: Array, is_pooled: bool) -> Plan:
    """Plan for the values, which have NaN in the holes. Unless `is_pooled`, each cell is to keep its own share."""
    aims, share = _aims(limits, is_pooled)
    if floats.dtype != limits.values.dtype:  # they will be rounded to their dtype, which the tolerance does not foresee
        aims, share = aims & Allowance.within(limits.tolerated * share), math.inf
        if limits.values.dtype.kind != "f":
            aims = aims.mapped(lambda side: np.floor(side) + 0.49)
    wanted = aims.either_way
    if not np.ndim(wanted) and not limits.curves:
        return Plan((float(wanted),), wanted, share)
    sample = _Sample(limits, floats, aims, min(share, 1e30))
    if limits.curves:
        return _along_curves(sample, share)
    cost, steps = _in_classes(sample, wanted)
    if limits.tolerance.rms == math.inf and (fitted := warp.fitted(sample.values, sample.aims.either_way)):
        bits = float(sample.coding_bits(fitted.limits_at(sample.values)).mean())
        if bits * (1 + _WARP_SHARE) + _WARP_BITS / sample.cells < cost:
            return Plan((1.0,), wanted, math.inf, fitted)
    return Plan(steps, wanted, share)
