"""Arrays of small labels, such as masks and signs, which often repeat along some axes."""

import math

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import plain, wire
from tcompress.codec.entropy import masks
from tcompress.codec.models import registry
from tcompress.codec.models.base import Field, Frame, assemble
from tcompress.codec.models.selection import candidates
from tcompress.spec.options import Effort

_PLAIN, _MODELLED, _MASKS = range(3)
_MOST_MASKS = 7
_WORTH_MASKS, _WORTH_MODELLING = 40, 400  # bytes under zstd
_THOROUGH_CELLS = 1 << 16


def encode(labels: Array, effort: Effort, workers: int) -> bytes:
    """Encode a uint8 array."""
    kept = plain.unrepeated(labels)
    top = int(kept.max())
    level = 19 if effort == "best" and kept.size <= _THOROUGH_CELLS else 3
    choices = [wire.counts(_PLAIN) + plain.encode(np.packbits(kept) if top < 2 else kept, level)]
    # The other ways take longer, the predictor as long as for the values, so each must stand to save something.
    packed = 0 if effort == "fast" else len(choices[0])
    if top <= _MOST_MASKS and packed > max(_WORTH_MASKS, kept.size / 4000):
        choices.append(_as_masks(kept, top) or choices[0])
    elif packed > max(_WORTH_MODELLING, kept.size / (4000 if effort == "best" else 250)):
        field = Field(np.ascontiguousarray(kept, np.int32), top, 1)
        model = candidates.predicted(field, "default" if effort == "best" else "fast", workers)
        choices.append(wire.counts(_MODELLED) + model.data)
    return wire.counts(_varying_axes(kept), top) + min(choices, key=len)


def _varying_axes(kept: Array) -> int:
    return sum(1 << axis for axis, length in enumerate(kept.shape) if length > 1)


def _as_masks(labels: Array, top: int) -> bytes | None:
    """Give each label a mask of its own, which may repeat along further axes, as land does among changing dry cells."""
    parts = [wire.counts(_MASKS)]
    for label in range(1, top + 1):
        mask = plain.unrepeated(labels == label) if top > 1 else labels
        if not (data := masks.encode(mask)):
            return None
        parts += [wire.counts(_varying_axes(mask)), wire.sized(data)]
    return b"".join(parts)


def _read_shape(reader: wire.Reader, shape: tuple[int, ...]) -> tuple[int, ...]:
    varying = reader.count((1 << len(shape)) - 1, "mask")
    return tuple(length if varying >> axis & 1 else 1 for axis, length in enumerate(shape))


def _from_masks(reader: wire.Reader, shape: tuple[int, ...], top: int) -> Array:
    wire.require(top <= _MOST_MASKS, "mask")
    labels = np.zeros(shape, np.uint8)
    for label in range(1, top + 1):
        own = _read_shape(reader, shape)
        mask = masks.decode(reader.sized(), own)
        np.maximum(labels, np.multiply(mask, label, out=mask), out=labels)
    return labels


def decode(data: wire.Buffer, shape: tuple[int, ...]) -> Array:
    """Return the labels, with a length of 1 along the axes that they repeat on."""
    reader = wire.Reader(data)
    shape, top, style = _read_shape(reader, shape), reader.count(255, "mask"), reader.count(_MASKS, "mask")
    if style == _MASKS:
        return _from_masks(reader, shape, top)
    if style == _MODELLED:
        return assemble(registry.parse(reader.rest(), Frame(shape, top, 1)), shape).astype(np.uint8)
    if top >= 2:
        return plain.decode(reader.rest(), shape, np.dtype(np.uint8))
    size = math.prod(shape)
    return np.unpackbits(plain.decode(reader.rest(), (-(-size // 8),), np.dtype(np.uint8)), count=size).reshape(shape)
