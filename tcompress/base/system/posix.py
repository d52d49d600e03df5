"""Files, locks and processes on Linux, macOS and the BSDs."""

import errno
import fcntl
import os
import resource
import shlex
import shutil
import stat
import struct
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

assert sys.platform != "win32"  # type checkers then skip this module there

C_LIBRARY: str | None = None  # as `dlopen` names the library that has `malloc`
DRAFTS_MODE = 0o700  # of a folder in which outputs are made
REPLACES_OPEN_FILES = True
TAKES_ANY_NAME = True  # but for one with a slash or a zero byte
SHELL_EXPANDS_PATTERNS = True

_RECORD_LOCK = struct.Struct("hhqqi0q")  # Linux's struct flock: type, whence, start, length, process


def open_file(path: Path, flags: int, follow_links: bool = True) -> int:
    """Like `os.open`, for bytes. The file can be renamed or removed while it is open."""
    return os.open(path, flags if follow_links else flags | os.O_NOFOLLOW, 0o666)


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    """Read up to `size` bytes, whatever other threads do with the descriptor."""
    return os.pread(descriptor, size, offset)


def write_at(descriptor: int, data: memoryview, offset: int) -> int:
    """Write some of the bytes, and return how many."""
    return os.pwrite(descriptor, data, offset)


def take_lock(descriptor: int, shared: bool) -> bool:
    """Lock a file until it is closed, and tell whether nobody's lock was in the way. Readers are not hindered.

    This takes a `flock`, which all versions of tcompress heed, and a record lock, which spans nodes also on GPFS.
    """
    if not _is_granted(lambda: fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)):
        return False
    if sys.platform != "linux":  # on macOS and the BSDs a flock is a record lock already
        return True
    # Unlike a classic record lock, this kind excludes other threads, and outlasts the closing of a reader.
    whole_file = _RECORD_LOCK.pack(fcntl.F_RDLCK if shared else fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
    take_record_lock = partial(fcntl.fcntl, descriptor, fcntl.F_OFD_SETLK, whole_file)
    if _is_granted(take_record_lock):
        return True
    # SMB makes a record lock of a flock, so our own may be what is in the way.
    _is_granted(lambda: fcntl.flock(descriptor, fcntl.LOCK_UN))
    return _is_granted(take_record_lock)


def _is_granted(take: Callable[[], object]) -> bool:
    try:
        take()
    except OSError as error:
        # Any other error means that the file system has no such locks: each says so in its own way.
        return error.errno not in (errno.EAGAIN, errno.EACCES)
    return True


def sync_descriptor(descriptor: int) -> None:
    """Wait until an open file's bytes are on the disk."""
    if hasattr(fcntl, "F_FULLFSYNC"):  # on macOS, fsync leaves the bytes in the drive's own cache
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):  # as network drives answer
                raise
    os.fsync(descriptor)


def sync_path(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_descriptor(descriptor)
    finally:
        os.close(descriptor)


def replace(draft: Path, target: Path) -> None:
    """Rename in one step, also over a read-only file."""
    draft.replace(target)


def remove_file(path: Path) -> None:
    """Delete a file or a link, also a read-only one."""
    path.unlink()


def remove_folder(path: Path, ignore_errors: bool = False) -> None:
    """Delete a folder and all in it, also read-only files."""
    shutil.rmtree(path, ignore_errors)


def permissions(status: os.stat_result) -> int:
    """Return the permission bits that a copy of a file should get, on any system."""
    return stat.S_IMODE(status.st_mode)


def change_time(path: Path, status: os.stat_result) -> int:
    """Return when a file or its metadata last changed, in nanoseconds. Unlike `st_mtime`, copying does not keep it."""
    return status.st_ctime_ns


def set_time(path: Path, modified: int) -> None:
    """Set the time of a file, a folder, or a link itself, in nanoseconds."""
    os.utime(path, ns=(modified, modified), follow_symlinks=False)


def is_junction(status: os.stat_result) -> bool:
    """Tell whether what `lstat` calls a folder is a link to one."""
    return False


def most_open_files() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def at_fork(**hooks: Callable[[], object]) -> None:
    """Like `os.register_at_fork`."""
    os.register_at_fork(**hooks)


def library_with(symbol: str, extension: str) -> str:
    """Return what to load to find a symbol in the libraries that an imported extension module is linked with."""
    return extension


def c_path(path: Path) -> bytes:
    """Return an absolute path as C's `fopen` takes it."""
    return os.fsencode(path)


def command_line(words: list[str]) -> str:
    """Quote a command for the user's shell."""
    return shlex.join(words)
