"""Finding the functional train with which a field takes the fewest bytes, before it is quantised."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.models.base import ABSENT
from tcompress.codec.models.functional_train.inputs import Polynomials
from tcompress.codec.models.functional_train.model import MOST_WIDTH
from tcompress.codec.models.functional_train.samples import Samples, input_bases, likeliest_places
from tcompress.spec.options import Effort
from tcompress.tensors.fitting.shared import growth
from tcompress.tensors.fitting.shared.chain import Chain, Table
from tcompress.tensors.fitting.shared.steps import Limits


class _Budget(NamedTuple):
    rounds: int
    patience: int  # the rounds in a row that may fail to save bytes
    rows: int
    max_rank: int


_BUDGETS = {"fast": _Budget(6, 1, 6000, 16), "default": _Budget(16, 2, 16_000, 32), "best": _Budget(40, 4, 48_000, 64)}
_HELD_OUT, _MOST_HELD_OUT = 8, 1500  # one sample in so many is kept out of the rounds, to judge them
_MOST_FUNCTIONS = 320  # of all inputs together
_MOST_TARGETS = 1 << 22  # values in a table, unless that would leave it fewer than _FEWEST_ROWS
_FEWEST_ROWS = 250
_REMOTE = 32  # one sample in so many counts as remote
_FEW_NODES = 3000
_TRIAL_ROWS = 1000  # on which the inputs' roots are chosen
_WORST = 8  # for so many fitted nodes, the last refit takes one more of those that are missed by most
# Root mean squares, in steps: a part of the function that is not worth its bytes, an error that needs next to no
# corrections, and the first guess at the error that quantising should add.
_NEGLIGIBLE, _CLOSE_ENOUGH, _QUANTISING = 0.01, 0.06, 0.1
_PROGRESS = 0.97  # a round that leaves more than this share of the bits has failed to save any


class Fit(NamedTuple):
    bases: list[Polynomials]  # of each axis of the coordinates
    chain: Chain
    error: float  # on nodes that were not fitted, as a norm over the slices

    def first_unit(self, step: float) -> float:
        """Return the quantiser's step at which the cores add little to the corrections, which have this step."""
        slices, coefficients = self.chain.cores[0].shape[1], sum(core.size for core in self.chain.cores)
        return _QUANTISING * max(step * math.sqrt(slices), self.error) * math.sqrt(12 / coefficients)


