"""Comparing an HDF5 file with its original, in all but the values of its variables."""

from collections.abc import Collection, Mapping
from pathlib import Path

import h5py

from tcompress.filters.sealed import ATTRIBUTE
from tcompress.sources.conventions import text
from tcompress.sources.formats.hdf5.check.inventory import Inventory
from tcompress.sources.formats.hdf5.members import holders
from tcompress.sources.formats.hdf5.objects import datasets
from tcompress.sources.formats.hdf5.storage import hdf5_errors
from tcompress.sources.model import Source


def skeleton_difference(original: Source, restored: Path, is_netcdf: bool) -> str:
    """Name an object that a restored skeleton does not hold as the original does, if there is one."""
    holes = [name for name, each in original.variables.items() if not each.pinned]
    with hdf5_errors(f"cannot read {original.path}"), h5py.File(original.path) as before, h5py.File(restored) as after:
        first, second = (
            Inventory(file, with_places=True, apart=ids(file, is_netcdf, holes), is_lenient=True)
            for file in (before, after)
        )
        return first.difference(second)


def is_from_encode(filtered: Source) -> bool:
    """Tell whether `encode` wrote a filtered file, by a key that only it adds to a field's note."""
    return any('"deflate":' in text(each.attrs, ATTRIBUTE) for each in filtered.variables.values())


def filtered_difference(
    original: Source, filtered: Source, fields: Mapping[str, Collection[str]], is_netcdf: bool
) -> str:
    """Name an object that a filtered copy does not hold as the original does, if there is one.

    `fields` names each filtered variable, with the attributes that it has rightly lost.
    """

    def inventory(file: h5py.File) -> Inventory:
        found = datasets(file, is_netcdf)
        omitted = {found[name].id: {ATTRIBUTE, *lost} for name, lost in fields.items() if name in found}
        return Inventory(file, emptied=omitted, apart=ids(file, is_netcdf, original.variables))

    context = f"cannot compare {filtered.path} with {original.path}"
    with hdf5_errors(context), h5py.File(original.path) as before, h5py.File(filtered.path) as after:
        return inventory(before).difference(inventory(after))


def ids(file: h5py.File, is_netcdf: bool, names: Collection[str]) -> set[h5py.h5d.DatasetID]:
    found = holders(datasets(file, is_netcdf))
    return {found[name][0].id for name in names if name in found}
