"""Byte ranges of a path, a URL or a file object, for any number of threads."""

import os
import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import IO, Any, Protocol, TypeVar

from tcompress.base.system import system
from tcompress.errors import Error, InputError
from tcompress.extras import needs

Location = str | os.PathLike[str] | IO[bytes]
Answer = TypeVar("Answer")
# The seconds to wait before each further try of a request.
RETRY_PAUSES = (0.1, 0.4, 1.5, 4.0)


class Ranges(Protocol):
    def size(self) -> int: ...

    def read(self, offset: int, size: int) -> bytes:
        """Return a range of bytes, or as much of it as the file has."""

    def close(self) -> None: ...


def is_url(location: Any) -> bool:
    return isinstance(location, str) and "://" in location


def local_path(path: str | os.PathLike[str]) -> Path:
    """Return an absolute path. A name such as `~draft.tcz` is no user's home, and stays as it is."""
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111


def anchored(location: Location) -> Location:
    """Return a location that means the same in any working folder."""
    is_path = isinstance(location, str | os.PathLike) and not is_url(location)
    return local_path(location) if is_path else location  # type: ignore[arg-type]


def open_ranges(location: Location, storage_options: dict[str, Any] | None) -> Ranges:
    if is_url(location):
        return _open_url(str(location), storage_options or {})
    if isinstance(location := anchored(location), Path):
        return _LocalFile(location)
    if hasattr(location, "seek") and hasattr(location, "read") and isinstance(location.read(0), bytes):
        return _FileObject(location)
    raise InputError(f"expected a path, a URL or a binary file, not a {type(location).__name__}")


def _open_url(url: str, options: dict[str, Any]) -> Ranges:
    with needs("remote"):
        import fsspec
    try:
        filesystem, path = fsspec.url_to_fs(url, **options)
    except ValueError as error:
        raise InputError(f"cannot open {url}: {error}") from error
    # Only those that are asynchronous inside fetch a range without opening the file anew.
    if filesystem.async_impl:
        return _Retrying(_RemoteObject(filesystem, path), url)
    return _Retrying(_FileObject(filesystem.open(path, "rb"), filesystem), url)


def _in_full(read_some: Callable[[int, int], bytes], offset: int, size: int) -> bytes:
    """One read may give less than was asked for: on Linux, never more than 2 GiB."""
    parts = []
    while size and (part := read_some(offset, size)):
        parts.append(part)
        offset, size = offset + len(part), size - len(part)
    return b"".join(parts)


class _LocalFile:
    """Forked processes share a file's position, so none is used."""

    def __init__(self, path: Path) -> None:
        self._file = open(path, "rb", buffering=0, opener=lambda *_: system.open_file(path, os.O_RDONLY))  # noqa: SIM115

    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def read(self, offset: int, size: int) -> bytes:
        return _in_full(lambda at, count: system.read_at(self._file.fileno(), count, at), offset, size)

    def close(self) -> None:
        self._file.close()


class _FileObject:
    """The caller's own file stays open. An archive's filesystem must be held, or it closes its files."""

    def __init__(self, file: Any, filesystem: Any = None) -> None:
        self._file, self._filesystem, self._lock = file, filesystem, threading.Lock()

    def size(self) -> int:
        with self._lock:
            self._file.seek(0, os.SEEK_END)
            return self._file.tell()

    def read(self, offset: int, size: int) -> bytes:
        return _in_full(self._read_some, offset, size)

    def _read_some(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)

    def close(self) -> None:
        if self._filesystem is not None:
            self._file.close()


class _RemoteObject:
    def __init__(self, filesystem: Any, path: str) -> None:
        self._filesystem, self._path = filesystem, path

    def size(self) -> int:
        self._filesystem.invalidate_cache(self._path)  # an earlier listing may be of a shorter file
        if (size := self._filesystem.size(self._path)) is None:
            raise InputError(f"the server of {self._path} does not tell its size: download the file")
        return size

    def read(self, offset: int, size: int) -> bytes:
        # By keyword, since s3fs takes a version in the second place.
        data = self._filesystem.cat_file(self._path, start=offset, end=offset + size)
        if len(data) > size:
            raise InputError(f"the server of {self._path} gives no byte ranges: download the file")
        return data

    def close(self) -> None:
        pass


class _Retrying:
    """Asks again when a request fails or comes back short, so that a poor network is never taken for damage."""

    def __init__(self, ranges: Ranges, url: str) -> None:
        self._ranges, self._url = ranges, url

    def size(self) -> int:
        return self._retried(self._ranges.size)

    def read(self, offset: int, size: int) -> bytes:
        return self._retried(lambda: self._read_once(offset, size))

    def _read_once(self, offset: int, size: int) -> bytes:
        try:
            data = self._ranges.read(offset, size)
        except Exception:
            if offset >= self._ranges.size():  # servers refuse a range that starts past the end
                return b""
            raise
        if len(data) < size and offset + len(data) < self._ranges.size():
            raise OSError(f"the server sent {len(data)} of {size} bytes")
        return data

    def _retried(self, request: Callable[[], Answer]) -> Answer:
        pauses = list(RETRY_PAUSES)
        while True:
            try:
                return request()
            except Exception as error:  # each store's package raises its own kinds
                if _is_final(error):
                    raise
                if not pauses:
                    cause = error.__cause__ or error
                    raise OSError(f"cannot read {self._url}: {str(cause) or type(cause).__name__}") from error
            time.sleep(pauses.pop(0))

    def close(self) -> None:
        self._ranges.close()


def _is_final(error: Exception) -> bool:
    """Tell whether an error says what is wrong, and asking again would not help."""
    if isinstance(error, FileNotFoundError) and error.__cause__ is not None:
        # Over HTTP, fsspec calls an object missing whatever kept it from learning the size.
        return getattr(error.__cause__, "status", None) in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
    return isinstance(error, Error | FileNotFoundError | PermissionError | MemoryError)
