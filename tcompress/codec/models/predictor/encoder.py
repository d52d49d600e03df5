"""Fitting the neighbour predictor to a block, within what an effort may spend."""

import math
from dataclasses import replace
from typing import NamedTuple

from numpy import float32

from tcompress.base.arrays import Array
from tcompress.codec.entropy import context, rans, sweep
from tcompress.codec.entropy.sweep import DIAGONALS
from tcompress.codec.models import network, rates, registry, search
from tcompress.codec.models.base import Encoded, Field
from tcompress.codec.models.predictor import linear, loop, pilot
from tcompress.codec.models.predictor.loop import Sight
from tcompress.codec.models.predictor.model import BLIND, NO_NETWORK, Predictor
from tcompress.compiled.lanes import WIDTH, aligned, padded
from tcompress.spec.options import Effort


class PredictorBudget(NamedTuple):
    """What an effort may spend. `taps` and `context_taps` have an entry for each number of axes."""

    taps: tuple[int, ...]
    context_taps: tuple[int, ...]
    cells_per_sample: int  # of the least-squares fit
    rounds: int
    sight: Sight
    units: int
    training: float  # cells shown to the network, per cell of the block
    least_saving: float  # by the network, as a share of the bits
    block_cells: int


BUDGETS = {
    "fast": PredictorBudget((4, 4, 8, 10), (1, 2, 2, 3), 1024, 1, BLIND, 0, 0, 0, 1 << 21),
    "default": PredictorBudget((8, 12, 22, 28), (2, 4, 4, 5), 160, 2, Sight(5, 9, 2), 8, 0.075, 0.09, 1 << 21),
    "best": PredictorBudget((16, 20, 36, 48), (4, 8, 9, 10), 32, 3, Sight(11, 17, 6), 24, 0.9, 0.005, 1 << 22),
}
_OWN_SHARE = 28
# A block gets one tap for this many cells, since each tap's weights have to be stored.
_CELLS_PER_TAP = 2000
# The network seldom saves more bits a value than this, so it is not trained if it would have to.
_MOST_LIKELY_SAVING = 0.44
_ALWAYS_WORTHWHILE = 0.22
_FEWEST_FOR_NETWORK = 40_000
_DEAD_ZONE = 0.06  # where only the root mean square is limited
_EVEN_BITS = 2.0
# The share of a block from which the network's examples are drawn.
_PILOT_SHARE = 0.25


