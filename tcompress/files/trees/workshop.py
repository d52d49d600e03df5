"""Where drafts are made, and how the jobs that share a tree keep off each other's files."""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tcompress.base import disk, locks
from tcompress.base.system import system
from tcompress.errors import InputError

PREFIX = "draft-"


class Busy(Exception):
    """Another job is at work on this file."""


def wait_for_lock(path: Path) -> int:
    """Open a file to append to, once no other job has it."""
    while True:
        with suppress(InputError):
            return locks.lock(path, os.O_RDWR | os.O_CREAT | os.O_APPEND)
        time.sleep(0.002)


class Workshop:
    """A folder with a lock for each file in hand, and a folder for its drafts. The system frees a dead job's locks."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextmanager
    def bench(self, path: str) -> Iterator[Path]:
        """Take a file in hand, or raise `Busy`. Yield an empty folder, which is removed afterwards."""
        key = PREFIX + hashlib.sha256(os.fsencode(path)).hexdigest()[:32]
        with self._locked(key), disk.drafts_folder(self.folder, f"{key}.") as scratch:
            yield scratch

    def sweep(self) -> None:
        """Remove what dead jobs have left."""
        for path in self.folder.glob(f"{PREFIX}*"):
            with suppress(Busy), self._locked(path.name.partition(".")[0]):
                system.remove_folder(path, ignore_errors=True)

    @contextmanager
    def _locked(self, key: str) -> Iterator[None]:
        try:
            descriptor = locks.lock(self.folder / key, os.O_RDWR | os.O_CREAT)
        except InputError:
            raise Busy from None
        try:
            yield
        finally:
            (self.folder / key).unlink(missing_ok=True)
            os.close(descriptor)
