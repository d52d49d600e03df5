"""The terms of a prediction, which the decoder and the fit share.

A new cell lies between two known ones. Its interpolation is their mean, plus weighted *pairs*: a pair is two
known cells on opposite sides of it, less those two. What the interpolation leaves out is the cell's *detail*.
The prediction is the interpolation, plus the weighted details of new cells in earlier rows.

A tap is two int16: an offset along the four axes, as digits in base 5, and a weight.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from tcompress.base.arrays import Array
from tcompress.codec.models.base import ABSENT
from tcompress.codec.models.pyramid.passes import ROW_AXIS, Four, Layout, Pass
from tcompress.compiled.jit import inline
from tcompress.compiled.lanes import WIDTH, Vector, convert, evens, fma, gather, lane_numbers, load, where

REACH = 2
DIGITS = 2 * REACH + 1
OFFSETS = DIGITS**4
WEIGHT_ONE = 1 << 12
MOST_TAPS = 15  # of each kind, in a pass
# The columns of a table of taps: the edges of the grid at which a tap does not apply, how far away it lies,
# its offset within a row, and where it is read for the present row.
BARRED, DISTANCE, SIDEWAYS, PLACE = range(4)
_EVERYWHERE = 1 << 12  # an edge that every row is at


class Table(NamedTuple):
    """Room for one kind of taps, in the form in which kernels use them."""

    places: Array
    weights: Array

    @staticmethod
    def empty(taps: int = MOST_TAPS) -> "Table":
        return Table(np.empty((taps, 4), np.int64), np.empty(taps, float32))


def packed(offset: tuple[int, ...]) -> int:
    """Return the number that stands for an offset.

    >>> packed((0, 0, -1, 2))
    309
    """
    return sum((along + REACH) * DIGITS**place for place, along in enumerate(reversed(offset)))


@inline
def unpacked(number: int) -> Four:
    first, second = number // DIGITS**3 - REACH, number // DIGITS**2 % DIGITS - REACH
    return first, second, number // DIGITS % DIGITS - REACH, number % DIGITS - REACH


@inline
def place_of(layout: Layout, first: int, second: int, third: int) -> int:
    """Return where a row starts."""
    return layout.origin + first * layout.pitches[0] + second * layout.pitches[1] + third * layout.pitches[2]


@inline
def _edges_along(index: int, length: int) -> int:
    return (index < 1) + 2 * (index < 2) + 4 * (index + 1 >= length) + 8 * (index + 2 >= length)


@inline
def edges_of(lengths: Four, first: int, second: int, third: int) -> int:
    """Return four bits for each leading axis, set where the offsets −1, −2, 1 and 2 from a row leave the grid."""
    outer = _edges_along(first, lengths[0]) | _edges_along(second, lengths[1]) << 4
    return outer | _edges_along(third, lengths[2]) << 8 | _EVERYWHERE


@inline
def _edge(along: int, axis: int) -> int:
    return (-along if along < 0 else 4 * along) << 4 * axis


@inline
def set_pairs(each: Pass, taps: Array, table: Table) -> None:
    for tap in range(len(taps)):
        offset, barred, distance = unpacked(taps[tap, 0]), 0, 0
        for axis in range(ROW_AXIS + 1):
            distance += offset[axis] * each.known.pitches[axis]
            if axis != each.axis and axis != ROW_AXIS:
                barred |= _edge(offset[axis], axis) | _edge(-offset[axis], axis)
        table.places[tap, BARRED], table.places[tap, DISTANCE] = barred, distance
        table.weights[tap] = taps[tap, 1] / WEIGHT_ONE


@inline
def set_details(each: Pass, taps: Array, table: Table) -> int:
    """Return how many rows back the furthest tap lies."""
    furthest = 0
    for tap in range(len(taps)):
        offset, barred, back = unpacked(taps[tap, 0]), 0, 0
        for axis in range(ROW_AXIS):
            back = back * each.new.lengths[axis] - offset[axis]
            barred |= _edge(offset[axis], axis) if abs(offset[axis]) < each.new.lengths[axis] else _EVERYWHERE
        if back <= 0 or barred >= _EVERYWHERE:
            back, barred = 0, _EVERYWHERE
        table.places[tap, BARRED], table.places[tap, DISTANCE] = barred, back
        table.places[tap, SIDEWAYS], table.weights[tap] = offset[ROW_AXIS], taps[tap, 1] / WEIGHT_ONE
        furthest = max(furthest, back)
    return furthest


@inline
def aim_pairs(table: Table, count: int, edges: int) -> None:
    """A pair that does not apply is read at the two nearest cells, which makes it zero."""
    for tap in range(count):
        table.places[tap, PLACE] = 0 if table.places[tap, BARRED] & edges else table.places[tap, DISTANCE]


@inline
def pair(known: Array, before: int, after: int, distance: int) -> Vector:
    far = load(known, before - distance) + load(known, after + distance)
    return convert(far - (load(known, before) + load(known, after)), float32)


@inline
def interpolation(known: Array, before: int, after: int, table: Table, count: int) -> Vector:
    """Return the interpolation of a vector of cells, less the known cells before them."""
    rise = convert(load(known, after) - load(known, before), float32) * 0.5
    for tap in range(count):
        rise = fma(pair(known, before, after, table.places[tap, PLACE]), table.weights[tap], rise)
    return rise


@inline
def originals_at(field: Array, at: int, stride: int, inside: Vector) -> Vector:
    """Return field[at::stride] in the lanes that are inside, and ABSENT in the others."""
    if stride > 2 or at < 0 or at + 2 * WIDTH > field.size:
        values = gather(field, lane_numbers() * int32(stride) + int32(at), inside)
    elif stride == 2:
        values = evens(load(field, at), load(field, at + WIDTH))
    else:
        values = load(field, at)
    return where(inside, values, ABSENT)
