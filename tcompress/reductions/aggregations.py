"""What each reduction takes from a piece of a variable, and how the partial results merge."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.reductions.groupings import Groupings, group_sums, summed_axes, total_weight

if TYPE_CHECKING:
    from tcompress.reductions.blocks import FactoredBlock

Partial = tuple[Array, ...]


class Aggregation(ABC):
    """A statistic that is computed for each piece of a variable, and then merged."""

    start: tuple[float, ...]  # the partial result of no cells

    @abstractmethod
    def from_values(self, values: list[Array], shares: Array | None, groupings: Groupings) -> Partial:
        """`values` has an array for each variable, with 0 where one is missing. They may be overwritten.

        `shares` has flags of the cells that are present, or each cell's own weight, which is 0 for the others.
        """

    def rows(self, blocks: list["FactoredBlock"], slices: tuple[slice, ...], groupings: Groupings) -> Array:
        """Tell for each selected row whether `from_factors` is right for it."""
        return np.zeros(len(groupings[blocks[0].axis].positions), bool)

    def from_factors(self, blocks: list["FactoredBlock"], slices: tuple[slice, ...], groupings: Groupings) -> Partial:
        """Do what `from_values` does without decoding. It is called only if `rows` accepts some."""
        raise NotImplementedError

    def merge(self, into: Partial, partial: Partial) -> None:
        for total, part in zip(into, partial):
            total += part


class Sum(Aggregation):
    """The weight of the cells that are present, and their weighted sum."""

    start = (0.0, 0.0)

    def rows(self, blocks: list["FactoredBlock"], slices: tuple[slice, ...], groupings: Groupings) -> Array:
        return blocks[0].rows_for_sums(slices, groupings)

    def from_factors(self, blocks: list["FactoredBlock"], slices: tuple[slice, ...], groupings: Groupings) -> Partial:
        return total_weight(groupings), blocks[0].sums(slices, groupings)

    def from_values(self, values: list[Array], shares: Array | None, groupings: Groupings) -> Partial:
        weight = total_weight(groupings) if shares is None else group_sums(shares.astype(float), groupings)
        return weight, group_sums(_weighted(values[0], shares), groupings)


class Product(Aggregation):
    """The weighted sum of two variables' product, or of one's squared magnitude."""

    start: tuple[float, ...] = (0.0,)

    def rows(self, blocks: list["FactoredBlock"], slices: tuple[slice, ...], groupings: Groupings) -> Array:
        alike = blocks[0].tensor.can_multiply(blocks[-1].tensor, groupings)
        return np.logical_and.reduce([block.rows_for_products(slices) for block in blocks]) & alike

    def from_factors(self, blocks: list["FactoredBlock"], slices: tuple[slice, ...], groupings: Groupings) -> Partial:
        return (blocks[0].products(blocks[-1], slices, groupings),)

    def from_values(self, values: list[Array], shares: Array | None, groupings: Groupings) -> Partial:
        products = _squared(values[0]) if len(values) == 1 else values[0] * values[1]
        return (group_sums(_weighted(products, shares), groupings),)


class Variance(Product):
    """Weight, mean, and the weighted sum of squared deviations from the mean."""

    start = (0.0, 0.0, 0.0)

    def from_factors(self, blocks: list["FactoredBlock"], slices: tuple[slice, ...], groupings: Groupings) -> Partial:
        centred, weight = blocks[0].mapped(1.0, -blocks[0].offset), total_weight(groupings)
        mean = _ratio(centred.scale * centred.tensor.sums(slices, groupings, precise=True), weight)
        squares = centred.products(centred, slices, groupings) - weight * mean**2
        return weight, mean + blocks[0].offset, np.maximum(squares, 0)

    def from_values(self, values: list[Array], shares: Array | None, groupings: Groupings) -> Partial:
        weight, total = Sum().from_values(values, shares, groupings)
        mean = _ratio(total, weight)
        values[0] -= mean
        if shares is not None:
            values[0] *= shares.astype(bool, copy=False)
        return weight, mean, group_sums(_weighted(_squared(values[0]), shares), groupings)

    def merge(self, into: Partial, partial: Partial) -> None:
        """Merge by the pairwise formula of Chan, Golub and LeVeque, which avoids cancellation."""
        (weight, mean, squares), (more, other_mean, other_squares) = into, partial
        share, shift = _ratio(more, weight + more), other_mean - mean
        squares += other_squares + _squared(np.asarray(shift * np.sqrt(weight * share)))
        mean += shift * share
        weight += more


class Extreme(Aggregation):
    """The least or the greatest value; `pick` is np.fmin or np.fmax."""

    start = (np.nan,)

    def __init__(self, pick: Any) -> None:
        self.pick = pick

    def from_values(self, values: list[Array], shares: Array | None, groupings: Groupings) -> Partial:
        known = values[0] if shares is None else np.where(shares, values[0], np.nan)
        return (self.pick.reduce(known, summed_axes(groupings), keepdims=True),)

    def merge(self, into: Partial, partial: Partial) -> None:
        self.pick(into[0], partial[0], out=into[0])


def _weighted(values: Array, shares: Array | None) -> Array:
    """Flags need not be applied, since the values that they leave out are 0."""
    return values if shares is None or shares.dtype == bool else values * shares


def _squared(values: Array) -> Array:
    """Return |values|², in their own memory if they are real."""
    return values.real**2 + values.imag**2 if values.dtype.kind == "c" else np.square(values, values)


def _ratio(total: Array, weight: Array) -> Array:
    return total / np.where(weight == 0, 1, weight)
