"""Correlated inputs, as a mixture of normal distributions, and the moments of a function of them."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from tcompress.errors import InputError
from tcompress.tensors.checks import Array, Seed, finite_array, whole_number

_POINTS = 1 << 18  # of the cubature, shared among the components by their weights
_BLOCK = 1 << 11
_ROUNDING = 1e-6  # by which the weights' sum, or a correlation's symmetry or eigenvalues, may be off


class GaussianMixture:
    """The joint distribution of a model's inputs: a weighted sum of normal distributions.

    Args:
        weights: The probability of each component. They add up to 1.
        means: Of shape (components, inputs).
        covariances: Of shape (components, inputs, inputs). They may be singular.
        log: For all inputs or for each, whether the mixture is that of its logarithm.

    >>> GaussianMixture([1], [[0, 5]], [[[1, 0.8], [0.8, 1]]]).sample(3).shape
    (3, 2)
    """

    def __init__(
        self, weights: ArrayLike, means: ArrayLike, covariances: ArrayLike, log: bool | Sequence[bool] = False
    ) -> None:
        self.weights, self.means = finite_array(weights, "weights"), finite_array(means, "means")
        self.covariances = finite_array(covariances, "covariances")
        shapes = self.weights.shape, self.means.shape, self.covariances.shape
        if self.means.ndim != 2 or shapes != (shapes[1][:1], shapes[1], (*shapes[1], shapes[1][1])):
            raise InputError(
                "weights, means and covariances must have the shapes (components,), (components, inputs) and "
                "(components, inputs, inputs), not {}, {} and {}".format(*shapes)
            )
        if (self.weights < 0).any() or abs(self.weights.sum() - 1) > _ROUNDING:
            raise InputError(f"the weights must not be negative and must add up to 1, but they are {self.weights}")
        if np.shape(log) not in ((), shapes[1][1:]):
            raise InputError(f"log must be one flag, or one for each of the {self.inputs} inputs")
        self.weights, self.log = self.weights / self.weights.sum(), np.broadcast_to(np.array(log, bool), self.inputs)
        self._roots = [_root(covariance, number) for number, covariance in enumerate(self.covariances)]

    @property
    def inputs(self) -> int:
        return self.means.shape[1]

    def sample(self, count: int, seed: Seed = 0) -> Array:
        """Return random points, of shape (count, inputs).

        Args:
            count: The number of points.
            seed: The seed of the random choices, or a NumPy generator.
        """
        rng = np.random.default_rng(seed)
        components = rng.choice(len(self.weights), whole_number(count, "count"), p=self.weights)
        points = rng.standard_normal((count, self.inputs))
        for number in range(len(self.weights)):
            points[components == number] = self._placed(number, points[components == number])
        return points

    def _placed(self, component: int, standard: Array) -> Array:
        points = self.means[component] + standard @ self._roots[component].T
        points[:, self.log] = np.exp(points[:, self.log])
        return points


def moments(mixture: GaussianMixture, function: Callable[[Array], Array]) -> tuple[Array, Array]:
    """Return the means and the covariance matrix of a function that gives [point, output] values.

    The cubature is on a scrambled Sobol sequence, which serves any basis and any number of inputs. It is always the
    same one, and its first coordinates, which are the most even, go along each component's longest axes.
    """
    from scipy.stats import qmc  # slow to import

    weights, means, covariances = [], [], []
    for number in np.flatnonzero(mixture.weights).tolist():
        sequence = qmc.Sobol(mixture.inputs, bits=52, rng=number)
        blocks = 2 ** max(int(np.ceil(np.log2(mixture.weights[number] * _POINTS / _BLOCK))), 2)
        for _ in range(blocks):
            values = function(mixture._placed(number, special.ndtri(sequence.random(_BLOCK))))
            weights.append(mixture.weights[number] / blocks)
            means.append(values.mean(axis=0))
            covariances.append((values - means[-1]).T @ (values - means[-1]) / _BLOCK)
    mean = np.average(means, axis=0, weights=weights)
    return mean, np.average(covariances, axis=0, weights=weights) + ((means - mean).T * weights) @ (means - mean)


def share_outside(mixture: GaussianMixture, axis: int, low: float, high: float) -> float:
    """Return the probability that one input lies outside an interval."""
    with np.errstate(all="ignore"):
        low, high = np.log(np.maximum([low, high], 0)) if mixture.log[axis] else (low, high)
        means, deviations = mixture.means[:, axis], np.sqrt(mixture.covariances[:, axis, axis])
        return float(np.nansum(mixture.weights * special.ndtr([low - means, means - high] / deviations)))


def _root(covariance: Array, number: int) -> Array:
    """Return R with R Rᵀ = covariance, from the correlations so that the inputs' units do not matter."""
    deviations = np.sqrt(np.abs(covariance.diagonal()))
    units = np.where(deviations > 0, deviations, 1.0)
    correlations = covariance / units / units[:, None]
    values, vectors = np.linalg.eigh(correlations)
    if values[0] < -_ROUNDING or np.abs(correlations - correlations.T).max() > _ROUNDING:
        raise InputError(f"covariances[{number}] must be symmetric, and have no negative eigenvalue")
    return (deviations[:, None] * vectors * np.sqrt(values.clip(0)))[:, ::-1]
