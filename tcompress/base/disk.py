"""What every writer of a file asks of the file system: that it harms nothing, and that its work lasts."""

import errno
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tcompress.base.names import local_name
from tcompress.base.system import system
from tcompress.errors import InputError


def check_target(path: Path, overwrite: bool, remedy: str) -> None:
    """Refuse an output that has no folder, or would destroy something. `remedy` says how to allow that."""
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if (allowed := local_name(path.name)) != path.name:  # with a colon, it would be hidden inside another file
        raise InputError(f"cannot write {path}: this system allows no such name; {allowed} would do")
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it exists, and is not a regular file")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; {remedy}")


def sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk: the user may delete the original next."""
    try:
        system.sync_path(path)
    except OSError as error:
        # A folder may be writable but not readable, and some network file systems cannot sync one.
        if not (path.is_dir() and error.errno in (errno.EACCES, errno.EINVAL)):
            raise


@contextmanager
def drafts_folder(parent: Path, prefix: str = ".tcompress-", suffix: str = "") -> Iterator[Path]:
    """Yield a new folder for files that are to move out of it. Whatever is left is removed with it."""
    folder = parent / f"{prefix}{secrets.token_hex(4)}{suffix}"
    try:
        folder.mkdir(system.DRAFTS_MODE)
    except OSError as error:
        raise InputError(f"cannot write in {parent}: {error.strerror}") from error
    try:
        yield folder
    finally:
        system.remove_folder(folder, ignore_errors=True)
