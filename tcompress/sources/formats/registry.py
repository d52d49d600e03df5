"""The source formats, and opening a file by its content, whatever its suffix."""

import math
from dataclasses import replace
from pathlib import Path

from tcompress.errors import InputError
from tcompress.sources.conventions import with_true_sign
from tcompress.sources.formats.classic.format import Classic
from tcompress.sources.formats.fortran import FORTRAN_FORMATS
from tcompress.sources.formats.hdf5.format import Hdf5, Netcdf4
from tcompress.sources.formats.interface import Format, UnknownFormat
from tcompress.sources.formats.npy import Npy
from tcompress.sources.formats.others import what_else
from tcompress.sources.formats.raw import Raw
from tcompress.sources.formats.xarray.format import ThroughXarray
from tcompress.sources.formats.zarr.format import Zarr
from tcompress.sources.formats.zarr.store import is_store
from tcompress.sources.layout import Engine, Layout, RawLayout
from tcompress.sources.model import Source

RAW, ZARR, THROUGH_XARRAY = Raw(), Zarr(), ThroughXarray()
# The first to recognise a file opens it. HDF5's signature may lie deep in a file, so it is looked for last.
FORMATS: tuple[Format, ...] = (Classic(), Npy(), RAW, *FORTRAN_FORMATS, THROUGH_XARRAY, ZARR, Netcdf4(), Hdf5())


def format_named(name: str) -> Format:
    """Return the format that has this among its `names`."""
    return next((each for each in FORMATS if name in each.names), None) or UnknownFormat(name)


def require_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} is not a regular file" if path.exists() else f"there is no file {path}")


def head_of(path: Path) -> bytes:
    require_file(path)
    with path.open("rb") as file:
        return file.read(16)


def recognise(path: Path, head: bytes) -> Format | None:
    return next((each for each in FORMATS if each.recognises(path, head)), None)


def is_source(path: Path) -> bool:
    """Tell whether a file, or a folder as a whole, is of a format that is read with no options."""
    return is_store(path) or (path.is_file() and recognise(path, head_of(path)) is not None)


def open_source(path: Path, layout: Layout | None = None) -> Source:
    """Describe a file of any registered format, a raw one of the given layout, or what an engine reads."""
    if isinstance(layout, Engine) and path.exists():
        return THROUGH_XARRAY.open(path, layout)
    head = b"" if path.is_dir() else head_of(path)
    if format := ZARR if is_store(path) else None if path.is_dir() else recognise(path, head):
        source = format.open(path, None)
        if layout is not None:
            raise InputError(f"{path} is {source.format}, which tells its own shapes, and not raw binary")
        return replace(source, variables={name: with_true_sign(each) for name, each in source.variables.items()})
    if isinstance(layout, RawLayout) and path.is_file():
        return raw_format(path, layout).open(path, layout)
    raise InputError(f"{path} is {what_else(path, head)}")


def raw_format(path: Path, layout: RawLayout) -> Format:
    """Look for Fortran's record markers in a file that holds more than its header and the array."""
    if path.stat().st_size <= layout.offset + math.prod(layout.shape) * layout.dtype.itemsize:
        return RAW
    # Some lengths read alike in both byte orders, so that of the values is tried first.
    ordered = sorted(FORTRAN_FORMATS, key=lambda each: each.markers.is_big_endian != (layout.dtype.str[0] == ">"))
    return next((each for each in ordered if each.markers.records(path, layout.offset)), RAW)


def open_ordinary(path: Path, layout: Layout | None = None) -> Source:
    """Like `open_source`, but the values are read by the format's usual library, as `verify` needs."""
    source = open_source(path, layout)
    return format_named(source.format).through_library(source, layout)
