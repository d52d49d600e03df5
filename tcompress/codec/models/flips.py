"""The first correction where values must be exact: one bit for each cell.

A close approximation rounds either to the value or to the whole number next to it, and the second
happens only near the edge between the two. So each cell gets a bit that flips its rounding, coded
in a class by its distance from that edge.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy import float32, int32, uint8

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import bits, states
from tcompress.codec.models.base import load_clamped
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    convert,
    full,
    greater,
    lane_numbers,
    lesser,
    load_where,
    magnitude,
    nearest,
    root,
    store_where,
    where,
)


@inline
def _lean(approximation: Array, at: int, inside: Vector, top: int) -> tuple[Vector, Vector, Vector]:
    """Return the nearest whole numbers, the side (±1) on which the next nearest lie, and the classes."""
    clamped = load_clamped(approximation, at, inside, top)
    fraction = clamped - nearest(clamped)
    distance = root(1 - 2 * magnitude(convert(fraction, float32)))
    kind = lesser(convert(distance * bits.CLASSES, int32), bits.CLASSES - 1)
    return nearest(clamped), where(fraction < 0, full(-1, approximation.dtype), 1), kind


@kernel
def _note(values: Array, approximation: Array, top: int, symbols: Array) -> None:
    for at in range(0, values.size, WIDTH):
        inside = lane_numbers() < values.size - at
        whole, side, kind = _lean(approximation, at, inside, top)
        value = greater(load_where(values, at, inside), 0)
        flip = (convert(value, approximation.dtype) - whole) * side > 0
        store_where(symbols, at, convert(2 * kind + convert(flip, int32), uint8), inside)
        store_where(approximation, at, where(flip, whole + side, whole), inside)


@kernel
def _apply(decoder: bits.BitDecoder, first: int, position: int, approximation: Array, top: int) -> int:
    """The approximation starts at cell `first` of the stream; return the position of the next word."""
    for at in range(-(first % WIDTH), approximation.size, WIDTH):
        inside = (lane_numbers() >= -at) & (lane_numbers() < approximation.size - at)
        whole, side, kind = _lean(approximation, at, inside, top)
        flip, position = bits.decode(decoder, (first + at) // WIDTH, position, kind, inside)
        store_where(approximation, at, where(flip, whole + side, whole), inside)
    return position


def _blanked(slabs: Iterable[Array], absent: Array | None) -> Iterator[tuple[slice, Array]]:
    """Yield each slab after its flat place in the band. Absent cells become 0, which is far from any edge."""
    start = row = 0
    for slab in map(np.ascontiguousarray, slabs):
        if absent is not None:
            np.copyto(slab, 0, where=absent[row : row + len(slab)])
        yield slice(start, start + slab.size), slab
        start, row = start + slab.size, row + len(slab)


def noted(slabs: Iterable[Array], values: Array, absent: Array | None, top: int, symbols: Array) -> Iterator[Array]:
    """Round a band's slabs towards its values, and fill in the flat `symbols` for `bits.encode`."""
    for cells, slab in _blanked(slabs, absent):
        _note(values.reshape(-1)[cells], slab.reshape(-1), top, symbols[cells])
        yield slab


def applied(slabs: Iterable[Array], data: wire.Buffer, absent: Array | None, top: int, size: int) -> Iterator[Array]:
    """Round the leading slabs of a band of `size` cells as `noted` did."""
    decoder, position = bits.decoder(data), 0
    for cells, slab in _blanked(slabs, absent):
        position = _apply(decoder, cells.start, position, slab.reshape(-1), top)
        if cells.stop == size:
            states.check_end(decoder.states, decoder.words, position)
        yield slab
