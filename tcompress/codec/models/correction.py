"""The layer that makes an approximation keep the bound, shared by all models that only approximate.

The approximation is clamped and rounded, and each cell that is still off by more than half a step
gets a whole number of steps added. Few corrections are stored as a list, and many as arrays, one for
each band of the leading axis. With a step of 1 a cell's correction is coded in the light of how close
the approximation came to the next whole number.
"""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy import float32, float64, int32

from tcompress.codec import wire
from tcompress.codec.entropy import integers
from tcompress.codec.models.base import ABSENT, Encoded, Field, Frame, Indices, Piece, Task, everything, select, whole
from tcompress.codec.settings import Array, Effort
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    compress,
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
from tcompress.compiled.rough import rough_log2
from tcompress.compiled.threads import each

# Yields the approximation at an outer selection, as float32 or float64 slabs along the leading axis.
# A cell's value must not depend on what else is selected.
Synthesis = Callable[[Indices], Iterator[Array]]

_BAND_CELLS = 1 << 20
_BAND_ROWS = 12
_LISTED_SHARE = 0.1  # of the cells; below it a list is about as small as arrays, and much quicker
_LISTED, _BANDED = range(2)


def _bands(shape: tuple[int, ...]) -> list[slice]:
    height = _BAND_ROWS * max(1, _BAND_CELLS * shape[0] // math.prod(shape) // _BAND_ROWS)
    return [slice(start, min(start + height, shape[0])) for start in range(0, shape[0], height)]


def _clamping_rows(shape: tuple[int, ...]) -> int:
    """A large field with large rows records what clamping did to each, so that sums need no synthesis."""
    return shape[0] if math.prod(shape) > _BAND_CELLS and math.prod(shape[1:]) >= 1 << 14 else 0


@inline
def _clamped(approximation: Array, at: int, inside: Vector, top: int) -> Vector:
    return lesser(greater(load_where(approximation, at, inside), 0), top)


@inline
def _rounded(clamped: Vector, top: int) -> Vector:
    return lesser(convert(nearest(clamped), int32), top)


@kernel
def _round(approximation: Array, top: int, out: Array) -> None:
    for at in range(0, out.size, WIDTH):
        inside = lane_numbers() < out.size - at
        store_where(out, at, _rounded(_clamped(approximation, at, inside, top), top), inside)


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
        value, clamped = load_where(values, at, inside), _clamped(approximation, at, inside, top)
        guess, moved = (_rounded(clamped, top), convert(clamped - load_where(approximation, at, inside), float32))
        wrong = (magnitude(value - guess) > step // 2) & (value != ABSENT)
        if count(wrong):
            jump = convert(nearest(convert(value - guess, float64) * (1 / step)), int32)
            compress(places, found, lane_numbers() + at, wrong)
            compress(jumps, found, jump, wrong)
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


@kernel
def _leanings(approximation: Array, top: int, signs: Array, kinds: Array) -> None:
    """Note to which side each cell leans from its rounded value, and how near it is to the cell's edge."""
    for at in range(0, signs.size, WIDTH):
        inside = lane_numbers() < signs.size - at
        clamped = _clamped(approximation, at, inside, top)
        fraction = convert(clamped - nearest(clamped), np.float32)
        store_where(signs, at, 1 - 2 * convert(fraction < 0, int32), inside)
        nearness = (0 - rough_log2(1.02 - 2 * magnitude(fraction))) * 2
        store_where(kinds, at, convert(lesser(greater(nearness, 0), integers.SKIP - 1), int32), inside)


def rounded(approximation: Array, top: int) -> Array:
    out = np.empty(approximation.shape, int32)
    _round(approximation.reshape(-1), top, out.reshape(-1))
    return out


def _signs_and_kinds(approximation: Array, top: int) -> tuple[Array, Array]:
    signs, kinds = np.empty((2, *approximation.shape), int32)
    _leanings(approximation.reshape(-1), top, signs.reshape(-1), kinds.reshape(-1))
    return signs, kinds


def _band_indices(shape: tuple[int, ...], band: slice) -> Indices:
    return (np.arange(band.start, band.stop), *everything(shape[1:]))


def _encode_exact_band(field: Field, synthesise: Synthesis, band: slice) -> bytes:
    approximation = np.concatenate(list(synthesise(_band_indices(field.values.shape, band))))
    values, (signs, kinds) = field.values[band], _signs_and_kinds(approximation, field.top)
    jumps = (values - rounded(approximation, field.top)) * signs
    if field.holes:
        jumps[values == ABSENT] = 0
    return integers.encode(2 * np.abs(jumps) - (jumps > 0), kinds=kinds)


def _correct_band(
    field: Field, synthesise: Synthesis, decoded: Array, clamping: Array, band: slice
) -> tuple[Array, Array]:
    """Fill a band of `decoded` and of `clamping`; return its corrections' places in the field, and their steps."""
    values, flat, at, found = field.values.reshape(-1), decoded.reshape(-1), band.start * decoded[0].size, []
    for slab in synthesise(_band_indices(decoded.shape, band)):
        places, jumps = np.empty((2, slab.size + WIDTH), int32)
        for part in slab.reshape(len(slab) if len(clamping) else 1, -1):
            cells = slice(at, at + part.size)
            size, *moved = _find(values[cells], part, field.step, field.top, flat[cells], places, jumps)
            found.append((places[:size] + at, jumps[:size].copy()))
            clamping[at // part.size : at // part.size + 1] = np.ceil(moved)
            at += part.size
    return np.concatenate([places for places, _ in found]), np.concatenate([jumps for _, jumps in found])


def _listed(found: list[tuple[Array, Array]]) -> bytes:
    places, jumps = (np.concatenate(column) for column in zip(*found))
    gaps = np.diff(places, prepend=-1) - 1
    gap_bytes = integers.encode(gaps, integers.plan(gaps.shape, own_share=20))
    sizes = integers.encode(np.abs(jumps) - 1, integers.plan(gaps.shape, own_share=12))
    return (
        wire.counts(_LISTED, len(places)) + wire.sized(gap_bytes) + wire.sized(sizes) + np.packbits(jumps < 0).tobytes()
    )


def _banded(bands: list[bytes]) -> bytes:
    return wire.counts(_BANDED) + b"".join(map(wire.sized, bands))


def encode(field: Field, synthesise: Synthesis, effort: Effort, workers: int) -> Encoded:
    """Return the corrections of an approximation, and the corrected values."""
    shape, bands = field.values.shape, _bands(field.values.shape)
    if field.step == 1:
        parts = each(functools.partial(_encode_exact_band, field, synthesise), bands, workers)
        return Encoded(_banded(parts), field.values)
    decoded = np.empty(shape, int32)
    clamping = np.zeros((_clamping_rows(shape), 2), np.int64)
    found = each(functools.partial(_correct_band, field, synthesise, decoded, clamping), bands, workers)

    def as_array(number: int) -> bytes:
        places, jumps = found[number]
        array = np.zeros(decoded[bands[number]].shape, int32)
        array.reshape(-1)[places - bands[number].start * decoded[0].size] = jumps
        return (
            integers.encode(array, integers.plan(array.shape, effort == "best", own_share=12)) if len(places) else b""
        )

    share = sum(len(places) for places, _ in found) / decoded.size
    choices = (
        [_listed(found) + wire.counts(*clamping.ravel().tolist())]
        if share < (0.2 if effort == "best" else _LISTED_SHARE)
        else []
    )
    if share >= (0.0002 if effort == "best" else _LISTED_SHARE):
        choices.append(_banded(each(as_array, range(len(bands)), workers)))
    return Encoded(min(choices, key=len), decoded)


class Corrected:
    """The decoder of an approximation and its corrections."""

    def __init__(self, reader: wire.Reader, frame: Frame, synthesise: Synthesis) -> None:
        self._frame, self._synthesise, self._bands = frame, synthesise, _bands(frame.shape)
        self.listed: tuple[Array, Array] | None = None  # flat places, ascending, and their steps
        if reader.count(_BANDED, "correction") == _BANDED:
            self._arrays = [reader.sized() for _ in self._bands]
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
        selected = math.prod(map(len, indices))
        if self.listed and selected * 16 < math.prod(self._frame.shape):
            yield functools.partial(self._read_listed, indices, 0)
            return
        for number, band in enumerate(self._bands):
            start, stop = np.searchsorted(indices[0], (band.start, band.stop)).tolist()
            inside = (indices[0][start:stop], *indices[1:])
            if start < stop and self.listed:
                yield functools.partial(self._read_listed, inside, start)
            elif start < stop:
                yield functools.partial(self._read_band, number, inside, start)

    def _read_listed(self, indices: Indices, first_row: int) -> Iterator[Piece]:
        frame, done = self._frame, 0
        assert self.listed
        if len(indices) == 1:
            rows = np.zeros((len(indices[0]), 1), np.int64) + indices[0][:, None]
            columns = np.zeros(1, np.int64)
        else:
            rows = np.zeros((), np.int64)
            for length, along in zip(frame.shape[1:], indices[:-1]):
                rows = np.add.outer(rows, along) * length
            columns = np.full(frame.shape[-1], -1)
            columns[indices[-1]] = np.arange(len(indices[-1]))
        for slab in self._synthesise(indices):
            values, starts = rounded(slab, frame.top), rows[done : done + len(slab)].reshape(-1)
            _apply(*self.listed, starts, columns, frame.step, frame.top, values.reshape(len(starts), -1))
            yield (slice(first_row + done, first_row + done + len(slab)), *whole(indices[1:])), values
            done += len(slab)

    def _read_band(self, number: int, indices: Indices, first_row: int) -> Iterator[Piece]:
        frame, band, data = self._frame, self._bands[number], self._arrays[number]
        approximation = np.concatenate(list(self._synthesise(_band_indices(frame.shape, band))))
        values = rounded(approximation, frame.top)
        if frame.step == 1:
            signs, kinds = _signs_and_kinds(approximation, frame.top)
            folded = integers.decode(data, values.shape, kinds)
            values += (folded + 1 >> 1) * (2 * (folded & 1) - 1) * signs
        elif data:
            values += integers.decode(data, values.shape) * frame.step
        values = select(values.clip(0, frame.top, values), (indices[0] - band.start, *indices[1:]))
        yield (slice(first_row, first_row + len(values)), *whole(indices[1:])), values
