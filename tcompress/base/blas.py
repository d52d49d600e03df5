"""Holding BLAS to one thread, since chunks run side by side on threads of their own."""

import threading
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _blas() -> ThreadpoolController:
    import numpy  # noqa: F401  (its BLAS is the one that the codec calls)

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
