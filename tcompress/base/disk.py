"""What every writer of a file asks of the file system: that it harms nothing, and that its work lasts."""

import errno
import fcntl
import os
from pathlib import Path

from tcompress.errors import InputError


def check_target(path: Path, overwrite: bool, remedy: str) -> None:
    """Refuse an output that has no folder, or would destroy something. `remedy` says how to allow that."""
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it exists, and is not a regular file")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; {remedy}")


def sync_descriptor(descriptor: int) -> None:
    """Like `sync`, for a file that is open."""
    if hasattr(fcntl, "F_FULLFSYNC"):  # on macOS, fsync leaves the bytes in the drive's own cache
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):  # as network drives answer
                raise
    os.fsync(descriptor)


def sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk: the user may delete the original next."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            sync_descriptor(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # A folder may be writable but not readable, and some network file systems cannot sync one.
        if not (path.is_dir() and error.errno in (errno.EACCES, errno.EINVAL)):
            raise
