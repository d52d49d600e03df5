"""Comparing an HDF5 file with its original, in all but the values of its variables."""

from collections.abc import Collection
from pathlib import Path

import h5py

from tcompress.filters.sealed import ATTRIBUTE
from tcompress.sources.conventions import text
from tcompress.sources.hdf5.inventory import Inventory
from tcompress.sources.hdf5.objects import datasets
from tcompress.sources.hdf5.storage import hdf5_errors
from tcompress.sources.model import Source


def skeleton_difference(original: Source, restored: Path) -> str:
    """Name an object that a restored skeleton does not hold as the original does, if there is one."""
    holes = [name for name, each in original.variables.items() if not each.pinned]
    with hdf5_errors(f"cannot read {original.path}"), h5py.File(original.path) as before, h5py.File(restored) as after:
        first, second = (
            Inventory(file, with_places=True, apart=ids(file, original, holes), is_lenient=True)
            for file in (before, after)
        )
        return first.difference(second)


def is_from_encode(filtered: Source) -> bool:
    """Tell whether `encode` wrote a filtered file, by a key that only it adds to a field's note."""
    return any('"deflate":' in text(each.attrs, ATTRIBUTE) for each in filtered.variables.values())


def filtered_difference(original: Source, filtered: Source, fields: Collection[str]) -> str:
    """Name an object that a filtered copy does not hold as the original does, if there is one."""
    context = f"cannot compare {filtered.path} with {original.path}"
    with hdf5_errors(context), h5py.File(original.path) as before, h5py.File(filtered.path) as after:
        first, second = (
            Inventory(
                file,
                emptied=ids(file, source, fields),
                omit=ATTRIBUTE.encode(),
                apart=ids(file, source, original.variables),
            )
            for file, source in ((before, original), (after, filtered))
        )
        return first.difference(second)


def ids(file: h5py.File, source: Source, names: Collection[str]) -> set[h5py.h5d.DatasetID]:
    found = datasets(file, source.format != "HDF5")
    return {found[name].id for name in names if name in found}