def _fit(field: Field, budget: PredictorBudget) -> tuple[Predictor, float]:
    """Return a predictor with no network, and about its bits a value."""
    order, step = sweep.fastest(sweep.coded_shape(field.values.shape), DIAGONALS), int(field.error_scale)
    size, axes = field.values.size, len(order.shape) - 1
    taps = min(budget.taps[axes], max(2 * axes + 2, size // _CELLS_PER_TAP))
    samples = padded(min(max(size // budget.cells_per_sample, 64 * budget.rounds * taps), size))
    fitted = linear.fit(field, step, order, taps, linear.spread_cells(order.shape, samples, 0.06), budget.rounds)
    weighting = context.by_distance(order, budget.context_taps[axes], _OWN_SHARE)
    # The raw estimate assumes that the coder knows each miss's size in advance, so it is too low.
    bits = 1.25 * rates.bits_and_error(fitted.misses, 1.0)[0] / samples * size / field.count
    return Predictor(order, step, fitted.linear, weighting), bits


def rough_bits(field: Field, effort: Effort) -> float:
    """Return about the bits a value that the predictor would take without a network."""
    return _fit(field, BUDGETS[effort])[1]


def _examples(predictor: Predictor, field: Field, sheet: Array, wanted: int, dead_zone: float) -> Array:
    """Run the predictor over bands of steps that add up to a part of the block, taking examples."""
    grid, state = predictor.sweep.grid, predictor.start(field.top, dead_zone)
    warm_up = 2 * int(max(state.near.ring.delays.max(initial=8), state.misses.delays.max(initial=0)))
    cover, spans = pilot.bands(grid.steps, warm_up, max(_PILOT_SHARE, 3 * wanted * WIDTH / field.count))
    vectors = int(predictor.sweep.most_vectors * cover)
    every, width = max(1, vectors // wanted), (predictor.network.inputs + 2) * WIDTH
    room = vectors // every * 5 // 4 + 16
    examples, taken = aligned(room * width, float32).reshape(room, width), 0
    for span in spans:
        taken += loop.run(grid, state, rans.recorder(0, 0, True), sheet, span, examples[taken:], every)
    return examples[:taken].reshape(taken, width // WIDTH, WIDTH)


def _with_network(
    predictor: Predictor, bits: float, field: Field, sheet: Array, budget: PredictorBudget, dead_zone: float
) -> Predictor:
    """Add a network where it saves enough of the `bits` a value to be worth its time."""
    sight = Sight(*map(min, budget.sight, predictor.widest_sight))
    worthwhile = budget.least_saving * bits
    if field.step == 1 or field.warped:
        # Exact values and logarithms take many bits, most of them noise, so a small share of them is worth having.
        worthwhile = min(worthwhile, _ALWAYS_WORTHWHILE)
    if field.count <= _FEWEST_FOR_NETWORK or not sight.misses or worthwhile > _MOST_LIKELY_SAVING:
        return predictor
    sight = sight._replace(misses=sight.misses - sum(sight) % 2)
    blank = replace(predictor, sight=sight, network=NO_NETWORK._replace(inputs=loop.FIXED_INPUTS + sum(sight)))
    vectors = max(int(budget.training * field.count), _FEWEST_FOR_NETWORK) // WIDTH
    examples = _examples(blank, field, sheet.copy(), min(vectors, 1 << 15), dead_zone)
    if not len(examples):
        return predictor
    trained = network.train(examples, budget.units, vectors)
    # Below one bit a value the estimate of the saving is unreliable, and the network nearly always pays.
    return replace(blank, network=trained) if bits < 1 or network.saving(trained, examples) > worthwhile else predictor


class _Pass(NamedTuple):
    predictor: Predictor
    coder: rans.Coder
    decoded: Array


def _code(predictor: Predictor, field: Field, sheet: Array, dead_zone: float = 0.0) -> _Pass:
    coder = rans.recorder(predictor.sweep.most_vectors, predictor.kinds, predictor.step > 1)
    return _Pass(predictor, coder, predictor.run(coder, sheet, field.top, dead_zone).reshape(field.values.shape))


def _meet_rms(
    predictor: Predictor, bits: float, field: Field, sheet: Array, budget: PredictorBudget, slack: float
) -> _Pass:
    """Find the step roughly without the network, since that must be trained at the right one, and then closely."""
    dead_zone = _DEAD_ZONE if field.step > 4 * field.error_scale else 0.0
    largest = min(field.step // (2 if dead_zone else 1), 2 * field.top + 1)

    def attempt(step: float) -> tuple[float, _Pass]:
        done = _code(replace(predictor, step=max(1, int(step))), field, sheet.copy(), dead_zone)
        return field.rms_error(done.decoded), done

    # Where misses span several steps, the errors are spread evenly over one.
    step, is_even = field.error_scale * (1 - dead_zone / 3), bits > _EVEN_BITS
    if budget.sight.misses:
        if not is_even and (rough := search.coarsest(attempt, step, field.rms * 1.1, 0.25, 2, largest)):
            step = rough[0] * min(field.rms / (field.rms_error(rough[1].decoded) + 1e-9), 2)
        whole_step = max(1, int(min(step, largest)))
        predictor = _with_network(replace(predictor, step=whole_step), bits, field, sheet, budget, dead_zone)
    found = search.coarsest(attempt, step * 0.997, field.rms, slack, 4, largest, 1.0 if is_even else 0.8)
    return (found or attempt(1))[1]


def encode(field: Field, effort: Effort) -> Encoded:
    """Encode one block."""
    budget = BUDGETS[effort]
    predictor, bits = _fit(field, budget)
    sheet = predictor.sweep.sheet(field.values)
    if field.rms < math.inf:
        done = _meet_rms(predictor, bits, field, sheet, budget, search.SLACK[effort])
    else:
        done = _code(_with_network(predictor, bits, field, sheet, budget, 0.0), field, sheet)
    data = (
        registry.tag("predict")
        + done.predictor.to_bytes()
        + rans.finish(done.coder, effort == "fast", effort == "best")
    )
    return Encoded(data, done.decoded, ("predict",))
