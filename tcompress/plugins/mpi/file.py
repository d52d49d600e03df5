"""One file for all ranks. Every call here is collective: all ranks make it, in the same order."""

import os
from collections.abc import MutableMapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np

from tcompress.base.arguments import lengths, positive
from tcompress.base.arrays import Array, as_array, storable
from tcompress.base.boxes import Box, Shape, grid, tiles
from tcompress.base.threads import worker_count
from tcompress.codec.encoded import EncodedChunk
from tcompress.container.format.metadata import Declaration, Record, Summary, describe
from tcompress.container.streams import series
from tcompress.container.streams.averages import Chunks, step_sums
from tcompress.container.streams.running_limits import Run
from tcompress.container.streams.stream import ENCODER_SHARE, BaseStream, Block, block_steps, survey_part
from tcompress.container.write.termination import sigterm
from tcompress.container.write.writer import Writer, close_open_streams
from tcompress.errors import InputError
from tcompress.pipeline.chunks import chunk_tolerance, rms_shares, shares_rms
from tcompress.pipeline.recipe import Recipe
from tcompress.pipeline.surveyor import Surveyor
from tcompress.plugins.mpi.team import Team
from tcompress.spec.survey import Survey, merged
from tcompress.spec.tolerance import Tolerance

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
    """Like `tcompress.create`, for all ranks of `comm`. `workers` and `memory` are each rank's own."""
    return SharedFile(path, Team(comm), append, overwrite, workers, memory)


