"""Token frequencies for each context: measured by the encoder, and stored ahead of the stream.

A context is a level, which says how large the value is expected to be, and a kind, which the model
defines. Neighbouring levels share a table where that is smaller. A table is stored as the square
roots of its counts, since those have the same uncertainty whatever their size.
"""

import math

from tcompress.base.arrays import Array
from tcompress.codec.entropy import golomb
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import WIDTH, lane_numbers, store

PRECISION = 12
SLOTS = 1 << PRECISION
LEVELS = 64
TOKENS = 128
MOST_SHARING = 4  # 2**4 levels to a table
# A decoder's entry ends with its token's meaning: a magnitude's three leading bits, and how many plain bits follow.
LEADING_AT, LENGTH_AT = 2 * PRECISION, 2 * PRECISION + 3
LEADING_BITS = 7 << LEADING_AT
_LARGEST_ROOT = 1 << 12
_COUNT_CAP = 40000.0  # more counts than this cannot sharpen a table of SLOTS slots


@inline
def _predicted_root(roots: Array, table: int, token: int) -> int:
    """A table is expected to fall from token to token as the one before it did."""
    if token == 0:
        return roots[table - 1, 0] if table else 0
    if table == 0:
        return roots[table, token - 1]
    before, now = roots[table - 1, token - 1] + 2, roots[table - 1, token] + 2
    return min((roots[table, token - 1] * now + before // 2) // before, _LARGEST_ROOT)


@inline
def _length(roots: Array, table: int) -> int:
    length = TOKENS
    while length and roots[table, length - 1] == 0:
        length -= 1
    return length


@kernel
def measure(counts: Array, lowest: int, sharing: int, roots: Array, data: Array, cursor: Array) -> float:
    """Fill and write the tables for counts[kind, level, token]; return the bits of tables and tokens."""
    per_kind = roots.shape[0] // counts.shape[0]
    bits, previous_length = 0.0, 0
    for table in range(roots.shape[0]):
        first = (lowest + table % per_kind) << sharing
        row, seen, weight = roots[table], 0, 0
        for level in range(first, first + (1 << sharing)):
            for token in range(TOKENS):
                row[token] += counts[table // per_kind, level, token]
        for token in range(TOKENS):
            seen += row[token]
        length, scale = _length(roots, table), 0.6 * min(1.0, _COUNT_CAP / max(seen, 1))
        golomb.put(data, cursor, length - previous_length)
        previous_length = length
        for token in range(length):
            count = row[token]
            if count:
                row[token] = max(1, int(math.sqrt(count * scale) + 0.5))
                weight += row[token] ** 2
                bits -= 2 * count * math.log2(row[token])
            golomb.put(data, cursor, row[token] - _predicted_root(roots, table, token))
        bits += seen * math.log2(max(weight, 1))
    return bits + cursor[0]


@kernel
def read(data: Array, cursor: Array, roots: Array) -> None:
    """Fill zeroed roots with what `measure` wrote."""
    length = 0
    for table in range(roots.shape[0]):
        length = min(max(length + golomb.get(data, cursor), 0), TOKENS)
        for token in range(length):
            root = _predicted_root(roots, table, token) + golomb.get(data, cursor)
            roots[table, token] = min(max(root, 0), _LARGEST_ROOT)


@kernel
def normalise(roots: Array) -> None:
    """Turn roots into frequencies that sum to SLOTS, in place. A token that occurs gets a slot."""
    for table in range(roots.shape[0]):
        row, length = roots[table], _length(roots, table)
        weight, largest, spare = 0, 0, SLOTS
        for token in range(length):
            weight += row[token] ** 2
            largest = token if row[token] > row[largest] else largest
        rest = weight
        for token in range(length):
            if row[token] and row[token] ** 2 * SLOTS < weight:
                rest -= row[token] ** 2
                spare -= 1
        covered, given = 0, 0
        for token in range(length):
            if row[token] ** 2 * SLOTS >= weight:
                covered += row[token] ** 2
                row[token] = max(1, (covered * spare + rest // 2) // rest - given)
                given += row[token]
            else:
                row[token] = min(row[token], 1)
        row[largest] += spare - given


@kernel
def for_encoding(frequencies: Array, lowest: int, sharing: int, entries: Array) -> None:
    """Fill entries[kind, level, token] with (SLOTS - frequency) | first slot << 16."""
    per_kind = frequencies.shape[0] // entries.shape[0]
    for table in range(frequencies.shape[0]):
        first, slot = (lowest + table % per_kind) << sharing, 0
        for token in range(_length(frequencies, table)):
            for level in range(first, first + (1 << sharing)):
                entries[table // per_kind, level, token] = SLOTS - frequencies[table, token] | slot << 16
            slot += frequencies[table, token]


@kernel
def for_decoding(frequencies: Array, signed: bool, entries: Array) -> None:
    """Fill entries[table * SLOTS + slot] with its place in its token, that one's frequency - 1, and its meaning."""
    slot = 0
    for table in range(frequencies.shape[0]):
        for token in range(_length(frequencies, table)):
            frequency, dropped = frequencies[table, token], max((token >> 2) - 1, 0)
            meaning = token - (dropped << 2) << LEADING_AT | dropped + (signed and token > 0) << LENGTH_AT
            for within in range(0, frequency, WIDTH):
                store(entries, slot + within, lane_numbers() + (within | frequency - 1 << PRECISION | meaning))
            slot += frequency
