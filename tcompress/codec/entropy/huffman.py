"""Fixed Huffman codes for the bytes of the words that `tiles` packs, one code for each class of tile.

A class already says how large its values are, so a code that was fitted to the data would save little, and
counting and building it would take longer than coding. The words take turns among several streams, which a
processor decodes side by side.
"""

import functools
import itertools
import struct

import numpy as np
from numpy import int64, uint8, uint16, uint64

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import WIDTH
from tcompress.compiled.words import leading_zeros, load_bits, store_bits

# The first class of each packing: 2, 4 or 8 bits for a value. Class 0 is a tile of zeros.
SMALL, MEDIUM, LARGE = 1, 5, 9
ESCAPE = 254
_OFTEN_ESCAPED = 14  # the first class in which the escape is the commonest byte
_LONGEST = 11  # bits in a code
_STREAMS = 8
_LENGTHS = struct.Struct(f"<{_STREAMS}I")  # of the streams, in bytes
_MARK = 56  # a bit that is set above those of a word, and so shows how far they have been shifted
_BLOCK = 256 * _STREAMS  # words, which stay in the cache while each stream takes its share
# For each class from 1, how many bytes have codes of 1 to 11 bits.
_COUNTS = (
    (1, 0, 0, 7, 0, 1, 0, 0, 0, 24, 48),
    (1, 0, 0, 4, 4, 0, 2, 21, 1, 4, 44),
    (0, 1, 0, 4, 4, 12, 12, 10, 24, 2, 12),
    (0, 0, 0, 1, 7, 31, 21, 15, 6, 0, 0),
    (1, 0, 0, 4, 0, 6, 2, 8, 6, 2, 196),
    (0, 1, 0, 6, 2, 8, 6, 4, 16, 10, 172),
    (0, 0, 1, 4, 4, 14, 14, 12, 20, 20, 136),
    (0, 0, 0, 0, 1, 25, 32, 44, 46, 59, 18),
    (1, 0, 0, 3, 0, 4, 9, 10, 13, 21, 194),
    (0, 1, 2, 2, 4, 5, 5, 4, 2, 2, 228),
    (0, 0, 2, 5, 5, 7, 4, 5, 5, 6, 216),
    (0, 0, 0, 4, 12, 9, 10, 9, 9, 10, 192),
    (0, 0, 0, 0, 7, 26, 21, 21, 21, 21, 138),
    (0, 0, 0, 1, 1, 5, 53, 62, 54, 57, 22),
    (1, 0, 0, 0, 0, 1, 0, 3, 234, 16, 0),
)


def _ranked(own: int) -> Array:
    """Return a class's bytes from the likeliest on. Those that hold a value of all ones never occur."""
    bits = 2 if own < MEDIUM else 4 if own < LARGE else 8
    folded = np.arange(256)[:, None] >> np.arange(0, 8, bits) & (1 << bits) - 1
    sizes = np.where(folded == (1 << bits) - 1, 1 << 16, ((folded + 1) >> 1) ** 2).sum(axis=1)
    if own >= _OFTEN_ESCAPED:
        sizes[ESCAPE] = -1
    return np.argsort(sizes, kind="stable")


@functools.cache
def _tables() -> tuple[Array, Array]:
    """Return each class's code and length for each byte, and its lengths + 256 × bytes by the next 11 bits."""
    codes, lengths = np.zeros((2, 1 + len(_COUNTS), 256), uint16)
    entries = np.zeros((1 + len(_COUNTS), 1 << _LONGEST), uint16)
    mirrored = np.arange(1 << _LONGEST).reshape((2,) * _LONGEST).T.ravel()  # a code's first bit is stored lowest
    for own, counts in enumerate(_COUNTS, 1):
        sizes = np.repeat(np.arange(1, _LONGEST + 1), counts)
        ranked, spans = _ranked(own)[: len(sizes)], 1 << _LONGEST - sizes
        codes[own, ranked], lengths[own, ranked] = mirrored[np.cumsum(spans) - spans], sizes
        entries[own] = np.repeat(sizes + 256 * ranked, spans)[mirrored]
    return np.stack([codes, lengths], axis=-1).reshape(len(codes), -1), entries


