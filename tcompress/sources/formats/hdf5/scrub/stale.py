"""The bytes of an HDF5 file that are no longer part of it.

HDF5 leaves deleted datasets, attributes and strings where they lay, and nothing deleted may travel in a
skeleton. So a byte is kept only if it is a dataset's, or the library reads it on a walk through all the
metadata, or it belongs to an index that such a structure points to. Headers and heaps lose their free space.
Since to miss a structure would be to lose data, the result counts only once the library has confirmed it.
"""

import bisect
import io
import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tcompress.base.arrays import Array
from tcompress.errors import InputError
from tcompress.sources.formats.hdf5.check.inventory import Inventory
from tcompress.sources.formats.hdf5.disk import Disk, Fields, Run, open_disk
from tcompress.sources.formats.hdf5.scrub import global_heap, structures
from tcompress.sources.formats.hdf5.scrub.structures import MetadataBlock, ObjectHeader, Tree
from tcompress.sources.formats.hdf5.scrub.walk import Walk, WatchedFile
from tcompress.sources.formats.hdf5.storage import HDF5_ERRORS, with_small_cache
from tcompress.sources.model import pieces_around

# A shorter run of zeros costs less to keep than to describe.
SHORTEST_HOLE = 4096
CACHE_IMAGE = b"MDCI"
NAMELESS = "a reference still leads to a dataset or group with no name, so that is kept"
UNPROVEN = "the file's unused space could not be told for certain, so it is kept, with any deleted data that it holds"


@dataclass(frozen=True)
class Leftovers:
    runs: Array  # rows of (offset, length)
    patches: dict[int, bytes]  # the checksums that hold once those runs are zeros, by offset
    notes: list[str]


class ClearedFile(io.FileIO):
    """A file that reads as it will once its unused bytes are zeros."""

    def __init__(self, path: Path, stale: Leftovers) -> None:
        super().__init__(path)
        size = path.stat().st_size
        zeros = [(at, length, b"") for at, length in outside(outside(stale.runs, size), size).tolist()]
        self._changes = sorted(zeros + [(at, len(data), data) for at, data in stale.patches.items()])

    def readinto(self, buffer: Any) -> int:
        start, count = self.tell(), super().readinto(buffer) or 0
        first, last = (bisect.bisect_left(self._changes, (at,)) for at in (start, start + count))
        for at, length, data in self._changes[max(first - 1, 0) : last]:
            low, high = max(at, start), min(at + length, start + count)
            if low < high:
                memoryview(buffer)[low - start : high - start] = data[low - at : high - at] or bytes(high - low)
        return count


def leftovers(path: Path) -> Leftovers:
    """Find the unused bytes. They are dropped only if HDF5 reads the same from the file without them."""
    with WatchedFile(path) as watched, h5py.File(watched, "r") as file, open_disk(path) as disk:
        walk = Walk(with_small_cache(file), watched)
        if overlaps(np.concatenate([*walk.stored, as_rows((offset, 1) for offset in watched.reads)])):
            raise InputError(f"{path} is damaged: a dataset's values overlap another part of the file")
        if any(disk.read(offset, 4) == CACHE_IMAGE for offset in watched.reads):
            raise InputError(f"{path} holds an image of HDF5's cache, which hides its structure; h5clear -m removes it")
        with suppress(*HDF5_ERRORS):
            stale = presumed_leftovers(disk, walk)
            if all(window.count(0) == len(window) for window in disk.contents(stale.runs.tolist())):
                return stale
            watched.is_watched = False
            with ClearedFile(path, stale) as cleared, h5py.File(cleared, "r") as twin:
                if not Inventory(file, with_places=True).difference(Inventory(twin, with_places=True)):
                    return stale
    return Leftovers(as_rows([]), {}, [UNPROVEN])


def presumed_leftovers(disk: Disk, walk: Walk) -> Leftovers:
    reads, walk.watched.reads = walk.watched.reads, {}
    headers, has_nameless = set(walk.headers), walk.follow_references()
    # An object with no name may be half overwritten, so it is kept as read, and never parsed.
    unparsed = [MetadataBlock(*run) for run in walk.watched.reads.items() if has_nameless]
    blocks = [*live_blocks(disk, reads, headers, walk.names), *unparsed]
    cleared = [block.cleared(disk) for block in blocks]
    free = as_rows(run for runs, _ in cleared for run in runs)
    runs = unused_runs(disk, walk, as_rows((block.offset, block.size) for block in blocks), free)
    patches = {offset: checksum for _, each in cleared for offset, checksum in each.items()}
    return Leftovers(np.concatenate([runs, free]), patches, [NAMELESS] * has_nameless)


def unused_runs(disk: Disk, walk: Walk, metadata: Array, free: Array) -> Array:
    """Find what is neither metadata, nor a dataset's, nor live in the global heap."""
    used = np.concatenate([metadata, [(0, disk.base)], *walk.stored])
    live_metadata = outside(np.concatenate([outside(metadata, disk.end), free]), disk.end)
    values = (global_heap.stored_bytes(disk, dataset) for dataset in walk.pointing)
    roots = itertools.chain(disk.contents(live_metadata.tolist()), *values)
    heaps = global_heap.live_runs(disk, outside(used, disk.end).tolist(), roots, walk.widths)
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


def live_blocks(disk: Disk, reads: dict[int, int], headers: set[int], names: set[bytes]) -> Iterator[MetadataBlock]:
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
            for heap, tree in header.heaps.items():
                yield from structures.named_heap(disk, heap, tree)
        elif signature == b"HEAP\0":
            prefix, names_block = structures.local_heap(disk, offset, names)
            if names_block.offset == offset + prefix.size:
                rests.add((offset + length, prefix.size + names_block.size - length))
            yield from (prefix, names_block)
        elif signature == global_heap.SIGNATURE:
            rests.add((offset + length, Fields(disk, offset + 8).length() - length))
        else:
            yield MetadataBlock(offset, length)
            yield from unread_parts(disk, signature, offset, length)


def unread_parts(disk: Disk, signature: bytes, offset: int, length: int) -> Iterable[MetadataBlock]:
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
