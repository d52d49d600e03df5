"""The jumps of all passes, one after another in a flat array, to bytes and back."""

import math

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import tiles
from tcompress.codec.models.pyramid.passes import ROW_AXIS, Pass

TILES = 0


def _matrices(passes: tuple[Pass, ...]) -> Array:
    return np.array([(math.prod(each.doubled.lengths) - 1, each.new.lengths[ROW_AXIS]) for each in passes])


def encode(jumps: Array, passes: tuple[Pass, ...], style: int) -> bytes:
    return wire.counts(style) + tiles.encode(jumps, _matrices(passes))


def decode(data: wire.Buffer, passes: tuple[Pass, ...], count: int) -> Array:
    """Return the jumps of at least the first `count` passes, with room after them for a vector."""
    reader = wire.Reader(data)
    reader.count(TILES, "style of jumps")
    return tiles.decode(reader.rest(), _matrices(passes), count)
