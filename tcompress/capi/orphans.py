"""A helper outlives a solver that dies, to compress its last steps. A restart may come before it has finished.

So such a helper puts a mark beside each of its files, and a new writer waits while the mark is there.
"""

import select
import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from tcompress.base.locks import check_unclaimed, claimed
from tcompress.errors import InputError

_POLL_SECONDS = 0.05


class Watch:
    """Notices the solver's death at once, whatever the helper's other threads are busy with."""

    def __init__(self, channel: socket.socket, paths: Callable[[], Iterable[Path]]) -> None:
        self._paths, self._marks = paths, ExitStack()
        self._descriptor = channel.fileno()
        self._thread = threading.Thread(target=self._mark, name="tcompress-watch", daemon=True)
        self._thread.start()

    def _hangs_up(self, milliseconds: int | None) -> bool:
        """A solver that exits by itself closes only its sending half, and waits for the helper."""
        poll = select.poll()
        poll.register(self._descriptor, select.POLLHUP)
        return bool(poll.poll(milliseconds))

    def _mark(self) -> None:
        self._hangs_up(None)
        for path in self._paths():
            with suppress(InputError, OSError):  # then a restart that comes too soon is refused
                self._marks.enter_context(claimed(_mark_of(path)))

    def has_died(self) -> bool:
        return self._hangs_up(0)

    def finish(self) -> None:
        """Take the marks away, once the files are closed."""
        if self.has_died():
            self._thread.join()
        self._marks.close()


def wait_for_orphan(path: Path) -> None:
    while True:
        try:
            return check_unclaimed(_mark_of(path))
        except InputError:
            time.sleep(_POLL_SECONDS)
        except OSError:  # the writer says what is wrong with the path
            return


def _mark_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.closing")
