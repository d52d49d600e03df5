"""One file for all ranks. Every call here is collective: all ranks make it, in the same order."""

import os
from collections.abc import MutableMapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from tcompress.base.arguments import lengths, positive
from tcompress.base.arrays import Sliceable, as_array, storable
from tcompress.base.boxes import Box, Shape, tiles
from tcompress.base.threads import worker_count
from tcompress.container.format.metadata import Declaration, Record, Summary
from tcompress.container.streams import series
from tcompress.container.streams.averages import Chunks
from tcompress.container.streams.block import Block, block_steps
from tcompress.container.streams.stream import ENCODER_SHARE, BaseStream
from tcompress.container.write.declaring import declare
from tcompress.container.write.termination import GuardedFile, sigterm
from tcompress.container.write.writer import FileWriter, close_open_streams
from tcompress.errors import InputError
from tcompress.pipeline import sequence
from tcompress.pipeline.chunking import planned_chunk
from tcompress.pipeline.executor import Threads
from tcompress.plugins.mpi.blocks import RankBlocks
from tcompress.plugins.mpi.team import Team
from tcompress.spec.keywords import VariableKeywords, check_names, shows_keywords
from tcompress.spec.settings import Settings

DEFAULT_MEMORY = 2**28
Region = slice | tuple[slice, ...] | None


def create(
    path: str | os.PathLike[str],
    comm: Any = None,
    *,
    append: bool = False,
    overwrite: bool = False,
    workers: int = 1,
    memory: int = DEFAULT_MEMORY,
) -> "SharedFile":
    """Start one .tcz file for all ranks.

    Args:
        path: A path that rank 0 can write to.
        comm: An mpi4py communicator; by default that of all ranks.
        append: Add to the file if it exists.
        overwrite: Replace the file if it exists.
        workers: Each rank's threads.
        memory: About how many bytes each rank may use.
    """
    from tcompress.plugins.mpi.python_team import PythonTeam  # the ranks of a compiled solver need no mpi4py

    return SharedFile(path, PythonTeam(comm), append, overwrite, workers, memory)


