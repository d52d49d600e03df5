"""The parts of Windows' own interface that Python does not offer, under their own names."""

import ctypes
import os
import sys
from collections.abc import Iterator
from ctypes import POINTER, c_int64, c_uint32, c_void_p
from ctypes.wintypes import BOOL, HANDLE, LPCSTR, LPCWSTR
from itertools import count
from pathlib import Path
from typing import Any

assert sys.platform == "win32"  # type checkers then skip this module elsewhere

GENERIC_READ, GENERIC_WRITE, FILE_READ_ATTRIBUTES, FILE_WRITE_ATTRIBUTES = 1 << 31, 1 << 30, 0x80, 0x100
CREATE_NEW, OPEN_EXISTING, OPEN_ALWAYS = 1, 3, 4
FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT = 0x0200_0000, 0x0020_0000
LOCKFILE_FAIL_IMMEDIATELY, LOCKFILE_EXCLUSIVE_LOCK = 1, 2
ERROR_LOCK_VIOLATION = 33
FILE_BASIC_INFO = 0
TICK_NANOSECONDS, UNIX_EPOCH = 100, 116_444_736_000_000_000  # times count ticks since 1601

_SHARE_READ_WRITE_DELETE = 7
_LONGEST_PATH = 1 << 15
_INVALID_HANDLE = HANDLE(-1).value
_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)


class Overlapped(ctypes.Structure):
    _fields_ = (("internal", c_void_p * 2), ("offset", c_int64), ("event", HANDLE))


class BasicInfo(ctypes.Structure):
    _fields_ = (*((name, c_int64) for name in ("created", "read", "written", "changed")), ("attributes", c_uint32))


def _function(name: str, result: Any, *arguments: Any) -> Any:
    """Declare a function. One that returns a BOOL raises OSError when it fails."""

    def check(succeeded: int, *_: object) -> int:
        if not succeeded:
            raise ctypes.WinError(ctypes.get_last_error())
        return succeeded

    function: Any = _kernel32[name]
    function.restype, function.argtypes = result, arguments
    if result is BOOL:
        function.errcheck = check
    return function


CloseHandle = _function("CloseHandle", BOOL, HANDLE)
CreateFileW = _function("CreateFileW", HANDLE, LPCWSTR, c_uint32, c_uint32, c_void_p, c_uint32, c_uint32, HANDLE)
FlushFileBuffers = _function("FlushFileBuffers", BOOL, HANDLE)
GetFileInformationByHandleEx = _function(
    "GetFileInformationByHandleEx", BOOL, HANDLE, ctypes.c_int, POINTER(BasicInfo), c_uint32
)
GetModuleHandleW = _function("GetModuleHandleW", HANDLE, LPCWSTR)
GetProcAddress = _function("GetProcAddress", c_void_p, HANDLE, LPCSTR)
GetShortPathNameW = _function("GetShortPathNameW", c_uint32, LPCWSTR, c_void_p, c_uint32)
LockFileEx = _function("LockFileEx", BOOL, HANDLE, *[c_uint32] * 4, POINTER(Overlapped))
ReadFile = _function("ReadFile", BOOL, HANDLE, c_void_p, c_uint32, POINTER(c_uint32), POINTER(Overlapped))
SetFileTime = _function("SetFileTime", BOOL, HANDLE, *[POINTER(c_int64)] * 3)
WriteFile = _function("WriteFile", BOOL, HANDLE, c_void_p, c_uint32, POINTER(c_uint32), POINTER(Overlapped))


def create_file(path: Path, access: int, creation: int, options: int) -> int:
    """Return a handle that leaves others free to read, write, rename and remove the file."""
    if "\0" in os.fspath(path):
        raise ValueError("embedded null character")
    handle = CreateFileW(os.fspath(path), access, _SHARE_READ_WRITE_DELETE, None, creation, options, None)
    if handle == _INVALID_HANDLE:
        code = ctypes.get_last_error()
        raise OSError(0, ctypes.FormatError(code), os.fspath(path), code)
    return handle


def short_path(path: Path) -> Path:
    """Return a path with the 8.3 names of its parts, where the drive keeps such names."""
    short = ctypes.create_unicode_buffer(_LONGEST_PATH)
    return Path(short.value) if GetShortPathNameW(os.fspath(path), short, len(short)) else path


def imported_libraries(module: int) -> Iterator[str]:
    """Yield the names in the import table of a loaded 64-bit DLL, by the offsets of the PE format."""
    header_pointer, table_pointer, entry_bytes, name_pointer = 0x3C, 0x90, 20, 12

    def word(offset: int) -> int:
        return c_uint32.from_address(module + offset).value

    if table := word(word(header_pointer) + table_pointer):
        for entry in count(table, entry_bytes):
            if not (name := word(entry + name_pointer)):
                return
            yield os.fsdecode(ctypes.string_at(module + name))
