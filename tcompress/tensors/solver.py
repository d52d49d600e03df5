"""The one least-squares solver: on all the rows or on a sketch of them, dense or sparse."""

from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse

from tcompress.errors import InputError
from tcompress.tensors.checks import Array, Seed, finite_array, one_of, whole_number
from tcompress.tensors.designs import Fibres, Kronecker
from tcompress.tensors.sketches import TensorSketch, fast_jl, leverage_sampling, uniform_sampling

Sketch = Literal["leverage", "uniform", "mixed", "tensorsketch"]
# The normal equations square the condition number; past this, they would lose too many digits.
WELL_CONDITIONED = 1e-6


class Problem(NamedTuple):
    """min ‖design · x − targets‖ with few enough rows to be formed."""

    design: Array
    targets: Array


def least_squares(
    design: ArrayLike | Kronecker,
    targets: ArrayLike | Fibres,
    rows: int | None = None,
    sketch: Sketch = "leverage",
    seed: Seed = 0,
) -> Array:
    """Return the x that minimises ‖S(design · x − targets)‖ for a sketch S.

    With n columns, the squared residual is about 1 + n / (rows − n) times the least. A "uniform"
    sketch keeps that only if no row matters much more than the others.

    Args:
        design: A matrix, or a `Kronecker` or `KhatriRao` product.
        targets: A vector with one entry for each row of the design, or a matrix of such columns.
        rows: The size of the sketch. By default, all the rows are used, unsketched.
        sketch: "leverage", "uniform", "mixed" (the fast Johnson-Lindenstrauss transform) or "tensorsketch".
        seed: The seed of the random choices, or a NumPy generator.

    >>> t = np.linspace(0, 1, 10_000)
    >>> least_squares(np.stack([t**0, t], axis=1), 2 + 3 * t, rows=50).round(6)
    array([2., 3.])
    """
    if not isinstance(design, Kronecker):
        design = Kronecker([_checked(design, "design", (2,))])
    if isinstance(targets, Fibres):
        return solve(reduce_rows(design, targets, rows, sketch, seed))
    array = _checked(targets, "targets", (1, 2))
    solution = solve(reduce_rows(design, Fibres(array.reshape(len(array), -1), 1), rows, sketch, seed))
    return solution.reshape(-1, *array.shape[1:])


def reduce_rows(design: Kronecker, targets: Fibres, rows: int | None, sketch: Sketch, seed: Seed) -> Problem:
    """Apply one sketch to both sides."""
    one_of(sketch, "sketch", get_args(Sketch))
    (count, columns), rng = design.shape, np.random.default_rng(seed)
    if targets.shape[0] != count:
        raise InputError(f"the design has {count} rows, but the targets have {targets.shape[0]}")
    if rows is None or whole_number(rows, "rows", least=min(columns, count)) >= count:
        return Problem(design.rows(np.arange(count)), targets.rows(np.arange(count)))
    if sketch == "tensorsketch":
        hashing = TensorSketch(design.lengths, rows, rng)
        return Problem(design.sketched(hashing), hashing(*targets.stored()))
    if sketch == "mixed":
        whole = reduce_rows(design, targets, None, sketch, rng)
        dense = whole.targets.toarray() if isinstance(whole.targets, sparse.sparray) else whole.targets
        mixed = fast_jl(np.hstack([whole.design, dense]), rows, rng)
        return Problem(mixed[:, :columns], mixed[:, columns:])
    if sketch == "uniform":
        sample = uniform_sampling(count, rows, rng)
    else:
        sample = leverage_sampling(design.scores(rng), rows, rng)
    return Problem(sample.weigh(design.rows(sample.rows)), sample.weigh(targets.rows(sample.rows)))


def solve(problem: Problem) -> Array:
    """Return the solution of least norm."""
    design, targets = problem
    gram = design.T @ design
    factor, failed = linalg.lapack.dpotrf(gram)
    if failed or linalg.lapack.dpocon(factor, linalg.norm(gram, 1))[0] < WELL_CONDITIONED:
        return (targets.T @ linalg.pinv(design).T).T
    return linalg.cho_solve((factor, False), (targets.T @ design).T, check_finite=False)


def _checked(values: ArrayLike, name: str, ndims: tuple[int, ...]) -> Array:
    array = finite_array(values, name)
    if array.ndim not in ndims or not array.size:
        raise InputError(f"{name} must be a non-empty array of {ndims[-1]} axes, not of shape {array.shape}")
    return array
