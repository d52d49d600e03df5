"""Fitting a low-rank function to scattered samples."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Final, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from tcompress.base.blas import one_blas_thread
from tcompress.errors import InputError
from tcompress.tensors.checks import Array, Seed, finite_array, one_of, real_array, unit_of, whole_number
from tcompress.tensors.decompositions.cp import Canonical
from tcompress.tensors.decompositions.train import TensorTrain
from tcompress.tensors.fitting import cp_steps, train_steps
from tcompress.tensors.fitting.bases import MAX_FUNCTIONS, Basis, basis_for
from tcompress.tensors.fitting.fields import fit_fields
from tcompress.tensors.fitting.judging import FINAL_ROWS, best_of, held_out
from tcompress.tensors.fitting.models import FieldModel, Model, PiecewiseModel
from tcompress.tensors.fitting.regions import find_regions
from tcompress.tensors.fitting.routing import Router
from tcompress.tensors.fitting.samples import Samples, Tangent
from tcompress.tensors.sketches import leverage_sampling, leverage_scores

Format = Literal["tt", "cp", "cp-greedy"]
Bases = str | Basis | Sequence[str | Basis]
DEFAULT_FORMAT: Final = "tt"
DEFAULT_BASIS = "legendre"
DEFAULT_L2_ERROR = 1e-7
DEFAULT_MAX_RANK, DEFAULT_FIELD_RANK = 16, 64
DEFAULT_ROWS = 3000
LEAST_SAMPLES = 8
MAX_INPUTS = 256
# Named without a degree, these bases double theirs while the relative norm of the coefficients of the two highest
# degrees exceeds TAIL times the held-out error.
TAIL = 0.3
ADAPTIVE_BASES = ("legendre", "cosine")


class _Steps(NamedTuple):
    grow: Callable[..., Any]
    polish: Callable[..., Any]
    tangent: Callable[..., Tangent]


STEPS = {
    "tt": _Steps(train_steps.grow, train_steps.polish, train_steps.tangent),
    "cp": _Steps(cp_steps.grow_directly, cp_steps.polish, cp_steps.tangent),
    "cp-greedy": _Steps(cp_steps.grow_greedily, cp_steps.reweigh, cp_steps.tangent),
}


@one_blas_thread
def fit(
    points: ArrayLike,
    values: ArrayLike,
    format: Format = DEFAULT_FORMAT,
    *,
    bases: Bases = DEFAULT_BASIS,
    l2_error: float = DEFAULT_L2_ERROR,
    max_rank: int | None = None,
    rows: int = DEFAULT_ROWS,
    seed: Seed = 0,
) -> Model | FieldModel:
    """Fit a sparse low-rank function to samples.

    Args:
        points: The samples' inputs, of shape (n, inputs), or (n,) for one input.
        values: The function's value at each point, of shape (n,). With the shape (n, ...), each value is a field, and
            the result is a `FieldModel`. A cell may be NaN if it is so in all the fields.
        format: "tt" for a tensor train, "cp" for a sum of products that are refitted together, or "cp-greedy" for one
            whose earlier terms keep their shapes.
        bases: One basis for all inputs, or one for each: a `Basis`, or a name such as "hermite:6", which takes its
            limits from the points. Without a degree, "legendre" and "cosine" raise theirs as far as the function needs.
        l2_error: The ranks stop growing when the relative error on held-out samples reaches this, or stops falling. It
            is a goal, not a bound.
        max_rank: The highest rank allowed. By default it is 16, and 64 for fields.
        rows: With more samples than this, each round works on so many, drawn by leverage.
        seed: The seed of the random choices, or a NumPy generator.

    >>> points = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    >>> model = fit(points, 1 + points[:, 0] * points[:, 2])
    >>> model.ranks, model([0.5, 0.0, 0.5]).round(6)
    ((2, 2), np.float64(1.25))
    """
    one_of(format, "format", get_args(Format))
    points, values = checked_samples(points, values)
    if max_rank is None:
        max_rank = DEFAULT_FIELD_RANK if values.ndim > 1 else DEFAULT_MAX_RANK
    whole_number(max_rank, "max_rank"), whole_number(rows, "rows", least=LEAST_SAMPLES)
    if not 0 <= l2_error < 1:
        raise InputError(f"l2_error must be at least 0 and below 1, not {l2_error}")
    rng, first_bases = np.random.default_rng(seed), list(_first_bases(bases, points, rows))
    if values.ndim > 1:
        if format != "tt":
            raise InputError(f'fields share the cores of a train, so their format must be "tt", not {format!r}')
        return fit_fields(points, values, first_bases, l2_error, max_rank, rows, rng)
    unit, steps, (first, highest) = unit_of(values), STEPS[format], zip(*first_bases)
    pool = _Pool(first, points, values / unit, rng)
    best = best_of(_rounds(steps, pool, highest, rows, max_rank, rng), goal=max(l2_error, 1e-13))[0]
    pool.use(best.bases)
    return Model(best.bases, _scaled(steps.polish(best.tensor, pool.draw(FINAL_ROWS * rows, everything=True)), unit))


@one_blas_thread
def fit_piecewise(
    points: ArrayLike,
    values: ArrayLike,
    *,
    format: Format = DEFAULT_FORMAT,
    bases: Bases = DEFAULT_BASIS,
    l2_error: float = DEFAULT_L2_ERROR,
    max_rank: int | None = None,
    rows: int = DEFAULT_ROWS,
    seed: Seed = 0,
) -> PiecewiseModel:
    """Fit a function with jumps or kinks: one `fit` in each region where it is smooth.

    Args:
        points: The samples' inputs, of shape (n, inputs), or (n,) for one input.
        values: The function's value at each point, of shape (n,).
        format: As in `fit`.
        bases: As in `fit`.
        l2_error: As in `fit`.
        max_rank: As in `fit`.
        rows: As in `fit`.
        seed: The seed of the random choices, or a NumPy generator.
    """
    points, values = checked_samples(points, values)
    if values.ndim > 1:
        raise InputError(f"a piecewise fit takes one value for each point, not fields of shape {values.shape[1:]}")
    rng = np.random.default_rng(seed)
    labels = find_regions(points, values, rng)
    fit_region = partial(fit, format=format, bases=bases, l2_error=l2_error, max_rank=max_rank, rows=rows, seed=rng)
    pieces: Any = [fit_region(points[labels == label], values[labels == label]) for label in range(labels.max() + 1)]
    return PiecewiseModel(tuple(pieces), Router(points.copy(), labels))


def relative_error(predicted: Array, values: Array) -> float:
    """Return ‖predicted − values‖ / ‖values‖, or the bare norm where the values are all zero.

    Args:
        predicted: The approximation.
        values: The true values, of the same shape. Those that are NaN or masked are left out.
    """
    predicted, values = np.broadcast_arrays(predicted, np.ma.filled(np.ma.asarray(values) * 1.0, np.nan))
    predicted, values = predicted[~np.isnan(values)], values[~np.isnan(values)]
    unit = unit_of(values)
    return float(np.linalg.norm((predicted - values) / unit) / (np.linalg.norm(values / unit) or 1.0))


class _Pool:
    """All the samples: some are held out to measure the error, and each round draws from the others."""

    def __init__(self, bases: tuple[Basis, ...], points: Array, values: Array, rng: np.random.Generator) -> None:
        self._points, self._values, self._rng = points, values, rng
        self._held = held_out(points, rng)
        self.use(bases)

    def use(self, bases: tuple[Basis, ...]) -> None:
        self.bases = bases
        self.held_out = self._samples(np.flatnonzero(self._held))

    def draw(self, count: int, everything: bool = False) -> Samples:
        allowed = np.flatnonzero(~self._held | everything)
        if len(allowed) <= count:
            return self._samples(allowed)
        sample = leverage_sampling([self._scores[allowed]], count, self._rng)
        return self._samples(allowed[sample.rows], sample.weights / np.sqrt(np.mean(sample.weights**2)))

    @cached_property
    def _scores(self) -> Array:
        """Each sample's leverage on the functions of one input, summed over the inputs, for the first bases."""
        return np.sum([leverage_scores(b(x), self._rng) for b, x in zip(self.bases, self._points.T)], axis=0)

    def _samples(self, rows: Array, weights: Array | None = None) -> Samples:
        weights = np.ones(len(rows)) if weights is None else weights
        return Samples.at(self.bases, self._points[rows], self._values[rows], weights)


