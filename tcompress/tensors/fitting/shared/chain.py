"""Samples with many outputs, and the train that is fitted to them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tcompress.tensors.checks import Array
from tcompress.tensors.decompositions.subspace import leading_subspace
from tcompress.tensors.decompositions.train import advance, right_orthogonal


class Table(NamedTuple):
    """Samples in random order, so that any first few stand for them all."""

    # For each input, [sample, function]. The functions are orthonormal, start with the constant 1, and get rougher.
    features: Sequence[Array]
    targets: Array  # [sample, output], with NaN where one is not known

    def rows(self, chosen: slice | Array) -> "Table":
        return Table([features[chosen] for features in self.features], self.targets[chosen])

    def filled(self) -> "Table":
        """Return the table with each output's mean in its gaps."""
        means = np.nansum(self.targets, axis=0) / np.maximum(np.isfinite(self.targets).sum(axis=0), 1)
        return Table(self.features, means + self.misses(means))

    def misses(self, predicted: Array) -> Array:
        """Return the targets less a prediction, and 0 where they are not known."""
        misses = self.targets - predicted
        misses[np.isnan(self.targets)] = 0
        return misses

    def error(self, predicted: Array) -> float:
        """Return the root of the mean over the samples of the squared misses, summed over the outputs."""
        return float(np.linalg.norm(self.misses(predicted))) / len(self.targets) ** 0.5


class Chain(NamedTuple):
    """A tensor train whose first axis runs over the outputs, and whose axis k + 1 over the functions of input order[k].

    A core may be narrower than its input's basis: the functions that it lacks have the coefficient 0.
    """

    order: tuple[int, ...]
    cores: list[Array]

    def features_of(self, features: Sequence[Array]) -> list[Array]:
        """Return the functions that each input's core uses, in the order of the train."""
        return [features[axis][:, : core.shape[1]] for axis, core in zip(self.order, self.cores[1:])]

    def interfaces(self, features: Sequence[Array]) -> list[Array]:
        """Return, for each core, the product of those after it, as [sample, rank]."""
        products = [np.ones((len(features[0]), 1))]
        for core, own in zip(self.cores[:0:-1], self.features_of(features)[::-1]):
            products.append(advance(products[-1], core.T, own))
        return products[::-1]

    def centres(self) -> Iterator[Array]:
        """Yield each core as it is between orthonormal neighbours, with its columns sorted by singular value."""
        centre, *others = right_orthogonal(self.cores)
        for following in others:
            basis, weights = split(centre)
            yield basis * np.linalg.norm(weights, axis=1)
            centre = np.tensordot(weights, following, 1)
        yield centre

    def __call__(self, features: Sequence[Array]) -> Array:
        """Return [sample, output] values."""
        return self.interfaces(features)[0] @ self.cores[0][0].T


def widened(core: Array, width: int) -> Array:
    """Return a core with so many functions: cut, or filled up with zeros."""
    wider = np.zeros((len(core), width, core.shape[2]))
    wider[:, : core.shape[1]] = core[:, :width]
    return wider


def split(core: Array, max_rank: int | None = None) -> tuple[Array, Array]:
    """Return a left-orthogonal core, and the matrix that it leaves to the next one."""
    matrix = core.reshape(-1, core.shape[2])
    basis, weights, _ = leading_subspace(matrix, 1e-28 * np.vdot(matrix, matrix), max_rank)
    return basis.reshape(*core.shape[:2], -1), weights