@kernel
def _write(words: Array, classes: Array, codes: Array, data: Array, cursors: Array) -> None:
    """`words` is given as bytes. `cursors` holds each stream's place in bits. The byte there is 0 from that bit on."""
    for block in range(0, classes.size, _BLOCK):
        for stream in range(_STREAMS):
            cursor = cursors[stream]
            pending = int64(data[cursor >> 3])
            for at in range(block + stream, min(block + _BLOCK, classes.size), _STREAMS):
                own, length = codes[uint64(classes[uint64(at)] & 15)], cursor & 7
                for byte in range(4):
                    entry = uint64(2) * words[uint64(4 * at + byte)]
                    pending, length = pending | int64(own[entry]) << length, length + own[entry + uint64(1)]
                store_bits(data, cursor >> 3, pending)
                cursor, pending = (cursor & ~7) + length, pending >> (length & 56)
            cursors[stream] = cursor


@inline
def _start(data: Array, cursor: int) -> int:
    return load_bits(data, min(cursor >> 3, data.size - WIDTH)) >> (cursor & 7) & (1 << _MARK) - 1 | 1 << _MARK


@inline
def _next_byte(bits: int, entries: Array, out: Array, at: int) -> int:
    entry = int64(entries[uint64(bits & (1 << _LONGEST) - 1)])
    out[uint64(at)] = entry >> 8
    return bits >> int(entry & 63)


@inline
def _begin(data: Array, cursors: Array, classes: Array, entries: Array, word: int) -> tuple[int, Array]:
    """Return a word's bits, and the entries of its class."""
    return _start(data, cursors[uint64(word & _STREAMS - 1)]), entries[uint64(classes[uint64(word)] & 15)]


@kernel
def _read(data: Array, cursors: Array, classes: Array, entries: Array, out: Array) -> None:
    """Fill `out` with the words' bytes. Four streams take a step in turn, since each step waits for the one before."""
    for at in range(0, classes.size, 4):
        a, of_a = _begin(data, cursors, classes, entries, at)
        b, of_b = _begin(data, cursors, classes, entries, at + 1)
        c, of_c = _begin(data, cursors, classes, entries, at + 2)
        d, of_d = _begin(data, cursors, classes, entries, at + 3)
        for byte in range(4):
            a, b = _next_byte(a, of_a, out, 4 * at + byte), _next_byte(b, of_b, out, 4 * at + 4 + byte)
            c, d = _next_byte(c, of_c, out, 4 * at + 8 + byte), _next_byte(d, of_d, out, 4 * at + 12 + byte)
        for word, left in enumerate((a, b, c, d)):
            cursors[uint64(at + word & _STREAMS - 1)] += leading_zeros(left) - (63 - _MARK)


def encode(words: Array, classes: Array) -> list[wire.Buffer]:
    """Encode uint32 words, given the class of each; class 0 takes no bits. Return the parts, to be joined."""
    room = (len(classes) // _STREAMS + 1) * 4 * _LONGEST // 8 + WIDTH
    data, starts = np.empty(_STREAMS * room, uint8), range(0, _STREAMS * room, room)
    data[::room], cursors = 0, np.arange(0, 8 * data.size, 8 * room)
    _write(words.view(uint8), classes, _tables()[0], data, cursors)
    stops = (cursors + 7) >> 3
    streams = [data.data[start:stop] for start, stop in zip(starts, stops.tolist())]
    return [_LENGTHS.pack(*map(len, streams)), *streams]


def decode(reader: wire.Reader, classes: Array) -> Array:
    """Return the first words, with a vector to spare.

    Each has its class in `classes`, which is filled up with zeros to a whole number of vectors.
    """
    edges = 8 * np.array([0, *itertools.accumulate(_LENGTHS.unpack(reader.take(_LENGTHS.size)))])
    data, cursors = bytearray().join((reader.take(int(edges[-1]) // 8), bytes(WIDTH))), edges[:-1].copy()
    words = np.empty(len(classes) + WIDTH, np.uint32)
    _read(np.frombuffer(data, uint8), cursors, classes, _tables()[1], words.view(uint8))
    wire.require((cursors <= edges[1:]).all(), "length")
    return words
