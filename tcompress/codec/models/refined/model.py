"""The refining predictor as a model: what it stores, and how that is decoded."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import float32, int32

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import context, golomb, rans, sweep
from tcompress.codec.entropy.context import Weighting
from tcompress.codec.entropy.sweep import Sweep
from tcompress.codec.models import network
from tcompress.codec.models.base import ABSENT, DecodedWhole, Decoder, Frame
from tcompress.codec.models.network import Network
from tcompress.codec.models.predictor.linear import Linear
from tcompress.codec.models.predictor.model import NO_NETWORK
from tcompress.codec.models.refined import loop
from tcompress.compiled.lanes import WIDTH, aligned

GRAIN = 256  # a weight of the second stage is a multiple of 1 / GRAIN
MOST_TAPS = 32
_NO_EXAMPLES = np.zeros((0, 0), float32)


@dataclass(frozen=True)
class Refiner:
    """All that is stored ahead of the coded stream."""

    sweep: Sweep
    step: int
    reach: int
    linear: Linear  # the first stage
    taps: int  # of the second stage
    multiples: Array  # its weights: [term, class]
    weighting: Weighting
    sight: int = 0
    network: Network = NO_NETWORK

    def to_bytes(self) -> bytes:
        parts = (
            self.sweep.to_bytes() + wire.counts(self.step, self.reach) + self.linear.to_bytes(),
            wire.counts(self.taps) + wire.sized(golomb.encode(self.multiples.T.reshape(-1))),
            self.weighting.to_bytes() + wire.counts(self.network.units // network.GROUP),
            wire.counts(self.sight) + network.to_bytes(self.network) if self.network.units else b"",
        )
        return b"".join(parts)

    @staticmethod
    def from_bytes(reader: wire.Reader, frame: Frame) -> "Refiner":
        order = Sweep.from_bytes(reader, sweep.coded_shape(frame.shape))
        wire.require(order.style != sweep.ROWS, "sweep")  # whose sheet may have no margin
        step, reach = reader.count(frame.step, "step", least=1), reader.count(frame.top, "reach")
        linear, taps = (
            Linear.from_bytes(reader, order),
            reader.count(min(MOST_TAPS, len(order.neighbours)), "tap count"),
        )
        multiples = golomb.decode(reader.sized(), loop.CLASSES * loop.term_count(taps)).reshape(loop.CLASSES, -1).T
        plain = Refiner(order, step, reach, linear, taps, multiples, Weighting.from_bytes(reader, order))
        if not (units := reader.count(network.MOST_UNITS // network.GROUP, "network") * network.GROUP):
            return plain
        sight = reader.count(plain.widest_sight, "network")
        return replace(plain, sight=sight, network=network.from_bytes(reader, loop.input_count(sight), units))

    @property
    def widest_sight(self) -> int:
        return min(self.taps, sum(map(bool, self.weighting.weights)))

    def guide_sheets(self, guides: Array) -> tuple[Array, Array]:
        """Lay out the guides, which are ABSENT where the field is, and find the first stage's misses on them."""
        order = self.sweep
        # Guides are read on both sides of a cell, so their sheet needs its margin at the end too.
        sheet = np.concatenate([order.sheet(guides), np.full(order.grid.origin + WIDTH, ABSENT, int32)])
        misses = np.zeros(sheet.size, float32)
        loop.guide_misses(order.grid, self._first_stage(), sheet, self.step, misses)
        return sheet, misses

    def _first_stage(self) -> loop.Weights:
        return self.linear.weights(self.sweep.distances(self.linear.taps), len(self.sweep.shape))

    def start(self, top: int, guide_sheets: tuple[Array, Array]) -> loop.State:
        order, lines = self.sweep, self.sweep.lines(len(loop.Line._fields))
        table = np.zeros((len(self.multiples), WIDTH), float32)
        table[:, : loop.CLASSES] = self.multiples / GRAIN
        terms, inputs = (
            aligned((rows + 2) * WIDTH, float32) for rows in (loop.term_count(self.taps), loop.input_count(self.sight))
        )
        return loop.State(
            top, self.step, self.reach, self._first_stage(), table.reshape(-1), context.start(order, self.weighting),
            self.network, self.sight, *guide_sheets, order.distances(self.taps),
            order.ring(slice(self.taps)), order.ring(slice(self.taps)), terms, inputs,
            loop.Line(*lines[:5], *lines[5:].view(float32)),
        )  # fmt: skip

    def run(self, coder: rans.Coder, sheet: Array, top: int, guide_sheets: tuple[Array, Array]) -> Array:
        """Code a whole sheet, and return its decoded numbers."""
        grid = self.sweep.grid
        loop.run(grid, self.start(top, guide_sheets), coder, sheet, (0, 0, grid.steps), _NO_EXAMPLES, 0)
        return self.sweep.array(sheet)


def parse(reader: wire.Reader, frame: Frame) -> Decoder:
    wire.require(frame.guide, "model: it refines a tier that is not there")
    refiner, stream = Refiner.from_bytes(reader, frame), reader.rest()

    def decode() -> Array:
        assert frame.guide
        guides, coder = frame.guide.numbers(), rans.decoder(stream, loop.KINDS, signed=False)
        if frame.absent:
            guides[frame.absent()] = ABSENT
        sheets = refiner.guide_sheets(guides)
        numbers = refiner.run(coder, sheets[0].copy(), frame.top, sheets)
        rans.check_end(coder)
        return numbers.reshape(frame.shape)

    return DecodedWhole(decode)
