"""A quick coder for matrices of small integers, built on zstd's Huffman stage.

Each value becomes a byte: 0, −1, 1, −2 and so on, with an escape for the large ones. A *tile* is four rows of four
bytes. Its *class* says how large they are, and so whether it is left out, or packed into 4, 8 or 16 bytes. Every class
has a stream of its own, and so its own Huffman code. Tiles are packed in 64-bit words, with no branch.
"""

import numpy as np
import zstandard
from numpy import int32, uint8, uint32, uint64

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import integers
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    compress,
    convert,
    count,
    expand,
    lane_numbers,
    lesser,
    load,
    load_where,
    store,
    where,
)
from tcompress.errors import CorruptError

import os
TILE = 16  # values
_ESCAPE = 254
_WORDS = np.array([0, *[1] * 5, *[2] * 5, *[4] * 5])  # of 32 bits, in a tile of each class
# For each packing, the sums of magnitudes at which its second and later classes start.
_STARTS = eval(os.environ.get("ST", "((2, 4, 8, 99), (9, 16, 28, 999), (44, 80, 160, 400))"))
_LARGEST_SUM = 511
_CLASS_OF = np.array(
    [1 + 5 * packing + np.searchsorted(starts, range(_LARGEST_SUM + 1), "right") for packing, starts in enumerate(_STARTS)],
    uint8,
)
_CLASS_OF[0, 0] = 0
_ONES, _LOW_HALF = uint64(0x0101010101010101), uint64(0xFFFFFFFF)
_EVEN_BYTES, _PAIRS_OF_BITS = uint64(0x00FF00FF00FF00FF), uint64(0x3333333333333333)
_LOW_NIBBLES, _EVEN_SHORTS = uint64(0x0F0F0F0F0F0F0F0F), uint64(0x0000FFFF0000FFFF)
# The least search for matches that zstd allows with its Huffman stage on. Packed tiles seldom repeat.
_HUFFMAN = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_FAST, hash_log=6, min_match=7, window_log=17, search_log=1, chain_log=6
)


@kernel
def _narrow(values: Array, size: int, narrow: Array, escapes: Array) -> int:
    """Return the number of escapes."""
    found = 0
    for at in range(0, size, WIDTH):
        value = load(values, at) if at + WIDTH <= size else load_where(values, at, lane_numbers() < size - at)
        folded = value << 1 ^ value >> 31
        if count(folded >= _ESCAPE):
            compress(escapes, found, folded - _ESCAPE, folded >= _ESCAPE)
            found += count(folded >= _ESCAPE)
        store(narrow, at, convert(lesser(folded, _ESCAPE), uint8))
    return found


@kernel
def _widen(narrow: Array, escapes: Array, values: Array) -> int:
    """Return the number of escapes. `escapes` has a vector to spare."""
    found = 0
    for at in range(0, narrow.size, WIDTH):
        folded = convert(load(narrow, at), int32)
        if count(folded >= _ESCAPE):
            escaped = folded >= _ESCAPE
            folded = where(escaped, expand(escapes, min(found, escapes.size - WIDTH), escaped) + _ESCAPE, folded)
            found += count(escaped)
        store(values, at, folded >> 1 ^ 0 - (folded & 1))
    return found


