"""What a file was at one moment, so that any later change shows."""

import hashlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from tcompress.base.system import system
from tcompress.errors import InputError
from tcompress.sources.formats.zarr import store


@dataclass(frozen=True)
class Fingerprint:
    """Of a file, of a symbolic link itself, or of a store with all that is in it."""

    name: str
    size: int
    modified: int  # in nanoseconds
    changed: int  # the inode's time, which no program can set back
    mode: int
    inode: int
    sha256: str

    @classmethod
    def of(cls, path: Path) -> "Fingerprint":
        status = path.lstat()
        return cls(path.name, *stamp(path), system.permissions(status), status.st_ino, digest(path))

    @classmethod
    def of_folder(cls, path: Path, name: str) -> "Fingerprint":
        """Take only a folder's own mode and time."""
        status = path.stat()
        return cls(name, 0, status.st_mtime_ns, 0, system.permissions(status), 0, "")

    def renewed(self, path: Path) -> "Fingerprint":
        """Return a path's fingerprint. It is read only if its size or its times differ from these."""
        return self if stamp(path) == (self.size, self.modified, self.changed) else Fingerprint.of(path)

    def matches(self, path: Path) -> bool:
        """Read a path, and tell whether it has these contents, and kept them meanwhile."""
        before = stamp(path)[:2]
        return before[0] == self.size and digest(path) == self.sha256 and stamp(path)[:2] == before

    def check_unchanged(self, path: Path) -> None:
        now = self.renewed(path)
        if (now.modified, now.sha256) != (self.modified, self.sha256):
            raise InputError(f"{path} changed while it was being read; wait until its writer has finished")


def stamp(path: Path) -> tuple[int, int, int]:
    """Return the size, and the times of the last change to the contents and to the inode."""
    statuses = {path: path.lstat()}
    if stat.S_ISDIR(statuses[path].st_mode):
        statuses |= {path / name: status for name, status in store.walk(path)}
    size = sum(each.st_size for each in statuses.values() if not stat.S_ISDIR(each.st_mode))
    changed = max(system.change_time(*each) for each in statuses.items())
    return size, max(each.st_mtime_ns for each in statuses.values()), changed


def digest(path: Path) -> str:
    mode = path.lstat().st_mode
    if stat.S_ISREG(mode):
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    if stat.S_ISDIR(mode):
        names = (name for name, _ in store.walk(path) if not name.endswith("/"))
        text = "".join(f"{name}\0{digest((path / name).resolve())}" for name in names)
    else:
        text = os.readlink(path) if stat.S_ISLNK(mode) else ""  # noqa: PTH115  (a Path would tidy the text)
    return hashlib.sha256(b"%d:" % stat.S_IFMT(mode) + os.fsencode(text)).hexdigest()
