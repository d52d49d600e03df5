"""The global heap, which holds variable-length values, and keeps them after their dataset is deleted.

It is collected like garbage. An object is live if its id, which is its collection's address and then its
index, stands anywhere in live bytes. A chance match can only keep too much.

Small numbers do spell ids by chance, so text must pass a second test. An object with no zero byte can only be a
string or a sequence, and the id of such a value comes after the count of its elements.
"""

import io
import itertools
import math
import re
from collections.abc import Iterable, Iterator

import h5py
import numpy as np
from h5py import h5d, h5f, h5p, h5s, h5t, h5z

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box
from tcompress.sources.formats.hdf5.chunks import extents
from tcompress.sources.formats.hdf5.disk import WINDOW_BYTES, Disk, Run, padded
from tcompress.sources.formats.hdf5.pipeline import BYTE_FILTERS, filters, first_word, missing_filter, with_filters
from tcompress.sources.formats.hdf5.storage import HDF5_ERRORS, transfer

SIGNATURE = b"GCOL\x01"
INDEX_BYTES, INDEX_BITS = 4, 16  # an id has room for more than a collection can hold
COUNT_BYTES = 4


def collections(disk: Disk, gaps: Iterable[Run]) -> dict[int, int]:
    """Find the offset and the size of whatever looks like a collection."""
    found = {}
    for offset, window in disk.windows(gaps):
        for match in re.finditer(SIGNATURE, window):
            size = int.from_bytes(window[match.start() + 8 : match.start() + 8 + disk.length_bytes], "little")
            if offset + match.start() + size <= disk.end:
                found[offset + match.start()] = size
    return found


def live_runs(disk: Disk, gaps: Iterable[Run], roots: Iterable[bytes], widths: set[int]) -> list[Run]:
    """Return the collections that the roots lead to, less the contents of their dead objects and free space."""
    sizes, runs = collections(disk, gaps), []
    catalogue = Catalogue(disk, sizes, widths)
    try:
        live = new = catalogue.mentioned(roots)
    except HDF5_ERRORS:  # Some ids cannot be seen, so any object may be live.
        return list(sizes.items())
    while new.size:  # An object may hold ids itself.
        contents = (
            data[start:end]
            for _, data, indices in holding(disk, sizes, np.setdiff1d(new, catalogue.texts, assume_unique=True))
            for index, start, end, _ in objects(disk, data)
            if index in indices
        )
        new = np.setdiff1d(catalogue.mentioned(contents), live, assume_unique=True)
        live = np.union1d(live, new)
    for offset, data, indices in holding(disk, sizes, live):
        kept = 0
        for index, start, end, stop in objects(disk, data):
            free = end if index in indices else start
            if data[free:stop].strip(b"\0"):
                runs.append((offset + kept, free - kept))
                kept = stop
        runs.append((offset + kept, len(data) - kept))
    return runs


class Catalogue:
    """Finds ids, each as one number. `widths` are those of the elements of the file's variable-length types."""

    def __init__(self, disk: Disk, sizes: dict[int, int], widths: set[int]) -> None:
        self._disk, self._addresses, self._widths = disk, np.fromiter(sizes, np.int64) - disk.base, widths
        texts = (
            (offset << INDEX_BITS | index, end - start)
            for offset, size in sizes.items()
            for data in [disk.read(offset, size)]
            for index, start, end, _ in objects(disk, data)
            if index and data.find(0, start, end) < 0
        )
        table = np.fromiter(itertools.chain(texts, [(np.iinfo(np.int64).max, 0)]), (np.int64, 2))
        self.texts, self._lengths = table[np.argsort(table[:, 0])].T.copy()

    def mentioned(self, blocks: Iterable[bytes]) -> Array:
        found = [self._ids_in(block) for block in batched(blocks)] if self._addresses.size else []
        return np.unique(np.concatenate([np.empty(0, np.int64), *found]))

    def _ids_in(self, block: bytes) -> Array:
        width, block = self._disk.address_bytes, bytes(COUNT_BYTES) + block + bytes(16)

        def numbers(start: int, size: int) -> Array:  # Ids may start at any byte.
            return np.ndarray(len(block) - COUNT_BYTES - 16, f"<u{size}", block, start, strides=1)

        addresses = numbers(COUNT_BYTES, width)
        places = np.flatnonzero((addresses >= self._addresses.min()) & (addresses <= self._addresses.max()))
        counts, addresses, indices = (
            each[places].astype(np.int64)
            for each in (numbers(0, COUNT_BYTES), addresses, numbers(COUNT_BYTES + width, INDEX_BYTES))
        )
        ids = (addresses + self._disk.base) << INDEX_BITS | indices
        rows = np.searchsorted(self.texts, ids)
        fits = (self.texts[rows] != ids) | np.any([counts * each == self._lengths[rows] for each in self._widths], 0)
        return ids[fits & np.isin(addresses, self._addresses) & (indices > 0) & (indices < 1 << INDEX_BITS)]


