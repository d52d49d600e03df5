"""Files side by side on threads, within one budget of memory."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Protocol, TypeVar

from tcompress.errors import Error
from tcompress.files.trees.results import FileOutcome, Report
from tcompress.files.trees.workshop import Busy
from tcompress.files.work import Work
from tcompress.sources.formats.registry import head_of, recognise

BYTES_PER_VALUE = 128  # that the work on a file may take at its peak
RETRY_SECONDS = 0.1
# h5py has a lock of its own. The netCDF library has none, and breaks if two threads are in it, even for two files.
NETCDF_LIBRARY = threading.Lock()


class Task(Protocol):
    @property
    def size(self) -> int: ...

    def failure(self, error: str) -> FileOutcome: ...


SomeTask = TypeVar("SomeTask", bound=Task)


class Crew:
    """Each worker stands for an equal part of the memory. A file takes as many workers as it needs parts."""

    def __init__(self, work: Work, stage: str, tasks: Sequence[Task], report: Report | None = None) -> None:
        self.work, self._report = work, report
        self._advance = work.stage(stage, sum(task.size for task in tasks))
        self._free, self._turn = threading.Semaphore(work.workers), threading.Lock()
        self._reporting, self._stopped = threading.Lock(), threading.Event()
        self._least = 1

    def run(self, do: Callable[[SomeTask], list[FileOutcome]], tasks: Sequence[SomeTask]) -> list[FileOutcome]:
        """Do every task, whichever fail. One that another job has in hand is tried again, until that job lets go."""

        def attempt(task: SomeTask) -> list[FileOutcome] | None:
            try:
                outcomes = do(task)
            except Busy:
                return None
            except Exception as error:
                self.check_running()
                outcomes = [task.failure(error_text(error))]
            with self._reporting:
                self._advance(task.size)
                for outcome in outcomes if self._report else ():
                    self._report(outcome)  # type: ignore[misc]
            return outcomes

        done: list[FileOutcome] = []
        pool = ThreadPoolExecutor(self.work.workers, "tcompress-tree")
        try:
            while tasks:
                self._least = max(1, self.work.workers // len(tasks))
                results = list(map(_interruptible_result, [pool.submit(attempt, task) for task in tasks]))
                done += [outcome for outcomes in results for outcome in outcomes or ()]
                tasks = [task for task, outcomes in zip(tasks, results) if outcomes is None]
                self._stopped.wait(RETRY_SECONDS if tasks else 0)
        except BaseException:
            self._stopped.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
        return done

    @contextmanager
    def share(self, values: int) -> Iterator[Work]:
        """Wait for the workers and the memory that a file of so many values needs."""
        work = self.work
        count = min(work.workers, max(self._least, math.ceil(values * BYTES_PER_VALUE * work.workers / work.memory)))
        with self._turn:
            for _ in range(count):
                self._free.acquire()
        try:
            self.check_running()
            # The whole budget still chooses the chunks, so that a file gets the same bytes as it would alone.
            yield replace(work, workers=count, progress=lambda *_: self.check_running())
        finally:
            self._free.release(count)

    def check_running(self) -> None:
        """An interrupt strikes only the main thread. This passes it on."""
        if self._stopped.is_set():
            raise CancelledError


def _interruptible_result(future: Future[list[FileOutcome] | None]) -> list[FileOutcome] | None:
    """Wake now and then: on Windows, Ctrl-C does not end a wait."""
    while not wait([future], RETRY_SECONDS).done:
        pass
    return future.result()


def library_turn(originals: Sequence[Path]) -> AbstractContextManager[object]:
    """Wait for the netCDF library, if verifying these files may call it."""
    formats = (recognise(path, head_of(path)) if path.is_file() else None for path in originals)
    is_safe = all(format and (format.has_filters or format.is_single_array) for format in formats)
    return nullcontext() if is_safe else NETCDF_LIBRARY


def error_text(error: Exception) -> str:
    return str(error) if isinstance(error, Error | OSError) else f"{type(error).__name__}: {error}"
