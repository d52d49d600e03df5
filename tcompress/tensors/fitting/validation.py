"""Cross-validation: how well a fit predicts samples that it did not see."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from tcompress.errors import InputError
from tcompress.tensors.checks import Array, Seed, whole_number
from tcompress.tensors.fitting.fit import (
    DEFAULT_BASIS,
    DEFAULT_FORMAT,
    DEFAULT_L2_ERROR,
    DEFAULT_ROWS,
    LEAST_SAMPLES,
    Bases,
    Format,
    checked_samples,
    fit,
    fit_piecewise,
)
from tcompress.tensors.fitting.judging import shuffled_point_numbers
from tcompress.tensors.fitting.models import FieldModel, Model, PiecewiseModel


def cross_validate(
    points: ArrayLike,
    values: ArrayLike,
    folds: int = 5,
    *,
    piecewise: bool = False,
    format: Format = DEFAULT_FORMAT,
    bases: Bases = DEFAULT_BASIS,
    l2_error: float = DEFAULT_L2_ERROR,
    max_rank: int | None = None,
    rows: int = DEFAULT_ROWS,
    seed: Seed = 0,
) -> Array:
    """Split the samples into groups, and return each value as predicted by a fit to the other groups.

    Args:
        points: The samples' inputs, of shape (n, inputs), or (n,) for one input.
        values: The function's value at each point, of shape (n,), or (n, ...) for fields.
        folds: The number of groups (cross-validation folds), and so of fits.
        piecewise: Whether to use `fit_piecewise` in place of `fit`.
        format: As in `fit`.
        bases: As in `fit`.
        l2_error: As in `fit`.
        max_rank: As in `fit`.
        rows: As in `fit`.
        seed: The seed of the random choices, or a NumPy generator.
    """
    points, values = checked_samples(points, values)
    rng, predicted = np.random.default_rng(seed), np.empty(values.shape)
    groups = shuffled_point_numbers(points, rng) % whole_number(folds, "folds", least=2)
    if (fewest := len(values) - np.bincount(groups).max()) < LEAST_SAMPLES:
        raise InputError(f"{folds} cross-validation folds leave {fewest} samples to fit, and it takes {LEAST_SAMPLES}")
    fitter: Callable[..., Model | FieldModel | PiecewiseModel] = fit_piecewise if piecewise else fit
    for group in np.unique(groups):
        held = groups == group
        model = fitter(
            points[~held],
            values[~held],
            format=format,
            bases=bases,
            l2_error=l2_error,
            max_rank=max_rank,
            rows=rows,
            seed=rng,
        )
        predicted[held] = model(points[held])
    return predicted