def _rounds(
    steps: _Steps, pool: _Pool, highest: Sequence[int], rows: int, max_rank: int, rng: np.random.Generator
) -> Iterator[tuple[Model, float]]:
    """Yield models of growing ranks and degrees without end, each with its held-out error."""
    tensor = None
    while True:
        tensor = steps.grow(tensor, pool.draw(rows), rng, max_rank)
        error = relative_error(tensor.contract(pool.held_out.features), pool.held_out.values)
        yield Model(pool.bases, tensor), error
        blocks = steps.tangent(tensor, pool.held_out).blocks
        wider = tuple(_widened(basis, block, most, error) for basis, block, most in zip(pool.bases, blocks, highest))
        if wider != pool.bases:
            pool.use(wider)
            tensor = steps.polish(_padded(tensor, wider), pool.draw(rows))


def checked_samples(points: ArrayLike, values: ArrayLike) -> tuple[Array, Array]:
    """Return points of shape (n, inputs), and either n finite values or n fields, which may have gaps."""
    x, y = finite_array(points, "points"), real_array(values, "values")
    x = x[:, None] if x.ndim == 1 else x
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if x.ndim != 2 or y.shape[:1] != x.shape[:1] or 0 in y.shape[1:]:
        raise InputError(
            "points and values must have shapes (n, inputs) and (n,), or (n, ...) for fields, "
            f"not {x.shape} and {y.shape}"
        )
    if y.ndim == 1:
        finite_array(y, "values")
    if not 1 <= x.shape[1] <= MAX_INPUTS:
        raise InputError(f"a function may have 1 to {MAX_INPUTS} inputs, not {x.shape[1]}")
    if len(y) < LEAST_SAMPLES:
        raise InputError(f"a fit takes at least {LEAST_SAMPLES} samples, not {len(y)}")
    return x, y


