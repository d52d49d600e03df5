"""Appending a simulation's steps as they are computed."""

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from tcompress.codec.settings import Array
from tcompress.codec.survey import Survey, Surveyor
from tcompress.container import series
from tcompress.container.boxes import Box, Shape, grid
from tcompress.container.horizon import Horizon
from tcompress.container.metadata import Record, Summary
from tcompress.container.plan import AXIS_LENGTH, FEW_VALUES
from tcompress.container.recipe import Recipe
from tcompress.container.values import as_array
from tcompress.errors import InputError

if TYPE_CHECKING:
    from tcompress.container.writer import Writer

# The memory budget in quarters: one for the blocks that fill, one for those that wait, two to encode.
BLOCK_SHARE, ENCODER_SHARE = 4, 2


def block_steps(step_shape: Shape, dtype: np.dtype, memory: int) -> int:
    """Return how many steps are compressed together, under a memory budget for one stream."""
    size = max(math.prod(step_shape), 1)
    return max(1, min(memory // BLOCK_SHARE // (size * dtype.itemsize), max(AXIS_LENGTH, FEW_VALUES // size)))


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

    def drop(self, steps: int) -> int:
        """Forget up to so many of the last steps, and return how many that was."""
        dropped = min(steps, self.length)
        self.length -= dropped
        return dropped


class Stream:
    """A variable that grows by one step at a time. Call it from one thread."""

    def __init__(self, writer: "Writer", record: Record, recipe: Recipe, chunks: Shape | None) -> None:
        self._writer, self._record, self._recipe, self._chunks = writer, record, recipe, chunks
        self.name, self.dtype = record.declaration.name, recipe.dtype
        self.step_shape = record.declaration.shape[1:]
        self._length = record.declaration.shape[0]
        self._horizon = Horizon(recipe, record)
        self._block: Block | None = None
        self.plan_blocks(writer.memory)

    def __len__(self) -> int:
        """The number of steps, flushed or not."""
        return self._length

    @property
    def summary(self) -> Summary:
        """How the steps compressed so far were stored; after `flush`, that is all of them."""
        return self._record.summary

    def append(self, step: Any) -> None:
        """Copy a step and return. This waits only while compression lags by the whole memory budget."""
        self._writer.check()
        if self._block is not None and self._block.length >= self._block.capacity:
            self.hand_over()
        if self._block is None:
            self._block = Block(self.name, self._recipe, self.step_shape, self._steps)
        self._block.add(step)
        self._length += 1
        if self._block.length >= min(self._steps, self._block.capacity):
            self.hand_over()

    def truncate(self, length: int) -> None:
        """Keep only the first `length` steps, and flush the file."""
        self._writer.check()
        length = checked_length(self.name, length, self._length)
        if self._block is not None:
            self._length -= self._block.drop(self._length - length)
        self._writer.flush()
        if length < self._length:
            self._record = series.cut(self._writer.ledger, self._record, length)
            self._length, self._horizon = length, Horizon(self._recipe, self._record)
            self._writer.flush()

    def plan_blocks(self, memory: int) -> None:
        """Set this stream's part of the memory budget."""
        self._steps = self._chunks[0] if self._chunks else block_steps(self.step_shape, self.dtype, memory)

    def hand_over(self) -> None:
        """Queue the steps that have gathered."""
        if (block := self._block) is not None and block.length:
            self._writer.background.submit(lambda: self._store(block), block.values.nbytes)
        self._block = None

    def _store(self, block: Block) -> None:
        if block.taken:  # an interrupt just after queueing makes `close` queue it again
            return
        block.taken = True
        recipe, writer = self._recipe, self._writer
        memory = writer.memory // ENCODER_SHARE

        def survey(surveyor: Surveyor, start: int, stop: int) -> Survey:
            return surveyor(block.values[start:stop], *Box.whole((stop - start, *self.step_shape)))

        for start, stop, tolerance in self._horizon.runs(block.length, survey, block.rounded):
            values = block.values[start:stop]
            boxes = grid(values.shape, self._chunks or recipe.chunk_shape(values.shape, memory))
            chunks = recipe.encode(values, boxes, tolerance, writer.workers, memory)
            self._record = series.extend(writer.ledger, self._record, len(values), chunks, self._horizon.sentinels)

    def __repr__(self) -> str:
        return f"<tcompress.Stream {self.name!r}: {self._length} steps of {self.dtype} {self.step_shape}>"


def checked_length(name: str, length: Any, steps: int) -> int:
    if not hasattr(length, "__index__") or not 0 <= operator.index(length) <= steps:
        raise InputError(f"{name!r} has {steps} steps, and cannot be cut to {length!r}")
    return operator.index(length)
