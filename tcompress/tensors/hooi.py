"""The Tucker decomposition by higher-order orthogonal iteration on sketched fibres."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tcompress.errors import InputError
from tcompress.tensors.checks import Array, Seed, one_of, whole_number
from tcompress.tensors.designs import Fibres, Kronecker, fibres_of, multiply_axes
from tcompress.tensors.sketches import leverage_sampling
from tcompress.tensors.solver import Sketch, least_squares, small_problems
from tcompress.tensors.subspace import random_range

ROWS_PER_UNKNOWN = 4
LEAST_ROWS = 2000


class Tucker(NamedTuple):
    """A core and one orthonormal factor per axis, as TensorLy takes them."""

    core: Array
    factors: list[Array]

    def full(self) -> Array:
        return multiply_axes(self.core, [factor.T for factor in self.factors])


def sketched_hooi(
    tensor: Any,
    ranks: int | Sequence[int],
    sweeps: int = 2,
    rows: int | None = None,
    sketch: Sketch = "leverage",
    seed: Seed = 0,
) -> Tucker:
    """Decompose an array or a `scipy.sparse.coo_array`.

    Each step fits one axis against the Kronecker product of the other factors, on a sketch of
    `rows` fibres, and truncates the solution. Without `rows`, a step takes all the fibres where that
    costs less than solving on a sketch, as it does at high ranks. The core is the exact projection, so
    that ‖tensor − result‖² = ‖tensor‖² − ‖core‖².

    >>> x = np.linspace(0, 1, 60)
    >>> tensor = np.sin(x[:, None, None] + x[:, None] + x)
    >>> np.allclose(sketched_hooi(tensor, 2).full(), tensor)
    True
    """
    one_of(sketch, "sketch", ("leverage", "uniform", "tensorsketch"))
    tensor, unit, fibres = fibres_of(tensor)
    ranks, rng = _checked_ranks(ranks, tensor.shape), np.random.default_rng(seed)
    factors = [leading_fibres(along, rank, rng) for along, rank in zip(fibres, ranks)]
    for _ in range(whole_number(sweeps, "sweeps", least=0)):
        for axis, along in enumerate(fibres):
            design = Kronecker(factors[:axis] + factors[axis + 1 :])
            unknowns = design.shape[1]
            size = rows or max(ROWS_PER_UNKNOWN * unknowns, LEAST_ROWS)
            if rows or size * unknowns * (unknowns + along.shape[1]) < along.projection_cost(design):
                with small_problems():
                    solution = least_squares(design, along, size, sketch, rng).T
            else:
                solution = along.projected(design)  # the factors are orthonormal
            factors[axis] = random_range(solution, ranks[axis], rng)
    core = fibres[-1].projected(Kronecker(factors[:-1])).T @ factors[-1]
    return Tucker(unit * core.reshape(ranks), factors)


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
