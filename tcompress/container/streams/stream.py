"""Appending a simulation's steps as they are computed."""

import operator
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from tcompress.base.arguments import lengths
from tcompress.base.arrays import Array, Sliceable, storable
from tcompress.base.boxes import Shape
from tcompress.container.format.metadata import Record, Summary
from tcompress.container.streams import series
from tcompress.container.streams.averages import Averages, Chunks, step_sums
from tcompress.container.streams.block import Block, block_steps
from tcompress.container.streams.held import LEAST_GAIN, HeldRoom, HeldSteps, can_be_held, first_part, second_part
from tcompress.container.streams.running_limits import Run, RunningLimits
from tcompress.container.streams.shortage import Shortage
from tcompress.container.write.writer import BLOCK_SHARE, FileWriter
from tcompress.errors import InputError
from tcompress.pipeline import sequence
from tcompress.pipeline.chunking import planned_chunk
from tcompress.pipeline.executor import Blocks, Threads
from tcompress.pipeline.surveyor import Surveyor
from tcompress.spec.keywords import VariableKeywords
from tcompress.spec.settings import Settings
from tcompress.spec.survey import Survey

# Chunks are planned for this part of the memory budget, a third of the encoder's: rough values take nearly twice
# what the plan allows for, and the allocator holds on to some of what each thread frees. Held steps, which are never
# rough, take another third.
ENCODER_SHARE = 5


