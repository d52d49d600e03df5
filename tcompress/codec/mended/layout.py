"""The bytes of a mended chunk, and the steps from those to its values, which the encoder takes too."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Shape
from tcompress.codec import wire
from tcompress.codec.clamping import confine
from tcompress.codec.entropy import integers
from tcompress.codec.exceptions import Stragglers
from tcompress.codec.mended.flips import Flips
from tcompress.codec.mended.shifts import MOST_LAYERS, Layer
from tcompress.codec.mended.warp import Warp
from tcompress.codec.models.base import everything

MOST_PARTS, MOST_HALVINGS = 32, 24
FLOATS = np.dtype(np.float32), np.dtype(np.float64)
# Decodes a chunk within this one, given its bytes, shape and dtype. It lies on the mesh if it has the whole's shape.
Decode = Callable[[wire.Buffer, Shape, np.dtype], Array]


def places_to_bytes(places: Array) -> bytes:
    """Store ascending places as the gaps between them."""
    gaps = np.diff(places, prepend=-1) - 1
    return wire.counts(len(places)) + (wire.sized(integers.encode(gaps)) if len(places) else b"")


def read_places(reader: wire.Reader, cells: int) -> Array:
    if not (count := reader.count(cells, "number of places")):
        return np.zeros(0, np.int64)
    gaps = integers.decode(reader.sized(), (count,)).astype(np.int64)
    places = np.cumsum(gaps + 1) - 1
    wire.require(gaps.min() >= 0 and places[-1] < cells, "place")
    return places


class Part(NamedTuple):
    """A chunk of floats for the cells that have one step. It is NaN in the others."""

    used: tuple[Array, ...]  # True for the indices that it has, along each axis
    data: wire.Buffer

    @property
    def shape(self) -> Shape:
        return tuple(int(np.count_nonzero(along)) for along in self.used)

    @property
    def key(self) -> Any:
        """The index that selects its cells from the whole."""
        indices = [np.flatnonzero(along) for along in self.used]
        are_runs = all(along[-1] - along[0] == len(along) - 1 for along in indices)
        return tuple(slice(along[0], along[-1] + 1) for along in indices) if are_runs else np.ix_(*indices)

    def to_bytes(self) -> bytes:
        used = np.concatenate(self.used)
        changes = np.flatnonzero(np.diff(used, prepend=True))
        return places_to_bytes(changes) + wire.sized(bytes(self.data))

    @staticmethod
    def from_bytes(reader: wire.Reader, shape: Shape) -> "Part":
        changes = np.zeros(sum(shape), bool)
        changes[read_places(reader, sum(shape))] = True
        part = Part(
            tuple(np.split(~np.logical_xor.accumulate(changes), np.cumsum(shape[:-1], dtype=int))), reader.sized()
        )
        wire.require(0 not in part.shape, "part")
        return part


class Base(NamedTuple):
    """The values before they are mended."""

    dtype: np.dtype  # of the parts
    warp: Warp | None
    parts: Sequence[Part]

    def values(self, shape: Shape, decode: Decode) -> Array:
        """Return float64, with NaN in the holes."""
        if len(self.parts) == 1 and self.parts[0].shape == shape:
            values = decode(self.parts[0].data, shape, self.dtype).astype(float, copy=False)
        else:
            values = np.full(shape, np.nan)
            for part in self.parts:
                own, key = decode(part.data, part.shape, self.dtype), part.key
                values[key] = np.where(np.isnan(own), values[key], own)
        if self.warp:
            self.warp.unwarp(values)
        return values

    def to_bytes(self) -> bytes:
        head = wire.counts(FLOATS.index(self.dtype)) + wire.sized(self.warp.to_bytes() if self.warp else b"")
        return head + wire.counts(len(self.parts)) + b"".join(part.to_bytes() for part in self.parts)

    @staticmethod
    def from_bytes(reader: wire.Reader, shape: Shape) -> "Base":
        dtype, warp = FLOATS[reader.count(1, "precision")], reader.sized()
        parts = [Part.from_bytes(reader, shape) for _ in range(reader.count(MOST_PARTS, "number of parts", least=1))]
        return Base(dtype, Warp.from_bytes(warp) if warp else None, parts)


class Span(NamedTuple):
    """The least and the greatest value that a mended cell may get."""

    low: float
    high: float
    dtype: np.dtype

    def cast(self, values: Array) -> Array:
        """Clamp float64 in place, and return it rounded to the dtype. NaN may become anything."""
        values = confine(values, self.low, self.high)
        return (values if self.dtype.kind == "f" else np.rint(values)).astype(self.dtype, copy=False)


class Moves(NamedTuple):
    """Single cells, each moved by a multiple of the quantum, which is first halved some times."""

    quantum: float
    places: Array
    multiples: Array
    halvings: Array

    def moved(self, values: Array, span: Span) -> Array:
        """Return the new values of these cells, given their old ones."""
        return span.cast(values + self.multiples * (self.quantum / (1 << self.halvings)))

    def to_bytes(self) -> bytes:
        if not self.places.size:
            return b""
        # After a halving only odd multiples occur, and none is ever zero.
        codes = np.where(self.halvings > 0, self.multiples >> 1, self.multiples - (self.multiples > 0))
        lists = (wire.sized(integers.encode(each)) for each in (self.halvings, 2 * np.abs(codes) - (codes < 0)))
        return wire.reals(self.quantum) + places_to_bytes(self.places) + b"".join(lists)

    @staticmethod
    def from_bytes(data: wire.Buffer, cells: int) -> "Moves":
        reader = wire.Reader(data)
        quantum, places = reader.real(), read_places(reader, cells)
        wire.require(places.size, "number of moves")
        halvings, folded = (integers.decode(reader.sized(), places.shape).astype(np.int64) for _ in range(2))
        wire.require(0 <= halvings.min() <= halvings.max() <= MOST_HALVINGS, "move")
        codes = folded >> 1 ^ -(folded & 1)
        return Moves(quantum, places, np.where(halvings > 0, 2 * codes + 1, codes + (codes >= 0)), halvings)


def to_bytes(
    span: Span, base: Base, holes: bytes, layers: Sequence[Layer], flips: Flips | None, moves: Moves, stragglers: bytes
) -> bytes:
    """Return what follows the chunk's kind."""
    head = [wire.reals(span.low, span.high), base.to_bytes(), wire.sized(holes), wire.counts(len(layers))]
    rest = flips.to_bytes() if flips else b"", moves.to_bytes(), stragglers
    return b"".join([*head, *(layer.to_bytes() for layer in layers), *map(wire.sized, rest)])


def decode(reader: wire.Reader, shape: Shape, dtype: np.dtype, inner: Decode) -> Array:
    span = Span(reader.real(), reader.real(), dtype)
    wire.require(dtype.kind in "fiu", "kind")
    ends: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    wire.require(float(ends.min) <= span.low <= span.high <= (float if dtype.kind == "f" else int)(ends.max), "range")
    values, holes = Base.from_bytes(reader, shape).values(shape, inner), reader.sized()
    for _ in range(reader.count(MOST_LAYERS, "count of shifts")):
        values = Layer.from_bytes(reader, shape).applied(values)
    if flips := reader.sized():
        values = confine(values, span.low, span.high)
        Flips.from_bytes(flips, values.size).apply(values.reshape(-1))
    absent, values = np.isnan(values), span.cast(values)
    wire.require(holes or not absent.any(), "hole")
    if holes:
        np.copyto(values, inner(holes, shape, dtype), where=absent)
    if moved := reader.sized():
        moves, flat = Moves.from_bytes(moved, math.prod(shape)), values.reshape(-1)
        flat[moves.places] = moves.moved(flat[moves.places], span)
    if stragglers := reader.sized():
        Stragglers(stragglers, shape, dtype).restore(everything(shape), values)
    return values
