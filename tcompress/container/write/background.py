"""The thread that compresses streams while the simulation goes on."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait


class Background:
    """Runs jobs in order. After one fails the rest are skipped, and every call raises its error."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._pool = ThreadPoolExecutor(1, "tcompress-stream")
        self._pending: deque[tuple[Future[None], int]] = deque()
        self.error: BaseException | None = None

    def submit(self, job: Callable[[], None], nbytes: int) -> None:
        """Queue a job that holds `nbytes`, first waiting until those fit beside the others'."""
        while self._pending and (self._pending[0][0].done() or nbytes > self._room):
            self._finish_oldest()
        try:
            self._pending.append((self._pool.submit(self._run, job), nbytes))
            self._room -= nbytes
        except RuntimeError:  # pools take no work once the main thread has ended
            self.wait()
            self._run(job)

    def _run(self, job: Callable[[], None]) -> None:
        try:
            if self.error is None:
                job()
        except BaseException as error:
            self.error = error

    def _finish_oldest(self) -> None:
        self._pending[0][0].result()
        self._room += self._pending.popleft()[1]

    def wait(self) -> None:
        while self._pending:
            self._finish_oldest()

    def settle(self) -> None:
        """Like `wait`, for any thread."""
        wait([future for future, _ in self._pending.copy()])

    def check(self) -> None:
        if self.error is not None:
            raise self.error

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
