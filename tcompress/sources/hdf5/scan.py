"""Describing an HDF5 file's variables, with netCDF-4's dimensions and bookkeeping."""

import math
import posixpath
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from tcompress.codec.settings import Array
from tcompress.errors import InputError
from tcompress.sources.conventions import netcdf_default_fill
from tcompress.sources.flat import FlatArray
from tcompress.sources.hdf5.objects import as_text, is_type, objects, plain_attrs, variable_name
from tcompress.sources.hdf5.pipeline import filters, first_word, missing_filter
from tcompress.sources.hdf5.stale import leftovers
from tcompress.sources.hdf5.storage import (
    HDF5_ERRORS,
    DatasetArray,
    Handle,
    array_dtype,
    extents,
    grain_of,
    hdf5_errors,
)
from tcompress.sources.model import Attrs, Shape, Source, Values, Variable, pieces_around, plain_text

BOOKKEEPING = {"DIMENSION_LABELS", "_NCProperties", "_nc3_strict", "_Netcdf4Dimid", "_Netcdf4Coordinates"}
NETCDF_MARKS = {"_NCProperties", "_nc3_strict"}
BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
MOST_LABELS, MOST_CHARACTERS = 1 << 20, 1 << 24  # the latter with each label as long as the longest
# A larger dataset that is nearly all unwritten would take far longer to read than its file suggests.
LARGEST_HOLLOW = 1 << 28


def open_hdf5(path: Path) -> Source:
    handle = Handle(path)
    try:
        with hdf5_errors(f"cannot read {path}"):
            return Scan(handle).source()
    finally:
        handle.close()


