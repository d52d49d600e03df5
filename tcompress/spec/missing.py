"""The cells that hold no measurement."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tcompress.base.arrays import Array


@dataclass(frozen=True)
class Missing:
    """The values that hold no measurement, beside NaN and the infinities, which never do."""

    values: tuple[float, ...] = ()
    valid_min: float = -np.inf
    valid_max: float = np.inf

    def mask(self, array: Array) -> NDArray[np.bool_]:
        """Return True where an array is missing; a complex value is if either part is."""
        if array.dtype.kind == "c":
            return self.mask(array.real) | self.mask(array.imag)
        holes = ~np.isfinite(array)
        for value in self.values:
            holes |= array == value
        if self.valid_min > -np.inf or self.valid_max < np.inf:
            holes |= (array < self.valid_min) | (array > self.valid_max)
        return holes
