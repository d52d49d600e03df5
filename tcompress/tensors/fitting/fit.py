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
from tcompress.tensors.checks import Array, Seed, finite_array, one_of, unit_of, whole_number
from tcompress.tensors.decompositions.cp import Canonical
from tcompress.tensors.decompositions.train import TensorTrain
from tcompress.tensors.fitting import cp_steps, train_steps
from tcompress.tensors.fitting.bases import MAX_FUNCTIONS, Basis, basis_for
from tcompress.tensors.fitting.models import Model, PiecewiseModel
from tcompress.tensors.fitting.regions import find_regions
from tcompress.tensors.fitting.routing import Router
from tcompress.tensors.fitting.samples import Samples, Tangent
from tcompress.tensors.sketches import leverage_sampling, leverage_scores

Format = Literal["tt", "cp", "cp-greedy"]
Bases = str | Basis | Sequence[str | Basis]
DEFAULT_FORMAT: Final = "tt"
DEFAULT_BASIS = "legendre"
DEFAULT_L2_ERROR = 1e-7
DEFAULT_MAX_RANK = 16
DEFAULT_ROWS = 3000
LEAST_SAMPLES = 8
MAX_INPUTS = 256
# One sample in HELD_OUT, and at most MOST_HELD_OUT, is kept out of the fit to judge the ranks.
HELD_OUT, MOST_HELD_OUT = 8, 2000
# The ranks stop growing after PATIENCE rounds in a row that leave the held-out error above PROGRESS times its least.
PATIENCE, PROGRESS = 3, 0.97
# The last refit uses this many times as many samples as a round.
FINAL_ROWS = 4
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
    max_rank: int = DEFAULT_MAX_RANK,
    rows: int = DEFAULT_ROWS,
    seed: Seed = 0,
) -> Model:
    """Fit a sparse low-rank function to samples.

    Args:
        points: The samples' inputs, of shape (n, inputs), or (n,) for one input.
        values: The function's value at each point, of shape (n,).
        format: "tt" for a tensor train, "cp" for a sum of products that are refitted together, or "cp-greedy" for one
            whose earlier terms keep their shapes.
        bases: One basis for all inputs, or one for each: a `Basis`, or a name such as "hermite:6", which takes its
            limits from the points. Without a degree, "legendre" and "cosine" raise theirs as far as the function needs.
        l2_error: The ranks stop growing when the relative error on held-out samples reaches this, or stops falling. It
            is a goal, not a bound.
        max_rank: The highest rank allowed.
        rows: With more samples than this, each round works on so many, drawn by leverage.
        seed: The seed of the random choices, or a NumPy generator.

    >>> points = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    >>> model = fit(points, 1 + points[:, 0] * points[:, 2])
    >>> model.ranks, model([0.5, 0.0, 0.5]).round(6)
    ((2, 2), np.float64(1.25))
    """
    one_of(format, "format", get_args(Format))
    points, values = checked_samples(points, values)
    whole_number(max_rank, "max_rank"), whole_number(rows, "rows", least=LEAST_SAMPLES)
    if not 0 <= l2_error < 1:
        raise InputError(f"l2_error must be at least 0 and below 1, not {l2_error}")
    rng, unit, steps = np.random.default_rng(seed), unit_of(values), STEPS[format]
    first, highest = zip(*_first_bases(bases, points, rows))
    pool = _Pool(first, points, values / unit, rng)
    best = _best_of(_rounds(steps, pool, highest, rows, max_rank, rng), goal=max(l2_error, 1e-13))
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
    max_rank: int = DEFAULT_MAX_RANK,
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
    rng = np.random.default_rng(seed)
    labels = find_regions(points, values, rng)
    fit_region = partial(fit, format=format, bases=bases, l2_error=l2_error, max_rank=max_rank, rows=rows, seed=rng)
    pieces = [fit_region(points[labels == label], values[labels == label]) for label in range(labels.max() + 1)]
    return PiecewiseModel(tuple(pieces), Router(points.copy(), labels))


def relative_error(predicted: Array, values: Array) -> float:
    """Return ‖predicted − values‖ / ‖values‖, or the bare norm where the values are all zero.

    Args:
        predicted: The approximation.
        values: The true values, of the same shape.
    """
    unit = unit_of(values)
    return float(np.linalg.norm((predicted - values) / unit) / (np.linalg.norm(values / unit) or 1.0))


class _Pool:
    """All the samples: some are held out to measure the error, and each round draws from the others."""

    def __init__(self, bases: tuple[Basis, ...], points: Array, values: Array, rng: np.random.Generator) -> None:
        self._points, self._values, self._rng = points, values, rng
        numbers = shuffled_point_numbers(points, rng)
        self._held = numbers < min((numbers.max() + 1) / HELD_OUT, MOST_HELD_OUT)
        if self._held.all():
            raise InputError("all the points are the same, so there is no function to fit")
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


def _best_of(rounds: Iterator[tuple[Model, float]], goal: float) -> Model:
    """Take rounds until the error reaches the goal or stalls. A later model has to be clearly better."""
    (best, least), idle = next(rounds), 0
    while idle < PATIENCE and least > goal:
        model, error = next(rounds)
        idle = 0 if error < PROGRESS * least else idle + 1
        if error < 0.98 * least:
            best, least = model, error
    return best


def shuffled_point_numbers(points: Array, rng: np.random.Generator) -> Array:
    """Number the distinct points at random. Equal points share a number, so that they are held out together."""
    as_bytes = np.ascontiguousarray(points + 0.0).view(np.dtype((np.void, points.itemsize * points.shape[1])))
    distinct, which = np.unique(as_bytes[:, 0], return_inverse=True)
    return rng.permutation(len(distinct))[which]


def checked_samples(points: ArrayLike, values: ArrayLike) -> tuple[Array, Array]:
    x, y = finite_array(points, "points"), finite_array(values, "values")
    x = x[:, None] if x.ndim == 1 else x
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if x.ndim != 2 or y.shape != x.shape[:1]:
        raise InputError(f"points and values must have shapes (n, inputs) and (n,), not {x.shape} and {y.shape}")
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
