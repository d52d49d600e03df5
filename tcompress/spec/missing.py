"""The cells that hold no measurement."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcompress.base.arrays import NUMERIC, Array
from tcompress.errors import InputError


@dataclass(frozen=True)
class Missing:
    """The values that hold no measurement, beside NaN and the infinities, which never do."""

    values: tuple[float, ...] = ()
    valid_min: float = -np.inf
    valid_max: float = np.inf

    def with_values(self, more: Iterable[float]) -> "Missing":
        """Return the same with further markers, such as a survey's sentinels."""
        return replace(self, values=(*self.values, *added)) if (added := tuple(more)) else self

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


def fill_values(fill_value: Any, dtype: np.dtype) -> tuple[float, ...]:
    """Return one fill value, or several, as the dtype holds them."""
    given = np.ravel(fill_value)
    if given.dtype.kind not in "biuf" or dtype not in NUMERIC:
        raise InputError(f"fill_value must be a real number, for an array of numbers, not {fill_value!r}")
    given = given[np.isfinite(given)]
    with np.errstate(all="ignore"):
        held = given.astype(dtype).real
    if not np.all(np.isfinite(held) if dtype.kind in "fc" else held == given):
        raise InputError(f"fill_value {fill_value!r} does not fit the dtype {dtype}")
    return tuple(held.tolist())
