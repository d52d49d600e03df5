"""Folds of a decomposition, which cost in proportion to its parameters, not to its cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tcompress.analysis.folds import Folds, along
from tcompress.codec.models.tucker.model import TuckerDecoder
from tcompress.codec.settings import Array

Window = tuple[slice, ...]


@dataclass(frozen=True)
class Tucker:
    core: Array
    factors: list[Array]
    format = "tucker"

    @property
    def epsilon(self) -> float:
        return float(np.finfo(self.core.dtype).eps)

    def sums(self, window: Window, folds: Folds, precise: bool = False) -> Array:
        """Folding an axis of the tensor is folding the rows of its factor."""
        matrices = [each.apply(factor[side], 0) for factor, side, each in zip(self.factors, window, folds)]
        return _multiply(self.core.astype(float, copy=False) if precise else self.core, matrices)

    def products(self, other: "Tucker", window: Window, folds: Folds) -> Array:
        """Σ w·x·y = ⟨G, H ×ₖ UₖᵀWₖVₖ⟩ over the summed axes; the others, which are kept whole, are expanded."""
        own, others, summed = [], [], []
        for axis, (mine, theirs, side, each) in enumerate(zip(self.factors, other.factors, window, folds)):
            weighted = theirs[side] * each.dense_weights[:, None]
            own.append(None if each.size == 1 else mine[side])
            others.append(mine[side].T @ weighted if each.size == 1 else weighted)
            summed += [axis] * (each.size == 1)
        product = _multiply(other.core.astype(float), others)
        product *= _multiply(self.core.astype(float, copy=False), own)
        return product.sum(tuple(summed), keepdims=True)

    def affine(self, scale: float, offset: float, corner: tuple[int, ...]) -> Any:
        """Return the core and factors of a corner of offset + scale · self; each factor gains a column of ones."""
        core = np.pad(scale * self.core.astype(float), (0, 1))
        core.flat[-1] = offset
        return core, [np.column_stack([factor[:n], np.ones(n)]) for factor, n in zip(self.factors, corner)]


def _multiply(core: Array, matrices: list[Any]) -> Array:
    """Multiply a core by a matrix, or None, along each axis, in its own precision; return float64."""
    given, scale = [axis for axis, matrix in enumerate(matrices) if matrix is not None], 1.0
    for axis in sorted(given, key=lambda axis: (len(matrices[axis]) > 1, np.divide(*matrices[axis].shape))):
        # Weights may lie outside float32's range.
        largest = float(np.abs(matrices[axis]).max()) or 1.0
        core, scale = along((matrices[axis] / largest).astype(core.dtype), core, axis), scale * largest
    return np.multiply(core, scale, dtype=float) if given else core


Decomposition = Tucker


def decomposition(model: Any, axes: list[int], rank: int) -> tuple[Decomposition, int] | None:
    """Return a model's decomposition on all of a chunk's axes, of which it saw `axes`, and its offset."""
    if not isinstance(model, TuckerDecoder):
        return None
    tucker = model.tucker
    seen = {axis: factor.columns for axis, factor in zip(axes, tucker.factors)}
    factors = [seen.get(axis, np.ones((1, 1))) for axis in range(rank)]
    return Tucker(tucker.coefficients.reshape([each.shape[1] for each in factors]), factors), tucker.middle
