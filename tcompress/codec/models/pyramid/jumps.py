"""The jumps of all passes, one after another in a flat array, to bytes and back."""

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import tiles

TILES = 0


def encode(jumps: Array, extents: Array, style: int) -> bytes:
    return wire.counts(style) + tiles.encode(jumps, extents)


def decode(data: wire.Buffer, extents: Array, count: int) -> Array:
    """Return the jumps of at least the first `count` passes, with room after them for a vector."""
    reader = wire.Reader(data)
    reader.count(TILES, "style of jumps")
    return tiles.decode(reader.rest(), extents, count)
