"""An HDF5 file's raw bytes, in the terms of the HDF5 File Format Specification."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

SIGNATURE = b"\x89HDF\r\n\x1a\n"
Run = tuple[int, int]  # an offset in the file, and a length
WINDOW_BYTES = 4 << 20
# Windows overlap by this much, so that no signature or id is cut in all of them.
OVERLAP_BYTES = 16
CHECKSUM_BYTES = 4


def superblock_offset(path: Path) -> int | None:
    """Look for the signature at 0, 512, 1024, 2048, ...: a user block may come before it."""
    size = path.stat().st_size
    with path.open("rb") as file:
        for offset in (0, *(1 << power for power in range(9, size.bit_length()))):
            file.seek(offset)
            if file.read(len(SIGNATURE)) == SIGNATURE:
                return offset
    return None


def is_hdf5(path: Path) -> bool:
    return superblock_offset(path) is not None


class Disk:
    """A file whose superblock lies at `base`, from which its addresses count."""

    def __init__(self, file: BinaryIO, base: int) -> None:
        self._file, self.base = file, base
        self.size = file.seek(0, 2)
        self.version = self.read(base + 8, 1)[0]
        self.address_bytes, self.length_bytes = self.read(base + (13 if self.version < 2 else 9), 2)
        fields = Fields(self, base + {0: 24, 1: 28}.get(self.version, 12))
        declared_base, self.extension = fields.number(self.address_bytes), fields.address()
        # A user block that was put in front later shifts everything, and updates neither of these.
        self.end = fields.number(self.address_bytes) - declared_base + base

    def read(self, offset: int, length: int) -> bytes:
        if offset >= self.size:
            raise ValueError(f"a structure at byte {offset:,} lies past the end of the file")
        self._file.seek(offset)
        return self._file.read(min(length, self.size - offset))

    def windows(self, runs: Iterable[Run]) -> Iterator[tuple[int, bytes]]:
        """Yield the offset and the bytes of each part of some runs."""
        for start, length in runs:
            for offset in range(start, start + length, WINDOW_BYTES):
                yield offset, self.read(offset, min(WINDOW_BYTES + OVERLAP_BYTES, start + length - offset))

    def contents(self, runs: Iterable[Run]) -> Iterator[bytes]:
        return (window for _, window in self.windows(runs))


@contextmanager
def open_disk(path: Path) -> Iterator[Disk]:
    with path.open("rb") as file:
        yield Disk(file, superblock_offset(path) or 0)


class Fields:
    """Reads a structure's little-endian fields in turn."""

    def __init__(self, disk: Disk, offset: int) -> None:
        self.disk, self.offset = disk, offset

    def skip(self, count: int) -> "Fields":
        self.offset += count
        return self

    def number(self, width: int) -> int:
        self.offset += width
        return int.from_bytes(self.disk.read(self.offset - width, width), "little")

    def length(self) -> int:
        return self.number(self.disk.length_bytes)

    def address(self) -> int | None:
        """Return an offset in the file, or nothing for the undefined address."""
        address = self.number(self.disk.address_bytes)
        return None if address == 256**self.disk.address_bytes - 1 else self.disk.base + address


def padded(length: int) -> int:
    return length + -length % 8


def checksum(data: bytes) -> bytes:
    """Return the checksum of a structure, which is Jenkins's lookup3 hash with a seed of zero.

    >>> checksum(b"Four score and seven years ago")[::-1].hex()
    '17770551'
    """
    full = 0xFFFFFFFF
    state = [(0xDEADBEEF + len(data)) & full] * 3
    *triples, last = struct.iter_unpack("<3I", data + bytes(-len(data) % 12))

    def turned(word: int, bits: int) -> int:
        return (word << bits | word >> (32 - bits)) & full

    for triple in triples:
        a, b, c = ((word + more) & full for word, more in zip(state, triple))
        for bits in (4, 6, 8, 16, 19, 4):
            a, b, c = b, (c + b) & full, ((a - c) & full) ^ turned(c, bits)
        state = [a, b, c]
    a, b, c = ((word + more) & full for word, more in zip(state, last))
    for bits in (14, 11, 25, 16, 4, 14, 24):
        a, b, c = b, ((c ^ b) - turned(b, bits)) & full, a
    return b.to_bytes(CHECKSUM_BYTES, "little")
