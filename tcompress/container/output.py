"""The file on disk that one writer appends frames to, and commits."""

import fcntl
import os
from pathlib import Path

from tcompress.container.disk import check_target, sync
from tcompress.container.frames import HEADER_SIZE, SLOT_OFFSETS, Commit, Kind, pack_frame, pack_preamble, pack_slot
from tcompress.container.locations import is_url
from tcompress.errors import InputError


class Output:
    """A new file has a hidden name until its first commit. Committed frames are never written again."""

    def __init__(self, path: str | os.PathLike[str], append: bool, overwrite: bool) -> None:
        if append and overwrite:
            raise InputError("give append=True or overwrite=True, not both")
        if is_url(path):
            raise InputError(f"cannot write to the URL {path}: write a local file, and upload that")
        self.path, self._overwrite = Path(path).expanduser().resolve(), overwrite
        self.length = self.committed = HEADER_SIZE
        self._hidden: Path | None = None
        self._locks: list[int] = []
        self._failed_sync: OSError | None = None
        try:
            self.existed = append and self.path.exists()
            if self.existed:
                self._fd = self._lock(self.path, os.O_RDWR)
            else:
                self._start()
        except BaseException:
            self.close()
            raise

    def _start(self) -> None:
        self._check_target()
        hidden = self.path.with_name(f".{self.path.name}.partial")
        self._fd = self._lock(hidden, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW)
        self._hidden = hidden
        os.ftruncate(self._fd, 0)
        self._write(pack_preamble().ljust(HEADER_SIZE, b"\0"), 0)
        if self._overwrite and self.path.exists():
            self._lock(self.path, os.O_RDWR)

    def _check_target(self) -> None:
        check_target(self.path, self._overwrite, "pass overwrite=True to replace it, or append=True")

    def _lock(self, path: Path, flags: int) -> int:
        """Open a file as its only writer. The system drops the lock when the process dies."""
        fd = os.open(path, flags, 0o666)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            taken = not os.path.samestat(os.fstat(fd), path.stat())
        except (BlockingIOError, FileNotFoundError):
            taken = True
        except OSError:  # parallel file systems often have no locks, and each says so in its own way
            taken = False
        if taken:
            os.close(fd)
            raise InputError(f"another writer has {self.path} open")
        self._locks.append(fd)
        return fd

    @property
    def current_path(self) -> Path:
        return self._hidden or self.path

    def resume(self, commit: Commit) -> None:
        """Carry on after the latest commit, dropping whatever a killed writer left behind it."""
        self.length = self.committed = commit.length
        self._write_slots(commit)
        os.ftruncate(self._fd, commit.length)

    def append(self, kind: Kind, payload: bytes) -> tuple[int, int]:
        """Write a frame, and return its offset and size."""
        frame, offset = pack_frame(kind, payload), self.length
        self._write(frame, offset)
        self.length += len(frame)
        return offset, len(frame)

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
            self._hidden.replace(self.path)
            self._hidden = None
            sync(self.path.parent)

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
                os.fsync(self._fd)
            except OSError as error:
                self._failed_sync = error
        if self._failed_sync is not None:
            raise self._failed_sync

    def _write(self, data: bytes, offset: int) -> None:
        rest = memoryview(data)
        while rest:
            written = os.pwrite(self._fd, rest, offset)
            rest, offset = rest[written:], offset + written

    def close(self) -> None:
        """Let go of the file, and of whatever is not committed."""
        try:
            if self._hidden:
                self._hidden.unlink(missing_ok=True)
            elif self._locks and self.committed > HEADER_SIZE:
                os.ftruncate(self._fd, self.committed)
        finally:
            self.disown()

    def disown(self) -> None:
        """Drop this process's hold on the file, and leave the file as it is."""
        self._hidden = None
        while self._locks:
            os.close(self._locks.pop())
