"""Interleaved rANS, sixteen values at a time.

A value is split into a token, coded with its context's table, and low bits that are stored as they are.
The encoder first records all tokens, since the tables must be measured and rANS runs backwards; `finish`
then makes the bytes.

A vector is called quiet if its values are all expected to be near zero. A list of run lengths says which
quiet vectors hold anything but zeros, and only those are coded. Kernels both encode and decode
through `code`, so that a model is written once.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32, uint32, uint64

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import golomb, states, tables
from tcompress.codec.entropy.states import WORD
from tcompress.codec.entropy.tables import LEVELS, PRECISION, SLOTS, TOKENS
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    aligned,
    convert,
    count,
    full,
    gather,
    greater,
    lane_numbers,
    lesser,
    load,
    magnitude,
    reinterpret,
    reserved,
    store,
    where,
)

# The largest magnitude that a value may have.
LARGEST = (1 << 30) - 1
QUIET = 2.0**-6
# The expected magnitude of each lane in a quiet vector that turns out to hold a value other than zero.
_STIRRED = 0.07
# Up to this many low bits are coded in the same operation as the token.
_SPARE = WORD - PRECISION
# The low bits that fit in the encoder's 32-bit record, beside 16 for the symbol and 5 for their number.
_RECORDED = 11

# Level = 4 * log2(expected magnitude) + 32, read from the bits of the float.
_LEVEL_SHIFT, _LEVEL_ZERO = 21, 4 * 127 - 32
# Where a magnitude of 8 or more is expected, the low bits are stored as they are.
_FIRST_SHIFTED, _FIRST_SHIFTED_OCTAVE = 8.0, 11
_OWN_TOKENS = 8  # smaller magnitudes each have a token of their own
_COPIES = 4  # of the counts of symbols, so that a run of one symbol does not wait on itself
_PENDING_ITEMS = 3 * WIDTH


class Coder(NamedTuple):
    """One stream. `cursor` counts the vectors coded, the words read or further bits kept, and the runs ended."""

    decoding: bool
    signed: int  # 1 if the values have signs
    cursor: Array
    words: Array  # decoding: the stream; encoding: per value, its symbol, length and first plain bits
    runs: Array  # of quiet vectors that hold only zeros; the current one counts up, or down
    states: Array  # encoding: the further plain bits, for the vectors that have any
    entries: Array  # encoding: the counts of symbols
    pending: Array  # decoding: the place, entries and lack of shift of each vector that is looked up but not yet read
    lowest: int
    per_kind: int
    sharing: int


@inline
def _level_and_shift(expected: Vector) -> tuple[Vector, Vector]:
    level = lesser(greater((reinterpret(expected, int32) >> _LEVEL_SHIFT) - _LEVEL_ZERO, 0), 147)
    shift = greater((level >> 2) - (_FIRST_SHIFTED_OCTAVE - 1), 0)
    return lesser(level, (level & 3) + (LEVELS - 4)), shift


@inline
def _shifted_right(value: Vector, bits: Vector) -> Vector:
    """Shift zeros in, whatever the sign."""
    return reinterpret(reinterpret(value, uint32) >> reinterpret(bits, uint32), int32)


@inline
def _put_record(coder: Coder, vector: int, table: Vector, token: Vector, bits: Vector, active: Vector) -> None:
    """`bits` is the number of plain bits + 32 × the first of them. Symbol 0 stands for an idle lane."""
    store(coder.words, vector * WIDTH, where(active, table * TOKENS + token + 1 | bits << 16, 0))


@inline
def _record(coder: Coder, vector: int, kept: int, value: Vector, expected: Vector, kind: Vector, active: Vector) -> int:
    size, sign = magnitude(value), _shifted_right(value, full(31, int32))
    if not count((size >= _OWN_TOKENS) | (expected >= _FIRST_SHIFTED)):
        level = greater((reinterpret(expected, int32) >> _LEVEL_SHIFT) - _LEVEL_ZERO, 0)
        _put_record(coder, vector, kind * LEVELS + level, size, lesser(size, coder.signed) | sign << 5, active)
        return kept
    level, shift = _level_and_shift(expected)
    size -= lesser(shift, sign)
    high = size >> shift
    exponent = (reinterpret(convert(high & ~(high >> 8), float32), int32) >> 23) - 127
    dropped = greater(exponent - 2, 0)
    length = dropped + shift
    plain = size - (size >> length << length) << coder.signed | sign
    length += lesser(size | shift, coder.signed)
    _put_record(coder, vector, kind * LEVELS + level, (dropped << 2) + (high >> dropped), length | plain << 5, active)
    if not count(active & (length > _RECORDED)):
        return kept
    store(coder.states, kept, plain >> _RECORDED)
    return kept + WIDTH


@inline
def _count_symbols(records: Array, first: int, last: int, counts: Array) -> None:
    symbols, size = records.view(np.uint16), counts.size // _COPIES  # a record's low half is its symbol
    copies = counts[:size], counts[size:], counts[2 * size :], counts[3 * size :]
    for at in range(first * WIDTH, last * WIDTH, WIDTH):
        for lane in range(0, WIDTH, _COPIES):
            for copy, own in enumerate(copies):
                own[symbols[uint64(2 * (at + lane + copy))]] += 1


@inline
def _take_bits(words: Array, position: int, state: Vector, length: Vector) -> tuple[Vector, Vector, int]:
    rest = _shifted_right(state, length)
    refilled, position = states.refill(words, position, rest)
    return state - (rest << length), refilled, position


@inline
def _look_up(coder: Coder, vector: int, expected: Vector, kind: Vector) -> tuple[Vector, Vector]:
    """Return each lane's table entry, with its shift added to its plain bits, and 1 where it has no shift."""
    slot = load(coder.states, vector * WIDTH & coder.states.size - 1) & SLOTS - 1
    level, added = (reinterpret(expected, int32) >> _LEVEL_SHIFT) - _LEVEL_ZERO, full(0, int32)
    is_shifted = count(expected >= _FIRST_SHIFTED)
    if is_shifted:
        level, added = _level_and_shift(expected)
    table = lesser(greater((level >> (coder.sharing & 7)) - coder.lowest, 0), coder.per_kind - 1)
    if coder.entries.size > coder.per_kind * SLOTS + WIDTH:
        table += kind * coder.per_kind
    entry, unshifted = gather(coder.entries, table << PRECISION | slot, lane_numbers() >= 0), full(1, int32)
    if is_shifted:
        # Under a shift, token 0 has a sign too.
        unshifted = 1 - lesser(added, 1)
        added += where(entry & tables.LEADING_BITS == 0, lesser(added, coder.signed), 0)
        entry += added << tables.LENGTH_AT
    # An idle lane's entry leaves its state as it is.
    return where(expected > 0, entry, slot | SLOTS - 1 << PRECISION), unshifted


