"""Files, locks and processes on Windows. `posix` says what each name means."""

import ctypes
import errno
import msvcrt
import os
import re
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

from tcompress.base.system import win32

assert sys.platform == "win32"  # type checkers then skip this module elsewhere

C_LIBRARY: str | None = "ucrtbase"
# For the mode 0o700 Python sets a list of users, which the folder's files inherit and keep when they leave it.
DRAFTS_MODE = 0o777
REPLACES_OPEN_FILES = False
TAKES_ANY_NAME = False
SHELL_EXPANDS_PATTERNS = False

# A lock keeps readers from its bytes, so ours is on a byte that no file reaches. HDF5's lock covers that one too.
_LOCKED_BYTE = 1 << 62
_CREATIONS = {0: win32.OPEN_EXISTING, os.O_CREAT: win32.OPEN_ALWAYS, os.O_CREAT | os.O_EXCL: win32.CREATE_NEW}
_MOST_BYTES_A_CALL = 1 << 30
# The seconds to wait before each further try, since virus scanners and indexers open every new file for a moment.
_RETRY_PAUSES = (0.01, 0.04, 0.15, 0.6)

Result = TypeVar("Result")


def open_file(path: Path, flags: int, follow_links: bool = True) -> int:
    """`os.open` would keep everyone, this process too, from renaming or removing the file."""
    access = win32.GENERIC_READ | (win32.GENERIC_WRITE if flags & os.O_RDWR else 0)
    creation = _CREATIONS[flags & (os.O_CREAT | os.O_EXCL)]
    options = 0 if follow_links else win32.FILE_FLAG_OPEN_REPARSE_POINT

    def attempt() -> int:
        return win32.create_file(path, access, creation, options)

    # A removed file may keep its name, and refuse to be opened, until its last user has closed it.
    handle = _patiently(attempt) if flags & os.O_RDWR else attempt()
    return msvcrt.open_osfhandle(handle, flags & os.O_APPEND | os.O_NOINHERIT)


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    size = min(size, _MOST_BYTES_A_CALL, os.fstat(descriptor).st_size - offset)
    if size <= 0:
        return b""
    buffer, count = ctypes.create_string_buffer(size), ctypes.c_uint32()
    win32.ReadFile(msvcrt.get_osfhandle(descriptor), buffer, size, count, win32.Overlapped(offset=offset))
    return ctypes.string_at(buffer, count.value)


def write_at(descriptor: int, data: memoryview, offset: int) -> int:
    part, count = bytes(data[:_MOST_BYTES_A_CALL]), ctypes.c_uint32()
    win32.WriteFile(msvcrt.get_osfhandle(descriptor), part, len(part), count, win32.Overlapped(offset=offset))
    return count.value


def take_lock(descriptor: int, shared: bool) -> bool:
    flags = win32.LOCKFILE_FAIL_IMMEDIATELY | (0 if shared else win32.LOCKFILE_EXCLUSIVE_LOCK)
    try:
        win32.LockFileEx(msvcrt.get_osfhandle(descriptor), flags, 0, 1, 0, win32.Overlapped(offset=_LOCKED_BYTE))
    except OSError as error:
        return error.winerror != win32.ERROR_LOCK_VIOLATION  # any other means that the file system has no locks
    return True


def sync_descriptor(descriptor: int) -> None:
    os.fsync(descriptor)


def sync_path(path: Path) -> None:
    """Only a handle that may write can flush."""
    real = path.resolve()
    with _writable(real), _handle(real, win32.GENERIC_WRITE) as handle:
        win32.FlushFileBuffers(handle)


def replace(draft: Path, target: Path) -> None:
    try:
        with _writable(target):
            _patiently(lambda: draft.replace(target))
    except PermissionError as error:
        cause = "close it in any program that has it open, and check that you may change it"
        raise PermissionError(f"cannot replace {target}: {cause}") from error


def remove_file(path: Path) -> None:
    with _writable(path):
        _patiently(path.unlink)


