"""Fitting a pyramid to a block, within what an effort may spend."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.entropy import rans, tiles
from tcompress.codec.entropy.tiles import Narrow
from tcompress.codec.models import rates, registry, search
from tcompress.codec.models.base import ABSENT, Encoded, Field
from tcompress.codec.models.pyramid import fitting, loop, model, ordering, passes, taps, training, tuning
from tcompress.codec.models.pyramid.fitting import Budget, FitScratch
from tcompress.codec.models.pyramid.lines import Coding
from tcompress.codec.models.pyramid.model import Pyramid, Run
from tcompress.codec.models.pyramid.networks import Networks, to_bytes
from tcompress.codec.models.pyramid.ordering import Order
from tcompress.codec.models.pyramid.passes import AXES, four_axes, row_axis
from tcompress.codec.models.pyramid.refining import Refiner
from tcompress.codec.models.pyramid.rows import AXIS_AND_DEGREE, COUNTS, FULL_SHARE, SHARE
from tcompress.compiled.jit import kernel
from tcompress.spec.options import Effort

BUDGETS = {
    "fast": Budget(2, 3, 1, 16384, 0.1, 0.08, False),
    "default": Budget(10, 8, 2, 2400, 0.0, 0.006, False),
    "best": Budget(15, 15, 4, 256, 0.0, 0.001, True),
}
# With fewer cells or bytes than these, the time that tiles save is not worth their greater size.
_FEWEST_FOR_TILES, _LEAST_TILE_BYTES = 1 << 16, 1000
_DEAD_ZONE = 0.1  # in steps, where only the root mean square is limited
# Errors on a coarse grid pass into all the finer ones, so the step shrinks by a factor as all axes halve. Under an RMS
# limit those errors count twice, where so few bits are spent that the finer passes leave them as they are.
_SHRINK, _SHRINK_UNDER_RMS, _LEAST_SHARE, _UNCORRECTED_BITS = 0.85, 0.72, 0.4, 1.5
# Calm regions are likely to have a bias. If a share of the bound is left as room, that is quick to take out.
_OFTEN_CALM, _FEW_BITS, _ROOM, _SHORTEST_WITH_ROOM = 0.12, 0.7, 0.09, 64
_SLACK_USED = 0.5  # of what a finer step leaves of the bound, as a dead zone


class _Goal(NamedTuple):
    """What the encoder's kernel is asked for."""

    field: Array
    dead_zone: float
    budget: Budget
    scratch: FitScratch


