"""Writing a .tcz file."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import IO, Any, Self

import numpy as np

from tcompress.codec.bounds import Bounds
from tcompress.codec.settings import LOSSLESS, EncodedChunk, Options
from tcompress.codec.survey import Survey
from tcompress.container.boxes import Box, grid, grid_size
from tcompress.container.encoding import encode_box, encode_chunks
from tcompress.container.index import Entry
from tcompress.container.ledger import Ledger
from tcompress.container.metadata import Declaration, Summary, describe
from tcompress.container.plan import DEFAULT_MEMORY
from tcompress.container.pool import positive, worker_count
from tcompress.container.recipe import Progress, Source, as_array
from tcompress.errors import InputError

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
        self.ledger = Ledger(path, append, overwrite)
        self.closed = False

    @property
    def attrs(self) -> dict[str, Any]:
        return self.ledger.about["attrs"]

    @property
    def groups(self) -> dict[str, dict[str, Any]]:
        """The attributes of each group, by its path."""
        return self.ledger.about["groups"]

    @property
    def notes(self) -> dict[str, Any]:
        """What the writing program wants to remember, apart from the user's attributes."""
        return self.ledger.about["notes"]

    def __contains__(self, name: str) -> bool:
        return self.ledger.find(name) is not None

    def write(
        self,
        name: str,
        source: Source | Any,
        *,
        dims: Sequence[str] | None = None,
        attrs: Mapping[str, Any] | None = None,
        notes: Mapping[str, Any] | None = None,
        chunks: Sequence[int] | None = None,
        survey: Survey | None = None,
        progress: Progress | None = None,
        **settings: Any,
    ) -> Summary:
        """Store an array, or anything with a shape and a dtype that can be sliced, a chunk at a time.

        `settings` are the bounds and options of `tcompress.encode`. The source is read twice, on
        this thread only, unless it is lossless or its `survey` is given.
        """
        self._check_open()
        if not (hasattr(source, "shape") and hasattr(source, "dtype")) or isinstance(source, np.generic):
            source = as_array(source)
        declaration, recipe = describe(
            name, source.shape, source.dtype, self.memory, dims, attrs, notes, chunks, **settings
        )
        self.ledger.check_new(declaration)
        shape, step = declaration.shape, declaration.chunk_shape
        if grid_size(shape, step) == 1:
            source = recipe.read(source, Box.whole(shape))
        survey = survey or recipe.survey(source, progress, grid(shape, step))
        tolerance = recipe.tolerance(survey)

        def encoded() -> Iterator[tuple[Box, EncodedChunk]]:
            for box, chunk in encode_chunks(
                source, grid(shape, step), tolerance, recipe.options, self.workers, self.memory, recipe.read
            ):
                yield box, chunk
                if progress:
                    progress("encode", box.size * recipe.dtype.itemsize)

        settled = replace(declaration, sentinels=survey.sentinels, keep_zeros=tolerance.keep_zeros)
        return self.write_encoded(settled, encoded())

    def write_encoded(self, declaration: Declaration, chunks: Iterable[tuple[Box, EncodedChunk]]) -> Summary:
        """Store a variable from chunks that were encoded elsewhere: any boxes that tile it, in any order."""
        self._check_open()
        described = ((Entry.of(box, chunk), chunk.data) for box, chunk in chunks)
        record = self.ledger.extended(
            self.ledger.declare(declaration), described, Box.whole(declaration.shape)
        )
        self.ledger.keep(record)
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
                raise InputError(
                    f"the data for {name!r} ended after {box.start[0] + values.size} of {size} bytes"
                )
            return box, encode_box(values, box, LOSSLESS, Options())

        step = (_BLOB_PIECE,)
        declaration = Declaration(name, (size,), np.dtype("S1"), step, Bounds(lossless=True), role="blob")
        return self.write_encoded(declaration, map(piece, grid((size,), step)))

    def flush(self) -> None:
        """Make everything written and appended so far durable."""
        self._check_open()
        self.ledger.commit()

    def close(self) -> None:
        if not self.closed:
            try:
                self.flush()
            finally:
                self.abort()

    def abort(self) -> None:
        """Close the file as it was at the last flush. One that was never flushed does not appear."""
        self.closed = True
        self.ledger.output.close()

    def _check_open(self) -> None:
        if self.closed:
            raise InputError("the file is closed")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self.abort()
