"""A source whose values are read by the format's own library: h5py, netCDF4 or NumPy.

`verify` compares with these, so that a fault in the encoder's way of reading a file cannot hide itself.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.errors import InputError
from tcompress.sources.bare import RawLayout
from tcompress.sources.conventions import netcdf_default_fill, with_true_sign
from tcompress.sources.detect import HDF5_FORMATS, open_source
from tcompress.sources.model import Attrs, Source, SourceVariable, plain_text
from tcompress.sources.netcdf_library import open_netcdf

MAPPED_BYTES = 1 << 24
UNCOUNTED = 2**32 - 1  # the number of records in a file that was written as a stream
NO_LIBRARY = "netCDF4 cannot open the original, as a name in it is not UTF-8, so tcompress's own reader was used"


def open_ordinary(path: Path, layout: RawLayout | None = None) -> Source:
    source = open_source(path, layout)
    if source.format in HDF5_FORMATS:
        from tcompress.sources.hdf5.ordinary import through_h5py

        return through_h5py(source)
    if source.format in ("NPY", "RAW"):
        variables = {name: replace(each, values=Mapped.of(path, layout)) for name, each in source.variables.items()}
        return replace(source, variables=variables)
    try:
        return through_netcdf4(source)
    except UnicodeDecodeError:
        return replace(source, notes=[*source.notes, NO_LIBRARY])


@dataclass(frozen=True)
class Mapped:
    """A .npy or raw file. It is mapped anew for each box, as the pages that a map has read count as memory."""

    map: Callable[[], Array]
    shape: Shape
    dtype: np.dtype
    is_fortran: bool

    @classmethod
    def of(cls, path: Path, raw: RawLayout | None) -> "Mapped":
        def mapped() -> Array:
            if raw is None:
                return np.load(path, mmap_mode="r")
            if 0 in raw.shape:  # An empty file cannot be mapped.
                return np.empty(raw.shape, raw.dtype)
            return np.memmap(path, raw.dtype, "r", shape=raw.shape, order="F" if raw.fortran else "C")

        values = mapped()
        return cls(mapped, values.shape, values.dtype, not values.flags.c_contiguous)

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        box = Box.of(key)
        values = np.empty(box.shape, self.dtype, "F" if self.is_fortran else "C")
        self._copy(box, values)
        return values

    def _copy(self, box: Box, values: Array) -> None:
        """Copy in halves while a box is spread over much of the file, since the system maps the pages around it."""
        mapped = self.map()[box.key]
        spans = [(length - 1) * stride for length, stride in zip(mapped.shape, mapped.strides)]
        if sum(spans) <= MAPPED_BYTES:
            values[...] = mapped
            return
        axis = spans.index(max(spans))
        start, half, stop = box.start[axis], values.shape[axis] // 2, box.stop[axis]
        halves = box.along(axis, start, start + half), box.along(axis, start + half, stop)
        for own, part in zip(halves, np.split(values, [half], axis)):
            self._copy(own, part)


class ClassicFile:
    """A classic file that netCDF4 opens on demand, so that thousands need not be open at once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: Any = None

    @property
    def file(self) -> Any:
        if self._file is None:
            try:
                self._file = open_netcdf(self.path)
            except OSError as error:
                raise InputError(f"the netCDF library cannot read {self.path}: {error.strerror}") from error
            self._file.set_auto_maskandscale(False)
            self._file.set_auto_chartostring(False)
        return self._file

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file = None


@dataclass(frozen=True)
class ClassicArray:
    handle: ClassicFile
    name: str
    shape: Shape
    dtype: np.dtype

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        return np.asarray(self.handle.file.variables[self.name][key or ...], self.dtype)


def through_netcdf4(source: Source) -> Source:
    """Describe a classic file afresh: its variables, dimensions and attributes too."""
    handle, variables = ClassicFile(source.path), {}
    try:
        for name, each in handle.file.variables.items():
            shape, dtype = each.shape, each.dtype.newbyteorder(">")
            if shape[:1] == (UNCOUNTED,) and name in source.variables:
                shape = source.variables[name].values.shape[:1] + shape[1:]
            values, fill = ClassicArray(handle, name, shape, dtype), netcdf_default_fill(dtype)
            variables[name] = with_true_sign(
                SourceVariable(name, values, each.dimensions, attrs_of(each), default_fill=fill)
            )
        dims = handle.file.dimensions
        lengths = {name: 0 if dim.isunlimited() else len(dim) for name, dim in dims.items()}
        unlimited = tuple(name for name, dim in dims.items() if dim.isunlimited())
        described = replace(source, variables=variables, dimensions=lengths, unlimited=unlimited)
        return replace(described, groups={"": attrs_of(handle.file)}, release=handle.close)
    finally:
        handle.close()


def attrs_of(item: Any) -> Attrs:
    values = {name: item.getncattr(name, encoding="latin-1") for name in item.ncattrs()}
    return {name: plain_text(v.encode("latin-1")) if isinstance(v, str) else v for name, v in values.items()}
