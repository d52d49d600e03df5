"""An HDF5 source whose variables are read by indexing their datasets."""

from dataclasses import dataclass, replace
from typing import Any

import h5py
import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.sources.conventions import netcdf_fill
from tcompress.sources.formats.hdf5.check import indexing
from tcompress.sources.formats.hdf5.members import CompoundMember, holders
from tcompress.sources.formats.hdf5.objects import as_text, datasets, plain_attrs
from tcompress.sources.formats.hdf5.storage import Handle, hdf5_errors, record_dtype, record_fill, text_fill
from tcompress.sources.model import Source, SourceVariable


def through_h5py(source: Source, is_netcdf: bool) -> Source:
    handle = Handle(source.path)
    try:
        with hdf5_errors(f"cannot read {source.path}"):
            found = holders(datasets(handle.file, is_netcdf))
            variables = {name: indexed(each, handle, *found[name]) for name, each in source.variables.items()}
    finally:
        handle.close()
    return replace(source, variables=variables, release=handle.close)


def indexed(
    variable: SourceVariable, handle: Handle, dataset: h5py.Dataset, member: CompoundMember | None
) -> SourceVariable:
    shape, dtype = variable.values.shape, variable.values.dtype
    # netCDF-4 lets a dataset lag behind its variable along an unlimited axis.
    shape = tuple(max(n, own) if most is None else own for n, own, most in zip(shape, dataset.shape, dataset.maxshape))
    if member:
        fill = member.of(record_fill(dataset))
        own = IndexedMember(handle, h5py.h5i.get_name(dataset.id), shape + member.shape, dtype, member, fill)
        return replace(variable, values=own)
    if dtype.kind == "U":
        cells = np.full(shape, text_fill(dataset), object)
        for box, values in indexing.blocks(dataset):
            cells[box.slices or ...] = values
        return replace(variable, values=np.array([as_text(cell) for cell in cells.flat], str).reshape(shape))
    padding = netcdf_fill(dataset.dtype, plain_attrs(dataset)) if shape != dataset.shape else None
    return replace(variable, values=IndexedArray(handle, h5py.h5i.get_name(dataset.id), shape, dtype, padding))


@dataclass(frozen=True)
class IndexedArray:
    """A dataset's bits as `dtype`, padded to `shape`."""

    handle: Handle
    name: bytes
    shape: Shape
    dtype: np.dtype
    padding: Any

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        box = Box.of(key)
        with hdf5_errors(f"cannot read {self.name.decode(errors='replace')} in {self.handle.path}"):
            dataset = self.handle.file[self.name]
            stored = indexing.read(dataset, box.clipped(dataset.shape)).view(self.dtype)
        if stored.shape == box.shape:
            return stored
        values = np.full(box.shape, np.asarray(self.padding, dataset.dtype).view(self.dtype))
        values[Box.whole(stored.shape).slices] = stored
        return values


@dataclass(frozen=True)
class IndexedMember:
    """One member of a dataset's records, padded to `shape`. h5py finds the numbers; other bytes are taken as stored."""

    handle: Handle
    name: bytes
    shape: Shape
    dtype: np.dtype
    member: CompoundMember
    padding: Array

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        with hdf5_errors(f"cannot read {self.name.decode(errors='replace')} in {self.handle.path}"):
            dataset = self.handle.file[self.name]
            box, within = Box.of(key[: dataset.ndim]), (slice(None),) * dataset.ndim + key[dataset.ndim :]
            values = np.full(Box.of(key).shape, self.padding[key[dataset.ndim :] or ...])
            stored = box.clipped(dataset.shape)
            for part in indexing.parts(dataset, stored) if stored.size else ():
                values[part.relative_to(box).slices] = self._read(dataset, part)[within]
        return values

    def _read(self, dataset: h5py.Dataset, box: Box) -> Array:
        if self.dtype.kind == "S":
            return self.member.of(indexing.read(dataset, box).view(record_dtype(dataset)))
        values = dataset[box.slices or ...]
        for number in self.member.numbers:
            values = values[values.dtype.names[number]]
        return np.array(values).view(self.dtype)
