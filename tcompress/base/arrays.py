"""The values that can be stored, and where they come from."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tcompress.base.boxes import Shape
from tcompress.errors import InputError

Array = NDArray[Any]
# One entry per axis, taken as an outer product: a slice with a positive step, or ascending indices.
Selection = tuple[slice | NDArray[np.intp], ...]
_INTEGERS = [f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)]
NUMERIC = tuple(map(np.dtype, ["?", *_INTEGERS, "f2", "f4", "f8", "c8", "c16"]))


class Sliceable(Protocol):
    """An array, or anything that gives a part of one when indexed with a box's `slices`."""

    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> np.dtype: ...
    def __getitem__(self, key: Any, /) -> Any: ...


def is_numeric(dtype: np.dtype) -> bool:
    """Tell whether the codec takes a dtype, in either byte order."""
    return dtype.kind in "biufc" and dtype.newbyteorder("=") in NUMERIC


def storable(dtype: Any) -> np.dtype:
    """Return a dtype in native byte order, if it is one of numbers, fixed-length text or times."""
    try:
        dtype = np.dtype(np.dtype(dtype).newbyteorder("=").str)
    except TypeError as error:
        raise InputError(f"an array of dtype {dtype} cannot be stored") from error
    if dtype not in NUMERIC and (dtype.kind not in "SUMm" or not dtype.itemsize):
        raise InputError(f"an array of dtype {dtype} cannot be stored: convert it to numbers")
    return dtype


def is_masked(values: Any) -> bool:
    """Tell a masked array, without the cost of importing numpy.ma for a plain one."""
    return type(values) is not np.ndarray and np.ma.isMaskedArray(values)


def as_array(values: Any) -> Array:
    """Return values as an array, which stays masked if it was."""
    try:
        return values if is_masked(values) else np.asarray(values)
    except ValueError as error:
        raise InputError(f"the values do not form an array: {error}") from error


def as_sliceable(source: Any) -> Sliceable:
    """Return what has a shape and a dtype as it is, and anything else as an array."""
    is_lazy = hasattr(source, "shape") and hasattr(source, "dtype") and not isinstance(source, np.generic)
    return source if is_lazy else as_array(source)
