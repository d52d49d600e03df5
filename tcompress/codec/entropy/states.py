"""The states of interleaved rANS, one for each lane, and the words that pass in and out of them.

A state lies in [2**16, 2**32). Successive vectors take turns on several sets of states, so that
one need not wait for the one before it.
"""

import numpy as np
from numpy import float32, int32, uint32

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.compiled.jit import inline
from tcompress.compiled.lanes import WIDTH, Vector, convert, count, expand, fma, reinterpret, where
from tcompress.compiled.permutes import prepend

WORD = 16  # bits
# The zeros that follow a decoder's words. One vector may read this many, so no read leaves the array.
MARGIN = 3 * WIDTH
_MOST_SETS = 8
# A stream gets one set of states for this many bytes, since each set adds about 48.
_BYTES_PER_SET = 6000


@inline
def refill(words: Array, position: int, state: Vector) -> tuple[Vector, int]:
    """Give each state that has run low the next word."""
    low = state >> WORD == 0
    return where(low, state << WORD | expand(words, position, low), state), position + count(low)


@inline
def spill(words: Array, position: int, state: Vector, high: Vector) -> tuple[Vector, int]:
    """The reverse of `refill`: write a word of each `high` state, just before `position`. Earlier words are spoilt."""
    position -= count(high)
    prepend(words, position, reinterpret(state, int32), high)
    return where(high, state >> WORD, state), position


@inline
def quotient(state: Vector, frequency: Vector) -> Vector:
    """Return state // frequency. It is below 2**20, so float32 finds it to within one."""
    divisor = convert(reinterpret(frequency, int32), float32)  # AVX2 converts only signed numbers quickly
    odd_state = fma(convert(reinterpret(state >> 1, int32), float32), 2, 1)
    guess = reinterpret(convert(odd_state / divisor + 0.25, int32), uint32)
    return where(reinterpret(state - guess * frequency, int32) < 0, guess - 1, guess)


def fresh(stream_bytes: float) -> Array:
    """Return an encoder's first states: as many sets as a stream of about this size can afford."""
    sets = min(1 + int(stream_bytes / _BYTES_PER_SET), _MOST_SETS)
    return np.full(WIDTH << sets.bit_length() - 1, 1 << WORD, uint32)


def to_bytes(states: Array, words: Array) -> bytes:
    log_sets = (states.size // WIDTH).bit_length() - 1
    return wire.counts(log_sets) + states.astype("<u4").tobytes() + words.astype("<u2").tobytes()


def from_bytes(reader: wire.Reader) -> tuple[Array, Array]:
    """Return the states, and the words with their margin."""
    state_count = WIDTH << reader.count(_MOST_SETS.bit_length() - 1, "state count")
    states, stream = np.frombuffer(reader.take(4 * state_count), "<i4").astype(int32), reader.rest()
    wire.require(len(stream) % 2 == 0, "stream length")
    words = np.empty(len(stream) // 2 + MARGIN, int32)
    words[:-MARGIN], words[-MARGIN:] = np.frombuffer(stream, "<u2"), 0
    return states, words


def check_end(states: Array, words: Array, position: int) -> None:
    """A whole stream uses every word, and leaves every state where the encoder began."""
    wire.require(position == words.size - MARGIN and (states == 1 << WORD).all(), "entropy-coded stream")
