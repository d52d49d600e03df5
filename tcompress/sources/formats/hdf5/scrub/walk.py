"""A walk through all of an HDF5 file's metadata, which notes what the library reads on the way."""

import io
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5l, h5o, h5r, h5t

from tcompress.base.arrays import Array
from tcompress.sources.formats.hdf5.chunks import extents
from tcompress.sources.formats.hdf5.objects import SCALE_LINKS
from tcompress.sources.formats.hdf5.storage import (
    HDF5_ERRORS,
    attr_values,
    holds_objects,
    leaves,
    sequence_elements,
    value_blocks,
)
from tcompress.sources.model import plain_text


class WatchedFile(io.FileIO):
    """Notes the length of the longest read at each offset. Through such an object, HDF5 reads unbuffered."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.reads: dict[int, int] = {}
        self.is_watched = True

    def readinto(self, buffer: Any) -> int:
        if self.is_watched:
            self.reads[self.tell()] = max(len(buffer), self.reads.get(self.tell(), 0))
        return super().readinto(buffer) or 0


class Walk:
    """What an open file's links lead to."""

    def __init__(self, file: h5py.File, watched: WatchedFile) -> None:
        self.file, self.watched = file, watched
        self.headers: set[int] = set()  # their addresses
        self.stored: list[Array] = [np.empty((0, 2), np.int64)]  # each dataset's extents
        self.pointing: list[h5py.Dataset] = []  # the datasets whose values point elsewhere
        self.names: set[bytes] = set()  # of links, of what soft ones point to, and of external files
        self.widths = {1}  # of the elements of strings and sequences
        self._referring: list[Any] = []  # the datasets and attributes that hold references
        file.id.get_freespace()  # reads the headers of any lists of free space
        self._enter(file["/"].id)

    def _enter(self, top: Any) -> None:
        names = [b"."]
        if isinstance(top, h5g.GroupID):
            h5o.visit(top, names.append)
        for name in names:
            self._note(h5o.open(top, name))

    def _note(self, item: Any) -> None:
        address = h5o.get_info(item).addr  # which measures, and so reads, each index that the object has
        if address in self.headers:
            return
        self.headers.add(address)
        names: list[bytes] = []
        h5a.iterate(item, names.append)
        # A scale goes on referring to a dataset after that is deleted.
        holders = [h5a.open(item, name) for name in names if plain_text(name) not in SCALE_LINKS]
        if isinstance(item, h5g.GroupID):
            links: list[bytes] = []
            item.links.iterate(links.append)
            soft = [link for link in links if item.links.get_info(link).type == h5l.TYPE_SOFT]
            self.names.update(links, map(item.links.get_val, soft))
        if isinstance(item, h5d.DatasetID):
            holders.append(item)
            dataset = h5py.Dataset(item)
            self.names.update(os.fsencode(name) for name, *_ in dataset.external or ())
            if (blocks := extents(dataset)) is not None:
                self.stored.append(blocks)
            if holds_objects(item.get_type()) and item.get_storage_size():
                self.pointing.append(dataset)
        for holder in holders:
            kind = holder.get_type()
            if kind.committed():  # A committed type need have no name.
                self._note(kind)
            self.widths.update(each.get_size() for each in sequence_elements(kind))
            if kind.detect_class(h5t.REFERENCE):
                self._referring.append(holder)

    def follow_references(self) -> bool:
        """Go on to the objects that only references lead to, and tell whether there are any."""
        named = len(self.headers)
        while self._referring:
            for reference in self._references(self._referring.pop()):
                with suppress(*HDF5_ERRORS):  # Its object was deleted, and has been overwritten.
                    self._follow(reference)
        return len(self.headers) > named

    def _follow(self, reference: h5r.Reference) -> None:
        count = len(self.watched.reads)
        try:
            item = h5r.dereference(reference, self.file.id)
        except HDF5_ERRORS:
            while len(self.watched.reads) > count:  # Forget these reads: what lies there now is no header.
                self.watched.reads.popitem()
            raise
        if h5o.get_info(item).addr not in self.headers:
            self._enter(item)

    def _references(self, holder: Any) -> list[h5r.Reference]:
        self.watched.is_watched = False
        try:
            blocks = [(None, attr_values(holder))] if isinstance(holder, h5a.AttrID) else value_blocks(holder)
            return [leaf for _, values in blocks for leaf in leaves(values) if isinstance(leaf, h5r.Reference) and leaf]
        finally:
            self.watched.is_watched = True
