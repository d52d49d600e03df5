"""A field's nodes as the samples that a train is fitted to, and each input's polynomials."""

from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.models.base import ABSENT, Field
from tcompress.codec.models.functional_train import inputs
from tcompress.codec.models.functional_train.inputs import Polynomials, Scale
from tcompress.tensors.fitting import polynomials
from tcompress.tensors.fitting.shared.chain import Table

_WIDE = 2.5  # an input whose greatest value is so many times its least may suit the function better under a root
LOPSIDED = 0.15  # and is taken to if its median lies in this first share of its range
_DIGITS = 6  # in which two coordinates must differ to count as distinct
_LARGEST = 100.0  # of a polynomial whose mean square is 1


class Samples(NamedTuple):
    nodes: Array  # [node, axis]
    slices: Array  # [slice, node]
    step: float  # the error that a value may have, as `Field.error_scale`

    @staticmethod
    def of(field: Field) -> "Samples":
        assert field.coords is not None
        nodes = field.coords.reshape(-1, field.coords.shape[-1])
        return Samples(nodes, field.values.reshape(-1, len(nodes)), field.error_scale)

    def table(self, rows: Array, bases: list[Polynomials]) -> Table:
        numbers = self.slices.T[rows]
        features = [own(x).T for own, x in zip(bases, self.nodes[rows].T)]
        return Table(features, np.where(numbers == ABSENT, np.nan, numbers))


def possible_roots(quantiles: Array) -> tuple[int, ...]:
    """Return the numbers of square roots that are worth trying on an input, the likeliest first."""
    low, median, high = quantiles[0], quantiles[len(quantiles) // 2], quantiles[-1]
    if low < 0 or high / _WIDE <= low:
        return (0,)
    roots = (0, inputs.LOGARITHM, 1) if low > 0 else (0, 1)
    return (roots[1], 0, *roots[2:]) if median - low < LOPSIDED * (high - low) else roots


def likeliest_places(x: Array) -> Array:
    """Return some coordinates of one input, scaled to their own range under the likeliest root."""
    own = inputs.quantiles(x)
    return Scale(own[0], own[-1], possible_roots(own)[0])(x)


def input_bases(column: Array, fitted: Array, most_width: int) -> list[Polynomials]:
    """Return an input's polynomials under each possible root, as far as they stay moderate where they are fitted."""
    own, choices = inputs.quantiles(column), []
    for roots in possible_roots(own):
        places = Scale(own[0], own[-1], roots)(own).round(_DIGITS)
        basis = Polynomials.of(own, roots, min(polynomials.highest_degree(places) + 1, most_width))
        # Between the last quantiles of a long tail, a polynomial of a high degree is all but free.
        choices.append(basis.first(int(np.cumprod(np.abs(basis(fitted)).max(axis=1) < _LARGEST).sum())))
    return choices
