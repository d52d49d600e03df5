"""Writing a file whose variables are all known beforehand, so that nothing has to be said twice.

A first root holds the attributes, every declaration and the smallest chunks. The other chunks follow, and a last
root indexes those.
"""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from tcompress.base.arrays import NUMERIC
from tcompress.base.boxes import Box
from tcompress.base.limits import MAX_CHUNK_BYTES
from tcompress.codec.encoded import EncodedChunk
from tcompress.container.format import index
from tcompress.container.format.description import pack_description
from tcompress.container.format.entry import Entry, described
from tcompress.container.format.frames import Kind, inflate
from tcompress.container.format.metadata import Declaration, Record
from tcompress.container.format.root import Root
from tcompress.container.format.shared import SharedChunk
from tcompress.container.write.catalog import Catalog

# The last root repeats the first, so that damage to either loses nothing, if that adds at most this share.
SPARE_COPY_SHARE = 1 / 256
_LEAST_TO_LINK = 64  # bytes of a chunk


class Draft(Catalog):
    """A new file, which appears when its `with` block ends without an error. Call it from one thread."""

    def __init__(self, path: str | os.PathLike[str], about: dict[str, dict[str, Any]]) -> None:
        super().__init__(path, append=False, overwrite=False)
        self.about = about
        self._written: dict[bytes, tuple[int, Entry]] = {}  # each chunk's variable and entry, by its digest

    def begin(self, declarations: Sequence[Declaration], held: Mapping[int, EncodedChunk]) -> None:
        """Declare every variable, each under its place in the list. The root itself holds the one chunk of some."""
        self.begin_with(declarations, {n: [_held_entry(declarations[n], chunk)] for n, chunk in held.items()})

    def begin_with(self, declarations: Sequence[Declaration], held: Mapping[int, list[Entry]]) -> None:
        """Like `begin`, given the entries that hold chunks."""
        for number, declaration in enumerate(declarations):
            self.keep(Record(number, declaration, held.get(number, [])))
            self._unchecked += [declaration.name] if declaration.coords else []
        self._numbers, self._declared, self._changed = len(declarations), self._changed, {}
        first = Root(self._declared, self.about, None, self._numbers)
        self._first = self.output.append(Kind.ROOT, first.pack(thorough=True))

    def write(self, number: int, chunks: Iterable[tuple[Box, EncodedChunk]]) -> None:
        """Store the chunks of a variable that the root does not hold."""
        record = self._declared[number]
        if (record := self.extended(record, described(chunks), Box.whole(record.declaration.shape))).top:
            self.keep(record)

    def write_entries(self, number: int, chunks: Iterable[tuple[Entry, bytes | memoryview]]) -> None:
        """Store described chunks of a variable, beside any that it has."""
        record = self._changed.get(number, self._declared[number])
        if (longer := self.extended(record, chunks, None)) != record:
            self.keep(longer)

    def write_shared(self, chunk: SharedChunk) -> None:
        """Store a chunk that has the whole of several variables."""
        for number, entry in self.store_shared(chunk).items():
            record = self._changed.get(number, self._declared[number])
            self.keep(replace(record, top=[*record.top, entry]))

    def _store(self, number: int, entry: Entry, data: bytes | memoryview) -> Entry:
        """Store a chunk once, however many variables have it. A stream may drop its chunks, and so has its own."""
        if len(data) < _LEAST_TO_LINK or self._declared[number].declaration.role == "stream":
            return super()._store(number, entry, data)
        digest = hashlib.sha256(pack_description(entry))
        digest.update(data)
        if (key := digest.digest()) not in self._written:
            self._written[key] = number, super()._store(number, entry, data)
            return self._written[key][1]
        owner, stored = self._written[key]
        link = self.output.append(Kind.LINK, index.pack_link(number, owner, entry.box.start, entry.tier))
        return stored._replace(nbytes=min(link.size, stored.size))

    def commit(self) -> None:
        self._check_meshes()
        offset, size, _ = self._first
        if self._changed:
            if size <= SPARE_COPY_SHARE * self.output.length:
                last = Root(self._declared | self._changed, self.about, None, self._numbers)
            else:
                last = Root(self._changed, None, (offset, size), self._numbers, set(self._changed))
            offset = self.output.append(Kind.ROOT, last.pack(thorough=True)).offset
        self.output.commit(offset)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self.commit()
        finally:
            self.output.close()


def _held_entry(declaration: Declaration, chunk: EncodedChunk) -> Entry:
    """Text is held as it is, so that the root's compression finds what it shares with the attributes."""
    held = chunk.data if declaration.dtype in NUMERIC else inflate(chunk.data, MAX_CHUNK_BYTES)
    return Entry.of(Box.whole(declaration.shape), chunk)._replace(held=held, nbytes=len(chunk.data))
