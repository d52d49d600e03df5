"""The layer that makes an approximation keep the bound, shared by all models that only approximate.

The approximation is clamped and rounded, and each cell that is still off by more than half a step
gets a whole number of steps added. Few corrections are stored as a list, and many as arrays, one for
each band of the leading axis. Where values must be exact, `flips` come first, and leave few to list.
"""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy import float32, float64, int32

from tcompress.base.arrays import Array
from tcompress.base.threads import each
from tcompress.codec import wire
from tcompress.codec.entropy import bits, integers
from tcompress.codec.models import flips
from tcompress.codec.models.base import (
    ABSENT,
    Encoded,
    Field,
    Frame,
    Indices,
    Piece,
    Task,
    everything,
    load_clamped,
    select,
    whole,
)
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    convert,
    count,
    full,
    greater,
    lane_numbers,
    lesser,
    load_where,
    magnitude,
    nearest,
    store_where,
    total,
    where,
)
from tcompress.compiled.permutes import append
from tcompress.spec.options import Effort

# Yields the approximation at an outer selection, as float32 or float64 slabs along the leading axis.
# A cell's value must not depend on what else is selected. The slabs may be written over.
Synthesis = Callable[[Indices], Iterator[Array]]

_BAND_CELLS = 1 << 20
_BAND_ROWS = 12
_LISTED_SHARE = 0.1  # of the cells; below it a list is about as small as arrays, and much quicker
# If flips leave more than this share of the cells wrong, the errors cluster, and arrays may be smaller.
_FLIPPED_SHARE = 0.01
_LISTED, _BANDED, _FLIPPED = range(3)


