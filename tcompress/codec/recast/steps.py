"""Whole numbers as the steps from each to the next, in flat order: for indices, and for the positions of particles.

Particles near the wall of a periodic box lie now on this side and now on that, so a long step is mostly the reverse
of the long step before it. Each step is therefore stored with its sign relative to the last long one's.
"""

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.recast.base import Decode, Encode

_FEWEST_CELLS = 256
_NONE_LONG = (1 << 31) - 1
_LEAST_REVERSED = 0.75  # of the long steps


def _signs_before(is_long: Array, signs: Array) -> Array:
    """Given the sign of each long step, return for every step that of the last long one before it, or 1."""
    return np.append(1, signs).astype(np.int32)[np.cumsum(is_long) - is_long]


def longest_short_step(steps: Array) -> int | None:
    """Return a length past which the steps are mostly reversed in turn, if there is one."""
    sizes = np.abs(steps)
    limit = 4 * int(np.median(sizes)) + 3
    backwards = steps[sizes > limit] < 0
    if len(backwards) < steps.size / 50 + 2 or np.mean(backwards[1:] != backwards[:-1]) < _LEAST_REVERSED:
        return None
    return limit


def encode(values: Array, holes: Array | None, inner: Encode) -> bytes | None:
    if values.dtype != np.int32 or values.size < _FEWEST_CELLS or holes is not None:
        return None
    steps = np.diff(values.reshape(-1), prepend=np.int32(0))
    limit = min(longest_short_step(steps[: 1 << 16]) or _NONE_LONG, _NONE_LONG)
    is_long = (steps > limit) | (steps < -limit)
    return wire.counts(limit) + inner((steps * _signs_before(is_long, np.sign(steps[is_long]))).reshape(values.shape))


def decode(reader: wire.Reader, shape: tuple[int, ...], dtype: np.dtype, inner: Decode) -> Array:
    wire.require(dtype == np.int32, "kind")
    limit = reader.count(_NONE_LONG, "length of a step")
    stored = inner(reader.rest(), shape, dtype).reshape(-1)
    is_long = (stored > limit) | (stored < -limit)
    steps = stored * _signs_before(is_long, np.cumprod(np.sign(stored[is_long])))
    return np.cumsum(steps, dtype=np.int32).reshape(shape)
