"""The file on disk that one writer appends frames to, and commits."""

import os
from collections.abc import Collection
from pathlib import Path

from tcompress.base.disk import check_target, sync
from tcompress.base.locks import Claim, check_unclaimed, claimed, lock
from tcompress.base.system import system
from tcompress.container.format.frames import (
    DROPPED,
    HEADER_SIZE,
    KIND_OFFSET,
    SLOT_OFFSETS,
    Commit,
    Kind,
    Place,
    pack_frame,
    pack_preamble,
    pack_slot,
    stored_checksum,
)
from tcompress.container.read.locations import is_url, local_path
from tcompress.errors import InputError


class Output:
    """A new file has a hidden name until its first commit. No committed payload is ever written again."""

    def __init__(self, path: str | os.PathLike[str], append: bool, overwrite: bool) -> None:
        if append and overwrite:
            raise InputError("give append=True or overwrite=True, not both")
        if is_url(path):
            raise InputError(f"cannot write to the URL {path}: write a local file, and upload that")
        self.path, self._overwrite = Path(os.path.realpath(local_path(path))), overwrite
        self.length = self.committed = HEADER_SIZE
        self._hidden: Claim | None = None
        self._locks: list[int] = []
        self._failed_sync: OSError | None = None
        try:
            self.existed = append and self.path.exists()
            if self.existed:
                self._fd = self._lock()
                if not system.REPLACES_OPEN_FILES:  # a writer lets go of a file just before it replaces it
                    check_unclaimed(self.path)
            else:
                self._start()
        except BaseException:
            self.close()
            raise

    def _start(self) -> None:
        self._check_target()
        self._hidden = Claim(self.path)
        self._fd = self._hidden.descriptor
        self._locks.append(self._fd)
        self._check_target()  # again, since another writer may have finished just before the claim
        self._write(pack_preamble().ljust(HEADER_SIZE, b"\0"), 0)
        if self._overwrite and self.path.exists():
            self._lock()

    def _check_target(self) -> None:
        check_target(self.path, self._overwrite, "pass overwrite=True to replace it, or append=True")

    def _lock(self) -> int:
        self._locks.append(lock(self.path, os.O_RDWR))
        return self._locks[-1]

    @property
    def current_path(self) -> Path:
        return self._hidden.path if self._hidden else self.path

    def resume(self, commit: Commit) -> None:
        """Carry on after the latest commit, dropping whatever a killed writer left behind it."""
        self.length = self.committed = commit.length
        self._write_slots(commit)
        os.ftruncate(self._fd, commit.length)

    def append(self, kind: Kind, payload: bytes) -> Place:
        frame, offset = pack_frame(kind, payload), self.length
        self._write(frame, offset)
        self.length += len(frame)
        return Place(offset, len(frame), stored_checksum(frame))

    def mark_dropped(self, offsets: Collection[int]) -> None:
        """Note in chunks' own frames that they are no longer data, so that recovery knows whatever else is lost."""
        if min(offsets, default=self.committed) < self.committed:
            self._write(pack_preamble(), 0)  # format 1 has no such mark
        for offset in offsets:
            self._write(DROPPED, offset + KIND_OFFSET)

    def commit(self, root: int) -> None:
        """Make all frames durable; the last of them, at `root`, is the root."""
        if not self._hidden:
            # The version is on the disk before a slot points to frames that an older reader would misread.
            self._write(pack_preamble(), 0)
            self._sync()
        self.committed = self.length
        self._write_slots(Commit(self.length, root))
        if self._hidden:
            self._check_target()
            self._let_go_of_replaced(keep=1)
            self._hidden.publish()
            self._hidden = None
            sync(self.path.parent)

    def replace_with(self, copy: Path) -> None:
        """Give the file's name to a copy of its latest commit, and let go of the file."""
        with claimed(self.path):
            try:
                self._let_go_of_replaced(keep=0)
                system.replace(copy, self.path)
            finally:
                self.disown()
        sync(self.path.parent)

    def _let_go_of_replaced(self, keep: int) -> None:
        """Close a file that could not be replaced while it is open. The claim to its name still keeps writers out."""
        while not system.REPLACES_OPEN_FILES and len(self._locks) > keep:
            os.close(self._locks.pop())

    def _write_slots(self, commit: Commit) -> None:
        """Write the slots in turn, so that one is always whole, and a later flipped bit loses no commit."""
        first, second = SLOT_OFFSETS
        self._write(pack_slot(commit), first)
        if not self._hidden:
            self._sync()
        self._write(pack_slot(commit), second)
        if self._hidden:
            self._sync()

    def _sync(self) -> None:
        """A failure is for good: the system reports it once, but may have dropped what it could not write."""
        if self._failed_sync is None:
            try:
                system.sync_descriptor(self._fd)
            except OSError as error:
                self._failed_sync = error
        if self._failed_sync is not None:
            raise self._failed_sync

    def _write(self, data: bytes, offset: int) -> None:
        rest = memoryview(data)
        while rest:
            written = system.write_at(self._fd, rest, offset)
            rest, offset = rest[written:], offset + written

    def close(self) -> None:
        """Let go of the file, and of whatever is not committed."""
        try:
            if self._hidden:
                self._hidden.withdraw()
            elif self._locks and self.committed > HEADER_SIZE:
                os.ftruncate(self._fd, self.committed)
        finally:
            self.disown()

    def disown(self) -> None:
        """Drop this process's hold on the file, and leave the file as it is."""
        self._hidden, self._fd = None, -1
        while self._locks:
            os.close(self._locks.pop())
