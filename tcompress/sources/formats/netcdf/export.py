"""Writing variables to a new netCDF-4 file."""

import math
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tcompress.base.boxes import Shape
from tcompress.errors import InputError
from tcompress.sources.formats.export import ExportContents, LibrarySlot, attr_value, chunks_for, time_attrs
from tcompress.sources.formats.netcdf.library import create_netcdf
from tcompress.sources.formats.padding import LeftOut, is_padding
from tcompress.sources.model import Attrs, Slot, SourceVariable, unnamed_dim
from tcompress.spec.attributes import declared_missing, numbers

# The nearest types that hold every value exactly.
STAND_INS = {"b1": "i1", "f2": "f4"}


@contextmanager
def new_netcdf(path: Path, contents: ExportContents) -> Iterator[dict[str, Slot]]:
    with NetcdfBuilder.of(path, contents) as builder:
        yield {
            name: LeftOut.of(each) if is_padding(each) else builder.add(each)
            for name, each in contents.variables.items()
        }


class NetcdfBuilder:
    """Defines the groups, dimensions and variables of an open file."""

    def __init__(self, file: Any, unlimited: tuple[str, ...]) -> None:
        self.file, self.unlimited = file, unlimited
        # By group and name. An unlimited dimension cannot tell its length until it is written.
        self.lengths: dict[tuple[str, str], int] = {}

    @classmethod
    @contextmanager
    def of(cls, path: Path, contents: ExportContents) -> Iterator["NetcdfBuilder"]:
        try:
            with create_netcdf(path) as file:
                builder = cls(file, contents.unlimited)
                for name, length in contents.dimensions.items():
                    builder.dimension("", name, length)
                for name, attrs in contents.groups.items():
                    set_attrs(builder.group(name), attrs)
                yield builder
        except (RuntimeError, AttributeError) as error:
            raise InputError(f"cannot write {path.name} as netCDF: {error}") from error

    def group(self, name: str) -> Any:
        try:
            return self.file.createGroup(name) if name else self.file
        except RuntimeError as error:
            raise InputError(f"netCDF cannot have a group named {name}: {error}") from error

    def add(self, variable: SourceVariable, chunks: Shape | None = None) -> LibrarySlot:
        folder, name = posixpath.split(variable.name.strip("/"))
        shape, dtype = variable.values.shape, variable.values.dtype
        names = variable.dims or [unnamed_dim(axis, length) for axis, length in enumerate(shape)]
        dims = [self.dimension(folder, dim, length) for dim, length in zip(names, shape)]
        chunks = chunks or chunks_for(variable, any(dim.isunlimited() for dim in dims))
        is_text = dtype.kind == "U" or (dtype.kind == "S" and dtype.itemsize > 1)
        code = "i8" if dtype.kind in "Mm" else dtype.str[1:]
        stored = np.dtype(object if is_text else STAND_INS.get(code, code))
        fill, attrs = split_fill(variable.attrs | time_attrs(dtype), stored)
        level = variable.deflate if chunks and not is_text else 0
        target = self.group(folder).createVariable(
            name,
            str if is_text else stored,
            dims,
            compression="zlib" if level else None,
            complevel=level,
            chunksizes=chunks,
            fill_value=fill,
        )
        target.set_auto_maskandscale(False)
        target.set_auto_chartostring(False)
        if chunks:
            # Chunks are written whole, and the caches of many variables would add up.
            target.set_var_chunk_cache(size=math.prod(chunks))
        set_attrs(target, attrs)
        return LibrarySlot(target, shape, dtype, chunks, stored)

    def dimension(self, folder: str, name: str, length: int) -> Any:
        """Find or make a dimension. A name that another length has taken gets this length added."""
        owner = folder
        while owner and (owner, name) not in self.lengths:
            owner = posixpath.dirname(owner)
        if self.lengths.get((owner, name)) == length:
            return self.group(owner).dimensions[name]
        if (folder, name) in self.lengths:
            return self.dimension(folder, f"{name}_{length}", length)
        self.lengths[folder, name] = length
        return self.group(folder).createDimension(name, None if name in self.unlimited else length)


def split_fill(attrs: Attrs, dtype: np.dtype) -> tuple[Any, Attrs]:
    """Take `_FillValue` out of some attributes. netCDF allows one value, and would cast any to the type."""
    others = {name: value for name, value in attrs.items() if name != "_FillValue"}
    if dtype.kind not in "iuf":
        fill = attrs.get("_FillValue")
        return None if isinstance(fill, str) and not fill else fill, others
    given = numbers(attrs, "_FillValue")
    fills = given if dtype.kind == "f" else declared_missing(dtype, {"_FillValue": given}).values
    if len(fills) > 1:
        others["missing_value"] = np.append(numbers(attrs, "missing_value"), fills).astype(dtype)
    return next(iter(fills), None), others


def set_attrs(target: Any, attrs: Attrs) -> None:
    for name, value in attrs.items():
        value = attr_value(value)
        if isinstance(value, np.ndarray) and value.dtype.kind == "c":
            value = np.stack([value.real, value.imag], axis=-1)
        if isinstance(value, np.ndarray):
            value = value.astype(STAND_INS.get(value.dtype.str[1:], value.dtype)).ravel()
        try:
            target.setncattr(name, value)
        except AttributeError:  # netCDF keeps the name for itself, or forbids a character in it.
            target.setncattr(re.sub(r"[^\w.@+-]|^\W", "_", name) + "_", value)
