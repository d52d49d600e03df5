"""Writing a .tcz file."""

import atexit
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache
from multiprocessing.util import Finalize
from typing import IO, Any, Self

import numpy as np

from tcompress.base.arguments import lengths, positive
from tcompress.base.arrays import Sliceable, as_array, storable
from tcompress.base.boxes import Box, Shape, grid, grid_size
from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.base.threads import worker_count
from tcompress.codec.encoded import EncodedChunk
from tcompress.container.format.attributes import Storable
from tcompress.container.format.index import Entry
from tcompress.container.format.metadata import Declaration, Summary, describe
from tcompress.container.streams import series
from tcompress.container.streams.stream import BLOCK_SHARE, ENCODER_SHARE, Stream, block_steps
from tcompress.container.write.background import Background
from tcompress.container.write.catalog import Catalog
from tcompress.container.write.termination import sigterm
from tcompress.errors import InputError
from tcompress.pipeline.chunks import encode_box
from tcompress.pipeline.mesh import are_names, load_points
from tcompress.pipeline.recipe import Progress, Recipe, reported
from tcompress.spec.bounds import Bounds
from tcompress.spec.options import Options
from tcompress.spec.points import as_points, digest
from tcompress.spec.survey import Survey
from tcompress.spec.tolerance import LOSSLESS

_BLOB_PIECE = 1 << 23