def batched(blocks: Iterable[bytes]) -> Iterator[bytes]:
    batch = bytearray()
    for block in blocks:
        batch += block
        if len(batch) >= WINDOW_BYTES:
            yield bytes(batch)
            batch.clear()
    yield bytes(batch)


def holding(disk: Disk, sizes: dict[int, int], ids: Array) -> Iterator[tuple[int, bytes, set[int]]]:
    """Yield each collection that holds some of the ids: its offset, its bytes, and their indices."""
    offsets, firsts = np.unique(ids >> INDEX_BITS, return_index=True)
    for offset, indices in zip(offsets.tolist(), np.split(ids % (1 << INDEX_BITS), firsts[1:])):
        yield offset, disk.read(offset, sizes[offset]), set(indices.tolist())


def objects(disk: Disk, data: bytes) -> Iterator[tuple[int, int, int, int]]:
    """Yield each object's index, where its contents start and end, and where its padding stops. 0 is free space."""
    at = header = padded(8 + disk.length_bytes)
    while at + header <= len(data):
        index = int.from_bytes(data[at : at + 2], "little")
        length = int.from_bytes(data[at + 8 : at + 8 + disk.length_bytes], "little")
        stop = min(at + (header + padded(length) if index else max(length, header)), len(data))
        yield index, at + header, at + header + length, stop
        at = stop
    yield 0, at, at, len(data)


def stored_bytes(disk: Disk, dataset: h5py.Dataset) -> Iterator[bytes]:
    """Yield a dataset's values as the file holds them, before and after any filters."""
    if dataset.external:
        raise ValueError("the values lie in another file")
    if (blocks := extents(dataset)) is not None:
        yield from disk.contents(blocks.tolist())
        yield from unfiltered_chunks(disk, dataset) if filters(dataset) else ()


def unfiltered_chunks(disk: Disk, dataset: h5py.Dataset) -> Iterator[bytes]:
    """HDF5 would follow the ids while reading, so each chunk is read through a dataset of plain bytes."""
    pipeline, chunks = filters(dataset), list[h5d.StoreInfo]()
    if missing_filter(pipeline) or any(each.id not in (*BYTE_FILTERS, h5z.FILTER_SHUFFLE) for each in pipeline):
        raise ValueError("a filter is missing, or depends on the type")
    dataset.id.chunk_iter(chunks.append)
    with scratch_like(disk) as scratch:
        # Only storing a value tells how large it is in a file.
        early = h5p.create(h5p.DATASET_CREATE)
        early.set_alloc_time(h5d.ALLOC_TIME_EARLY)
        one = h5d.create(scratch.id, b"one", dataset.id.get_type().copy(), h5s.create(h5s.SCALAR), early)
        # Shuffle takes its width from the type, and HDF5 once gave it the size in memory.
        width = first_word(pipeline, h5z.FILTER_SHUFFLE) or 1
        values = np.empty(math.prod(dataset.chunks) * one.get_storage_size(), "u1").view(f"V{width}")
        chunked = with_filters(h5p.create(h5p.DATASET_CREATE), pipeline)
        chunked.set_chunk(values.shape)
        h5d.create(scratch.id, b"twin", h5t.py_create(values.dtype), h5s.create_simple(values.shape), chunked)
        for chunk in chunks:
            data = disk.read(chunk.byte_offset, chunk.size)
            h5d.open(scratch.id, b"twin").write_direct_chunk((0,), data, chunk.filter_mask)
            transfer(h5d.open(scratch.id, b"twin"), Box.whole(values.shape), values)
            yield values.tobytes()


def scratch_like(disk: Disk) -> h5py.File:
    """Make a file in memory whose addresses are as long as those of another."""
    sizes, access = h5p.create(h5p.FILE_CREATE), h5p.create(h5p.FILE_ACCESS)
    sizes.set_sizes(disk.address_bytes, disk.length_bytes)
    access.set_fileobj_driver(h5py.h5fd.fileobj_driver, io.BytesIO())
    return h5py.File(h5f.create(b"scratch", fcpl=sizes, fapl=access))
