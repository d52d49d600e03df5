"""From a chunk's bytes to any selection of its values."""

import functools
import math

import numpy as np

from tcompress.base.arrays import Array, Selection
from tcompress.base.threads import each
from tcompress.codec import labels, plain, repeats, wire
from tcompress.codec.bias.shifts import Shifts
from tcompress.codec.coarser import SAME_HOLES, Coarser, signs_of
from tcompress.codec.components import Part, Stack, mesh_of
from tcompress.codec.exceptions import Holes, Stragglers
from tcompress.codec.lattices import choice as lattices
from tcompress.codec.lattices.mantissas import Mantissas
from tcompress.codec.models import registry
from tcompress.codec.models.base import (
    ANY_STEP,
    HIGHEST_TOP,
    DecodedWhole,
    Frame,
    Indices,
    Task,
    assemble,
    everything,
    select,
)
from tcompress.codec.recast import registry as recast

CONSTANT, PLAIN, MODELLED, COMPLEX, REPEATS, SHIFTED, COMPONENTS = range(7)
MENDED = _LAST_KIND = 15


def model_shape(shape: tuple[int, ...], coords: Array | None) -> tuple[int, ...]:
    """Models see no axis of length 1, unless the chunk lies on a mesh."""
    return shape if coords is not None else tuple(length for length in shape if length > 1) or (1,)


class Stored:
    """Values that are at hand."""

    def __init__(self, values: Array) -> None:
        self.values = values

    def read(self, indices: Indices, out: Array, workers: int) -> None:
        out[...] = select(self.values, indices)


