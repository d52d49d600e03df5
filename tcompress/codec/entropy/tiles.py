"""A quick coder for matrices of small integers.

Each value becomes a byte: 0, −1, 1, −2 and so on, with an escape for the large ones. A *tile* is four rows of four
bytes. Its *class* says how large they are, and so whether it is left out, or packed into one, two or four words.
Every class has a Huffman code of its own. A tile's row is one 32-bit word, so a vector packs sixteen tiles at once.

Matrices follow each other in a flat array. Their `extents` have a row for each: where it ends, and its width.
"""

import threading
from typing import NamedTuple

import numpy as np
import zstandard
from numpy import int32, uint8, uint32

from tcompress.base.arrays import Array
from tcompress.codec import plain, wire
from tcompress.codec.entropy import golomb, huffman
from tcompress.codec.entropy.huffman import ESCAPE, LARGE, MEDIUM, SMALL
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    convert,
    count,
    expand,
    full,
    lesser,
    load,
    padded,
    reinterpret,
    reserved,
    store,
    where,
)
from tcompress.compiled.permutes import append
from tcompress.errors import CorruptError

TILE = 16  # values
# The sums of magnitudes at which each further class starts, for the small, the medium and the large packing.
_NEVER = 1 << 12
_STARTS = ((2, 9, 48), (4, 16, 80), (8, 28, 160), (_NEVER, _NEVER, 400), (_NEVER, _NEVER, 1000))
_FEW_ESCAPES = 1000  # are stored as a short list
_SPARSE = 10  # a large tile with fewer values than this that are not 0 has the first large class
_ONES, _EVEN_BYTES, _LOW_NIBBLES, _PAIRS_OF_BITS = 0x01010101, 0x00FF00FF, 0x0F0F0F0F, 0x33333333
# The least search for matches that zstd allows with its Huffman stage on. Only runs of one class repeat.
_HUFFMAN = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_FAST, hash_log=6, min_match=7, window_log=17, search_log=1, chain_log=6
)


class _Zstd(threading.local):
    """Each thread's own, since making one takes as long as coding the classes of a small field."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(compression_params=_HUFFMAN)
        self.decompressor = zstandard.ZstdDecompressor()


_zstd = _Zstd()


class Narrow(NamedTuple):
    """Values as bytes, with room for some vectors after them."""

    folded: Array
    escapes: Array  # with a vector to spare
    escaped: Array  # one item: how many escapes have been put, or taken

    @staticmethod
    def empty(values: int, escapes: int) -> "Narrow":
        folded = np.empty(padded(values) + 8 * WIDTH, uint8)
        return Narrow(folded, reserved(escapes + WIDTH, int32), np.zeros(1, np.int64))


@inline
def _strip(extents: Array, matrix: int, tile: int) -> tuple[int, int]:
    """Return the matrix in which a tile starts, and the number of tiles in the strip of four rows that it starts."""
    while extents[matrix, 0] <= tile * TILE:
        matrix += 1
    return matrix, max(1, min((extents[matrix, 1] + 1) // 4, extents[matrix, 0] // TILE - tile))


@inline
def put(narrow: Narrow, at: int, values: Vector, inside: Vector) -> None:
    """Store a vector of values. The lanes that are not inside are stored too, but must be stored again."""
    folded = values << 1 ^ values >> 31
    if count(folded >= ESCAPE):
        escaped = (folded >= ESCAPE) & inside
        append(narrow.escapes, narrow.escaped[0], folded - ESCAPE, escaped)
        narrow.escaped[0] += count(escaped)
        folded = lesser(folded, ESCAPE)
    store(narrow.folded, at, convert(folded, uint8))


@inline
def take(narrow: Narrow, at: int, inside: Vector) -> Vector:
    """The reverse of `put`."""
    stored = load(narrow.folded, at)
    folded = convert(stored, int32)
    if count(stored >= ESCAPE):
        escaped = (folded >= ESCAPE) & inside
        excess = expand(narrow.escapes, min(narrow.escaped[0], narrow.escapes.size - WIDTH), escaped)
        narrow.escaped[0] += count(escaped)
        folded = where(escaped, excess + ESCAPE, folded)
    return folded >> 1 ^ folded << 31 >> 31


@kernel
def _arrange(words: Array, extents: Array, tiles: int, rows: Array, to_rows: bool) -> None:
    """Copy the matrices' words, of four values each, to rows[row, tile], or back."""
    tile = matrix = 0
    while tile < tiles:
        matrix, across = _strip(extents, matrix, tile)
        for row in range(4):
            own, first, x = rows[row], 4 * tile + row * across, 0
            while x < across:
                if to_rows:
                    store(own, tile + x, load(words, first + x))
                else:
                    store(words, first + x, load(own, tile + x))
                x += WIDTH
        tile += across


