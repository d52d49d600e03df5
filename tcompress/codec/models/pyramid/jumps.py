"""The jumps of all passes, which lie one after another in a flat array, to bytes and back.

Tiles are quick, and can be read up to any pass. An integer array is smaller, since each jump has its own context.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy import int32

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import integers, tiles
from tcompress.codec.models.base import Region
from tcompress.codec.models.pyramid.passes import SLACK, Four

TILES, INTEGER_ARRAY = range(2)
_OWN_SHARE = 46


def _blocks(shape: Four, order: Array) -> Iterator[tuple[slice, Region]]:
    """Yield where each pass's jumps lie in the flat array, and in one laid out as a wavelet transform would be."""
    lengths = list(shape)
    for axis in order[::-1].tolist():
        block, stop = [slice(length) for length in lengths], math.prod(lengths) - 1
        block[axis] = slice((lengths[axis] + 1) // 2, lengths[axis])
        lengths[axis] = block[axis].start
        yield slice(math.prod(lengths) - 1, stop), tuple(block)


def in_tiles(jumps: Array, extents: Array) -> bytes:
    return wire.counts(TILES) + tiles.encode(jumps, extents)


def in_integer_array(jumps: Array, shape: Four, order: Array, thorough: bool) -> bytes:
    laid_out = np.zeros(shape, int32)
    for run, block in _blocks(shape, order):
        laid_out[block] = jumps[run].reshape(laid_out[block].shape)
    return wire.counts(INTEGER_ARRAY) + integers.encode(laid_out, integers.scan(shape, thorough, _OWN_SHARE))


def decode(data: wire.Buffer, shape: Four, order: Array, extents: Array, passes: int) -> Array:
    """Return the jumps of at least the first passes, with room after them."""
    reader = wire.Reader(data)
    if reader.count(INTEGER_ARRAY, "style of jumps") == TILES:
        return tiles.decode(reader.rest(), extents, passes)
    laid_out, jumps = integers.decode(reader.rest(), shape), np.empty(math.prod(shape) + SLACK, int32)
    for run, block in _blocks(shape, order):
        jumps[run].reshape(laid_out[block].shape)[...] = laid_out[block]
    return jumps
