"""The Tucker decomposition by higher-order orthogonal iteration on sketched fibres."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from tcompress.base.blas import one_blas_thread
from tcompress.errors import InputError
from tcompress.tensors.checks import Array, Seed, one_of, whole_number
from tcompress.tensors.decompositions.subspace import random_range
from tcompress.tensors.designs import Fibres, Kronecker, fibres_of, multiply_axes
from tcompress.tensors.sketches import leverage_sampling
from tcompress.tensors.solver import Sketch, least_squares

ROWS_PER_UNKNOWN = 4
LEAST_ROWS = 2000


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
    ranks: int | Sequence[int],
    sweeps: int = 2,
    rows: int | None = None,
    sketch: Sketch = "leverage",
    seed: Seed = 0,
) -> Tucker:
    """Find a Tucker decomposition by higher-order orthogonal iteration.

    Each step fits one axis against the Kronecker product of the other factors, on a sketch of the fibres, and
    truncates the solution. The core is the exact projection, so that ‖tensor − result‖² = ‖tensor‖² − ‖core‖².

    Args:
        tensor: An array or a `scipy.sparse.coo_array`, with two axes or more.
        ranks: One rank for all axes, or one for each.
        sweeps: The number of passes over the axes.
        rows: The size of each sketch. By default it follows the ranks, and a step takes all the fibres where that costs
            less, as it does at high ranks.
        sketch: "leverage", "uniform" or "tensorsketch".
        seed: The seed of the random choices, or a NumPy generator.

    >>> x = np.linspace(0, 1, 60)
    >>> tensor = np.sin(x[:, None, None] + x[:, None] + x)
    >>> np.allclose(sketched_hooi(tensor, 2).full(), tensor)
    True
    """
    one_of(sketch, "sketch", ("leverage", "uniform", "tensorsketch"))
    shape, unit, fibres = fibres_of(tensor)
    ranks, rng = _checked_ranks(ranks, shape), np.random.default_rng(seed)
    factors = [leading_fibres(along, rank, rng) for along, rank in zip(fibres, ranks)]
    for _ in range(whole_number(sweeps, "sweeps", least=0)):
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