@inline
def _sizes(row: Vector) -> Vector:
    """Return the magnitude of the value in each byte."""
    return (row + _ONES) >> 1 & 127 * _ONES


@inline
def _is_set(sizes: Vector) -> Vector:
    """Return 1 in each byte that is not 0."""
    return (sizes + 127 * _ONES) >> 7 & _ONES


@inline
def _class_of(first: Vector, second: Vector, third: Vector, fourth: Vector) -> Vector:
    """Return the tiles' classes, given the magnitudes in each row."""
    upper, lower, bits = first + second, third + fourth, first | second | third | fourth
    halves = (upper & _EVEN_BYTES) + (upper >> 8 & _EVEN_BYTES) + (lower & _EVEN_BYTES) + (lower >> 8 & _EVEN_BYTES)
    size = reinterpret(halves + (halves >> 16) & 0xFFFF, int32)
    is_small, is_medium = bits & 126 * _ONES == 0, bits & 120 * _ONES == 0
    chosen = where(is_small, lesser(size, SMALL), where(is_medium, full(MEDIUM, int32), LARGE + 1))
    for small, medium, large in _STARTS:
        chosen += convert(size >= where(is_small, small, where(is_medium, full(medium, int32), large)), int32)
    filled = (_is_set(first) + _is_set(second) + _is_set(third) + _is_set(fourth)) * _ONES >> 24
    return where(reinterpret(filled, int32) < _SPARSE, lesser(chosen, LARGE), chosen)


@inline
def _put(words: Array, at: int, own: Vector, stored: Vector) -> int:
    append(words, at, own, stored)
    return at + count(stored)


@kernel
def _pack(rows: Array, classes: Array, words: Array) -> None:
    """Choose each tile's class, and list the packed words: of each sixteen tiles the first ones, and so on."""
    found = 0
    for at in range(0, classes.size, WIDTH):
        first, second, third, fourth = load(rows[0], at), load(rows[1], at), load(rows[2], at), load(rows[3], at)
        if not count(first | second | third | fourth != 0):
            store(classes, at, 0)
            continue
        chosen = _class_of(_sizes(first), _sizes(second), _sizes(third), _sizes(fourth))
        upper, lower, is_large = first | second << 4, third | fourth << 4, chosen >= LARGE
        store(classes, at, convert(chosen, uint8))
        first = where(is_large, first, where(chosen >= MEDIUM, upper, upper | lower << 2))
        found = _put(words, found, first, chosen >= SMALL)
        found = _put(words, found, where(is_large, second, lower), chosen >= MEDIUM)
        found = _put(words, _put(words, found, third, is_large), fourth, is_large)


@kernel
def _unpack(words: Array, classes: Array, rows: Array) -> None:
    taken = 0
    for at in range(0, classes.size, WIDTH):
        chosen = convert(load(classes, at), int32)
        first, taken = expand(words, taken, chosen >= SMALL), taken + count(chosen >= SMALL)
        second, taken = expand(words, taken, chosen >= MEDIUM), taken + count(chosen >= MEDIUM)
        upper = where(chosen >= MEDIUM, first, first & _PAIRS_OF_BITS)
        lower, is_large = where(chosen >= MEDIUM, second, first >> 2 & _PAIRS_OF_BITS), chosen >= LARGE
        store(rows[0], at, where(is_large, first, upper & _LOW_NIBBLES))
        store(rows[1], at, where(is_large, second, upper >> 4 & _LOW_NIBBLES))
        for row, nibbles in ((2, lower), (3, lower >> 4)):
            store(rows[row], at, where(is_large, expand(words, taken, is_large), nibbles & _LOW_NIBBLES))
            taken += count(is_large)


