"""Weighted sums over groups of neighbouring indices: the one operation that every reduction is made of."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from tcompress.base.arrays import Array

_LARGEST_MATRIX = 1 << 14  # a larger grouping is quicker by `reduceat` than as a matrix, which is mostly zeros


@dataclass(frozen=True)
class Grouping:
    """Position i of an axis, times weights[i], is added to output i · outputs // inputs.

    So `outputs=0` sums the whole axis, and `outputs == inputs` keeps every position apart.

    >>> Grouping(range(5), outputs=1, inputs=2).apply(np.arange(5.0), 0)
    array([1., 5., 4.])
    """

    positions: range
    outputs: int = 1
    inputs: int = 1
    weights: Array | None = None  # one for each of `positions`

    def __getitem__(self, part: slice) -> "Grouping":
        weights = None if self.weights is None else self.weights[part]
        return Grouping(self.positions[part], self.outputs, self.inputs, weights)

    @cached_property
    def target(self) -> slice:
        """The outputs that the positions go to."""
        if not self.positions:
            return slice(0, int(self.outputs == 0))
        first, last = (end * self.outputs // self.inputs for end in (self.positions[0], self.positions[-1]))
        return slice(first, last + 1)

    @cached_property
    def size(self) -> int:
        return self.target.stop - self.target.start

    @property
    def groups(self) -> Array:
        """Each position's output, counted from the first."""
        positions = np.arange(self.positions.start, self.positions.stop)
        return positions * self.outputs // self.inputs - self.target.start

    @property
    def dense_weights(self) -> Array:
        return np.ones(len(self.positions)) if self.weights is None else self.weights

    @property
    def group_weights(self) -> Array:
        if self.size == 1 and self.weights is None:
            return np.array([len(self.positions)])
        return np.bincount(self.groups, self.weights)

    def only(self, wanted: Array) -> "Grouping":
        """Give the other positions no weight."""
        return replace(self, weights=self.dense_weights * wanted)

    def apply(self, array: Array, axis: int) -> Array:
        count = len(self.positions)
        if self.size == 1 < count:
            return along(self.dense_weights[None], array, axis)
        if count > self.size and count * self.size <= _LARGEST_MATRIX:
            return along((self.groups == np.arange(self.size)[:, None]) * self.dense_weights, array, axis)
        if self.weights is not None:
            array = array * self.weights.reshape(-1, *(1,) * (array.ndim - axis - 1))
        if count == self.size:
            return array
        return np.add.reduceat(array, np.searchsorted(self.groups, np.arange(self.size)), axis)


Groupings = Sequence[Grouping]


def along(matrix: Array, array: Array, axis: int) -> Array:
    """Return the array with each fibre v along an axis replaced by matrix @ v."""
    before, after = array.shape[:axis], array.shape[axis + 1 :]
    if math.prod(after) == 1:
        product = array.reshape(-1, array.shape[axis]) @ matrix.T
    else:
        product = matrix @ array.reshape(math.prod(before), array.shape[axis], -1)
    return product.reshape(*before, len(matrix), *after)


def group_sums(array: Array, groupings: Groupings) -> Array:
    """Apply each axis's grouping, starting with those that shrink the array most."""
    for axis in sorted(range(array.ndim), key=lambda axis: (groupings[axis].size / array.shape[axis], axis)):
        array = groupings[axis].apply(array, axis)
    return array


def summed_axes(groupings: Groupings) -> tuple[int, ...]:
    return tuple(axis for axis, each in enumerate(groupings) if each.size == 1)


def total_weight(groupings: Groupings) -> Array:
    """Return the sum of the weights that go to each output."""
    return reduce(np.multiply.outer, (each.group_weights for each in groupings), np.ones(()))
