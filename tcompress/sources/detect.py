"""Opening a file by its content, whatever its suffix."""

from collections.abc import Collection, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import cast

from tcompress.container.format.frames import MAGIC
from tcompress.errors import InputError
from tcompress.sources import bare, classic
from tcompress.sources.conventions import with_true_sign
from tcompress.sources.hdf5.disk import is_hdf5
from tcompress.sources.model import Slot, Source

HDF5_FORMATS = ("HDF5", "NETCDF4", "NETCDF4_CLASSIC")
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


def require_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} is not a regular file" if path.exists() else f"there is no file {path}")


def open_source(path: Path, layout: bare.RawLayout | None = None) -> Source:
    """Describe a netCDF, HDF5 or .npy file, or a raw one of the given layout."""
    require_file(path)
    with path.open("rb") as file:
        head = file.read(16)
    if head[:4] in classic.FORMATS:
        source = classic.open_classic(path)
    elif head.startswith(bare.NPY_MAGIC):
        source = bare.open_npy(path)
    elif is_hdf5(path):
        from tcompress.sources.hdf5.scan import open_hdf5

        source = open_hdf5(path)
    elif layout is not None:
        return bare.open_raw(path, layout)
    else:
        unknown = "not netCDF, HDF5 or .npy; for raw binary, give --shape and --dtype" if head else "empty"
        known = (what for magic, what in OTHER_FORMATS.items() if head.startswith(magic))
        raise InputError(f"{path} is {next(known, unknown)}")
    if layout is not None:
        raise InputError(f"{path} is {source.format}, which tells its own shapes, and not raw binary")
    return replace(source, variables={name: with_true_sign(each) for name, each in source.variables.items()})


@contextmanager
def open_slots(
    path: Path, format: str, layout: bare.RawLayout | None, names: Collection[str], pool: Executor
) -> Iterator[dict[str, Slot]]:
    """Open a restored skeleton for the values of the named variables to be written."""
    if format in HDF5_FORMATS:
        from tcompress.sources.hdf5.slots import hdf5_slots

        with hdf5_slots(path, format != "HDF5", names, pool) as slots:
            yield slots
        return
    if layout is not None:
        source = bare.open_raw(path, layout)
    else:
        source = bare.open_npy(path) if format == "NPY" else classic.open_classic(path)
    yield {name: cast(Slot, variable.values) for name, variable in source.variables.items()}
