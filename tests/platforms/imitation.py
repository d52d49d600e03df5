"""Makes Linux refuse what Windows refuses. Only `system` keeps the POSIX calls, as it has its own on Windows.

Run as a script, it imports every module of the package without them.
"""

import builtins
import importlib
import io
import os
import pkgutil
import re
import signal
import stat
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tcompress.base.system import system

POSIX_MODULES = {"fcntl", "grp", "posix", "pty", "pwd", "resource", "termios", "tty"}
POSIX_NAMES = {
    os: "O_ACCMODE O_CLOEXEC O_DIRECTORY O_NOFOLLOW O_NONBLOCK O_SYNC chown fchmod fchown fdatasync fork "
    "geteuid getuid killpg lockf mkfifo posix_fadvise posix_fallocate pread preadv pwrite pwritev "
    "register_at_fork sched_getaffinity setsid statvfs sync sysconf",
    signal: "SIGALRM SIGCHLD SIGHUP SIGKILL SIGPIPE SIGUSR1 SIGUSR2 alarm pthread_kill pthread_sigmask setitimer",
}
POSIX_ONLY = ("tcompress.plugins.mpi", "tcompress.capi")


def imitate_windows(patch):
    for flag in ("REPLACES_OPEN_FILES", "TAKES_ANY_NAME", "SHELL_EXPANDS_PATTERNS"):
        patch.setattr(system, flag, False)
    patch.setattr(io, "text_encoding", lambda encoding, stacklevel=2: encoding or "cp1252")
    take_posix_away(patch)
    OpenFiles(patch)


def take_posix_away(patch):
    """Other libraries keep it: they have their own ways on Windows."""

    def is_ours(frame):
        name = frame.f_globals.get("__name__", "")
        return name.startswith("tcompress") and not name.startswith((system.__name__, *POSIX_ONLY))

    def guarded_import(name, globals=None, locals=None, fromlist=(), level=0, real=builtins.__import__):
        if name in POSIX_MODULES and is_ours(sys._getframe(1)):
            raise ModuleNotFoundError(f"Windows has no module {name}")
        return real(name, globals, locals, fromlist, level)

    def lookup(kept):
        def get(name):
            if name not in kept or is_ours(sys._getframe(1)):
                raise AttributeError(f"Windows has no {name}")
            return kept[name]

        return get

    patch.setattr(builtins, "__import__", guarded_import)
    for module, names in POSIX_NAMES.items():
        patch.setattr(module, "__getattr__", lookup({n: getattr(module, n) for n in names.split()}), raising=False)
        for name in names.split():
            patch.delattr(module, name)


class OpenFiles:
    """A file that is open or mapped cannot be renamed or removed, unless `system` opened it, and never replaced."""

    def __init__(self, patch):
        self._movable = set()  # each descriptor that `system` opened, with its inode
        open_file, close = system.open_file, os.close

        def note(*arguments):
            descriptor = open_file(*arguments)
            self._movable.add((descriptor, os.fstat(descriptor).st_ino))
            return descriptor

        def forget(descriptor):
            self._movable.discard((descriptor, os.fstat(descriptor).st_ino))
            close(descriptor)

        patch.setattr(system, "open_file", note)
        patch.setattr(os, "close", forget)
        for name in ("rename", "replace"):
            patch.setattr(os, name, self._moving(getattr(os, name), overwrites=name == "replace"))
        for name in ("unlink", "remove"):
            patch.setattr(os, name, self._removing(getattr(os, name)))

    def _moving(self, move, overwrites):
        def checked(source, target):
            if os.path.lexists(target) and not overwrites:
                raise FileExistsError(target)
            self._refuse_if_open(source, even_movable=Path(source).is_dir())
            self._refuse_if_open(target, even_movable=True)
            move(source, target)

        return checked

    def _removing(self, remove):
        def checked(path, *, dir_fd=None):
            self._refuse_if_open(path if dir_fd is None else f"/proc/self/fd/{dir_fd}/{path}", even_movable=False)
            remove(path, dir_fd=dir_fd)

        return checked

    def _refuse_if_open(self, path, even_movable):
        place = Path(os.fsdecode(path)).parent.resolve() / Path(os.fsdecode(path)).name
        held = set(re.findall(r" (/.*)", Path("/proc/self/maps").read_text("utf-8")))
        for link in Path("/proc/self/fd").iterdir():
            with suppress(FileNotFoundError):
                status = link.stat()
                if stat.S_ISREG(status.st_mode) and (
                    even_movable or (int(link.name), status.st_ino) not in self._movable
                ):
                    held.add(str(link.readlink()))
        if any(f"{each}/".startswith(f"{place}/") for each in held):
            raise PermissionError(f"{place} is open")


if __name__ == "__main__":
    take_posix_away(pytest.MonkeyPatch())
    for module in pkgutil.walk_packages(importlib.import_module("tcompress").__path__, "tcompress."):
        if not module.name.startswith(("tcompress.__main__", "tcompress.base.system", *POSIX_ONLY)):
            importlib.import_module(module.name)
