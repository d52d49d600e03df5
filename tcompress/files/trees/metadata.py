"""Modes, times and hard links."""

import shutil
import stat
from pathlib import Path

from tcompress.base import disk
from tcompress.base.system import system
from tcompress.errors import InputError
from tcompress.files.fingerprints import Fingerprint
from tcompress.sources.formats.zarr import store


def set_mode_and_time(path: Path, source: Fingerprint) -> None:
    """A file belongs to whoever writes it here, so it gets no bit that would run it with its owner's rights."""
    if not path.is_symlink():
        path.chmod(source.mode if path.is_dir() else source.mode & ~(stat.S_ISUID | stat.S_ISGID))
    system.set_time(path, source.modified)


def link_or_copy(existing: Path, new: Path) -> None:
    try:
        new.hardlink_to(existing)
    except OSError:  # Not every file system has hard links.
        copy(existing, new)


def copy(existing: Path, new: Path) -> None:
    """Copy a file, a link as the link that it is, or a folder that is one source."""
    if existing.is_dir() and not existing.is_symlink():
        shutil.copytree(existing, new)
    else:
        shutil.copyfile(existing, new, follow_symlinks=False)


def put(draft: Path, target: Path) -> None:
    """Give a draft its name, in the place of a file or a store, but of no other folder."""
    if store.is_store(target) and not target.is_symlink():
        store.publish(draft, target)
    else:
        system.replace(draft, target)


def sync_all(path: Path) -> None:
    for part in (path, *(path.rglob("*") if path.is_dir() and not path.is_symlink() else ())):
        if not part.is_symlink():
            disk.sync(part)


def make_folder(path: Path, mode: int = 0o777) -> None:
    """Make a folder if need be. Nothing is ever written through a link, which could lead out of the tree."""
    if path.is_symlink() or (path.exists() and (not path.is_dir() or system.is_junction(path.lstat()))):
        raise InputError(f"{path} is in the way of a folder")
    path.mkdir(mode | stat.S_IRWXU, exist_ok=True)