def _bands(shape: tuple[int, ...]) -> list[slice]:
    height = _BAND_ROWS * max(1, _BAND_CELLS * shape[0] // math.prod(shape) // _BAND_ROWS)
    return [slice(start, min(start + height, shape[0])) for start in range(0, shape[0], height)]


def _clamping_rows(shape: tuple[int, ...]) -> int:
    """Return the number of rows for which the effect of clamping is stored, so that sums can skip the synthesis."""
    return shape[0] if math.prod(shape) > _BAND_CELLS and math.prod(shape[1:]) >= 1 << 14 else 0


@inline
def _rounded(clamped: Vector, top: int) -> Vector:
    return lesser(convert(nearest(clamped), int32), top)


@kernel
def _round(approximation: Array, top: int, out: Array) -> None:
    for at in range(0, out.size, WIDTH):
        inside = lane_numbers() < out.size - at
        store_where(out, at, _rounded(load_clamped(approximation, at, inside, top), top), inside)


@kernel
def _find(
    values: Array, approximation: Array, step: int, top: int, decoded: Array, places: Array, jumps: Array
) -> tuple[int, float, float]:
    """Fill `decoded`, and list where it took how many steps.

    Return the list's length, and by how much clamping raised and lowered the cells in all.
    """
    found, raised, lowered = 0, full(0, float32), full(0, float32)
    for at in range(0, values.size, WIDTH):
        inside = lane_numbers() < values.size - at
        value, clamped = load_where(values, at, inside), load_clamped(approximation, at, inside, top)
        guess = _rounded(clamped, top)
        moved = convert(clamped - load_where(approximation, at, inside), float32)
        wrong = (magnitude(value - guess) > step // 2) & (value != ABSENT)
        if count(wrong):
            jump = convert(nearest(convert(value - guess, float64) * (1 / step)), int32)
            append(places, found, lane_numbers() + at, wrong)
            append(jumps, found, jump, wrong)
            found += count(wrong)
            free = where(wrong, guess + jump * step, guess)
            guess = lesser(greater(free, 0), top)
            moved += convert(guess - free, float32)
        store_where(decoded, at, guess, inside)
        raised, lowered = raised + greater(moved, 0), lowered - lesser(moved, 0)
    return found, total(raised), total(lowered)


@kernel
def _apply(places: Array, jumps: Array, rows: Array, columns: Array, step: int, top: int, out: Array) -> None:
    """Correct out[row, column], the cell at rows[row] + c where columns[c] is that column, or else -1."""
    entry = 0
    for row in range(rows.size):
        if entry < places.size and places[entry] < rows[row]:
            low, high = entry, places.size
            while low < high:
                middle = (low + high) >> 1
                low, high = (middle + 1, high) if places[middle] < rows[row] else (low, middle)
            entry = low
        while entry < places.size and places[entry] < rows[row] + columns.size:
            column = columns[places[entry] - rows[row]]
            if column >= 0:
                out[row, column] = min(max(out[row, column] + jumps[entry] * step, 0), top)
            entry += 1


def rounded(approximation: Array, top: int) -> Array:
    out = np.empty(approximation.shape, int32)
    _round(approximation.reshape(-1), top, out.reshape(-1))
    return out


def _band_indices(shape: tuple[int, ...], band: slice) -> Indices:
    return (np.arange(band.start, band.stop), *everything(shape[1:]))


class _Found(NamedTuple):
    """The corrections of a band."""

    places: Array  # in the field
    jumps: Array
    flips: bytes


def _correct_band(
    field: Field, synthesise: Synthesis, flipping: bool, decoded: Array, clamping: Array, band: slice
) -> _Found:
    """Fill a band of `decoded` and of `clamping`."""
    values, flat, at, found = field.values.reshape(-1), decoded.reshape(-1), band.start * decoded[0].size, []
    slabs, symbols = synthesise(_band_indices(decoded.shape, band)), np.empty(decoded[band].size * flipping, np.uint8)
    if flipping:
        own = field.values[band]
        slabs = flips.noted(slabs, own, own == ABSENT if field.holes else None, field.top, symbols)
    for slab in slabs:
        places, jumps = np.empty((2, slab.size + WIDTH), int32)
        for part in slab.reshape(len(slab) if len(clamping) else 1, -1):
            cells = slice(at, at + part.size)
            size, *moved = _find(values[cells], part, field.step, field.top, flat[cells], places, jumps)
            found.append((places[:size] + at, jumps[:size].copy()))
            clamping[at // part.size : at // part.size + 1] = np.ceil(moved)
            at += part.size
    places, jumps = map(np.concatenate, zip(*found))
    return _Found(places, jumps, bits.encode(symbols) if flipping else b"")


def _listed(found: list[_Found], clamping: Array) -> bytes:
    places, jumps = np.concatenate([band.places for band in found]), np.concatenate([band.jumps for band in found])
    gaps = np.diff(places, prepend=-1) - 1
    parts = (
        wire.counts(len(places)),
        wire.sized(integers.encode(gaps, integers.scan(gaps.shape, own_share=20))),
        wire.sized(integers.encode(np.abs(jumps) - 1, integers.scan(gaps.shape, own_share=12))),
        np.packbits(jumps < 0).tobytes(),
        wire.counts(*clamping.ravel().tolist()),
    )
    return b"".join(parts)


def _as_array(shape: tuple[int, ...], effort: Effort, band: slice, found: _Found) -> bytes:
    if not len(found.places):
        return b""
    array = np.zeros((band.stop - band.start, *shape[1:]), int32)
    array.reshape(-1)[found.places - band.start * array[0].size] = found.jumps
    return integers.encode(array, integers.scan(array.shape, effort == "best", own_share=12))


def encode(field: Field, synthesise: Synthesis, effort: Effort, workers: int) -> Encoded:
    """Return the corrections of an approximation, and the corrected values."""
    shape, bands = field.values.shape, _bands(field.values.shape)
    decoded, clamping = np.empty(shape, int32), np.zeros((_clamping_rows(shape), 2), np.int64)

    def search(flipping: bool) -> tuple[list[_Found], float]:
        found = each(functools.partial(_correct_band, field, synthesise, flipping, decoded, clamping), bands, workers)
        return found, sum(len(band.places) for band in found) / decoded.size

    choices = []
    if field.step == 1:
        found, share = search(flipping=True)
        if share < _LISTED_SHARE:
            flipped = b"".join(wire.sized(band.flips) for band in found)
            choices.append(wire.counts(_FLIPPED) + flipped + _listed(found, clamping))
        if share < _FLIPPED_SHARE:
            return Encoded(choices[0], decoded)
    found, share = search(flipping=False)
    if share < (0.2 if effort == "best" else _LISTED_SHARE):
        choices.append(wire.counts(_LISTED) + _listed(found, clamping))
    if field.step == 1 or share >= (0.0002 if effort == "best" else _LISTED_SHARE):
        arrays = each(lambda pair: _as_array(shape, effort, *pair), zip(bands, found), workers)
        choices.append(wire.counts(_BANDED) + b"".join(map(wire.sized, arrays)))
    return Encoded(min(choices, key=len), decoded)


class Corrected:
    """The decoder of an approximation and its corrections."""

    def __init__(self, reader: wire.Reader, frame: Frame, synthesise: Synthesis) -> None:
        self._frame, self._synthesise, self._bands = frame, synthesise, _bands(frame.shape)
        self.listed: tuple[Array, Array] | None = None  # flat places, ascending, and their steps
        self._style = reader.count(_FLIPPED, "correction")
        self._band_data = [] if self._style == _LISTED else [reader.sized() for _ in self._bands]
        if self._style == _BANDED:
            return
        size = reader.count(math.prod(frame.shape), "correction count")
        gaps, sizes = integers.decode(reader.sized(), (size,)), integers.decode(reader.sized(), (size,))
        negative = np.unpackbits(np.frombuffer(reader.take(-(-size // 8)), np.uint8), count=size)
        wire.require(size == 0 or gaps.min() >= 0, "correction list")
        self.listed = np.cumsum(gaps.astype(np.int64) + 1) - 1, (sizes + 1) * (1 - 2 * negative.astype(int32))
        # For each leading index, by how much clamping raised and lowered its cells in all; may be empty.
        rows = range(2 * _clamping_rows(frame.shape))
        self.clamping = np.array([reader.count(1 << 62, "clamping") for _ in rows], float).reshape(-1, 2)

    def tasks(self, indices: Indices) -> Iterator[Task]:
        if self._style == _LISTED and math.prod(map(len, indices)) * 16 < math.prod(self._frame.shape):
            yield functools.partial(self._read, 0, indices, 0)
            return
        for number, band in enumerate(self._bands):
            start, stop = np.searchsorted(indices[0], (band.start, band.stop)).tolist()
            if start < stop:
                yield functools.partial(self._read, number, (indices[0][start:stop], *indices[1:]), start)

    def _read(self, band: int, indices: Indices, row: int) -> Iterator[Piece]:
        """Yield the pieces of a selection, whose rows are those from `row` on of a larger one."""
        if self._style == _LISTED:
            slabs = self._with_list(self._synthesise(indices), indices)
        else:
            decode = self._flipped if self._style == _FLIPPED else self._with_array
            slabs = _selected(decode(band, int(indices[0][-1]) + 1), self._bands[band].start, indices)
        for values in slabs:
            yield (slice(row, row + len(values)), *whole(indices[1:])), values
            row += len(values)

    def _with_list(self, slabs: Iterable[Array], indices: Indices) -> Iterator[Array]:
        frame, done = self._frame, 0
        assert self.listed
        if len(indices) == 1:
            rows, columns = indices[0].astype(np.int64), np.zeros(1, np.int64)
        else:
            rows = np.zeros((), np.int64)
            for length, along in zip(frame.shape[1:], indices[:-1]):
                rows = np.add.outer(rows, along) * length
            columns = np.full(frame.shape[-1], -1)
            columns[indices[-1]] = np.arange(len(indices[-1]))
        for slab in slabs:
            values, starts = rounded(slab, frame.top), rows[done : done + len(slab)].reshape(-1)
            _apply(*self.listed, starts, columns, frame.step, frame.top, values.reshape(len(starts), -1))
            yield values
            done += len(slab)

    def _flipped(self, number: int, stop: int) -> Iterator[Array]:
        """Yield a band's rows up to `stop`."""
        frame, band = self._frame, self._bands[number]
        indices, absent = _band_indices(frame.shape, slice(band.start, stop)), frame.absent and frame.absent()[band]
        size = (band.stop - band.start) * math.prod(frame.shape[1:])
        slabs = flips.applied(self._synthesise(indices), self._band_data[number], absent, frame.top, size)
        return self._with_list(slabs, indices)

    def _with_array(self, number: int, stop: int) -> Iterator[Array]:
        """Yield a band's rows up to `stop`."""
        frame, band, data = self._frame, self._bands[number], self._band_data[number]
        jumps = integers.decode(data, (band.stop - band.start, *frame.shape[1:])) if data else None
        for slab in self._synthesise(_band_indices(frame.shape, slice(band.start, stop))):
            values = rounded(slab, frame.top)
            if jumps is not None:
                values += jumps[: len(values)] * frame.step
                values.clip(0, frame.top, values)
                jumps = jumps[len(values) :]
            yield values


def _selected(slabs: Iterable[Array], first_row: int, indices: Indices) -> Iterator[Array]:
    """Yield what is selected of each slab; they hold whole rows, from `first_row` on."""
    for slab in slabs:
        start, stop = np.searchsorted(indices[0], (first_row, first_row + len(slab))).tolist()
        if start < stop:
            yield select(slab, (indices[0][start:stop] - first_row, *indices[1:]))
        first_row += len(slab)
