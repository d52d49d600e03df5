"""Threads: chunks run side by side, each with one BLAS thread."""

import os
import threading
from functools import cache
from numbers import Integral
from typing import Any

from threadpoolctl import ThreadpoolController

from tcompress.errors import InputError


def positive(name: str, value: Any) -> int:
    """Return an argument as a positive integer; 1e9 passes too."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool) or value < 1:
        raise InputError(f"{name} must be a positive whole number, not {value!r}")
    return int(value)


def worker_count(workers: int | None) -> int:
    """Return `workers`, or by default the number of cores that this process may use."""
    if workers is not None:
        return positive("workers", workers)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def share_workers(workers: int, chunks: int, room: int) -> tuple[int, int]:
    """Return how many chunks run at once, where memory has `room` for so many, and the workers of each."""
    at_once = max(1, min(workers, chunks, room))
    return at_once, workers // at_once


@cache
def _blas() -> ThreadpoolController:
    import tcompress.codec.chunk  # noqa: F401  (the libraries to control are those that it loads)

    return ThreadpoolController().select(user_api="blas")


def _set_threads(counts: list[tuple[Any, int]]) -> None:
    for library, count in counts:
        library.set_num_threads(count)
    if counts:
        # threadpoolctl ignores every other thread until the one that set a count has left a `limit` block.
        with _no_libraries().limit():
            pass


@cache
def _no_libraries() -> ThreadpoolController:
    return _blas().select(user_api=[])


class _OneBlasThread:
    """Holds BLAS to one thread while any thread is inside: its sums round by the thread count."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._before = [(lib, n) for lib in _blas().lib_controllers if (n := lib.num_threads) != 1]
                _set_threads([(library, 1) for library, _ in self._before])
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                _set_threads(self._before)


one_blas_thread = _OneBlasThread()
