"""A long axis cut into segments that make a new axis, for models that need short ones.

The new axis goes just before the old. The last segment is filled up with ABSENT cells.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.models import registry
from tcompress.codec.models.base import ABSENT, DecodedWhole, Decoder, Encoded, Field, Frame, assemble


def _folded_shape(shape: tuple[int, ...], axis: int, segment: int) -> tuple[int, ...]:
    return (*shape[:axis], -(-shape[axis] // segment), segment, *shape[axis + 1 :])


def _fold(array: Array, axis: int, segment: int, filler: int) -> Array:
    widths = [(0, -length % segment * (each == axis)) for each, length in enumerate(array.shape)]
    return np.pad(array, widths, constant_values=filler).reshape(_folded_shape(array.shape, axis, segment))


def _unfold(array: Array, axis: int, shape: tuple[int, ...]) -> Array:
    return array.reshape(*shape[:axis], -1, *shape[axis + 1 :])[tuple(map(slice, shape))]


def encode(field: Field, axis: int, segment: int, inner: Callable[[Field], Encoded]) -> Encoded:
    values = _fold(field.values, axis, segment, ABSENT)
    fractions = None if field.fractions is None else _fold(field.fractions, axis, segment, 0)
    encoded = inner(replace(field, values=values, fractions=fractions, holes=values.size - field.count))
    data = registry.tag("folded") + wire.counts(axis, segment) + encoded.data
    return Encoded(data, _unfold(encoded.decoded, axis, field.values.shape), encoded.names)


def parse(reader: wire.Reader, frame: Frame) -> Decoder:
    axis = reader.count(len(frame.shape) - 1, "folded axis")
    segment = reader.count(frame.shape[axis] // 2, "folded axis", least=2)
    shape = _folded_shape(frame.shape, axis, segment)

    def absent() -> Array:
        return _fold(frame.absent() if frame.absent else np.zeros(frame.shape, bool), axis, segment, True)

    inner = registry.parse(reader.rest(), replace(frame, shape=shape, absent=absent, coords=None, guide=None))
    return DecodedWhole(lambda: _unfold(assemble(inner, shape), axis, frame.shape))
