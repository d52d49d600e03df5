"""Growing a train with many outputs, round by round. The caller judges the rounds, and says when to stop."""

import math
from collections.abc import Iterator

import numpy as np

from tcompress.tensors.decompositions.train import TensorTrain
from tcompress.tensors.fitting.shared import expansion
from tcompress.tensors.fitting.shared.chain import Chain, Table, widened
from tcompress.tensors.fitting.shared.steps import Limits, moved_jointly, swept

_MOST_TERMS, _ROWS_PER_TERM = 160, 3  # of an expansion
_FEWEST_ROWS, _ROWS_PER_COEFFICIENT = 3000, 4  # that a round takes, if there are so many
_BONDS_SHARE = 8  # as a train, an expansion may lose its own error over this at each bond
_STALLED = 0.9  # a round that leaves this share of the least error so far is followed by an expansion


def _first_chain(table: Table, held_out: Table, tolerance: float, max_rank: int) -> Chain:
    """Return the train of an expansion, which also settles the order of the inputs."""
    best, error = best_expansion(table.rows(slice(_FEWEST_ROWS)).filled(), held_out)
    return expansion.as_chain(best, max(tolerance, error / _BONDS_SHARE), max_rank)


def rounds(
    table: Table, held_out: Table, tolerance: float, max_rank: int, start: Chain | None = None
) -> Iterator[tuple[Chain, float]]:
    """Yield trains without end, each with its error on the held-out samples. `tolerance` must be positive."""
    chain = start or _first_chain(table, held_out, tolerance, max_rank)
    limits, least, may_expand = _limits(chain, held_out, tolerance, max_rank), math.inf, True
    while True:
        yield chain, limits.noise
        stalled, least = limits.noise > _STALLED * least, min(least, limits.noise)
        if stalled and may_expand:
            chain = _expanded(chain, table.rows(slice(_FEWEST_ROWS)), held_out, limits)
        may_expand = not (stalled and may_expand)
        unknowns = sum(core.size for core in chain.cores[1:]) / math.sqrt(len(chain.cores[1]))
        some = table.rows(slice(max(_FEWEST_ROWS, int(_ROWS_PER_COEFFICIENT * unknowns))))
        chain = swept(chain, some, limits, grow=True)
        chain = moved_jointly(chain, some, _limits(chain, held_out, tolerance, max_rank))
        limits = _limits(chain, held_out, tolerance, max_rank)


def polished(chain: Chain, table: Table, limits: Limits) -> Chain:
    """Refit at the same ranks or lower, typically on more samples than the rounds had."""
    return moved_jointly(swept(chain, table, limits, grow=False), table, limits)


def best_expansion(table: Table, held_out: Table) -> tuple[expansion.Expansion, float]:
    """Return the expansion with the least error on the held-out samples, and that error."""
    fits = expansion.expansions(table, min(_MOST_TERMS, len(table.targets) // _ROWS_PER_TERM + 1))
    return min(((fit, held_out.error(fit(held_out.features))) for fit in fits), key=lambda pair: pair[1])


def _limits(chain: Chain, held_out: Table, tolerance: float, max_rank: int) -> Limits:
    return Limits(max(held_out.error(chain(held_out.features)), tolerance), tolerance, max_rank)


def _expanded(chain: Chain, table: Table, held_out: Table, limits: Limits) -> Chain:
    """Return the train plus an expansion of what it misses."""
    best, error = best_expansion(*(Table(t.features, t.misses(chain(t.features))) for t in (table, held_out)))
    extra = expansion.as_chain(best, max(limits.tolerance, error / _BONDS_SHARE), limits.max_rank, chain.order)
    widths = np.max([[core.shape[1] for core in each.cores] for each in (chain, extra)], axis=0)
    one, other = (TensorTrain(tuple(map(widened, each.cores, widths))) for each in (chain, extra))
    return Chain(chain.order, list((one + other).cores))
