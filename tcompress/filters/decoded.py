"""Decoded chunks that are kept for readers whose own chunk cache is too small.

HDF5 hands the filter a whole chunk again for each step that is read from it, unless its cache holds every chunk of
that step. The filter is not told where a chunk lies, so it knows one by its bytes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tcompress.base.cache import Cache
from tcompress.filters.cores import with_share_of_cores
from tcompress.filters.framing import Framing

CACHE_BYTES = 1 << 28
_LEAST_CHARGE = 1 << 12  # for what Python needs to keep an entry


class DecodedChunks:
    """Keeps a chunk's values from its second decoding on, so that one pass over a file takes no memory here."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._cache = capacity, Cache(capacity)

    def decode(self, chunk: Any, allocate: Callable[[Framing], Any]) -> Any:
        """Return the buffer that `allocate` gives, filled with a framed chunk's values."""
        chunk = bytes(chunk)
        key = len(chunk), chunk[-4:]  # its checksum
        seen = self._cache.get(key)
        if seen and seen[0] == chunk:
            _, layout, values = seen
            np.copyto(np.frombuffer(result := allocate(layout), np.uint8), values)
            return result
        layout, coded = Framing.parse(chunk)
        with_share_of_cores(layout.decode, coded, result := allocate(layout))
        # A chunk that is only noted is charged in full, so it is forgotten if its values would not have stayed.
        if (size := max(len(chunk) + layout.nbytes, _LEAST_CHARGE)) <= self._capacity:
            entry = (chunk, layout, np.frombuffer(result, np.uint8).copy()) if seen else (None,)
            self._cache.put(key, entry, size)
        return result

    def clear(self) -> None:
        self._cache.clear()
