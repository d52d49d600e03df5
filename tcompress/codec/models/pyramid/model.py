"""The pyramid model: its bytes, and its decoder.

It starts from the field's first cell. Each pass doubles the grid along one axis, predicts the new cells, and
corrects each by a *jump*, a whole number of steps. No cell waits for another in its row, and every tap is one
contiguous load. A selection that lies on a coarse grid needs only the passes up to that grid.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy import int16

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import rans, tiles
from tcompress.codec.entropy.tiles import Narrow
from tcompress.codec.models.base import Frame, Indices, Piece, Task, select, whole
from tcompress.codec.models.pyramid import loop, networks, passes, rows, taps
from tcompress.codec.models.pyramid.coded import USUAL_TUNING
from tcompress.codec.models.pyramid.lines import Coding
from tcompress.codec.models.pyramid.passes import AXES, MOST_CELLS, Four, Room, four_axes, halvings, row_axis
from tcompress.codec.models.pyramid.refining import Refiner
from tcompress.codec.models.pyramid.rows import AXIS_AND_DEGREE, COUNTS, FULL_SHARE, SHARE, Work
from tcompress.codec.models.pyramid.taps import MOST_TAPS
from tcompress.compiled.jit import inline, kernel

_USUAL_TUNING = np.array(USUAL_TUNING, np.uint8)
# Tables for bytes.translate, which is quicker than NumPy on so few heads. A pass's axis is AXES if its head is invalid.
_AXIS_OF = bytes(head % AXES if head < 3 * AXES else AXES for head in range(256))
_TAPS_OF = bytes(counts % 16 + counts // 16 for counts in range(256))


class Pyramid(NamedTuple):
    """All that is stored but the networks and the jumps."""

    step: int
    first: int  # the value of the first cell
    in_tiles: bool
    heads: Array  # uint8, a row for each pass
    taps: Array  # int16, a row for each tap: the first pass's pairs, its details, and so on
    tunings: Array  # uint8, a row for each pass that has taps

    @staticmethod
    def untuned(step: int, first: int, in_tiles: bool, heads: Array) -> "Pyramid":
        """Return one with room for taps and tunings, which are yet to be filled in."""
        tunings = np.empty((len(heads), len(USUAL_TUNING)), np.uint8)
        return Pyramid(step, first, in_tiles, heads, np.empty((len(heads) * 2 * MOST_TAPS, 2), int16), tunings)

    @property
    def order(self) -> Array:
        """The axis of each pass."""
        return self.heads[:, AXIS_AND_DEGREE] % AXES

    def to_bytes(self) -> bytes:
        count, tuned = _stored_counts(heads := self.heads.tobytes(), self.in_tiles)
        fitted = self.taps[:count].astype("<i2").tobytes() + self.tunings[:tuned].tobytes()
        return wire.counts(self.step, self.first, not self.in_tiles) + heads + fitted

    @staticmethod
    def from_bytes(reader: wire.Reader, frame: Frame) -> "Pyramid":
        wire.require(1 < math.prod(frame.shape) <= MOST_CELLS, "size of a pyramid")
        step, first = reader.count(frame.step, "step", least=1), reader.count(frame.top, "first value")
        in_tiles, needed = not reader.count(1, "style of jumps"), list(map(halvings, four_axes(frame.shape)))
        heads = bytearray(reader.take(3 * sum(needed)))
        axes = heads[AXIS_AND_DEGREE::3].translate(_AXIS_OF)
        wire.require(list(map(axes.count, range(AXES))) == needed, "order of passes")
        wire.require(max(heads[SHARE::3]) <= FULL_SHARE, "pass")
        count, tuned = _stored_counts(heads, in_tiles)
        stored = np.frombuffer(reader.take(4 * count), "<i2").astype(int16).reshape(-1, 2)
        wire.require(max(stored.view(np.uint16)[:, 0].tolist(), default=0) < taps.OFFSETS, "tap")
        tunings = np.ndarray((tuned, len(USUAL_TUNING)), np.uint8, bytearray(reader.take(tuned * len(USUAL_TUNING))))
        return Pyramid(step, first, in_tiles, np.frombuffer(heads, np.uint8).reshape(-1, 3), stored, tunings)


def _stored_counts(heads: bytes | bytearray, in_tiles: bool) -> tuple[int, int]:
    """Return the number of taps, and of tunings."""
    counts = heads[COUNTS::3]
    return sum(counts.translate(_TAPS_OF)), 0 if in_tiles else len(counts) - counts.count(0)


class Run(NamedTuple):
    """What all the passes of one encoding or decoding share."""

    shape: Four
    order: Array
    pyramid: Pyramid
    top: int
    room: Room
    table: Array


@inline
def start_pass(run: Run, number: int) -> Work:
    each, pyramid = passes.pass_of(run.shape, run.order, number), run.pyramid
    return rows.start(each, number, pyramid.heads[number], pyramid.first, pyramid.step, run.top, run.room, run.table)


@inline
def room_of(pyramid: Pyramid, number: int) -> tuple[Array, Array]:
    """Return the taps and the tunings from a pass's own on."""
    count = tuned = 0
    for counts in pyramid.heads[:number, COUNTS]:
        count, tuned = count + counts % 16 + counts // 16, tuned + (counts > 0)
    return pyramid.taps[count:], pyramid.tunings[tuned:]