class Writer:
    """A file being written. Nothing is in the file until `flush` or `close`."""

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
        self.closed = self._in_with_block = False
        self._streams: dict[str, Stream] = {}
        _close_at_child_exit(os.getpid())
        _open_writers.add(self)

    @property
    def attrs(self) -> Storable:
        return Storable(self.catalog.about["attrs"], "attrs")

    @property
    def groups(self) -> Storable:
        """The attributes of each group, by its path."""
        return Storable(self.catalog.about["groups"], "groups")

    @property
    def notes(self) -> Storable:
        """What the writing program wants to remember, apart from the user's attributes."""
        return Storable(self.catalog.about["notes"], "notes")

    @property
    def stream_memory(self) -> int:
        """Each stream's part of the budget."""
        return self.memory // len(self._streams)

    def __contains__(self, name: str) -> bool:
        return self.catalog.find(name) is not None

    def write(self, name: str, source: Sliceable | Any, **keywords: Any) -> Summary:
        """Store an array, or anything with a shape and a dtype that can be sliced, a chunk at a time.

        The keywords are those of `prepare`.
        """
        return self.write_encoded(*self.prepare(name, source, **keywords))

    def prepare(
        self,
        name: str,
        source: Sliceable | Any,
        *,
        survey: Survey | None = None,
        progress: Progress | None = None,
        workers: int | None = None,
        **keywords: Any,
    ) -> tuple[Declaration, Iterator[tuple[Box, EncodedChunk]]]:
        """Survey a variable, and return its declaration and an iterator that encodes its chunks.

        The keywords are `dims`, `attrs`, `notes`, `chunks`, `coords`, and those of `tcompress.encode`.
        The source is read on the calling thread: twice, unless it is lossless or its `survey` is given.
        """
        self.check()
        if not (hasattr(source, "shape") and hasattr(source, "dtype")) or isinstance(source, np.generic):
            source = as_array(source)
        declaration, recipe = self.describe(name, source.shape, source.dtype, self.memory, **keywords)
        self.catalog.check_new(declaration)
        shape, step = declaration.shape, declaration.chunk_shape
        if grid_size(shape, step) == 1:
            source = recipe.read(source, Box.whole(shape))
        survey = survey or recipe.survey(source, progress, grid(shape, step))
        tolerance, threads = recipe.tolerance(survey), worker_count(workers or self.workers)
        chunks = recipe.encode(source, grid(shape, step), tolerance, threads, self.memory)
        return declaration.settled(survey, tolerance), reported(chunks, "encode", recipe.dtype, progress)

    def describe(
        self, name: str, shape: Shape, dtype: Any, memory: int, coords: Any = None, points: Any = None, **more: Any
    ) -> tuple[Declaration, Recipe]:
        """Declare a variable. `coords` is points, or names; with names, `points` spares reading those."""
        if are_names(coords):
            coords = coords if isinstance(coords, str) else tuple(coords)
            if points is None:
                with self.catalog.reader() as file:
                    points = load_points(file, coords, shape)
        elif coords is not None:
            points = as_points(coords, shape)
            coords = f"points_{digest(points).hex()[:12]}"
        described = describe(name, shape, dtype, memory, coords=coords, points=points, **more)
        if points is not None and coords == f"points_{str(described[0].points_digest)[:12]}" and coords not in self:
            self.write(coords, points, lossless=True)
        return described

    def stream(self, name: str, shape: Sequence[int] = (), dtype: Any = "f8", **keywords: Any) -> Stream:
        """Start a variable that grows by steps of `shape`, or carry on with the file's stream of that name.

        The keywords are those of `write`; `dims`, `chunks` and `range_per` count the steps as axis 0.
        """
        self.check()
        if name in self._streams:
            raise InputError(f"the stream {name!r} is already open")
        shape, dtype, chunks = lengths("shape", shape), storable(dtype), keywords.get("chunks")
        if chunks is not None and (len(chunks := lengths("chunks", chunks)) != 1 + len(shape) or min(chunks) < 1):
            raise InputError(f"chunks must be {1 + len(shape)} positive lengths, the first in steps, not {chunks}")
        steps = block_steps(shape, dtype, self.memory) if chunks is None else chunks[0]
        declaration, recipe = self.describe(name, (steps, *shape), dtype, self.memory // ENCODER_SHARE, **keywords)
        record = series.start(self.catalog, series.as_stream(declaration, recipe))
        self._streams[name] = Stream(self, record, recipe, None if chunks is None else declaration.chunk_shape)
        self.catalog.publish()
        self._protect_streams()
        return self._streams[name]

    def write_encoded(self, declaration: Declaration, chunks: Iterable[tuple[Box, EncodedChunk]]) -> Summary:
        """Store a variable from chunks that were encoded elsewhere: any boxes that tile it, in any order."""
        self.check()
        described = ((Entry.of(box, chunk), chunk.data) for box, chunk in chunks)
        record = self.catalog.extended(self.catalog.declare(declaration), described, Box.whole(declaration.shape))
        self.catalog.keep(record)
        return record.summary

    def write_blob(self, name: str, data: bytes | IO[bytes]) -> Summary:
        """Store opaque bytes of any size, or the rest of a seekable binary file."""
        file = io.BytesIO(data) if isinstance(data, bytes | bytearray | memoryview) else data
        start = file.tell()
        size = file.seek(0, os.SEEK_END) - start
        file.seek(start)

        def piece(box: Box) -> tuple[Box, EncodedChunk]:
            values = np.frombuffer(file.read(box.size), "S1")
            if values.size != box.size:
                raise InputError(f"the data for {name!r} ended after {box.start[0] + values.size} of {size} bytes")
            return box, encode_box(values, box, LOSSLESS, Options())

        step = (_BLOB_PIECE,)
        declaration = Declaration(name, (size,), np.dtype("S1"), step, Bounds(lossless=True), role="blob")
        return self.write_encoded(declaration, map(piece, grid((size,), step)))

    def flush(self) -> None:
        """Make everything written and appended so far durable."""
        self._check_open()
        try:
            for stream in self._streams.values():
                stream.hand_over()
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

    def _protect_streams(self) -> None:
        if self._in_with_block and self._streams:
            sigterm.protect(self)

    def __enter__(self) -> Self:
        self._in_with_block = True
        self._protect_streams()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """After an exception, a file with streams is kept: its steps exist nowhere else."""
        with sigterm.leaving(self, close_open_streams):
            if kind is None or self._streams:
                self.close()
            else:
                self.abort()


def close_open_streams() -> None:
    """Close the files with streams, as a process must that ends without running `atexit`."""
    _close_all([writer for writer in _open_writers if writer._streams])


def _close_open_writers() -> None:
    _close_all(list(_open_writers))


def _close_all(writers: list[Writer]) -> None:
    with ExitStack() as stack:
        for writer in writers:
            stack.callback(writer.close)


@cache
def _close_at_child_exit(process: int) -> None:
    """Once for each process: one that `multiprocessing` has forked ends without running `atexit`."""
    Finalize(None, _close_open_writers, exitpriority=0)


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


_open_writers: set[Writer] = set()
atexit.register(_close_open_writers)
os.register_at_fork(before=_settle_open_writers, after_in_child=_disown_open_writers)
