"""An HDF5 file as a source."""

import math
import posixpath
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from tcompress.base.arrays import Array, Sliceable
from tcompress.errors import InputError
from tcompress.sources.access.flat import FlatArray
from tcompress.sources.conventions import Reinterpreted, netcdf_default_fill
from tcompress.sources.formats.hdf5 import NO_PLAIN_ARRAY
from tcompress.sources.formats.hdf5.chunks import extents
from tcompress.sources.formats.hdf5.members import members_of
from tcompress.sources.formats.hdf5.objects import (
    Objects,
    as_text,
    lagging_fill,
    other_links,
    plain_attrs,
    variable_name,
)
from tcompress.sources.formats.hdf5.pipeline import filters, first_word, missing_filter
from tcompress.sources.formats.hdf5.read.dimensions import Dimensions
from tcompress.sources.formats.hdf5.read.records import compound_attrs, fields_among, member_variable
from tcompress.sources.formats.hdf5.scrub.stale import leftovers
from tcompress.sources.formats.hdf5.storage import (
    DatasetArray,
    Handle,
    array_dtype,
    fill_value,
    grain_of,
    hdf5_errors,
    record_dtype,
    record_fill,
    text_fill,
    value_blocks,
)
from tcompress.sources.model import Source, SourceVariable, Table, listing, pieces_around

MOST_LABELS, MOST_CHARACTERS = 1 << 20, 1 << 24  # the latter with each label as long as the longest
# A larger dataset that is nearly all unwritten would take far longer to read than its file suggests.
LARGEST_HOLLOW, HOLLOW_SHARE = 1 << 28, 0.01


def open_hdf5(path: Path) -> Source:
    handle = Handle(path)
    try:
        with hdf5_errors(f"cannot read {path}"):
            return DatasetScan(handle).source()
    finally:
        handle.close()


