"""A quick coder for matrices of small integers, built on zstd's Huffman stage.

Each value becomes a byte: 0, −1, 1, −2 and so on, with an escape for the large ones. A *tile* is four rows of four
bytes. Its *class* says how large they are, and so whether it is left out, or packed into one, two or four words.
Every class has a stream of its own, and so its own Huffman code. A tile's row is one 32-bit word, so a vector packs
sixteen tiles at once.

Matrices follow each other in a flat array. Their `extents` have a row for each: where it ends, and its width.
"""

import numpy as np
import zstandard
from numpy import int32, uint8, uint32, uint64

from tcompress.base.arrays import Array
from tcompress.codec import plain, wire
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    compress,
    convert,
    count,
    expand,
    full,
    lane_numbers,
    lesser,
    load,
    padded,
    reinterpret,
    store,
    where,
)
from tcompress.errors import CorruptError

TILE = 16  # values
_ESCAPE = 254
# The first class of each packing: 2, 4 or 8 bits for a value. Class 0 is a tile of zeros.
_SMALL, _MEDIUM, _LARGE = 1, 6, 11
_WORDS = np.array([0, *[1] * 5, *[2] * 5, *[4] * 5], uint64)  # in a tile of each class
# The sums of magnitudes at which the second to the fifth class start, for each of the three packings.
# The two narrower packings never reach their fifth class.
_STARTS = ((2, 9, 44), (4, 16, 80), (8, 28, 160), (99, 999, 400))
_ONES, _EVEN_BYTES, _LOW_NIBBLES, _PAIRS_OF_BITS = 0x01010101, 0x00FF00FF, 0x0F0F0F0F, 0x33333333
# The least search for matches that zstd allows with its Huffman stage on. Packed tiles seldom repeat.
_HUFFMAN = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_FAST, hash_log=6, min_match=7, window_log=17, search_log=1, chain_log=6
)


