"""Whole numbers as the steps to each from the one a stride before it: for totals, indices and particles' positions.

Particles near the wall of a periodic box lie now on this side and now on that, so a long step is mostly the reverse
of the long step before it. Each step is therefore stored with its sign relative to the last long one's.
"""

import math

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.models import rates
from tcompress.codec.recast.base import Decode, Encode

_FEWEST_CELLS = 256
_SAMPLE, _PAIRS = 1 << 12, 1 << 10
_NONE_LONG = (1 << 31) - 1
_LEAST_REVERSED = 0.75  # of the long steps
_LEAST_REPEATED = 0.2  # of the cells that are not on a plateau
_PLATEAU = 0.02  # of all cells: a value that more of them hold


def _signs_before(is_long: Array, signs: Array) -> Array:
    """Given the sign of each long step, return for every step that of the last long one before it, or 1."""
    return np.append(1, signs).astype(np.int32)[np.cumsum(is_long) - is_long]


def longest_short_step(line: Array) -> int | None:
    """Return a length past which the steps between whole numbers are mostly reversed in turn, if there is one."""
    steps = np.diff(line[len(line) // 2 :][:_SAMPLE].astype(float))
    limit = 4 * float(np.median(np.abs(steps))) + 3 if steps.size else math.inf
    backwards = steps[np.abs(steps) > limit] < 0
    if len(backwards) < steps.size / 50 + 2 or np.mean(backwards[1:] != backwards[:-1]) < _LEAST_REVERSED:
        return None
    return int(min(limit, _NONE_LONG))


def repeating_stride(values: Array, bound: float = 0.0) -> int | None:
    """Return the stride of an axis along which cells often hold the very value before them, as in a running total.

    Plateaus, such as a field's zeros, do not count. Nor do cells within `bound` of all the cells before them, which
    any model predicts.
    """
    flat = values.reshape(-1)
    every = rates.stride(flat.size, _PAIRS)
    sample, places = flat[::every].copy(), np.arange(0, flat.size, every)
    strides = [math.prod(values.shape[axis + 1 :]) for axis, length in enumerate(values.shape) if length > 1]
    before, fewest = flat.take(places - np.array(strides)[:, None]), 0.1 * len(places)
    are_repeats = before == sample
    if bound and len(strides) > 1:
        are_repeats &= (np.abs(np.subtract(before, sample, dtype=float)) > bound).any(axis=0)
    if are_repeats.sum(axis=1).max() <= _LEAST_REPEATED * fewest:
        return None
    _, which, counts = np.unique(sample, return_inverse=True, return_counts=True)
    is_rare = counts[which] <= _PLATEAU * len(places)
    repeats, stride = max((np.count_nonzero(cells & is_rare), each) for cells, each in zip(are_repeats, strides))
    return stride if repeats > _LEAST_REPEATED * max(int(is_rare.sum()), fewest) else None


def _steps_recur(line: Array) -> bool:
    """Tell whether the steps take far fewer values than the numbers do, as with indices that run in a pattern."""
    sample = line[len(line) // 2 :][:_SAMPLE]
    counts = np.sort(np.unique(np.diff(sample), return_counts=True)[1])
    return 2 * counts[-4:].sum() > sample.size and len(np.unique(sample)) > 64


def encode(values: Array, holes: Array | None, inner: Encode) -> bytes | None:
    if values.dtype != np.int32 or values.size < _FEWEST_CELLS:
        return None
    flat = values.reshape(-1)
    limit = longest_short_step(flat)
    if not (stride := 1 if limit else repeating_stride(values) or int(_steps_recur(flat))):
        return None
    steps, limit = np.diff(flat.reshape(-1, stride), axis=0, prepend=np.int32(0)).reshape(-1), limit or _NONE_LONG
    if steps.min() == np.iinfo(np.int32).min:  # it has no opposite
        return None
    is_long = (steps > limit) | (steps < -limit)
    steps *= _signs_before(is_long, np.sign(steps[is_long]))
    return wire.counts(stride, limit) + inner(steps.reshape(values.shape))


def decode(reader: wire.Reader, shape: tuple[int, ...], dtype: np.dtype, inner: Decode) -> Array:
    stride, limit = reader.count(math.prod(shape), "stride", least=1), reader.count(_NONE_LONG, "length of a step")
    wire.require(dtype == np.int32 and math.prod(shape) % stride == 0, "stride")
    stored = inner(reader.rest(), shape, dtype).reshape(-1)
    is_long = (stored > limit) | (stored < -limit)
    steps = stored * _signs_before(is_long, np.cumprod(np.sign(stored[is_long])))
    return np.cumsum(steps.reshape(-1, stride), axis=0, dtype=np.int32).reshape(shape)
