"""Means, variances and Sobol indices of a functional train, from its cores, for independent inputs.

The first core may have any rank before it, one for each of several functions. A variance is then their covariance
matrix. `means` holds, for each core, the mean of each of its basis functions.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tcompress.tensors.checks import Array


class SobolIndices(NamedTuple):
    """The shares of a model's variance, with one entry for each input. They are NaN where there is no variance.

    Args:
        first_order: The share that the input causes alone: Var(E[f | xᵢ]) / Var(f).
        total: The share that it causes alone or together with others: E[Var(f | all inputs but xᵢ)] / Var(f).
    """

    first_order: Array
    total: Array


class Variances(NamedTuple):
    whole: Array
    first_order: Array  # [core, ...]
    total: Array


def mean(cores: Sequence[Array], means: Sequence[Array]) -> Array:
    vector = np.ones(1)
    for core, own in zip(cores[::-1], means[::-1]):
        vector = own @ core @ vector
    return vector


def variances(cores: Sequence[Array], means: Sequence[Array]) -> Variances:
    """Go from the last core to the first. Every term is a sum of squares, so nothing cancels.

    With g the product of the later cores, a core is its mean A plus a part C whose mean is 0. Then
    Cov((A + C) g) = A Cov(g) Aᵀ + E[C g gᵀ Cᵀ], and the second term is also all that this core's input adds.
    """
    average, second = np.ones(1), np.ones((1, 1))  # E[g] and E[g gᵀ]
    whole, first_order, total = np.zeros((1, 1)), np.zeros((0, 1, 1)), np.zeros((0, 1, 1))
    for core, own in zip(cores[::-1], means[::-1]):
        constant = own @ core
        varying = core - constant[:, None] * own[:, None]
        alone, added = varying @ average, _passed(varying, second)
        whole = constant @ whole @ constant.T + added
        first_order = np.concatenate([[alone @ alone.T], constant @ first_order @ constant.T])
        total = np.concatenate([[added], _passed(core, total)])
        average, second = constant @ average, _passed(core, second)
    return Variances(whole, first_order, total)


def _passed(core: Array, seconds: Array) -> Array:
    """Return E[core · S · coreᵀ] over the core's input, for a matrix S or a stack of them."""
    rows = core.reshape(len(core), -1)
    return (core.reshape(-1, core.shape[2]) @ seconds).reshape(*seconds.shape[:-2], *rows.shape) @ rows.T
