"""An open .tcz file."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from tcompress.base.arguments import positive
from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.base.threads import worker_count
from tcompress.container.format.frames import HEADER_SIZE, SLOT_OFFSETS, Commit, parse_header
from tcompress.container.format.metadata import Root
from tcompress.container.read.display import file_html
from tcompress.container.read.locations import Location, anchored
from tcompress.container.read.scan import scan
from tcompress.container.read.storage import Cache, Storage
from tcompress.container.read.variable import Variable
from tcompress.errors import CorruptError, InputError


class File(Mapping[str, Variable]):
    """The variables of a file as they were when it was opened. Any number of threads may read them."""

    def __init__(
        self,
        location: Location,
        workers: int | None = None,
        memory: int = DEFAULT_MEMORY,
        storage_options: dict[str, Any] | None = None,
        commit: Commit | None = None,
        root: Root | None = None,
    ) -> None:
        """`commit` opens the file as it was then, and `root` as its writer has it now."""
        self.workers, self.memory = worker_count(workers), positive("memory", memory)
        self.cache, self.pages = Cache(self.memory // 2), Cache(self.memory // 16)
        self.meshes = Cache(self.memory // 8)
        self.storage = Storage(location, storage_options)
        self._arguments = anchored(location), workers, memory, storage_options
        try:
            if commit is None:
                commit, root = self.storage.state(self.storage.commit())
            self.commit = commit
            self._load(root or self._root_again())
        except BaseException:
            self.storage.close()
            raise

    def _root_again(self) -> Root:
        """Read the root that was there when the file was first opened. Appending leaves it in its place."""
        with suppress(CorruptError):
            commit, root = self.storage.state(self.commit)
            if commit == self.commit:
                return root
        name = self._arguments[0] if isinstance(self._arguments[0], str | Path) else "the file"
        raise InputError(f"{name} has been changed or replaced since it was opened: open it again")

    def check_unchanged(self) -> None:
        """Call this before reporting damage, which a file that has been replaced would seem to have."""
        if self.commit.checksum is not None:
            self._root_again()

    def _load(self, root: Root) -> None:
        about = root.about or {}
        self.attrs, self.groups, self.notes = about["attrs"], about["groups"], about["notes"]
        self.nbytes = self.commit.length
        stored = [Variable(self, record) for record in root.records.values()]
        self._variables = {each.name: each for each in stored if each.declaration.role != "blob"}
        self.blobs = {each.name: each for each in stored if each.declaration.role == "blob"}

    def __getitem__(self, name: str) -> Variable:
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
            checked = {entry.offset: entry.size for variable in stored for entry in variable.stored_entries()}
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

    def reopened(self, workers: int) -> "File":
        """Open the same state again, with other threads. A file object has one position, and is shared."""
        location, _, memory, options = self._arguments
        return File(location, workers, memory, options, self.commit) if isinstance(location, str | Path) else self

    def close(self) -> None:
        self.storage.close()
        self.cache.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return File, (*self._arguments, self.commit)

    def _repr_html_(self) -> str:
        return file_html(self)

    def __repr__(self) -> str:
        return "\n  ".join([f"<tcompress.File of {self.nbytes} bytes>", *map(repr, self.values())])
