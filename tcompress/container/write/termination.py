"""Turning SIGTERM, with which a batch system ends a job, into an exception while streams are being written.

The `with` blocks then close their files as they do after Ctrl-C, and the last of them ends the process by SIGTERM.
"""

import ctypes
import signal
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Self

from tcompress.base.system import system

# Unlike `signal.getsignal`, this also sees a handler that compiled code has set. None is the default action.
_current_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))


class Terminated(SystemExit):
    """SIGTERM has arrived."""


class _Guard:
    def __init__(self) -> None:
        self._files: set[object] = set()
        self._handler: int | None = None  # the address of ours, while it is set
        self._received = self._closing = False

    def protect(self, file: object) -> None:
        """Guard a file until it leaves its `with` block, unless the program deals with SIGTERM itself."""
        if threading.current_thread() is not threading.main_thread():
            return
        if _current_handler(signal.SIGTERM) is None:
            signal.signal(signal.SIGTERM, self._receive)
            self._handler = _current_handler(signal.SIGTERM)
        if self._handler is not None:
            self._files.add(file)

    def _receive(self, *_: object) -> None:
        self._received = True
        self.check()

    def check(self) -> None:
        """Raise if SIGTERM has arrived. The first exception is lost if it strikes in a callback or a finaliser."""
        if self._received and not self._closing and threading.current_thread() is threading.main_thread():
            raise Terminated(128 + signal.SIGTERM)

    @contextmanager
    def leaving(self, file: object, before_the_end: Callable[[], None]) -> Iterator[None]:
        """Hold SIGTERM back while a file closes, and then let it take its course."""
        if file not in self._files:
            yield
            return
        self._closing = True
        try:
            yield
        except BaseException:
            if self._received:  # the process ends before the error could be shown
                traceback.print_exc()
            raise
        finally:
            self._files.remove(file)
            if not self._files:
                self._end(before_the_end)
            self._closing = False
            self.check()

    def _end(self, before_the_end: Callable[[], None]) -> None:
        try:
            if self._received:
                before_the_end()
        finally:
            self._restore()
            if self._received:
                signal.raise_signal(signal.SIGTERM)

    def _restore(self) -> None:
        if signal.getsignal(signal.SIGTERM) == self._receive and _current_handler(signal.SIGTERM) == self._handler:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        self._handler = None

    def forget(self) -> None:
        """In a forked child, which writes none of these files."""
        self._restore()
        self._files.clear()
        self._received = self._closing = False


class GuardedFile:
    """A file that is guarded from SIGTERM once it is both inside a `with` block and has streams."""

    streams: Mapping[str, object]
    _in_with_block = False

    def _protect_streams(self) -> None:
        if self._in_with_block and self.streams:
            sigterm.protect(self)

    def __enter__(self) -> Self:
        self._in_with_block = True
        self._protect_streams()
        return self


sigterm = _Guard()
system.at_fork(after_in_child=sigterm.forget)
