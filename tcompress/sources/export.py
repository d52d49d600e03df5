"""Writing variables to a new file, where there is no skeleton to restore, or only a part is wanted."""

import json
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.errors import InputError
from tcompress.sources.flat import FlatArray
from tcompress.sources.model import Attrs, Slot, SourceVariable, listing
from tcompress.sources.tiles import grow

SUFFIXES = {
    "netcdf": (".nc", ".nc4", ".cdf", ".netcdf"),
    "hdf5": (".h5", ".hdf5", ".hdf", ".he5"),
    "npy": (".npy",),
    "raw": (".raw", ".bin", ".dat", ".f32", ".f64"),
}
GENERIC_SUFFIXES = (".bin", ".dat")  # raw by default, though any format goes by them
# Formats that are a particular layout of HDF5 or netCDF. A file is one of them only if its source was.
DIALECT_SUFFIXES = {
    "hdf5": (
        ".vtkhdf",
        ".athdf",
        ".phdf",
        ".h5part",
        ".h5md",
        ".h5ad",
        ".h5m",
        ".nxs",
        ".cgns",
        ".med",
        ".mat",
        ".jld2",
    ),
    "netcdf": (".exo", ".ex2", ".e"),
}
_OTHER_FORMATS = """
    csv tsv txt json xml yaml yml html xls xlsx parquet arrow feather pkl pickle npz pt safetensors rds rdata sav
    zarr bp bp4 bp5 h4 hdf4 he2 he4 grib grib1 grib2 grb grb1 grb2 bufr fits nii nrrd mha mhd segy sgy
    vtk vti vtu vtp vtr vts vtm pvd pvti pvtu pvtp pvtr pvts xdmf xmf silo plt szplt vdb stl ply obj
    tif tiff png jpg jpeg gif pdf svg mp4 zip tar gz tgz bz2 xz zst lz4 7z sz sz3 zfp
"""
# No new file is written in these formats, so such a name would mislead.
FOREIGN_SUFFIXES = {f".{name}" for name in _OTHER_FORMATS.split()}.union(*DIALECT_SUFFIXES.values())
CHUNK_CELLS = 1 << 18
TIME_UNITS = {"D": "days", "h": "hours", "m": "minutes", "s": "seconds"}
TIME_UNITS |= {"ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


def family_of_suffix(path: Path) -> str | None:
    return next((family for family, suffixes in SUFFIXES.items() if path.suffix.lower() in suffixes), None)


def filtered_family(target: Path, sources: Sequence[Path]) -> str | None:
    """Tell which kind of filtered file the suffix of an encoder's output asks for; nothing stands for .tcz."""
    suffix, family = target.suffix.lower(), family_of_suffix(target)
    if [source.suffix.lower() for source in sources] == [suffix]:
        family = next((name for name, suffixes in DIALECT_SUFFIXES.items() if suffix in suffixes), family)
    if family in ("netcdf", "hdf5"):
        return family
    if family == "npy" or suffix in (".raw", ".f32", ".f64", *FOREIGN_SUFFIXES):
        raise InputError(f"{target} would not be a {target.suffix} file; use the suffix .tcz, .nc or .h5")
    return None


def family_of_format(format: str) -> str:
    return "netcdf" if format.startswith("NETCDF") else format.lower()


@dataclass(frozen=True)
class Contents:
    """What a new file is to hold."""

    variables: dict[str, SourceVariable]
    groups: dict[str, Attrs] = field(default_factory=dict)
    unlimited: tuple[str, ...] = ()
    dimensions: dict[str, int] = field(default_factory=dict)  # to define first, in this order


@dataclass(frozen=True)
class LibrarySlot:
    """A variable of h5py or netCDF4."""

    target: Any
    shape: Shape
    dtype: np.dtype
    grain: Shape | None
    stored: np.dtype  # object for text of any length

    def write(self, box: Box, values: Array) -> None:
        if self.stored.kind == "O" and values.dtype.kind == "S":
            values = np.asarray(np.strings.decode(values, errors="replace"))
        self.target[box.slices or ...] = values.astype(self.stored, copy=False)[()]


def time_attrs(dtype: np.dtype) -> Attrs:
    """Describe NumPy's times, which both libraries store as counts, in CF's terms."""
    if dtype.kind not in "Mm":
        return {}
    code, count = np.datetime_data(dtype)
    if code not in TIME_UNITS or count != 1:
        raise InputError(f"values of type {dtype} can be written only to .npy or raw files")
    return {"units": TIME_UNITS[code] + (" since 1970-01-01" if dtype.kind == "M" else "")}


def chunks_for(variable: SourceVariable, growable: bool = False) -> Shape | None:
    shape = variable.values.shape
    if not shape or not (growable or (variable.deflate and variable.size)):
        return None
    return grow((1,) * len(shape), shape, CHUNK_CELLS)


def attr_value(value: Any) -> Any:
    """Reduce an attribute to text, a list of texts or plain numbers."""
    if isinstance(value, str | bytes):
        return value
    if isinstance(value, list | tuple) and not all(np.isscalar(item) for item in value):
        return json.dumps(value, default=str)
    array = np.asarray(value)
    if array.dtype.kind in "US":
        return array.astype(str).ravel().tolist()
    return array if array.dtype.kind in "biufc" else json.dumps(value, default=str)


@contextmanager
def new_bare(path: Path, contents: Contents, family: str) -> Iterator[dict[str, Slot]]:
    if len(contents.variables) != 1:
        names = listing(list(contents.variables), 12)
        raise InputError(f"a {family} file holds one array; choose it with --var, from: {names}")
    ((name, variable),) = contents.variables.items()
    shape, dtype = variable.values.shape, variable.values.dtype
    with path.open("wb") as file:
        if family == "npy":
            header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
        slot = FlatArray.packed(path, file.tell(), shape, dtype)
        file.truncate(slot.end)
    yield {name: slot}


@contextmanager
def new_hdf5(path: Path, contents: Contents) -> Iterator[dict[str, Slot]]:
    import h5py

    from tcompress.sources.hdf5.storage import hdf5_errors

    with hdf5_errors(f"cannot write {path.name}"), h5py.File(path, "w", track_order=True) as file:
        slots: dict[str, Slot] = {}
        for name, attrs in contents.groups.items():
            file.require_group("/" + name).attrs.update({key: attr_value(v) for key, v in attrs.items()})
        for name, variable in contents.variables.items():
            shape, dtype, chunks = variable.values.shape, variable.values.dtype, chunks_for(variable)
            stored = h5py.string_dtype() if dtype.kind == "U" else "i8" if dtype.kind in "Mm" else dtype
            filters = {"chunks": chunks, "compression": variable.deflate, "shuffle": True} if chunks else {}
            dataset = file.create_dataset(name, shape, stored, track_order=True, **filters)
            dataset.attrs.update({key: attr_value(value) for key, value in variable.attrs.items()})
            dataset.attrs.update(time_attrs(dtype))
            slots[name] = LibrarySlot(dataset, shape, dtype, chunks, np.dtype(stored))
        for name, variable in contents.variables.items():
            for axis, (dim, length) in enumerate(zip(variable.dims or (), variable.values.shape)):
                file[name].dims[axis].label = dim
                scale = contents.variables.get(posixpath.join(posixpath.dirname(name), dim), variable)
                if scale is not variable and (scale.dims, scale.values.shape) == ((dim,), (length,)):
                    file[scale.name].make_scale(dim)
                    file[name].dims[axis].attach_scale(file[scale.name])
        yield slots
