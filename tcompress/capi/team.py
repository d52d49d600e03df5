"""The team of a compiled solver. Its helpers know no MPI: c/relay.h passes their messages between the ranks."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

from tcompress.capi.messages import Kind, Link
from tcompress.plugins.mpi.team import RankError, Team


class Relay:
    """The collectives of an mpi4py communicator that a shared file uses."""

    def __init__(self, link: Link, rank: int, size: int) -> None:
        self._link, self.rank, self.size = link, rank, size

    def hold_round(self, kind: Kind, payload: bytes = b"", numbers: Sequence[int] = (0, 0, 0)) -> list[int]:
        is_broken, *largest = self._link.ask(kind, payload, numbers)
        if is_broken:
            raise RankError(
                "the ranks have lost touch, so the file stays as it was at its last flush: "
                "one of them has lost its helper process, or MPI has failed or was finalised"
            )
        return largest

    def from_others(self, value: Any) -> Iterator[Any]:
        """Yield on rank 0 the value of each other rank."""
        self.hold_round(Kind.GATHER, pickle.dumps(value) if self.rank else b"")
        return (pickle.loads(self._link.relayed()) for _ in range(0 if self.rank else self.size - 1))

    def gather(self, value: Any) -> list[Any] | None:
        others = list(self.from_others(value))
        return None if self.rank else [value, *others]

    def bcast(self, value: Any) -> Any:
        self.hold_round(Kind.BROADCAST, b"" if self.rank else pickle.dumps(value))
        return pickle.loads(self._link.relayed()) if self.rank else value

    def allgather(self, value: Any) -> list[Any]:
        return self.bcast(self.gather(value))

    def allreduce(self, value: int) -> int:
        return self.bcast(sum(self.gather(value) or ()))


class RelayedTeam(Team):
    def _largest(self, ballot: list[int], patience: float | None) -> list[int]:
        """No patience is needed, since no rank leaves a call before the others."""
        return self.comm.hold_round(Kind.VOTE, numbers=ballot)

    def _collect(self, items: list[Any]) -> Iterator[Any]:
        return chain.from_iterable(self.comm.from_others(items))

    def close(self) -> None:
        """The library frees the communicator."""


@contextmanager
def checked_by_all(team: Team | None) -> Iterator[None]:
    """If this rank's arguments fail their checks, say so in the vote with which the other ranks' call begins."""
    try:
        yield
    except Exception as error:
        if team:
            team.report_failure("check", error)
        raise
