"""One pass, which both encodes and decodes: predict each new cell, and correct it by a whole number of steps.

Rows are written in order, so the last vector of a row may spill over onto the next.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, float64, int32

from tcompress.base.arrays import Array
from tcompress.codec.models.base import ABSENT
from tcompress.codec.models.pyramid import taps
from tcompress.codec.models.pyramid.passes import GHOSTS_AFTER, GHOSTS_BEFORE, ROW_AXIS, SLACK, Pass
from tcompress.codec.models.pyramid.taps import BARRED, DISTANCE, PLACE, SIDEWAYS, Table, place_of
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    aligned,
    convert,
    fma,
    greater,
    interleave,
    lane_numbers,
    lesser,
    load,
    magnitude,
    nearest,
    padded,
    store,
    where,
)

# The weights of the three nearest cells in a ghost, for each degree of the polynomial through them.
_EXTRAPOLATION = ((1, 0, 0), (2, -1, 0), (3, -3, 1))
_LONGEST_RISE = 2.0**29
_SINGLE_PRECISION = 1 << 22  # float32 rounds the quotient of smaller numbers the right way


class Scratch(NamedTuple):
    """What passes work in. The ring holds a row of zeros, and the details of the latest rows."""

    pairs: Table
    details: Table
    ring: Array

    @staticmethod
    def for_passes(passes: tuple[Pass, ...]) -> "Scratch":
        def ring_size(lengths: tuple[int, ...]) -> int:
            return (lengths[0] * lengths[1] * lengths[2] + 2) * (padded(lengths[ROW_AXIS]) + WIDTH) + WIDTH

        return Scratch(Table.empty(), Table.empty(), aligned(max(ring_size(p.new.lengths) for p in passes), float32))


def grids(passes: tuple[Pass, ...], first: int) -> list[Array]:
    """Return the arrays of the grids, one more than there are passes. The first holds the first cell."""
    arrays = [np.empty(max((each.known.size for each in passes[turn::2]), default=0) + SLACK, int32) for turn in (0, 1)]
    arrays[0][passes[0].known.origin] = first
    return [*(arrays[number % 2] for number in range(len(passes))), np.empty(passes[-1].doubled.size + SLACK, int32)]


@inline
def _extrapolate(grid: Array, edge: int, outwards: int, ghosts: int, run: int, degree: int, top: int) -> None:
    """Fill in the ghosts beyond a run of cells at an edge."""
    nearest_weight, second_weight, third_weight = _EXTRAPOLATION[degree]
    second, third = outwards * min(degree, 1), outwards * degree
    for at in range(edge, edge + run):
        a, b, c = np.int64(grid[np.uint64(at)]), grid[np.uint64(at - second)], grid[np.uint64(at - third)]
        for ghost in range(1, ghosts + 1):
            a, b, c = min(max(nearest_weight * a + second_weight * b + third_weight * c, 0), top), a, b
            grid[np.uint64(at + ghost * outwards)] = a


@kernel
def add_ghosts(each: Pass, degree: int, top: int, known: Array) -> None:
    """Extend each row of the known grid, and then the grid along the pass's axis."""
    lengths, pitches, axis = each.known.lengths, each.known.pitches, each.axis
    width = lengths[ROW_AXIS]
    own_degree = min(degree if axis == ROW_AXIS else 1, width - 1)
    for first in range(lengths[0]):
        for second in range(lengths[1]):
            for third in range(lengths[2]):
                at = place_of(each.known, first, second, third)
                _extrapolate(known, at, -1, GHOSTS_BEFORE, 1, own_degree, top)
                _extrapolate(known, at + width - 1, 1, GHOSTS_AFTER, 1, own_degree, top)
    if axis != ROW_AXIS:
        pitch, length, own_degree = pitches[axis], lengths[axis], min(degree, lengths[axis] - 1)
        for at in range(GHOSTS_BEFORE * pitch, each.known.size, (length + GHOSTS_BEFORE + GHOSTS_AFTER) * pitch):
            _extrapolate(known, at, -pitch, GHOSTS_BEFORE, pitch, own_degree, top)
            _extrapolate(known, at + (length - 1) * pitch, pitch, GHOSTS_AFTER, pitch, own_degree, top)


