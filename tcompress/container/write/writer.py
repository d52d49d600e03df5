"""Writing a .tcz file."""

import atexit
import io
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cache
from typing import IO, Any

from tcompress.base.arguments import positive
from tcompress.base.arrays import as_sliceable
from tcompress.base.boxes import Box, Shape
from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.base.private import at_child_exit
from tcompress.base.system import system
from tcompress.base.threads import worker_count
from tcompress.codec.encoded import EncodedChunk
from tcompress.container.format.attributes import Storable
from tcompress.container.format.entry import described
from tcompress.container.format.mesh import are_names, load_points
from tcompress.container.format.metadata import Declaration, Summary
from tcompress.container.write.background import Background
from tcompress.container.write.blobs import blob_chunks, blob_declaration
from tcompress.container.write.catalog import Catalog
from tcompress.container.write.declaring import declare
from tcompress.container.write.termination import GuardedFile, sigterm
from tcompress.errors import InputError
from tcompress.pipeline import sequence
from tcompress.pipeline.executor import Executor, Threads
from tcompress.pipeline.sequence import Progress
from tcompress.spec.keywords import VariableKeywords, check_names
from tcompress.spec.points import as_points, digest
from tcompress.spec.settings import Settings

# The memory budget in fifths: one for streams' blocks that fill, one for those that wait, and three to encode.
BLOCK_SHARE = 5


class FileWriter(GuardedFile):
    """A file that is being written: its catalog, its streams, and how it ends."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        append: bool = False,
        overwrite: bool = False,
        workers: int | None = None,
        memory: int = DEFAULT_MEMORY,
    ) -> None:
        self.workers, self.memory = worker_count(workers), positive("memory", memory)
        self.catalog = Catalog(path, append, overwrite)
        self.background = Background(self.memory // BLOCK_SHARE)
        self.closed = False
        self.streams: dict[str, Callable[[], None]] = {}  # by name: what queues the steps that have gathered
        _close_at_child_exit(os.getpid())
        _open_writers.add(self)

    def about(self, key: str) -> Storable:
        """Return the file's "attrs", its "groups", or the "notes" of the writing program."""
        return Storable(self.catalog.about[key], key)

    def __contains__(self, name: str) -> bool:
        return self.catalog.find(name) is not None

    def threads(self, workers: int | None = None) -> Threads:
        return Threads(worker_count(workers or self.workers), self.memory)

    def write(
        self, name: str, source: Any, keywords: VariableKeywords, executor: Executor, progress: Progress | None = None
    ) -> Summary:
        """Store an array, or anything with a shape and a dtype that can be sliced, a chunk at a time."""
        return self.write_encoded(*self.prepare(name, source, keywords, executor, progress))

    def prepare(
        self,
        name: str,
        source: Any,
        keywords: VariableKeywords,
        executor: Executor | None = None,
        progress: Progress | None = None,
    ) -> tuple[Declaration, sequence.Chunks]:
        """Survey a variable, and return its declaration and an iterator that encodes its chunks."""
        self.check()
        source, executor = as_sliceable(source), executor or self.threads()
        declaration, settings = self.declare(name, source.shape, source.dtype, self.memory, keywords)
        self.catalog.check_new(declaration)
        encoding = sequence.encode(executor.blocks(source, settings, declaration.chunk_shape), settings, None, progress)
        return declaration.settled(encoding.survey, settings), encoding.chunks

    def declare(
        self, name: str, shape: Shape, dtype: Any, memory: int, keywords: VariableKeywords
    ) -> tuple[Declaration, Settings]:
        """Check what is said of a new variable. Points that are given as an array are stored, once."""
        check_names(keywords, VariableKeywords)
        coords: Any = keywords.get("coords")
        if coords is None:
            return declare(name, shape, dtype, memory, keywords)
        if are_names(coords):
            coords = coords if isinstance(coords, str) else tuple(coords)
            with self.catalog.reader() as file:
                return declare(name, shape, dtype, memory, keywords, (coords, load_points(file, coords, shape)))
        points = as_points(coords, shape)
        own_name = f"points_{digest(points).hex()[:12]}"
        declared = declare(name, shape, dtype, memory, keywords, (own_name, points))
        if own_name not in self:
            self.write(own_name, points, {"lossless": True}, self.threads())
        return declared

    def add_stream(self, name: str, hand_over: Callable[[], None]) -> None:
        self.streams[name] = hand_over
        self.catalog.publish()
        self._protect_streams()

    def write_encoded(self, declaration: Declaration, chunks: Iterable[tuple[Box, EncodedChunk]]) -> Summary:
        """Store a variable from chunks that were encoded elsewhere: any boxes that tile it, in any order."""
        self.check()
        record = self.catalog.extended(
            self.catalog.declare(declaration), described(chunks), Box.whole(declaration.shape)
        )
        self.catalog.keep(record)
        return record.summary

    def write_blob(self, name: str, data: bytes | IO[bytes]) -> Summary:
        """Store opaque bytes of any size, or the rest of a seekable binary file."""
        file = io.BytesIO(data) if isinstance(data, bytes | bytearray | memoryview) else data
        start = file.tell()
        size = file.seek(0, os.SEEK_END) - start
        file.seek(start)
        declaration = blob_declaration(name, size)
        return self.write_encoded(declaration, blob_chunks(declaration, file))

    def flush(self) -> None:
        """Make everything written and appended so far durable."""
        self._check_open()
        try:
            for hand_over in self.streams.values():
                hand_over()
            self.background.wait()
        finally:  # an interrupt of the wait must not cost the blocks that are already written
            try:
                self.catalog.commit()
            finally:
                self.background.check()

    def close(self) -> None:
        if not self.closed:
            try:
                self.flush()
            finally:
                self.abort()

    def abort(self) -> None:
        """Close the file as it was at the last flush. One that was never flushed does not appear."""
        self.closed = True
        self.background.close()
        self.catalog.output.close()
        _open_writers.discard(self)

    def check(self) -> None:
        """Raise the error, if any, that has stopped the streams."""
        self._check_open()
        self.background.check()
        sigterm.check()

    def _check_open(self) -> None:
        if self.closed:
            raise InputError("the file is closed")

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """After an exception, a file with streams is kept: its steps exist nowhere else."""
        with sigterm.leaving(self, close_open_streams):
            if kind is None or self.streams:
                self.close()
            else:
                self.abort()


def close_open_streams() -> None:
    """Close the files with streams, as a process must that ends without running `atexit`."""
    _close_all([writer for writer in _open_writers if writer.streams])


def _close_open_writers() -> None:
    _close_all(list(_open_writers))


def _close_all(writers: list[FileWriter]) -> None:
    with ExitStack() as stack:
        for writer in writers:
            stack.callback(writer.close)


@cache
def _close_at_child_exit(process: int) -> None:
    """Once for each process: one that `multiprocessing` has forked ends without running `atexit`."""
    at_child_exit(_close_open_writers)


def _settle_open_writers() -> None:
    """Before a fork: locks that a background thread holds, such as the compiler's, would stay shut in the child."""
    for writer in list(_open_writers):
        writer.background.settle()


def _disown_open_writers() -> None:
    """A forked child must not write to its parent's files, nor keep them locked once the parent is gone."""
    while _open_writers:
        writer = _open_writers.pop()
        writer.closed = True
        writer.catalog.output.disown()


_open_writers: set[FileWriter] = set()
atexit.register(_close_open_writers)
system.at_fork(before=_settle_open_writers, after_in_child=_disown_open_writers)
