"""The entries on which a cross approximation is checked: random ones, and the tensor's peaks."""

import math
from typing import NamedTuple

import numpy as np

from tcompress.tensors.checks import Array, unit_of
from tcompress.tensors.decompositions.cross.source import BATCH, Source
from tcompress.tensors.decompositions.indexing import entries
from tcompress.tensors.decompositions.train import TensorTrain, joined, mirrored

SAMPLE_SIZE, GUIDED = 256, 128
# A tensor has narrow peaks if, in effect, less than this share of a sample holds all its variation.
NARROW = 0.04
CLIMBERS = 16


class Sample(NamedTuple):
    """Some entries. With the weights, the mean square of random ones estimates that of the tensor."""

    indices: Array
    values: Array
    weights: Array

    @classmethod
    def at(cls, source: Source, indices: Array) -> "Sample":
        return cls(indices, source.entries(indices) if len(indices) else np.empty(0), np.ones(len(indices)))

    def joined(self, other: "Sample") -> "Sample":
        return Sample(*map(np.concatenate, zip(self, other)))

    def worst(self, residuals: Array, count: int | None = None) -> "Sample":
        """Return the entries with the largest residuals, the largest first."""
        order = np.argsort(-residuals)[:count]
        return Sample(*(part[order] for part in self))

    def residuals(self, train: TensorTrain) -> Array:
        return self.weights * np.abs(self.values - entries(train.cores, self.indices.T))

    def relative(self, residuals: Array) -> float:
        """Return the norm of some residuals over that of the values."""
        size, error = math.hypot(*(self.weights * np.abs(self.values)).tolist()), math.hypot(*residuals.tolist())
        return error / size if size else math.inf if error else 0.0


def even_sample(source: Source, rng: np.random.Generator) -> Sample:
    return Sample.at(source, rng.integers(0, source.shape, (SAMPLE_SIZE, len(source.shape))))


def guided_sample(source: Source, train: TensorTrain, size: int, rng: np.random.Generator) -> Sample:
    """Draw a sample evenly, but for some entries that follow the square of a train as `tt_round` leaves it."""
    cores = mirrored(train.cores)
    cores[0] = cores[0] / unit_of(np.abs(cores[0]))
    cores[0] /= np.linalg.norm(cores[0]) or 1.0
    step = math.ceil(BATCH / max(core[0].size for core in cores))
    guided = [_drawn(cores, min(step, GUIDED - start), rng) for start in range(0, GUIDED, step)]
    indices = np.vstack([*guided, rng.integers(0, source.shape[::-1], (size - GUIDED, len(cores)))])
    # An entry's chance in a guided draw, over that in an even one, is the square of this.
    ratios = np.abs(entries([core * math.sqrt(core.shape[1]) for core in cores], indices.T))
    weights = 1 / np.hypot(math.sqrt(1 - GUIDED / size), math.sqrt(GUIDED / size) * ratios)
    return Sample.at(source, indices[:, ::-1])._replace(weights=weights)


def _drawn(cores: list[Array], count: int, rng: np.random.Generator) -> Array:
    """Return rows of indices, drawn in proportion to the square of a right-orthogonal train."""
    product, columns = np.ones((count, 1)), []
    for core in cores:
        slices = joined(product, core)
        chances = np.einsum("qib,qib->qi", slices.conj(), slices).real.cumsum(axis=1)
        columns.append(np.count_nonzero(chances < rng.random((count, 1)) * chances[:, -1:], axis=1))
        product = slices[np.arange(count), columns[-1]] / np.sqrt(chances[:, -1:] + 1e-300)
    return np.column_stack(columns)


def peaks(source: Source, sample: Sample) -> Array:
    """Return the indices of some peaks, if an even sample shows that they are too narrow for it to find."""
    background = np.median(sample.values)
    heights = np.abs(sample.values - background)
    squares = (heights / unit_of(heights)) ** 2
    if squares.sum() ** 2 >= NARROW * len(squares) * (squares**2).sum():
        return sample.indices[:0]
    # The highest entries may all lie on one peak, so half of the climbs start anywhere.
    points = sample.indices[np.r_[np.argsort(-heights)[: CLIMBERS // 2], : CLIMBERS // 2]]
    for axis in range(len(source.shape)):
        points[:, axis] = np.abs(source.fibres(points, axis) - background).argmax(axis=1)
    return np.unique(points, axis=0)
