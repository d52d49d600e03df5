"""Finding, from their values, how a field's numbered blocks lie side by side."""

import math

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Shape
from tcompress.spec.missing import Missing

# Two blocks adjoin if their facing sides differ by less than this share of what a block's own two sides do.
_ADJOINING = 0.7


def mosaic_places(blocks: Array, missing: Missing) -> list[Shape] | None:
    """Return each block's place in a regular grid, if they are numbered along its axes in any order.

    >>> mosaic_places(np.arange(16.0).reshape(4, 4, 1), Missing())
    [(0, 0), (1, 0), (2, 0), (3, 0)]
    """
    count, rank = len(blocks), blocks.ndim - 1
    strides = {axis: stride for axis in range(rank) if (stride := _stride(blocks, axis, missing))}
    ascending = sorted(strides.values())
    limits = dict(zip(ascending, [*ascending[1:], count]))
    if ascending[:1] != [1] or len(limits) < len(strides) or any(limit % stride for stride, limit in limits.items()):
        return None
    return [
        tuple(number % limits[strides[axis]] // strides[axis] if axis in strides else 0 for axis in range(rank))
        for number in range(count)
    ]


def _stride(blocks: Array, axis: int, missing: Missing) -> int | None:
    """Return by how much a block's number differs from that of its neighbour along an axis."""
    if (count := len(blocks)) < 2 or blocks.shape[axis + 1] < 2:
        return None
    sides = (blocks.take(index, axis + 1) for index in (0, 1, -1))
    first, second, last = (np.where(missing.mask(side), np.nan, side.astype(float)) for side in sides)

    def across(stride: int) -> Array:
        return _gaps(first[stride:], last[: count - stride])

    best = min((each for each in range(1, count // 2 + 1) if not count % each), key=lambda each: across(each).mean())
    # At least half of the pairs adjoin, and there the field goes on about as smoothly as it does inside a block.
    is_smooth = np.quantile(across(best), 0.25, method="lower") <= _gaps(first, second).mean()
    return best if is_smooth and across(best).mean() < _ADJOINING * across(0).mean() else None


def _gaps(one: Array, other: Array) -> Array:
    """Return the sizes of the differences that are known, or one infinity if none is."""
    with np.errstate(all="ignore"):
        gaps = np.abs(one - other)
    return known if (known := gaps[np.isfinite(gaps)]).size else np.array([math.inf])
