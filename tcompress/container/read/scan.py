"""Finding a file's frames without its index."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tcompress.base.limits import MAX_CHUNK_BYTES
from tcompress.container.format.frames import (
    FRAME_HEAD_SIZE,
    HEADER_SIZE,
    MARKER,
    Kind,
    is_dropped,
    parse_frame,
    parse_frame_head,
)
from tcompress.container.read.storage import Storage
from tcompress.errors import CorruptError

_SEARCH_BYTES = 1 << 20


class Segment(NamedTuple):
    """An intact frame or, with no kind, a run of damaged bytes."""

    offset: int
    size: int
    kind: Kind | None = None
    payload: memoryview = memoryview(b"")
    dropped: bool = False  # a chunk that its writer has marked as no longer data


def scan(storage: Storage, end: int, skip: Mapping[int, int]) -> Iterator[Segment]:
    """Yield all that lies between the header and `end`, but for the frames in `skip` (offset: size)."""
    offset = HEADER_SIZE
    while offset < end:
        if offset in skip:
            offset += skip[offset]
        else:
            segment = _piece_at(storage, offset, end)
            yield segment
            offset += segment.size


def _piece_at(storage: Storage, offset: int, end: int) -> Segment:
    try:
        kind, size = parse_frame_head(storage.read(offset, min(FRAME_HEAD_SIZE, end - offset)))
        if size <= min(end - offset, 2 * MAX_CHUNK_BYTES):
            frame = storage.read(offset, size)
            return Segment(offset, size, kind, parse_frame(frame, kind), is_dropped(frame))
    except CorruptError:
        pass
    return Segment(offset, _next_head(storage, offset + 1, end) - offset)


def _next_head(storage: Storage, offset: int, end: int) -> int:
    """Return the offset of the next intact frame head, or `end`."""
    for start in range(offset, end, _SEARCH_BYTES):
        window = storage.read(start, min(_SEARCH_BYTES + FRAME_HEAD_SIZE, end - start))
        at = -1
        while (at := window.find(MARKER, at + 1)) >= 0:
            try:
                parse_frame_head(window[at : at + FRAME_HEAD_SIZE])
                return start + at
            except CorruptError:
                continue
    return end