@inline
def _strip(matrices: Array, matrix: int, tile: int) -> tuple[int, int]:
    """Return the matrix in which a tile starts, and the number of tiles in the strip of four rows that it starts."""
    while matrices[matrix, 0] <= tile * TILE:
        matrix += 1
    across = max(1, (matrices[matrix, 1] + 1) // 4)
    return matrix, across if (tile + across) * TILE <= matrices[matrix, 0] else 1


@inline
def _rows(words: Array, at: int, across: int) -> int:
    return uint64(words[uint64(at)]) | uint64(words[uint64(at + across)]) << uint64(32)


@kernel
def _classify(words: Array, matrices: Array, class_of: Array, tiles: Array, classes: Array) -> None:
    """Copy each tile's bytes into two words of `tiles`, and choose its class."""
    tile = matrix = 0
    while tile < words.size // 4:
        matrix, across = _strip(matrices, matrix, tile)
        for at in range(4 * tile, 4 * tile + across):
            upper, lower = _rows(words, at, across), _rows(words, at + 2 * across, across)
            tiles[uint64(2 * tile)], tiles[uint64(2 * tile + 1)] = upper, lower
            tile += 1
    for tile in range(words.size // 4):
        upper, lower = tiles[2 * tile], tiles[2 * tile + 1]
        first = (upper + _ONES) >> uint64(1) & _ONES * uint64(127)
        second = (lower + _ONES) >> uint64(1) & _ONES * uint64(127)
        either, sums = first | second, first + second
        packing = uint64(either & ~_ONES != 0) + uint64(either & ~(_ONES * uint64(7)) != 0)
        total = ((sums & _EVEN_BYTES) + (sums >> uint64(8) & _EVEN_BYTES)) * uint64(0x0001000100010001) >> uint64(48)
        classes[tile] = class_of[packing, min(total, uint64(_LARGEST_SUM))]


@kernel
def _count(classes: Array, size: int, counts: Array) -> None:
    """Count in four copies, so that a run of one class does not wait on itself."""
    for tile in range(size):
        counts[tile & 3, classes[tile] & 15] += 1


@kernel
def _pack(tiles: Array, classes: Array, cursors: Array, streams: Array) -> None:
    """Four words are written for every tile, so each stream needs that much room after it."""
    for tile in range(tiles.size // 2):
        upper, lower, own = tiles[2 * tile], tiles[2 * tile + 1], classes[tile]
        nibbles = upper | lower << uint64(4)
        bits = nibbles | nibbles >> uint64(30)
        at, words = uint64(cursors[own]), _WORDS[own]
        first = upper if words == 4 else nibbles if words == 2 else bits
        streams[at], streams[at + uint64(1)] = uint32(first), uint32(first >> uint64(32))
        streams[at + uint64(2)], streams[at + uint64(3)] = uint32(lower), uint32(lower >> uint64(32))
        cursors[own] += words


@kernel
def _unpack(streams: Array, classes: Array, cursors: Array, matrices: Array, words: Array) -> None:
    tile = matrix = 0
    while tile < words.size // 4:
        matrix, across = _strip(matrices, matrix, tile)
        for at in range(4 * tile, 4 * tile + across):
            own = classes[uint64(tile)]
            start, size = cursors[own], _WORDS[own]
            first, second = _rows(streams, start, 1), _rows(streams, start + 2, 1)
            bits = ((first & _LOW_HALF) | (first >> uint64(2)) << uint64(32)) & _PAIRS_OF_BITS
            nibbles = (first if size == 2 else bits) * uint64(size > 0)
            upper = first if size == 4 else nibbles & _LOW_NIBBLES
            lower = second if size == 4 else nibbles >> uint64(4) & _LOW_NIBBLES
            words[uint64(at)], words[uint64(at + across)] = uint32(upper), uint32(upper >> uint64(32))
            words[uint64(at + 2 * across)], words[uint64(at + 3 * across)] = uint32(lower), uint32(lower >> uint64(32))
            cursors[own], tile = start + size, tile + 1


def _tiles_in(values: int) -> int:
    return -(-int(values) // TILE)


def _streams(classes: Array, tiles: int) -> tuple[Array, Array, list[Array]]:
    """Return room for the streams of the first tiles: all of it, where each stream starts, and each one's bytes."""
    counts = np.zeros((4, len(_WORDS)), np.int64)
    _count(classes, tiles, counts)
    sizes = counts.sum(axis=0) * _WORDS
    starts = np.cumsum(sizes + 4) - (sizes + 4)
    streams = np.empty(starts[-1] + sizes[-1] + 4, uint32)
    own = streams.view(uint8)
    return streams, starts, [own[4 * start : 4 * (start + size)] for start, size in zip(starts.tolist(), sizes.tolist())]


def encode(values: Array, matrices: Array) -> bytes:
    """Encode int32 matrices that follow each other in a flat array; `matrices` has each one's end and width."""
    size, count = matrices[-1, 0], _tiles_in(matrices[-1, 0])
    narrow, escapes = np.empty(count * TILE, uint8), np.empty(size + WIDTH, int32)
    escapes = escapes[: _narrow(values, size, narrow, escapes)]
    tiles, classes = np.empty(2 * count, uint64), np.zeros(count + count % 2, uint8)
    _classify(narrow.view(uint32), matrices, _CLASS_OF, tiles, classes)
    streams, cursors, parts = _streams(classes, count)
    _pack(tiles, classes, cursors, streams)
    huffman = zstandard.ZstdCompressor(compression_params=_HUFFMAN)
    frames = [zstandard.compress((classes[::2] | classes[1::2] << 4).data, 1)]
    frames += [huffman.compress(part.data) if part.size else b"" for part in parts[1:]]
    frames.append(wire.counts(len(escapes)) + (integers.encode(escapes) if len(escapes) else b""))
    return b"".join(map(wire.sized, frames))


def _inflate(decompressor: zstandard.ZstdDecompressor, frame: memoryview, out: Array) -> None:
    """Fill `out` from the start of a frame."""
    try:
        wire.require(not out.size or decompressor.stream_reader(frame, len(frame) + 1).readinto(out.data) == out.size, "length")
    except zstandard.ZstdError as error:
        raise CorruptError(f"the chunk has an invalid zstd frame: {error}") from error


def decode(data: wire.Buffer, matrices: Array, wanted: int) -> Array:
    """Return the values of at least the first `wanted` matrices, with room for a vector after them."""
    reader, decompressor = wire.Reader(data), zstandard.ZstdDecompressor()
    count = _tiles_in(matrices[wanted - 1, 0])
    paired, classes = np.empty((count + 1) // 2, uint8), np.empty(count + count % 2, uint8)
    _inflate(decompressor, reader.sized(), paired)
    classes[::2], classes[1::2] = paired & 15, paired >> 4
    streams, cursors, parts = _streams(classes, count)
    for part in parts[1:]:
        _inflate(decompressor, reader.sized(), part)
    narrow, values = np.empty(count * TILE, uint8), np.empty(count * TILE + 2 * WIDTH, int32)
    _unpack(streams, classes, cursors, matrices, narrow.view(uint32))
    reader = wire.Reader(reader.sized())
    escapes = np.zeros(reader.count(matrices[-1, 0], "count of escapes") + WIDTH, int32)
    if len(escapes) > WIDTH:
        escapes[:-WIDTH] = integers.decode(reader.rest(), (len(escapes) - WIDTH,))
    wire.require(_widen(narrow, escapes, values) <= len(escapes) - WIDTH, "count of escapes")
    return values