@inline
def _read(coder: Coder, vector: int, position: int, entry: Vector, unshifted: Vector) -> tuple[Vector, int]:
    state_set = vector * WIDTH & coder.states.size - 1
    position = min(position, coder.words.size - states.MARGIN)
    quotient = _shifted_right(load(coder.states, state_set), full(PRECISION, int32))
    state = (entry >> PRECISION & SLOTS - 1) * quotient + (quotient + (entry & SLOTS - 1))
    length = _shifted_right(entry, full(tables.LENGTH_AT, int32))
    bits = (entry & tables.LEADING_BITS) >> tables.LEADING_AT << length
    plain, state, position = _take_bits(coder.words, position, state, lesser(length, _SPARE))
    bits |= plain
    if count(length > _SPARE):
        more, state, position = _take_bits(coder.words, position, state, lesser(greater(length - _SPARE, 0), WORD))
        bits |= more << _SPARE
        if count(length > _SPARE + WORD):
            more, state, position = _take_bits(coder.words, position, state, greater(length - (_SPARE + WORD), 0))
            bits |= more << _SPARE + WORD
        bits &= (LARGEST + 1 << coder.signed) - 1
    store(coder.states, state_set, state)
    if not coder.signed:
        return bits, position
    return (bits >> 1 ^ bits << 31 >> 31) + (bits & unshifted), position


@inline
def _stirred(expected: Vector) -> Vector:
    return where(expected > 0, full(_STIRRED, float32), 0)


@inline
def decode(coder: Coder, values: Array, expected: Array, kinds: Array, start: int, stop: int) -> None:
    """The decoder's half of `code`.

    It looks up a vector for each set of states, and only then reads them, so that the look-ups overlap in time.
    """
    vector, position, run = coder.cursor[0], coder.cursor[1], coder.cursor[2]
    pending, lane = coder.pending, start
    while lane < stop:
        waiting = 0
        while lane < stop and waiting * WIDTH < coder.states.size:
            scale = load(expected, lane)
            coded = count(scale >= QUIET) > 0
            if not coded and count(scale > 0):
                if coder.runs[run] > 0:
                    coder.runs[run] -= 1
                else:
                    run, scale, coded = min(run + 1, coder.runs.size - 1), _stirred(scale), True
            if coded:
                entry, unshifted = _look_up(coder, vector + waiting, scale, load(kinds, lane))
                at = waiting * _PENDING_ITEMS
                pending[uint64(at)] = lane
                store(pending, at + WIDTH, entry)
                store(pending, at + 2 * WIDTH, unshifted)
                waiting += 1
            else:
                store(values, lane, 0)
            lane += WIDTH
        for at in range(0, waiting * _PENDING_ITEMS, _PENDING_ITEMS):
            value, position = _read(coder, vector, position, load(pending, at + WIDTH), load(pending, at + 2 * WIDTH))
            store(values, pending[uint64(at)], value)
            vector += 1
    coder.cursor[0], coder.cursor[1], coder.cursor[2] = vector, position, run


