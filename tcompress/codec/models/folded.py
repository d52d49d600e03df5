"""A long axis cut into segments that make a new axis, for models that need short ones, or at its period.

The new axis goes just before the old. The last segment is filled up with ABSENT cells.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.models import registry
from tcompress.codec.models.base import (
    ABSENT,
    Decoder,
    Encoded,
    Field,
    Frame,
    Indices,
    Piece,
    Task,
    everything,
    select,
    selected,
    whole,
)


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


class Folded:
    def __init__(self, reader: wire.Reader, frame: Frame) -> None:
        self._axis = axis = reader.count(len(frame.shape) - 1, "folded axis")
        self._segment = segment = reader.count(frame.shape[axis] // 2, "folded axis", least=2)

        def absent() -> Array:
            return _fold(frame.absent() if frame.absent else np.zeros(frame.shape, bool), axis, segment, True)

        own = replace(frame, shape=_folded_shape(frame.shape, axis, segment), absent=absent, coords=None, guide=None)
        self._inner: Decoder = registry.parse(reader.rest(), own)

    def tasks(self, indices: Indices) -> Iterator[Task]:
        """Decode the segments that the selection spans; if that is only one, then only the selected places in it."""

        def task() -> Iterator[Piece]:
            axis, along, wanted = self._axis, indices[self._axis], list(everything(tuple(map(len, indices))))
            segments = np.arange(along[0] // self._segment, along[-1] // self._segment + 1)
            places = along - segments[0] * self._segment
            if len(segments) > 1:
                wanted[axis], places = places, np.arange(self._segment)
            values = selected(self._inner, (*indices[:axis], segments, places, *indices[axis + 1 :]))
            values = values.reshape(*values.shape[:axis], -1, *values.shape[axis + 2 :])
            yield whole(indices), select(values, tuple(wanted))

        yield task


parse = Folded
