"""Decode damaged chunks of every kind: `python chunk_fuzzer.py SEED ROUNDS`, best with NUMBA_BOUNDSCHECK=1.

A chunk has no checksum of its own, so damage may give other values. It must give no other error than
CorruptError, take memory only in proportion to its shape, and lead no kernel out of its arrays.
"""

import math
import sys
import tracemalloc
from collections import Counter

import frozen
import layered_chunks
import numpy as np
import tiered_chunks

from tcompress.codec import wire
from tcompress.codec.reading import Chunk
from tcompress.errors import CorruptError

EXTREMES = [
    *(wire.counts(2**bits - less) for bits in (10, 20, 29, 31, 63) for less in (0, 1)),
    *(wire.reals(value) for value in (0.0, -1.0, 5e-324, 1e308, -1e308, math.nan)),
]
MOST_BYTES, MOST_BYTES_PER_CELL = 128 << 20, 100


def damaged(data, random):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 5])):
        # Headers are dense near the start, but nested ones may be anywhere.
        at = int(len(data) * random.random() ** random.choice([1, 3, 6]))
        match random.integers(6):
            case 0 | 1:
                data[at] ^= 1 << random.integers(8)
            case 2 | 3:
                data[at] = random.choice([0, 1, 2, 3, 127, 128, 255, random.integers(256)])
            case 4:
                extreme = EXTREMES[random.integers(len(EXTREMES))]
                data[at : at + random.choice([1, len(extreme)])] = extreme
            case 5:
                del data[at + 1 : at + 1 + random.choice([1, 2, len(data)])]
    return bytes(data)


def attempt(case, random):
    selection = tuple(np.unique(random.integers(0, length, 3)) for length in case.shape)
    try:
        chunk = Chunk(*case._replace(data=damaged(case.data, random)))
        assert chunk.read(selection).tobytes() == chunk.read()[np.ix_(*selection)].tobytes()
    except CorruptError:
        return "refused"
    return "read"


def trial(case, seed):
    tracemalloc.start()
    try:
        outcome = attempt(case, np.random.default_rng(seed))
        assert tracemalloc.get_traced_memory()[1] < MOST_BYTES + MOST_BYTES_PER_CELL * math.prod(case.shape)
    finally:
        tracemalloc.stop()
    return outcome


def fuzz(seed, rounds):
    outcomes = Counter()
    cases = {name: frozen.chunk(name) for name in frozen.names(".chunk")}
    cases |= layered_chunks.cases() | tiered_chunks.cases()
    for name, case in cases.items():
        Chunk(*case).read()  # compiling is slow while memory is traced
        for number in range(rounds):
            try:
                outcomes[trial(case, [seed, number, len(case.data)])] += 1
            except Exception as error:
                error.add_note(f"in {name}, with seed {seed}, in round {number}")
                raise
    return outcomes


if __name__ == "__main__":
    print(dict(fuzz(int(sys.argv[1]), int(sys.argv[2]))))
