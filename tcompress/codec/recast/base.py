"""What all recasts share: the chunks within them, and residuals that make any prediction exact."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.models import rates

# Returns the values of a chunk within this one, given its bytes, shape and dtype.
Decode = Callable[[wire.Buffer, tuple[int, ...], np.dtype], Array]

_SAMPLE = 1 << 12  # cells
_OUTLIER_BITS = 12  # by which a residual must pass nearly all the others to be set aside


class Encode(Protocol):
    def __call__(self, values: Array, holes: Array | None = None) -> bytes:
        """Return a chunk that holds the values bit for bit. A model is to skip the cells that `holes` marks."""


def signed_bits(values: Array) -> Array:
    return values.view(f"i{values.itemsize}")


def residual_bits(residuals: Array) -> float:
    """Return roughly the bits that a residual takes, on average."""
    return float(np.log2(1 + 2 * np.abs(residuals, dtype=float)).mean())


def encode_residuals(residuals: Array, encode: Encode) -> bytes:
    """Encode differences of bits. A few huge ones, as at a change of sign, would spoil a model's fit."""
    sample = np.abs(residuals.reshape(-1)[:: rates.stride(residuals.size, _SAMPLE)], dtype=float)
    limit = (1 + int(np.quantile(sample, 0.9))) << _OUTLIER_BITS
    return encode(residuals, (residuals > limit) | (residuals < -limit))


def corrected(predicted: Array, data: wire.Buffer, decode: Decode) -> Array:
    """Add a chunk of residuals to the bits of predicted values."""
    bits = signed_bits(predicted)
    return (bits + decode(data, bits.shape, bits.dtype)).view(predicted.dtype)
