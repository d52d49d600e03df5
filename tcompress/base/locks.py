"""One writer to a file, among all threads, processes and nodes. The system drops a dead process's locks."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tcompress.base.system import system
from tcompress.errors import InputError

_LONGEST_NAME = 255  # in bytes, on most file systems


def lock(path: Path, flags: int, target: Path | None = None, follow_links: bool = True) -> int:
    """Open and lock a file, or refuse because someone else is writing `target`, which it stands for.

    A file that is opened only for reading gets a shared lock, which keeps writers out just as well.
    """
    refusal = InputError(f"another writer has {target or path} open")
    try:
        descriptor = system.open_file(path, flags, follow_links)
    except FileExistsError as error:
        raise refusal from error
    try:
        if not (system.take_lock(descriptor, shared=not flags & os.O_RDWR) and is_named(descriptor, path)):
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
        earlier = lock(self.path, os.O_RDWR | os.O_CREAT, target, follow_links=False)
        try:
            self.path.unlink(missing_ok=True)
        finally:
            os.close(earlier)  # on Windows, the name may be free only now
        self.descriptor = lock(self.path, os.O_RDWR | os.O_CREAT | os.O_EXCL, target)

    def publish(self) -> None:
        if not is_named(self.descriptor, self.path):
            raise InputError(f"another writer has taken over {self._target}, or {self.path} was removed")
        system.replace(self.path, self._target)

    def withdraw(self) -> None:
        if is_named(self.descriptor, self.path):
            self.path.unlink(missing_ok=True)


def check_no_writer(target: Path) -> None:
    """Refuse a file that someone is writing, whether or not it has its name yet."""
    with suppress(FileNotFoundError):
        os.close(lock(target, os.O_RDONLY))
    check_unclaimed(target)


def check_unclaimed(target: Path) -> None:
    """Refuse a name that someone is about to give to another file."""
    with suppress(FileNotFoundError):
        os.close(lock(_hidden_path(target), os.O_RDONLY, target))


@contextmanager
def claimed(target: Path) -> Iterator[None]:
    """Keep new writers from a name."""
    claim = Claim(target)
    try:
        yield
    finally:
        try:
            claim.withdraw()
        finally:
            os.close(claim.descriptor)


@contextmanager
def without_writers(target: Path) -> Iterator[None]:
    """Keep every writer from a file and from its name, so that it can be replaced."""
    with claimed(target), ExitStack() as held:
        with suppress(FileNotFoundError):
            held.callback(os.close, lock(target, os.O_RDONLY))
        if not system.REPLACES_OPEN_FILES:  # our own lock would be in the way, and so will any writer be
            held.close()
        yield


def _hidden_path(target: Path) -> Path:
    name = f".{target.name}.partial"
    if len(os.fsencode(name)) > _LONGEST_NAME:
        name = f".{hashlib.sha256(os.fsencode(name)).hexdigest()}.partial"
    return target.with_name(name)
