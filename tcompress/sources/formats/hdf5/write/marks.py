"""Marking the lossy variables of an HDF5 or netCDF-4 file."""

from collections.abc import Mapping
from pathlib import Path

import h5py
import numpy as np

from tcompress.container.format.loss import ATTRIBUTE
from tcompress.sources.formats.hdf5.members import holders
from tcompress.sources.formats.hdf5.objects import datasets, plain_attrs
from tcompress.sources.formats.hdf5.storage import hdf5_errors
from tcompress.sources.formats.hdf5.write.rewrite import with_tail_of
from tcompress.sources.marks import Mark


def mark_hdf5(path: Path, is_netcdf: bool, marks: Mapping[str, Mark]) -> None:
    if not marks:
        return
    with hdf5_errors(f"cannot write {path.name}"), with_tail_of(path, path), h5py.File(path, "r+") as file:
        found = holders(datasets(file, is_netcdf))
        for name in filter(found.__contains__, marks):
            dataset, member = found[name]
            attrs, own = plain_attrs(dataset), member.mark if member else ATTRIBUTE
            for outdated in marks[name].broken_claims(attrs) + [own] * (own in attrs):
                del dataset.attrs[outdated]
            # The classic netCDF model allows text of fixed length only.
            dataset.attrs[own] = np.bytes_(marks[name].loss.mark(attrs if own == ATTRIBUTE else {}))
