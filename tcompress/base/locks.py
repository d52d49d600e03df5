"""One writer to a file, among all threads, processes and nodes. The system drops a dead process's locks."""

import errno
import fcntl
import hashlib
import os
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from tcompress.errors import InputError

_LONGEST_NAME = 255  # in bytes, on most file systems
_RECORD_LOCK = struct.Struct("hhqqi0q")  # Linux's struct flock: type, whence, start, length, process


def lock(path: Path, flags: int, target: Path | None = None) -> int:
    """Open and lock a file, or refuse because someone else is writing `target`, which it stands for.

    A file that is opened only for reading gets a shared lock, which keeps writers out just as well.
    """
    refusal = InputError(f"another writer has {target or path} open")
    try:
        descriptor = os.open(path, flags, 0o666)
    except FileExistsError as error:
        raise refusal from error
    try:
        if not (_take_locks(descriptor, flags & os.O_ACCMODE == os.O_RDONLY) and is_named(descriptor, path)):
            raise refusal
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def is_named(descriptor: int, path: Path) -> bool:
    """Tell whether a path still leads to an open file."""
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), path.stat())
    return False


class Claim:
    """The right to give a file the name `target`. It is a locked, empty file with a hidden name, to write to."""

    def __init__(self, target: Path) -> None:
        self.path, self._target = _hidden_path(target), target
        # The file may be a dead writer's or, where there are no locks, a live one's: so it is never reused.
        earlier = lock(self.path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, target)
        try:
            self.path.unlink(missing_ok=True)
            self.descriptor = lock(self.path, os.O_RDWR | os.O_CREAT | os.O_EXCL, target)
        finally:
            os.close(earlier)

    def publish(self) -> None:
        if not is_named(self.descriptor, self.path):
            raise InputError(f"another writer has taken over {self._target}, or {self.path} was removed")
        self.path.replace(self._target)

    def withdraw(self) -> None:
        if is_named(self.descriptor, self.path):
            self.path.unlink(missing_ok=True)


def check_no_writer(target: Path) -> None:
    """Refuse a file that someone is writing, whether or not it has its name yet."""
    for path in (target, _hidden_path(target)):
        with suppress(FileNotFoundError):
            os.close(lock(path, os.O_RDONLY, target))


@contextmanager
def without_writers(target: Path) -> Iterator[None]:
    """Keep every writer from a file and from its name, so that it can be replaced."""
    with ExitStack() as stack:
        claim = Claim(target)
        stack.callback(os.close, claim.descriptor)
        stack.callback(claim.withdraw)
        with suppress(FileNotFoundError):
            stack.callback(os.close, lock(target, os.O_RDONLY))
        yield


def _hidden_path(target: Path) -> Path:
    name = f".{target.name}.partial"
    if len(os.fsencode(name)) > _LONGEST_NAME:
        name = f".{hashlib.sha256(os.fsencode(name)).hexdigest()}.partial"
    return target.with_name(name)


def _take_locks(descriptor: int, shared: bool) -> bool:
    """Take a `flock`, which all versions of tcompress heed, and a record lock, which spans nodes also on GPFS."""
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
