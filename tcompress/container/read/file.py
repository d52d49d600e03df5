"""An open .tcz file."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from tcompress.container.format.frames import HEADER_SIZE, SLOT_OFFSETS, parse_header
from tcompress.container.read.scan import scan
from tcompress.container.read.snapshot import Snapshot
from tcompress.container.read.variable import StoredVariable, named_variables
from tcompress.errors import CorruptError


class StoredFile(Snapshot, Mapping[str, StoredVariable]):
    """The variables of a file as they were when it was opened. Any number of threads may read them."""

    @property
    def attrs(self) -> dict[str, Any]:
        return (self.root.about or {})["attrs"]

    @property
    def groups(self) -> dict[str, dict[str, Any]]:
        return (self.root.about or {})["groups"]

    @property
    def notes(self) -> dict[str, Any]:
        return (self.root.about or {})["notes"]

    @property
    def nbytes(self) -> int:
        return self.commit.length

    @cached_property
    def blobs(self) -> dict[str, StoredVariable]:
        return named_variables(self, blobs=True)

    @cached_property
    def _variables(self) -> dict[str, StoredVariable]:
        return named_variables(self)

    def __getitem__(self, name: str) -> StoredVariable:
        return self._variables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def read_blob(self, name: str) -> Iterator[bytes]:
        """Yield a blob's bytes, piece by piece."""
        blob = self.blobs[name]
        for entry in blob.entries():
            yield blob[entry.box.slices].tobytes()

    def check(self) -> list[str]:
        """Check every committed byte against its checksum, and describe each fault. Nothing is decoded."""
        stored = (*self.values(), *self.blobs.values())
        faults = [fault for variable in stored for fault in variable.damage()]
        if not faults:
            entries = (entry for variable in stored for entry in variable.stored_entries())
            checked = {entry.offset: entry.size for entry in entries if not entry.shared}  # those may have been cached
            pieces = scan(self.storage, self.nbytes, checked)
            faults = [f"bytes {p.offset} to {p.offset + p.size} are damaged" for p in pieces if not p.kind]
        try:
            if len(parse_header(self.storage.read(0, HEADER_SIZE))) < len(SLOT_OFFSETS):
                faults.append("one of the two header slots is damaged")
        except CorruptError as error:
            faults.append(str(error))
        if faults:
            self.check_unchanged()
        return faults

    def __repr__(self) -> str:
        return "\n  ".join([f"<tcompress.File of {self.nbytes} bytes>", *map(repr, self.values())])
