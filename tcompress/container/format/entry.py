"""What the index knows of a chunk, or of all the chunks under a page."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tcompress.base.boxes import Box, Shape, hull
from tcompress.codec import wire
from tcompress.codec.encoded import EncodedChunk


class Entry(NamedTuple):
    box: Box
    count: int  # type: ignore[assignment]  # of the cells that are not missing
    minimum: float
    maximum: float
    max_error: float
    rms_error: float
    mean_error: float  # decoded less original; NaN if a chunk of format 1 is among those described
    models: tuple[str, ...]
    surplus: int = 0  # steps that the chunk holds beyond its box, since its stream was cut
    height: int = 0  # 0 for a chunk
    offset: int = 0  # of the frame
    size: int = 0  # of the frame
    chunks: int = 1
    nbytes: int = 0  # of all the chunks' frames
    checksum: int = 0  # of the frame's payload; 0 where format 1 did not record it
    held: bytes | None = None  # the chunk's bytes, where the entry itself holds them and there is no frame
    shared: bool = False  # whether the frame is a chunk that other variables are parts of too
    tier: int = 0  # a chunk of a later tier refines that of the same box in the tier before

    @property
    def encoded_shape(self) -> Shape:
        shape = self.box.shape
        return (shape[0] + self.surplus, *shape[1:]) if shape else shape

    @classmethod
    def of(cls, box: Box, chunk: EncodedChunk) -> "Entry":
        figures = map(float, (chunk.minimum, chunk.maximum, chunk.max_error, chunk.rms_error, chunk.mean_error))
        return cls(box, int(chunk.count), *figures, tuple(sorted(set(chunk.models))))  # type: ignore[call-arg, arg-type]


def described(chunks: Iterable[tuple[Box, EncodedChunk]]) -> Iterator[tuple[Entry, bytes]]:
    """Yield the entry and the bytes of each tier of each chunk."""
    for box, chunk in chunks:
        for tier, own in enumerate(chunk.tiers):
            yield Entry.of(box, own)._replace(tier=tier), own.data


def summed(entries: Sequence[Entry]) -> Entry:
    """Return the entry that stands for several, with no place in the file yet."""
    count = sum(entry.count for entry in entries)
    shares = [entry.rms_error * math.sqrt(entry.count / count) for entry in entries if entry.count]
    return Entry(
        hull(entry.box for entry in entries) if entries else Box((), ()),
        count,
        min((entry.minimum for entry in entries if not math.isnan(entry.minimum)), default=math.nan),
        max((entry.maximum for entry in entries if not math.isnan(entry.maximum)), default=math.nan),
        max((entry.max_error for entry in entries), default=0.0),
        math.hypot(*shares),
        sum((entry.mean_error * (entry.count / count) for entry in entries if entry.count), 0.0),
        tuple(sorted({model for entry in entries for model in entry.models})),
        height=1 + max((entry.height for entry in entries), default=0),
        chunks=sum(entry.chunks for entry in entries),
        nbytes=sum(entry.nbytes for entry in entries),
        tier=entries[0].tier if entries else 0,
    )


def parse_models(data: memoryview) -> tuple[str, ...]:
    wire.require(bytes(data).isascii(), "name of a model")
    return tuple(str(data, "ascii").split(",")) if data else ()
