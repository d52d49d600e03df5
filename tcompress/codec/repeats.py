"""The decoder of format 1's chunks of repeats. `recast.distinct` is how such values are stored in format 2."""

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import plain, wire


def join(distinct: Array, data: wire.Buffer, shape: tuple[int, ...]) -> Array:
    places = np.cumsum(plain.decode(data, shape, np.dtype(np.int32)), dtype=np.int64)
    wire.require(places.min() >= 0 and places.max() < len(distinct), "list of repeats")
    return distinct[places].reshape(shape)
