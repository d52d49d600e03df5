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


class Pyramid(NamedTuple):
    """All that is stored but the networks and the jumps."""

    step: int
    first: int  # the value of the first cell
    in_tiles: bool
    heads: Array  # uint8, a row for each pass
    taps: Array  # int16 [pass, tap]: its pairs and then its details, each an offset and a weight
    tunings: Array  # uint8, a row for each pass

    @staticmethod
    def untuned(step: int, first: int, in_tiles: bool, heads: Array) -> "Pyramid":
        """Return one whose taps are yet to be filled in."""
        tunings = np.array([USUAL_TUNING], np.uint8).repeat(len(heads), axis=0)
        return Pyramid(step, first, in_tiles, heads, np.empty((len(heads), 2 * MOST_TAPS, 2), int16), tunings)

    @property
    def order(self) -> Array:
        """The axis of each pass."""
        return self.heads[:, AXIS_AND_DEGREE] % AXES

    def _fitted(self) -> Iterator[tuple[int, int]]:
        """Yield the number of each pass that has taps, and how many it has."""
        counts = self.heads[:, COUNTS].tolist()
        return ((number, own % 16 + own // 16) for number, own in enumerate(counts) if own)

    def to_bytes(self) -> bytes:
        parts = [wire.counts(self.step, self.first, not self.in_tiles), self.heads.tobytes()]
        for number, count in self._fitted():
            parts += [
                self.taps[number, :count].astype("<i2").tobytes(),
                self.tunings[number].tobytes() * (not self.in_tiles),
            ]
        return b"".join(parts)

    @staticmethod
    def from_bytes(reader: wire.Reader, frame: Frame) -> "Pyramid":
        wire.require(1 < math.prod(frame.shape) <= MOST_CELLS, "size of a pyramid")
        step, first = reader.count(frame.step, "step", least=1), reader.count(frame.top, "first value")
        in_tiles = not reader.count(1, "style of jumps")
        axes = [axis for axis, length in enumerate(four_axes(frame.shape)) for _ in range(halvings(length))]
        heads = bytearray(reader.take(3 * len(axes)))
        wire.require(sorted(head % AXES for head in heads[AXIS_AND_DEGREE::3]) == axes, "order of passes")
        wire.require(max(heads[AXIS_AND_DEGREE::3]) < 3 * AXES and max(heads[SHARE::3]) <= FULL_SHARE, "pass")
        pyramid = Pyramid.untuned(step, first, in_tiles, np.frombuffer(heads, np.uint8).reshape(-1, 3))
        for number, count in pyramid._fitted():
            pyramid.taps[number, :count] = own = np.frombuffer(reader.take(4 * count), "<i2").reshape(-1, 2)
            wire.require(all(0 <= offset < taps.OFFSETS for offset in own[:, 0].tolist()), "tap")
            if not in_tiles:
                pyramid.tunings[number] = reader.take(len(USUAL_TUNING))
        return pyramid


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
def load_taps(run: Run, number: int, work: Work) -> int:
    """Put a pass's taps in the table, and return how many rows back its furthest detail lies."""
    own, counts = run.pyramid.taps[number], run.pyramid.heads[number, COUNTS]
    return taps.fill_table(work.each, own[: counts % 16], own[counts % 16 : counts % 16 + counts // 16], work.table)


@kernel
def _decode(
    run: Run, first: int, stop: int, narrow: Narrow | None, coding: Coding | None, refiner: Refiner | None
) -> None:
    for number in range(first, stop):
        work = start_pass(run, number)
        loop.double(work, load_taps(run, number, work), narrow, coding, refiner, run.pyramid.tunings[number], None, 0.0)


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
