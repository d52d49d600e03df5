"""Sums and inner products of a decomposition, at a cost that follows its parameters and not its cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.models.train.model import TrainDecoder
from tcompress.codec.models.tucker.model import TuckerDecoder
from tcompress.reductions.groupings import Groupings, along, summed_axes
from tcompress.tensors.decompositions.folding import Folding
from tcompress.tensors.decompositions.train import TensorTrain

_MOST_PARTIAL_PRODUCTS = 1 << 24
_DECODING_COST = 100  # a cell takes about as long to decode and reduce as so many multiplications


@dataclass(frozen=True)
class TuckerFactors:
    core: Array
    factors: list[Array]
    format = "tucker"
    is_separable = True

    @property
    def epsilon(self) -> float:
        return float(np.finfo(self.core.dtype).eps)

    def sums(self, slices: tuple[slice, ...], groupings: Groupings, precise: bool = False) -> Array:
        """To sum groups along an axis of the tensor, sum those rows of its factor."""
        matrices = [each.apply(factor[side], 0) for factor, side, each in zip(self.factors, slices, groupings)]
        return _multiply(self.core.astype(float, copy=False) if precise else self.core, matrices)

    def at(self, cells: tuple[Array, ...]) -> Array:
        """Return the values of a few cells, given their indices on each axis, in one pass over the core."""
        first, *others = (factor[indices] for factor, indices in zip(self.factors, cells))
        values = along(first.astype(self.core.dtype), self.core, 0)
        for rows in others:
            values = np.einsum("cr...,cr->c...", values, rows.astype(values.dtype))
        return values.astype(float)

    def can_multiply(self, other: Any, groupings: Groupings) -> bool:
        """Tell whether `products` is quicker than decoding, which it is not for large cores."""
        if not isinstance(other, TuckerFactors):
            return False
        ranks = np.maximum(self.core.shape, other.core.shape).tolist()
        size = math.prod(rank if each.size == 1 else len(each.positions) for rank, each in zip(ranks, groupings))
        return size * sum(ranks) <= _DECODING_COST * math.prod(len(each.positions) for each in groupings)

    def products(self, other: Any, slices: tuple[slice, ...], groupings: Groupings) -> Array:
        """Σ w·x·y = ⟨G, H ×ₖ UₖᵀWₖVₖ⟩ over the summed axes; the others, which are kept whole, are expanded."""
        own, others = [], []
        for mine, theirs, side, each in zip(self.factors, other.factors, slices, groupings):
            weighted = theirs[side] * each.dense_weights[:, None]
            own.append(None if each.size == 1 else mine[side])
            others.append(mine[side].T @ weighted if each.size == 1 else weighted)
        product = _multiply(other.core.astype(float), others)
        product *= _multiply(self.core.astype(float, copy=False), own)
        return product.sum(summed_axes(groupings), keepdims=True)

    def affine(self, scale: float, offset: float) -> Any:
        """Return the core and factors of offset + scale · self; each factor gains a column of ones."""
        core = np.pad(scale * self.core.astype(float), (0, 1))
        core.flat[-1] = offset
        return core, [np.column_stack([factor, np.ones(len(factor))]) for factor in self.factors]

    def arrange(self, full: Array) -> Array:
        return full


def _multiply(core: Array, matrices: list[Any]) -> Array:
    """Multiply a core by a matrix, or None, along each axis, in its own precision; return float64."""
    given, scale = [axis for axis, matrix in enumerate(matrices) if matrix is not None], 1.0
    for axis in sorted(given, key=lambda axis: (len(matrices[axis]) > 1, np.divide(*matrices[axis].shape))):
        # Weights may lie outside float32's range.
        largest = float(np.abs(matrices[axis]).max()) or 1.0
        core, scale = along((matrices[axis] / largest).astype(core.dtype), core, axis), scale * largest
    return np.multiply(core, scale, dtype=float) if given else core


@dataclass(frozen=True)
class TrainFactors:
    """A tensor train over the sites of a folding of `axes`; the block's other axes have length 1."""

    cores: list[Array]
    folding: Folding
    axes: list[int]
    format = "tt"
    epsilon = float(np.finfo(float).eps)

    @property
    def is_separable(self) -> bool:
        """Tell whether each axis is one site, so that a sum along it changes one core."""
        return len(self.cores) == len(self.axes)

    def _per_site(self, per_axis: Sequence[Any]) -> list[Any]:
        return [per_axis[self.axes[digit]] for digit in self.folding.order]

    def _per_axis(self, per_site: Array, groupings: Groupings) -> Array:
        weight = math.prod(each.dense_weights[0] for n, each in enumerate(groupings) if n not in self.axes)
        per_site = per_site.reshape([each.size for each in self._per_site(groupings)])
        return weight * per_site.transpose(np.argsort(self.folding.order)).reshape([f.size for f in groupings])

    def sums(self, slices: tuple[slice, ...], groupings: Groupings, precise: bool = False) -> Array:
        sites = zip(self.cores, self._per_site(slices), self._per_site(groupings))
        cores = [each.apply(core[:, side], 1) for core, side, each in sites]
        # Multiplying from both ends keeps every partial product about as small as the root of the result.
        sizes = [core.shape[1] for core in cores]
        meeting = min(range(len(cores) + 1), key=lambda k: math.prod(sizes[:k]) + math.prod(sizes[k:]))
        left = right = np.ones((1, 1))
        for core in cores[:meeting]:
            left = np.tensordot(left, core, 1).reshape(-1, core.shape[2])
        for core in cores[meeting:][::-1]:
            right = np.tensordot(core, right, 1).reshape(len(core), -1)
        return self._per_axis(left @ right, groupings)

    def at(self, cells: tuple[Array, ...]) -> Array:
        """Return the values of a few cells, given their indices on each axis."""
        values = np.ones((len(cells[0]), 1))
        for core, indices in zip(self.cores, self._per_site(cells)):
            values = np.einsum("ca,acb->cb", values, core[:, indices])
        return values[:, 0]

    def can_multiply(self, other: Any, groupings: Groupings) -> bool:
        """Tell whether `products` fits in memory: it holds a matrix for every output."""
        if not isinstance(other, TrainFactors) or other.folding != self.folding:
            return False
        widest = max(a.size * max(len(b), b.shape[2]) for a, b in zip(self.cores, other.cores))
        return math.prod(each.size for each in groupings) * widest <= _MOST_PARTIAL_PRODUCTS

    def products(self, other: Any, slices: tuple[slice, ...], groupings: Groupings) -> Array:
        carried = np.ones((1, 1, 1))
        for a, b, side, each in zip(self.cores, other.cores, self._per_site(slices), self._per_site(groupings)):
            paired = np.einsum("oab,aic,bid->oicd", carried, a[:, side], b[:, side], optimize="greedy")
            carried = each.apply(paired, 1).reshape(-1, *paired.shape[2:])
        return self._per_axis(carried, groupings)

    def affine(self, scale: float, offset: float) -> Any:
        """Return the cores of offset + scale · self, whose ranks are one more."""
        scaled = [scale * self.cores[0], *self.cores[1:]]
        ones = [np.ones((1, length, 1)) for length in self.folding.sites]
        return list((TensorTrain(tuple(scaled)) + TensorTrain((offset * ones[0], *ones[1:]))).cores)

    def arrange(self, full: Array) -> Array:
        return self.folding.unfold(full)


Decomposition = TuckerFactors | TrainFactors


def decomposition(model: Any, axes: list[int], rank: int) -> tuple[Decomposition, int] | None:
    """Return a model's decomposition, if it is one, and the constant that is added to it.

    The model sees only the chunk's `axes`. The decomposition has all `rank` of them.
    """
    if isinstance(model, TrainDecoder):
        return TrainFactors(model.train.carriages, model.train.folding, axes), model.train.middle
    if not isinstance(model, TuckerDecoder):
        return None
    tucker = model.tucker
    seen = {axis: factor.columns for axis, factor in zip(axes, tucker.factors)}
    factors = [seen.get(axis, np.ones((1, 1))) for axis in range(rank)]
    return TuckerFactors(model.coefficients.reshape([each.shape[1] for each in factors]), factors), tucker.middle
