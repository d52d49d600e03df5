"""Arrays of integers whose magnitudes cluster: cores, factors, corrections and masks."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import context, golomb, rans, sweep, trellis, walk
from tcompress.codec.entropy.context import Context, Weighting
from tcompress.codec.entropy.rans import Coder
from tcompress.codec.entropy.sweep import DIAGONALS, ROWS, Sweep
from tcompress.codec.entropy.walk import Grid
from tcompress.compiled.jit import kernel
from tcompress.compiled.lanes import WIDTH, convert, load, magnitude, store, where

# Arrays of up to this many values get Exp-Golomb codes, which need no tables.
_SHORT = 320
_NONE_SKIPPED = np.zeros(0, int32)


@kernel
def _code(grid: Grid, near: Context, coder: Coder, sheet: Array, skips: Array, lines: Array, trellised: bool) -> None:
    """Code a sheet's cells; the decoder's sheet shows only which there are, and is filled in."""
    codes, expected, kind, states = lines[0], lines[1].view(float32), lines[2], lines[3]
    for step in range(grid.steps):
        start, stop = walk.span(grid, step)
        at, place = walk.first_cell(grid, step), walk.turn(grid, near.ring, step)
        for lane in range(start, stop, WIDTH):
            usual = where(walk.present(grid, sheet, at, lane), context.expect(near, lane), 0)
            store(expected, lane, usual)
            if skips.size:
                store(expected, lane, where(walk.read(grid, skips, at, lane)[0] == 0, usual, 0))
            if not coder.decoding:
                value = walk.read(grid, sheet, at, lane)[0]
                store(codes, lane, trellis.index_of(value) if trellised else value)
        rans.code(coder, codes, expected, kind, start, stop)
        for lane in range(start, stop, WIDTH):
            value, usual, weight = load(codes, lane), load(expected, lane), float32(1)
            if trellised:
                state, weight = load(states, lane), float32(0.5)
                value, following = trellis.follow(state, value)
                state = where(usual > 0, following, state)
                store(kind, lane, state & 1)
                store(states, lane, state)
            context.leave(near, place + lane, convert(magnitude(value), float32) * weight, usual)
            if coder.decoding:
                walk.write(grid, sheet, at, lane, value)


class Scan(NamedTuple):
    """The order in which an array's cells are coded, and the weights of their contexts."""

    sweep: Sweep
    weighting: Weighting


def scan(
    shape: tuple[int, ...], thorough: bool = False, own_share: int = 28, most_taps: int = context.MOST_TAPS
) -> Scan:
    """Return a scan for any shape. A thorough one is slower, and sees neighbours along every axis."""
    order = sweep.fastest(sweep.coded_shape(shape), DIAGONALS if thorough else ROWS)
    taps = (2, 4, 9, 12)[len(order.shape) - 1] - (0 if thorough else len(order.shape) - 1)
    return Scan(order, context.by_distance(order, min(taps, most_taps), own_share))


def _run(chosen: Scan, coder: Coder, sheet: Array, skipped: Array | None, trellised: bool) -> None:
    order = chosen.sweep
    skips = _NONE_SKIPPED if skipped is None else order.sheet(skipped.astype(int32))
    _code(order.grid, context.start(order, chosen.weighting), coder, sheet, skips, order.lines(4), trellised)


def encode(values: Array, chosen: Scan | None = None, skipped: Array | None = None, trellised: bool = False) -> bytes:
    """Encode integers of magnitude up to `rans.LARGEST`.

    `skipped`, which the decoder must be given too, is True in the cells that are left out.
    `trellised` is for the levels that `trellis.quantise` chose.
    """
    values = np.ascontiguousarray(values, int32)
    if values.size <= _SHORT:
        return golomb.encode(values.reshape(-1) if skipped is None else values[~skipped])
    chosen = chosen or scan(values.shape)
    signed = trellised or bool(values.min() < 0)
    coder = rans.recorder(chosen.sweep.most_vectors, 1 + trellised, signed)
    _run(chosen, coder, chosen.sweep.sheet(values), skipped, trellised)
    header = wire.counts(signed + 2 * trellised) + chosen.sweep.to_bytes() + chosen.weighting.to_bytes()
    return header + rans.finish(coder)


def decode(data: wire.Buffer, shape: tuple[int, ...], skipped: Array | None = None) -> Array:
    """Return the int32 array that `encode` was given, with 0 in the cells that it skipped."""
    if math.prod(shape) <= _SHORT:
        values, coded = np.zeros(shape, int32), np.ones(shape, bool) if skipped is None else ~skipped
        values[coded] = golomb.decode(data, int(coded.sum()))
        return values
    reader = wire.Reader(data)
    trellised, signed = map(bool, divmod(reader.count(3 if skipped is None else 1, "array style"), 2))
    order = Sweep.from_bytes(reader, sweep.coded_shape(shape))
    chosen = Scan(order, Weighting.from_bytes(reader, order))
    coder, sheet = rans.decoder(reader.rest(), 1 + trellised, signed), order.sheet()
    _run(chosen, coder, sheet, skipped, trellised)
    rans.check_end(coder)
    return order.array(sheet).reshape(shape)
