"""Copying an HDF5 file object by object, so that some datasets can be stored another way."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5f, h5g, h5i, h5l, h5o, h5p, h5r, h5t

from tcompress.errors import InputError
from tcompress.sources.formats.hdf5.check.inventory import Inventory
from tcompress.sources.formats.hdf5.disk import open_disk
from tcompress.sources.formats.hdf5.pipeline import with_filters
from tcompress.sources.formats.hdf5.storage import (
    attr_values,
    hdf5_errors,
    holds_objects,
    memory_types,
    transfer,
    value_blocks,
)

OLDEST_READERS = {2: h5f.LIBVER_V18, 3: h5f.LIBVER_V110}  # by the version of the superblock
MERGE_COMMITTED_TYPES = 0x40  # a flag of H5Ocopy that h5py does not name


def rewrite(source: h5py.File, path: Path, storage: Mapping[h5d.DatasetID, Any], omit: str = "") -> None:
    """Copy a file, but give the datasets in `storage` those properties, no values and no attribute `omit`.

    The copy is compared with its source, and refused if anything else differs.
    """
    # The user block, the paging and the sizes of addresses come along. H5Ocopy corrupts memory if the last differ.
    properties = ordered_like(source["/"].id, source.id.get_create_plist())
    access = h5p.create(h5p.FILE_ACCESS)
    with open_disk(Path(source.filename)) as disk:
        access.set_libver_bounds(OLDEST_READERS.get(disk.version, h5f.LIBVER_EARLIEST), h5f.LIBVER_LATEST)
    with hdf5_errors(f"cannot copy {source.filename}, so only a .tcz file can hold it"):
        with h5py.File(h5f.create(bytes(path), fcpl=properties, fapl=access)) as target:
            copier = Copier(source, target, storage)
            copier.copy_links(source["/"].id, target["/"].id)
            for old, new in copier.twins.items():
                copier.copy_attrs(old, new, omit.encode() if old in storage else b"")
                copier.copy_objects(old, new)
            emptied = [h5i.get_name(copier.twins[old]) for old in storage]
        with h5py.File(path, "r") as target:  # What HDF5 has in its cache is no evidence.
            copied = Inventory(target, emptied={h5o.open(target.id, name): [omit] for name in emptied})
            if name := Inventory(source, emptied=dict.fromkeys(storage, (omit,))).difference(copied):
                raise ValueError(f"{name} would change")
    with Path(source.filename).open("rb") as reader, path.open("r+b") as writer:
        writer.write(reader.read(source.userblock_size))


@contextmanager
def with_tail_of(source: Path, target: Path) -> Iterator[None]:
    """Append to `target`, afterwards, what another program appended to `source`. HDF5 cuts that off when it writes."""
    with tempfile.TemporaryFile(dir=target.parent) as tail:
        with open_disk(source) as disk, source.open("rb") as file:
            file.seek(disk.end)
            shutil.copyfileobj(file, tail)
        yield
        tail.seek(0)
        with open_disk(target) as disk, target.open("r+b") as file:
            file.seek(disk.end)
            shutil.copyfileobj(tail, file)


def without_filters(dataset: h5py.Dataset, chunks: tuple[int, ...]) -> Any:
    """Return a dataset's creation properties, with other chunks and no filters."""
    properties = with_filters(dataset.id.get_create_plist(), [])
    properties.set_chunk(chunks)
    if properties.fill_value_defined() == h5d.FILL_VALUE_UNDEFINED:  # Chunks at the edges are padded with it.
        properties.set_fill_value(np.zeros((), dataset.dtype))
    properties.set_alloc_time(h5d.ALLOC_TIME_INCR)
    return properties


def ordered_like(group: h5g.GroupID, properties: Any) -> Any:
    """Copy only a group's ordering: its own property list also holds addresses in its file."""
    model = group.get_create_plist()
    properties.set_link_creation_order(model.get_link_creation_order())
    properties.set_attr_creation_order(model.get_attr_creation_order())
    properties.set_attr_phase_change(*model.get_attr_phase_change())
    return properties


def copy_comment(old: h5g.GroupID, new: h5g.GroupID, name: bytes) -> None:
    if comment := old.get_comment(name):
        new.set_comment(name, comment)


