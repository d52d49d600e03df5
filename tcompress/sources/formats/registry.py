"""The source formats, and opening a file by its content, whatever its suffix."""

from dataclasses import replace
from pathlib import Path

from tcompress.container.format.frames import MAGIC
from tcompress.errors import InputError
from tcompress.sources.conventions import with_true_sign
from tcompress.sources.formats.classic.format import Classic
from tcompress.sources.formats.hdf5.format import Hdf5, Netcdf4
from tcompress.sources.formats.interface import Format, UnknownFormat
from tcompress.sources.formats.npy import Npy
from tcompress.sources.formats.raw import Raw
from tcompress.sources.formats.zarr.store import is_store
from tcompress.sources.layout import Layout
from tcompress.sources.model import Source

RAW = Raw()
# The first to recognise a file opens it. HDF5's signature may lie deep in a file, so it is looked for last.
FORMATS: tuple[Format, ...] = (Classic(), Npy(), RAW, Netcdf4(), Hdf5())
OTHER_FORMATS = {
    MAGIC: "a .tcz file, and so compressed already",
    b"\x1f\x8b\x08": "compressed with gzip; unpack it first",
    b"BZh": "compressed with bzip2; unpack it first",
    b"\xfd7zXZ": "compressed with xz; unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it first",
    b"PK\x03\x04": "a zip archive (as .npz is); unpack it first",
    b"GRIB": "GRIB; convert it to netCDF first",
    b"\x0e\x03\x13\x01": "HDF4; convert it to HDF5 first",
    b"MATLAB 5.0": "an older MATLAB file; save it with -v7.3",
}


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
    return is_store(path) if path.is_dir() else path.is_file() and recognise(path, head_of(path)) is not None


def open_source(path: Path, layout: Layout | None = None) -> Source:
    """Describe a file of any registered format, or a raw one of the given layout."""
    head = head_of(path)
    if format := recognise(path, head):
        source = format.open(path, None)
        if layout is not None:
            raise InputError(f"{path} is {source.format}, which tells its own shapes, and not raw binary")
        return replace(source, variables={name: with_true_sign(each) for name, each in source.variables.items()})
    if layout is not None:
        return RAW.open(path, layout)
    unknown = "not netCDF, HDF5 or .npy; for raw binary, give --shape and --dtype" if head else "empty"
    known = (what for magic, what in OTHER_FORMATS.items() if head.startswith(magic))
    raise InputError(f"{path} is {next(known, unknown)}")


def open_ordinary(path: Path, layout: Layout | None = None) -> Source:
    """Like `open_source`, but the values are read by the format's usual library, as `verify` needs."""
    source = open_source(path, layout)
    return format_named(source.format).through_library(source, layout)
