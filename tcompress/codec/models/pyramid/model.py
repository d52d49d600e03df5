"""The pyramid model: its bytes, and its decoder.

It starts from the field's first cell. Each pass doubles the grid along one axis, predicts the new cells, and
corrects each by a *jump*, a whole number of steps. No cell waits for another in its row, and every tap is one
contiguous load. A selection that lies on a coarse grid needs only the passes up to that grid.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy import int16, int32

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.models.base import Frame, Indices, Piece, Task, select, whole
from tcompress.codec.models.pyramid import fitting, jumps, loop
from tcompress.codec.models.pyramid.passes import AXES, MOST_CELLS, Pass, four_axes, halvings, passes, row_axis
from tcompress.codec.models.pyramid.taps import OFFSETS, empty_table, fill_table

FULL_SHARE = 128


class Rule(NamedTuple):
    """How one pass predicts and corrects."""

    degree: int  # of the polynomial that gives the ghosts
    share: int  # its step, as a share of the model's
    pairs: Array
    details: Array

    def step(self, full_step: int) -> int:
        return max(1, full_step * self.share // FULL_SHARE)


class Pyramid(NamedTuple):
    """All that is stored but the jumps."""

    step: int
    first: int
    passes: tuple[Pass, ...]
    rules: list[Rule]

    def to_bytes(self) -> bytes:
        heads, taps = bytearray(), []
        for each, (degree, share, pairs, details) in zip(self.passes, self.rules):
            stored = pairs[: 0 if pairs is fitting.cubic(each.axis) else None]
            heads += bytes([each.axis + AXES * degree, share, len(stored) + 16 * len(details)])
            taps += [stored, details]
        return wire.counts(self.step, self.first) + heads + np.concatenate(taps).astype("<i2").tobytes()

    @staticmethod
    def from_bytes(reader: wire.Reader, frame: Frame) -> "Pyramid":
        wire.require(1 < math.prod(frame.shape) <= MOST_CELLS, "size of a pyramid")
        step, first = reader.count(frame.step, "step", least=1), reader.count(frame.top, "first value")
        shape = four_axes(frame.shape)
        heads = reader.take(3 * sum(map(halvings, shape)))
        order, counts = tuple(head % AXES for head in heads[::3]), [(n % 16, n // 16) for n in heads[2::3]]
        wire.require(all(order.count(a) == halvings(shape[a]) for a in range(AXES)), "order of passes")
        wire.require(max(heads[::3]) < 3 * AXES and max(heads[1::3]) <= FULL_SHARE, "pass")
        taps = np.frombuffer(reader.take(4 * sum(map(sum, counts))), "<i2").astype(int16).reshape(-1, 2)
        wire.require(taps[:, 0].view(np.uint16).max(initial=0) < OFFSETS, "tap")
        rules, at = [], 0
        for head, share, (pairs, details) in zip(heads[::3], heads[1::3], counts):
            own_pairs = taps[at : at + pairs] if pairs else fitting.cubic(head % AXES)
            rules.append(Rule(head // AXES, share, own_pairs, taps[at + pairs : (at := at + pairs + details)]))
        return Pyramid(step, first, passes(shape, order), rules)


class _Grid(NamedTuple):
    """The values after some of the passes, with the field's own axes."""

    passes: int
    spacings: list[int]
    values: Array


class Decoder:
    def __init__(self, reader: wire.Reader, frame: Frame) -> None:
        self._frame, self._pyramid = frame, Pyramid.from_bytes(reader, frame)
        self._jumps, self._kept = reader.rest(), None
        last, rank = row_axis(frame.shape), len(frame.shape)
        self._moved = [*range(last), *range(last + 1, rank), last]
        # For each of the four axes, the field's axes that make it up.
        self._sources = [self._moved[:-3], self._moved[-3:-2], self._moved[-2:-1], self._moved[-1:]]

    def _passes_for(self, indices: Indices) -> int:
        """Return how many passes it takes to reach every selected cell."""
        count, spacings = len(self._pyramid.passes), [1] * AXES
        while count > 1:
            axis = self._pyramid.passes[count - 1].axis
            sources, spacings[axis] = self._sources[axis], 2 * spacings[axis]
            if len(sources) > 1 or (indices[sources[0]] % spacings[axis]).any():
                break
            count -= 1
        return count

    def _decode(self, count: int) -> _Grid:
        pyramid, top, shape = self._pyramid, self._frame.top, self._frame.shape
        needed, corrections = pyramid.passes[:count], jumps.decode(self._jumps, pyramid.passes, count)
        grids, ring, table = loop.grids(needed, pyramid.first), loop.empty_ring(needed), empty_table()
        for each, rule, known, doubled in zip(needed, pyramid.rules, grids, grids[1:]):
            loop.add_ghosts(each, rule.degree, known)
            step, rows_back = rule.step(pyramid.step), fill_table(each, rule.pairs, rule.details, table)
            loop.double(each, step, top, table, rows_back, ring, known, doubled, corrections, None, 0.0)
        spacings, last = [1] * len(shape), needed[-1].doubled
        for each in pyramid.passes[count:]:
            spacings[self._sources[each.axis][0]] *= 2
        values = np.ndarray(last.lengths, int32, grids[-1], 4 * last.origin, [4 * pitch for pitch in last.pitches])
        values = values.reshape([math.ceil(shape[axis] / spacings[axis]) for axis in self._moved])
        return _Grid(count, spacings, values.transpose([self._moved.index(axis) for axis in range(len(shape))]))

    def tasks(self, indices: Indices) -> Iterator[Task]:
        def task() -> Iterator[Piece]:
            count, grid = self._passes_for(indices), self._kept
            if grid is None or grid.passes < count:
                grid = self._decode(count)
            chosen = select(grid.values, tuple(along // spacing for along, spacing in zip(indices, grid.spacings)))
            if chosen.size < math.prod(self._frame.shape):
                self._kept = grid  # a partial read is likely to be followed by others
            yield whole(indices), chosen

        yield task


parse = Decoder
