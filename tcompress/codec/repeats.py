"""Values that recur in runs, as in a field with a symmetry: each is stored once, and then pointed to."""

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import plain, wire


def split(values: Array) -> tuple[Array, bytes]:
    """Return the distinct values in the order that they first occur, and the bytes that put them back."""
    flat = values.reshape(-1)
    _, firsts, which = np.unique(plain.bits_of(flat), return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    return flat[firsts[order]], plain.encode(np.diff(places[which], prepend=np.int32(0)), 9)


def join(distinct: Array, data: wire.Buffer, shape: tuple[int, ...]) -> Array:
    places = np.cumsum(plain.decode(data, shape, np.dtype(np.int32)), dtype=np.int64)
    wire.require(places.min() >= 0 and places.max() < len(distinct), "list of repeats")
    return distinct[places].reshape(shape)