class Copier:
    def __init__(self, source: h5py.File, target: h5py.File, storage: Mapping[h5d.DatasetID, Any]) -> None:
        self.source, self.target, self.storage = source, target, storage
        self.twins: dict[Any, Any] = {source["/"].id: target["/"].id}
        self.bare = h5p.create(h5p.OBJECT_COPY)
        self.bare.set_copy_object(h5o.COPY_WITHOUT_ATTR_FLAG | MERGE_COMMITTED_TYPES)

    def copy_links(self, old: h5g.GroupID, new: h5g.GroupID) -> None:
        copy_comment(old, new, b".")
        for name in old:
            link = old.links.get_info(name)
            naming = h5p.create(h5p.LINK_CREATE)
            naming.set_char_encoding(link.cset)
            if link.type == h5l.TYPE_SOFT:
                new.links.create_soft(name, old.links.get_val(name), naming)
            elif link.type == h5l.TYPE_EXTERNAL:
                new.links.create_external(name, *old.links.get_val(name), naming)
            elif (item := h5o.open(old, name)) in self.twins:
                new.links.create_hard(name, self.target["/"].id, h5i.get_name(self.twins[item]), naming)
            elif isinstance(item, h5g.GroupID):
                self.twins[item] = h5g.create(new, name, naming, ordered_like(item, h5p.create(h5p.GROUP_CREATE)))
                self.copy_links(item, self.twins[item])
            elif item in self.storage or (isinstance(item, h5d.DatasetID) and holds_objects(item.get_type())):
                # H5Ocopy would leave references, and a fill value that is a string, pointing into the old file.
                properties = self.storage.get(item) or item.get_create_plist()
                self.twins[item] = h5d.create(new, name, self.type_of(item), item.get_space(), properties, naming)
                copy_comment(old, new, name)
            else:
                h5o.copy(old, name, new, name, self.bare, naming)
                self.twins[item] = h5o.open(new, name)

    def copy_attrs(self, old: Any, new: Any, omit: bytes) -> None:
        names: list[bytes] = []
        is_ordered = old.get_create_plist().get_attr_creation_order() if not isinstance(old, h5t.TypeID) else 0
        h5a.iterate(old, names.append, index_type=h5py.h5.INDEX_CRT_ORDER if is_ordered else h5py.h5.INDEX_NAME)
        for name in (name for name in names if name != omit):
            attr = h5a.open(old, name)
            twin = h5a.create(new, name, self.type_of(attr), attr.get_space())
            if attr.shape is None or not all(attr.shape):
                continue
            if (kind := attr.get_type()).detect_class(h5t.REFERENCE):
                twin.write(self.redirected(attr_values(attr)), memory_types(kind)[1])
            else:  # h5py's conversions would cut the last letter from sequences of text, as MATLAB's field names are.
                values = np.zeros(attr.shape, f"V{kind.get_size()}")
                attr.read(values, kind)
                twin.write(values, kind)

    def type_of(self, item: Any) -> h5t.TypeID:
        kind = item.get_type()
        return self.twins[kind] if kind.committed() and kind in self.twins else kind.copy()

    def copy_objects(self, old: Any, new: Any) -> None:
        """Copy the values of a dataset of references or sequences."""
        if not (isinstance(old, h5d.DatasetID) and holds_objects(old.get_type())):
            return
        memory, refers = h5t.py_create(old.dtype), old.get_type().detect_class(h5t.REFERENCE)
        for box, values in value_blocks(old):
            transfer(new, box, self.redirected(values) if refers else values, write=True, memory=memory)

    def redirected(self, value: Any) -> Any:
        """Point the references in a value to the copies of their objects."""
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            for name in value.dtype.names or ():
                self.redirected(value[name])
            for index in np.ndindex(value.shape) if not value.dtype.names else ():
                value[index] = self.redirected(value[index])
        if not isinstance(value, h5r.Reference) or not value:
            return value
        old = h5r.dereference(value, self.source.id)
        if old not in self.twins:
            raise InputError(f"{self.source.filename} refers to an object with no name; only a .tcz file can hold that")
        name = h5i.get_name(self.twins[old])
        if isinstance(value, h5r.RegionReference):
            return h5r.create(self.target.id, name, h5r.DATASET_REGION, h5r.get_region(value, self.source.id))
        return h5r.create(self.target.id, name, h5r.OBJECT)
