"""Polynomials that are orthonormal over given samples. The codec decodes with them, so every sum has a fixed order."""

import numpy as np

from tcompress.tensors.checks import Array


def recurrence(samples: Array, degree: int) -> tuple[Array, Array]:
    """Return a and b of Stieltjes's recurrence, b[k] p[k + 1] = (x − a[k]) p[k] − b[k − 1] p[k − 1] with p[0] = 1.

    The samples should be of about unit size, and have more than `degree` distinct values.

    >>> recurrence(np.array([1.0, 3.0, 3.0, 1.0]), degree=1)
    (array([2.]), array([1.]))
    """
    centres, norms = np.empty((2, degree))
    behind, current = np.zeros(len(samples)), np.ones(len(samples))
    for k in range(degree):
        centres[k] = _mean(samples * current * current)
        ahead = (samples - centres[k]) * current - behind
        norms[k] = np.sqrt(_mean(ahead * ahead))
        behind, current = norms[k] * current, ahead / norms[k]
    return centres, norms


def evaluate(x: Array, centres: Array, norms: Array) -> Array:
    """Return the polynomials of a recurrence as [degree, point]."""
    values, behind = np.ones((len(centres) + 1, len(x))), np.zeros(len(x))
    for k, (centre, norm) in enumerate(zip(centres, norms)):
        values[k + 1] = ((x - centre) * values[k] - behind) / norm
        behind = norm * values[k]
    return values


def highest_degree(samples: Array) -> int:
    """Return the degree past which a polynomial is not fixed by the samples, or oscillates between them."""
    distinct = len(np.unique(samples))
    return max(min(distinct - 1, int(2 * distinct**0.5) + 3), 0)


def _mean(terms: Array) -> float:
    return terms.cumsum()[-1] / len(terms)
