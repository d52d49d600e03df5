"""Whether a table's samples bear out what a model's moments assume: independent inputs, distributed as their bases."""

from collections.abc import Iterator, Sequence

import numpy as np

from tcompress.tensors.checks import Array
from tcompress.tensors.fitting.bases import Basis
from tcompress.tensors.fitting.routing import standardised

# A mean that should be 0 is doubted if it is off by so many standard errors, and by so much that it matters.
_STANDARD_ERRORS, _LEAST = 4.5, 0.1
_FUNCTIONS = 5  # of each basis, whose means are tested


def doubts(names: Sequence[str], points: Array, bases: Sequence[Basis]) -> Iterator[str]:
    """Yield a sentence for each assumption that the samples contradict."""
    limit = max(_STANDARD_ERRORS / len(points) ** 0.5, _LEAST)
    for name, x, basis in zip(names, points.T, bases):
        if np.abs(basis(x).mean(axis=0) - basis.means)[:_FUNCTIONS].max() > limit:
            yield (
                f"{name} is not distributed as its basis assumes. For the mean, variance and indices under the "
                f"table's own distribution, give it the basis empirical."
            )
    scaled = standardised(points, points)
    correlations = np.triu(scaled.T @ scaled / len(points), 1)
    one, other = np.unravel_index(np.abs(correlations).argmax(), correlations.shape)
    if abs(correlations[one, other]) > limit:
        yield (
            f"{names[one]} and {names[other]} are correlated ({correlations[one, other]:.2f}), "
            "but the mean, variance and indices are for independent inputs."
        )
