"""An array of a function's coefficients, stored as a field of its own under any model."""

from collections.abc import Callable

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.models import registry
from tcompress.codec.models.base import ANY_STEP, HIGHEST_TOP, Encoded, Field, Frame, assemble

_UNITS_PER_ERROR = 32


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(length for length in shape if length > 1)


def encode(
    store: Callable[[Field], Encoded], shape: tuple[int, ...], values: Array, error: float
) -> tuple[bytes, Array]:
    """Return the bytes of the values, seen in this shape, at a root-mean-square error; and what they decode to."""
    origin, unit = float(values.min()), max(error / _UNITS_PER_ERROR, float(np.ptp(values)) / (HIGHEST_TOP - 1))
    numbers = np.rint((values - origin) / unit).astype(np.int32, order="C").reshape(_squeezed(shape))
    top = int(numbers.max())
    encoded = store(Field(numbers, top, ANY_STEP, _UNITS_PER_ERROR))
    data = wire.reals(origin, unit) + wire.counts(top) + wire.sized(encoded.data)
    return data, encoded.decoded.reshape(values.shape) * unit + origin


def decode(reader: wire.Reader, shape: tuple[int, ...], outer: Frame) -> Array:
    origin, unit, top = reader.real(), reader.real(), reader.count(HIGHEST_TOP, "top")
    frame = Frame(_squeezed(shape), top, ANY_STEP, depth=outer.depth)
    return assemble(registry.parse(reader.sized(), frame), frame.shape).reshape(shape) * unit + origin
