"""A classic file as the netCDF library reads it, which `verify` compares with."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Shape
from tcompress.errors import InputError
from tcompress.sources.conventions import netcdf_default_fill, with_true_sign
from tcompress.sources.formats.netcdf.library import open_netcdf
from tcompress.sources.model import Attrs, Source, SourceVariable, plain_text

UNCOUNTED = 2**32 - 1  # the number of records in a file that was written as a stream
NO_LIBRARY = "netCDF4 cannot open the original, as a name in it is not UTF-8, so tcompress's own reader was used"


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
