"""Writing a .tcz file."""

import os
from collections.abc import MutableMapping, Sequence
from types import TracebackType
from typing import IO, Any, Self, Unpack

from numpy.typing import ArrayLike, DTypeLike

from tcompress.base.arrays import Sliceable
from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.container.format.metadata import Summary
from tcompress.container.streams.stream import Stream
from tcompress.container.write.writer import FileWriter
from tcompress.pipeline.sequence import Progress
from tcompress.spec.keywords import VariableKeywords, shows_keywords


class Writer:
    """A file that is being written, as `create` returns it. Nothing is in the file until `flush` or `close`."""

    def __init__(self, file: FileWriter) -> None:
        self._file = file

    @property
    def attrs(self) -> MutableMapping[str, Any]:
        """The file's attributes."""
        return self._file.about("attrs")

    @property
    def groups(self) -> MutableMapping[str, Any]:
        """The attributes of each group, by its path."""
        return self._file.about("groups")

    @property
    def closed(self) -> bool:
        """Whether the file has been closed or aborted."""
        return self._file.closed

    def __contains__(self, name: str) -> bool:
        return name in self._file

    @shows_keywords
    def write(
        self,
        name: str,
        source: Sliceable | ArrayLike,
        *,
        workers: int | None = None,
        progress: Progress | None = None,
        **keywords: Unpack[VariableKeywords],
    ) -> Summary:
        """Store a variable, keeping every bound that is named.

        Args:
            name: Its name, with `/` between groups.
            source: An array, or anything with a shape and a dtype that can be sliced. It is read a chunk at a
                time, on the calling thread.
            workers: Threads, if not the file's.
            progress: Called with "survey" or "encode", and the bytes that have just been done.
        """
        return self._file.write(name, source, keywords, self._file.threads(workers), progress)

    @shows_keywords
    def stream(
        self, name: str, shape: Sequence[int] = (), dtype: DTypeLike = "f8", **keywords: Unpack[VariableKeywords]
    ) -> Stream:
        """Start a variable that grows by a step at a time, or carry on with the file's stream of that name.

        `dims`, `chunks` and `range_per` count the steps as axis 0.

        Args:
            name: Its name, with `/` between groups.
            shape: The shape of one step.
            dtype: The type of the stored values.
        """
        return Stream(self._file, name, shape, dtype, keywords)

    def write_blob(self, name: str, data: bytes | IO[bytes]) -> Summary:
        """Store opaque bytes of any size.

        Args:
            name: Their name, which no variable's can clash with.
            data: The bytes, or a seekable binary file whose rest is stored.
        """
        return self._file.write_blob(name, data)

    def flush(self) -> None:
        """Make everything that has been written or appended durable."""
        self._file.flush()

    def close(self) -> None:
        """Flush the file and let go of it."""
        self._file.close()

    def abort(self) -> None:
        """Close the file as it was at the last flush. One that was never flushed does not appear."""
        self._file.abort()

    def __enter__(self) -> Self:
        self._file.__enter__()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self._file.__exit__(kind)


def create(
    path: str | os.PathLike[str],
    *,
    append: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    memory: int = DEFAULT_MEMORY,
) -> Writer:
    """Start a .tcz file.

    Args:
        path: A local path.
        append: Add to the file if it exists.
        overwrite: Replace the file if it exists.
        workers: Threads; by default one for each core. The bytes do not depend on it.
        memory: About how many bytes to use.
    """
    return Writer(FileWriter(path, append, overwrite, workers, memory))


def file_of(writer: Writer) -> FileWriter:
    """Return what lies behind a writer, for a plugin that brings its own executor."""
    return writer._file