@inline
def record(coder: Coder, values: Array, expected: Array, kinds: Array, start: int, stop: int) -> None:
    """The encoder's half of `code`."""
    vector, kept, run = coder.cursor[0], coder.cursor[1], coder.cursor[2]
    for lane in range(start, stop, WIDTH):
        scale, value = load(expected, lane), load(values, lane)
        active = scale > 0
        if not count(scale >= QUIET):
            if not count(active & (value != 0)):
                coder.runs[run] += count(active) > 0
                store(values, lane, 0)
                continue
            run, scale = run + 1, _stirred(scale)
        kept = _record(coder, vector, kept, value, scale, load(kinds, lane), active)
        vector += 1
    _count_symbols(coder.words, coder.cursor[0], vector, coder.entries)
    coder.cursor[0], coder.cursor[1], coder.cursor[2] = vector, kept, run


@inline
def code(coder: Coder, values: Array, expected: Array, kinds: Array, start: int, stop: int) -> None:
    """Record values[start:stop], or decode into it. Lanes with `expected` 0 are idle, and decode as 0."""
    if coder.decoding:
        decode(coder, values, expected, kinds, start, stop)
    else:
        record(coder, values, expected, kinds, start, stop)


@kernel
def _add_copies(copies: Array, counts: Array) -> tuple[int, int]:
    """Return the lowest and highest level in use."""
    lowest, highest = LEVELS - 1, 0
    for index in range(counts.size):
        at, size = uint64(index + 1), uint64(counts.size + 1)
        counts[index] = copies[at] + copies[at + size] + copies[at + size + size] + copies[at + size + size + size]
        if counts[index]:
            lowest, highest = min(lowest, index // TOKENS % LEVELS), max(highest, index // TOKENS % LEVELS)
    return min(lowest, highest), highest


@inline
def _put_bits(
    words: Array, position: int, state: Vector, bits: Vector, length: Vector, room: Vector
) -> tuple[Vector, int]:
    """Append bits to the state, first writing out a word where the result would reach room * 2**20."""
    is_high = reinterpret(state >> 32 - PRECISION - length, int32) >= reinterpret(room, int32)
    state, position = states.spill(words, position, state, is_high)
    return state << length | bits, position


@kernel
def _encode_backwards(coder: Coder, entries: Array, sets: Array, words: Array) -> int:
    """Write words from the end of `words`, and return where they start."""
    position, kept = words.size - WIDTH, coder.cursor[1]
    for vector in range(coder.cursor[0] - 1, -1, -1):
        noted = load(coder.words, vector * WIDTH)
        plain, length = reinterpret(noted, uint32) >> 32 - _RECORDED, reinterpret(noted >> 16 & 31, uint32)
        entry = gather(entries, noted & 0xFFFF, lane_numbers() >= 0)
        state_set = vector * WIDTH & sets.size - 1
        state = load(sets, state_set)
        if count(reinterpret(length, int32) > _SPARE):
            if count(length > _RECORDED):
                kept -= WIDTH
                plain |= reinterpret(load(coder.states, kept), uint32) << _RECORDED
            for taken in (_SPARE + WORD, _SPARE):
                if count(length > taken):
                    more = lesser(greater(length, taken) - taken, WORD)
                    bits = plain >> taken & (full(1, uint32) << more) - 1
                    state, position = _put_bits(words, position, state, bits, more, full(SLOTS, uint32))
            plain, length = plain & (1 << _SPARE) - 1, lesser(length, _SPARE)
        frequency = SLOTS - (entry & 0xFFFF)
        state, position = _put_bits(words, position, state, plain, length, frequency)
        store(sets, state_set, state + states.quotient(state, frequency) * (entry & 0xFFFF) + (entry >> 16))
    return position


def recorder(vectors: int, kinds: int, signed: bool) -> Coder:
    """Return a coder with room to record this many vectors."""
    records, further = aligned(WIDTH * vectors, int32), reserved(WIDTH * vectors, int32)
    runs, counts = np.zeros(vectors + 1, int32), np.zeros(_COPIES * (kinds * LEVELS * TOKENS + 1), int32)
    return Coder(False, int(signed), np.zeros(3, np.int64), records, runs, further, counts, runs[:0], 0, 0, 0)


class _Tables(NamedTuple):
    bits: float
    header: bytes
    roots: Array
    lowest: int
    sharing: int


def _measure_tables(counts: Array, lowest: int, highest: int, sharing: int) -> _Tables:
    lowest >>= sharing
    per_kind = (highest >> sharing) - lowest + 1
    roots, cursor = np.zeros((len(counts) * per_kind, TOKENS), np.int64), np.zeros(2, np.int64)
    data = np.zeros(roots.size * golomb.MOST_BYTES_PER_VALUE, np.uint8)
    bits = tables.measure(counts, lowest, sharing, roots, data, cursor)
    header = wire.counts(sharing, lowest, per_kind) + wire.sized(data[: (cursor[0] + 7) // 8].tobytes())
    return _Tables(bits, header, roots, lowest, sharing)


def _best_tables(counts: Array, lowest: int, highest: int, vectors: int, hasty: bool, fine: bool) -> _Tables:
    """Return the tables that make the stream smallest."""
    finest = 2 if hasty or vectors <= 1000 else int(vectors <= 12000 or not fine)
    best = _measure_tables(counts, lowest, highest, finest)
    for sharing in range(finest + 1, tables.MOST_SHARING + 1):
        coarser = _measure_tables(counts, lowest, highest, sharing)
        # Fewer tables also decode faster, so they are preferred even if the stream is a little longer.
        if coarser.bits > best.bits * (1.001 if fine else 1.004):
            break
        best = coarser
    return best


def finish(coder: Coder, hasty: bool = False, fine: bool = False) -> bytes:
    """Return the stream of what was recorded. `hasty` uses few tables, so that they stay in the cache; `fine` many."""
    vectors, kinds = int(coder.cursor[0]), coder.entries.size // (_COPIES * LEVELS * TOKENS)
    counts = np.empty((kinds, LEVELS, TOKENS), int32)
    lowest, highest = _add_copies(coder.entries, counts.reshape(-1))
    best = _best_tables(counts, lowest, highest, vectors, hasty, fine)
    tables.normalise(best.roots)
    entries = np.empty(kinds * LEVELS * TOKENS + 1, uint32)
    entries[0] = 0
    tables.for_encoding(best.roots, best.lowest, best.sharing, entries[1:].reshape(kinds, LEVELS, TOKENS))
    sets = states.fresh(best.bits / 8)
    # A value takes at most 12 + 11 bits, and 20 more where further bits were kept.
    words = reserved(WIDTH * (vectors + 2) * 3 // 2 + 2 * coder.cursor[1] + 2 * sets.size, int32)
    start = _encode_backwards(coder, entries, sets, words)
    runs = coder.runs[: coder.cursor[2] + 1]
    header = best.header + wire.counts(len(runs)) + wire.sized(golomb.encode(runs))
    return header + states.to_bytes(sets, words[start:-WIDTH])


def decoder(data: wire.Buffer, kinds: int, signed: bool) -> Coder:
    """Return a coder that reads what `finish` wrote."""
    reader = wire.Reader(data)
    sharing = reader.count(tables.MOST_SHARING, "table sharing")
    lowest, per_kind = reader.count(LEVELS, "lowest level"), reader.count(LEVELS, "table count", least=1)
    frequencies = np.zeros((kinds * per_kind, TOKENS), np.int64)
    tables.read(np.frombuffer(bytes(reader.sized()), np.uint8), np.zeros(2, np.int64), frequencies)
    tables.normalise(frequencies)
    entries = np.empty(len(frequencies) * SLOTS + WIDTH, int32)
    tables.for_decoding(frequencies, signed, entries)
    run_count = reader.count(LARGEST, "run count", least=1)
    runs = golomb.decode(reader.sized(), run_count)
    sets, words = states.from_bytes(reader)
    pending = np.empty(sets.size // WIDTH * _PENDING_ITEMS, int32)
    cursor = np.zeros(3, np.int64)
    return Coder(True, int(signed), cursor, words, runs, sets, entries, pending, lowest, per_kind, sharing)


def check_end(coder: Coder) -> None:
    states.check_end(coder.states, coder.words, coder.cursor[1])
