"""The errors that the variables of an HDF5 file have already."""

import h5py

from tcompress.container.format.loss import Loss
from tcompress.filters import sealed
from tcompress.sources.formats.hdf5.members import holders
from tcompress.sources.formats.hdf5.objects import datasets
from tcompress.sources.formats.hdf5.storage import hdf5_errors
from tcompress.sources.model import Source


def filtered_losses(source: Source, is_netcdf: bool) -> dict[str, Loss | None]:
    """A dataset's filter tells of an error even where the dataset has no mark."""
    with hdf5_errors(f"cannot read {source.path}"), h5py.File(source.path, "r") as file:
        found = holders(datasets(file, is_netcdf))
        return {name: sealed.loss_of(found[name][0], each.attrs) for name, each in source.variables.items()}
