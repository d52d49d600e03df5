"""The function that gives the tensor's entries, with its results checked and counted."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from tcompress.errors import InputError
from tcompress.tensors.checks import Array

# The most indices, of all axes together, that the function is given at once.
BATCH = 1 << 20


class OutOfEvaluationsError(Exception):
    """The entries asked for would pass the limit, and none of them was evaluated."""


class Source:
    """A tensor that is known by a function of its indices."""

    def __init__(self, function: Callable[[Array], ArrayLike], shape: tuple[int, ...], max_evaluations: int) -> None:
        self.shape, self._function, self._limit = shape, function, max_evaluations
        self.evaluations, self.largest = 0, 0.0

    def entries(self, indices: Array) -> Array:
        """Return the entry for each row of indices."""
        self._spend(len(indices))
        return self._evaluated(indices.copy())

    def fibres(self, points: Array, axis: int) -> Array:
        """Return, as rows, the fibres along an axis through some points."""
        length = self.shape[axis]
        self._spend(len(points) * length)
        step, parts = math.ceil(BATCH / (length * len(self.shape))), [np.empty(0)]
        for start in range(0, len(points), step):
            indices = np.repeat(points[start : start + step], length, axis=0)
            indices.reshape(-1, length, len(self.shape))[:, :, axis] = np.arange(length)
            parts.append(self._evaluated(indices))
        return np.concatenate(parts).reshape(-1, length)

    def _spend(self, count: int) -> None:
        if self.evaluations + count > self._limit:
            raise OutOfEvaluationsError
        self.evaluations += count

    def _evaluated(self, indices: Array) -> Array:
        values = np.asanyarray(self._function(indices))
        if values.dtype.kind not in "fiubc" or values.shape not in ((len(indices),), (len(indices), 1)):
            raise InputError(
                f"function must return one number for each of the {len(indices)} rows of indices, "
                f"but it returned {values.dtype} of shape {values.shape}"
            )
        values = np.ma.filled(values.astype(complex if values.dtype.kind == "c" else float), np.nan).ravel()
        if not math.isfinite(largest := np.abs(values).max()):
            first = np.isfinite(values).argmin()
            value, index = values[first], indices[first].tolist()
            raise InputError(f"function must return finite values, but it returned {value} at {index}")
        self.largest = max(self.largest, largest)
        return values