class Modelled:
    """Holes, a lattice, a model, perhaps shifts, and stragglers."""

    def __init__(
        self, reader: wire.Reader, shape: tuple[int, ...], dtype: np.dtype, coords: Array | None, shifted: bool,
        coarser: Coarser | None = None,
    ) -> None:  # fmt: skip
        top, step = reader.count(HIGHEST_TOP, "top"), reader.count(ANY_STEP, "step", least=1)
        self.shifts = Shifts.from_bytes(reader, shape, top) if shifted else Shifts(shape, top)
        holes, stragglers = reader.sized(), reader.sized()
        self.holes = coarser.holes if coarser and holes == SAME_HOLES else Holes(holes, shape, dtype) if holes else None
        self.stragglers = Stragglers(stragglers, shape, dtype) if stragglers else None
        seen, mask = model_shape(shape, coords), self.holes.mask if self.holes else None
        self.lattice = lattices.parse(reader, shape, dtype, mask, coarser.signs if coarser else None)
        self.axes = [axis for axis, length in enumerate(shape) if length > 1 or seen == shape] or [0]
        guide = coarser.guide(self.lattice, top, seen) if coarser else None
        self.frame = Frame(seen, top, step, None if mask is None else lambda: mask.reshape(seen), coords, guide=guide)
        self.model = registry.parse(reader.rest(), self.frame)

    def read(self, indices: Indices, out: Array, workers: int) -> None:
        def run(task: Task) -> None:
            with np.errstate(all="ignore"):
                for region, numbers in task():
                    sides = dict(zip(self.axes, region))
                    place = tuple(sides.get(axis, slice(None)) for axis in range(out.ndim))
                    inside, target = tuple(along[side] for along, side in zip(indices, place)), out[place]
                    self.lattice.restore(self.shifts.apply(numbers.reshape(target.shape), inside), inside, target)
                    if self.holes:
                        self.holes.restore(inside, target)

        each(run, self.model.tasks(tuple(indices[axis] for axis in self.axes)), workers)
        if self.stragglers:
            self.stragglers.restore(indices, out)

    def read_at_once(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        """Return all values, with the lattice seeing all numbers in one piece."""
        numbers, values = assemble(self.model, self.frame.shape), np.empty(shape, dtype)
        self.model = DecodedWhole(lambda: numbers)
        self.read(everything(shape), values, 1)
        return values


class Complex:
    """A chunk for each part, and the cells in which either part is missing."""

    def __init__(
        self,
        reader: wire.Reader,
        shape: tuple[int, ...],
        dtype: np.dtype,
        coords: Array | None,
        coarser: Coarser | None,
    ) -> None:
        real = np.finfo(dtype).dtype
        self.parts = [
            _parse(reader.sized(), shape, real, coords, SHIFTED, coarser and coarser.part(number, shape, real))
            for number in range(2)
        ]
        self._holes: tuple[Array, Array] | None = None
        if rest := reader.rest():
            reader = wire.Reader(rest)
            mask = np.broadcast_to(labels.decode(reader.sized(), shape) != 0, shape)
            values = np.zeros(shape, dtype)
            values[mask] = plain.decode(reader.rest(), (int(np.count_nonzero(mask)),), dtype)
            self._holes = mask, values

    def read(self, indices: Indices, out: Array, workers: int) -> None:
        for part, target in zip(self.parts, (out.real, out.imag)):
            part.read(indices, target, workers)
        if self._holes:
            np.copyto(out, select(self._holes[1], indices), where=select(self._holes[0], indices))


def _as_coarser(content: Part, shape: tuple[int, ...], dtype: np.dtype) -> Coarser:
    if isinstance(content, Modelled):
        return Coarser(content, shape, dtype, content.holes, content.model, signs_of(content.lattice))
    parts = {}
    if isinstance(content, Stack):
        parts = {n: _as_coarser(part, content.shape_of(n, shape), dtype) for n, part in content.parts.items()}
    if isinstance(content, Complex):
        parts = {n: _as_coarser(part, shape, np.finfo(dtype).dtype) for n, part in enumerate(content.parts)}
    return Coarser(content, shape, dtype, parts=parts)


def _parse(
    data: wire.Buffer, shape: tuple[int, ...], dtype: np.dtype, coords: Array | None, last_kind: int = _LAST_KIND,
    coarser: Coarser | None = None,
) -> Part:  # fmt: skip
    if coarser and not len(data):
        return coarser.content
    reader = wire.Reader(data)
    kind = reader.count(last_kind, "kind")
    wire.require(kind not in ((MODELLED, SHIFTED) if dtype.kind == "c" else (COMPLEX,)), "kind")
    if kind == CONSTANT:
        return Stored(np.broadcast_to(plain.read_items(reader, 1, dtype)[0], shape))
    if kind == PLAIN:
        return Stored(plain.decode(reader.rest(), shape, dtype))
    if kind == REPEATS:
        size, pointers = reader.count(math.prod(shape), "list of repeats", least=1), reader.sized()
        distinct = np.empty(size, dtype)
        _parse(reader.rest(), (size,), dtype, None, MODELLED).read(everything((size,)), distinct, 1)
        return Stored(repeats.join(distinct, pointers, shape))
    if kind == MENDED:
        return Stored(_mended(reader, shape, dtype, coords))
    if kind > COMPONENTS:
        wire.require(kind in recast.PARSERS, "kind")
        return recast.PARSERS[kind](reader, shape, dtype, coords, functools.partial(_parse, last_kind=SHIFTED))
    if kind == COMPONENTS:

        def component(data: wire.Buffer, own: tuple[int, ...], number: int) -> Part:
            return _parse(data, own, dtype, mesh_of(own, coords), SHIFTED, coarser and coarser.part(number, own, dtype))

        return Stack(reader, shape, component)
    if kind == COMPLEX:
        return Complex(reader, shape, dtype, coords, coarser)
    modelled = Modelled(reader, shape, dtype, coords, kind == SHIFTED, coarser)
    return Stored(modelled.read_at_once(shape, dtype)) if isinstance(modelled.lattice, Mantissas) else modelled


def _mended(reader: wire.Reader, shape: tuple[int, ...], dtype: np.dtype, coords: Array | None) -> Array:
    from tcompress.codec.mended import layout

    def inner(data: wire.Buffer, own: tuple[int, ...], own_dtype: np.dtype) -> Array:
        content = _parse(data, own, own_dtype, coords if own == shape else None, MENDED - 1)
        content.read(everything(own), values := np.empty(own, own_dtype), 1)
        return values

    return layout.decode(reader, shape, dtype, inner)


class Chunk:
    """A parsed chunk, from which any number of threads may read. A later tier's needs that of the `coarser` one."""

    def __init__(
        self, data: wire.Buffer, shape: tuple[int, ...], dtype: np.dtype, coords: Array | None = None,
        coarser: "Chunk | None" = None,
    ) -> None:  # fmt: skip
        self._shape, self._dtype = shape, dtype.newbyteorder("=")
        self._stored_dtype = np.dtype(np.uint8) if self._dtype.kind == "b" else self._dtype
        with np.errstate(all="ignore"):
            before = coarser.as_coarser() if coarser else None
            self.content = _parse(data, shape or (1,), self._stored_dtype, coords, coarser=before)
        # The most memory that this object comes to hold: the bytes, and a core or the decoded numbers.
        self.nbytes: int = len(data) + math.prod(shape) * max(dtype.itemsize, 4) + (coarser.nbytes if coarser else 0)

    def as_coarser(self) -> Coarser:
        return _as_coarser(self.content, self._shape or (1,), self._stored_dtype)

    def read(self, selection: Selection | None = None, out: Array | None = None, workers: int = 1) -> Array:
        """Return the selected values, with every axis kept; `out` may be a strided view."""
        selection = selection or (slice(None),) * len(self._shape)
        indices = tuple(
            np.arange(*index.indices(length)) if isinstance(index, slice) else index
            for index, length in zip(selection, self._shape)
        )
        out = np.empty(tuple(map(len, indices)), self._dtype) if out is None else out
        target = out.view(np.uint8) if out.dtype == bool else out
        if out.size:
            self.content.read(indices or everything((1,)), target if indices else target[None], workers)
        return out
