"""All that HDF5 can read in a file, by default without the stored blocks of plain values.

It goes through the library alone, and so checks the code that works on a file's bytes, or copies it.
"""

import itertools
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import h5py
from h5py import h5a, h5d, h5g, h5l, h5o, h5r, h5t

from tcompress.sources.formats.hdf5.check import indexing
from tcompress.sources.formats.hdf5.chunks import extents
from tcompress.sources.formats.hdf5.objects import SCALE_LINKS
from tcompress.sources.formats.hdf5.pipeline import filters, missing_filter
from tcompress.sources.formats.hdf5.storage import HDF5_ERRORS, attr_values, holds_objects, leaves, text_fill
from tcompress.sources.model import plain_text


@dataclass
class Inventory:
    """Reads a file afresh for each comparison, which raises one of `HDF5_ERRORS` if something cannot be read.

    Args:
        with_places: count also where values lie, and which types are shared, as a copy need not keep them.
        emptied: datasets whose storage does not count, each with the names of its attributes that do not count.
        apart: datasets whose values are compared elsewhere. If this is given, the values of all others count.
        is_lenient: count what cannot be read as just that, instead of raising an error.
    """

    file: h5py.File
    with_places: bool = False
    emptied: Mapping[Any, Container[str]] = field(default_factory=dict)
    apart: Container[Any] | None = None
    is_lenient: bool = False

    def difference(self, other: "Inventory") -> str:
        """Name the first object that differs, if any does."""
        for ours, theirs in itertools.zip_longest(self._facts(), other._facts(), fillvalue=...):
            if not ours == theirs:  # noqa: SIM201 (HDF5's types define only ==)
                return plain_text(h5py.h5i.get_name(self._item) or b"an object with no name")
        return ""

    def _facts(self) -> Iterator[Any]:
        self._numbers: dict[tuple[int, int], int] = {}
        self._pending: list[Any] = []
        self._number(self.file["/"].id)
        while self._pending:
            self._item = item = self._pending.pop()
            if isinstance(item, h5g.GroupID):
                yield from self._links(item)
            elif isinstance(item, h5d.DatasetID):
                yield from self._dataset(h5py.Dataset(item))
            else:
                yield self._type(item)
            yield from self._attributes(item)

    def _number(self, item: Any) -> int:
        """Number the objects in the order in which links and references lead to them."""
        address = h5g.get_objinfo(item).objno
        if address not in self._numbers:
            self._numbers[address] = len(self._numbers)
            self._pending.append(item)
        return self._numbers[address]

    def _links(self, group: h5g.GroupID) -> Iterator[Any]:
        names: list[bytes] = []
        group.links.iterate(names.append)
        yield group.get_comment(b".")
        for name in sorted(names):
            if group.links.get_info(name).type == h5l.TYPE_HARD:
                yield name, self._number(h5o.open(group, name)), group.get_comment(name)
            else:
                yield name, group.links.get_val(name)

    def _type(self, kind: h5t.TypeID) -> Any:
        return kind.copy(), self.with_places and kind.committed() and self._number(kind)

    def _attributes(self, item: Any) -> Iterator[Any]:
        names: list[bytes] = []
        h5a.iterate(item, names.append)
        omitted = self.emptied.get(item, ())
        for name in sorted(name for name in names if plain_text(name) not in omitted):
            attr = h5a.open(item, name)
            yield name, attr.shape, self._type(attr.get_type())
            # A scale goes on referring to a dataset after that is deleted.
            follow = not self.with_places or plain_text(name) not in SCALE_LINKS
            yield from self._readable(self._values(attr_values(each), follow) for each in [attr])

    def _dataset(self, dataset: h5py.Dataset) -> Iterator[Any]:
        kind, blocks = dataset.id.get_type(), extents(dataset)
        yield self._type(kind)
        if dataset.is_virtual:  # Asking for its shape would open its sources.
            for source in dataset.virtual_sources():
                yield source.file_name, source.dset_name, source.vspace.encode(), source.src_space.encode()
            return
        is_apart = self.apart is not None and dataset.id in self.apart
        # A field that lagged behind along an unlimited axis is filled up when it is filtered.
        yield None if is_apart and dataset.id in self.emptied else dataset.shape, dataset.maxshape
        if dataset.id in self.emptied:
            return
        yield dataset.chunks, dataset.external, [each.settings for each in filters(dataset)]
        if blocks is not None and self.with_places:
            yield blocks.tobytes()
        if kind.get_class() == h5t.STRING:  # h5py corrupts memory if asked for a sequence's.
            yield text_fill(dataset)
        counts = (blocks is None or holds_objects(kind)) if self.apart is None else not is_apart
        if counts and self.apart is not None and missing_filter(filters(dataset)):
            # Its values cannot be read, so its chunks count as they are stored.
            stored_chunks = indexing.checked_chunks(dataset) if blocks is not None else []
            yield from ((box, dataset.id.read_direct_chunk(box.start)) for box in stored_chunks)
        elif counts and not dataset.external:
            stored = indexing.blocks(dataset)  # Chunks that cannot be found are never excused.
            yield from self._readable((box, self._values(values)) for box, values in stored)

    def _readable(self, facts: Iterator[Any]) -> Iterator[Any]:
        try:
            yield from facts
        except HDF5_ERRORS:
            if not self.is_lenient:
                raise
            yield "unreadable"

    def _values(self, values: Any, follow: bool = True) -> list[Any]:
        return [self._target(leaf, follow) if isinstance(leaf, h5r.Reference) else leaf for leaf in leaves(values)]

    def _target(self, reference: h5r.Reference, follow: bool) -> Any:
        with suppress(*HDF5_ERRORS):  # Its object was deleted, and has been overwritten.
            if reference and follow:
                is_region = isinstance(reference, h5r.RegionReference)
                region = h5r.get_region(reference, self.file.id).encode() if is_region else None
                return self._number(h5r.dereference(reference, self.file.id)), region
        return bool(reference)