@inline
def load_taps(run: Run, number: int, work: Work) -> tuple[int, Array]:
    """Put a pass's taps in the table. Return how many rows back its furthest detail lies, and its tuning."""
    (own, tunings), counts = room_of(run.pyramid, number), run.pyramid.heads[number, COUNTS]
    pairs, details = counts % 16, counts // 16
    rows_back = taps.fill_table(work.each, own[:pairs], own[pairs : pairs + details], work.table)
    return rows_back, tunings[0] if counts and not run.pyramid.in_tiles else _USUAL_TUNING


@kernel
def _decode(
    run: Run, first: int, stop: int, narrow: Narrow | None, coding: Coding | None, refiner: Refiner | None
) -> None:
    for number in range(first, stop):
        work = start_pass(run, number)
        rows_back, tuning = load_taps(run, number, work)
        loop.double(work, rows_back, narrow, coding, refiner, tuning, None, 0.0)


class _Grid(NamedTuple):
    """The values after some of the passes, with the field's own axes."""

    passes: int
    spacings: list[int]
    values: Array


class PyramidDecoder:
    def __init__(self, reader: wire.Reader, frame: Frame) -> None:
        self._frame, self._pyramid = frame, Pyramid.from_bytes(reader, frame)
        self._networks = {} if self._pyramid.in_tiles else networks.from_bytes(reader, len(self._pyramid.heads))
        self._jumps, self._order = reader.rest(), self._pyramid.order
        self._kept: _Grid | None = None
        last, rank = row_axis(frame.shape), len(frame.shape)
        self._moved = [*range(last), *range(last + 1, rank), last]
        # For each of the four axes, the field's axes that make it up.
        self._sources = [self._moved[:-3], self._moved[-3:-2], self._moved[-2:-1], self._moved[-1:]]

    def _passes_for(self, indices: Indices) -> int:
        """Return how many passes it takes to reach every selected cell."""
        count, spacings = len(self._order), [1] * AXES
        while count > 1:
            axis = self._order[count - 1]
            sources, spacings[axis] = self._sources[axis], 2 * spacings[axis]
            along = indices[sources[0]]
            if len(sources) > 1 or len(along) == self._frame.shape[sources[0]] or (along % spacings[axis]).any():
                break
            count -= 1
        return count

    def _absent(self) -> Array:
        absent = self._frame.absent
        return absent().transpose(self._moved).astype(np.uint8, "C").reshape(-1) if absent else np.zeros(0, np.uint8)

    def _decode_coded(self, run: Run) -> None:
        coding, first = Coding.of(rans.decoder(self._jumps, 1, True), run.room.plane_size, self._absent()), 0
        for number, network in self._networks.items():
            if number < run.room.passes:
                _decode(run, first, number, None, coding, None)
                _decode(run, number, first := number + 1, None, coding, Refiner.of(network, run.room.plane_size))
        _decode(run, first, run.room.passes, None, coding, None)
        if run.room.passes == len(run.order):
            rans.check_end(coding.coder)

    def _decode(self, count: int) -> _Grid:
        shape, four = self._frame.shape, four_axes(self._frame.shape)
        (room, values), spacings = passes.make_room(four, self._order, count), [1] * len(shape)
        run = Run(four, self._order, self._pyramid, self._frame.top, room, taps.empty_table())
        if self._pyramid.in_tiles:
            _decode(run, 0, count, narrow := tiles.decode(self._jumps, room.extents, count), None, None)
            tiles.check_end(narrow)
        else:
            self._decode_coded(run)
        for axis in self._order[count:]:
            spacings[self._sources[axis][0]] *= 2
        values = values.reshape([math.ceil(shape[axis] / spacings[axis]) for axis in self._moved])
        return _Grid(count, spacings, values.transpose([self._moved.index(axis) for axis in range(len(shape))]))

    def tasks(self, indices: Indices) -> Iterator[Task]:
        def task() -> Iterator[Piece]:
            count, grid = self._passes_for(indices), self._kept
            if grid is None or grid.passes < count:
                grid = self._decode(count)
            chosen = select(grid.values, tuple(at // by if by > 1 else at for at, by in zip(indices, grid.spacings)))
            if chosen.size < math.prod(self._frame.shape):
                self._kept = grid  # a partial read is likely to be followed by others
            yield whole(indices), chosen

        yield task


parse = PyramidDecoder
