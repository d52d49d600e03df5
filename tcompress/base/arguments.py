"""Checks of the plain arguments that many functions take."""

import operator
import sys
from numbers import Integral, Real
from typing import Any

import numpy as np

from tcompress.base.boxes import Shape
from tcompress.errors import InputError


def positive(name: str, value: Any) -> int:
    """Return an argument as a positive integer; 1e9 passes too."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool) or value < 1:
        raise InputError(f"{name} must be a positive whole number, not {value!r}")
    return int(value)


def lengths(name: str, values: Any) -> Shape:
    """Return a shape as a user gives it, where one number stands for one axis."""
    try:
        return tuple(map(operator.index, values if np.iterable(values) else [values]))
    except TypeError as error:
        raise InputError(f"{name} must be whole numbers, not {values!r}") from error


def not_negative(name: str, value: Any) -> float:
    """Return an argument as a finite float that is not negative."""
    if type(value) is float and 0 <= value <= sys.float_info.max:
        return value
    if isinstance(value, np.ndarray | np.floating) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 <= value <= sys.float_info.max:  # type: ignore[operator]
        shown = "so large a one" if isinstance(value, int) and abs(value) > sys.float_info.max else repr(value)
        raise InputError(f"{name} must be a finite number that is not negative, not {shown}")
    return float(value)


def is_array(value: Any) -> bool:
    """Tell an array, or what stands for one, from one number."""
    return isinstance(value, list | tuple) or bool(getattr(value, "shape", ()))
