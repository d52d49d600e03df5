"""How kernels are compiled: lazily, once, without the GIL, and without fast-math."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache

_PACKAGE = Path(__file__).parents[1]
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Counting references to arrays takes locked instructions, which can cost more than a kernel's work.
_UNCOUNTED: dict[str, Any] = {"_nrt": False}
# `from tcompress.a.b import c, d`, at the start of a line; c and d may be modules too.
_IMPORT = re.compile(rb"^from tcompress\.([\w.]+) import (\([^)]*|.*)", re.MULTILINE)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, and keep the machine code on disk. It may make no array."""
    return allocating_kernel(function, **_UNCOUNTED)


def allocating_kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Like `kernel`, for a function that makes arrays of its own."""
    compiled: Any = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    try:
        compiled._cache = _DiskCache(function)
    except RuntimeError:  # neither the installation nor the user's cache folder can be written to
        compiled._cache = _NoCache()
    return compiled


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, as a part of each caller."""
    options: dict[str, Any] = {**_OPTIONS, **_UNCOUNTED, "no_cpython_wrapper": True, "forceinline": True}
    return numba.njit(**options)(function)


class _DiskCache(FunctionCache):
    """numba's cache watches only a kernel's own file; this one also watches whatever that imports."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _stamp(Path(function.__code__.co_filename))

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return *super()._index_key(signature, codegen), numba.config.BOUNDSCHECK  # type: ignore[attr-defined]

    def load_overload(self, signature: Any, context: Any) -> Any:
        loaded = super().load_overload(signature, context)
        if loaded is None:
            _say("compiling for this machine; that takes some seconds, and happens once")
        return loaded


class _NoCache(NullCache):
    def load_overload(self, signature: Any, context: Any) -> None:
        _say("compiling for this machine; set NUMBA_CACHE_DIR to a writable folder to do that only once")


@cache
def _say(message: str) -> None:
    print(f"tcompress: {message}", file=sys.stderr, flush=True)


@cache
def _stamp(path: Path) -> bytes:
    """Return a hash of a module, and of every module of this package that it reaches by imports."""
    reached = [path]
    for each in reached:
        reached += [other for other in _source(each)[1] if other not in reached]
    return hashlib.sha256(b"".join(_source(each)[0] for each in reached)).digest()


@cache
def _source(path: Path) -> tuple[bytes, list[Path]]:
    """Return a module's text, and the files of this package that it imports."""
    text, files = path.read_bytes(), []
    for module, names in _IMPORT.findall(text):
        place = _PACKAGE.joinpath(*module.decode().split("."))
        files += [place.with_suffix(".py"), *(place / f"{name}.py" for name in re.findall(r"\w+", names.decode()))]
    return text, [file for file in files if file.is_file()]
