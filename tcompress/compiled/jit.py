"""How kernels are compiled: lazily, once, without the GIL, and without fast-math."""

import hashlib
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from tcompress.base.private import NUMBA_UNCOUNTED, cache_kernel, pickle_kernel, unpickle_kernel

_PACKAGE = Path(__file__).parents[1]
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, **NUMBA_UNCOUNTED}
# `from tcompress.a.b import c, d`, at the start of a line; c and d may be modules too.
_IMPORT = re.compile(rb"^from tcompress\.([\w.]+) import (\([^)]*|.*)", re.MULTILINE)
_notices: dict[Callable[..., Any], str] = {}  # what to say when each kernel compiles


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, and keep the machine code on disk. It may make no array.

    References to arrays are not counted: that takes locked instructions, which can cost more than a kernel's work.
    """
    # numba's cache notices changes only to a kernel's own file, but files it under its qualified name.
    checked = "_checked" if numba.config.BOUNDSCHECK else ""  # type: ignore[attr-defined]
    function.__qualname__ += f"_{_stamp(Path(function.__code__.co_filename))}{checked}"
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    try:
        cache_kernel(compiled, function, _CheckedFiles, _say_unsaved)
        _notices[function] = "that takes some seconds, and happens once for each kind of job"
    except RuntimeError:  # neither the installation nor the user's cache folder can be written to
        _notices[function] = "set NUMBA_CACHE_DIR to a writable folder to do that only once"
    return compiled


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, as a part of each caller."""
    return subroutine(function, forceinline=True)


def subroutine(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a function that only kernels call, and that is too long to be copied into each of them."""
    options |= {**_OPTIONS, "no_cpython_wrapper": True}
    return numba.njit(**options)(function)


def _say_unsaved(error: OSError) -> None:
    """The cache only saves time, so the job goes on without it."""
    _say(f"cannot keep compiled kernels ({error.strerror}); set NUMBA_CACHE_DIR to a writable folder with room")


class _CheckedFiles:
    """numba's index and data files, with checksums: damaged machine code would crash, or give wrong values."""

    def __init__(self, files: Any) -> None:
        self._files, self.flush = files, files.flush

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # unpickling garbage may raise anything
            checksum, pickled = self._files.load(key)
            if zlib.crc32(pickled) == checksum:
                # An index that was written anew, or by two processes, may point to another signature's code.
                stored_key, kernel = unpickle_kernel(pickled)
                return kernel if stored_key == key else None
        return None

    def save(self, key: Any, kernel: Any) -> None:
        pickled = pickle_kernel((key, kernel))
        checked = zlib.crc32(pickled), pickled
        try:
            self._files.save(key, checked)
        except Exception:  # saving reads the index first, which may be spoilt
            self._files.flush()
            self._files.save(key, checked)


class _OnCompiling(event.Listener):
    """When one of our kernels is not in the cache, explains the wait and clears out its older versions."""

    def on_start(self, compilation: event.Event) -> None:
        dispatcher = compilation.data["dispatcher"]
        if notice := _notices.get(dispatcher.py_func):
            _say(f"compiling for this machine; {notice}")
            if folder := dispatcher.stats.cache_path:
                _remove_outdated(Path(folder), dispatcher.py_func)

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _OnCompiling())


def _remove_outdated(folder: Path, function: Callable[..., Any]) -> None:
    """Delete a kernel's files with other stamps, which numba would keep for good."""
    path = Path(function.__code__.co_filename)
    stamp = _stamp(path)
    name = function.__qualname__.partition(stamp)[0].replace("<locals>", "locals")
    for file in folder.glob(f"{path.stem}.{name}{'[0-9a-f]' * len(stamp)}*.nb[ic]"):
        if stamp not in file.name:
            with suppress(OSError):  # another process came first, or the file is another user's
                file.unlink()


@cache
def _say(message: str) -> None:
    print(f"tcompress: {message}", file=sys.stderr, flush=True)


@cache
def _stamp(path: Path) -> str:
    """Return a hash of a module, and of every module of this package that it reaches by imports."""
    reached, seen = [path], {path}
    for each in reached:
        reached += [other for other in _source(each)[1] if other not in seen]
        seen.update(_source(each)[1])
    return hashlib.sha256(b"".join(_source(each)[0] for each in reached)).hexdigest()[:16]


@cache
def _source(path: Path) -> tuple[bytes, list[Path]]:
    """Return a module's text, and the files of this package that it imports."""
    text, files = path.read_bytes(), []
    for module, names in _IMPORT.findall(text):
        place = _PACKAGE.joinpath(*module.decode().split("."))
        files += [place.with_suffix(".py"), *(place / f"{name}.py" for name in re.findall(r"\w+", names.decode()))]
    return text, [file for file in dict.fromkeys(files) if file.is_file()]
