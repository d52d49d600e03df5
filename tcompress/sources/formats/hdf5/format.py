"""HDF5 and netCDF-4 as source formats. h5py is slow to import, so each method imports what it needs."""

from collections.abc import Collection, Mapping
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from pathlib import Path

from tcompress.container.format.loss import Loss
from tcompress.sources.formats.export import ExportContents
from tcompress.sources.formats.hdf5.disk import is_hdf5
from tcompress.sources.formats.interface import Format
from tcompress.sources.formats.netcdf.export import new_netcdf
from tcompress.sources.layout import Layout
from tcompress.sources.marks import Mark
from tcompress.sources.model import Slot, Source


class Hdf5(Format):
    names: tuple[str, ...] = ("HDF5",)
    family = "hdf5"
    suffixes: tuple[str, ...] = (".h5", ".hdf5", ".hdf", ".he5")
    dialect_suffixes: tuple[str, ...] = (
        *(".vtkhdf", ".athdf", ".phdf", ".h5part", ".h5md", ".h5ad"),
        *(".h5m", ".nxs", ".cgns", ".med", ".mat", ".jld2"),
    )
    has_filters = True

    def recognises(self, path: Path, head: bytes) -> bool:
        return is_hdf5(path)

    def open(self, path: Path, layout: Layout | None) -> Source:
        """Only a look at all of its datasets tells whether a file is netCDF-4. The source's `format` says so."""
        from tcompress.sources.formats.hdf5.read.scan import open_hdf5

        return open_hdf5(path)

    def losses(self, source: Source) -> dict[str, Loss | None]:
        from tcompress.sources.formats.hdf5.read.losses import filtered_losses

        is_chunked = any(each.grain for each in source.variables.values())
        return filtered_losses(source, self.is_netcdf) if is_chunked else super().losses(source)

    def through_library(self, source: Source, layout: Layout | None) -> Source:
        from tcompress.sources.formats.hdf5.check.ordinary import through_h5py

        return through_h5py(source, self.is_netcdf)

    def lost_part(self, original: Source, skeleton: Path) -> str:
        from tcompress.sources.formats.hdf5.check.comparison import skeleton_difference

        return skeleton_difference(original, skeleton, self.is_netcdf)

    def slots(
        self, path: Path, layout: Layout | None, names: Collection[str], pool: Executor
    ) -> AbstractContextManager[dict[str, Slot]]:
        from tcompress.sources.formats.hdf5.write.slots import hdf5_slots

        return hdf5_slots(path, self.is_netcdf, names, pool)

    def mark_filled(self, path: Path, marks: Mapping[str, Mark]) -> None:
        from tcompress.sources.formats.hdf5.write.marks import mark_hdf5

        mark_hdf5(path, self.is_netcdf, marks)

    def export(self, path: Path, contents: ExportContents) -> AbstractContextManager[dict[str, Slot]]:
        from tcompress.sources.formats.hdf5.write.export import new_hdf5

        return new_hdf5(path, contents)


class Netcdf4(Hdf5):
    """Read and restored as the HDF5 file that it is. New files are defined by the netCDF library."""

    names = ("NETCDF4", "NETCDF4_CLASSIC")
    family = "netcdf"
    also_readable_as = ("hdf5",)
    suffixes = (".nc", ".nc4", ".cdf", ".netcdf")
    dialect_suffixes = (".exo", ".ex2", ".e")
    is_netcdf = True

    def export(self, path: Path, contents: ExportContents) -> AbstractContextManager[dict[str, Slot]]:
        return new_netcdf(path, contents)