class Scan:
    """One walk through a file."""

    def __init__(self, handle: Handle) -> None:
        self.handle = handle
        items = dict(objects(handle.file))
        self.attrs = {name: plain_attrs(item) for name, item in items.items()}
        self.datasets = {name: item for name, item in items.items() if isinstance(item, h5py.Dataset)}
        self.links = {
            posixpath.join(name, plain_text(link)): "link"
            for name, item in items.items()
            if name not in self.datasets
            for link in item.id
            if posixpath.join(name, plain_text(link)) not in items and not is_type(item, link)
        }
        self.scales = {
            item.id: name
            for name, item in self.datasets.items()
            if str(self.attrs[name].get("CLASS")) == "DIMENSION_SCALE" and item.shape
        }
        self.dimension_ids = {
            int(self.attrs[name]["_Netcdf4Dimid"]): name
            for name in self.scales.values()
            if "_Netcdf4Dimid" in self.attrs[name]
        }
        self.bare = {n for n in self.scales.values() if str(self.attrs[n].get("NAME")).startswith(BARE_DIMENSION)}
        self.is_netcdf = bool(self.dimension_ids or self.bare or self.attrs[""].keys() & NETCDF_MARKS)
        self.axes = {name: self.scales_of(name) for name in self.datasets if name not in self.bare}
        # netCDF lets variables lag behind on an unlimited dimension, whose length is that of the longest.
        self.lengths: dict[str, int] = {}
        for name, scales in self.axes.items():
            for scale, length in zip(scales, self.datasets[name].shape or ()):
                if scale and self.is_netcdf and self.datasets[scale].maxshape[0] is None:
                    self.lengths[scale] = max(length, self.lengths.get(scale, 0))

    def source(self) -> Source:
        path = self.handle.path
        format = "HDF5"
        if self.is_netcdf:
            format = "NETCDF4_CLASSIC" if "_nc3_strict" in self.attrs[""] else "NETCDF4"
        source = Source(path, format, {}, np.empty(0), carried=self.links, release=self.handle.close)
        source.groups = {name: self.visible_attrs(name) for name in self.attrs if name not in self.datasets}
        source.unlimited = tuple({posixpath.basename(scale): None for scale in self.lengths})
        if self.is_netcdf:
            scales = [self.dimension_ids[number] for number in sorted(self.dimension_ids)] or self.scales.values()
            source.dimensions = {name: len(self.datasets[name]) for name in scales if "/" not in name}
        holes = [self.add(source, name) for name in self.axes]
        stale = leftovers(path)
        patched = np.array([(offset, len(data), 1, 0) for offset, data in stale.patches.items()], np.int64)
        patched = patched.reshape(-1, 4)
        pieces = pieces_around(np.concatenate([stale.runs, patched[:, :2], *holes]), path.stat().st_size)
        source.pieces, source.patches = np.concatenate([pieces, patched]), stale.patches
        source.notes += stale.notes
        return source

    def add(self, source: Source, name: str) -> Array:
        """Enter one dataset, and return the (offset, length) extents that the skeleton can do without."""
        dataset, nothing = self.datasets[name], np.empty((0, 2), np.int64)
        shown = variable_name(name) if self.is_netcdf else name
        if reason := self.carried_reason(source, name):
            source.carried[shown] = reason
            return nothing
        dtype = array_dtype(dataset)
        if dtype is None:
            self.add_labels(source, name, shown)
            return nothing
        holes = extents(dataset)
        shape = tuple(length + lag for length, (_, lag) in zip(dataset.shape, self.lag(name)))
        values: Values = DatasetArray(self.handle, h5py.h5i.get_name(dataset.id), shape, dtype)
        if holes is not None and dataset.chunks is None and shape == dataset.shape:
            values = FlatArray.packed(self.handle.path, int(holes[0, 0]), shape, dtype)
        variable = self.variable(name, shown, values)
        if holes is None:
            variable = replace(variable, pinned="in the header" if dataset.id.get_storage_size() else "unwritten")
        source.variables[shown] = variable
        return nothing if holes is None else holes

    def add_labels(self, source: Source, name: str, shown: str) -> None:
        """Enter a copy of variable-length strings, to read; the skeleton keeps the strings themselves."""
        dataset = self.datasets[name]
        texts = [as_text(label) for label in np.asarray(dataset[()], object).flat]
        if len(texts) * max(map(len, texts), default=0) > MOST_CHARACTERS:
            source.carried[shown] = "text"
            return
        labels = np.array(texts, str).reshape(dataset.shape)
        if dataset.shape:
            labels = np.pad(labels, self.lag(name), constant_values="")
        source.variables[shown] = replace(self.variable(name, shown, labels), pinned="text")

    def carried_reason(self, source: Source, name: str) -> str:
        """Say why a dataset cannot be read as an array, if it cannot."""
        dataset = self.datasets[name]
        if dataset.is_virtual or dataset.external:
            files = [entry[0] for entry in dataset.external or ()]
            files += [entry.file_name for entry in dataset.virtual_sources()] if dataset.is_virtual else []
            if others := sorted(set(files) - {"."}):
                listed = ", ".join(others[:3]) + (f" and {len(others) - 3} more" if others[3:] else "")
                source.notes.append(f"{name} only points to values in {listed}, which must be kept")
            return "virtual" if dataset.is_virtual else "stored externally"
        if dataset.shape is None:
            return "null"
        dtype, size = array_dtype(dataset), math.prod(dataset.shape)
        if absent := missing_filter(filters(dataset)):
            if dtype is not None:
                raise InputError(
                    f"{self.handle.path}: {name} needs the HDF5 filter {absent}, which is not installed; "
                    "pip install 'tcompress[hdf5plugin]' provides the common ones"
                )
            return f"filter {absent}"
        if dtype is None:
            kind = dataset.id.get_type()
            is_text = kind.get_class() == h5py.h5t.STRING
            return "" if is_text and size <= MOST_LABELS else "text" if is_text else "not a plain array"
        if size * dtype.itemsize > LARGEST_HOLLOW:
            written = dataset.id.get_storage_size()
            if dataset.chunks:
                written = dataset.id.get_num_chunks() * math.prod(dataset.chunks) * dtype.itemsize
            if written * 100 < size * dtype.itemsize:
                return "mostly unwritten"
        return ""

    def variable(self, name: str, shown: str, values: Values) -> Variable:
        dataset = self.datasets[name]
        fill = netcdf_default_fill(values.dtype) if self.is_netcdf else None
        if not self.is_netcdf and values.dtype.kind in "iuf" and dataset.fillvalue != 0:
            fill = dataset.fillvalue
        is_scale = dataset.id in self.scales
        attrs, level = self.visible_attrs(name), first_word(filters(dataset), h5py.h5z.FILTER_DEFLATE)
        return Variable(shown, values, self.dims(name), attrs, grain_of(dataset), level, fill, is_scale)

    def visible_attrs(self, name: str) -> Attrs:
        is_scale = name in self.datasets and self.datasets[name].id in self.scales
        hidden = BOOKKEEPING | {"CLASS", "NAME"} if is_scale else BOOKKEEPING
        return {key: value for key, value in self.attrs[name].items() if key not in hidden}

    def scales_of(self, name: str) -> list[str]:
        """Name the dimension scale of each axis, or nothing where it has none."""
        dataset = self.datasets[name]
        rank = len(dataset.shape or ())
        ids = np.ravel(self.attrs[name].get("_Netcdf4Coordinates", ()))
        if ids.size == rank and all(number in self.dimension_ids for number in ids):
            return [self.dimension_ids[number] for number in ids]
        if dataset.id in self.scales and rank == 1:
            return [name]
        try:
            attached = dataset.attrs.get("DIMENSION_LIST", ())
            found = [h5py.h5r.dereference(refs[0], dataset.id) if len(refs) else None for refs in attached]
        except HDF5_ERRORS:  # a scale that was deleted
            found = []
        return [self.scales.get(scale, "") for scale in found] if len(found) == rank else [""] * rank

    def lag(self, name: str) -> list[tuple[int, int]]:
        """Give the padding before and after each axis that brings it to its dimension's length."""
        shape: Shape = self.datasets[name].shape
        return [(0, self.lengths.get(scale, length) - length) for scale, length in zip(self.axes[name], shape)]

    def dims(self, name: str) -> tuple[str, ...] | None:
        shape = self.datasets[name].shape
        labels = np.ravel(self.attrs[name].get("DIMENSION_LABELS", ())).tolist()
        dims = []
        for axis, (scale, length) in enumerate(zip(self.axes[name], shape)):
            fits = scale and (self.is_netcdf or self.datasets[scale].shape == (length,))
            dims.append(posixpath.basename(scale) if fits else str(labels[axis]) if axis < len(labels) else "")
        # Unnamed axes of equal length share a name, as they do in ncdump.
        return tuple(dim or f"dim{axis}_{shape[axis]}" for axis, dim in enumerate(dims)) if any(dims) else None
