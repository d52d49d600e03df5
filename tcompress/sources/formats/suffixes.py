"""Which format an output's name asks for."""

from collections.abc import Sequence
from pathlib import Path

from tcompress.errors import InputError
from tcompress.sources.formats.interface import Format
from tcompress.sources.formats.registry import FORMATS

# The formats in which a new file can be written, by family. Messages list those that hold most first.
EXPORTS = {each.family: each for each in sorted(FORMATS, key=lambda each: each.is_single_array) if each.suffixes}
GENERIC_SUFFIXES = (".bin", ".dat")  # raw by default, though any format goes by them
_OTHER_FORMATS = """
    csv tsv txt json xml yaml yml html xls xlsx parquet arrow feather pkl pickle npz pt safetensors rds rdata sav
    bp bp4 bp5 h4 hdf4 he2 he4 grib grib1 grib2 grb grb1 grb2 bufr fits nii nrrd mha mhd segy sgy
    vtk vti vtu vtp vtr vts vtm pvd pvti pvtu pvtp pvtr pvts xdmf xmf silo plt szplt vdb stl ply obj
    tif tiff png jpg jpeg gif pdf svg mp4 zip tar gz tgz bz2 xz zst lz4 7z sz sz3 zfp
"""
# No new file is written in these formats, so such a name would mislead.
FOREIGN_SUFFIXES = {f".{name}" for name in _OTHER_FORMATS.split()}.union(*(each.dialect_suffixes for each in FORMATS))


def format_of_suffix(path: Path) -> Format | None:
    return next((each for each in FORMATS if path.suffix.lower() in each.suffixes), None)


def filtered_family(target: Path, sources: Sequence[Path]) -> str | None:
    """Tell which family of filtered file an encoder's output is to be, or None if it is to be a .tcz file."""
    suffix, format = target.suffix.lower(), format_of_suffix(target)
    if [source.suffix.lower() for source in sources] == [suffix]:
        format = next((each for each in FORMATS if suffix in each.dialect_suffixes), format)
    if format and format.has_filters:
        return format.family
    if (format and suffix not in GENERIC_SUFFIXES) or suffix in FOREIGN_SUFFIXES:
        raise InputError(f"{target} would not be a {target.suffix} file; use the suffix .tcz, .nc or .h5")
    return None
