"""The blocks of a chunk whose values are a decomposition plus a few corrections."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.lattices.even import Even
from tcompress.codec.models.base import Region
from tcompress.codec.models.split import Split
from tcompress.codec.reading import Modelled
from tcompress.reductions.decompositions import Decomposition, Window, decomposition
from tcompress.reductions.folds import Folds, total_weight

# A form stands in for the decoded values only if it is within this share of their largest error.
TOLERANCE = 0.02


@dataclass(frozen=True)
class Form:
    """A block's values are offset + scale · (tensor + corrections), but for rounding and clamping.

    A row is an index along `axis`, the first that is longer than 1.
    """

    shape: tuple[int, ...]
    tensor: Decomposition
    scale: float
    offset: float
    places: Array  # of the corrections, flat
    jumps: Array
    clamping: Array  # for each row, how much it was raised and lowered in all; empty if not recorded

    @property
    def axis(self) -> int:
        return next((axis for axis, length in enumerate(self.shape) if length > 1), 0)

    def mapped(self, scale: float, offset: float) -> "Form":
        return replace(self, scale=self.scale * scale, offset=self.offset * scale + offset)

    def rows_for_sums(self, window: Window, folds: Folds) -> Array:
        """Tell for each row of the window whether `sums` is right for it."""
        unclamped = self.clamping[window[self.axis]].sum(axis=1) == 0
        return unclamped | self._sums_whole_rows(folds)

    def rows_for_products(self, window: Window) -> Array:
        """Tell the same of `products`, which would need the tensor's value under each correction."""
        plain = self.clamping.sum(axis=1) == 0
        plain[self.places // math.prod(self.shape[self.axis + 1 :])] = False
        return plain[window[self.axis]]

    def _sums_whole_rows(self, folds: Folds) -> bool:
        return all(
            len(each.positions) == length and each.size == 1 and each.weights is None
            for each, length in zip(folds[self.axis + 1 :], self.shape[self.axis + 1 :])
        )

    def sums(self, window: Window, folds: Folds) -> Array:
        """Return the fold of the values."""
        total = self.tensor.sums(window, folds) + self._corrections(window, folds)
        if self._sums_whole_rows(folds):
            moved = self.clamping[window[self.axis]] @ [1, -1]
            lead = math.prod(each.dense_weights[0] for each in folds[: self.axis])
            total += lead * folds[self.axis].apply(moved, 0).reshape(total.shape)
        total *= self.scale
        total += self.offset * total_weight(folds)
        return total

    def _corrections(self, window: Window, folds: Folds) -> Array:
        rest, amounts, targets, stride = self.places, self.jumps, 0, 1
        for length, side, each in reversed(list(zip(self.shape, window, folds))):
            weights, groups = np.zeros(length), np.zeros(length, np.intp)
            weights[side], groups[side] = each.dense_weights, each.groups * stride
            rest, index = rest // length, rest
            index = index - rest * length
            amounts, targets, stride = amounts * weights[index], targets + groups[index], stride * each.size
        return np.bincount(targets, amounts, stride).reshape([each.size for each in folds])

    def products(self, other: "Form", window: Window, folds: Folds) -> Array:
        """Return the fold of the product with another form of the same shape and kind."""
        own = self.scale * self.tensor.sums(window, folds, precise=True)
        others = own if other is self else other.scale * other.tensor.sums(window, folds, precise=True)
        cross = self.scale * other.scale * self.tensor.products(other.tensor, window, folds)
        return cross + other.offset * own + self.offset * (others + other.offset * total_weight(folds))


def blocks(content: Any, shape: tuple[int, ...]) -> Iterator[tuple[Region, Any]]:
    """Yield the regions that tile a chunk, each with a function that parses its model, if it has one."""
    whole = tuple(slice(0, length) for length in shape)
    if not isinstance(content, Modelled) or not shape:
        yield whole, lambda: None
    elif not isinstance(split := content.model, Split):
        yield whole, lambda: content.model
    else:
        for number, region in enumerate(split.regions):
            sides = dict(zip(content.axes, region))
            placed = tuple(sides.get(axis, side) for axis, side in enumerate(whole))
            yield placed, lambda number=number: split.block(number)


def approximation(content: Any, model: Any, shape: tuple[int, ...]) -> Form | None:
    """Return a block's decomposition in the units of its values, without its corrections."""
    if not isinstance(content, Modelled) or not isinstance(lattice := content.lattice, Even):
        return None
    if not (found := decomposition(model, content.axes, len(shape))):
        return None
    tensor, middle = found
    none = np.zeros(0, np.intp)
    return Form(shape, tensor, lattice.unit, (middle + lattice.base) * lattice.unit, none, none, none)


def faithful(content: Any, model: Any, shape: tuple[int, ...], dtype: np.dtype, error: float) -> Form | None:
    """Return a block's form if it is within TOLERANCE · `error` of each value that is not clamped."""
    if not getattr(model, "listed", None) or not len(model.clamping) or content.holes or content.stragglers:
        return None
    if dtype.kind != "f" or not (form := approximation(content, model, shape)) or not form.tensor.is_separable:
        return None
    lattice, frame = content.lattice, model._frame
    cast = float(np.finfo(dtype).eps) / 2 * max(-lattice.low, lattice.high)
    noise = 4 * form.tensor.epsilon * frame.top
    if len(model.clamping) != shape[form.axis] or not (1 + noise) * lattice.unit + cast <= TOLERANCE * error:
        return None
    places, steps = model.listed
    return replace(form, places=places, jumps=steps * float(frame.step), clamping=model.clamping)
