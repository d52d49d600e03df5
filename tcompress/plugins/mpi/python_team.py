"""The team of a Python program, whose ranks talk through mpi4py."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from tcompress.extras import needs
from tcompress.plugins.mpi.team import Team

with needs("mpi"):
    from mpi4py import MPI


class PythonTeam(Team):
    def __init__(self, comm: Any) -> None:
        super().__init__((MPI.COMM_WORLD if comm is None else comm).Dup())

    def _largest(self, ballot: list[int], patience: float | None) -> list[int] | None:
        numbers = np.array(ballot, np.int64)
        request = self.comm.Iallreduce(MPI.IN_PLACE, numbers, MPI.MAX)
        if patience is None:
            request.Wait()
        deadline = time.monotonic() + (patience or 0)
        while not request.Test():
            if time.monotonic() > deadline:
                _stranded.append((request, numbers))
                self.comm = MPI.COMM_NULL
                return None
            time.sleep(1e-3)
        return numbers.tolist()

    def _collect(self, items: list[Any]) -> Iterator[Any]:
        counts = self.comm.gather(len(items))
        if self.is_first:
            return (self.comm.recv(source=rank) for rank in range(1, len(counts)) for _ in range(counts[rank]))
        for item in items:
            self.comm.ssend(item, 0)
        return iter(())

    def close(self) -> None:
        if self.comm:
            self.comm.Free()


# Votes that the other ranks have not joined. MPI may yet write to their buffers.
_stranded: list[Any] = []
