"""Reading ahead of a loop over steps.

Each read has a cost of its own, and a model decodes many steps at once far more quickly than one by one. So once reads
follow each other along an axis, each that has to decode also takes the next ones: twice as many as the last did.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Shape
from tcompress.base.cache import Cache
from tcompress.container.read.selection import Indexer
from tcompress.errors import CorruptError

# It pays to read up to so many steps ahead, or as many as have so many values.
_STEPS, _VALUES = 24, 1 << 21
_LEAST_CHARGE = 1 << 10  # for what Python needs to keep an entry
Region = tuple[range, ...]


class Chunked(Protocol):
    """A stored variable."""

    key: tuple[int, int]  # tells it from the file's others, and from its own other tiers
    shape: Shape
    chunk_shape: Shape
    dtype: np.dtype

    def decode(self, indexer: Indexer) -> Array: ...


class _Last(NamedTuple):
    """The region that was decoded last, and its values if it holds more than was asked for."""

    region: Region
    values: Array | None = None


def _advancing_axis(last: Region, wanted: Region) -> int | None:
    """Return the only axis along which two regions differ, if they are runs of indices there."""
    axes = [axis for axis, (one, other) in enumerate(zip(last, wanted)) if one != other]
    return axes[0] if len(axes) == 1 and last[axes[0]].step == wanted[axes[0]].step == 1 else None


class ReadAhead:
    """The values that were read ahead, for each variable of a file. Any number of threads may read."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._cache = capacity, Cache(capacity)

    def read(self, variable: Chunked, indexer: Indexer) -> Array:
        """Return what `variable.decode(indexer)` would."""
        wanted = tuple(along for along in indexer.axes if isinstance(along, range) and along)
        if len(wanted) < len(indexer.axes):
            return variable.decode(indexer)
        last = self._cache.get(variable.key)
        if last and (axis := _advancing_axis(last.region, wanted)) is not None:
            along = wanted[axis]
            if along.start == last.region[axis].stop:
                last = self._further(variable, wanted, axis, 2 * len(last.region[axis])) or last
            held = last.region[axis]
            if last.values is not None and held.start <= along.start and along.stop <= held.stop:
                place = slice(along.start - held.start, along.stop - held.start)
                return last.values[(slice(None),) * axis + (place,)].copy()
        self._cache.put(variable.key, _Last(wanted), _LEAST_CHARGE)
        return variable.decode(indexer)

    def _further(self, variable: Chunked, wanted: Region, axis: int, steps: int) -> _Last | None:
        """Decode and keep up to so many steps from a region on, but none of the next chunk: it may never be wanted."""
        along, depth = wanted[axis], variable.chunk_shape[axis]
        cells = math.prod(map(len, wanted)) // len(along)
        steps = min(steps, max(_STEPS, _VALUES // cells), self._capacity // (cells * variable.dtype.itemsize))
        stop = min(along.start + steps - steps % len(along), -(-along.stop // depth) * depth, variable.shape[axis])
        if stop <= along.stop:
            return None
        region = (*wanted[:axis], range(along.start, stop), *wanted[axis + 1 :])
        try:
            values = variable.decode(Indexer(tuple(slice(r.start, r.stop, r.step) for r in region), variable.shape))
        except CorruptError:  # the damage may lie beyond what was asked for
            return None
        return self._cache.put(variable.key, _Last(region, values), values.nbytes + _LEAST_CHARGE)

    def clear(self) -> None:
        self._cache.clear()
