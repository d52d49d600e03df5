"""A source's skeleton: all of its bytes but the values of its arrays.

A skeleton is the file's size and a count, then that many rows of (offset, length, count, stride), all
little-endian 64-bit integers, and then the bytes of those pieces in order. A negative count marks the relative form, in
which offsets and addresses are distances; formats/origin.md specifies both.
"""

import io
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zstandard

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, grid
from tcompress.container.read.variable import StoredVariable
from tcompress.errors import CorruptError
from tcompress.sources.access.flat import FlatArray
from tcompress.sources.access.tiles import grow
from tcompress.sources.addresses import as_addresses, as_distances
from tcompress.sources.model import Source

WORD = np.dtype("<i8")
PART_BYTES = 8 << 20
# The relative form is held in memory whole. It is used where it compresses to this share of the plain one.
MOST_RELATIVE_BYTES, RELATIVE_SHARE = 1 << 25, 0.9


def parts(path: Path, pieces: Array) -> Iterator[tuple[FlatArray, Box]]:
    """Cut the pieces of a file into parts that fit in memory."""
    for offset, length, count, stride in pieces.tolist():
        piece = FlatArray(path, offset, (count, length), np.dtype("u1"), (stride or length, 1))
        for box in grid(piece.shape, grow((1, 1), piece.shape, PART_BYTES)):
            yield piece, box


def part_of(source: Source, piece: FlatArray, box: Box) -> bytes:
    if source.bundle is not None:
        return source.bundle[(slice(piece.offset + box.start[1], piece.offset + box.stop[1]),)].tobytes()
    return source.patches.get(piece.offset) or piece[box.slices].tobytes()


def file_size(source: Source) -> int:
    return source.path.stat().st_size if source.bundle is None else source.bundle.shape[0]


def skeleton_size(source: Source) -> int:
    return WORD.itemsize * (2 + source.pieces.size) + int(source.pieces[:, 1] @ source.pieces[:, 2])


def skeleton_bytes(source: Source) -> Iterator[bytes]:
    plain, pieces = _plain_bytes(source), source.pieces
    if skeleton_size(source) > MOST_RELATIVE_BYTES or not len(pieces) or np.any(pieces[:, 2] != 1):
        yield from plain
        return
    table, body = next(plain), b"".join(plain)
    if (distances := as_distances(body, pieces[:, :2], file_size(source))) is not None:
        rows = np.column_stack([np.diff(pieces[:, 0], prepend=0), pieces[:, 1:]])
        relative = np.append([file_size(source), -len(rows)], rows).astype(WORD).tobytes() + distances
        if len(zstandard.compress(relative)) < RELATIVE_SHARE * len(zstandard.compress(table + body)):
            yield relative
            return
    yield table + body


def _plain_bytes(source: Source) -> Iterator[bytes]:
    yield np.append([file_size(source), len(source.pieces)], source.pieces).astype(WORD).tobytes()
    for piece, box in parts(source.path, source.pieces):
        yield part_of(source, piece, box)


class Skeletons(io.RawIOBase):
    """The skeletons of several sources end to end, as a file that can tell its size and be read once."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._size = sum(map(skeleton_size, sources))
        self._parts = itertools.chain.from_iterable(map(skeleton_bytes, sources))
        self._rest = memoryview(b"")

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._size if whence == io.SEEK_END else 0

    def readinto(self, buffer: Any) -> int:
        filled = 0
        while filled < len(buffer) and (rest := self._rest or memoryview(next(self._parts, b""))):
            count = min(len(rest), len(buffer) - filled)
            buffer[filled : filled + count] = rest[:count]
            self._rest, filled = rest[count:], filled + count
        return filled


class StoredSkeleton:
    """One file's skeleton, which starts at an offset in a blob."""

    def __init__(self, blob: StoredVariable, start: int) -> None:
        self._blob = blob
        self.size, rows = np.frombuffer(self._read(start, 2 * WORD.itemsize), WORD).tolist()
        table = self._read(start + 2 * WORD.itemsize, 4 * WORD.itemsize * abs(rows))
        self._pieces = np.frombuffer(table, WORD).reshape(-1, 4).copy()
        self._is_relative = rows < 0
        if self._is_relative:
            self._pieces[:, 0] = np.cumsum(self._pieces[:, 0])
        self._start = start + 2 * WORD.itemsize + len(table)
        offset, length, count, stride = self._pieces.astype(float).T
        if self.size < 0 or np.any(self._pieces < 0) or np.any(offset + (count - 1) * stride + length > self.size):
            raise CorruptError("the skeleton has a piece outside its file")
        if length @ count > blob.size - self._start:
            raise CorruptError("the skeleton is shorter than it claims")
        if self._is_relative and (np.any(count != 1) or length.sum() > MOST_RELATIVE_BYTES):
            raise CorruptError("the skeleton's pieces cannot have the relative form")

    def _read(self, start: int, count: int) -> bytes:
        if not 0 <= start <= start + count <= self._blob.size:
            raise CorruptError("the skeleton is shorter than it claims")
        return self._blob[start : start + count].tobytes()

    def _parts(self, path: Path) -> Iterator[tuple[FlatArray, Box, Array]]:
        at, ahead = self._start, memoryview(b"")
        if self._is_relative:
            ahead = memoryview(as_addresses(self._read(at, int(self._pieces[:, 1].sum())), self._pieces[:, :2]))
        for piece, box in parts(path, self._pieces):
            count, length = box.shape
            if len(ahead) < count * length:
                ahead = memoryview(self._read(at, max(count * length, min(1 << 16, self._blob.size - at))))
            yield piece, box, np.frombuffer(ahead[: count * length], np.uint8).reshape(count, length)
            at, ahead = at + count * length, ahead[count * length :]

    def restore(self, path: Path) -> None:
        """Write the file, with zeros where its values go."""
        with path.open("wb") as file:
            file.truncate(self.size)
        for piece, box, stored in self._parts(path):
            piece.write(box, stored)

    def matches(self, source: Source) -> bool:
        """Tell whether a file is the same as the source was, apart from its arrays' values."""
        if file_size(source) != self.size:
            return False
        return all(part_of(source, piece, box) == stored.tobytes() for piece, box, stored in self._parts(source.path))
