"""What to do with a file of a format that tcompress knows, but does not read itself."""

from pathlib import Path

from tcompress.container.format.frames import MAGIC


def _by_engine(what: str, engine: str, package: str) -> str:
    return f"{what}; pip install {package}, and give --engine {engine} (it then decodes to netCDF)"


_ADIOS = _by_engine("ADIOS2's BP", "adios2_engine", "xarray-adios2")
_TIFF = _by_engine("TIFF", "rasterio", "rioxarray")
_BY_SIGNATURE = {
    MAGIC: "a .tcz file, and so compressed already",
    b"\x1f\x8b\x08": "compressed with gzip; unpack it first",
    b"BZh": "compressed with bzip2; unpack it first",
    b"\xfd7zXZ": "compressed with xz; unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it first",
    b"PK\x03\x04": "a zip archive (as .npz is); unpack it first",
    b"GRIB": _by_engine("GRIB", "cfgrib", "cfgrib"),
    b"ADIOS-BP": f"one part of {_ADIOS}, with the whole .bp folder as the source",
    b"\x0e\x03\x13\x01": "HDF4; convert it to HDF5 first, with h4toh5",
    b"MATLAB 5.0": "an older MATLAB file; save it with -v7.3",
    b"II*\0": _TIFF,
    b"MM\0*": _TIFF,
    b"SIMPLE  =": "FITS; save its array as .npy, or give --offset, --shape and a big-endian --dtype",
    b"# vtk DataFile": "legacy VTK; save it as .vtkhdf",
}


def what_else(path: Path, head: bytes) -> str:
    """Say what a file or a folder is that no format has recognised, and what to do with it."""
    if path.suffix.lower() in (".bp", ".bp4", ".bp5") or (path / "md.idx").is_file():
        return _ADIOS
    if path.is_dir():
        return "a folder, but not a zarr store: it has no valid zarr.json, .zgroup or .zarray"
    unknown = "not netCDF, HDF5 or .npy; for raw binary, give --shape and --dtype, and for another format --engine"
    return next((what for start, what in _BY_SIGNATURE.items() if head.startswith(start)), unknown if head else "empty")
