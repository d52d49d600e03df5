"""The global heap, which holds variable-length values, and keeps them after their dataset is deleted.

It is collected like garbage. An object is live if its id, which is its collection's address and then its
index, stands anywhere in live bytes. A chance match can only keep too much.
"""

import io
import math
import re
from collections.abc import Iterable, Iterator

import h5py
import numpy as np
from h5py import h5d, h5f, h5p, h5s, h5t, h5z

from tcompress.codec.settings import Array
from tcompress.sources.hdf5.disk import WINDOW_BYTES, Disk, Run
from tcompress.sources.hdf5.pipeline import BYTE_FILTERS, filters, first_word, with_filters
from tcompress.sources.hdf5.storage import HDF5_ERRORS, extents, transfer
from tcompress.sources.model import whole

SIGNATURE = b"GCOL\x01"
INDEX_BYTES, INDEX_BITS = 4, 16  # an id has room for more than a collection can hold


def collections(disk: Disk, gaps: Iterable[Run]) -> dict[int, int]:
    """Find the offset and the size of whatever looks like a collection."""
    found = {}
    for offset, window in disk.windows(gaps):
        for match in re.finditer(SIGNATURE, window):
            size = int.from_bytes(window[match.start() + 8 : match.start() + 8 + disk.length_bytes], "little")
            if offset + match.start() + size <= disk.end:
                found[offset + match.start()] = size
    return found


def live_runs(disk: Disk, gaps: Iterable[Run], roots: Iterable[bytes]) -> list[Run]:
    """Return the collections that the roots lead to, less the contents of their dead objects and free space."""
    sizes, runs = collections(disk, gaps), []
    try:
        live = new = mentioned(disk, sizes, roots)
    except HDF5_ERRORS:  # Some ids cannot be seen, so any object may be live.
        return list(sizes.items())
    while new.size:  # An object may hold ids itself.
        contents = (
            data[start:stop]
            for _, data, indices in holding(disk, sizes, new)
            for index, start, stop in objects(disk, data)
            if index in indices
        )
        new = np.setdiff1d(mentioned(disk, sizes, contents), live, assume_unique=True)
        live = np.union1d(live, new)
    for offset, data, indices in holding(disk, sizes, live):
        kept = 0
        for index, start, stop in objects(disk, data):
            if index not in indices and data[start:stop].strip(b"\0"):
                runs.append((offset + kept, start - kept))
                kept = stop
        runs.append((offset + kept, len(data) - kept))
    return runs


def mentioned(disk: Disk, sizes: dict[int, int], blocks: Iterable[bytes]) -> Array:
    """Return the ids in some bytes, sorted, each as one number."""
    found, addresses = [np.empty(0, np.int64)], np.fromiter(sizes, np.int64) - disk.base
    for block in batched(blocks) if sizes else ():
        # Ids may start at any byte.
        count = max(len(block) - disk.address_bytes - INDEX_BYTES + 1, 0)
        numbers = np.ndarray(count, f"<u{disk.address_bytes}", block, strides=1)
        places = np.flatnonzero((numbers >= addresses.min()) & (numbers <= addresses.max()))
        indices = np.ndarray(count, f"<u{INDEX_BYTES}", block[disk.address_bytes :], strides=1)[places]
        numbers = numbers[places].astype(np.int64)
        is_id = np.isin(numbers, addresses) & (indices > 0) & (indices < 1 << INDEX_BITS)
        found.append((numbers[is_id] + disk.base) << INDEX_BITS | indices[is_id])
    return np.unique(np.concatenate(found))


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


def objects(disk: Disk, data: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield each object's index, and where its contents start and stop in a collection. Index 0 is free space."""
    at = header = padded(8 + disk.length_bytes)
    while at + header <= len(data):
        index = int.from_bytes(data[at : at + 2], "little")
        length = int.from_bytes(data[at + 8 : at + 8 + disk.length_bytes], "little")
        stop = min(at + (header + padded(length) if index else max(length, header)), len(data))
        yield index, at + header, stop
        at = stop
    yield 0, at, len(data)


def padded(length: int) -> int:
    return length + -length % 8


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
    if any(each.id not in (*BYTE_FILTERS, h5z.FILTER_SHUFFLE) for each in pipeline):
        raise ValueError("a filter depends on the type")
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
            transfer(h5d.open(scratch.id, b"twin"), whole(values.shape), values)
            yield values.tobytes()


def scratch_like(disk: Disk) -> h5py.File:
    """Make a file in memory whose addresses are as long as those of another."""
    sizes, access = h5p.create(h5p.FILE_CREATE), h5p.create(h5p.FILE_ACCESS)
    sizes.set_sizes(disk.address_bytes, disk.length_bytes)
    access.set_fileobj_driver(h5py.h5fd.fileobj_driver, io.BytesIO())
    return h5py.File(h5f.create(b"scratch", fcpl=sizes, fapl=access))