def remove_folder(path: Path, ignore_errors: bool = False) -> None:
    def try_again(function: Any, name: str, failure: Any) -> None:
        with suppress(OSError) if ignore_errors else nullcontext():
            if function not in (os.unlink, os.rmdir):
                raise failure[1]
            with _writable(Path(name)):
                _patiently(lambda: function(name))

    shutil.rmtree(path, onerror=try_again)


def permissions(status: os.stat_result) -> int:
    """Python's bits tell only whether a file is read-only. On POSIX they would let every user write to it."""
    return stat.S_IMODE(status.st_mode) & ~(stat.S_IWGRP | stat.S_IWOTH)


def change_time(path: Path, status: os.stat_result) -> int:
    """`st_ctime` is the time of creation here."""
    times = win32.BasicInfo()
    with _handle(path, win32.FILE_READ_ATTRIBUTES) as handle:
        win32.GetFileInformationByHandleEx(handle, win32.FILE_BASIC_INFO, times, ctypes.sizeof(times))
    return (times.changed - win32.UNIX_EPOCH) * win32.TICK_NANOSECONDS


def set_time(path: Path, modified: int) -> None:
    """`os.utime` would follow a link."""
    ticks = ctypes.c_int64(modified // win32.TICK_NANOSECONDS + win32.UNIX_EPOCH)
    with _handle(path, win32.FILE_WRITE_ATTRIBUTES) as handle:
        win32.SetFileTime(handle, None, ticks, ticks)


def is_junction(status: os.stat_result) -> bool:
    return status.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT


def most_open_files() -> int:
    """The C library's limit of streams. It allows more descriptors."""
    return 512


def at_fork(**hooks: Callable[[], object]) -> None:
    """Processes do not fork, and inherit no files."""


def library_with(symbol: str, extension: str) -> str:
    """A DLL does not lead to the symbols of those that it imports, and wheels give theirs names of their own."""
    names = [extension]
    for name in names:
        if module := win32.GetModuleHandleW(name):
            if win32.GetProcAddress(module, symbol.encode()):
                return name
            names += [each for each in win32.imported_libraries(module) if each not in names]
    raise OSError(f"no library of {extension} has {symbol}")


def c_path(path: Path) -> bytes:
    """C takes only the letters of the system's code page. A file with others may also have a short name in ASCII."""
    with suppress(UnicodeEncodeError):
        return str(path).encode("mbcs")
    with suppress(UnicodeEncodeError):
        short = win32.short_path(path) if path.exists() else win32.short_path(path.parent) / path.name
        return str(short).encode("mbcs")
    raise OSError(errno.EILSEQ, "the path has letters that this system's code page lacks; rename it", str(path))


def command_line(words: list[str]) -> str:
    """Double quotes serve both cmd and PowerShell. Between them, backslashes double only before another quote."""

    def quoted(word: str) -> str:
        return '"' + re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", word) + '"'

    return " ".join(word if re.fullmatch(r"[\w+=:./\\-]+", word) else quoted(word) for word in words)


@contextmanager
def _handle(path: Path, access: int) -> Iterator[int]:
    """Open a file, a folder, or a link itself."""
    options = win32.FILE_FLAG_BACKUP_SEMANTICS | win32.FILE_FLAG_OPEN_REPARSE_POINT
    handle = win32.create_file(path, access, win32.OPEN_EXISTING, options)
    try:
        yield handle
    finally:
        win32.CloseHandle(handle)


@contextmanager
def _writable(path: Path) -> Iterator[None]:
    """Lift a file's read-only mark for a while. A file that takes its place is left alone."""
    before = path.lstat() if os.path.lexists(path) else None
    if before is None or not before.st_file_attributes & stat.FILE_ATTRIBUTE_READONLY:
        yield
        return
    path.chmod(stat.S_IWRITE)
    try:
        yield
    finally:
        if os.path.lexists(path) and os.path.samestat(before, path.lstat()):
            path.chmod(stat.S_IREAD)


def _patiently(action: Callable[[], Result]) -> Result:
    for pause in _RETRY_PAUSES:
        with suppress(PermissionError):
            return action()
        time.sleep(pause)
    return action()