@kernel
def _encode(
    run: Run, goal: _Goal, first: int, stop: int, refit: bool, narrow: Narrow | None, coding: Coding | None,
    refiner: Refiner | None,
) -> None:  # fmt: skip
    """Run some passes. To `refit` them is to fill in their taps and tunings first."""
    for number in range(first, stop):
        work, (own, tunings) = model.start_pass(run, number), model.room_of(run.pyramid, number)
        if refit:
            pairs, details, examples = fitting.fit(work, goal.field, goal.budget, goal.scratch, own)
            run.pyramid.heads[number, COUNTS] = pairs + 16 * details
            if coding is not None:
                tuning.fit(work, goal.scratch, own[pairs : pairs + details], examples, tunings[0])
        dead_zone = goal.dead_zone + _SLACK_USED * max((run.pyramid.step // 2 - 1) / work.step - 0.5, 0)
        rows_back, tuned = model.load_taps(run, number, work)
        loop.double(work, rows_back, narrow, coding, refiner, tuned, goal.field, dead_zone)


def _refined_pass(run: Run, goal: _Goal, number: int, refit: bool, coding: Coding, networks: Networks) -> None:
    """Run a pass with its network. To refit it is also to train one on a trial run, and to keep that if it pays."""
    if refit:
        trial = training.trial(run.room, number)
        _encode(run, goal, number, number + 1, True, None, coding, trial)
        if trained := training.trained(trial):
            networks[number] = trained
    refiner = Refiner.of(networks[number], run.room.plane_size) if number in networks else None
    _encode(run, goal, number, number + 1, False, None, coding, refiner)


class _Done(NamedTuple):
    pyramid: Pyramid
    networks: Networks
    jumps: Callable[[], bytes]
    decoded: Array


def _run(
    field: Field, plan: Pyramid, networks: Networks | None, effort: Effort, step: float, dead_zone: float
) -> _Done:
    """Encode a field whose rows run along its last axis. The plan's taps are fitted, unless its networks are given."""
    values, shape, budget = field.values.reshape(-1), four_axes(field.values.shape), BUDGETS[effort]
    pyramid, count, refit = plan._replace(step=max(1, int(step))), len(plan.heads), networks is None
    room, decoded = passes.make_room(shape, order := pyramid.order, count)
    run, networks = Run(shape, order, pyramid, field.top, room, taps.empty_table()), networks or {}
    goal = _Goal(values, dead_zone, budget, FitScratch.of(budget, values.size))
    if pyramid.in_tiles:
        _encode(run, goal, 0, count, refit, narrow := Narrow.empty(values.size, values.size), None, None)
        jumps = functools.partial(tiles.encode, narrow, room.extents)
    else:
        coding = Coding.of(rans.recorder(room.vectors, 1, True), room.plane_size, np.zeros(0, np.uint8))
        plain = training.first_pass(room) if budget.networks else count
        _encode(run, goal, 0, plain, refit, None, coding, None)
        for number in range(plain, count):
            _refined_pass(run, goal, number, refit, coding, networks)
        jumps = functools.partial(rans.finish, coding.coder, fine=effort == "best")
    return _Done(pyramid, networks, jumps, decoded.reshape(field.values.shape))


@functools.cache
def _shares(count: int, axes: int, shrink: float) -> Array:
    """Return each pass's share of the step, where the finest passes run along so many axes."""
    shrunk = (shrink ** (max(finer - 1, 0) / max(axes, 2)) for finer in reversed(range(count)))
    return np.array([round(FULL_SHARE * max(share, _LEAST_SHARE)) for share in shrunk], np.uint8)


def _heads(order: Order, field: Field) -> Array:
    """Return the heads of the passes, without their counts of taps."""
    shrink = _SHRINK_UNDER_RMS if field.rms < math.inf and order.mean_bits < _UNCORRECTED_BITS else _SHRINK
    heads, axes = np.zeros((len(order.heads), 3), np.uint8), len({head % AXES for head in order.heads[-6:]})
    heads[:, AXIS_AND_DEGREE], heads[:, SHARE] = order.heads, _shares(len(heads), axes, shrink)
    return heads


def _meet_rms(field: Field, plan: Pyramid, order: Order, effort: Effort) -> _Done:
    dead_zone = _DEAD_ZONE if field.step > 4 * field.error_scale else 0.0
    largest, heads = min(field.step // (2 if dead_zone else 1), 2 * field.top + 1), plan.heads
    networks: Networks | None = None

    def attempt(step: float) -> tuple[float, _Done]:
        """Only the first attempt is fitted, since the later steps differ little."""
        nonlocal networks
        done = _run(field, plan, networks, effort, step, dead_zone)
        networks = done.networks
        return field.rms_error(done.decoded), done

    # Where misses span several steps, errors are spread evenly over each pass's step.
    shares = heads[::-1, SHARE] / FULL_SHARE
    start = field.error_scale / math.sqrt((shares**2 * 0.5 ** np.arange(1, len(heads) + 1)).sum())
    # Calm cells have next to no error, and so have some others where the bits are few.
    start *= (1 + 0.06 * max(_UNCORRECTED_BITS - order.mean_bits, 0)) / math.sqrt(1 - 0.9 * order.calm)
    # The dead zone adds some error, as long as many misses are about half a step.
    start /= 1 + 0.3 * dead_zone * min(0.6 ** (order.mean_bits - 2.8), 1)
    found = search.coarsest(attempt, start, field.rms, search.SLACK[effort], 4, largest, 0.9)
    return (found or attempt(1))[1]


def _typical(values: Array) -> int:
    """Return the mean of a sample of the values, or 0 if it has only holes."""
    sample = values[:: rates.stride(values.size, 1024)]
    return int(sample.sum(where=sample != ABSENT, dtype=float)) // max(int(np.count_nonzero(sample != ABSENT)), 1)


def encode(field: Field, effort: Effort, order: Order | None = None) -> Encoded:
    """Encode one block, of two to `passes.MOST_CELLS` cells."""
    rank, axis = field.values.ndim, row_axis(field.values.shape)
    moved = [*range(axis), *range(axis + 1, rank), axis]
    order = order or ordering.of(field)
    if axis < rank - 1:
        field = replace(field, values=field.values.transpose(moved).copy())
    flat = field.values.reshape(-1)
    heads, step = _heads(order, field), float(min(field.step, 2 * field.top + 1))
    is_hasty = effort == "fast" and flat.size >= _FEWEST_FOR_TILES
    if is_hasty and (order.calm > _OFTEN_CALM or order.mean_bits < _FEW_BITS) and step > _SHORTEST_WITH_ROOM:
        step *= 1 - _ROOM
    first = flat.item(0) if flat.item(0) != ABSENT else _typical(flat)
    for in_tiles in (True, False) if is_hasty else (False,):
        plan = Pyramid.untuned(1, first, in_tiles, heads)
        is_averaged = field.rms < math.inf
        done = _meet_rms(field, plan, order, effort) if is_averaged else _run(field, plan, None, effort, step, 0.0)
        if len(jumps := done.jumps()) >= _LEAST_TILE_BYTES:
            break
    data = registry.tag("pyramid") + done.pyramid.to_bytes() + (b"" if in_tiles else to_bytes(done.networks)) + jumps
    return Encoded(data, done.decoded.transpose([moved.index(axis) for axis in range(rank)]), ("pyramid",))
