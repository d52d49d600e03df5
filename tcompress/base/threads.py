"""Work on threads, with results in order."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tcompress.base.arguments import positive

Item = TypeVar("Item")
Result = TypeVar("Result")


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """Like `map`, on threads. Items are drawn on the calling thread, and only as workers come free."""
    if workers == 1:
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    free = threading.Semaphore(workers)
    with ThreadPoolExecutor(workers, "tcompress") as pool:
        for item in items:
            free.acquire()
            pending.append(_start(pool, function, item))
            pending[-1].add_done_callback(lambda _: free.release())
            del item
            while pending and (pending[0].done() or len(pending) > 2 * workers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _start(pool: ThreadPoolExecutor, function: Callable[[Item], Result], item: Item) -> Future[Result]:
    try:
        return pool.submit(function, item)
    except RuntimeError:  # pools take no work once the main thread has ended, when open files are yet to close
        done: Future[Result] = Future()
    done.set_result(function(item))
    return done


def each(function: Callable[[Item], Result], items: Iterable[Item], workers: int) -> list[Result]:
    """Return the result for every item; a single item runs on the calling thread."""
    listed = list(items)
    return list(ordered_map(function, listed, max(1, min(workers, len(listed)))))


def worker_count(workers: int | None) -> int:
    """Return `workers`, or by default the number of cores that this process may use."""
    if workers is not None:
        return positive("workers", workers)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def share_workers(workers: int, chunks: int, room: int) -> tuple[int, int]:
    """Return how many chunks run at once, where memory has `room` for so many, and the workers of each."""
    at_once = max(1, min(workers, chunks, room))
    return at_once, workers // at_once
