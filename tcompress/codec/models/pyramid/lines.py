"""What is kept of a row while its jumps are entropy-coded, and of the rows before it."""

from typing import NamedTuple

from numpy import float32, int32

from tcompress.base.arrays import Array
from tcompress.codec.entropy.rans import Coder
from tcompress.codec.models.pyramid import passes, taps
from tcompress.codec.models.pyramid.passes import Pass
from tcompress.compiled.jit import inline
from tcompress.compiled.lanes import WIDTH, Vector, aligned, convert, fma, greater, load, magnitude

LENGTH = 64 * WIDTH  # a longer row is coded in parts, which stay in the cache


class Line(NamedTuple):
    """A row or a part of one, cell by cell. Each array has one vector before the cells."""

    jumps: Array
    wanted: Array  # this and the next are the encoder's
    unechoed: Array
    kinds: Array  # all 0
    smooth: Array  # float32 from here on
    rises: Array
    near: Array
    expected: Array


class Coding(NamedTuple):
    coder: Coder
    line: Line
    sizes: Array  # what the cells of the latest plane of rows left for their neighbours
    absent: Array  # the decoder's: 1 in the field's cells that have no jump; empty if there are none

    @staticmethod
    def of(coder: Coder, plane_size: int, absent: Array) -> "Coding":
        lines = aligned(len(Line._fields) * (LENGTH + 3 * WIDTH), int32).reshape(len(Line._fields), -1)
        lines.fill(0)
        return Coding(coder, Line(*lines[:4], *lines[4:].view(float32)), aligned(plane_size, float32), absent)


class Around(NamedTuple):
    """Where a row lies, where in `Coding.sizes` its own go, and where those of its neighbours are."""

    plane: int
    row: int  # its index in the plane
    own: int
    above: int
    behind: int  # the same row of the plane before
    below: int  # the next row of that plane


@inline
def place(x: int) -> int:
    """Return where in a line the cell with this index in its row goes."""
    return WIDTH + (x & LENGTH - 1)


@inline
def around(each: Pass, plane: int, index: int) -> Around:
    """Two planes take turns in the sizes. Where a pass has only one, two rows do."""
    pitch, kept = passes.ring_pitch(each), passes.plane_rows(each)
    turn, within = (plane & 1, index) if kept > 1 else (plane + index & 1, 0)
    own, behind = WIDTH + pitch * (turn * kept + within), WIDTH + pitch * ((1 - turn) * kept + within)
    above = own - pitch if within else behind
    if not plane:
        return Around(plane, index, own, above, above - 1, above + 1)
    return Around(plane, index, own, above, behind, behind + pitch * (index + 1 < kept))


@inline
def differences(each: Pass, known: Array, before: int) -> tuple[Vector, Vector, Vector]:
    """Return c − b, a − b − c + d and d − a − 3 (c − b), of the four known cells around new ones."""
    onwards = each.known.pitches[each.axis]
    slope = load(known, before + onwards) - load(known, before)
    odd = load(known, before + 2 * onwards) - load(known, before - onwards) - 3 * slope
    return convert(slope, float32), taps.pair(known, before, before + onwards, onwards), convert(odd, float32)


@inline
def bend_of(even: Vector, odd: Vector) -> Vector:
    """Return the summed sizes of the second differences at b and c, which are half of even ± odd."""
    return greater(magnitude(even), magnitude(odd))


@inline
def cubic_of(slope: Vector, even: Vector) -> Vector:
    """Return the rise from b under cubic interpolation."""
    return fma(even, -1 / 16, slope * 0.5)
