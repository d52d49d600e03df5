"""The bytes of an HDF5 file that are no longer part of it.

HDF5 leaves deleted datasets, attributes and strings where they lay, and nothing deleted may travel in a
skeleton. So a byte is kept only if it is a dataset's, or the library reads it on a walk through all the
metadata, or it belongs to an index that such a structure points to. Headers and heaps lose their free space.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from tcompress.codec.settings import Array
from tcompress.errors import InputError
from tcompress.sources.hdf5 import global_heap, structures
from tcompress.sources.hdf5.disk import Disk, Fields, Run, open_disk
from tcompress.sources.hdf5.structures import Block, ObjectHeader, Tree
from tcompress.sources.hdf5.walk import Walk, WatchedFile
from tcompress.sources.model import pieces_around

# A shorter run of zeros costs less to keep than to describe.
SHORTEST_HOLE = 4096
CACHE_IMAGE = b"MDCI"


@dataclass(frozen=True)
class Leftovers:
    runs: Array  # rows of (offset, length)
    patches: dict[int, bytes]  # the checksums that hold once those runs are zeros, by offset
    notes: list[str]


def leftovers(path: Path) -> Leftovers:
    with WatchedFile(path) as watched, h5py.File(watched, "r") as file, open_disk(path) as disk:
        walk = Walk(file, watched)
        reads, watched.reads = watched.reads, {}
        if overlaps(np.concatenate([*walk.stored, as_rows((offset, 1) for offset in reads)])):
            raise InputError(f"{path} is damaged: a dataset's values overlap another part of the file")
        if any(disk.read(offset, 4) == CACHE_IMAGE for offset in reads):
            raise InputError(f"{path} holds an image of HDF5's cache, which hides its structure; h5clear -m removes it")
        blocks = list(live_blocks(disk, reads, walk.headers))
        cleared = [block.cleared(disk) for block in blocks]
        free, notes = as_rows(run for runs, _ in cleared for run in runs), []
        metadata = [(block.offset, block.size) for block in blocks]
        if walk.follow_references():
            # Such an object may be half overwritten, so it is kept as read, and never parsed.
            metadata += watched.reads.items()
            notes.append("a reference still leads to a dataset or group with no name, so that is kept")
        runs = unused_runs(disk, walk, as_rows(metadata), free)
    patches = {offset: checksum for _, each in cleared for offset, checksum in each.items()}
    return Leftovers(np.concatenate([runs, free]), patches, notes)


def unused_runs(disk: Disk, walk: Walk, metadata: Array, free: Array) -> Array:
    """Find what is neither metadata, nor a dataset's, nor live in the global heap."""
    used = np.concatenate([metadata, [(0, disk.base)], *walk.stored])
    live_metadata = outside(np.concatenate([outside(metadata, disk.end), free]), disk.end)
    values = (global_heap.stored_bytes(disk, dataset) for dataset in walk.pointing)
    roots = itertools.chain(disk.contents(live_metadata.tolist()), *values)
    heaps = global_heap.live_runs(disk, outside(used, disk.end).tolist(), roots)
    # Bytes past the declared end stay: another program appended them.
    unused = outside(np.concatenate([used, as_rows(heaps)]), disk.end).tolist()
    return as_rows((at, length) for at, length in unused if length >= SHORTEST_HOLE or any(disk.read(at, length)))


def as_rows(runs: Iterable[Run]) -> Array:
    return np.array(list(runs), np.int64).reshape(-1, 2)


def outside(runs: Array, end: int) -> Array:
    return pieces_around(runs[runs[:, 0] < end], end)[:, :2]


def overlaps(runs: Array) -> bool:
    runs = runs[np.argsort(runs[:, 0])]
    return bool(np.any(runs[:-1].sum(axis=1) > runs[1:, 0]))


def live_blocks(disk: Disk, reads: dict[int, int], headers: set[int]) -> Iterator[Block]:
    """Yield every structure but the global heap, given the offset and length of each read of a walk."""
    # HDF5 reads a fixed amount of a header or a heap before it knows its size, and then any more.
    rests = set()
    for offset, length in sorted(reads.items()):
        signature = disk.read(offset, 5)
        if (offset, length) in rests:
            continue
        if offset - disk.base in headers or offset == disk.extension:
            header = ObjectHeader(disk, offset)
            rests.add((offset + length, header.blocks[0].size - length))
            yield from header.blocks
            for heap, names in header.heaps.items():
                yield from structures.named_heap(disk, heap, names)
        elif signature == b"HEAP\0":
            prefix, names_block = structures.local_heap(disk, offset)
            if names_block.offset == offset + prefix.size:
                rests.add((offset + length, prefix.size + names_block.size - length))
            yield from (prefix, names_block)
        elif signature == global_heap.SIGNATURE:
            rests.add((offset + length, Fields(disk, offset + 8).length() - length))
        else:
            yield Block(offset, length)
            yield from unread_parts(disk, signature, offset, length)


def unread_parts(disk: Disk, signature: bytes, offset: int, length: int) -> Iterable[Block]:
    """Return what a structure points to, where HDF5 may need that only for writing."""
    match signature:
        case b"BTHD\0":
            return Tree(disk, offset).blocks
        case b"FSHD\0":
            return structures.free_list(disk, offset)
        case b"EASB\0":
            return structures.paged_blocks(disk, offset, length)
        case b"SMTB\0":
            return structures.shared_messages(disk, offset, length)
    return ()
