"""The recipe of formats/frozen/format-2/tiers.tcz, and its chunks."""

from itertools import chain
from typing import NamedTuple

import frozen
import numpy as np
from frozen_chunks import f4, rough, waves, with_holes

import tcompress
from tcompress.codec.reading import Chunk
from tcompress.container.read.file import StoredFile


def write(path):
    field, points = f4(waves(5, 18, 22) + 0.02 * rough(5, 18, 22)), np.random.default_rng(0).random((200, 2))
    # Flat and rough regions side by side, which the network tells apart.
    patchy = f4(np.maximum(waves(200, 210), 0) ** 2 * (1 + 0.05 * rough(200, 210)))
    variables = {
        "predicted": (field, {"abs_error": 1e-3}),
        "holes": (with_holes(field, np.nan), {"abs_error": 1e-3, "chunks": (3, 18, 22)}),
        "line": (field.ravel(), {"rms_error": 1e-3}),
        "whole numbers": ((300 * field).astype("i2"), {"abs_error": 0.5}),
        "exact": ((30 * field[0]).astype("i1"), {"abs_error": 0.01}),
        "levels": (field * f4(10.0 ** np.arange(5))[:, None, None], {"range_error": 1e-3, "range_per": 0}),
        "logarithms": (np.sinh(3 * field), {"pointwise_rel_error": 1e-3}),
        "floor": (field, {"pointwise_rel_error": 1e-3, "floor": 0.1, "abs_error": 1e-3}),
        "complex": (field[0] + 1j * field[1], {"abs_error": 1e-3}),
        "mesh": (np.sin(3 * points.sum(axis=1)), {"abs_error": 1e-4, "coords": points}),
        "network": (patchy, {"abs_error": 3e-3, "tiers": [8]}),
        "tucker": (f4(waves(24, 26, 28)), {"abs_error": 1e-4, "method": "tucker"}),
        "tucker in double": (waves(40, 44), {"abs_error": 1e-7, "method": "tucker"}),
        "tucker in blocks": (f4(waves(1026, 64)), {"abs_error": 1e-3, "method": "tucker"}),
    }
    with tcompress.create(path) as file:
        for name, (values, keywords) in variables.items():
            file.write(name, values, **{"tiers": (30, 4), "method": "predict"} | keywords)


def chunks_of(path):
    """Yield each chunk's variable, its box, and its bytes in each tier."""
    with StoredFile(path) as file:
        for variable in (each for each in file.values() if each.declaration.tiers):
            for entries in zip(*(tier.entries() for tier in (*variable.coarser_tiers(), variable))):
                yield variable, entries[0].box, [bytes(variable.payload(entry)[1]) for entry in entries]


class LaterChunk(NamedTuple):
    data: bytes
    shape: tuple
    dtype: np.dtype
    coords: np.ndarray | None
    coarser: Chunk | None


def cases():
    """Return the chunks of the later tiers, for the fuzzer."""
    found = {}
    files = (frozen.FOLDER / name for name in frozen.names("tiers.tcz"))
    for variable, box, tiers in chain.from_iterable(map(chunks_of, files)):
        coarser = None
        for tier, data in enumerate(tiers):
            case = LaterChunk(data, box.shape, variable.dtype, variable.points, coarser)
            found |= {f"{variable.name} {box}, tier {tier}": case} if tier and data else {}
            coarser = Chunk(*case)
    return found
