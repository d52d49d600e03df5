"""Appending a simulation's steps as they are computed."""

import math
import operator
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tcompress.base.arrays import Array, as_array
from tcompress.base.boxes import Box, Shape, grid, slabs
from tcompress.container.format.metadata import Record, Summary
from tcompress.container.streams import series
from tcompress.container.streams.averages import Averages, Chunks, step_sums
from tcompress.container.streams.running_limits import Run, RunningLimits
from tcompress.errors import InputError
from tcompress.pipeline.chunking import AXIS_LENGTH, FEW_VALUES
from tcompress.pipeline.recipe import Recipe
from tcompress.pipeline.surveyor import Surveyor
from tcompress.spec.survey import Survey, merged

if TYPE_CHECKING:
    from tcompress.container.write.writer import Writer

# The memory budget in fifths: one for the blocks that fill, one for those that wait, and three to encode.
# Chunks are planned for one of those three: rough values take nearly twice what the plan allows for, and
# the allocator holds on to some of what each thread frees.
BLOCK_SHARE = ENCODER_SHARE = 5
_SURVEY_CELLS = 1 << 18


@cache
def block_steps(step_shape: Shape, dtype: np.dtype, memory: int) -> int:
    """Return how many steps are compressed together, under a memory budget for one stream."""
    size = max(math.prod(step_shape), 1)
    return max(1, min(memory // BLOCK_SHARE // (size * dtype.itemsize), max(AXIS_LENGTH, FEW_VALUES // size)))


def survey_part(surveyor: Surveyor, values: Array, start: Shape, whole: Shape) -> Survey:
    """Survey values that lie at `start`, by slabs: a surveyor may make copies several times as large."""
    boxes = slabs(Box.whole(values.shape), _SURVEY_CELLS)
    return merged(surveyor(values[box.key], box.moved(start).start, whole) for box in boxes)


class Block:
    """Copies of the steps that wait to be compressed together."""

    def __init__(self, name: str, recipe: Recipe, step_shape: Shape, capacity: int) -> None:
        self._name, self._recipe = name, recipe
        self._buffer = np.empty((capacity, *step_shape), recipe.dtype)  # takes memory only as it fills
        self.capacity, self.length = capacity, 0
        self.rounded = self.taken = False

    @property
    def values(self) -> Array:
        return self._buffer[: self.length]

    def add(self, step: Any) -> None:
        step, place = as_array(step), self._buffer[self.length, ...]
        if step.shape != place.shape:
            raise InputError(f"a step of {self._name!r} must have the shape {place.shape}, not {step.shape}")
        step = self._recipe.unmasked(step)
        if step.dtype == place.dtype:
            place[...] = step
        else:
            self._convert(step, place)
        self.length += 1

    def _convert(self, step: Array, place: Array) -> None:
        """Copy a step of another dtype. Only lossy floats may change, at the cost of their bound."""
        bounds = self._recipe.bounds
        may_round = place.dtype.kind in "fc" and not bounds.lossless
        underflow: Any = "raise" if bounds.pointwise_rel_error is not None and not bounds.floor else "ignore"
        refusal = f"a step of dtype {step.dtype} has values that {self._name!r}, of {place.dtype}, cannot hold"
        numbers = step.dtype.kind in "biuf" and place.dtype.kind in "biufc"
        if not numbers and step.dtype.kind != place.dtype.kind:
            raise InputError(refusal)
        try:
            with np.errstate(over="raise", under=underflow, invalid="ignore"):
                place[...] = step
        except FloatingPointError as error:
            raise InputError(refusal) from error
        if not (self.rounded or np.array_equal(place, step, equal_nan=place.dtype.kind in "fcMm")):
            if not may_round:
                raise InputError(refusal)
            self.rounded = True


class BaseStream:
    """What a stream knows of its steps, whether one process appends them or many."""

    def __init__(self, record: Record, recipe: Recipe) -> None:
        self.name, self.dtype, self.step_shape = record.declaration.name, recipe.dtype, record.declaration.shape[1:]
        self._recipe = recipe
        self._block: Block | None = None
        self._restart(record)

    def _restart(self, record: Record) -> None:
        """Go on from what the file holds."""
        self._record, self._length = record, record.declaration.shape[0]
        self._limits, self._averages = RunningLimits(self._recipe, record), Averages(self._recipe)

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

    def __repr__(self) -> str:
        return f"<tcompress.Stream {self.name!r}: {self._length} steps of {self.dtype} {self.step_shape}>"


class Stream(BaseStream):
    """A variable that grows by one step at a time. Call it from one thread."""

    def __init__(self, writer: "Writer", record: Record, recipe: Recipe, chunks: Shape | None) -> None:
        super().__init__(record, recipe)
        self._writer, self._chunks = writer, chunks

    def append(self, step: Any) -> None:
        """Copy a step and return. This waits only while compression lags by its share of the memory."""
        self._writer.check()
        steps = (
            self._chunks[0] if self._chunks else block_steps(self.step_shape, self.dtype, self._writer.stream_memory)
        )
        if self._block is not None and self._block.length >= self._block.capacity:  # an interrupt kept it here
            self.hand_over()
        if self._block is None:
            self._block = Block(self.name, self._recipe, self.step_shape, steps)
        self._block.add(step)
        self._length += 1
        if self._block.length >= steps:
            self.hand_over()

    def truncate(self, length: int) -> None:
        """Keep only the first `length` steps, and flush the file."""
        self._writer.check()
        self._drop_gathered(length := self._checked_length(length))
        self._writer.flush()
        if length < self._length:
            self._restart(series.cut(self._writer.catalog, self._record, length))
            self._writer.flush()

    def hand_over(self) -> None:
        """Queue the steps that have gathered."""
        if (block := self._block) is not None and block.length:
            self._writer.background.submit(lambda: self._store(block), block.values.nbytes)
        self._block = None

    def _store(self, block: Block) -> None:
        if block.taken:  # an interrupt just after queueing makes `close` queue it again
            return
        block.taken = True

        def survey(surveyor: Surveyor, start: int, stop: int) -> Survey:
            return survey_part(surveyor, block.values[start:stop], *Box.whole((stop - start, *self.step_shape)))

        recipe, writer, encode = self._recipe, self._writer, partial(self._encode, block.values)
        measure = partial(step_sums, recipe, block.values, writer.workers)
        for run in self._limits.runs(block.length, survey, block.rounded):
            for part, chunks in self._averages.keep(run, encode, measure):
                self._record = series.extend(writer.catalog, self._record, part.length, chunks, self._limits.sentinels)

    def _encode(self, block: Array, run: Run) -> Chunks:
        values, memory = block[run.start : run.stop], self._writer.memory // ENCODER_SHARE
        boxes = grid(values.shape, self._chunks or self._recipe.chunk_shape(values.shape, memory))
        return self._recipe.encode(values, boxes, run.tolerance, self._writer.workers, memory)
