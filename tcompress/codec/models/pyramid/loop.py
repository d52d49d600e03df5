"""One pass, which both encodes and decodes: predict each new cell, and correct it by a whole number of steps.

The jumps go to tiles or to the entropy coder, whichever is given; numba compiles the code for only that one.
"""

from tcompress.base.arrays import Array
from tcompress.codec.entropy import tiles
from tcompress.codec.entropy.tiles import Narrow
from tcompress.codec.models.pyramid import coded, lines, passes, rows, taps
from tcompress.codec.models.pyramid.lines import Coding
from tcompress.codec.models.pyramid.passes import ROW_AXIS
from tcompress.codec.models.pyramid.refining import Refiner
from tcompress.codec.models.pyramid.rows import Row, Work
from tcompress.codec.models.pyramid.taps import place_of
from tcompress.compiled.jit import inline, subroutine
from tcompress.compiled.lanes import WIDTH, load, store


@inline
def _row_in_tiles(work: Work, row: Row, narrow: Narrow, at: int, field: Array | None, dead_zone: float) -> None:
    x = 0
    while x < work.each.known.lengths[ROW_AXIS]:
        base, smooth = load(work.known, row.before + x), rows.interpolation(work, row, x)
        guess = rows.raised(work, base, smooth + taps.adjustment(work.ring, x, work.table))
        if field is None:
            jumps = tiles.take(narrow, at + x, rows.inside(work, x))
        else:
            jumps = rows.jump(work, rows.wanted(work, row, x, field), guess, dead_zone)
            tiles.put(narrow, at + x, jumps, rows.inside(work, x))
        rows.settle(work, row, x, base, smooth, guess, jumps)
        x += WIDTH


@subroutine
def double(
    work: Work, rows_back: int, narrow: Narrow | None, coding: Coding | None, refiner: Refiner | None, tuning: Array,
    field: Array | None, dead_zone: float,
) -> None:  # fmt: skip
    """Fill the doubled grid from the known one. Given a field, choose the jumps; without one, read them."""
    each, pitch, ring_size = work.each, passes.ring_pitch(work.each), rows.empty_ring(work, rows_back)
    axis, lengths, turn, number = each.axis, each.doubled.lengths, 0, 0
    plane_axis, plane, edges = passes.plane_axis(each), -1, 0
    if coding is not None:
        setting = coded.start(work, coding, tuning)
    for first in range(lengths[0]):
        for second in range(lengths[1]):
            for third in range(lengths[2]):
                index = first >> (axis == 0), second >> (axis == 1), third >> (axis == 2)
                out = place_of(each.doubled, first, second, third)
                if not (first & (axis == 0) | second & (axis == 1) | third & (axis == 2) | (axis == ROW_AXIS)):
                    before, x = place_of(each.known, *index), 0
                    while x < each.known.lengths[ROW_AXIS]:
                        store(work.doubled, out + x, load(work.known, before + x))
                        x += WIDTH
                    continue
                row = rows.enter(work, index, out, turn, ring_size, edges)
                if narrow is not None:
                    at = each.first_jump + number * each.new.lengths[ROW_AXIS]
                    _row_in_tiles(work, row, narrow, at, field, dead_zone)
                if coding is not None:
                    plane += index[plane_axis] == 0
                    around = lines.around(each, plane, index[plane_axis])
                    coded.row(work, row, coding, refiner, setting, around, field, dead_zone)
                rows.leave(work, row)
                turn, number, edges = (turn + pitch) * (turn + pitch < ring_size), number + 1, row.edges
