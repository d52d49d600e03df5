"""What a variable's attributes say of its values: signedness, missing values and packing."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tcompress.codec.bounds import Packing
from tcompress.codec.settings import Array, Missing
from tcompress.sources.model import Attrs, Shape, Slices, Values, Variable

# The netCDF User Guide assumes no fill value for bytes, whose range is too small to spare one.
NETCDF_FILLS = {
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}
VALUE_ATTRS = ("_FillValue", "missing_value", "valid_min", "valid_max", "valid_range", "flag_values")


def netcdf_default_fill(dtype: np.dtype) -> Any:
    fill = NETCDF_FILLS.get(dtype.str[1:])
    return None if fill is None else dtype.type(fill)


def text(attrs: Attrs, name: str) -> str:
    """Return a text attribute, or nothing."""
    value = attrs.get(name)
    if isinstance(value, list):
        return " ".join(item for item in value if isinstance(item, str))
    return value.strip() if isinstance(value, str) else ""


def numbers(attrs: Attrs, name: str) -> Array:
    """Return a numeric attribute as a vector, empty if there is none. Some files give them as text."""
    try:
        values = np.ravel(attrs.get(name, ()))
        return values if values.dtype.kind in "iuf" else values.astype(float)
    except (ValueError, TypeError):
        return np.empty(0)


@dataclass(frozen=True)
class Reinterpreted:
    """The same bits as another type."""

    stored: Values
    dtype: np.dtype

    @property
    def shape(self) -> Shape:
        return self.stored.shape

    def __getitem__(self, box: Slices) -> Array:
        return self.stored[box].view(self.dtype)


def with_true_sign(variable: Variable) -> Variable:
    """Apply `_Unsigned` to the values, and to the attributes that hold values."""
    stored = variable.values.dtype
    kind = {("i", "true"): "u", ("u", "false"): "i"}.get(
        (stored.kind, text(variable.attrs, "_Unsigned").lower())
    )
    if kind is None:
        return variable
    dtype = np.dtype(stored.str.replace(stored.kind, kind))
    attrs = {name: value for name, value in variable.attrs.items() if name != "_Unsigned"}
    for name in VALUE_ATTRS:
        if numbers(attrs, name).dtype.kind in "iu":
            attrs[name] = np.asarray(attrs[name]).astype(dtype.type)[()]
    fill = None if variable.default_fill is None else variable.default_fill.astype(dtype.type)
    return replace(variable, values=Reinterpreted(variable.values, dtype), attrs=attrs, default_fill=fill)


def packing_of(attrs: Attrs) -> Packing | None:
    scale, offset = numbers(attrs, "scale_factor"), numbers(attrs, "add_offset")
    if not (scale.size or offset.size):
        return None
    factors = scale[0] if scale.size else 1.0, offset[0] if offset.size else 0.0
    return Packing(*factors) if factors[0] and np.isfinite(factors).all() else None


def missing_of(variable: Variable) -> Missing:
    """Collect the declared missing values, in stored units."""
    dtype, attrs = variable.values.dtype, variable.attrs
    if dtype.kind not in "iuf":
        return Missing()
    declared = [*numbers(attrs, "_FillValue"), *numbers(attrs, "missing_value")]
    if "_FillValue" not in attrs and variable.default_fill is not None:
        declared.append(variable.default_fill)
    with np.errstate(all="ignore"):
        # A double 1e20 on a float variable means the float nearest to it.
        cast = [(value.astype(dtype.type), value) for value in declared]
    values = {own.item() for own, value in cast if np.isfinite(own) and (dtype.kind == "f" or own == value)}
    return Missing(tuple(sorted(values)), *valid_limits(variable))


def valid_limits(variable: Variable) -> tuple[float, float]:
    attrs = variable.attrs
    limits = [numbers(attrs, "valid_min")[:1], numbers(attrs, "valid_max")[:1]]
    if (both := numbers(attrs, "valid_range")).size == 2:
        limits = [both[:1], both[1:]]
    low, high = (
        limit[0].item() if limit.size and not np.isnan(limit[0]) else default
        for limit, default in zip(limits, (-math.inf, math.inf))
    )
    packing = packing_of(attrs)
    if packing and variable.values.dtype.kind != "f" and any(x.size and x.dtype.kind == "f" for x in limits):
        # Limits of the unpacked type are in physical units.
        low, high = sorted(limit / float(packing.scale) + packing.origin for limit in (low, high))
    return (low, high) if low <= high else (-math.inf, math.inf)


def unpacked_attrs(attrs: Attrs, stored: np.dtype) -> Attrs:
    """Return the attributes that describe a packed variable's values once they are unpacked."""
    if not (packing := packing_of(attrs)):
        return dict(attrs)
    limits = valid_limits(Variable("", np.empty(0, stored), attrs=attrs))
    ends = sorted(limit * float(packing.scale) + float(packing.offset) for limit in limits)
    kept = {name: attrs[name] for name in attrs if name not in ("scale_factor", "add_offset", *VALUE_ATTRS)}
    # Readers unpack with rounding, so a limit gets half a step of room.
    room = abs(float(packing.scale)) / 2 if stored.kind != "f" else 0.0
    valid = {"valid_min": ends[0] - room, "valid_max": ends[1] + room}
    return kept | {name: limit for name, limit in valid.items() if math.isfinite(limit)}
