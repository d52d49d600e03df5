"""The records of format 1, whose numbers have fixed widths. They are read, and no longer written."""

import math
import struct

from tcompress.base.boxes import Box
from tcompress.codec import wire
from tcompress.container.format.entry import Entry, parse_models

_PLACE = struct.Struct("<QQQQ")
_FIGURES = struct.Struct("<QddddIB")


def parse_description(reader: wire.Reader, rank: int) -> Entry:
    numbers = struct.unpack(f"<{2 * rank}Q", reader.take(16 * rank))
    count, minimum, maximum, max_error, rms_error, surplus, length = _FIGURES.unpack(reader.take(_FIGURES.size))
    box, models = Box(numbers[:rank], numbers[rank:]), parse_models(reader.take(length))
    wire.require(box.size and count <= box.size, "count of values")
    return Entry(box, count, minimum, maximum, max_error, rms_error, math.nan, models, surplus)


def parse_entry(reader: wire.Reader, rank: int, height: int) -> Entry:
    offset, size, chunks, nbytes = _PLACE.unpack(reader.take(_PLACE.size))
    return parse_description(reader, rank)._replace(
        height=height, offset=offset, size=size, chunks=chunks, nbytes=nbytes
    )
