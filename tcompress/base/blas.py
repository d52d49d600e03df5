"""Holding BLAS to one thread.

Chunks run side by side on threads of their own. And on small problems, the idle one of NumPy's and SciPy's
thread pools slows the other.
"""

import sys
import threading
from contextlib import ContextDecorator
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


def _blas() -> ThreadpoolController:
    return _loaded_blas(with_scipy=hasattr(sys.modules.get("scipy.linalg"), "blas"))


@cache
def _loaded_blas(with_scipy: bool) -> ThreadpoolController:
    """Search the loaded libraries. That is slow, so it is repeated only once SciPy has brought its own BLAS."""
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


class _OneBlasThread(ContextDecorator):
    """Holds BLAS to one thread while any thread is inside: its sums round by the thread count."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0
        self._before: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            # Also while another thread is inside, since a library may have been loaded after it entered.
            threaded = [(lib, n) for lib in _blas().lib_controllers if (n := lib.num_threads) != 1]
            _set_threads([(library, 1) for library, _ in threaded])
            self._before += threaded
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                _set_threads(self._before)
                self._before = []


one_blas_thread = _OneBlasThread()