@inline
def _jump(miss: Vector, step: int, top: int, dead_zone: float) -> Vector:
    if top >= _SINGLE_PRECISION:
        return convert(nearest(convert(miss, float64) * (1 / step)), int32)
    steps = convert(miss, float32) * (1 / step)
    if dead_zone:
        steps = where(magnitude(steps) < 0.5 + dead_zone, 0, steps)
    return convert(nearest(steps), int32)


@kernel
def double(
    each: Pass, step: int, top: int, pair_taps: Array, detail_taps: Array, scratch: Scratch,
    known: Array, doubled: Array, jumps: Array, field: Array, dead_zone: float,
) -> None:  # fmt: skip
    """Fill the doubled grid, from the known one with its ghosts. Given a field, first choose the jumps."""
    axis, lengths, (pairs, details, ring) = each.axis, each.doubled.lengths, scratch
    width, known_width, onwards = each.new.lengths[ROW_AXIS], each.known.lengths[ROW_AXIS], each.known.pitches[axis]
    taps.set_pairs(each, pair_taps, pairs)
    ring_pitch = (known_width + 2 * WIDTH - 1) // WIDTH * WIDTH if len(detail_taps) else 0
    ring_size, ring_start = (taps.set_details(each, detail_taps, details) + 1) * ring_pitch, WIDTH + ring_pitch
    for at in range(0, ring_start, WIDTH):
        store(ring, at, 0)
    turn, jump_at, stride, former_edges = 0, each.first_jump, each.new.pitches[ROW_AXIS], 0
    for first in range(lengths[0]):
        for second in range(lengths[1]):
            for third in range(lengths[2]):
                row = first >> (axis == 0), second >> (axis == 1), third >> (axis == 2)
                before, out = place_of(each.known, *row), place_of(each.doubled, first, second, third)
                if not (first, second, third, 1)[axis] & 1:
                    for x in range(0, known_width, WIDTH):
                        store(doubled, out + x, load(known, before + x))
                    continue
                source, edges = place_of(each.new, *row), taps.edges_of(each.new.lengths, *row)
                if edges != former_edges:
                    taps.aim_pairs(pairs, len(pair_taps), edges)
                for tap in range(len(detail_taps)):
                    earlier = turn - details.places[tap, DISTANCE] * ring_pitch
                    earlier += ring_start + details.places[tap, SIDEWAYS] + (ring_size if earlier < 0 else 0)
                    details.places[tap, PLACE] = WIDTH if details.places[tap, BARRED] & edges else earlier
                for x in range(0, known_width, WIDTH):
                    inside, base = lane_numbers() < width - x, load(known, before + x)
                    rise = smooth = taps.interpolation(known, before + x, before + x + onwards, pairs, len(pair_taps))
                    for tap in range(len(detail_taps)):
                        rise = fma(load(ring, details.places[tap, PLACE] + x), details.weights[tap], rise)
                    rise = nearest(lesser(greater(rise, -_LONGEST_RISE), _LONGEST_RISE))
                    guess = lesser(greater(base + convert(rise, int32), 0), top)
                    if field.size:
                        wanted = taps.originals_at(field, source + x * stride, stride, inside)
                        jump = where(wanted != ABSENT, _jump(wanted - guess, step, top, dead_zone), 0)
                        store(jumps, jump_at + x, jump)
                    else:
                        jump = load(jumps, jump_at + x)
                    value = lesser(greater(guess + jump * step, 0), top)
                    if ring_pitch:
                        store(ring, ring_start + turn + x, where(inside, convert(value - base, float32) - smooth, 0))
                    if axis == ROW_AXIS:
                        low, high = interleave(base, value)
                        store(doubled, out + 2 * x, low)
                        store(doubled, out + 2 * x + WIDTH, high)
                    else:
                        store(doubled, out + x, value)
                turn, jump_at, former_edges = turn + ring_pitch, jump_at + width, edges
                if ring_pitch:
                    store(ring, ring_start + turn - WIDTH, 0)
                    turn = 0 if turn == ring_size else turn
