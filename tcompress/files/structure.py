"""Comparing with the original all that is not a variable's values, as the format's own library reads it."""

import filecmp
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tcompress.container.read.file import StoredFile
from tcompress.errors import InputError
from tcompress.files.inputs import Inputs
from tcompress.filters.sealed import ATTRIBUTE
from tcompress.sources.classic import FORMATS
from tcompress.sources.detect import HDF5_FORMATS
from tcompress.sources.export import attr_value
from tcompress.sources.export_netcdf import split_fill
from tcompress.sources.model import Attrs, Source, plain_text, unnamed_dim
from tcompress.sources.ordinary import NO_LIBRARY, open_ordinary
from tcompress.sources.skeleton import StoredSkeleton


def skeleton_differences(skeleton: StoredSkeleton, original: Source) -> Iterator[str]:
    """Check that the skeleton's bytes are the original's, and then that it lacks none that the library needs."""
    if not skeleton.matches(original):
        yield f"{original.path} differs from the file that was encoded, in its structure, attributes or other data"
        return
    with tempfile.TemporaryDirectory(prefix="tcompress-") as folder:
        restored = Path(folder, "skeleton")
        skeleton.restore(restored)
        try:
            lost = lost_part(original, restored)
        except InputError as error:
            lost = f"the structure ({error})"
    if lost:
        yield f"{lost} of {original.path} would not come back as it is"


def lost_part(original: Source, restored: Path) -> str:
    if original.format in HDF5_FORMATS:
        from tcompress.sources.hdf5.comparison import skeleton_difference

        return skeleton_difference(original, restored)
    if original.format in FORMATS.values() and NO_LIBRARY not in original.notes:
        return "the header" if any(header_differences(original, open_ordinary(restored))) else ""
    return "the array" if original.carried and not filecmp.cmp(original.path, restored, shallow=False) else ""


def filtered_differences(file: Any, inputs: Inputs) -> Iterator[str]:
    """Compare a filtered file: object by object if it is a copy of its original, and else by what netCDF shows."""
    from tcompress.sources.hdf5.comparison import filtered_difference, is_from_encode

    original, filtered = inputs.whole, file.source
    if inputs.concat is None and original.format == filtered.format and is_from_encode(filtered):
        fields = [name for name, each in file.items() if each.is_filtered and name in original.variables]
        if name := filtered_difference(original, filtered, fields):
            yield f"{name} differs from the original's, in its structure, attributes or other data"
        return
    yield from (f"{name} is only in the original" for name in original.carried if name not in filtered.carried)
    yield from (f"{name} is not in the original" for name in filtered.carried if name not in original.carried)
    yield from header_differences(original, filtered, file)


def header_differences(original: Source, other: Source, variables: StoredFile | None = None) -> Iterator[str]:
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
        if (after := (variables or other.variables).get(name)) is None:
            continue
        shape = before.values.shape
        dims = before.dims or [unnamed_dim(axis, length) for axis, length in enumerate(shape)]
        # A dimension whose name is taken by one of another length has its own length added.
        if any(new not in (old, f"{old}_{n}") for old, new, n in zip(dims, after.dims or (), shape)):
            yield f"{name} has the dimensions {after.dims}, but the original has {tuple(dims)}"
        attrs, found = before.attrs, dict(after.attrs)
        if variables is not None:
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
