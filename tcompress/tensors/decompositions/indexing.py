"""The indices that a tensor train takes, and its entries at many of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tcompress.tensors.checks import Array

# The most values of a core's slices that are gathered at once.
GATHERED = 1 << 16


def one_for_each_axis(key: Any, shape: tuple[int, ...]) -> list[Any]:
    """Return a whole number, a slice or an array for each axis. Arrays and slices do not mix.

    >>> one_for_each_axis((..., -1), (4, 5))
    [slice(None, None, None), -1]
    """
    given = list(key) if isinstance(key, tuple) else [key]
    gap = next((place for place, index in enumerate(given) if index is ...), len(given))
    before, after = given[:gap], given[gap + 1 :]
    if (spare := len(shape) - len(before) - len(after)) < 0:
        raise IndexError(f"too many indices for a train of {len(shape)} axes")
    indices = [*before, *[slice(None)] * spare, *after]
    indices = [_checked(index, axis, shape[axis]) for axis, index in enumerate(indices)]
    if {slice, np.ndarray} <= set(map(type, indices)):
        raise IndexError("with an array of indices, every axis of a train needs an array or a whole number")
    return indices


def _checked(index: Any, axis: int, length: int) -> Any:
    if isinstance(index, slice):
        if not range(length)[index]:
            raise IndexError(f"a train cannot be empty, but the slice of axis {axis} is")
        return index
    array = np.asarray(index)
    if array.dtype.kind not in "iu" and array.size:
        raise IndexError(f"a train's indices are whole numbers, slices or arrays of whole numbers, not {array.dtype}")
    if (outside := array[(array < -length) | (array >= length)]).size:
        raise IndexError(f"index {outside[0]} is out of bounds for axis {axis} with size {length}")
    return array.astype(np.intp, copy=False) if array.ndim else int(array)


def entries(cores: Sequence[Array], indices: Sequence[Array] | Array) -> Array:
    """Return a train's entries, for arrays of one shape that hold the indices along each axis."""
    flat = [index.ravel() for index in indices]
    slices = [np.ascontiguousarray(core.transpose(1, 0, 2)) for core in cores]
    step = max(GATHERED // max(each[0].size for each in slices), 1)
    parts = []
    for start in range(0, max(flat[0].size, 1), step):
        product = np.ones((1, 1, 1))
        for each, index in zip(slices, flat):
            product = product @ each.take(index[start : start + step], axis=0)
        parts.append(product[:, 0, 0])
    return np.concatenate(parts).reshape(indices[0].shape)
