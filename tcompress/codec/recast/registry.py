"""The kinds of recast chunk, by their numbers in the format."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.components import Part
from tcompress.codec.models.base import Indices, everything, select
from tcompress.codec.recast import broadcast, corners, distinct, extrapolated, narrowed, packed, rows, steps
from tcompress.codec.recast.base import Decode, Encode

# A recast chunk may hold recast chunks of greater kinds only, which limits their depth.
ROWS, BROADCAST, NARROWED, CORNERS, PACKED, DISTINCT, EXTRAPOLATED, STEPS = range(7, 15)


class ParseInner(Protocol):
    def __call__(self, data: wire.Buffer, shape: tuple[int, ...], dtype: np.dtype, coords: Array | None) -> Part:
        """Parse a chunk within this one, which is of a plain, constant, modelled or shifted kind."""


class ExactRecast(Protocol):
    def encode(self, values: Array, holes: Array | None, inner: Encode) -> bytes | None:
        """Return what follows the kind, or None if a quick look shows that the values are not of this form."""

    def decode(self, reader: wire.Reader, shape: tuple[int, ...], dtype: np.dtype, inner: Decode) -> Array: ...


EXACT: dict[int, ExactRecast] = {
    BROADCAST: broadcast,
    NARROWED: narrowed,
    CORNERS: corners,
    PACKED: packed,
    DISTINCT: distinct,
    EXTRAPOLATED: extrapolated,
    STEPS: steps,
}


class _Decoded:
    def __init__(self, values: Array) -> None:
        self._values = values

    def read(self, indices: Indices, out: Array, workers: int) -> None:
        out[...] = select(self._values, indices)


def _parse(
    kind: int, reader: wire.Reader, shape: tuple[int, ...], dtype: np.dtype, coords: Array | None, parse: ParseInner
) -> Part:
    def parse_within(data: wire.Buffer, shape: tuple[int, ...], dtype: np.dtype = dtype) -> Part:
        reader = wire.Reader(data)
        own = reader.count(max(PARSERS), "kind")
        return _parse(own, reader, shape, dtype, None, parse) if own > kind else parse(data, shape, dtype, None)

    def decode_within(data: wire.Buffer, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        parse_within(data, shape, dtype).read(everything(shape), values := np.empty(shape, dtype), 1)
        return values

    wire.require(dtype.kind != "c", "kind")
    if kind == ROWS:
        return rows.Rows(reader, shape, parse_within)
    return _Decoded(EXACT[kind].decode(reader, shape, dtype, decode_within))


Parser = Callable[[wire.Reader, tuple[int, ...], np.dtype, Array | None, ParseInner], Part]
PARSERS: dict[int, Parser] = {kind: partial(_parse, kind) for kind in (ROWS, *EXACT)}
