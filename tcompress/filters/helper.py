"""The process that does the C plugin's work. The messages are the two structs of plugin.c."""

import struct
from contextlib import suppress
from typing import Any

import numpy as np

from tcompress.bridge.process import open_channel
from tcompress.filters import pipeline

_REQUEST = np.dtype(
    [
        ("payload_size", "u8"),
        ("chunk_shape", "u8", 32),
        *((name, "u4") for name in ("task", "flags", "position", "rank", "has_fill", "word_count")),
        ("words", "u4", 32),
        ("fill", "u1", 16),
    ]
)
_REPLY = struct.Struct("=QQ")
_SET_LOCAL = 1


def serve() -> None:
    """Answer requests on standard input, which is a socket, until the program at its other end exits."""
    with open_channel() as channel, channel.makefile("rb") as incoming, suppress(ConnectionError):
        while len(head := incoming.read(_REQUEST.itemsize)) == _REQUEST.itemsize:
            request = np.frombuffer(head, _REQUEST)[0]
            payload = incoming.read(request["payload_size"])
            try:
                failed, answer = False, _answer(request, payload)
            except Exception as error:
                failed, answer = True, pipeline.explain(error).encode("ascii", "backslashreplace")
            channel.sendall(_REPLY.pack(failed, len(answer)))
            channel.sendall(answer)


def _answer(request: Any, payload: bytes) -> bytes | memoryview:
    words = request["words"][: request["word_count"]].tolist()
    if request["task"] == _SET_LOCAL:
        shape = tuple(request["chunk_shape"][: request["rank"]].tolist())
        fill = request["fill"].tobytes() if request["has_fill"] else None
        return np.array(pipeline.localise(words, request["position"], shape, payload, fill), "u4").tobytes()
    return pipeline.apply(int(request["flags"]), words, payload, lambda size: np.empty(size, "u1").data)
