"""Arrays of small labels, such as masks and signs, which often repeat along some axes."""

import math

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import plain, wire
from tcompress.codec.models import registry
from tcompress.codec.models.base import Field, Frame, assemble
from tcompress.codec.models.selection import candidates
from tcompress.spec.options import Effort

_WORTH_MODELLING = 400  # bytes
_THOROUGH_CELLS = 1 << 16


def encode(labels: Array, effort: Effort, workers: int) -> bytes:
    """Encode a uint8 array."""
    kept = plain.unrepeated(labels)
    top = int(kept.max())
    head = wire.counts(sum(1 << axis for axis, length in enumerate(kept.shape) if length > 1), top)
    level = 19 if effort == "best" and kept.size <= _THOROUGH_CELLS else 3
    choices = [wire.counts(0) + plain.encode(np.packbits(kept) if top < 2 else kept, level)]
    # Predicting a label takes as long as predicting a value, so it must stand to save something.
    if effort != "fast" and len(choices[0]) > max(_WORTH_MODELLING, kept.size / (4000 if effort == "best" else 250)):
        field = Field(np.ascontiguousarray(kept, np.int32), top, 1)
        choices.append(
            wire.counts(1) + candidates.predicted(field, "default" if effort == "best" else "fast", workers).data
        )
    return head + min(choices, key=len)


def decode(data: wire.Buffer, shape: tuple[int, ...]) -> Array:
    """Return the labels, with a length of 1 along the axes that they repeat on."""
    reader = wire.Reader(data)
    varying, top = reader.count((1 << len(shape)) - 1, "mask"), reader.count(255, "mask")
    shape = tuple(length if varying >> axis & 1 else 1 for axis, length in enumerate(shape))
    if reader.count(1, "mask"):
        return assemble(registry.parse(reader.rest(), Frame(shape, top, 1)), shape).astype(np.uint8)
    if top >= 2:
        return plain.decode(reader.rest(), shape, np.dtype(np.uint8))
    size = math.prod(shape)
    return np.unpackbits(plain.decode(reader.rest(), (-(-size // 8),), np.dtype(np.uint8)), count=size).reshape(shape)
