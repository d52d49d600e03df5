"""Listing a tree, without following its links."""

import fnmatch
import os
import posixpath
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tcompress.base.system import system
from tcompress.errors import InputError
from tcompress.files.fingerprints import stamp
from tcompress.files.trees.names import ROOT
from tcompress.files.trees.results import Kind
from tcompress.sources.formats.registry import is_source

DRAFTS = ".tcompress-*.partial"


@dataclass(frozen=True)
class TreeEntry:
    path: str
    kind: Kind  # what it would become
    size: int = 0
    inode: int = 0
    error: str = ""


def is_tree(path: Path) -> bool:
    """Tell a folder of files from a folder that is one source."""
    return path.is_dir() and not is_source(path)


def require_folder(path: Path) -> None:
    if not path.is_dir():
        raise InputError(f"{path} is not a folder" if path.exists() else f"there is no folder {path}")


def check_target_folder(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise InputError(f"a folder goes into a folder, and {path} is not one")
    require_folder(path.parent)


def walk(
    root: Path,
    without: Path | None = None,
    tops: Sequence[str] = (ROOT,),
    is_encoded: Callable[[Path], bool] = is_source,
) -> Iterator[TreeEntry]:
    """Yield each folder before what is in it, in the order of the names. The folder `without` is left out."""
    left_out = without.stat() if without and without.exists() else None
    pending = list(reversed(tops))
    while pending:
        path = pending.pop()
        try:
            status = root.stat() if path == ROOT else (root / path).lstat()
            if left_out and os.path.samestat(status, left_out):
                continue
            if fnmatch.fnmatchcase(posixpath.basename(path), DRAFTS) or system.is_junction(status):
                yield TreeEntry(path, "special")
            elif stat.S_ISLNK(status.st_mode):
                yield TreeEntry(path, "link", status.st_size)
            elif not stat.S_ISDIR(status.st_mode) and not stat.S_ISREG(status.st_mode):
                yield TreeEntry(path, "special")
            elif path != ROOT and is_encoded(root / path):
                yield TreeEntry(path, "archive", stamp(root / path)[0], status.st_ino)
            elif stat.S_ISREG(status.st_mode):
                yield TreeEntry(path, "copy", status.st_size, status.st_ino)
            else:
                names = sorted((each.name for each in (root / path).iterdir()), reverse=True)
                pending += names if path == ROOT else [f"{path}/{name}" for name in names]
                yield TreeEntry(path, "folder")
        except (OSError, InputError) as error:
            if os.path.lexists(root / path) or not isinstance(error, FileNotFoundError | InputError):
                yield TreeEntry(path, "copy", error=str(error))  # Any other has gone since its folder was listed.
