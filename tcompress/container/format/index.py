"""The index of one variable: a tree of entries that grows at its end.

An entry describes a chunk, or sums up a page of entries. The file's root holds each variable's
top entries; whenever FANOUT of one height gather at the end, they move into a page.
"""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tcompress.base.boxes import Box, Shape, hull
from tcompress.codec.encoded import EncodedChunk
from tcompress.container.format.frames import Place
from tcompress.errors import CorruptError

FANOUT = 32
MAX_HEIGHT = 12
_PLACE = struct.Struct("<BQQQQ")
_CHECKSUM = struct.Struct("<I")
_FIGURES = struct.Struct("<QddddIB")
_MEAN_ERROR = struct.Struct("<d")
_VARIABLE = struct.Struct("<IB")
# Added to an entry's height and a chunk's rank. A file that was appended to may hold frames of both formats.
_FORMAT_2 = 128


class Entry(NamedTuple):
    box: Box
    count: int  # type: ignore[assignment]  # of the cells that are not missing
    minimum: float
    maximum: float
    max_error: float
    rms_error: float
    mean_error: float  # decoded less original; NaN if a chunk of format 1 is among those described
    models: tuple[str, ...]
    surplus: int = 0  # steps that the chunk holds beyond its box, since its stream was cut
    height: int = 0  # 0 for a chunk
    offset: int = 0  # of the frame
    size: int = 0  # of the frame
    chunks: int = 1
    nbytes: int = 0  # of all the chunks' frames
    checksum: int = 0  # of the frame's payload; 0 where format 1 did not record it

    @property
    def encoded_shape(self) -> Shape:
        shape = self.box.shape
        return (shape[0] + self.surplus, *shape[1:]) if shape else shape

    @classmethod
    def of(cls, box: Box, chunk: EncodedChunk) -> "Entry":
        figures = map(float, (chunk.minimum, chunk.maximum, chunk.max_error, chunk.rms_error, chunk.mean_error))
        return cls(box, int(chunk.count), *figures, tuple(sorted(set(chunk.models))))  # type: ignore[call-arg, arg-type]


def summed(entries: Sequence[Entry]) -> Entry:
    """Return the entry that stands for several, with no place in the file yet."""
    count = sum(entry.count for entry in entries)
    shares = [entry.rms_error * math.sqrt(entry.count / count) for entry in entries if entry.count]
    return Entry(
        hull(entry.box for entry in entries) if entries else Box((), ()),
        count,
        min((entry.minimum for entry in entries if not math.isnan(entry.minimum)), default=math.nan),
        max((entry.maximum for entry in entries if not math.isnan(entry.maximum)), default=math.nan),
        max((entry.max_error for entry in entries), default=0.0),
        math.hypot(*shares),
        sum((entry.mean_error * (entry.count / count) for entry in entries if entry.count), 0.0),
        tuple(sorted({model for entry in entries for model in entry.models})),
        height=1 + max((entry.height for entry in entries), default=0),
        chunks=sum(entry.chunks for entry in entries),
        nbytes=sum(entry.nbytes for entry in entries),
    )


def append(top: list[Entry], entry: Entry, write_page: Callable[[bytes], Place]) -> None:
    """Add an entry to a variable's top entries; `write_page` stores a page."""
    top.append(entry)
    while len(top) >= FANOUT and all(other.height == top[-1].height for other in top[-FANOUT:]):
        place = write_page(pack_entries(top[-FANOUT:]))
        top[-FANOUT:] = [summed(top[-FANOUT:])._replace(**place._asdict())]


def _pack_description(entry: Entry) -> bytes:
    models = ",".join(entry.models).encode("ascii")
    box = struct.pack(f"<{2 * len(entry.box.shape)}Q", *entry.box.start, *entry.box.shape)
    return box + _FIGURES.pack(*entry[1:6], entry.surplus, len(models)) + models + _MEAN_ERROR.pack(entry.mean_error)


def _parse_description(data: bytes | memoryview, at: int, rank: int, has_mean: bool) -> tuple[Entry, int]:
    numbers = struct.unpack_from(f"<{2 * rank}Q", data, at)
    *figures, surplus, length = _FIGURES.unpack_from(data, at + 16 * rank)
    at += 16 * rank + _FIGURES.size
    models = struct.unpack_from(f"{length}s", data, at)[0].decode("ascii")
    at += length
    figures.append(_MEAN_ERROR.unpack_from(data, at)[0] if has_mean else math.nan)
    at += _MEAN_ERROR.size if has_mean else 0
    box = Box(numbers[:rank], numbers[rank:])
    if not box.size or figures[0] > box.size:
        raise CorruptError(f"an entry claims {figures[0]} values in {box}")
    return Entry(box, *figures, tuple(models.split(",")) if models else (), surplus), at  # type: ignore[call-arg, arg-type]


def pack_entries(entries: Iterable[Entry]) -> bytes:
    return b"".join(
        _PLACE.pack(entry.height + _FORMAT_2, entry.offset, entry.size, entry.chunks, entry.nbytes)
        + _pack_description(entry)
        + _CHECKSUM.pack(entry.checksum)
        for entry in entries
    )


def parse_entries(data: bytes | memoryview, within: Box, below: int, before: int) -> list[Entry]:
    """Parse entries that must lie `within` a box, `below` a height, and `before` an offset."""
    entries, at = [], 0
    try:
        while at < len(data):
            height, *place = _PLACE.unpack_from(data, at)
            described, at = _parse_description(data, at + _PLACE.size, len(within.shape), height >= _FORMAT_2)
            checksum = 0
            if height >= _FORMAT_2:
                (checksum,), at = _CHECKSUM.unpack_from(data, at), at + _CHECKSUM.size
            entry = Entry._make((*described[:9], height % _FORMAT_2, *place, checksum))
            if entry.height >= below or entry.offset + entry.size > before or not within.contains(entry.box):
                raise CorruptError(f"the index entry for {entry.box} is out of place")
            entries.append(entry)
    except (struct.error, UnicodeDecodeError) as error:
        raise CorruptError(f"an index entry does not parse: {error}") from error
    return entries


def pack_chunk(variable: int, entry: Entry, data: bytes | memoryview) -> bytes:
    """Return a chunk frame's payload, which says all about the chunk but where in a file it lies."""
    return b"".join([_VARIABLE.pack(variable, len(entry.box.shape) + _FORMAT_2), _pack_description(entry), data])


def is_format_1(payload: memoryview) -> bool:
    """Tell whether the payload of a chunk frame was written in format 1."""
    return _VARIABLE.unpack_from(payload)[1] < _FORMAT_2


def same_description(one: Entry, other: Entry) -> bool:
    return _pack_description(one) == _pack_description(other)  # as bytes, since a figure may be NaN


def parse_chunk_payload(payload: memoryview) -> tuple[int, Entry, memoryview]:
    """Return a chunk's variable, its description, and the codec's bytes."""
    try:
        variable, rank = _VARIABLE.unpack_from(payload)
        entry, at = _parse_description(payload, _VARIABLE.size, rank % _FORMAT_2, rank >= _FORMAT_2)
    except (struct.error, UnicodeDecodeError) as error:
        raise CorruptError(f"the chunk's description does not parse: {error}") from error
    return variable, entry, payload[at:]
