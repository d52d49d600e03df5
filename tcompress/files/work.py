"""The threads, memory and progress of one job."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tcompress.base.arguments import positive
from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.base.threads import worker_count
from tcompress.errors import InputError
from tcompress.pipeline.executor import Executor, Threads
from tcompress.sources.access.tiles import Advance, Workspace

LEAST_MEMORY = 1 << 20
# Called with the stage's name, the bytes that it has done, and the bytes that it has in all.
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Work:
    workers: int
    memory: int
    progress: Progress | None = None
    cluster: Executor | None = None  # a `plugins.dask.Cluster`, whose workers then read and encode the fields

    @classmethod
    def of(cls, workers: int | None = None, memory: int = DEFAULT_MEMORY, progress: Progress | None = None) -> "Work":
        if positive("memory", memory) < LEAST_MEMORY:
            raise InputError(f"memory must be at least 1 MiB, not {memory} bytes")
        return cls(worker_count(workers), int(memory), progress)

    @property
    def codec_memory(self) -> int:
        return self.memory * 3 // 4

    @property
    def threads(self) -> Threads:
        return Threads(self.workers, self.codec_memory)

    def space(self, scratch: Path | None = None) -> Workspace:
        return Workspace(self.memory // 4, scratch)

    def stage(self, name: str, total: int) -> Advance:
        """Begin a stage, and return what any thread calls as it gets through bytes."""
        done, lock = 0, threading.Lock()

        def advance(count: int) -> None:
            nonlocal done
            with lock:
                done += count
                if self.progress:
                    self.progress(name, min(done, total), total)

        advance(0)
        return advance
