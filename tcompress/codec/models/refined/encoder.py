"""Fitting the refining predictor to a block, within what an effort may spend."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from tcompress.base.arrays import Array
from tcompress.codec.entropy import context, rans, sweep
from tcompress.codec.models import network, registry, search
from tcompress.codec.models.base import ABSENT, Encoded, Field
from tcompress.codec.models.predictor import linear, pilot
from tcompress.codec.models.refined import loop
from tcompress.codec.models.refined.model import GRAIN, Refiner
from tcompress.compiled.lanes import WIDTH, aligned, padded
from tcompress.spec.options import Effort


class RefinerBudget(NamedTuple):
    """What an effort may spend. The tuples have an entry for each number of axes."""

    first_taps: tuple[int, ...]
    second_taps: tuple[int, ...]
    context_taps: tuple[int, ...]
    cells_per_sample: int  # of the least-squares fits
    sight: int
    units: int
    training: float  # cells shown to the network, per cell of the block
    least_saving: float  # by the network, in bits a value


BUDGETS = {
    "fast": RefinerBudget((4, 4, 8, 10), (2, 2, 3, 4), (2, 2, 3, 4), 256, 0, 0, 0, 0),
    "default": RefinerBudget((8, 12, 22, 28), (4, 6, 9, 10), (2, 4, 4, 5), 80, 3, 8, 0.1, 0.03),
    "best": RefinerBudget((16, 20, 36, 48), (8, 12, 16, 20), (4, 8, 9, 10), 16, 5, 24, 0.9, 0.005),
}
_OWN_SHARE = 20
_CELLS_PER_FIRST_TAP, _CELLS_PER_SECOND_TAP = 2000, 8000  # since each tap's weights have to be stored
_FEWEST_FOR_NETWORK = 40_000
_FEWEST_EXAMPLES, _MOST_EXAMPLES = 1 << 10, 1 << 14  # vectors
_PILOT_SHARE = 0.12  # of a block, from which examples are drawn
_RIDGE = 3.0


def _reach(field: Field, guides: Array) -> int:
    """Return how far numbers lie from their guides. Those that were lowered to rest on a floor do not count."""
    floor = min(field.step, field.top // 2) if field.rms == math.inf else 0
    return int(np.abs(field.values - guides).max(where=field.values >= floor, initial=0))


def _untrained(field: Field, reach: int, budget: RefinerBudget) -> Refiner:
    """Return a refiner whose second stage passes on what the first predicts."""
    order, step = sweep.fastest(sweep.coded_shape(field.values.shape), sweep.DIAGONALS), int(field.error_scale)
    size, axes = field.values.size, len(order.shape) - 1
    taps = min(budget.first_taps[axes], max(2 * axes + 2, size // _CELLS_PER_FIRST_TAP))
    samples = padded(min(max(size // (4 * budget.cells_per_sample), 128 * taps), size))
    first = linear.fit(field, step, order, taps, linear.spread_cells(order.shape, samples, 0.06), 2).linear
    weighting = context.by_distance(order, budget.context_taps[axes], _OWN_SHARE)
    taps = min(budget.second_taps[axes], max(axes + 1, size // _CELLS_PER_SECOND_TAP), len(order.neighbours))
    multiples = np.zeros((loop.term_count(taps), loop.CLASSES), int32)
    multiples[0] = GRAIN
    return Refiner(order, step, reach, first, taps, multiples, weighting)


def _examples(refiner: Refiner, field: Field, sheet: Array, guides: tuple[Array, Array], wanted: int) -> Array:
    """Run the refiner over bands of steps, and return examples[vector, row, lane]: the terms, and then the inputs."""
    grid, state, sheet = refiner.sweep.grid, refiner.start(field.top, guides), sheet.copy()
    warm_up = int(max(2 * state.near.ring.delays.max(initial=8), state.misses.delays.max(initial=0)))
    cover, spans = pilot.bands(grid.steps, warm_up, max(_PILOT_SHARE, 2 * wanted * WIDTH / field.count))
    vectors = int(refiner.sweep.most_vectors * cover * field.count / field.values.size)
    every, width = max(1, vectors // wanted), state.terms.size + state.inputs.size
    room = vectors // every * 3 // 2 + 16
    examples, taken = aligned(room * width, float32).reshape(room, width), 0
    for span in spans:
        taken += loop.run(grid, state, rans.recorder(0, 0, False), sheet, span, examples[taken:], every)
    return examples[:taken].reshape(taken, width // WIDTH, WIDTH)


def _weights(terms: Array, moves: Array, start: Array) -> Array:
    """Fit one class by least squares, reweighted so that large misses count for little."""
    weights = start
    for _ in range(2):
        misses = np.abs(moves - terms @ weights)
        trusted = terms.T / ((misses + 0.3 * misses.mean() + 0.1) * (misses.mean() + 0.1))
        gram = trusted @ terms
        gram[np.diag_indices_from(gram)] += _RIDGE + 1e-4 * gram.diagonal()
        weights = start + np.linalg.solve(gram, trusted @ (moves - terms @ start))
    return weights


def _with_second_stage(refiner: Refiner, examples: Array) -> Refiner:
    count = loop.term_count(refiner.taps)
    cells = examples[:, : count + 2].transpose(0, 2, 1)[examples[:, -1] > 0].astype(float)
    multiples = refiner.multiples.copy()
    for kind in range(loop.CLASSES):
        if len(own := cells[cells[:, -1] == kind]) > 4 * count:
            weights = _weights(own[:, :count], own[:, count], multiples[:, kind] / GRAIN)
            multiples[:, kind] = np.rint(weights.clip(-16, 16) * GRAIN)
    return replace(refiner, multiples=multiples)


def _trained(
    refiner: Refiner, field: Field, sheet: Array, budget: RefinerBudget, guides: tuple[Array, Array]
) -> Refiner:
    wanted = min(max(field.count // budget.cells_per_sample // WIDTH, _FEWEST_EXAMPLES), _MOST_EXAMPLES)
    refiner = _with_second_stage(refiner, _examples(refiner, field, sheet, guides, wanted))
    if not budget.units or field.count < _FEWEST_FOR_NETWORK:
        return refiner
    seeing = replace(refiner, sight=min(budget.sight, refiner.widest_sight))
    vectors = max(int(budget.training * field.count), _FEWEST_FOR_NETWORK) // WIDTH
    examples = _examples(seeing, field, sheet, guides, min(vectors, _MOST_EXAMPLES))
    if not len(examples := np.ascontiguousarray(examples[:, loop.term_count(refiner.taps) + 2 :])):
        return refiner
    trained = network.train(examples, budget.units, vectors)
    return replace(seeing, network=trained) if network.saving(trained, examples) > budget.least_saving else refiner


def encode(field: Field, guides: Array, effort: Effort) -> Encoded:
    """Encode one block, given the numbers of its guides."""
    budget = BUDGETS[effort]
    refiner = _untrained(field, _reach(field, guides), budget)
    guides, sheet = np.where(field.values == ABSENT, int32(ABSENT), guides), refiner.sweep.sheet(field.values)
    sheets = refiner.guide_sheets(guides)
    refiner = _trained(refiner, field, sheet, budget, sheets)

    def code(own: Refiner, sheets: tuple[Array, Array]) -> Encoded:
        coder = rans.recorder(own.sweep.most_vectors, loop.KINDS, False)
        decoded = own.run(coder, sheet.copy(), field.top, sheets).reshape(field.values.shape)
        data = registry.tag("refined") + own.to_bytes() + rans.finish(coder, hasty=effort == "fast")
        return Encoded(data, decoded, ("refined",))

    def attempt(step: float) -> tuple[float, Encoded]:
        own = replace(refiner, step=max(1, int(step)))
        encoded = code(own, own.guide_sheets(guides))
        return field.rms_error(encoded.decoded), encoded

    if field.rms == math.inf:
        return code(refiner, sheets)
    largest = min(field.step, 2 * field.top + 1)
    return (search.coarsest(attempt, refiner.step, field.rms, search.SLACK[effort], 4, largest) or attempt(1))[1]