@kernel
def _list_classes(classes: Array, listed: Array) -> int:
    """List the class of each packed word, and then a vector of zeros. Return how many words there are."""
    found = 0
    for at in range(0, classes.size, WIDTH):
        chosen = convert(load(classes, at), int32)
        for least in (SMALL, MEDIUM, LARGE, LARGE):
            found = _put(listed, found, chosen, chosen >= least)
    store(listed, found, 0)
    return found


@kernel
def _pair_classes(classes: Array, pairs: Array, to_pairs: bool) -> None:
    """Put two classes in each byte, or take them out again. `classes` is given as uint16."""
    for at in range(pairs.size if to_pairs else 0):
        pairs[at] = classes[at] | classes[at] >> 4
    for at in range(0 if to_pairs else pairs.size):
        classes[at] = (pairs[at] | pairs[at] << 4) & 0x0F0F


def _classes_of_words(classes: Array) -> Array:
    listed = np.empty(4 * classes.size + WIDTH, int32)
    return listed[: padded(_list_classes(classes, listed))]


def _room(values: int) -> tuple[int, Array, Array]:
    """Return the number of tiles, and room for their rows and their classes."""
    tiles = -(-int(values) // TILE)
    return tiles, np.empty((4, padded(tiles) + WIDTH), uint32), np.empty(padded(tiles), uint8)


def encode(narrow: Narrow, extents: Array) -> bytes:
    """Encode the matrices that were `put`."""
    tiles, rows, classes = _room(size := extents[-1, 0])
    narrow.folded[size:], escapes = 0, narrow.escapes[: narrow.escaped[0]]
    _arrange(narrow.folded.view(uint32), extents, tiles, rows, True)
    rows[:, tiles:], words = 0, np.empty(rows.size, uint32)
    _pack(rows, classes, words)
    _pair_classes(classes.view(np.uint16), pairs := np.empty(classes.size // 2, uint8), True)
    frame, listed = _zstd.compressor.compress(pairs.data), _classes_of_words(classes)
    rest = wire.counts(len(escapes)) + (
        plain.encode(escapes, 1) if len(escapes) > _FEW_ESCAPES else golomb.encode(escapes)
    )
    return b"".join([wire.sized(frame), *huffman.encode(words, listed), rest])


def _read_classes(frame: memoryview, classes: Array) -> None:
    """Fill `classes` from the start of a frame."""
    packed = np.empty(classes.size // 2, uint8)
    try:
        found = _zstd.decompressor.stream_reader(frame, len(frame) + 1).readinto(packed.data)
    except zstandard.ZstdError as error:
        raise CorruptError(f"the chunk has an invalid zstd frame: {error}") from error
    wire.require(found == packed.size, "length")
    _pair_classes(classes.view(np.uint16), packed, False)


def decode(data: wire.Buffer, extents: Array, matrices: int) -> Narrow:
    """Return the first matrices, to `take` their values from and then to `check_end`."""
    reader, size = wire.Reader(data), int(extents[-1, 0])
    tiles, rows, classes = _room(extents[matrices - 1, 0])
    _read_classes(reader.sized(), classes)
    _unpack(huffman.decode(reader, _classes_of_words(classes)), classes, rows)
    escaped = reader.count(size, "count of escapes")
    narrow = Narrow.empty(tiles * TILE, escaped)
    if escaped > _FEW_ESCAPES:
        narrow.escapes[:escaped] = plain.decode(reader.rest(), (escaped,), narrow.escapes.dtype)
    else:
        narrow.escapes[:escaped] = golomb.decode(reader.rest(), escaped)
    _arrange(narrow.folded.view(uint32), extents, tiles, rows, False)
    return narrow


def check_end(narrow: Narrow) -> None:
    wire.require(narrow.escaped[0] <= narrow.escapes.size - WIDTH, "count of escapes")
