"""Appending a simulation's steps as they are computed."""

import operator
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from tcompress.base.arguments import lengths
from tcompress.base.arrays import Array, storable
from tcompress.base.boxes import Shape
from tcompress.container.format.metadata import Record, Summary
from tcompress.container.streams import series
from tcompress.container.streams.averages import Averages, Chunks, step_sums
from tcompress.container.streams.block import Block, block_steps
from tcompress.container.streams.running_limits import Run, RunningLimits
from tcompress.container.write.writer import FileWriter
from tcompress.errors import InputError
from tcompress.pipeline import sequence
from tcompress.pipeline.chunking import planned_chunk
from tcompress.pipeline.executor import Blocks, Threads
from tcompress.pipeline.surveyor import Surveyor
from tcompress.spec.keywords import VariableKeywords
from tcompress.spec.settings import Settings
from tcompress.spec.survey import Survey

# Chunks are planned for this part of the memory budget, a third of the encoder's: rough values take nearly twice
# what the plan allows for, and the allocator holds on to some of what each thread frees.
ENCODER_SHARE = 5


class BaseStream(ABC):
    """What a stream knows of its steps, whether one process appends them or many."""

    def __init__(self, record: Record, settings: Settings) -> None:
        self.name, self.dtype, self.step_shape = record.declaration.name, settings.dtype, record.declaration.shape[1:]
        self._settings = settings
        self._block: Block | None = None
        self._restart(record)

    def _restart(self, record: Record) -> None:
        """Go on from what the file holds."""
        self._record, self._length = record, record.declaration.shape[0]
        self._limits, self._averages = RunningLimits(self._settings, record), Averages(self._settings)

    def __len__(self) -> int:
        """The number of steps, flushed or not."""
        return self._length

    @property
    def summary(self) -> Summary:
        """How the steps compressed so far were stored; after `flush`, that is all of them."""
        return self._record.summary

    def _checked_length(self, length: Any) -> int:
        if not hasattr(length, "__index__") or not 0 <= operator.index(length) <= self._length:
            raise InputError(f"{self.name!r} has {self._length} steps, and cannot be cut to {length!r}")
        return operator.index(length)

    def _drop_gathered(self, length: int) -> None:
        """Forget the steps from `length` on, as far as they are still in the block that is filling."""
        if self._block is not None:
            dropped = min(self._length - length, self._block.length)
            self._block.length, self._length = self._block.length - dropped, self._length - dropped

    def _compress(self, block: Block, rounded: bool, corner: Shape) -> None:
        """Encode and write a block, which lies at `corner` in the steps that it belongs to."""
        settings = self._settings

        def survey(surveyor: Surveyor, start: int, stop: int) -> Survey:
            return sequence.survey_with(surveyor, self._blocks(block.values[start:stop]).as_stored())

        def encode(run: Run) -> Chunks:
            return sequence.encode_within(run.tolerance, self._blocks(block.values[run.start : run.stop]), settings)

        def measure(run: Run, chunks: Chunks) -> Array:
            values = block.values[run.start : run.stop]
            sums = (step_sums(settings, values, corner, run, box, chunk) for box, chunk in chunks)
            return self._blocks(values).reduce(sums, np.add, np.zeros((3, run.length)))

        for run in self._limits.runs(block.length, survey, rounded):
            for part, chunks in self._averages.keep(run, encode, measure):
                self._record = self._extended(part.length, chunks)

    @abstractmethod
    def _blocks(self, steps: Array) -> Blocks:
        """Cut this process's part of some steps into chunks."""

    @abstractmethod
    def _extended(self, steps: int, chunks: Chunks) -> Record:
        """Write this process's chunks of so many further steps."""

    def __repr__(self) -> str:
        return f"<tcompress.Stream {self.name!r}: {self._length} steps of {self.dtype} {self.step_shape}>"


class Stream(BaseStream):
    """A variable that grows by one step at a time. Call it from one thread."""

    def __init__(self, writer: FileWriter, name: str, shape: Any, dtype: Any, keywords: VariableKeywords) -> None:
        writer.check()
        if name in writer.streams:
            raise InputError(f"the stream {name!r} is already open")
        shape, dtype, chunks = lengths("shape", shape), storable(dtype), keywords.get("chunks")
        if chunks is not None and (len(chunks := lengths("chunks", chunks)) != 1 + len(shape) or min(chunks) < 1):
            raise InputError(f"chunks must be {1 + len(shape)} positive lengths, the first in steps, not {chunks}")
        steps = block_steps(shape, dtype, writer.memory) if chunks is None else chunks[0]
        block, settings = writer.declare(name, (steps, *shape), dtype, writer.memory // ENCODER_SHARE, keywords)
        super().__init__(*series.start(writer.catalog, block, settings))
        self._writer, self._chunks = writer, None if chunks is None else block.chunk_shape
        writer.add_stream(name, self._hand_over)

    def append(self, step: Any) -> None:
        """Copy a step and return. This waits only while compression lags by its share of the memory.

        Args:
            step: Values of the stream's shape. Floats may be of a wider type; the rounding counts against the bound.
        """
        self._writer.check()
        steps = (
            self._chunks[0]
            if self._chunks
            else block_steps(self.step_shape, self.dtype, self._writer.memory // len(self._writer.streams))
        )
        if self._block is not None and self._block.length >= self._block.capacity:  # an interrupt kept it here
            self._hand_over()
        if self._block is None:
            self._block = Block(self.name, self._settings, self.step_shape, steps)
        self._block.add(step)
        self._length += 1
        if self._block.length >= steps:
            self._hand_over()

    def truncate(self, length: int) -> None:
        """Drop the steps after a checkpoint, and flush the file.

        Args:
            length: How many steps stay.
        """
        self._writer.check()
        self._drop_gathered(length := self._checked_length(length))
        self._writer.flush()
        if length < self._length:
            self._restart(series.cut(self._writer.catalog, self._record, length))
            self._writer.flush()

    def _hand_over(self) -> None:
        """Queue the steps that have gathered."""
        if (block := self._block) is not None and block.length:
            self._writer.background.submit(lambda: self._store(block), block.values.nbytes)
        self._block = None

    def _store(self, block: Block) -> None:
        if block.taken:  # an interrupt just after queueing makes `close` queue it again
            return
        block.taken = True
        self._compress(block, block.rounded, (0,) * block.values.ndim)

    def _blocks(self, steps: Array) -> Blocks:
        memory = self._writer.memory // ENCODER_SHARE
        shape = self._chunks or planned_chunk(steps.shape, self._settings, memory)
        return Threads(self._writer.workers, memory).blocks(steps, self._settings, shape)

    def _extended(self, steps: int, chunks: Chunks) -> Record:
        return series.extend(self._writer.catalog, self._record, steps, chunks, self._limits.sentinels)
