"""The other files that an HDF5 file needs."""

import os
from pathlib import Path

import h5py

from tcompress.sources.formats.hdf5.objects import objects
from tcompress.sources.formats.hdf5.read.scan import other_files
from tcompress.sources.formats.hdf5.storage import hdf5_errors


def referenced_files(path: Path) -> set[str]:
    """Return the names in its external links, virtual datasets and external storage, as they are written there."""
    names: set[str] = set()
    with hdf5_errors(f"cannot read {path}"), h5py.File(path, "r") as file:
        for _, item in objects(file):
            if isinstance(item, h5py.Dataset):
                names.update(other_files(item))
                continue
            links = item.id.links
            external = (link for link in item.id if links.get_info(link).type == h5py.h5l.TYPE_EXTERNAL)
            names.update(os.fsdecode(links.get_val(link)[0]) for link in external)
    return names
