"""Datasets of records: of a compound type, an array type or HDF5 2's complex type. Each member is a variable."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import h5py
import numpy as np
from h5py import h5t

from tcompress.base.arrays import Array
from tcompress.base.boxes import Shape
from tcompress.container.format.loss import ATTRIBUTE
from tcompress.sources.access.flat import FlatArray, packed_strides
from tcompress.sources.formats.hdf5.storage import holds_objects, numpy_dtype, plain_dtype
from tcompress.sources.formats.padding import PREFIX
from tcompress.sources.model import plain_text

# Each member is read on its own, which takes a pass over all the records.
MOST_MEMBERS = 64
_COMPLEX = 11  # H5T_COMPLEX, which h5py names only if its HDF5 has it


@dataclass(frozen=True)
class CompoundMember:
    """A part of every record. The members of a type cover each of its bytes once."""

    dtype: np.dtype  # bytes, for padding and for types that NumPy lacks
    path: tuple[str, ...] = ()  # its name in each compound that it lies in
    numbers: tuple[int, ...] = ()  # its place in each of those
    offset: int = 0
    shape: Shape = ()  # of the arrays that it lies in
    strides: Shape = ()
    is_padding: bool = False

    def name(self, dataset: str) -> str:
        return "/".join((dataset, *self.path))

    @property
    def mark(self) -> str:
        """The name of the dataset's attribute that tells this member's errors."""
        return "_".join((ATTRIBUTE, *self.path))

    def of(self, records: Array) -> Array:
        """Return a view of this member in C-ordered records, of which there is at least one."""
        shape, strides = records.shape + self.shape, records.strides + self.strides
        return np.ndarray(shape, self.dtype, records, self.offset, strides)

    def in_file(self, records: FlatArray) -> FlatArray:
        shape, strides = records.shape + self.shape, records.strides + self.strides
        return FlatArray(records.path, records.offset + self.offset, shape, self.dtype, strides)


def members_of(dataset: h5py.Dataset) -> list[CompoundMember]:
    """Return the members of a dataset's records: none if it holds plain values, or cannot be taken apart."""
    kind = dataset.id.get_type()
    if kind.get_class() not in (h5t.COMPOUND, h5t.ARRAY, _COMPLEX) or plain_dtype(kind) is not None:
        return []
    if (dtype := numpy_dtype(kind)) is None or dtype.itemsize != kind.get_size() or holds_objects(kind):
        return []
    members = list(_members(kind))
    are_distinct = len({member.mark for member in members}) == len(members)
    return members if are_distinct and len(members) <= MOST_MEMBERS else []


def _members(kind: h5t.TypeID) -> Iterator[CompoundMember]:
    dtype, size = kind.dtype, kind.get_size()
    if (plain := plain_dtype(kind)) is not None:
        yield CompoundMember(plain)
    elif kind.get_class() == _COMPLEX and dtype.char in "FD" and plain_dtype(kind.get_super()) is not None:
        yield CompoundMember(dtype)
    elif kind.get_class() == h5t.ARRAY:
        shape, element = tuple(kind.get_array_dims()), kind.get_super()
        strides = packed_strides(shape, element.get_size())
        yield from (
            replace(each, shape=shape + each.shape, strides=strides + each.strides) for each in _members(element)
        )
    elif kind.get_class() == h5t.COMPOUND and dtype.names:
        yield from _compound_members(kind)
    else:
        yield CompoundMember(np.dtype(f"S{size}"))


def _compound_members(kind: h5t.TypeID) -> Iterator[CompoundMember]:
    end = 0
    for number in sorted(range(kind.get_nmembers()), key=kind.get_member_offset):
        offset, own = kind.get_member_offset(number), kind.get_member_type(number)
        yield from _padding(end, offset)
        name = plain_text(kind.get_member_name(number)).replace("/", "_")
        for each in _members(own):
            path = (name if name.strip(".") else f"_{name}", *each.path)
            yield replace(each, path=path, numbers=(number, *each.numbers), offset=offset + each.offset)
        end = offset + own.get_size()
    yield from _padding(end, kind.get_size())


def _padding(start: int, stop: int) -> Iterator[CompoundMember]:
    if start < stop:
        yield CompoundMember(np.dtype(f"S{stop - start}"), (f"{PREFIX}{start}",), offset=start, is_padding=True)


def holders(datasets: Mapping[str, h5py.Dataset]) -> dict[str, tuple[h5py.Dataset, CompoundMember | None]]:
    """Given the datasets by name, find the dataset of each variable, and which member it is, if it is one."""
    found: dict[str, tuple[h5py.Dataset, CompoundMember | None]] = {
        name: (each, None) for name, each in datasets.items()
    }
    for name, dataset in datasets.items():
        found |= {member.name(name): (dataset, member) for member in members_of(dataset)}
    return found
