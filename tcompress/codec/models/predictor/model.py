"""The neighbour predictor as a model: what it stores, and how the encoder arrives at that."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from tcompress.codec import wire
from tcompress.codec.entropy import context, rans, sweep
from tcompress.codec.entropy.context import Recipe
from tcompress.codec.entropy.sweep import DIAGONALS, Sweep
from tcompress.codec.models import registry, search
from tcompress.codec.models.base import ABSENT, DecodedWhole, Decoder, Encoded, Field, Frame
from tcompress.codec.models.predictor import linear, loop, network
from tcompress.codec.models.predictor.linear import Linear
from tcompress.codec.models.predictor.loop import Sight
from tcompress.codec.models.predictor.network import Network
from tcompress.codec.settings import Array, Effort
from tcompress.compiled.lanes import WIDTH, aligned, padded

_BLIND = Sight(0, 0, 0)
_NO_NETWORK = Network(0, 0, np.zeros(0, float32))
_NO_EXAMPLES = np.zeros((0, 0), float32)


class Budget(NamedTuple):
    """What an effort may spend. The first two go by the number of axes."""

    taps: tuple[int, ...]
    context_taps: tuple[int, ...]
    cells_per_sample: int  # of the least-squares fit
    rounds: int
    sight: Sight
    units: int
    training: float  # cells shown to the network, per cell of the block
    block_cells: int


BUDGETS = {
    "fast": Budget((4, 4, 8, 10), (1, 3, 3, 4), 1024, 1, _BLIND, 0, 0, 1 << 21),
    "default": Budget((8, 12, 22, 28), (2, 4, 4, 5), 128, 2, Sight(5, 9, 2), 8, 0.08, 1 << 21),
    "best": Budget((16, 20, 40, 56), (4, 8, 9, 12), 24, 3, Sight(13, 16, 7), 24, 2, 1 << 22),
}
_OWN_SHARE = 28
_DEAD_ZONE = 0.06
_PILOT_SHARE = 0.28


@dataclass(frozen=True)
class Predictor:
    """All that is stored ahead of the coded stream."""

    sweep: Sweep
    step: int
    linear: Linear
    recipe: Recipe
    sight: Sight = _BLIND
    network: Network = _NO_NETWORK

    def to_bytes(self) -> bytes:
        head = (
            self.sweep.to_bytes() + wire.counts(self.step) + self.linear.to_bytes() + self.recipe.to_bytes()
        )
        if not self.network.weights.size:
            return head + wire.counts(0)
        return (
            head
            + wire.counts(self.network.units // network.GROUP, *self.sight)
            + network.to_bytes(self.network)
        )

    @staticmethod
    def from_bytes(reader: wire.Reader, frame: Frame) -> "Predictor":
        order = Sweep.from_bytes(reader, sweep.coded_shape(frame.shape))
        step = reader.count(frame.step, "step", least=1)
        plain = Predictor(order, step, Linear.from_bytes(reader, order), Recipe.from_bytes(reader, order))
        units = reader.count(network.MOST_UNITS // network.GROUP, "network") * network.GROUP
        if not units:
            return plain
        sight = Sight(*(reader.count(most, "network") for most in plain.widest_sight))
        wire.require(sum(sight) % 2 == 0, "network")
        return replace(
            plain, sight=sight, network=network.from_bytes(reader, loop.FIXED_INPUTS + sum(sight), units)
        )

    @property
    def widest_sight(self) -> Sight:
        return Sight(self.linear.taps, self.linear.taps, sum(map(bool, self.recipe.weights)))

    @property
    def kinds(self) -> int:
        return loop.FRACTIONS if self.step == 1 else 1

    def start(self, top: int, dead_zone: float = 0.0) -> loop.State:
        order, lines = self.sweep, self.sweep.lines(len(loop.Line._fields))
        weights = self.linear.weights(order.distances(order.neighbours[: self.linear.taps]), len(order.shape))
        return loop.State(
            top, self.step, dead_zone, weights, context.start(order, self.recipe), self.sight, self.network,
            order.ring(order.neighbours[: self.sight.misses]),
            aligned((self.network.inputs + self.network.units) * WIDTH, float32),
            loop.Line(*lines[:4], *lines[4:].view(float32)),
        )  # fmt: skip

    def run(self, coder: rans.Coder, sheet: Array, top: int, dead_zone: float = 0.0) -> Array:
        """Code a whole sheet, and return its decoded values."""
        grid = self.sweep.grid
        loop.run(grid, self.start(top, dead_zone), coder, sheet, (0, 0, grid.steps), _NO_EXAMPLES, 0)
        return self.sweep.array(sheet)


def fit(field: Field, step: int, budget: Budget) -> tuple[Predictor, Array]:
    """Return a linear predictor, and its misses on the sampled cells."""
    order = sweep.fastest(sweep.coded_shape(field.values.shape), DIAGONALS)
    size, axes = field.values.size, len(order.shape) - 1
    taps = min(budget.taps[axes], max(2 * axes + 2, size // 2000))
    samples = min(max(size // budget.cells_per_sample, 64 * taps), size)
    fitted, misses = linear.fit(
        field, step, order, taps, linear.spread_cells(order.shape, padded(samples), 0.06), budget.rounds
    )
    return Predictor(
        order, step, fitted, context.by_distance(order, budget.context_taps[axes], _OWN_SHARE)
    ), misses


def _examples(predictor: Predictor, field: Field, sheet: Array, wanted: int, dead_zone: float) -> Array:
    """Run the predictor over bands of steps that add up to a part of the block, taking examples."""
    grid, state = predictor.sweep.grid, predictor.start(field.top, dead_zone)
    warm_up = 2 * int(max(state.near.ring.delays.max(initial=8), state.misses.delays.max(initial=0)))
    cover = max(_PILOT_SHARE, 3 * wanted * WIDTH / field.count)
    bands = min(int(cover * grid.steps / (2.5 * warm_up)), 16)
    if bands < 3 or cover > 0.7:
        cover, spans = 1.0, [(0, 0, grid.steps)]
    else:
        length = int(cover * grid.steps / bands)
        starts = ((grid.steps - length) * (2 * band + 1) // (2 * bands) for band in range(bands))
        cover, spans = (
            cover * (1 - warm_up / length),
            [(start, start + warm_up, start + length) for start in starts],
        )
    vectors = int(predictor.sweep.most_vectors * cover)
    every, width = max(1, vectors // wanted), (predictor.network.inputs + 2) * WIDTH
    room = vectors // every * 5 // 4 + 16
    examples, taken = aligned(room * width, float32).reshape(room, width), 0
    for span in spans:
        taken += loop.run(grid, state, rans.recorder(0, 0, True), sheet, span, examples[taken:], every)
    return examples[:taken].reshape(taken, -1, WIDTH)


def _with_network(
    predictor: Predictor, field: Field, sheet: Array, budget: Budget, dead_zone: float
) -> Predictor:
    sight = Sight(*map(min, budget.sight, predictor.widest_sight))
    if not budget.units or field.count < 40_000 or not sight.misses:
        return predictor
    sight = sight._replace(misses=sight.misses - sum(sight) % 2)
    blank = replace(
        predictor, sight=sight, network=_NO_NETWORK._replace(inputs=loop.FIXED_INPUTS + sum(sight))
    )
    vectors = max(int(budget.training * field.count), 40_000) // WIDTH
    examples = _examples(blank, field, sheet.copy(), min(vectors, 1 << 15), dead_zone)
    if not len(examples):
        return predictor
    return replace(blank, network=network.train(examples, budget.units, vectors))


def encode(field: Field, effort: Effort, workers: int = 1) -> Encoded:
    budget, shape = BUDGETS[effort], field.values.shape
    dead_zone = 0.0 if field.step < 4 * field.error_scale else _DEAD_ZONE
    predictor, _ = fit(field, int(field.error_scale), budget)
    sheet = predictor.sweep.sheet(field.values)
    predictor = _with_network(predictor, field, sheet, budget, dead_zone)

    def attempt(step: float) -> tuple[float, tuple[Predictor, rans.Coder, Array]]:
        trial = replace(predictor, step=max(1, int(step)))
        coder = rans.recorder(trial.sweep.most_vectors, trial.kinds, trial.step > 1)
        decoded = trial.run(
            coder, sheet.copy() if field.rms < math.inf else sheet, field.top, dead_zone
        ).reshape(shape)
        return field.rms_error(decoded) if field.rms < math.inf else 0.0, (trial, coder, decoded)

    if field.rms < math.inf:
        largest = min(field.step // (2 if dead_zone else 1), 2 * field.top + 1)
        found = search.coarsest(
            attempt, field.error_scale * 0.997, field.rms, search.SLACK[effort], 4, largest
        )
        _, (predictor, coder, decoded) = found or attempt(1)
    else:
        _, (predictor, coder, decoded) = attempt(field.error_scale)
    data = registry.tag("predict") + predictor.to_bytes() + rans.finish(coder)
    return Encoded(data, decoded, ("predict",))


def parse(reader: wire.Reader, frame: Frame) -> Decoder:
    predictor, stream = Predictor.from_bytes(reader, frame), reader.rest()

    def decode() -> Array:
        coder = rans.decoder(stream, predictor.kinds, predictor.step > 1)
        cells = frame.absent() * int32(ABSENT) if frame.absent else None
        values = predictor.run(coder, predictor.sweep.sheet(cells), frame.top)
        rans.check_end(coder)
        return values.reshape(frame.shape)

    return DecodedWhole(decode)
