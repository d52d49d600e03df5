"""The samples that a functional model is fitted to, and the steps that all formats share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeVar

import numpy as np

from tcompress.tensors.checks import Array
from tcompress.tensors.decompositions.cp import Canonical
from tcompress.tensors.decompositions.train import TensorTrain
from tcompress.tensors.designs import row_products
from tcompress.tensors.fitting.bases import Basis
from tcompress.tensors.fitting.shared.solving import prior_variances
from tcompress.tensors.fitting.sparsity import shrinking_step, sparse_solve
from tcompress.tensors.solver import Problem, solve

Tensor = TypeVar("Tensor", TensorTrain, Canonical)
# The most columns on an ℓ1 path, and the most unknowns in a joint step.
MOST_CANDIDATES = 240
MOST_JOINT = 900
JOINT_STEPS = 8
# The greatest roughness allowed in each random start of a rank-one fit.
STARTS = (1, 1, 2, 4)


@dataclass(frozen=True, eq=False)
class Samples:
    """Each input's basis functions at the samples, and the values there, weighted alike."""

    bases: tuple[Basis, ...]
    features: list[Array]
    values: Array

    @classmethod
    def at(cls, bases: Sequence[Basis], points: Array, values: Array, weights: Array) -> "Samples":
        features = [basis(x) for basis, x in zip(bases, points.T)]
        return cls(tuple(bases), [features[0] * weights[:, None], *features[1:]], values * weights)

    def mirrored(self) -> "Samples":
        return Samples(self.bases[::-1], self.features[::-1], self.values)

    def residuals(self, tensor: TensorTrain | Canonical) -> Array:
        return self.values - tensor.contract(self.features)

    def less(self, tensor: TensorTrain | Canonical) -> "Samples":
        return replace(self, values=self.residuals(tensor))

    def prior(self, axis: int) -> Array:
        """How large each coefficient of one input is expected to be, beside the others."""
        return (1.0 + self.bases[axis].roughness) ** -2.0


