"""Comparing two files in what netCDF shows of them, apart from their values."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from tcompress.filters.sealed import ATTRIBUTE
from tcompress.sources.formats.export import attr_value
from tcompress.sources.formats.netcdf.export import split_fill
from tcompress.sources.model import Attrs, Source, plain_text, unnamed_dim


def header_differences(original: Source, other: Source, is_filtered: bool = False) -> Iterator[str]:
    """Compare groups, dimensions and attributes, allowing for what a newly defined netCDF file must change."""
    for name in [*original.groups, *other.groups]:
        if name not in other.groups or (name not in original.groups and other.groups[name]):
            yield f"only one of the files has the group {name}"
    for name, attrs in original.groups.items():
        yield from attr_differences(name or "the file", attrs, other.groups.get(name, attrs))
    used = {dim for each in original.variables.values() for dim in each.dims or ()}
    for name, length in original.dimensions.items():
        # The length of any other shows in the shapes of its variables.
        is_idle = name not in used and name not in original.unlimited
        if name not in other.dimensions or (is_idle and other.dimensions[name] != length):
            yield f"the dimension {name} differs from the original's"
    for name in original.dimensions.keys() & {*original.unlimited} - {*other.unlimited}:
        yield f"the dimension {name} is unlimited only in the original"
    for name, before in original.variables.items():
        if (after := other.variables.get(name)) is None:
            continue
        shape = before.values.shape
        dims = before.dims or [unnamed_dim(axis, length) for axis, length in enumerate(shape)]
        # A dimension whose name is taken by one of another length has its own length added.
        if any(new not in (old, f"{old}_{n}") for old, new, n in zip(dims, after.dims or (), shape)):
            yield f"{name} has the dimensions {after.dims}, but the original has {tuple(dims)}"
        attrs, found = before.attrs, dict(after.attrs)
        if is_filtered:
            fill, attrs = split_fill(attrs, before.values.dtype)
            if fill is None and "missing_value" not in attrs:
                fill = before.default_fill if "_FillValue" in found else None
            attrs = attrs | ({} if fill is None else {"_FillValue": np.asarray(fill, before.values.dtype)})
            # The filter's own note takes the place of any that another program had copied.
            attrs, found = ({key: each[key] for key in each if key != ATTRIBUTE} for each in (attrs, found))
        yield from attr_differences(name, attrs, found)


def attr_differences(owner: str, original: Attrs, other: Attrs) -> Iterator[str]:
    unmatched = dict(other)
    for name, value in original.items():
        # netCDF keeps some names for itself, and forbids some characters.
        stored = name if name in other else re.sub(r"[^\w.@+-]|^\W", "_", name) + "_"
        if stored not in unmatched or comparable(unmatched.pop(stored)) != comparable(value):
            yield f"the attribute {name} of {owner} differs from the original's"
    yield from (f"the attribute {name} of {owner} is not in the original" for name in unmatched)


def comparable(value: Any) -> Any:
    """Reduce an attribute to what it says. netCDF4 drops the zeros from text, and knows no complex attributes."""
    items = np.ravel(attr_value(value))
    if items.dtype.kind in "SU":
        return [as_plain(item).replace("\0", "") for item in items.tolist() if item]
    items = np.stack([items.real, items.imag], axis=-1).ravel() if items.dtype.kind == "c" else items
    return [item if item == item else "NaN" for item in items.tolist()]


def as_plain(text: str | bytes) -> str:
    return plain_text(text) if isinstance(text, bytes) else text
