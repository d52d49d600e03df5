"""The neighbour predictor as a model: what it stores, and how that is decoded."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import float32, int32

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import context, rans, sweep
from tcompress.codec.entropy.context import Weighting
from tcompress.codec.entropy.sweep import Sweep
from tcompress.codec.models import network
from tcompress.codec.models.base import ABSENT, DecodedWhole, Decoder, Frame
from tcompress.codec.models.network import Network
from tcompress.codec.models.predictor import loop
from tcompress.codec.models.predictor.linear import Linear
from tcompress.codec.models.predictor.loop import Sight
from tcompress.compiled.lanes import WIDTH, aligned

BLIND = Sight(0, 0, 0)
NO_NETWORK = Network(0, 0, np.zeros(0, float32))
_NO_EXAMPLES = np.zeros((0, 0), float32)


@dataclass(frozen=True)
class Predictor:
    """All that is stored ahead of the coded stream."""

    sweep: Sweep
    step: int
    linear: Linear
    weighting: Weighting
    sight: Sight = BLIND
    network: Network = NO_NETWORK

    def to_bytes(self) -> bytes:
        head = self.sweep.to_bytes() + wire.counts(self.step) + self.linear.to_bytes() + self.weighting.to_bytes()
        if not self.network.weights.size:
            return head + wire.counts(0)
        return head + wire.counts(self.network.units // network.GROUP, *self.sight) + network.to_bytes(self.network)

    @staticmethod
    def from_bytes(reader: wire.Reader, frame: Frame) -> "Predictor":
        order = Sweep.from_bytes(reader, sweep.coded_shape(frame.shape))
        # A sweep by rows may have no margin around its sheet, and taps would reach outside it.
        wire.require(order.style != sweep.ROWS, "sweep")
        step = reader.count(frame.step, "step", least=1)
        plain = Predictor(order, step, Linear.from_bytes(reader, order), Weighting.from_bytes(reader, order))
        units = reader.count(network.MOST_UNITS // network.GROUP, "network") * network.GROUP
        if not units:
            return plain
        sight = Sight(*(reader.count(most, "network") for most in plain.widest_sight))
        wire.require(sum(sight) % 2 == 0, "network")
        return replace(plain, sight=sight, network=network.from_bytes(reader, loop.FIXED_INPUTS + sum(sight), units))

    @property
    def widest_sight(self) -> Sight:
        return Sight(self.linear.taps, self.linear.taps, sum(map(bool, self.weighting.weights)))

    @property
    def kinds(self) -> int:
        return loop.FRACTIONS if self.step == 1 else 1

    def start(self, top: int, dead_zone: float = 0.0) -> loop.State:
        order, lines = self.sweep, self.sweep.lines(len(loop.Line._fields))
        weights = self.linear.weights(order.distances(self.linear.taps), len(order.shape))
        return loop.State(
            top, self.step, dead_zone, weights, context.start(order, self.weighting), self.sight, self.network,
            order.ring(slice(self.sight.misses)),
            aligned((self.network.inputs + self.network.units) * WIDTH, float32),
            loop.Line(*lines[:4], *lines[4:].view(float32)),
        )  # fmt: skip

    def run(self, coder: rans.Coder, sheet: Array, top: int, dead_zone: float = 0.0) -> Array:
        """Code a whole sheet, and return its decoded values."""
        grid = self.sweep.grid
        loop.run(grid, self.start(top, dead_zone), coder, sheet, (0, 0, grid.steps), _NO_EXAMPLES, 0)
        return self.sweep.array(sheet)


def parse(reader: wire.Reader, frame: Frame) -> Decoder:
    predictor, stream = Predictor.from_bytes(reader, frame), reader.rest()

    def decode() -> Array:
        coder = rans.decoder(stream, predictor.kinds, predictor.step > 1)
        cells = frame.absent() * int32(ABSENT) if frame.absent else None
        values = predictor.run(coder, predictor.sweep.sheet(cells), frame.top)
        rans.check_end(coder)
        return values.reshape(frame.shape)

    return DecodedWhole(decode)