def sparse_block(
    factors: Sequence[Array], priors: Sequence[Array], targets: Array, current: Array | None, most: int
) -> tuple[Array, float]:
    """Fit a block with one axis per factor, on the design `row_products(factors)`; return its error too.

    Of many columns, only those enter the path that are large in `current` or that best match its
    residual.
    """
    shape, prior = [factor.shape[1] for factor in factors], reduce(np.kron, priors)
    left, right = row_products(factors[: len(shape) // 2]), row_products(factors[len(shape) // 2 :])
    chosen = np.arange(len(prior))
    if len(prior) > MOST_CANDIDATES:
        block = np.zeros(len(prior)) if current is None else current.ravel()
        residuals = targets - np.einsum("qa,qa->q", left @ block.reshape(left.shape[1], -1), right)
        matches = ((left.T * residuals) @ right).ravel() / len(targets)
        chosen = np.argsort(-np.abs(block + matches) * prior, kind="stable")[:MOST_CANDIDATES]
    design = left[:, chosen // right.shape[1]] * right[:, chosen % right.shape[1]]
    solution = sparse_solve(Problem(design, targets), prior[chosen], most)
    block = np.zeros(len(prior))
    block[chosen] = solution.coefficients
    return block.reshape(shape), solution.error


def rank_one(samples: Samples, rng: np.random.Generator) -> Canonical:
    """Fit one product of functions, from the best of some smooth starts."""
    spread = min(0.5, 1.2 / len(samples.bases) ** 0.5)  # with more spread, a product of many factors has spikes
    fits = [_smooth_fit(samples, limit, spread, rng) for limit in STARTS]
    starts = [min(fits, key=lambda fit: fit[0])[1], _strongest_pair(samples)]
    return min((_sparse_fit(samples, start) for start in starts), key=lambda fit: fit[0])[1]


def _sparse_fit(samples: Samples, vectors: list[Array]) -> tuple[float, Canonical]:
    """Alternate on ℓ1 paths; return the generalised cross-validation score too."""
    for axis, others in _turns(samples.features, vectors, sweeps=2):
        design = samples.features[axis] * others
        solution = sparse_solve(Problem(design, samples.values), samples.prior(axis), MOST_CANDIDATES)
        scale, vectors[axis] = _normalised(solution.coefficients)
    term = Canonical((*(vector[:, None] for vector in vectors[:-1]), scale * vectors[-1][:, None]))
    return _score(solution.left_out, vectors), term


def _strongest_pair(samples: Samples) -> list[Array]:
    """Return the product of smooth functions of two inputs that best matches the values."""
    axes, terms = np.array([(k, i) for k, b in enumerate(samples.bases) for i in np.flatnonzero(b.roughness <= 2)]).T
    columns = np.array([samples.features[axis][:, term] for axis, term in zip(axes, terms)])
    matches = np.abs((columns * samples.values) @ columns.T) * (axes[:, None] != axes)
    vectors = [basis.means for basis in samples.bases]
    for column in np.unravel_index(np.argmax(matches), matches.shape):
        vectors[axes[column]] = np.eye(len(vectors[axes[column]]))[terms[column]]
    return vectors


def _smooth_fit(samples: Samples, limit: int, spread: float, rng: np.random.Generator) -> tuple[float, list[Array]]:
    """Alternate on the functions up to a roughness, from a random start; return the score too."""
    used = [basis.roughness <= limit for basis in samples.bases]
    vectors = [b.means + spread * rng.standard_normal(b.size) * u for b, u in zip(samples.bases, used)]
    for axis, others in _turns(samples.features, vectors, sweeps=5):
        design = samples.features[axis][:, used[axis]] * others
        solution = solve(Problem(design, samples.values))
        vectors[axis][used[axis]] = _normalised(solution)[1]
    return _score(samples.values - design @ solution, vectors), vectors


def _score(residuals: Array, vectors: list[Array]) -> float:
    unknowns = sum(map(np.count_nonzero, vectors)) - len(vectors) + 1
    return float(np.linalg.norm(residuals) / max(1 - unknowns / len(residuals), 1e-3))


def _turns(features: list[Array], vectors: list[Array], sweeps: int) -> Iterator[tuple[int, Array]]:
    """Yield each input in turn, whose vector the caller refits, with the others' product as a column."""
    for _ in range(sweeps):
        before = np.ones(len(features[0]))
        after = np.cumprod([before, *(f @ v for f, v in zip(features[:0:-1], vectors[:0:-1]))], axis=0)[::-1]
        for axis, feature in enumerate(features):
            yield axis, (before * after[axis])[:, None]
            before = before * (feature @ vectors[axis])


def _normalised(vector: Array) -> tuple[float, Array]:
    norm = float(np.linalg.norm(vector))
    return norm, vector / norm if norm else np.eye(len(vector))[0]


@dataclass(frozen=True, eq=False)
class Tangent:
    """The ways in which a tensor can change: one block per input, as `sparse_block` would fit it."""

    factors: list[list[Array]]
    blocks: list[Array]
    moved: Callable[[list[Array]], TensorTrain | Canonical]  # the tensor after adding a step to each block


def refine_jointly(tensor: Tensor, samples: Samples, tangent_of: Callable[[Tensor, Samples], Tangent]) -> Tensor:
    """Take Gauss-Newton steps on all blocks at once, since sweeps alone crawl when samples are few."""
    residuals = samples.residuals(tensor)
    for _ in range(JOINT_STEPS):
        error = np.linalg.norm(residuals)
        if error <= 1e-15 * np.linalg.norm(samples.values):
            break
        tangent = tangent_of(tensor, samples)
        steps = _joint_step(tangent, residuals)
        for length in (1.0, 0.5, 0.2):
            trial = tangent.moved([length * step for step in steps])
            if np.linalg.norm(left := samples.residuals(trial)) < error:
                tensor, residuals = trial, left  # type: ignore[assignment]
                break
        if np.linalg.norm(residuals) > 0.95 * error:
            break
    return tensor


def _joint_step(tangent: Tangent, residuals: Array) -> list[Array]:
    variances = [prior_variances(block) for block in tangent.blocks]
    # A coefficient far below what the samples can resolve is left as it is.
    floor = 1e-4 * np.mean(residuals**2) / len(residuals)
    floor = max(floor, np.sort(np.concatenate(variances, axis=None))[-MOST_JOINT:][0] * (1 - 1e-9))
    used = [variance > floor for variance in variances]
    columns = [
        reduce(np.multiply, [factor.T[index] for factor, index in zip(factors, np.nonzero(mask))])
        for factors, mask in zip(tangent.factors, used)
    ]
    current, variance = (np.concatenate([a[m] for a, m in zip(arrays, used)]) for arrays in (tangent.blocks, variances))
    steps = [np.zeros(mask.shape) for mask in used]
    if len(current):
        step = shrinking_step(Problem(np.vstack(columns).T, residuals), current, variance)
        for block, mask, part in zip(steps, used, np.split(step, np.cumsum(list(map(len, columns))))):
            block[mask] = part
    return steps
