"""What a variable's attributes say of its values: signedness, missing values and packing."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tcompress.base.arrays import Array, Sliceable
from tcompress.base.boxes import Shape
from tcompress.sources.model import Attrs, SourceVariable
from tcompress.spec.attributes import declared_missing, numbers, packing_of, valid_limits
from tcompress.spec.missing import Missing

NETCDF_FILLS = {
    "i1": -127,
    "u1": 255,
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}
VALUE_ATTRS = ("_FillValue", "missing_value", "valid_min", "valid_max", "valid_range", "flag_values", "flag_masks")


def netcdf_default_fill(dtype: np.dtype) -> Any:
    """The netCDF User Guide counts no fill value as missing in bytes, whose range is too small to spare one."""
    fill = NETCDF_FILLS.get(dtype.str[1:])
    return None if fill is None or dtype.itemsize == 1 else dtype.type(fill)


def netcdf_fill(dtype: np.dtype, attrs: Attrs) -> Any:
    """Return what the netCDF library reads where nothing was written."""
    if (declared := numbers(attrs, "_FillValue")).size and dtype.kind in "iuf":
        return declared.astype(dtype)[0]
    return NETCDF_FILLS.get(dtype.str[1:], dtype.type())


def text(attrs: Attrs, name: str) -> str:
    """Return a text attribute, or nothing."""
    value = attrs.get(name)
    if isinstance(value, list):
        return " ".join(item for item in value if isinstance(item, str))
    return value.strip() if isinstance(value, str) else ""


@dataclass(frozen=True)
class Reinterpreted:
    """The same bits as another type."""

    stored: Sliceable
    dtype: np.dtype

    @property
    def shape(self) -> Shape:
        return self.stored.shape

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        return self.stored[key].view(self.dtype)


def with_true_sign(variable: SourceVariable) -> SourceVariable:
    """Apply `_Unsigned` to the values, and to the attributes that hold values."""
    stored = variable.values.dtype
    kind = {("i", "true"): "u", ("u", "false"): "i"}.get((stored.kind, text(variable.attrs, "_Unsigned").lower()))
    if kind is None:
        return variable
    dtype = np.dtype(stored.str.replace(stored.kind, kind))
    attrs = {name: value for name, value in variable.attrs.items() if name != "_Unsigned"}
    for name in VALUE_ATTRS:
        if numbers(attrs, name).dtype.kind in "iu":
            attrs[name] = np.asarray(attrs[name]).astype(dtype.type)[()]
    fill = None if variable.default_fill is None else variable.default_fill.astype(dtype.type)
    return replace(variable, values=Reinterpreted(variable.values, dtype), attrs=attrs, default_fill=fill)


def missing_of(variable: SourceVariable) -> Missing:
    return declared_missing(variable.values.dtype, variable.attrs, variable.default_fill)


def unpacked_attrs(attrs: Attrs, stored: np.dtype) -> Attrs:
    """Return the attributes that describe a packed variable's values once they are unpacked."""
    if not (packing := packing_of(attrs)):
        return dict(attrs)
    limits = valid_limits(stored, attrs)
    ends = sorted(limit * float(packing.scale) + float(packing.offset) for limit in limits)
    kept = {name: attrs[name] for name in attrs if name not in ("scale_factor", "add_offset", *VALUE_ATTRS)}
    # Readers unpack with rounding, so a limit gets half a step of room.
    room = abs(float(packing.scale)) / 2 if stored.kind != "f" else 0.0
    valid = {"valid_min": ends[0] - room, "valid_max": ends[1] + room}
    return kept | {name: limit for name, limit in valid.items() if math.isfinite(limit)}
