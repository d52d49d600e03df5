"""Opening a restored HDF5 skeleton for its values, and leaving it no larger than they make it."""

from collections.abc import Collection, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

import h5py
from h5py import h5t

from tcompress.base.disk import drafts_folder
from tcompress.base.system import system
from tcompress.errors import InputError
from tcompress.sources.access.flat import FlatArray
from tcompress.sources.formats.hdf5.chunks import extents
from tcompress.sources.formats.hdf5.members import members_of
from tcompress.sources.formats.hdf5.objects import datasets
from tcompress.sources.formats.hdf5.pipeline import load_plugins
from tcompress.sources.formats.hdf5.storage import array_dtype, hdf5_errors, holds_objects
from tcompress.sources.formats.hdf5.write.records import member_slots
from tcompress.sources.formats.hdf5.write.refill import ChunkedSlot
from tcompress.sources.formats.hdf5.write.rewrite import rewrite, with_tail_of
from tcompress.sources.model import Slot

# New gaps are left alone while they are under this share of the file, or under this size.
GAP_SHARE, GAP_BYTES = 0.05, 1 << 16


@contextmanager
def hdf5_slots(path: Path, is_netcdf: bool, names: Collection[str], pool: Executor) -> Iterator[dict[str, Slot]]:
    """Find the holes of the named variables in a restored skeleton. No other dataset is touched."""
    load_plugins()
    size = path.stat().st_size
    with hdf5_errors(f"cannot write {path.name}"), with_tail_of(path, path):
        with h5py.File(path, "r+", rdcc_nbytes=0) as file:
            found = datasets(file, is_netcdf)
            before = sum(item.id.get_storage_size() for item in found.values())
            with ExitStack() as stack:
                slots: dict[str, Slot] = {}
                for name, item in found.items():
                    members = {member.name(name): member for member in members_of(item)}
                    if members and all(each in names for each in members):
                        slots |= stack.enter_context(member_slots(path, item, members, pool))
                    elif name in names and (slot := slot_of(path, item, pool)):
                        slots[name] = slot
                refuse_lost_members(names, slots, found)
                yield slots
            growth = sum(item.id.get_storage_size() for item in found.values()) - before
            is_plain = all(map(is_copied_exactly, found.values()))
        gaps = path.stat().st_size - size - max(growth, 0)
        if is_plain and gaps > max(GAP_SHARE * size, GAP_BYTES):
            close_gaps(path)


def refuse_lost_members(names: Collection[str], slots: Collection[str], datasets: Collection[str]) -> None:
    """An h5py that does not know a record's type would leave zeros in the place of its members."""
    for name in names:
        if name not in slots and any(str(parent) in datasets for parent in PurePosixPath(name).parents):
            raise InputError(f"this h5py cannot write the type that holds {name}; upgrade it, and tcompress")


def slot_of(path: Path, dataset: h5py.Dataset, pool: Executor) -> Slot | None:
    dtype = array_dtype(dataset)
    if not dataset.id.get_storage_size() or holds_objects(dataset.id.get_type()):
        return None
    if dtype is None:
        raise InputError(f"this h5py cannot write the type of {dataset.name}; upgrade it, and tcompress")
    if dataset.chunks:
        slot = ChunkedSlot(dataset, dtype, pool)
        slot.vacate()
        return slot
    blocks = extents(dataset)
    return None if blocks is None else FlatArray.packed(path, int(blocks[0, 0]), dataset.shape, dtype)


def is_copied_exactly(dataset: h5py.Dataset) -> bool:
    """Sequences and references would be converted on their way to another file."""
    kind = dataset.id.get_type()
    return not holds_objects(kind) or kind.get_class() == h5t.STRING


def close_gaps(path: Path) -> None:
    """Copy a file over itself, if all of it can be copied.

    A chunk that has grown by one byte no longer fits its old place, and where the places lie between
    headers, as they do for variables of few chunks, they cannot merge. The file may then double.
    """
    with drafts_folder(path.parent) as folder, suppress(InputError):
        with h5py.File(path, "r") as file:
            rewrite(file, folder / "copy", {})
        if (folder / "copy").stat().st_size < path.stat().st_size:
            system.replace(folder / "copy", path)
