"""The checks that the public tensor functions make of their arguments."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcompress.errors import InputError

Array = NDArray[Any]
Seed = int | np.random.Generator | None


def real_array(values: ArrayLike, name: str) -> Array:
    """Return the values as float64, with NaN where they are masked."""
    array: Any = np.ma.asarray(values)
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    return np.asarray(array.astype(np.float64, copy=False).filled(np.nan))


def finite_array(values: ArrayLike, name: str) -> Array:
    """Return the values as float64, refusing NaN and the infinities."""
    array = real_array(values, name)
    if not np.isfinite(array).all():
        first = ", ".join(map(str, np.argwhere(~np.isfinite(np.atleast_1d(array)))[0]))
        raise InputError(f"{name} must be finite, but {name}[{first}] is not")
    return array


def whole_number(value: Any, name: str, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def check_truncation(l2_error: float, max_rank: int | None = None) -> None:
    if max_rank is not None:
        whole_number(max_rank, "max_rank")
    check_tolerance(l2_error, "l2_error")


def check_tolerance(value: float, name: str) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number and not negative, not {value!r}")


def one_of(value: Any, name: str, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def unit_of(array: Array) -> float:
    """Return a power of two near the largest magnitude: after division by it, squares stay in range."""
    largest = max(-array.min(initial=0.0), array.max(initial=0.0))
    return float(np.ldexp(0.5, np.frexp(largest)[1]))


def moderated(values: ArrayLike, name: str) -> tuple[Array, float]:
    """Return the values divided by a scale, and the scale: 1, unless their squares might overflow or underflow."""
    flat = (array := real_array(values, name)).ravel("K")
    if 1e-100 < np.vdot(flat, flat) < 1e100:
        return array, 1.0
    return array / (unit := unit_of(finite_array(array, name))), unit


def moderated_numbers(values: ArrayLike, name: str) -> tuple[Array, float]:
    """Like `moderated`, for real or complex values."""
    array: Any = np.ma.asarray(values)
    if array.dtype.kind != "c":
        return moderated(array, name)
    array = np.asarray(array.astype(np.complex128, copy=False).filled(np.nan))
    unit = moderated(np.abs(array), name)[1]
    return array / unit, unit
