"""Putting members back into a dataset of records."""

import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path

import h5py

from tcompress.base.boxes import grid
from tcompress.sources.access.flat import WINDOW_BYTES, FlatArray
from tcompress.sources.access.tiles import grow
from tcompress.sources.formats.hdf5.members import CompoundMember
from tcompress.sources.formats.hdf5.storage import record_dtype
from tcompress.sources.formats.hdf5.write.refill import ChunkedSlot
from tcompress.sources.model import Slot


@contextmanager
def member_slots(
    path: Path, dataset: h5py.Dataset, members: Mapping[str, CompoundMember], pool: Executor
) -> Iterator[dict[str, Slot]]:
    """Yield a slot for each member. Those of chunks meet in a scratch file, so that each chunk is filtered once."""
    shape, dtype = dataset.shape, record_dtype(dataset)
    if dataset.chunks is None or not dataset.size:
        records = FlatArray.packed(path, dataset.id.get_offset() if dataset.size else 0, shape, dtype)
        yield {name: member.in_file(records) for name, member in members.items()}
        return
    slot = ChunkedSlot(dataset, dtype, pool)
    slot.vacate()
    with tempfile.TemporaryDirectory(prefix=".tcompress-", dir=path.parent) as folder:
        records = FlatArray.packed(Path(folder, "records"), 0, shape, dtype)
        with records.path.open("wb") as file:
            file.truncate(records.end)
        yield {name: member.in_file(records) for name, member in members.items()}
        for box in grid(shape, grow(dataset.chunks, shape, WINDOW_BYTES // dtype.itemsize)):
            slot.write(box, records[box.slices])
