"""Derived quantities as a scientist computes them, with NumPy and none of the package's own code."""

import itertools
import warnings

import numpy as np


def coarsen(values, size):
    """Return the mean of each box, over the cells that are there. The boxes at the far edges may be smaller."""
    sides = np.broadcast_to(size, values.ndim)
    padded = np.pad(values, [(0, -n % side) for n, side in zip(values.shape, sides)], constant_values=np.nan)
    boxes = padded.reshape(list(itertools.chain(*((n // side, side) for n, side in zip(padded.shape, sides)))))
    return np.nanmean(boxes, tuple(range(1, boxes.ndim, 2)))


def computed(text, fill=None, **variables):
    """Run one of the tests' own expressions as Python. Sums and means pass over the holes."""
    wide = {name: np.where(values == fill, np.nan, values.astype(float)) for name, values in variables.items()}
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(
            eval(text, vars(np) | {"sum": np.nansum, "mean": np.nanmean, "coarsen": coarsen} | wide), float
        )


def scale_of(quantity):
    sizes = np.abs(quantity[np.isfinite(quantity)])
    return float(np.quantile(sizes, 0.9)) if sizes.size else 1.0


def assert_kept(text, limit, originals, decoded, fill=None):
    before, after = computed(text, fill, **originals), computed(text, fill, **decoded)
    finite = np.isfinite(before)
    assert np.array_equal(before[~finite], after[~finite], equal_nan=True)
    assert np.all(np.abs(after[finite] - before[finite]) <= limit), np.abs(after[finite] - before[finite]).max() / limit
