"""Collective steps that fail on every rank if they fail on one, so that no rank is left waiting."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, TypeVar

from tcompress.errors import Error, InputError

Result = TypeVar("Result")
# A rank that fails outside our calls waits this long for the others. They may be waiting for it in the
# solver's own exchange, and then only its exception, on its way up, can end the job.
PATIENCE_SECONDS = 10.0
_LEAVING = "leave"


class RankError(Error):
    """A collective call failed on another rank."""


class Team(ABC):
    def __init__(self, comm: Any) -> None:
        """`comm` is the team's own, and false once it is closed. It has mpi4py's `rank` and collectives of objects."""
        self.comm, self.is_first = comm, comm.rank == 0

    def each(self, label: str, work: Callable[[], Result]) -> Result:
        """Do some work on every rank, and return this rank's result if all succeeded."""
        if not self.comm:
            raise InputError("the file is closed")
        try:
            result = work()
        except Exception as error:
            self.report_failure(label, error)
            raise
        if complaint := self._agree(label, None):
            raise RankError(complaint)
        return result

    def report_failure(self, label: str, error: Exception) -> None:
        """Take this rank's part in the others' `each`, and make it fail."""
        self._agree(label, f"{type(error).__name__}: {error}")

    def first(self, label: str, work: Callable[[], Any]) -> Any:
        """Do some work on rank 0 alone; the others get None."""
        return self.each(label, work if self.is_first else lambda: None)

    def told(self, label: str, work: Callable[[], Result]) -> Result:
        """Do some work on rank 0, and give every rank its result."""
        return self.comm.bcast(self.first(label, work))

    def funnel(self, items: list[Any], consume: Callable[[Iterator[Any]], Result]) -> Result:
        """Pass all ranks' items to `consume` on rank 0, which holds only one at a time."""
        others = self._collect(items)

        def receive() -> Result:
            try:
                return consume(chain(items, others))
            finally:
                for _ in others:  # after an error, the senders still wait to be heard
                    pass

        return self.told("funnel", receive)

    def meet_after_error(self) -> bool:
        """Fail the other ranks' calls until they all come here too, and tell whether they did."""
        while votes := self._vote(_LEAVING, True, PATIENCE_SECONDS):
            if votes[1]:
                return True
            self.comm.allgather((_LEAVING, "it left the `with` block by an exception"))
        return False

    def _agree(self, label: str, fault: str | None) -> str | None:
        """Return what went wrong on any rank."""
        if self._vote(label, fault is not None, None) == (False, True):
            return None
        reports = self.comm.allgather((label, fault))
        for rank, (_, other) in enumerate(reports):
            if other is not None:
                return f"rank {rank} failed: {other}"
        return f"the ranks made different calls: {sorted({call for call, _ in reports})}"

    def _vote(self, label: str, failed: bool, patience: float | None) -> tuple[bool, bool] | None:
        """Return whether any rank failed, and whether all are at the same label; None if time runs out."""
        code = zlib.crc32(label.encode(errors="replace"))
        most = self._largest([failed, code, -code], patience)
        return None if most is None else (bool(most[0]), most[1] == -most[2])

    @abstractmethod
    def _largest(self, ballot: list[int], patience: float | None) -> list[int] | None:
        """Return the largest of each of three numbers among the ranks, or None if they do not all come in time."""

    @abstractmethod
    def _collect(self, items: list[Any]) -> Iterator[Any]:
        """Send the items of the other ranks to rank 0, which must take them all from the result."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the communicator."""