class DatasetScan:
    """Sorts a file's datasets into variables, and those that only the skeleton can hold."""

    def __init__(self, handle: Handle) -> None:
        self.handle = handle
        self.items = Objects.of(handle.file)
        self.attrs = {name: plain_attrs(item) for name, item in self.items.items()}
        self.datasets = self.items.datasets()
        self.dimensions = Dimensions(self.datasets, self.attrs)
        self.is_netcdf = self.dimensions.is_netcdf

    def source(self) -> Source:
        path, dimensions, stale = self.handle.path, self.dimensions, leftovers(self.handle.path)
        format = "HDF5"
        if self.is_netcdf:
            format = "NETCDF4_CLASSIC" if "_nc3_strict" in self.attrs[""] else "NETCDF4"
        source = Source(
            path,
            format,
            variables={},
            pieces=np.empty(0),
            groups={name: dimensions.visible_attrs(name) for name in self.items if name not in self.datasets},
            dimensions=dimensions.of_root(),
            unlimited=tuple(dict.fromkeys(map(posixpath.basename, dimensions.unlimited))),
            carried=dict.fromkeys(other_links(self.items), "link"),
            notes=stale.notes,
            patches=stale.patches,
            release=self.handle.close,
        )
        holes = [runs for name in dimensions.axes if (runs := self.add(source, name)) is not None]
        patched = np.array([(at, len(data), 1, 0) for at, data in stale.patches.items()], np.int64).reshape(-1, 4)
        pieces = pieces_around(np.concatenate([stale.runs, patched[:, :2], *holes]), path.stat().st_size)
        return replace(source, pieces=np.concatenate([pieces, patched]))

    def add(self, source: Source, name: str) -> Array | None:
        """Enter one dataset, and return any (offset, length) extents that the skeleton can do without."""
        dataset, shown = self.datasets[name], variable_name(name) if self.is_netcdf else name
        if others := other_files(dataset):
            source.notes.append(f"{name} only points to values in {listing(others, 3)}, which must be kept")
        reason = self.carried_reason(name)
        if reason == NO_PLAIN_ARRAY and (holes := self.add_members(source, name, shown)) is not None:
            return holes
        if reason:
            source.carried[shown] = reason
        elif (dtype := array_dtype(dataset)) is not None:
            holes = extents(dataset)
            pinned = "" if holes is not None else "in the header" if dataset.id.get_storage_size() else "unwritten"
            values = self.values(name, dtype, holes)
            values = Reinterpreted(values, dtype) if dataset.dtype.names else values  # pairs, as complex numbers
            source.variables[shown] = self.variable(name, shown, values, pinned)
            return holes
        elif (labels := self.labels(name, source.notes)) is not None:
            source.variables[shown] = self.variable(name, shown, labels, "text")
        else:
            source.carried[shown] = "text"
        return None

    def add_members(self, source: Source, name: str, shown: str) -> Array | None:
        """Enter each member of a dataset of records, if those hold a field, and return the dataset's extents."""
        dataset = self.datasets[name]
        members = members_of(dataset) if dataset.shape is not None else []
        if not any(each.dtype.kind in "fc" for each in members) or is_hollow(dataset, dtype := record_dtype(dataset)):
            return None
        if (holes := extents(dataset)) is None and dataset.size:
            return None
        records, fill = self.variable(name, shown, self.values(name, dtype, holes), ""), record_fill(dataset)
        table = source.tables[shown] = Table(
            {each.name(shown): member_variable(records, each, fill, self.is_netcdf) for each in members},
            np.empty((0, 2), np.int64) if holes is None else holes,
            # A compound is to its members what a group is to its variables.
            {shown: compound_attrs(records, members)} if members[0].path else {},
            {shown: "padding between members"} if any(each.is_padding for each in members) else {},
        )
        if not fields_among(dataset):
            return None
        source.variables |= table.members
        source.groups |= table.groups
        source.carried |= table.carried
        return holes

    def carried_reason(self, name: str) -> str:
        """Say why a dataset cannot be read as an array, if it cannot."""
        dataset = self.datasets[name]
        if dataset.is_virtual or dataset.external:
            return "virtual" if dataset.is_virtual else "stored externally"
        if dataset.shape is None:
            return "null"
        dtype, absent = array_dtype(dataset), missing_filter(filters(dataset))
        if absent and dtype is not None:
            raise InputError(
                f"{self.handle.path}: {name} needs the HDF5 filter {absent}, which is not installed; "
                "pip install 'tcompress[hdf5plugin]' provides the common ones"
            )
        if absent:
            return f"filter {absent}"
        if dtype is None:
            return "" if dataset.id.get_type().get_class() == h5py.h5t.STRING else NO_PLAIN_ARRAY
        return "mostly unwritten" if is_hollow(dataset, dtype) else ""

    def values(self, name: str, dtype: np.dtype, holes: Array | None) -> Sliceable:
        dataset, shape = self.datasets[name], self.dimensions.shape(name)
        if holes is not None and dataset.chunks is None and shape == dataset.shape:
            return FlatArray.packed(self.handle.path, int(holes[0, 0]), shape, dtype)
        padding = lagging_fill(dataset, dtype, self.attrs[name]) if shape != dataset.shape else None
        return DatasetArray(self.handle, h5py.h5i.get_name(dataset.id), shape, dtype, padding)

    def labels(self, name: str, notes: list[str]) -> Array | None:
        """Read a copy of variable-length strings, unless it is large; the skeleton keeps the strings themselves."""
        dataset, shape = self.datasets[name], self.dimensions.shape(name)
        if math.prod(shape) > MOST_LABELS:
            return None
        # HDF5 cannot read unwritten chunks of strings that have a fill value, unless it may write to the file.
        cells = np.full(shape, text_fill(dataset), object)
        try:
            for box, values in value_blocks(dataset.id):
                cells[box.slices or ...] = values
        except OSError as error:  # Some versions of HDF5 refuse heaps that others read.
            notes.append(f"the strings of {name} are kept as stored, but this HDF5 cannot read them: {error}")
            return None
        texts = [as_text(label) for label in cells.flat]
        if len(texts) * max(map(len, texts), default=0) > MOST_CHARACTERS:
            return None
        return np.array(texts, str).reshape(shape)

    def variable(self, name: str, shown: str, values: Sliceable, pinned: str) -> SourceVariable:
        dataset, fill = self.datasets[name], None
        if self.is_netcdf:
            fill = netcdf_default_fill(values.dtype)
        elif values.dtype.kind in "iuf":
            fill = fill_value(dataset, values.dtype) or None
        return SourceVariable(
            shown,
            values,
            self.dimensions.names(name),
            self.dimensions.visible_attrs(name),
            grain_of(dataset),
            deflate=first_word(filters(dataset), h5py.h5z.FILTER_DEFLATE),
            default_fill=fill,
            is_scale=name in self.dimensions.scales,
            pinned=pinned,
        )


def other_files(dataset: h5py.Dataset) -> list[str]:
    names = [entry[0] for entry in dataset.external or ()]
    names += [entry.file_name for entry in dataset.virtual_sources()] if dataset.is_virtual else []
    return sorted(set(names) - {"."})


def is_hollow(dataset: h5py.Dataset, dtype: np.dtype) -> bool:
    size = math.prod(dataset.shape)
    if size * dtype.itemsize <= LARGEST_HOLLOW:
        return False
    if dataset.chunks:
        return dataset.id.get_num_chunks() * math.prod(dataset.chunks) < HOLLOW_SHARE * size
    return not dataset.id.get_storage_size()
