"""What a variable's attributes say of its missing values and its packing."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.spec.missing import Missing
from tcompress.spec.packing import Packing

Attrs = Mapping[str, Any]
NO_LIMITS = (-math.inf, math.inf)


def numbers(attrs: Attrs, name: str) -> Array:
    """Return a numeric attribute as a vector, empty if there is none. Some files give them as text."""
    try:
        values = np.ravel(attrs.get(name, ()))
        return values if values.dtype.kind in "iuf" else values.real.astype(float)
    except (ValueError, TypeError):
        return np.empty(0)


def packing_of(attrs: Attrs) -> Packing | None:
    scale, offset = numbers(attrs, "scale_factor"), numbers(attrs, "add_offset")
    if not (scale.size or offset.size):
        return None
    factors = scale[0] if scale.size else 1.0, offset[0] if offset.size else 0.0
    return Packing(*factors) if factors[0] and np.isfinite(factors).all() else None


def declared_missing(dtype: np.dtype, attrs: Attrs, default_fill: Any = None) -> Missing:
    """Collect the declared missing values, in stored units."""
    if dtype.kind not in "iuf":
        return Missing()
    declared = [*numbers(attrs, "_FillValue"), *numbers(attrs, "missing_value")]
    if "_FillValue" not in attrs and default_fill is not None:
        declared.append(default_fill)
    with np.errstate(all="ignore"):
        # A double 1e20 on a float variable means the float nearest to it.
        cast = [(value.astype(dtype.type), value) for value in declared]
    values = {own.item() for own, value in cast if np.isfinite(own) and (dtype.kind == "f" or own == value)}
    return Missing(tuple(sorted(values)), *valid_limits(dtype, attrs))


def valid_limits(dtype: np.dtype, attrs: Attrs) -> tuple[float, float]:
    """Return the valid range in stored units. Floats on packed integers are taken to be in physical units."""
    return _readings(dtype, attrs)[0]


def disputed_limits(dtype: np.dtype, attrs: Attrs) -> tuple[float, float]:
    """Return the valid range in stored units as other programs read it, or no limits if all agree."""
    return _readings(dtype, attrs)[1]


def _readings(dtype: np.dtype, attrs: Attrs) -> tuple[tuple[float, float], tuple[float, float]]:
    """CF wants a packed variable's limits in its stored type. Programs differ on the units of any in a wider one."""
    limits = [numbers(attrs, "valid_min")[:1], numbers(attrs, "valid_max")[:1]]
    if (both := numbers(attrs, "valid_range")).size == 2:
        limits = [both[:1], both[1:]]
    low, high = (
        limit[0].item() if limit.size and not np.isnan(limit[0]) else default
        for limit, default in zip(limits, NO_LIMITS)
    )
    stored, packing = (low, high) if low <= high else NO_LIMITS, packing_of(attrs)
    widths = [limit.itemsize for limit in limits if limit.size and limit.dtype.kind == "f"]
    if not packing or not widths or (dtype.kind == "f" and max(widths) <= dtype.itemsize):
        return stored, NO_LIMITS
    low, high = sorted(limit / float(packing.scale) + packing.origin for limit in (low, high))
    if dtype.kind == "f":
        return stored, (low, high)
    return (_on_step(low, packing), _on_step(high, packing)), stored


def _on_step(limit: float, packing: Packing) -> float:
    """Move a limit to the integer that it misses only by the rounding of single-precision attributes.

    >>> _on_step(100 / float(np.float32(0.1)), Packing(np.float32(0.1)))
    1000.0
    """
    rounding = float(np.finfo(np.float32).eps) * (abs(limit) + abs(packing.origin))
    return float(round(limit)) if math.isfinite(limit) and abs(limit - round(limit)) <= rounding else limit
