"""The bytes of a file: a header that says how much is committed, then checksummed frames."""

import struct
from enum import Enum
from typing import NamedTuple

import zstandard
from zlib_ng.zlib_ng import crc32

from tcompress.errors import CorruptError, NewerError

MAGIC = b"\x89TCZ\r\n\x1a\n"
VERSION = 2
MARKER = b"\xf7tc"

_CRC = struct.Struct("<I")
_PREAMBLE = struct.Struct("<8sI")
_SLOT = struct.Struct("<QQ")
_FRAME = struct.Struct("<3scQI")
SLOT_OFFSETS = (16, 36)
HEADER_SIZE = 56
FRAME_HEAD_SIZE = _FRAME.size + _CRC.size
KIND_OFFSET = len(MARKER)
# Written over the kind of a chunk that is no longer data. The head's checksum stays that of a chunk, so
# that the one byte is all that changes, and neither a crash nor a reader can meet half of the change.
DROPPED = b"x"


class Kind(Enum):
    DECLARATION = b"D"
    CHUNK = b"C"
    PAGE = b"P"
    ROOT = b"R"
    LINK = b"L"
    SHARED = b"S"


class Commit(NamedTuple):
    """The committed length of a file, and the offset of the root frame, which ends there."""

    length: int
    root: int
    checksum: int | None = None  # of the root and its base, once they have been read


class Place(NamedTuple):
    """Where a frame lies, and the checksum of its payload."""

    offset: int
    size: int
    checksum: int


def sealed(data: bytes) -> bytes:
    return data + _CRC.pack(crc32(data))


def is_sealed(data: bytes | memoryview) -> bool:
    return len(data) >= _CRC.size and _CRC.pack(crc32(data[: -_CRC.size])) == data[-_CRC.size :]


def check_version(version: int) -> None:
    if version > VERSION:
        raise NewerError(f"this data is in format {version}, newer than format {VERSION}: upgrade tcompress")
    if version < 1:
        raise CorruptError(f"there is no format {version}")


def pack_preamble() -> bytes:
    return sealed(_PREAMBLE.pack(MAGIC, VERSION))


def pack_slot(commit: Commit) -> bytes:
    return sealed(_SLOT.pack(commit.length, commit.root))


def parse_header(header: bytes) -> list[Commit]:
    """Return the commits in the slots that are intact. The longest is the latest."""
    if not MAGIC.startswith(header[: len(MAGIC)]):
        raise CorruptError("this is not a .tcz file, or its first bytes are damaged")
    if len(header) < HEADER_SIZE:
        raise CorruptError(f"the file is cut short: it has only {len(header)} bytes")
    if not is_sealed(header[: SLOT_OFFSETS[0]]):
        raise CorruptError("the header is damaged")
    check_version(_PREAMBLE.unpack_from(header)[1])
    slots = [header[offset : offset + _SLOT.size + _CRC.size] for offset in SLOT_OFFSETS]
    commits = [Commit(*_SLOT.unpack_from(slot)) for slot in slots if is_sealed(slot)]
    if not commits:
        raise CorruptError("both header slots are damaged")
    return commits


def pack_frame(kind: Kind, payload: bytes) -> bytes:
    return sealed(_FRAME.pack(MARKER, kind.value, len(payload), crc32(payload))) + payload


def is_dropped(head: bytes | memoryview) -> bool:
    return head[KIND_OFFSET : KIND_OFFSET + 1] == DROPPED


def stored_checksum(frame: bytes | memoryview) -> int:
    """Return the checksum that a frame's head gives for its payload."""
    return _FRAME.unpack_from(frame)[3]


def parse_frame_head(head: bytes | memoryview) -> tuple[Kind, int]:
    """Return the kind of a frame, and its size with the head."""
    if is_dropped(head):
        head = b"".join([head[:KIND_OFFSET], Kind.CHUNK.value, head[KIND_OFFSET + 1 : FRAME_HEAD_SIZE]])
    if len(head) >= FRAME_HEAD_SIZE and is_sealed(head[:FRAME_HEAD_SIZE]):
        marker, kind, length, _ = _FRAME.unpack_from(head)
        if marker == MARKER and kind in b"DCPRLS":
            return Kind(kind), FRAME_HEAD_SIZE + length
    raise CorruptError("the head of the frame is damaged")


def parse_frame(frame: bytes | memoryview, kind: Kind, checksum: int = 0) -> memoryview:
    """Return the payload of a whole frame, which must be of the given kind and, unless that is 0, checksum."""
    if parse_frame_head(frame) != (kind, len(frame)):
        raise CorruptError(f"no {kind.name.lower()} frame of {len(frame)} bytes lies there")
    payload = memoryview(frame)[FRAME_HEAD_SIZE:]
    stored, computed = stored_checksum(frame), crc32(payload)
    if stored != computed:
        raise CorruptError(f"the stored checksum is {stored:08x}, but the computed one is {computed:08x}")
    if checksum not in (0, stored):
        raise CorruptError("the frame that lies there is not the one in the index")
    return payload


def inflate(data: bytes | memoryview, limit: int, dictionary: zstandard.ZstdCompressionDict | None = None) -> bytes:
    """Decompress one zstd frame, which must state a size of at most `limit`."""
    try:
        size = zstandard.frame_content_size(data)
        if not 0 <= size <= limit:
            raise CorruptError(f"compressed data claims {size} bytes, where at most {limit} can be")
        return zstandard.ZstdDecompressor(dictionary).decompress(data, allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise CorruptError(f"compressed data does not parse: {error}") from error
