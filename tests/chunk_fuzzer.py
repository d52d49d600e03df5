"""Decode damaged chunks of every kind: `python chunk_fuzzer.py SEED ROUNDS`, best with NUMBA_BOUNDSCHECK=1.

A chunk has no checksum of its own, so damage may give other values. It must give no other error than
CorruptError, and no kernel may leave its arrays.
"""

import sys
from collections import Counter

import numpy as np
from frozen import chunks

from tcompress.codec.reading import Chunk
from tcompress.errors import CorruptError


def damaged(data, random):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 5])):
        # Headers are dense near the start, but nested ones may be anywhere.
        at = int(len(data) * random.random() ** random.choice([1, 3, 6]))
        kind = random.integers(6)
        if kind < 2:
            data[at] ^= 1 << random.integers(8)
        elif kind < 4:
            data[at] = random.choice([0, 1, 2, 127, 128, 255, random.integers(256)])
        elif kind < 5:
            data[at : at + 8] = random.choice([b"\xff" * 8, b"\xff" * 4 + b"\x07"]) + b""
        else:
            del data[at + 1 : at + 1 + random.choice([1, 2, len(data)])]
    return bytes(data)


def fuzz(seed, rounds):
    random, outcomes = np.random.default_rng(seed), Counter()
    for case in chunks():
        for _ in range(rounds):
            data = damaged(case.data, random)
            selection = tuple(np.unique(random.integers(0, length, 3)) for length in case.shape)
            try:
                chunk = Chunk(data, case.shape, case.dtype, case.coords)
                chunk.read(selection)
                chunk.read()
                outcomes["read"] += 1
            except CorruptError:
                outcomes["refused"] += 1
            except Exception as error:
                error.add_note(f"in {case.name}, with seed {seed}")
                raise
    return outcomes


if __name__ == "__main__":
    print(dict(fuzz(int(sys.argv[1]), int(sys.argv[2]))))