def fit(samples: Samples, effort: Effort, most_bits: float) -> Fit | None:
    """Return None if the rounds do not look set to get below `most_bits` a value."""
    budget, slices = _BUDGETS[effort], len(samples.slices)
    judges, fitted, others = _divided(samples, min(budget.rows, max(_MOST_TARGETS // slices, _FEWEST_ROWS)))
    bases = _bases(samples, fitted, judges)
    held_out, tolerance = samples.table(judges, bases), _NEGLIGIBLE * samples.step * math.sqrt(slices)
    max_rank = min(budget.max_rank, len(samples.nodes))

    def grown(table: Table, judged: Table, start: Chain | None) -> tuple[float, Fit]:
        rounds = itertools.islice(growth.rounds(table, judged, tolerance, max_rank, start), budget.rounds)
        return _cheapest((Fit(bases, *each) for each in rounds), samples, judged, budget.patience)

    bits, best = grown(samples.table(fitted, bases), held_out, None)
    # Least squares leaves its largest errors in the corners, where a random sample has few nodes.
    rows = np.concatenate([fitted, judges, _worst(samples, best, others, len(fitted) // _WORST)])
    table = samples.table(rows, bases)
    if len(fitted) < _FEW_NODES and not len(others):
        # So few nodes limit how well others are foretold. But there are no others, and a closer fit may pay.
        bits, best = grown(table, table, best.chain)
    if bits > most_bits:
        return None
    return best._replace(chain=growth.polished(best.chain, table, Limits(best.error, tolerance, max_rank)))


def _divided(samples: Samples, most_fitted: int) -> tuple[Array, Array, Array]:
    """Divide the nodes that have a value into those that judge the rounds, those that are fitted, and the others."""
    known = np.random.default_rng(0).permutation(np.flatnonzero((samples.slices != ABSENT).any(axis=0)))
    held = min(-(-len(known) // _HELD_OUT), _MOST_HELD_OUT)
    drawn, others = np.split(known, [held + most_fitted])
    # No fit foretells the nodes at the far ends, so every round takes them, and none is judged by them.
    remote = np.argsort(-_remoteness(samples.nodes[drawn]))[: len(drawn) // _REMOTE]
    judges, inner = np.split(np.delete(drawn, remote), [held])
    return judges, np.concatenate([drawn[remote], inner]) if len(inner) else judges, others


def _remoteness(points: Array) -> Array:
    """Return each point's squared distance from the middle, in units of each input's spread."""
    places = np.array([likeliest_places(x) for x in points.T])
    places -= places.mean(axis=1, keepdims=True)
    return np.square(places).T @ (1 / (places.var(axis=1) + 1e-30))


def _bases(samples: Samples, fitted: Array, judges: Array) -> list[Polynomials]:
    """Return each input's polynomials, under the root with which the terms of one expansion fit best."""
    width = min(MOST_WIDTH, _MOST_FUNCTIONS // samples.nodes.shape[1])
    choices = [input_bases(x, x[fitted], width) for x in samples.nodes.T]
    bases, rows = [own[0] for own in choices], fitted[-_TRIAL_ROWS:]
    if all(len(own) == 1 for own in choices):
        return bases
    table = samples.table(rows, bases).filled()
    found = growth.best_expansion(table, samples.table(judges, bases))[0]
    least = table.error(found(table.features))
    for axis, own in enumerate(choices):
        for other in (each for each in own[1:] if len(each.centres) >= found.terms[:, axis].max()):
            features = [*table.features[:axis], other(samples.nodes[rows, axis]).T, *table.features[axis + 1 :]]
            trial = Table(features, table.targets)
            if (error := trial.error(found.refitted(trial)(features))) < least:
                table, least, bases[axis] = trial, error, other
    return bases


def _cheapest(fits: Iterator[Fit], samples: Samples, held_out: Table, patience: int) -> tuple[float, Fit]:
    """Take fits while they save bits, and return the best one after its bits a value."""
    best = next(fits)
    least, idle = _bits(best, samples, held_out), 0
    close_enough = _CLOSE_ENOUGH * samples.step * math.sqrt(len(samples.slices))
    while idle < patience and best.error > close_enough and (trial := next(fits, None)):
        bits = _bits(trial, samples, held_out)
        idle = 0 if bits < _PROGRESS * least else idle + 1
        if bits < least:
            least, best = bits, trial
    return least, best


def _bits(found: Fit, samples: Samples, held_out: Table) -> float:
    """Return about the bits a value that the cores and the corrections will take."""
    unit = found.first_unit(samples.step)
    cores = sum(float(np.log2(1 + 12 * np.square(core / unit)).sum()) / 2 for core in found.chain.centres())
    misses = held_out.misses(found.chain(held_out.features))[np.isfinite(held_out.targets)]
    sizes = np.abs(misses) / samples.step
    # A miss of under half a step is free. The others cost the more, the rarer and the larger they are.
    wrong = sizes[sizes > 0.5]
    places = -sum(p * math.log2(p) for p in (len(wrong) / len(sizes), 1 - len(wrong) / len(sizes)) if p > 0)
    return cores / samples.slices.size + places + float(np.sum(2 + np.log2(wrong + 0.5))) / len(sizes)


def _worst(samples: Samples, found: Fit, rows: Array, count: int) -> Array:
    """Return those of the rows that the train misses by most."""
    if len(rows) <= count:
        return rows
    widths = dict(zip(found.chain.order, (core.shape[1] for core in found.chain.cores[1:])))
    used = [own.first(widths[axis]) for axis, own in enumerate(found.bases)]
    tables = (samples.table(part, used) for part in np.array_split(rows, -(-len(rows) // count)))
    misses = np.concatenate([np.abs(table.misses(found.chain(table.features))).max(axis=1) for table in tables])
    return rows[np.argsort(-misses)[:count]]