@inline
def _strip(extents: Array, matrix: int, tile: int) -> tuple[int, int]:
    """Return the matrix in which a tile starts, and the number of tiles in the strip of four rows that it starts."""
    while extents[matrix, 0] <= tile * TILE:
        matrix += 1
    return matrix, max(1, min((extents[matrix, 1] + 1) // 4, extents[matrix, 0] // TILE - tile))


@kernel
def _narrow(values: Array, extents: Array, tiles: int, rows: Array, escapes: Array) -> int:
    """Fill rows[row, 4 * tile + column] with the values' bytes, and return the number of escapes."""
    tile = matrix = found = 0
    while tile < tiles:
        matrix, across = _strip(extents, matrix, tile)
        for row in range(4):
            own, first, x = rows[row], tile * TILE + 4 * row * across, 0
            while x < 4 * across:
                value = load(values, first + x)
                folded = value << 1 ^ value >> 31
                if count(folded >= _ESCAPE):
                    escaped = (folded >= _ESCAPE) & (lane_numbers() < 4 * across - x)
                    compress(escapes, found, folded - _ESCAPE, escaped)
                    found, folded = found + count(escaped), lesser(folded, _ESCAPE)
                store(own, 4 * tile + x, convert(folded, uint8))
                x += WIDTH
        tile += across
    return found


@kernel
def _widen(rows: Array, extents: Array, tiles: int, escapes: Array, values: Array) -> int:
    """The reverse of `_narrow`. `escapes` has a vector to spare."""
    tile = matrix = found = 0
    while tile < tiles:
        matrix, across = _strip(extents, matrix, tile)
        for row in range(4):
            own, first, x = rows[row], tile * TILE + 4 * row * across, 0
            while x < 4 * across:
                narrow = load(own, 4 * tile + x)
                folded = convert(narrow, int32)
                if count(narrow >= _ESCAPE):
                    escaped = (folded >= _ESCAPE) & (lane_numbers() < 4 * across - x)
                    excess = expand(escapes, min(found, escapes.size - WIDTH), escaped)
                    found, folded = found + count(escaped), where(escaped, excess + _ESCAPE, folded)
                store(values, first + x, folded >> 1 ^ 0 - (folded & 1))
                x += WIDTH
        tile += across
    return found


@inline
def _sizes(row: Vector) -> Vector:
    """Return the magnitude of the value in each byte."""
    return (row + _ONES) >> 1 & 127 * _ONES


@inline
def _class_of(first: Vector, second: Vector, third: Vector, fourth: Vector) -> Vector:
    upper, lower = _sizes(first) + _sizes(second), _sizes(third) + _sizes(fourth)
    halves = (upper & _EVEN_BYTES) + (upper >> 8 & _EVEN_BYTES) + (lower & _EVEN_BYTES) + (lower >> 8 & _EVEN_BYTES)
    size = reinterpret(halves + (halves >> 16) & 0xFFFF, int32)
    bits = _sizes(first) | _sizes(second) | _sizes(third) | _sizes(fourth)
    is_small, is_medium = bits & 126 * _ONES == 0, bits & 120 * _ONES == 0
    chosen = where(is_small, lesser(size, _SMALL), where(is_medium, full(_MEDIUM, int32), _LARGE))
    for small, medium, large in _STARTS:
        chosen += convert(size >= where(is_small, small, where(is_medium, full(medium, int32), large)), int32)
    return chosen


@kernel
def _pack(rows: Array, classes: Array) -> None:
    """Choose each tile's class, and pack it into its first words."""
    for at in range(0, classes.size, WIDTH):
        first, second, third, fourth = load(rows[0], at), load(rows[1], at), load(rows[2], at), load(rows[3], at)
        chosen, upper, lower = _class_of(first, second, third, fourth), first | second << 4, third | fourth << 4
        store(classes, at, convert(chosen, uint8))
        store(rows[0], at, where(chosen >= _LARGE, first, where(chosen >= _MEDIUM, upper, upper | lower << 2)))
        store(rows[1], at, where(chosen >= _LARGE, second, lower))


@kernel
def _unpack(rows: Array, classes: Array) -> None:
    for at in range(0, classes.size, WIDTH):
        chosen, first, second = convert(load(classes, at), int32), load(rows[0], at), load(rows[1], at)
        upper = where(chosen >= _MEDIUM, first, where(chosen >= _SMALL, first & _PAIRS_OF_BITS, 0))
        lower = where(chosen >= _MEDIUM, second, where(chosen >= _SMALL, first >> 2 & _PAIRS_OF_BITS, 0))
        for row, nibbles in enumerate((upper, upper >> 4, lower, lower >> 4)):
            store(rows[row], at, where(chosen >= _LARGE, load(rows[row], at), nibbles & _LOW_NIBBLES))


@kernel
def _lay_out(classes: Array, tiles: int, counts: Array, ends: Array) -> None:
    """Find where each class's stream starts and stops. Four words are left free after each."""
    for tile in range(tiles):
        counts[tile & 3, classes[tile]] += 1  # in four copies, so that a run of one class does not wait on itself
    at = 0
    for own in range(len(_WORDS)):
        size = np.int64(_WORDS[own]) * (counts[0, own] + counts[1, own] + counts[2, own] + counts[3, own])
        ends[0, own], ends[1, own], at = at, at + size, at + size + 4


@kernel
def _move(rows: Array, classes: Array, tiles: int, cursors: Array, streams: Array, into_streams: bool) -> None:
    """Copy the tiles to or from their streams. All four words are copied, which takes less time than a branch."""
    first, second, third, fourth = rows[0], rows[1], rows[2], rows[3]
    for start in range(0, tiles, WIDTH):
        if not count(load(classes, start) != 0):
            continue
        for tile in range(uint64(start), uint64(min(start + WIDTH, tiles))):
            own = classes[tile]
            a = cursors[own]
            b, c, d, cursors[own] = a + uint64(1), a + uint64(2), a + uint64(3), a + _WORDS[own]
            if into_streams:
                streams[a], streams[b], streams[c], streams[d] = first[tile], second[tile], third[tile], fourth[tile]
            else:
                first[tile], second[tile], third[tile], fourth[tile] = streams[a], streams[b], streams[c], streams[d]


def _room(values: int) -> tuple[int, Array, Array]:
    """Return the number of tiles, and room for their rows and their classes."""
    tiles = -(-int(values) // TILE)
    return tiles, np.empty((4, padded(tiles) + WIDTH), uint32), np.zeros(padded(tiles), uint8)


def _streams(classes: Array, tiles: int) -> tuple[Array, Array, list[memoryview]]:
    """Return room for the streams, where each starts, and the bytes of each but the empty class's."""
    _lay_out(classes, tiles, np.zeros((4, len(_WORDS)), int32), ends := np.empty((2, len(_WORDS)), uint64))
    starts, stops = ends.tolist()
    streams = np.empty(stops[-1] + 4, uint32)
    data = streams.data.cast("B")
    return streams, ends[0], [data[4 * start : 4 * stop] for start, stop in zip(starts[1:], stops[1:])]


def encode(values: Array, extents: Array) -> bytes:
    """Encode int32 matrices. The array has room for two vectors after them, which is overwritten."""
    tiles, rows, classes = _room(size := extents[-1, 0])
    values[size:], escapes = 0, np.empty(size + WIDTH, int32)
    escapes = escapes[: _narrow(values, extents, tiles, rows.view(uint8), escapes)]
    _pack(rows, classes)
    classes[tiles:] = 0
    streams, cursors, parts = _streams(classes, tiles)
    _move(rows, classes, tiles, cursors, streams, True)
    pairs, huffman = classes[: tiles + tiles % 2].view("<u2"), zstandard.ZstdCompressor(compression_params=_HUFFMAN)
    frames = [huffman.compress(part) if part else b"" for part in ((pairs | pairs >> 4).astype(uint8).data, *parts)]
    rest = wire.counts(len(escapes)) + (plain.encode(escapes, 1) if len(escapes) else b"")
    return b"".join([*map(wire.sized, frames), rest])


def _inflate(decompressor: zstandard.ZstdDecompressor, frame: memoryview, out: memoryview) -> None:
    """Fill `out` from the start of a frame."""
    try:
        wire.require(not out or decompressor.stream_reader(frame, len(frame) + 1).readinto(out) == len(out), "length")
    except zstandard.ZstdError as error:
        raise CorruptError(f"the chunk has an invalid zstd frame: {error}") from error


def decode(data: wire.Buffer, extents: Array, matrices: int) -> Array:
    """Return the values of the first matrices, with room for two vectors after them."""
    reader, decompressor = wire.Reader(data), zstandard.ZstdDecompressor()
    tiles, rows, classes = _room(extents[matrices - 1, 0])
    _inflate(decompressor, reader.sized(), (packed := np.empty((tiles + 1) // 2, uint8)).data)
    classes.view("<u2")[: len(packed)] = ((pairs := packed.astype("<u2")) | pairs << 4) & 0x0F0F
    streams, cursors, parts = _streams(classes, tiles)
    for part in parts:
        _inflate(decompressor, reader.sized(), part)
    _move(rows, classes, tiles, cursors, streams, False)
    _unpack(rows, classes)
    escaped = reader.count(extents[-1, 0], "count of escapes")
    escapes, values = np.zeros(escaped + WIDTH, int32), np.empty(tiles * TILE + 2 * WIDTH, int32)
    if escaped:
        escapes[:escaped] = plain.decode(reader.rest(), (escaped,), escapes.dtype)
    wire.require(_widen(rows.view(uint8), extents, tiles, escapes, values) <= escaped, "count of escapes")
    return values
