"""Collective steps that fail on every rank if they fail on one, so that no rank is left waiting."""

import time
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from tcompress.errors import Error, InputError
from tcompress.extras import needs

with needs("mpi"):
    from mpi4py import MPI

Result = TypeVar("Result")
# A rank that fails outside our calls waits this long for the others. They may be waiting for it in the
# solver's own exchange, and then only its exception, on its way up, can end the job.
PATIENCE_SECONDS = 10.0
_LEAVING = "leave"


class RankError(Error):
    """A collective call failed on another rank."""


class Team:
    def __init__(self, comm: Any) -> None:
        self.comm: Any = (MPI.COMM_WORLD if comm is None else comm).Dup()
        self.is_first = self.comm.rank == 0

    def each(self, label: str, work: Callable[[], Result]) -> Result:
        """Do some work on every rank, and return this rank's result if all succeeded."""
        if not self.comm:
            raise InputError("the file is closed")
        try:
            result = work()
        except Exception as error:
            self._agree(label, f"{type(error).__name__}: {error}")
            raise
        if complaint := self._agree(label, None):
            raise RankError(complaint)
        return result

    def first(self, label: str, work: Callable[[], Any]) -> Any:
        """Do some work on rank 0 alone; the others get None."""
        return self.each(label, work if self.is_first else lambda: None)

    def told(self, label: str, work: Callable[[], Result]) -> Result:
        """Do some work on rank 0, and give every rank its result."""
        return self.comm.bcast(self.first(label, work))

    def funnel(self, items: list[Any], consume: Callable[[Iterator[Any]], Result]) -> Result:
        """Pass all ranks' items to `consume` on rank 0, which holds only one at a time."""
        counts = self.comm.gather(len(items))
        if not self.is_first:
            for item in items:
                self.comm.ssend(item, 0)

        def receive() -> Result:
            others = (self.comm.recv(source=rank) for rank in range(1, len(counts)) for _ in range(counts[rank]))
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
        ballot = np.array([failed, code, -code], np.int64)
        request = self.comm.Iallreduce(MPI.IN_PLACE, ballot, MPI.MAX)
        if patience is None:
            request.Wait()
        deadline = time.monotonic() + (patience or 0)
        while not request.Test():
            if time.monotonic() > deadline:
                _stranded.append((request, ballot))
                self.comm = MPI.COMM_NULL
                return None
            time.sleep(1e-3)
        return bool(ballot[0]), bool(ballot[1] == -ballot[2])

    def close(self) -> None:
        if self.comm:
            self.comm.Free()


# Votes that the other ranks have not joined. MPI may yet write to their buffers.
_stranded: list[Any] = []
