"""What each reduction takes from a piece of a variable, and how the pieces' tallies merge."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.reductions.folds import Folds, fold, summed_axes, total_weight

if TYPE_CHECKING:
    from tcompress.reductions.forms import Form, Window

Tally = tuple[Array, ...]


class Sum:
    """The weight of the cells that are present, and their weighted sum.

    `of_values` gets an array for each variable, with 0 in the cells that are not `present`, and
    may overwrite it.
    """

    start: tuple[float, ...] = (0.0, 0.0)

    def rows(self, forms: list["Form"], window: "Window", folds: Folds) -> Array:
        """Tell for each row of the window whether `of_forms` can take it."""
        return forms[0].rows_for_sums(window, folds)

    def of_forms(self, forms: list["Form"], window: "Window", folds: Folds) -> Tally:
        return total_weight(folds), forms[0].sums(window, folds)

    def of_values(self, values: list[Array], present: Array | None, folds: Folds) -> Tally:
        weight = total_weight(folds) if present is None else fold(present.astype(float), folds)
        return weight, fold(values[0], folds)

    def merge(self, into: Tally, tally: Tally) -> None:
        for total, part in zip(into, tally):
            total += part


class Product(Sum):
    """The weighted sum of two variables' product, or of one's squared magnitude."""

    start: tuple[float, ...] = (0.0,)

    def rows(self, forms: list["Form"], window: "Window", folds: Folds) -> Array:
        alike = forms[0].tensor.can_multiply(forms[-1].tensor, folds)
        return np.logical_and.reduce([form.rows_for_products(window) for form in forms]) & alike

    def of_forms(self, forms: list["Form"], window: "Window", folds: Folds) -> Tally:
        return (forms[0].products(forms[-1], window, folds),)

    def of_values(self, values: list[Array], present: Array | None, folds: Folds) -> Tally:
        return (fold(_squared(values[0]) if len(values) == 1 else values[0] * values[1], folds),)


class Spread(Product):
    """Weight, mean, and the weighted sum of squared deviations from the mean."""

    start = (0.0, 0.0, 0.0)

    def of_forms(self, forms: list["Form"], window: "Window", folds: Folds) -> Tally:
        centred, weight = forms[0].mapped(1.0, -forms[0].offset), total_weight(folds)
        mean = _ratio(centred.scale * centred.tensor.sums(window, folds, precise=True), weight)
        squares = centred.products(centred, window, folds) - weight * mean**2
        return weight, mean + forms[0].offset, np.maximum(squares, 0)

    def of_values(self, values: list[Array], present: Array | None, folds: Folds) -> Tally:
        weight, total = Sum().of_values(values, present, folds)
        mean = _ratio(total, weight)
        values[0] -= mean
        if present is not None:
            values[0] *= present
        return weight, mean, fold(_squared(values[0]), folds)

    def merge(self, into: Tally, tally: Tally) -> None:
        """Chan's update, which subtracts no large sums from each other."""
        (weight, mean, squares), (more, other_mean, other_squares) = into, tally
        share, shift = _ratio(more, weight + more), other_mean - mean
        squares += other_squares + _squared(np.asarray(shift * np.sqrt(weight * share)))
        mean += shift * share
        weight += more


class Extreme(Sum):
    """The least or the greatest value; `pick` is np.fmin or np.fmax."""

    start = (np.nan,)

    def __init__(self, pick: Any) -> None:
        self.pick = pick

    def rows(self, forms: list["Form"], window: "Window", folds: Folds) -> Array:
        return np.zeros(len(folds[forms[0].axis].positions), bool)

    def of_values(self, values: list[Array], present: Array | None, folds: Folds) -> Tally:
        known = values[0] if present is None else np.where(present, values[0], np.nan)
        return (self.pick.reduce(known, summed_axes(folds), keepdims=True),)

    def merge(self, into: Tally, tally: Tally) -> None:
        self.pick(into[0], tally[0], out=into[0])


def _squared(values: Array) -> Array:
    """Return |values|², in their own memory if they are real."""
    return values.real**2 + values.imag**2 if values.dtype.kind == "c" else np.square(values, values)


def _ratio(total: Array, weight: Array) -> Array:
    return total / np.where(weight == 0, 1, weight)
