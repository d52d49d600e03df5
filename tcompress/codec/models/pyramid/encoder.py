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
from tcompress.codec.models import registry, search
from tcompress.codec.models.base import ABSENT, Encoded, Field
from tcompress.codec.models.pyramid import fitting, loop, ordering, passes, rows, taps, tuning
from tcompress.codec.models.pyramid.coded import Coding
from tcompress.codec.models.pyramid.fitting import Budget, FitScratch
from tcompress.codec.models.pyramid.model import Pyramid, usual_tunings
from tcompress.codec.models.pyramid.ordering import Order
from tcompress.codec.models.pyramid.passes import AXES, Four, Room, four_axes, row_axis
from tcompress.codec.models.pyramid.rows import AXIS_AND_DEGREE, COUNTS, FULL_SHARE, SHARE
from tcompress.compiled.jit import kernel
from tcompress.spec.options import Effort

BUDGETS = {
    "fast": Budget(2, 3, 1, 16384, 0.05, 0.03),
    "default": Budget(12, 12, 3, 1024, 0.0, 0.003),
    "best": Budget(15, 15, 4, 256, 0.0, 0.001),
}
# With fewer cells or bytes than these, the time that tiles save is not worth their greater size.
_FEWEST_FOR_TILES, _LEAST_TILE_BYTES = 1 << 16, 1000
_DEAD_ZONE = 0.1  # in steps, where only the root mean square is limited
# Errors on a coarse grid pass into all the finer ones, so the step shrinks by this factor as all axes halve.
_SHRINK, _LEAST_SHARE = 0.87, 0.5


@kernel
def _encode(
    shape: Four, order: Array, pyramid: Pyramid, top: int, room: Room, table: Array, narrow: Narrow | None,
    coding: Coding | None, field: Array, dead_zone: float, budget: Budget, scratch: FitScratch,
) -> int:  # fmt: skip
    """Fit each pass and run it. Fill in the pyramid's taps and tunings, and return how many taps there are."""
    taken = 0
    for number in range(room.passes):
        each, head, own = passes.pass_of(shape, order, number), pyramid.heads[number], pyramid.taps[taken:]
        work = rows.start(each, number, head, pyramid.first, pyramid.step, top, room, table)
        pairs, details, examples = fitting.fit(work, field, budget, scratch, own)
        if coding is not None:
            tuning.fit(work, scratch, own[pairs : pairs + details], examples, pyramid.tunings[number])
        head[COUNTS], taken = pairs + 16 * details, taken + pairs + details
        rows_back = taps.fill_table(each, own[:pairs], own[pairs : pairs + details], table)
        loop.double(work, rows_back, narrow, coding, pyramid.tunings[number], field, dead_zone)
    return taken


class _Run(NamedTuple):
    pyramid: Pyramid
    jumps: Callable[[], bytes]
    decoded: Array


def _run(field: Field, heads: Array, budget: Budget, in_tiles: bool, step: float, dead_zone: float) -> _Run:
    """Encode a field whose rows run along its last axis."""
    values, shape = field.values.reshape(-1), four_axes(field.values.shape)
    no_taps = np.empty((len(heads) * (budget.pairs + budget.details), 2), np.int16)
    first = values[0] if values[0] != ABSENT else values[(values != ABSENT).argmax()]
    pyramid = Pyramid(max(1, int(step)), max(int(first), 0), heads.copy(), no_taps, usual_tunings(len(heads)), in_tiles)
    room, decoded = passes.make_room(shape, order := pyramid.order, len(heads))
    narrow = coding = None
    if in_tiles:
        narrow = Narrow.empty(values.size, values.size)
        jumps = functools.partial(tiles.encode, narrow, room.extents)
    else:
        coding = Coding.of(rans.recorder(room.vectors, 1, True), shape, room.plane_size, np.zeros(0, np.uint8))
        jumps = functools.partial(rans.finish, coding.coder)
    scratch, table = FitScratch.of(budget, values.size), taps.empty_table()
    count = _encode(shape, order, pyramid, field.top, room, table, narrow, coding, values, dead_zone, budget, scratch)
    return _Run(pyramid._replace(taps=pyramid.taps[:count]), jumps, decoded.reshape(field.values.shape))


@functools.cache
def _shares(count: int, axes: int) -> Array:
    """Return each pass's share of the step, where the finest passes run along so many axes."""
    shrunk = (_SHRINK ** (max(finer - 1, 0) / max(axes, 2)) for finer in reversed(range(count)))
    return np.array([round(FULL_SHARE * max(share, _LEAST_SHARE)) for share in shrunk], np.uint8)


def _heads(order: list[int]) -> Array:
    """Return the heads of the passes, without their counts of taps."""
    heads = np.zeros((len(order), 3), np.uint8)
    heads[:, AXIS_AND_DEGREE], heads[:, SHARE] = order, _shares(len(order), len({head % AXES for head in order[-6:]}))
    return heads


def _meet_rms(field: Field, heads: Array, effort: Effort, in_tiles: bool) -> _Run:
    dead_zone = _DEAD_ZONE if field.step > 4 * field.error_scale else 0.0
    largest = min(field.step // (2 if dead_zone else 1), 2 * field.top + 1)

    def attempt(step: float) -> tuple[float, _Run]:
        done = _run(field, heads, BUDGETS[effort], in_tiles, step, dead_zone)
        return field.rms_error(done.decoded), done

    # Where misses span several steps, errors are spread evenly over each pass's step.
    shares = heads[::-1, SHARE] / FULL_SHARE
    start = 0.99 * field.error_scale / math.sqrt((shares**2 * 0.5 ** np.arange(1, len(heads) + 1)).sum())
    found = search.coarsest(attempt, start, field.rms, search.SLACK[effort], 4, largest, 0.9)
    return (found or attempt(1))[1]


def encode(field: Field, effort: Effort, order: Order | None = None) -> Encoded:
    """Encode one block, of two to `passes.MOST_CELLS` cells."""
    rank, axis = field.values.ndim, row_axis(field.values.shape)
    moved = [*range(axis), *range(axis + 1, rank), axis]
    field = replace(field, values=np.require(field.values.transpose(moved), None, ("C", "W")))
    heads = _heads((order or ordering.of(field)).heads)
    for in_tiles in (True, False)[effort != "fast" or field.values.size < _FEWEST_FOR_TILES :]:
        if field.rms < math.inf:
            done = _meet_rms(field, heads, effort, in_tiles)
        else:
            done = _run(field, heads, BUDGETS[effort], in_tiles, min(field.step, 2 * field.top + 1), 0.0)
        if len(jumps := done.jumps()) >= _LEAST_TILE_BYTES:
            break
    data = registry.tag("pyramid") + done.pyramid.to_bytes() + jumps
    return Encoded(data, done.decoded.transpose([moved.index(axis) for axis in range(rank)]), ("pyramid",))
