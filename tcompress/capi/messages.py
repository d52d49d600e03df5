"""The helper's end of the socket. c/messages.h describes the messages."""

import hashlib
import os
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from tcompress.base.boxes import Shape
from tcompress.errors import Error

MAX_RANK = 32
_ABSENT = -(2**31)
_AXES = 1 + MAX_RANK
_REQUEST = struct.Struct(f"={12 + 5 * _AXES}q")
_MESSAGE = struct.Struct("=5q")
_ANSWER = struct.Struct("=4q")
_SIZE = struct.Struct("=q")


class Kind(IntEnum):
    DONE, FETCH, STORE, KEEP, VOTE, GATHER, BROADCAST = range(7)


class Values(IntEnum):
    NONE, TO_FETCH, IN_SLOT = range(3)


class SolverGoneError(Error):
    """The program at the other end has exited, or died."""


@dataclass(frozen=True)
class Request:
    """A call as it arrives: unchecked, and with its axes in the caller's order."""

    call: str
    name: str
    text: str
    folder: str
    new_handle: int
    values: int
    team_rank: int
    team_size: int
    handle: int
    type: int
    number: int
    is_fortran: int
    axes: Sequence[int]

    def given(self, what: str) -> tuple[int, Shape] | None:
        """Return the rank that came with one of the lists of axes, and as much of the list as there was room for."""
        first = _AXES * ("shape", "start", "count", "extents", "strides").index(what)
        rank, *at = self.axes[first : first + _AXES]
        return None if rank == _ABSENT else (rank, tuple(at[: max(rank, 0)]))


def protocol() -> str:
    """Return a name for today's messages. A program may have been linked when they were different."""
    return hashlib.sha256((Path(__file__).parent / "c" / "messages.h").read_bytes()).hexdigest()[:16]


def pack_axes(at: Sequence[int]) -> bytes:
    return struct.pack(f"={_AXES}q", len(at), *at, *[0] * (MAX_RANK - len(at)))


class Link:
    def __init__(self, channel: socket.socket) -> None:
        self._channel, self._incoming = channel, channel.makefile("rb")

    def request(self) -> Request:
        numbers = _REQUEST.unpack(self._receive(_REQUEST.size))
        call, name, text, folder = (self._receive(size).decode(errors="surrogateescape") for size in numbers[4:8])
        return Request(call, name, text, folder, *numbers[:4], *numbers[8:12], numbers[12:])  # type: ignore[call-arg]

    def finish(self, result: int, cause: str = "") -> None:
        self._send(Kind.DONE, cause.encode(errors="backslashreplace"), (result, 0, 0))

    def ask(self, kind: Kind, payload: bytes, numbers: Sequence[int] = (0, 0, 0), *descriptors: int) -> list[int]:
        """Send a message, and return the answer: an error, which is 0 if there is none, and three numbers."""
        self._send(kind, payload, numbers, *descriptors)
        return list(_ANSWER.unpack(self._receive(_ANSWER.size)))

    def copy(self, kind: Kind, layout: bytes, descriptor: int, number: int = 0) -> None:
        if error := self.ask(kind, layout, (number, 0, 0), descriptor)[0]:
            raise OSError(error, os.strerror(error))

    def relayed(self) -> bytes:
        """Return the next payload that has come from another rank."""
        return self._receive(*_SIZE.unpack(self._receive(_SIZE.size)))

    def _send(self, kind: Kind, payload: bytes, numbers: Sequence[int], *descriptors: int) -> None:
        head = _MESSAGE.pack(kind, len(payload), *numbers)
        with suppress(ConnectionError):  # steps that a solver appended before it died are still to be read
            sent = socket.send_fds(self._channel, [head], descriptors) if descriptors else 0
            self._channel.sendall(head[sent:])
            if payload:
                self._channel.sendall(payload)

    def _receive(self, size: int) -> bytes:
        with suppress(ConnectionError):
            if len(data := self._incoming.read(size)) == size:
                return data
        raise SolverGoneError("the program has ended")