class SharedFile(GuardedFile):
    """A file that all ranks write together, as `create` returns it."""

    def __init__(
        self, path: str | os.PathLike[str], team: Team, append: bool, overwrite: bool, workers: int, memory: int
    ) -> None:
        self.team, self.closed = team, False
        self.workers, own = team.each("create", lambda: (worker_count(workers), positive("memory", memory)))
        self.memory = min(team.comm.allgather(own))
        self.writer = team.first("create", lambda: FileWriter(path, append, overwrite, self.workers, self.memory))
        # Only rank 0's attributes are stored.
        self.attrs: MutableMapping[str, Any] = self.writer.about("attrs") if team.is_first else {}
        self.streams: dict[str, SharedStream] = {}

    @shows_keywords
    def write(
        self, name: str, values: Any, shape: Any = None, region: Region = None, **keywords: Unpack[VariableKeywords]
    ) -> Summary:
        """Store a variable that does not grow.

        Args:
            name: Its name.
            values: This rank's part.
            shape: The whole variable's. Without it, rank 0's values are the whole.
            region: The slices of the whole that this rank holds, or None. It goes with neither `chunks` nor `coords`.
        """
        team, writer = self.team, self.writer
        if shape is None:
            return team.told(
                f"write {name} from rank 0", lambda: writer.write(name, values, keywords, writer.threads())
            )
        shape, box, largest = self._split(name, shape, region)
        local = team.each(f"read {name}", lambda: as_array(values) if box.size else None)
        dtypes = team.comm.allgather(None if local is None else local.dtype)
        dtype = next((each for each in dtypes if each is not None), float)
        declaration, settings = team.told("declare", lambda: self._describe(name, shape, largest, dtype, keywords))
        team.first("check the name", lambda: self.writer.catalog.check_new(declaration))
        part = team.each("check", lambda: settings.checked(local, box) if box.size else np.empty(box.shape))
        encoding = sequence.encode(self.blocks(part, settings, box.start, shape), settings)
        settled = declaration.settled(encoding.survey, settings)
        return team.funnel(list(encoding.chunks), lambda of_all: writer.write_encoded(settled, of_all))

    @shows_keywords
    def stream(
        self, name: str, shape: Any, dtype: Any, region: Region, **keywords: Unpack[VariableKeywords]
    ) -> "SharedStream":
        """Start a variable that grows by steps, or carry on with the file's stream of that name.

        Args:
            name: Its name.
            shape: That of one whole step.
            dtype: The type of the stored values.
            region: The slices of a step that this rank holds, or None. It goes with neither `chunks` nor `coords`.
        """
        shape, box, largest = self._split(name, shape, region)

        def start() -> tuple[Record, Settings]:
            if name in self.streams:
                raise InputError(f"the stream {name!r} is already open")
            steps = block_steps(largest, storable(dtype), self.memory)
            block, settings = self._describe(name, (steps, *shape), (steps, *largest), dtype, keywords)
            started = series.start(self.writer.catalog, block, settings)
            self.writer.catalog.publish()
            return started

        self.streams[name] = SharedStream(self, *self.team.told("declare", start), box, largest)
        self._protect_streams()
        return self.streams[name]

    def _split(self, name: str, shape: Any, region: Region) -> tuple[Shape, Box, Shape]:
        """Return the whole shape, this rank's box, and the shape of the largest box."""
        own = self.team.each(f"split {name}", lambda: _box(lengths("shape", shape), region))
        shapes, boxes = zip(*self.team.comm.allgather(own))
        if len(set(shapes)) > 1:
            raise InputError(f"the ranks give {name!r} different shapes: {sorted(set(shapes))}")
        if not tiles([box for box in boxes if box.size], Box.whole(shapes[0])):
            shown = ", ".join(map(str, boxes[:8])) + (", ..." if len(boxes) > 8 else "")
            raise InputError(f"the regions of {name!r} overlap, or do not cover {shapes[0]}: {shown}")
        return *own, max(boxes, key=lambda box: box.size).shape

    def _describe(
        self, name: str, shape: Shape, largest: Shape, dtype: Any, keywords: VariableKeywords
    ) -> tuple[Declaration, Settings]:
        """Declare a variable whose usual chunks are those of its largest part."""
        for keyword in {"chunks", "coords"} & keywords.keys():
            raise InputError(f"{keyword} cannot be given for a variable that is split between ranks")
        check_names(keywords, VariableKeywords)
        declaration, settings = declare(name, shape, dtype, self.memory, keywords)
        if settings.bounds.reaches_beyond_chunks:
            raise settings.bounds.refusal("for a variable that is split between ranks; write it from rank 0")
        return replace(declaration, chunk_shape=self.chunk_shape(largest, settings)), settings

    def chunk_shape(self, shape: Shape, settings: Settings) -> Shape:
        return planned_chunk(shape, settings, self.memory // ENCODER_SHARE)

    def blocks(
        self, values: Sliceable, settings: Settings, origin: Shape, whole: Shape, chunk_shape: Shape | None = None
    ) -> RankBlocks:
        # This rank's values lie at `origin` in an array of shape `whole`.
        threads = Threads(self.workers, self.memory // ENCODER_SHARE)
        own = threads.blocks(values, settings, chunk_shape or self.chunk_shape(values.shape, settings))
        return RankBlocks(self.team, replace(own, shape=whole, origin=origin))

    def flush(self) -> None:
        """Make every step that has been appended durable."""
        self.team.each("flush", lambda: None)
        for stream in self.streams.values():
            stream.store()
        self.team.first("commit", lambda: self.writer.flush())

    def close(self) -> None:
        if not self.closed:
            try:
                self.flush()
            except Exception:
                self._leave()
                raise
            self._let_go()

    def _leave(self) -> None:
        """Close after an error. If all ranks come here, the steps that they all appended are kept."""
        try:
            if self.team.meet_after_error() and self.streams:
                with suppress(Exception):  # the error that brought us here is the one to report
                    self.flush()
        finally:
            self._let_go()

    def _let_go(self) -> None:
        self.closed = True
        if self.team.is_first:
            self.writer.abort()
        self.team.close()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with sigterm.leaving(self, close_open_streams):
            if kind is None:
                self.close()
            elif not self.closed:
                self._leave()


class SharedStream(BaseStream):
    """A variable that grows by steps. Once a block of them has gathered, `append` compresses it."""

    def __init__(self, file: SharedFile, record: Record, settings: Settings, box: Box, largest: Shape) -> None:
        super().__init__(record, settings, box.start)
        self._file, self._box, self._largest = file, box, largest

    def append(self, step: Any = None) -> None:
        """Append this rank's region of the next step; a rank with no region may pass nothing."""
        sigterm.check()
        file, dtype = self._file, self.dtype
        steps = block_steps(self._largest, dtype, file.memory // len(file.streams))
        block = self._block = self._block or Block(self.name, self._settings, self._box.shape, steps)
        held = block.length

        def add() -> None:
            self._check_complete()
            if file.team.is_first:
                self._shortage.warn(self.name, file)
            block.add(step if self._box.size else np.empty(self._box.shape, dtype))

        try:
            file.team.each(f"append {self.name}", add)
        except BaseException:
            block.length = held
            raise
        self._length += 1
        if block.length >= min(steps, block.capacity):
            self._store_block(is_full=True)

    def truncate(self, length: int) -> None:
        """Keep only the first `length` steps, and flush the file."""
        file = self._file
        length = file.team.each(f"truncate {length}", lambda: self._checked_length(length))
        self._drop_gathered(length)
        file.flush()
        if length < self._length:
            self._restart(file.team.told("cut", lambda: series.cut(file.writer.catalog, self._record, length)))
            file.flush()

    def store(self) -> None:
        """Compress and write the steps that have gathered."""
        self._store_block(is_full=False)
        self._release()

    def _store_block(self, is_full: bool) -> None:
        self._check_complete()
        file, block, self._block = self._file, self._block, None
        if not block or not block.length:
            return
        # No block waits for a background thread here, so held steps get that share of the memory too.
        room = self._room(self._largest, file.memory, len(file.streams), shares=2)
        self._compress(block, any(file.team.comm.allgather(block.rounded)), room, is_full)

    def _check_complete(self) -> None:
        waiting = (self._block.length if self._block else 0) + len(self._held or ())
        if self._record.declaration.shape[0] + waiting != self._length:
            raise InputError(f"{self.name!r} has lost steps to an earlier error: reopen the file")

    def _chunk_shape(self, shape: Shape) -> Shape:
        return self._file.chunk_shape(shape, self._settings)

    def _blocks(self, steps: Sliceable, chunk_shape: Shape | None = None) -> RankBlocks:
        return self._file.blocks(steps, self._settings, self._corner, (steps.shape[0], *self.step_shape), chunk_shape)

    def _extended(self, steps: int, chunks: Chunks) -> Record:
        file, sentinels = self._file, self._limits.sentinels
        return file.team.funnel(
            list(chunks), lambda of_all: series.extend(file.writer.catalog, self._record, steps, of_all, sentinels)
        )


def _box(shape: Shape, region: Region) -> tuple[Shape, Box]:
    """Return a shape and the box that slices cut from it; axes with no slice are whole."""
    if region is None and shape:
        return shape, Box.whole((0,) * len(shape))
    slices: Sequence[Any] = region if isinstance(region, tuple) else [region]
    if not shape or len(slices) > len(shape) or any(type(each) is not slice for each in slices):
        raise InputError(f"region must be None, or a slice for each axis of {shape}, not {region!r}")
    axes = [range(length)[each] for length, each in zip(shape, [*slices, *[slice(None)] * len(shape)])]
    if any(axis.step != 1 for axis in axes):
        raise InputError(f"the slices of a region can have no step: {region!r}")
    return shape, Box(tuple(axis.start for axis in axes), tuple(map(len, axes)))
