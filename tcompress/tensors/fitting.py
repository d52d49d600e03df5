"""Fitting a low-rank function to scattered samples."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from tcompress.errors import InputError
from tcompress.tensors import fit_canonical, fit_train
from tcompress.tensors.bases import MAX_FUNCTIONS, Basis, basis_for
from tcompress.tensors.checks import Array, Seed, finite_array, one_of, unit_of, whole_number
from tcompress.tensors.cp import Canonical
from tcompress.tensors.models import Model, PiecewiseModel
from tcompress.tensors.regions import find_regions
from tcompress.tensors.routing import Router
from tcompress.tensors.samples import Samples, Tangent
from tcompress.tensors.sketches import leverage_sampling, leverage_scores
from tcompress.tensors.solver import small_problems
from tcompress.tensors.train import TensorTrain

Format = Literal["tt", "cp", "cp-greedy"]
Bases = str | Basis | Sequence[str | Basis]
LEAST_SAMPLES = 8
MAX_INPUTS = 256
# One sample in this many is held out to judge the ranks, up to a number.
HELD_OUT, MOST_HELD_OUT = 8, 2000
# Growth stops after this many rounds that do not cut the held-out error to this fraction.
PATIENCE, PROGRESS = 3, 0.97
# The last refit takes this many times the rows of a round.
FINAL_ROWS = 4
# A basis with an open degree doubles it while its two highest hold more than this fraction of the error.
TAIL = 0.3
OPEN_DEGREE = ("legendre", "cosine")


class _Steps(NamedTuple):
    grow: Callable[..., Any]
    polish: Callable[..., Any]
    tangent: Callable[..., Tangent]


STEPS = {
    "tt": _Steps(fit_train.grow, fit_train.polish, fit_train.tangent),
    "cp": _Steps(fit_canonical.grow_directly, fit_canonical.polish, fit_canonical.tangent),
    "cp-greedy": _Steps(fit_canonical.grow_greedily, fit_canonical.reweigh, fit_canonical.tangent),
}


@small_problems()
def fit(
    points: ArrayLike,
    values: ArrayLike,
    format: Format = "tt",
    *,
    bases: Bases = "legendre",
    l2_error: float = 1e-7,
    max_rank: int = 16,
    rows: int = 3000,
    seed: Seed = 0,
) -> Model:
    """Fit a sparse low-rank function to `values` at `points`, of shapes (n,) and (n, inputs).

    Ranks grow until the relative error on held-out samples reaches `l2_error` or stops falling.
    `bases` is one basis for all inputs or one for each; a name takes its limits from the points,
    and "legendre" and "cosine" raise their degree as far as the function needs.
    With more than `rows` samples, each round works on that many, drawn by leverage.

    >>> points = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    >>> model = fit(points, 1 + points[:, 0] * points[:, 2])
    >>> model.ranks, model([0.5, 0.0, 0.5]).round(6)
    ((2, 2), np.float64(1.25))
    """
    one_of(format, "format", get_args(Format))
    points, values = _checked(points, values)
    whole_number(max_rank, "max_rank"), whole_number(rows, "rows", least=LEAST_SAMPLES)
    if not 0 <= l2_error < 1:
        raise InputError(f"l2_error must be at least 0 and below 1, not {l2_error}")
    rng, unit, steps = np.random.default_rng(seed), unit_of(values), STEPS[format]
    first, highest = zip(*_first_bases(bases, points, rows))
    pool = _Pool(first, points, values / unit, rng)
    best = _best_of(_rounds(steps, pool, highest, rows, max_rank, rng), goal=max(l2_error, 1e-13))
    pool.use(best.bases)
    return Model(best.bases, _scaled(steps.polish(best.tensor, pool.draw(FINAL_ROWS * rows, everything=True)), unit))


@small_problems()
def fit_piecewise(points: ArrayLike, values: ArrayLike, *, seed: Seed = 0, **options: Any) -> PiecewiseModel:
    """Fit a function with jumps or kinks: one `fit`, with `options`, in each region where it is smooth."""
    points, values = _checked(points, values)
    rng = np.random.default_rng(seed)
    labels = find_regions(points, values, rng)
    regions = [labels == label for label in range(labels.max() + 1)]
    pieces = [fit(points[region], values[region], seed=rng, **options) for region in regions]
    return PiecewiseModel(tuple(pieces), Router(points.copy(), labels))


def cross_validate(
    points: ArrayLike, values: ArrayLike, folds: int = 5, *, piecewise: bool = False, seed: Seed = 0, **options: Any
) -> Array:
    """Return each sample's value as predicted by a whole fit, with `options`, to the other folds."""
    points, values = _checked(points, values)
    rng, predicted = np.random.default_rng(seed), np.empty(len(values))
    fold_of = _shuffled_places(points, rng) % whole_number(folds, "folds", least=2)
    if (fewest := len(values) - np.bincount(fold_of).max()) < LEAST_SAMPLES:
        raise InputError(f"{folds} folds leave {fewest} samples to fit, and it takes {LEAST_SAMPLES}")
    fitter: Callable[..., Model | PiecewiseModel] = fit_piecewise if piecewise else fit
    for fold in np.unique(fold_of):
        held = fold_of == fold
        predicted[held] = fitter(points[~held], values[~held], seed=rng, **options)(points[held])
    return predicted


def relative_error(predicted: Array, values: Array) -> float:
    """Return ‖predicted − values‖ / ‖values‖, or the bare norm where the values are all zero."""
    unit = unit_of(values)
    return float(np.linalg.norm((predicted - values) / unit) / (np.linalg.norm(values / unit) or 1.0))


class _Pool:
    """All the samples, of which some are held out and the rest are drawn from."""

    def __init__(self, bases: tuple[Basis, ...], points: Array, values: Array, rng: np.random.Generator) -> None:
        self._points, self._values, self._rng = points, values, rng
        places = _shuffled_places(points, rng)
        self._held = places < min((places.max() + 1) / HELD_OUT, MOST_HELD_OUT)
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
        """Each sample's leverage on the functions of one input, summed over the inputs, as at the first draw."""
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


def _shuffled_places(points: Array, rng: np.random.Generator) -> Array:
    """Number the distinct points at random. Repeats share a number, so that none is tested on its twin."""
    as_bytes = np.ascontiguousarray(points + 0.0).view(np.dtype((np.void, points.itemsize * points.shape[1])))
    distinct, which = np.unique(as_bytes[:, 0], return_inverse=True)
    return rng.permutation(len(distinct))[which]


def _checked(points: ArrayLike, values: ArrayLike) -> tuple[Array, Array]:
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
    # Past about 2√n, polynomials swing between n samples. And the few inputs that matter must share them.
    most = min(int(2 * math.sqrt(min(count, rows))), max(count // (2 * min(inputs, 5)), 2), MAX_FUNCTIONS - 1)
    for given, x in zip(listed, points.T):
        basis: Any = given if isinstance(given, Basis) else basis_for(given, x)
        if str(given).strip().lower() in OPEN_DEGREE:
            yield replace(basis, degree=min(basis.degree, most)), min(most, len(np.unique(x)) - 1)
        else:
            yield basis, 0


def _widened(basis: Any, block: Array, highest: int, error: float) -> Basis:
    """Return a basis of a higher degree if its block, whose last axis but one runs over it, has a large tail."""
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
