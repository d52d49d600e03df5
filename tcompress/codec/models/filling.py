"""A field as floats, with its holes filled smoothly so that they cost a transform little."""

import functools

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.models import rates
from tcompress.codec.models.base import ABSENT, Field
from tcompress.compiled.jit import kernel
from tcompress.compiled.lanes import aligned
from tcompress.tensors.product import Operator

_SINGLE_PRECISION_STEPS = 1 << 17


def precision(field: Field) -> type:
    """Return the float type whose rounding is far below the field's step."""
    return np.float32 if field.top < _SINGLE_PRECISION_STEPS * field.error_scale else np.float64


@functools.lru_cache(maxsize=128)
def _tent(rows: int, columns: int, width: float, dtype: np.dtype) -> Operator:
    """Return the weighted means, at so many even places, of the samples within `width` of each."""
    places = (np.arange(rows) + 0.5) * columns / rows - 0.5
    weights = np.maximum(1 - np.abs(places[:, None] - np.arange(columns)) / width, 0)
    return Operator((weights / weights.sum(axis=1, keepdims=True)).astype(dtype))


def _resample(tensor: Array, shape: tuple[int, ...], width: float) -> Array:
    for axis, length in enumerate(shape):
        if max(length, tensor.shape[axis]) > 1:
            tensor = _tent(length, tensor.shape[axis], width, tensor.dtype).apply(tensor, axis)
    return tensor


def _spread(weighted: Array, weights: Array) -> Array:
    """Return the values where the weights are 1, and elsewhere a blend with those of a coarser grid."""
    if weighted.size == 1:
        return weighted / np.maximum(weights, 1e-30)
    coarse = tuple((length + 1) // 2 for length in weighted.shape)
    sums, shares = _resample(weighted, coarse, 1.5), _resample(weights, coarse, 1.5)
    boost = 1 / np.maximum(shares, 0.25)
    guess = _resample(_spread(sums * boost, shares * boost), weighted.shape, 1.0)
    for _ in range(2):
        guess = _resample(weighted + (1 - weights) * guess, weighted.shape, 2.0)
    return weighted + (1 - weights) * guess


@kernel
def _subtract(numbers: Array, middle: int, out: Array) -> None:
    """Round each operand to the type of `out` first. NumPy would take several passes for that."""
    for at in range(out.size):
        out[at] = out.dtype.type(numbers[at]) - out.dtype.type(middle)


def centred(field: Field) -> tuple[Array, int]:
    """Return the field less a typical value, with no axis longer than a few thousand, and that value."""
    sample = field.values.reshape(-1)[:: rates.stride(field.values.size, 4096)]
    present = sample[sample != ABSENT]
    middle = int(present.mean()) if present.size else 0
    values = aligned(field.values.size, precision(field)).reshape(field.values.shape)
    _subtract(field.values.reshape(-1), middle, values.reshape(-1))
    if field.fractions is not None:
        values += field.fractions.reshape(values.shape)
    if not field.holes:
        return values, middle
    weights = (field.values != ABSENT).astype(values.dtype)
    return _spread(values * weights, weights), middle