class SharedFile:
    def __init__(
        self, path: str | os.PathLike[str], team: Team, append: bool, overwrite: bool, workers: int, memory: int
    ) -> None:
        self.team, self.closed, self._in_with_block = team, False, False
        self.workers, own = team.each("create", lambda: (worker_count(workers), positive("memory", memory)))
        self.memory = min(team.comm.allgather(own))
        self.writer = team.first("create", lambda: Writer(path, append, overwrite, self.workers, self.memory))
        # Only rank 0's attributes are stored.
        self.attrs: MutableMapping[str, Any] = self.writer.attrs if team.is_first else {}
        self.streams: dict[str, SharedStream] = {}

    def write(self, name: str, values: Any, shape: Any = None, region: Region = None, **keywords: Any) -> Summary:
        """Store a variable of `shape`, of which each rank holds `region`; with no shape, rank 0's values."""
        team = self.team
        if shape is None:
            return team.told(f"write {name} from rank 0", lambda: self.writer.write(name, values, **keywords))
        shape, box, largest = self._split(name, shape, region)
        local = team.each(f"read {name}", lambda: as_array(values) if box.size else None)
        dtypes = team.comm.allgather(None if local is None else local.dtype)
        dtype = next((each for each in dtypes if each is not None), float)
        declaration, recipe = team.told("declare", lambda: self._describe(name, shape, largest, dtype, keywords))
        team.first("check the name", lambda: self.writer.catalog.check_new(declaration))
        part = team.each("check", lambda: recipe.checked(local, box) if box.size else np.empty(box.shape))
        survey = recipe.gather(lambda surveyor: self.survey(surveyor, part, box.start, shape))
        tolerance = recipe.tolerance(survey)
        chunks = _moved(self.encode(recipe, part, box.start, tolerance), box.start)
        return team.funnel(
            chunks, lambda of_all: self.writer.write_encoded(declaration.settled(survey, tolerance), of_all)
        )

    def stream(self, name: str, shape: Any, dtype: Any, region: Region, **keywords: Any) -> "SharedStream":
        """Start or resume a variable with steps of `shape`, of which this rank holds `region`, if any."""
        shape, box, largest = self._split(name, shape, region)

        def start() -> tuple[Record, Recipe]:
            if name in self.streams:
                raise InputError(f"the stream {name!r} is already open")
            steps = block_steps(largest, storable(dtype), self.memory)
            block, recipe = self._describe(name, (steps, *shape), (steps, *largest), dtype, keywords)
            record = series.start(self.writer.catalog, series.as_stream(block, recipe))
            self.writer.catalog.publish()
            return record, recipe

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
        self, name: str, shape: Shape, largest: Shape, dtype: Any, keywords: dict[str, Any]
    ) -> tuple[Declaration, Recipe]:
        """Declare a variable whose usual chunks are those of its largest part."""
        for keyword in {"chunks", "coords", "points"} & keywords.keys():
            raise InputError(f"{keyword} cannot be given for a variable that is split between ranks")
        declaration, recipe = describe(name, shape, dtype, self.memory, **keywords)
        return replace(declaration, chunk_shape=recipe.chunk_shape(largest, self.memory // ENCODER_SHARE)), recipe

    def survey(self, surveyor: Surveyor, values: Array, start: Shape, whole: Shape) -> Survey:
        own = self.team.each("survey", lambda: survey_part(surveyor, values, start, whole))
        surveys = self.team.comm.gather(own)
        return self.team.told("survey", lambda: merged(surveys))

    def encode(self, recipe: Recipe, values: Array, start: Shape, tolerance: Tolerance) -> Chunks:
        """Encode this rank's values, which lie at `start`. The chunks' boxes count from there."""
        team, memory, limits = self.team, self.memory // ENCODER_SHARE, None
        boxes = list(grid(values.shape, recipe.chunk_shape(values.shape, memory)))
        own = chunk_tolerance(tolerance, Box(start, values.shape))
        if shares_rms(tolerance, recipe.dtype, team.comm.size):
            demands = team.each("weigh", lambda: recipe.demands(values, boxes, own, self.workers, memory))
            limits = team.deal(demands, lambda of_all: rms_shares(of_all, tolerance))
        return team.each("encode", lambda: list(recipe.encode(values, boxes, own, self.workers, memory, limits)))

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

    def _protect_streams(self) -> None:
        if self._in_with_block and self.streams:
            sigterm.protect(self)

    def __enter__(self) -> Self:
        self._in_with_block = True
        self._protect_streams()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with sigterm.leaving(self, close_open_streams):
            if kind is None:
                self.close()
            elif not self.closed:
                self._leave()


class SharedStream(BaseStream):
    """A variable that grows by steps. Once a block of them has gathered, `append` compresses it."""

    def __init__(self, file: SharedFile, record: Record, recipe: Recipe, box: Box, largest: Shape) -> None:
        super().__init__(record, recipe)
        self._file, self._box, self._largest = file, box, largest

    def append(self, step: Any = None) -> None:
        """Append this rank's region of the next step; a rank with no region may pass nothing."""
        sigterm.check()
        file, dtype = self._file, self.dtype
        steps = block_steps(self._largest, dtype, file.memory // len(file.streams))
        block = self._block = self._block or Block(self.name, self._recipe, self._box.shape, steps)
        held = block.length

        def add() -> None:
            self._check_complete()
            block.add(step if self._box.size else np.empty(self._box.shape, dtype))

        try:
            file.team.each(f"append {self.name}", add)
        except BaseException:
            block.length = held
            raise
        self._length += 1
        if block.length >= min(steps, block.capacity):
            self.store()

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
        self._check_complete()
        file, block, self._block = self._file, self._block, None
        if not block or not block.length:
            return
        corner, shape = (0, *self._box.start), self.step_shape

        def survey(surveyor: Surveyor, start: int, stop: int) -> Survey:
            return file.survey(surveyor, block.values[start:stop], corner, (stop - start, *shape))

        def encode(run: Run) -> Chunks:
            return file.encode(self._recipe, block.values[run.start : run.stop], corner, run.tolerance)

        def measure(run: Run, own: Chunks) -> Array:
            sums = file.team.each("measure", lambda: step_sums(self._recipe, block.values, file.workers, run, own))
            return file.team.comm.bcast(file.team.comm.reduce(sums))

        rounded = any(file.team.comm.allgather(block.rounded))
        for run in self._limits.runs(block.length, survey, rounded):
            for part, chunks in self._averages.keep(run, encode, measure):
                self._extend(part.length, _moved(chunks, corner))

    def _check_complete(self) -> None:
        if self._record.declaration.shape[0] + (self._block.length if self._block else 0) != self._length:
            raise InputError(f"{self.name!r} has lost steps to an earlier error: reopen the file")

    def _extend(self, steps: int, own: list[tuple[Box, EncodedChunk]]) -> None:
        file, sentinels = self._file, self._limits.sentinels
        self._record = file.team.funnel(
            own, lambda chunks: series.extend(file.writer.catalog, self._record, steps, chunks, sentinels)
        )


def _moved(chunks: Chunks, start: Shape) -> list[tuple[Box, EncodedChunk]]:
    return [(box.moved(start), chunk) for box, chunk in chunks]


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
