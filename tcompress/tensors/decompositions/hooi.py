"""The Tucker decomposition by higher-order orthogonal iteration on sketched fibres."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from tcompress.base.blas import one_blas_thread
from tcompress.errors import InputError
from tcompress.tensors.checks import Array, Seed, check_truncation, one_of, whole_number
from tcompress.tensors.decompositions.subspace import GRAM_RESOLUTION, energy, random_range
from tcompress.tensors.decompositions.trimming import principal_axes, trimmed_ranks
from tcompress.tensors.designs import Fibres, Kronecker, SparseFibres, fibres_of, multiply_axes
from tcompress.tensors.sketches import leverage_sampling
from tcompress.tensors.solver import Sketch, least_squares

ROWS_PER_UNKNOWN = 4
LEAST_ROWS = 2000
FIRST_RANK = 8
# The difference of two energies measures errors down to about this.
LEAST_MEASURED = 1e-6
# Past this share of every axis, decomposing a dense tensor whole is faster than iterating.
HIGH_RANK = 1 / 8
# The search for a sparse tensor's ranks gives up once it is sure to need a larger core.
LARGEST_CORE = 1 << 21


class Tucker(NamedTuple):
    """A Tucker decomposition, in the form that TensorLy takes.

    Args:
        core: An array whose shape is the ranks.
        factors: For each axis, an orthonormal matrix of shape (length, rank).
    """

    core: Array
    factors: list[Array]

    def full(self) -> Array:
        """Return the dense array."""
        return multiply_axes(self.core, [factor.T for factor in self.factors])


def sketched_hooi(
    tensor: ArrayLike | sparse.coo_array,
    ranks: int | Sequence[int] | None = None,
    sweeps: int = 2,
    rows: int | None = None,
    sketch: Sketch = "leverage",
    seed: Seed = 0,
    l2_error: float | None = None,
) -> Tucker:
    """Find a Tucker decomposition by higher-order orthogonal iteration.

    Each step fits one axis against the Kronecker product of the other factors, on a sketch of the fibres, and
    truncates the solution. The core is the exact projection, so that ‖tensor − result‖² = ‖tensor‖² − ‖core‖².

    With `l2_error`, the ranks are doubled until ‖tensor − result‖ ≤ l2_error · ‖tensor‖, and then trimmed as far as
    that allows. A dense tensor that needs high ranks or an error under 1e-6 is decomposed whole, and trimmed likewise.

    Args:
        tensor: An array or a `scipy.sparse.coo_array`, with two axes or more.
        ranks: One rank for all axes, or one for each. With `l2_error` they are upper limits, which may stop it.
        sweeps: The number of passes over the axes.
        rows: The size of each sketch. By default it follows the ranks, and a step takes all the fibres where that costs
            less, as it does at high ranks.
        sketch: "leverage", "uniform" or "tensorsketch".
        seed: The seed of the random choices, or a NumPy generator.
        l2_error: The relative error allowed, in the Frobenius norm. For a sparse tensor it must be at least 1e-6.

    >>> x = np.linspace(0, 1, 60)
    >>> tensor = np.sin(x[:, None, None] + x[:, None] + x)
    >>> np.allclose(sketched_hooi(tensor, 2).full(), tensor)
    True
    >>> sketched_hooi(tensor, l2_error=1e-4).core.shape
    (2, 2, 2)
    """
    one_of(sketch, "sketch", ("leverage", "uniform", "tensorsketch"))
    if ranks is None and l2_error is None:
        raise InputError("give ranks or l2_error")
    shape, unit, fibres = fibres_of(tensor)
    limits = _checked_ranks(shape if ranks is None else ranks, shape)
    sweeps, rng = whole_number(sweeps, "sweeps", least=0), np.random.default_rng(seed)
    iterate = partial(_iterated, fibres, sweeps=sweeps, rows=rows, sketch=sketch, rng=rng)
    core, factors = iterate(limits) if l2_error is None else _within(l2_error, fibres, limits, iterate)
    return Tucker(unit * core, factors)


def _iterated(
    fibres: list[Fibres], ranks: list[int], sweeps: int, rows: int | None, sketch: Sketch, rng: np.random.Generator
) -> Tucker:
    factors = [leading_fibres(along, rank, rng) for along, rank in zip(fibres, ranks)]
    for _ in range(sweeps):
        for axis, along in enumerate(fibres):
            design = Kronecker(factors[:axis] + factors[axis + 1 :])
            unknowns = design.shape[1]
            size = rows or max(ROWS_PER_UNKNOWN * unknowns, LEAST_ROWS)
            if rows or size * unknowns * (unknowns + along.shape[1]) < along.projection_cost(design):
                with one_blas_thread:
                    solution = least_squares(design, along, size, sketch, rng).T
            else:
                solution = along.projected(design)  # the factors are orthonormal
            factors[axis] = random_range(solution, ranks[axis], rng)
    core = fibres[-1].projected(Kronecker(factors[:-1])).T @ factors[-1]
    return Tucker(core.reshape(ranks), factors)


def _within(l2_error: float, fibres: list[Fibres], limits: list[int], iterate: Callable[[list[int]], Tucker]) -> Tucker:
    """Return a decomposition of nearly the fewest values that keeps an error, or that of the highest ranks allowed."""
    check_truncation(l2_error)
    lengths, dense = [along.shape[1] for along in fibres], not isinstance(fibres[0], SparseFibres)
    if not dense and l2_error < LEAST_MEASURED:
        raise InputError(f"for a sparse tensor, l2_error must be at least {LEAST_MEASURED}, not {l2_error}")
    total = float(fibres[-1].energies()[0].sum())
    budget, ranks = l2_error**2 * total, [min(limit, FIRST_RANK) for limit in limits]
    while l2_error >= LEAST_MEASURED and not (dense and min(np.divide(ranks, lengths)) > HIGH_RANK):
        core, factors = principal_axes(*iterate(ranks))
        spare = budget - (total - energy(core)) - GRAM_RESOLUTION * total
        if spare >= 0 or ranks == limits or not total:
            return _leading(core, factors, trimmed_ranks(core, lengths, limits, spare))
        # A core that is k times larger holds at most k times the energy.
        if not dense and limits == lengths and energy(core) * LARGEST_CORE < (total - budget) * core.size:
            raise InputError(f"l2_error={l2_error} needs over {LARGEST_CORE:,} core values; raise it, or give ranks")
        ranks = _doubled(core, ranks, limits)
    whole = fibres[-1].stored()[0].reshape(lengths)
    core, factors = principal_axes(whole, precise=l2_error < LEAST_MEASURED)
    return _leading(core, factors, trimmed_ranks(core, lengths, limits, budget))


def _doubled(core: Array, ranks: list[int], limits: list[int]) -> list[int]:
    """Double the ranks of the axes whose weakest directions hold the most energy, since more of it lies beyond them."""
    growing = [axis for axis, limit in enumerate(limits) if ranks[axis] < limit]
    tails = {axis: energy(core.swapaxes(0, axis)[ranks[axis] * 3 // 4 :]) for axis in growing}
    chosen = [axis for axis in growing if tails[axis] >= max(tails.values()) / 4]
    return [min(2 * rank, limits[axis]) if axis in chosen else rank for axis, rank in enumerate(ranks)]


def _leading(core: Array, factors: list[Array], ranks: list[int]) -> Tucker:
    return Tucker(core[tuple(map(slice, ranks))], [factor[:, :rank].copy() for factor, rank in zip(factors, ranks)])


def leading_fibres(fibres: Fibres, rank: int, rng: np.random.Generator) -> Array:
    """Return an orthonormal start for a factor, from fibres drawn in proportion to their energy."""
    energies, numbers = fibres.energies()
    sample = leverage_sampling([energies], max(LEAST_ROWS, 20 * rank), rng)
    return random_range(sample.weigh(fibres.rows(numbers[sample.rows])).T, rank, rng)


def _checked_ranks(ranks: int | Sequence[int], shape: tuple[int, ...]) -> list[int]:
    listed = list(np.repeat(ranks, len(shape)) if np.ndim(ranks) == 0 else np.asarray(ranks))
    if len(listed) != len(shape):
        raise InputError(f"a tensor of shape {shape} needs one rank or {len(shape)}, not {len(listed)}")
    return [min(whole_number(rank, "a rank"), length) for rank, length in zip(listed, shape)]
