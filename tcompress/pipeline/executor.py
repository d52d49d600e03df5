"""Where the pipeline's work runs: the interface, and the threads of this process. Dask and MPI are plugins."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np

from tcompress.base.arrays import Array, Sliceable
from tcompress.base.boxes import Box, Shape, grid, slabs
from tcompress.base.threads import ordered_map, share_workers
from tcompress.pipeline.chunking import peak_bytes
from tcompress.spec.settings import Settings

Result = TypeVar("Result")
# Takes a block's values, its box in the variable, and how many threads it may use. It must pickle.
Task = Callable[[Array, Box, int], Result]
_SLAB_CELLS = 1 << 20
_PART_CELLS = 1 << 22  # the most that a model gives to one thread


class Blocks(Protocol):
    """A variable's values, cut into blocks that may lie in several processes."""

    @property
    def shape(self) -> Shape:
        """Of the whole variable."""

    @property
    def count(self) -> int:
        """Of the blocks in all processes."""

    def map(self, task: Task[Result]) -> Iterator[tuple[Box, Result]]:
        """Yield the box and the result of each block for which this process answers."""

    def reduce(self, results: Iterable[Result], combine: Callable[[Result, Result], Result], neutral: Result) -> Result:
        """Combine the results of all processes, and return the outcome in each."""

    def as_stored(self) -> "Blocks":
        """Return the same values in the blocks that are quickest to read, for work to which their shape is nothing."""


class Executor(Protocol):
    def blocks(self, source: Sliceable, settings: Settings, shape: Shape, tile: Shape | None = None) -> Blocks:
        """Cut a source into blocks of a shape. A `tile` is the shape in which it is best read, if that is another."""


@dataclass(frozen=True)
class ThreadBlocks:
    """The source is read on the calling thread, and as many blocks are in flight as `memory` allows."""

    source: Sliceable
    settings: Settings
    boxes: list[Box]  # in the source
    workers: int
    memory: int
    shape: Shape
    origin: Shape  # of the source, in the variable

    @property
    def count(self) -> int:
        return len(self.boxes)

    def map(self, task: Task[Result]) -> Iterator[tuple[Box, Result]]:
        return self.map_each(lambda values, box: task)

    def map_each(self, task_for: Callable[[Array, Box], Task[Result]]) -> Iterator[tuple[Box, Result]]:
        """Like `map`, with a task for each block. That is made on the calling thread, which may read more for it."""
        at_once, threads = self._sharing() if self.workers > 1 and self.boxes else (1, 1)
        blocks = ((self.settings.read(self.source, box), box.moved(self.origin)) for box in self.boxes)
        jobs = ((task_for(*block), *block) for block in blocks)
        return ordered_map(lambda job: (job[2], job[0](job[1], job[2], threads)), jobs, at_once)

    def _sharing(self) -> tuple[int, int]:
        """Return how many blocks are in flight, and the threads of each."""
        largest = self.boxes[0]
        peak = peak_bytes(largest.shape, self.settings)
        at_once, threads = share_workers(self.workers, len(self.boxes), self.memory // peak)
        # Each further thread works on a part of the block. Together they may add half as much memory again.
        per_thread = peak * min(1, _PART_CELLS / largest.size)
        return at_once, min(threads, 1 + int(self.memory / at_once / 2 / per_thread))

    def reduce(self, results: Iterable[Result], combine: Callable[[Result, Result], Result], neutral: Result) -> Result:
        results = iter(results)
        return functools.reduce(combine, results, next(results, neutral))

    def as_stored(self) -> "ThreadBlocks":
        if not isinstance(self.source, np.ndarray) or (self.count == 1 and self.source.size <= _SLAB_CELLS):
            return self
        return replace(self, boxes=list(slabs(Box.whole(self.source.shape), _SLAB_CELLS)))


@dataclass(frozen=True)
class Threads:
    workers: int
    memory: int

    def blocks(self, source: Sliceable, settings: Settings, shape: Shape, tile: Shape | None = None) -> ThreadBlocks:
        whole = Box.whole(tuple(source.shape))
        boxes = [whole] if shape == whole.shape and whole.size else list(grid(whole.shape, shape))
        if len(boxes) == 1:  # then it is read only once
            source = settings.read(source, whole)
        return ThreadBlocks(source, settings, boxes, self.workers, self.memory, whole.shape, whole.start)