def _first_bases(bases: Bases, points: Array, rows: int) -> Iterator[tuple[Basis, int]]:
    """Yield each input's basis, and the degree to which the fit may raise it."""
    count, inputs = points.shape
    listed = [bases] * inputs if isinstance(bases, str | Basis) else list(bases)
    if len(listed) != inputs:
        raise InputError(f"{inputs} inputs need one basis or as many, not {len(listed)}")
    # Past a degree of about 2√n, a polynomial oscillates between n samples. The degree is also limited so that
    # there are two samples for each coefficient of up to five inputs.
    most = min(int(2 * math.sqrt(min(count, rows))), max(count // (2 * min(inputs, 5)), 2), MAX_FUNCTIONS - 1)
    for given, x in zip(listed, points.T):
        basis: Any = given if isinstance(given, Basis) else basis_for(given, x)
        if str(given).strip().lower() in ADAPTIVE_BASES:
            yield replace(basis, degree=min(basis.degree, most)), min(most, len(np.unique(x)) - 1)
        else:
            yield basis, 0


def _widened(basis: Any, block: Array, highest: int, error: float) -> Basis:
    """Double the degree if the highest two matter. The last axis but one of `block` runs over the basis."""
    if basis.size > highest or np.linalg.norm(block[..., -2:, :]) <= TAIL * error * np.linalg.norm(block):
        return basis
    return replace(basis, degree=min(2 * basis.degree, highest))


def _padded(tensor: TensorTrain | Canonical, bases: tuple[Basis, ...]) -> TensorTrain | Canonical:
    """Return the same function on bases that have more functions after their old ones."""
    extra = [basis.size - length for basis, length in zip(bases, tensor.shape)]
    if isinstance(tensor, Canonical):
        return Canonical(tuple(np.pad(f, [(0, n), (0, 0)]) for f, n in zip(tensor.factors, extra)))
    return TensorTrain(tuple(np.pad(core, [(0, 0), (0, n), (0, 0)]) for core, n in zip(tensor.cores, extra)))


def _scaled(tensor: TensorTrain | Canonical, factor: float) -> TensorTrain | Canonical:
    if isinstance(tensor, Canonical):
        return Canonical((*tensor.factors[:-1], factor * tensor.factors[-1]))
    return TensorTrain((*tensor.cores[:-1], factor * tensor.cores[-1]))
