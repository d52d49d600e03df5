"""The index of one variable: a tree of entries that grows at its end.

An entry describes a chunk, or sums up a page of entries. The file's root holds each variable's
top entries; whenever FANOUT of one height gather at the end, they move into a page.
"""

import struct
from collections.abc import Callable, Iterable

from tcompress.base.boxes import Box, Shape
from tcompress.base.limits import MAX_RANK
from tcompress.codec import wire
from tcompress.container.format import format_1
from tcompress.container.format.description import LARGEST_COUNT, pack_description, parse_description
from tcompress.container.format.entry import Entry, summed
from tcompress.container.format.frames import Place
from tcompress.errors import CorruptError

FANOUT = 32
MAX_HEIGHT = 12
_CHECKSUM = struct.Struct("<I")
_VARIABLE = struct.Struct("<IB")
# Added to an entry's height and a chunk's rank. A file that was appended to may hold frames of both formats.
_FORMAT_2 = 128
# These stand for the height of an entry that holds its chunk, and of one that points to a shared chunk.
_HELD, _SHARED = 192, 193


def append(top: list[Entry], entry: Entry, write_page: Callable[[bytes], Place]) -> None:
    """Add an entry to a variable's top entries; `write_page` stores a page. Each tier has a tree of its own."""
    own = [*(other for other in top if other.tier == entry.tier), entry]
    while len(own) >= FANOUT and all(other.height == own[-1].height for other in own[-FANOUT:]):
        place = write_page(pack_entries(own[-FANOUT:]))
        own[-FANOUT:] = [summed(own[-FANOUT:])._replace(**place._asdict())]
    top[:] = sorted([*(other for other in top if other.tier != entry.tier), *own], key=lambda other: other.tier)


def pack_entries(entries: Iterable[Entry]) -> bytes:
    return b"".join(map(_pack_entry, entries))


def _pack_entry(entry: Entry) -> bytes:
    if entry.held is not None:
        return bytes([_HELD]) + wire.counts(entry.nbytes) + pack_description(entry) + wire.sized(entry.held)
    place = wire.counts(entry.offset, entry.size, entry.chunks, entry.nbytes) + _CHECKSUM.pack(entry.checksum)
    return bytes([_SHARED if entry.shared else entry.height + _FORMAT_2]) + place + pack_description(entry)


def _parse_entry(reader: wire.Reader, rank: int) -> Entry:
    if (height := reader.take(1)[0]) < _FORMAT_2:
        return format_1.parse_entry(reader, rank, height)
    if height == _HELD:
        nbytes = reader.count(LARGEST_COUNT)
        return parse_description(reader, rank)._replace(nbytes=nbytes, held=bytes(reader.sized()))
    offset, size, chunks, nbytes = (reader.count(LARGEST_COUNT) for _ in range(4))
    (checksum,) = _CHECKSUM.unpack(reader.take(_CHECKSUM.size))
    entry = parse_description(reader, rank)._replace(
        offset=offset, size=size, chunks=chunks, nbytes=nbytes, checksum=checksum
    )
    return entry._replace(shared=True) if height == _SHARED else entry._replace(height=height - _FORMAT_2)


def parse_entries(data: bytes | memoryview, within: Box, below: int, before: int) -> list[Entry]:
    """Parse entries that must lie `within` a box, `below` a height, and `before` an offset."""
    entries = []
    while data:
        reader = wire.Reader(data)
        entry, data = _parse_entry(reader, len(within.shape)), reader.rest()
        if entry.height >= below or entry.offset + entry.size > before or not within.contains(entry.box):
            raise CorruptError(f"the index entry for {entry.box} is out of place")
        entries.append(entry)
    return entries


def pack_chunk(variable: int, entry: Entry, data: bytes | memoryview) -> bytes:
    """Return a chunk frame's payload, which says all about the chunk but where in a file it lies."""
    return b"".join([_VARIABLE.pack(variable, len(entry.box.shape) + _FORMAT_2), pack_description(entry), data])


def is_format_1(payload: memoryview) -> bool:
    """Tell whether the payload of a chunk frame was written in format 1."""
    return _VARIABLE.unpack_from(payload)[1] < _FORMAT_2


def parse_chunk_payload(payload: memoryview) -> tuple[int, Entry, memoryview]:
    """Return a chunk's variable, its description, and the codec's bytes."""
    reader = wire.Reader(payload)
    variable, rank = _VARIABLE.unpack(reader.take(_VARIABLE.size))
    parse = parse_description if rank >= _FORMAT_2 else format_1.parse_description
    return variable, parse(reader, rank % _FORMAT_2), reader.rest()


def pack_link(variable: int, owner: int, start: Shape, tier: int) -> bytes:
    """Return the payload that tells recovery that a variable has the same chunk at `start` as its owner."""
    return wire.counts(variable, owner, len(start), *start, *[tier] * bool(tier))


def parse_link(payload: memoryview) -> tuple[int, int, Shape, int]:
    reader = wire.Reader(payload)
    variable, owner = reader.count(LARGEST_COUNT), reader.count(LARGEST_COUNT)
    start, rest = tuple(reader.count(LARGEST_COUNT) for _ in range(reader.count(MAX_RANK))), reader.rest()
    return variable, owner, start, rest[0] if rest else 0
