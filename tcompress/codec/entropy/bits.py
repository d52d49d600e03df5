"""Single bits under rANS, each in one of sixteen classes with a fixed chance of a one.

No bit's chance depends on another bit, so this is several times quicker than `rans`.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32, uint32

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import states
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    convert,
    lane_numbers,
    load,
    load_where,
    look_up,
    reinterpret,
    store,
    where,
)

CLASSES = WIDTH
_PRECISION = 14
_SLOTS = 1 << _PRECISION
_SAMPLED_BITS = 1 << 17


class BitDecoder(NamedTuple):
    ones: Array  # float32: for each class, the slots that stand for a one
    states: Array
    words: Array


@inline
def _slots(ones: Array, kind: Vector) -> Vector:
    return convert(look_up(ones, 0, kind), int32)


@inline
def decode(decoder: BitDecoder, vector: int, position: int, kind: Vector, active: Vector) -> tuple[Vector, int]:
    """Return the mask of a vector's ones, and the next word's position. A vector may be read in several parts."""
    state_set = vector * WIDTH & decoder.states.size - 1
    state, ones = load(decoder.states, state_set), _slots(decoder.ones, kind)
    slot, rest = state & _SLOTS - 1, reinterpret(reinterpret(state, uint32) >> _PRECISION, int32)
    advanced = where(slot < ones, rest * ones + slot, state - rest * ones - ones)
    position = min(position, decoder.words.size - states.MARGIN)
    state, position = states.refill(decoder.words, position, where(active, advanced, state))
    store(decoder.states, state_set, state)
    return active & (slot < ones), position


@kernel
def _encode_backwards(symbols: Array, table: Array, sets: Array, words: Array) -> int:
    """Write words from the end of `words`, and return where they start."""
    position = words.size - WIDTH
    for at in range(symbols.size - 1 & -WIDTH, -1, -WIDTH):
        active = lane_numbers() < symbols.size - at
        symbol = convert(load_where(symbols, at, active), int32)
        ones, is_one = reinterpret(_slots(table, symbol >> 1), uint32), symbol & 1 == 1
        frequency = where(active, where(is_one, ones, _SLOTS - ones), _SLOTS)
        state = load(sets, at & sets.size - 1)
        state, position = states.spill(words, position, state, state >> 32 - _PRECISION >= frequency)
        state += states.quotient(state, frequency) * (_SLOTS - frequency) + where(active & ~is_one, ones, 0)
        store(sets, at & sets.size - 1, state)
    return position


@kernel
def _count(symbols: Array, stride: int, counts: Array) -> None:
    for at in range(0, symbols.size, stride):
        counts[symbols[at]] += 1


def encode(symbols: Array) -> bytes:
    """Encode a flat uint8 array of 2 * class + bit."""
    stride, counts = symbols.size // _SAMPLED_BITS | 1, np.zeros((CLASSES, 2), np.int64)
    _count(symbols, stride, counts.reshape(-1))
    ones = np.rint((counts[:, 1] + 0.2) / (counts.sum(axis=1) + 0.4) * _SLOTS).clip(1, _SLOTS - 1)
    bits = -stride * (counts[:, 1] @ np.log2(ones / _SLOTS) + counts[:, 0] @ np.log2(1 - ones / _SLOTS))
    # Even a short stream gets two sets of states, if it has many vectors.
    sets, words = states.fresh(max(bits / 8, symbols.size / 32)), np.empty(symbols.size + 3 * WIDTH, int32)
    start = _encode_backwards(symbols, ones.astype(float32), sets, words)
    return wire.counts(*ones.astype(int).tolist()) + states.to_bytes(sets, words[start:-WIDTH])


def decoder(data: wire.Buffer) -> BitDecoder:
    reader = wire.Reader(data)
    ones = [reader.count(_SLOTS - 1, "chance", least=1) for _ in range(CLASSES)]
    return BitDecoder(np.array(ones, float32), *states.from_bytes(reader))
