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
from tcompress.codec.models.pyramid import loop, passes, rows, taps
from tcompress.codec.models.pyramid.coded import USUAL_TUNING, Coding
from tcompress.codec.models.pyramid.passes import AXES, MOST_CELLS, Four, Room, four_axes, halvings, row_axis
from tcompress.codec.models.pyramid.rows import AXIS_AND_DEGREE, COUNTS, FULL_SHARE, SHARE
from tcompress.compiled.jit import kernel


class Pyramid(NamedTuple):
    """All that is stored but the jumps."""

    step: int
    first: int  # the value of the first cell
    heads: Array  # uint8, a row for each pass
    taps: Array  # int16, a row for each tap: the first pass's pairs, its details, and so on
    tunings: Array  # uint8, a row for each pass
    in_tiles: bool

    @property
    def order(self) -> Array:
        """The axis of each pass."""
        return self.heads[:, AXIS_AND_DEGREE] % AXES

    def to_bytes(self) -> bytes:
        head = wire.counts(self.step, self.first, not self.in_tiles) + self.heads.tobytes()
        tunings = b"" if self.in_tiles else self.tunings[self.heads[:, COUNTS] > 0].tobytes()
        return head + self.taps.astype("<i2").tobytes() + tunings

    @staticmethod
    def from_bytes(reader: wire.Reader, frame: Frame) -> "Pyramid":
        wire.require(1 < math.prod(frame.shape) <= MOST_CELLS, "size of a pyramid")
        step, first = reader.count(frame.step, "step", least=1), reader.count(frame.top, "first value")
        in_tiles = not reader.count(1, "style of jumps")
        axes = [axis for axis, length in enumerate(four_axes(frame.shape)) for _ in range(halvings(length))]
        heads = bytearray(reader.take(3 * len(axes)))
        wire.require(sorted(head % AXES for head in heads[AXIS_AND_DEGREE::3]) == axes, "order of passes")
        wire.require(max(heads[AXIS_AND_DEGREE::3]) < 3 * AXES and max(heads[SHARE::3]) <= FULL_SHARE, "pass")
        count = sum(counts % 16 + counts // 16 for counts in heads[COUNTS::3])
        stored = np.frombuffer(reader.take(4 * count), "<i2").astype(int16).reshape(-1, 2)
        wire.require(all(0 <= offset < taps.OFFSETS for offset in stored[:, 0].tolist()), "tap")
        table, tunings = np.frombuffer(heads, np.uint8).reshape(-1, 3), usual_tunings(len(axes))
        if not in_tiles:
            tuned = tunings[fitted := table[:, COUNTS] > 0]
            tunings[fitted] = np.frombuffer(reader.take(tuned.size), np.uint8).reshape(tuned.shape)
        return Pyramid(step, first, table, stored, tunings, in_tiles)


def usual_tunings(passes: int) -> Array:
    return np.array([USUAL_TUNING], np.uint8).repeat(passes, axis=0)


@kernel
def _decode(
    shape: Four, order: Array, pyramid: Pyramid, top: int, room: Room, table: Array, narrow: Narrow | None,
    coding: Coding | None,
) -> None:  # fmt: skip
    stored = pyramid.taps
    for number in range(room.passes):
        each, head = passes.pass_of(shape, order, number), pyramid.heads[number]
        work = rows.start(each, number, head, pyramid.first, pyramid.step, top, room, table)
        pairs, details = head[COUNTS] % 16, head[COUNTS] // 16
        rows_back = taps.fill_table(each, stored[:pairs], stored[pairs : pairs + details], table)
        loop.double(work, rows_back, narrow, coding, pyramid.tunings[number], None, 0.0)
        stored = stored[pairs + details :]


class _Grid(NamedTuple):
    """The values after some of the passes, with the field's own axes."""

    passes: int
    spacings: list[int]
    values: Array


class PyramidDecoder:
    def __init__(self, reader: wire.Reader, frame: Frame) -> None:
        self._frame, self._pyramid = frame, Pyramid.from_bytes(reader, frame)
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

    def _decode(self, count: int) -> _Grid:
        shape, four = self._frame.shape, four_axes(self._frame.shape)
        (room, values), spacings = passes.make_room(four, self._order, count), [1] * len(shape)
        arguments = four, self._order, self._pyramid, self._frame.top, room, taps.empty_table()
        if self._pyramid.in_tiles:
            _decode(*arguments, narrow := tiles.decode(self._jumps, room.extents, count), None)
            tiles.check_end(narrow)
        else:
            coder = rans.decoder(self._jumps, 1, True)
            _decode(*arguments, None, Coding.of(coder, four, room.plane_size, self._absent()))
            if count == len(self._order):
                rans.check_end(coder)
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
