"""The variables of a file that is being written, kept in step with its frames."""

import copy
import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tcompress.base.boxes import Box, tiles
from tcompress.base.limits import check_chunk_size
from tcompress.container.format import index
from tcompress.container.format.attributes import to_json
from tcompress.container.format.entry import Entry
from tcompress.container.format.frames import Commit, Kind
from tcompress.container.format.metadata import Declaration, Record
from tcompress.container.format.root import Root
from tcompress.container.format.shared import SharedChunk
from tcompress.container.read.file import StoredFile
from tcompress.container.read.storage import Storage
from tcompress.container.write.output import Output
from tcompress.container.write.tier_order import coarsest_first
from tcompress.errors import CorruptError, InputError, NewerError

# A full root is written once the partial ones since the last have taken this many times its bytes.
_ROOT_RATIO = 4


class Catalog:
    """Every method leaves a state that can be committed, also when it fails."""

    def __init__(self, path: str | os.PathLike[str], append: bool, overwrite: bool) -> None:
        self.output = Output(path, append, overwrite)
        self.about: dict[str, dict[str, Any]] = {"attrs": {}, "groups": {}, "notes": {}}
        self._records: dict[tuple[bool, str], Record] = {}
        self._lock = threading.RLock()
        self._changed: dict[int, Record] = {}  # since the base
        self._revised: dict[int, Record] = {}  # arrays and blobs with a new declaration, since the last commit
        self._base: tuple[int, int] | None = None
        self._partial_bytes = self._numbers = 0
        self._base_about = self._committed_about = self._announced_about = ""
        self._is_committed = self.output.existed  # whether the latest commit has every record
        self._announced_at = 0  # the file's length when `about` was last announced
        self._unchecked: list[str] = []  # variables whose coordinates may not be in the file yet
        if self.output.existed:
            try:
                self._resume()
            except BaseException:
                self.output.close()
                raise

    def _resume(self) -> None:
        storage = Storage(self.output.path)
        try:
            commit, root = storage.state(storage.commit())
        finally:
            storage.close()
        self.about, self._numbers = root.about or self.about, root.numbers
        self._committed_about = self._about_text()
        self._records = {_key(record.declaration): record for record in root.records.values()}
        self.output.resume(commit)

    def find(self, name: str) -> Record | None:
        return self._records.get((False, name))

    def check_new(self, declaration: Declaration) -> None:
        declaration.to_json()
        if _key(declaration) in self._records:
            raise InputError(f"the file already holds {declaration.name!r}")

    def declare(self, declaration: Declaration) -> Record:
        """Announce a variable. It is part of the file once it has been given to `keep`."""
        with self._lock:
            self.check_new(declaration)
            attrs, notes = copy.deepcopy((declaration.attrs, declaration.notes))  # the caller may change its own
            record = Record(self._numbers, replace(declaration, attrs=attrs, notes=notes))
            self._numbers += 1
            self.announce(record)
            if declaration.coords:
                self._unchecked.append(declaration.name)
        return record

    def announce(self, record: Record | None) -> None:
        """Write a declaration, and the file's attributes, where a scan will find them without a root.

        With no record, write every revised declaration. They share a frame, so a scan finds all or none.
        """
        with self._lock:
            records = {record.number: Record(record.number, record.declaration)} if record else self._revised
            about = self._announced_about
            # Comparing the attributes for each of many variables would take quadratic time.
            if record is None or self.output.length > 2 * self._announced_at:
                about, self._announced_at = self._about_text(), self.output.length
            root = Root(records, None if about == self._announced_about else self.about, None, self._numbers)
            self.output.append(Kind.DECLARATION, root.pack())
            self._announced_about = about

    def reader(self) -> StoredFile:
        """Open the file as it stands, committed or not."""
        with self._lock:
            root = Root({record.number: record for record in self._records.values()}, self.about)
            return StoredFile(self.output.current_path, 1, commit=Commit(self.output.length, 0), root=root)

    def extended(self, record: Record, chunks: Iterable[tuple[Entry, bytes | memoryview]], cover: Box | None) -> Record:
        """Write chunks, which must tile `cover`, and return the record that has them too."""
        record = replace(record, top=list(record.top))
        boxes: dict[int, Box] = {}  # by the offsets of their frames
        try:
            for entry, data in coarsest_first(chunks, self.output.path.parent):
                check_chunk_size(entry.encoded_shape, record.declaration.dtype)
                if len(entry.box.shape) != len(record.declaration.shape) or min(entry.box.shape, default=1) < 1:
                    raise InputError(f"{entry.box} is no chunk of {record.declaration.name!r}")
                stored = self._store(record.number, entry, data)
                if entry.tier == len(record.declaration.tiers):
                    boxes[stored.offset] = entry.box
                self.index(record, stored)
            if cover is not None and not tiles(list(boxes.values()), cover):
                raise InputError(f"the chunks of {record.declaration.name!r} overlap, or do not cover {cover}")
        except BaseException:
            if record.declaration.role == "stream":  # a restart will write these steps anew
                with suppress(OSError):  # the first error is the one to report
                    self.output.mark_dropped(boxes)
            raise
        return record

    def _store(self, number: int, entry: Entry, data: bytes | memoryview) -> Entry:
        """Write a chunk's frame, and return the entry that points to it."""
        with self._lock:
            place = self.output.append(Kind.CHUNK, index.pack_chunk(number, entry, data))
        return entry._replace(**place._asdict(), nbytes=place.size)

    def store_shared(self, chunk: SharedChunk) -> dict[int, Entry]:
        """Write a chunk that variables share, and return the index entry of each, by its number."""
        with self._lock:
            place = self.output.append(Kind.SHARED, chunk.pack())
        own: dict[str, Any] = place._asdict() | {"nbytes": max(place.size // len(chunk.members), 1), "shared": True}
        return {number: member.entry._replace(**own) for number, member in chunk.members.items()}

    def index(self, record: Record, entry: Entry) -> None:
        with self._lock:
            index.append(record.top, entry, lambda page: self.output.append(Kind.PAGE, page))

    def keep(self, record: Record) -> None:
        with self._lock:
            held = self._records.get(_key(record.declaration), record)
            if held.number != record.number:
                raise InputError(f"the file already holds {record.declaration.name!r}")
            if record.declaration is not held.declaration and record.declaration.role != "stream":
                self._revised[record.number] = Record(record.number, record.declaration)
            self._records[_key(record.declaration)] = self._changed[record.number] = record
            self._is_committed = False

    def commit(self) -> None:
        """Write a root, and make the file durable up to it."""
        with self._lock:
            about = self._about_text()
            if self._is_committed and about == self._committed_about:
                return
            self._is_committed = False
            self._check_meshes()
            self.announce(None)
            if self._base and self._partial_bytes < _ROOT_RATIO * self._base[1]:
                root = Root(self._changed, None if about == self._base_about else self.about, self._base)
            else:
                root = Root({record.number: record for record in self._records.values()}, self.about)
            offset, size, _ = self.output.append(Kind.ROOT, replace(root, numbers=self._numbers).pack())
            self.output.commit(offset)
            self._is_committed, self._committed_about, self._revised = True, about, {}
            if root.base:
                self._partial_bytes += size
            else:
                self._base, self._base_about, self._changed, self._partial_bytes = (offset, size), about, {}, 0

    def publish(self) -> None:
        """Give a new file its name now, so that it outlives a writer that is killed."""
        if self.output.current_path != self.output.path:
            self.commit()

    def _check_meshes(self) -> None:
        """Refuse to commit a variable that could not be decoded for lack of its coordinates."""
        if self._unchecked:
            with self.reader() as file:
                try:
                    for name in filter(file.__contains__, self._unchecked):
                        with suppress(NewerError):  # recovery copies what it cannot read
                            _ = file[name].points
                except CorruptError as error:
                    raise InputError(str(error)) from error
            self._unchecked.clear()

    def _about_text(self) -> str:
        return repr([to_json(value, key) for key, value in self.about.items()])


def _key(declaration: Declaration) -> tuple[bool, str]:
    return declaration.role == "blob", declaration.name
