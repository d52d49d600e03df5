"""Checks of the plain arguments that many functions take."""

import operator
from numbers import Integral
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
