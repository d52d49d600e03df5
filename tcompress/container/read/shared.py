"""Reading the variables that share a chunk, which is fetched and decoded once for them all."""

import math
import threading

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.cache import Cache
from tcompress.base.limits import check_chunk_size
from tcompress.container.format.chunks import allocate, parse_chunk
from tcompress.container.format.description import same_description
from tcompress.container.format.entry import Entry
from tcompress.container.format.frames import Kind, parse_frame
from tcompress.container.format.metadata import Record
from tcompress.container.format.shared import Member, SharedChunk
from tcompress.container.read.storage import Storage
from tcompress.errors import CorruptError, InputError

# A writer sizes shared chunks so that one of each field comes to at most this, decoded. A reader keeps twice as
# much whatever its budget, or it would decode a chunk again for every variable.
OPEN_BYTES = 1 << 27
_MEMBER_BYTES = 600  # of a parsed member


class SharedChunks:
    """The shared chunks of one open file, for any number of threads."""

    def __init__(self, storage: Storage, memory: int) -> None:
        self._storage, self._lock = storage, threading.Lock()
        self._cache = Cache(max(memory, 2 * OPEN_BYTES))

    def member(self, record: Record, entry: Entry) -> tuple[SharedChunk, Member]:
        """Return the checked chunk that an entry points to, and the variable's part of it."""
        key = entry.offset, entry.size, entry.checksum
        with self._lock:
            if (chunk := self._cache.get(key)) is None:
                frame = self._storage.read(entry.offset, entry.size)
                chunk = SharedChunk.parse(parse_frame(frame, Kind.SHARED, entry.checksum))
                self._cache.put(key, chunk, entry.size + _MEMBER_BYTES * len(chunk.members))
        member, dtype = chunk.members.get(record.number), record.declaration.dtype
        if member is None or not same_description(member.entry, entry) or dtype.kind not in "fiu":
            raise CorruptError("the index points to a chunk that other variables share")
        return chunk, member

    def values(self, record: Record, entry: Entry, workers: int) -> Array:
        (chunk, member), declared = self.member(record, entry), record.declaration
        with self._lock:
            if (decoded := self._cache.get(key := (entry.offset, declared.dtype))) is None:
                decoded = _decoded(chunk, declared.dtype, workers)
                self._cache.put(key, decoded, math.prod(chunk.shape) * declared.dtype.itemsize)
        return member.values(decoded, declared.missing.with_values(declared.sentinels))

    def clear(self) -> None:
        self._cache.clear()


def _decoded(chunk: SharedChunk, dtype: np.dtype, workers: int) -> Array:
    try:
        check_chunk_size(chunk.shape, dtype)
    except InputError as error:
        raise CorruptError(str(error)) from error
    return parse_chunk(chunk.data, chunk.shape, dtype).read(None, allocate(chunk.shape, dtype), workers)