class BaseStream(ABC):
    """What a stream knows of its steps, whether one process appends them or many."""

    def __init__(self, record: Record, settings: Settings, corner: Shape) -> None:
        """`corner` is where this process's part lies in a step."""
        self._corner, self._shortage = (0, *corner), Shortage()
        self.name, self.dtype, self.step_shape = record.declaration.name, settings.dtype, record.declaration.shape[1:]
        self._settings = settings
        self._block: Block | None = None
        self._restart(record)

    def _restart(self, record: Record) -> None:
        """Go on from what the file holds."""
        self._record, self._length = record, record.declaration.shape[0]
        self._limits, self._averages = RunningLimits(self._settings, record), Averages(self._settings)
        self._held: HeldSteps | None = None
        self._is_rough = False  # its steps gain too little from being held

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

    def _room(self, step_shape: Shape, memory: int, streams: int, shares: int = 1) -> HeldRoom | None:
        """Return what this stream may hold, if the others leave it much shorter blocks than it would have alone."""
        alone, shared = (block_steps(step_shape, self.dtype, each) for each in (memory, memory // streams))
        return HeldRoom(alone, shares * memory // BLOCK_SHARE // streams) if alone >= LEAST_GAIN * shared else None

    def _compress(self, block: Block, rounded: bool, room: HeldRoom | None, is_full: bool) -> None:
        """Encode a block, and write it or hold it. One that `is_full` was ended by memory, and not by a flush."""
        settings, corner = self._settings, self._corner
        if is_full and not settings.bounds.lossless:
            self._shortage.see(block.values, settings.missing.mask)

        def survey(surveyor: Surveyor, start: int, stop: int) -> Survey:
            return sequence.survey_with(surveyor, self._blocks(block.values[start:stop]).as_stored())

        def encode(run: Run) -> Chunks:
            return sequence.encode_within(run.tolerance, self._blocks(block.values[run.start : run.stop]), settings)

        def measure(run: Run, chunks: Chunks) -> Array:
            values = block.values[run.start : run.stop]
            sums = (step_sums(settings, values, corner, run, box, chunk) for box, chunk in chunks)
            return self._blocks(values).reduce(sums, np.add, np.zeros((3, run.length)))

        for run in self._limits.runs(block.length, survey, rounded):
            if room and (is_full or self._held) and self._hold(run, block.values[run.start : run.stop], room):
                continue
            self._release()
            for part, chunks in self._averages.keep(run, encode, measure):
                self._record = self._extended(part.length, chunks)
            if is_full and run.length == block.length:
                self._shortage.cut_short(block.length)

    def _hold(self, run: Run, values: Array, room: HeldRoom) -> bool:
        """Keep a run in a compact form, if that pays. All processes decide alike."""
        if self._is_rough or not can_be_held(run.tolerance, self._settings):
            return False
        # Cut as the long chunks will be, each of these is decoded only once.
        shape = run.length, *self._chunk_shape((room.steps, *values.shape[1:]))[1:]
        quick = replace(self._settings, options=replace(self._settings.options, effort="fast", method="auto"))
        blocks = self._blocks(values, shape)
        chunks = list(sequence.encode_within(first_part(run.tolerance), blocks, quick))
        own = np.array([sum(len(chunk.data) for _, chunk in chunks), values.nbytes])
        nbytes, raw_bytes = blocks.reduce([own], np.maximum, 0 * own).tolist()
        if LEAST_GAIN * nbytes > raw_bytes:
            self._is_rough = True
            return False
        if self._held and self._held.nbytes + nbytes > room.nbytes:
            self._shortage.cut_short(len(self._held))
            self._release()
        if self._held and not self._held.admits(run.tolerance):
            self._release()
        self._held = self._held or HeldSteps(self._settings, run.tolerance, values.shape[1:], self._corner)
        self._held.add(run.length, run.tolerance, chunks, nbytes)
        if len(self._held) + run.length > room.steps:
            self._shortage.cut_short(len(self._held))
            self._release()
        return True

    def _release(self) -> None:
        """Encode the held steps together, and write them."""
        held, self._held = self._held, None
        if held:
            chunks = sequence.encode_within(second_part(held.tolerance), self._blocks(held), self._settings)
            self._record = self._extended(len(held), ((box, held.with_first_errors(box, each)) for box, each in chunks))

    @abstractmethod
    def _chunk_shape(self, shape: Shape) -> Shape:
        """Return the chunks for this process's part of some steps."""

    @abstractmethod
    def _blocks(self, steps: Sliceable, chunk_shape: Shape | None = None) -> Blocks:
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
        super().__init__(*series.start(writer.catalog, block, settings), (0,) * len(shape))
        self._writer, self._chunks = writer, None if chunks is None else block.chunk_shape
        writer.add_stream(name, self._hand_over_all)

    def append(self, step: Any) -> None:
        """Copy a step and return. This waits only while compression lags by its share of the memory.

        Args:
            step: Values of the stream's shape. Floats may be of a wider type; the rounding counts against the bound.
        """
        self._writer.check()
        self._shortage.warn(self.name, self._writer)
        steps = (
            self._chunks[0]
            if self._chunks
            else block_steps(self.step_shape, self.dtype, self._writer.memory // len(self._writer.streams))
        )
        if self._block is not None and self._block.length >= self._block.capacity:  # an interrupt kept it here
            self._hand_over(is_full=True)
        if self._block is None:
            self._block = Block(self.name, self._settings, self.step_shape, steps)
        self._block.add(step)
        self._length += 1
        if self._block.length >= steps:
            self._hand_over(is_full=True)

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

    def _hand_over(self, is_full: bool) -> None:
        """Queue the steps that have gathered. Neither memory nor the other streams bear on a user's own chunks."""
        writer, is_planned = self._writer, self._chunks is None
        if (block := self._block) is not None and block.length:
            room = self._room(self.step_shape, writer.memory, len(writer.streams)) if is_planned else None
            writer.background.submit(lambda: self._store(block, room, is_full and is_planned), block.values.nbytes)
        self._block = None

    def _hand_over_all(self) -> None:
        self._hand_over(is_full=False)
        self._writer.background.submit(self._release, 0)

    def _store(self, block: Block, room: HeldRoom | None, is_full: bool) -> None:
        if block.taken:  # an interrupt just after queueing makes `close` queue it again
            return
        block.taken = True
        self._compress(block, block.rounded, room, is_full)

    def _chunk_shape(self, shape: Shape) -> Shape:
        return self._chunks or planned_chunk(shape, self._settings, self._writer.memory // ENCODER_SHARE)

    def _blocks(self, steps: Sliceable, chunk_shape: Shape | None = None) -> Blocks:
        threads = Threads(self._writer.workers, self._writer.memory // ENCODER_SHARE)
        return threads.blocks(steps, self._settings, chunk_shape or self._chunk_shape(steps.shape))

    def _extended(self, steps: int, chunks: Chunks) -> Record:
        return series.extend(self._writer.catalog, self._record, steps, chunks, self._limits.sentinels)
