"""Writing variables to a new HDF5 file."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from tcompress.sources.formats.export import ExportContents, LibrarySlot, attr_value, chunks_for, time_attrs
from tcompress.sources.formats.hdf5.storage import hdf5_errors
from tcompress.sources.formats.padding import LeftOut, is_padding
from tcompress.sources.model import Slot


@contextmanager
def new_hdf5(path: Path, contents: ExportContents) -> Iterator[dict[str, Slot]]:
    with hdf5_errors(f"cannot write {path.name}"), h5py.File(path, "w", track_order=True) as file:
        slots: dict[str, Slot] = {
            name: LeftOut.of(each) for name, each in contents.variables.items() if is_padding(each)
        }
        variables = {name: each for name, each in contents.variables.items() if name not in slots}
        for name, attrs in contents.groups.items():
            file.require_group("/" + name).attrs.update({key: attr_value(v) for key, v in attrs.items()})
        for name, variable in variables.items():
            shape, dtype, chunks = variable.values.shape, variable.values.dtype, chunks_for(variable)
            stored = h5py.string_dtype() if dtype.kind == "U" else "i8" if dtype.kind in "Mm" else dtype
            filters = {"chunks": chunks, "compression": variable.deflate, "shuffle": True} if chunks else {}
            dataset = file.create_dataset(name, shape, stored, track_order=True, **filters)
            dataset.attrs.update({key: attr_value(value) for key, value in variable.attrs.items()})
            dataset.attrs.update(time_attrs(dtype))
            slots[name] = LibrarySlot(dataset, shape, dtype, chunks, np.dtype(stored))
        for name, variable in variables.items():
            for axis, (dim, length) in enumerate(zip(variable.dims or (), variable.values.shape)):
                file[name].dims[axis].label = dim
                scale = contents.variables.get(posixpath.join(posixpath.dirname(name), dim), variable)
                if scale is not variable and (scale.dims, scale.values.shape) == ((dim,), (length,)):
                    file[scale.name].make_scale(dim)
                    file[name].dims[axis].attach_scale(file[scale.name])
        yield slots
