"""Fitting a pyramid to a block, within what an effort may spend."""

import math
from typing import NamedTuple

import numpy as np
from numpy import int32

from tcompress.base.arrays import Array
from tcompress.codec.models import registry, search
from tcompress.codec.models.base import Encoded, Field
from tcompress.codec.models.pyramid import fitting, jumps, loop, ordering, taps
from tcompress.codec.models.pyramid.fitting import Budget
from tcompress.codec.models.pyramid.model import FULL_SHARE, Pyramid, Rule
from tcompress.codec.models.pyramid.passes import SLACK, four_axes, passes, row_axis
from tcompress.spec.options import Effort

import os
T = lambda k, v: float(os.environ.get(k, v))
BUDGETS = {
    "fast": Budget(int(T("NP", 2)), int(T("ND", 4)), int(T("RE", 1)), int(T("CV", 4096)), int(T("FC",12000)), T("LG", 0.015)),
    "default": Budget(12, 12, 4, 512, 1000, 0.003),
    "best": Budget(15, 15, 5, 128, 500, 0.001),
}
_DEAD_ZONE = T("DZ", 0.1)  # in steps, where only the root mean square is limited
# Errors on a coarse grid pass into all the finer ones, so each pass's step is this share of the next one's.
_SHRINK, _LEAST_SHARE = T("SH", 0.8), T("LS", 0.15)


class _Run(NamedTuple):
    pyramid: Pyramid
    jumps: Array
    decoded: Array


def _run(plan: Pyramid, field: Array, top: int, budget: Budget | None, dead_zone: float) -> _Run:
    """Go through the passes. Given a budget, fit each one's taps first."""
    grids, ring, table = loop.grids(plan.passes, plan.first), loop.empty_ring(plan.passes), taps.empty_table()
    corrections, rules = np.empty(field.size + SLACK, int32), []
    for each, rule, known, doubled in zip(plan.passes, plan.rules, grids, grids[1:]):
        step = rule.step(plan.step)
        loop.add_ghosts(each, rule.degree, known)
        rules.append(rule := Rule(*rule[:2], *fitting.fit(each, step, known, field, table, budget)) if budget else rule)
        rows_back = taps.fill_table(each, rule.pairs, rule.details, table)
        loop.double(each, step, top, table, rows_back, ring, known, doubled, corrections, field, dead_zone)
    return _Run(plan._replace(rules=rules), corrections, grids[-1][: field.size])


def _plan(field: Field, values: Array) -> Pyramid:
    shape, step = four_axes(field.values.shape), min(field.step, 2 * field.top + 1)
    order, degrees = ordering.order_and_degrees(values, shape, field.error_scale)
    axes, none = max(2, len(set(order[-6:]))), np.zeros((0, 2), np.int16)
    shares = (max(_SHRINK ** (max(0, finer - T("SO", 1)) / axes), _LEAST_SHARE) for finer in reversed(range(len(order))))
    rules = [Rule(degree, round(FULL_SHARE * share), none, none) for degree, share in zip(degrees, shares)]
    return Pyramid(step, max(int(values[0]), 0), passes(shape, order), rules)


def encode(field: Field, effort: Effort) -> Encoded:
    """Encode one block of at least two cells."""
    axis = row_axis(field.values.shape)
    moved = np.require(np.moveaxis(field.values, axis, -1), None, ("C", "W"))
    values = moved.reshape(-1)
    plan, budget = _plan(field, values), BUDGETS[effort]
    done = _run(plan, values, field.top, budget, 0.0)
    data = registry.tag("pyramid") + done.pyramid.to_bytes() + jumps.encode(done.jumps, plan.passes, jumps.TILES)
    return Encoded(data, np.moveaxis(done.decoded.reshape(moved.shape), -1, axis), ("pyramid",))
