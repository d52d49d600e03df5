"""Space that an HDF5 file no longer uses.

HDF5 leaves deleted datasets and superseded chunks where they lay. Such old values would not compress,
so the skeleton omits every long run of bytes that belongs to no dataset, is not read by a walk through
all the metadata, and lies near no mark of a structure that the walk might pass over.
"""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5o, h5t

from tcompress.codec.settings import Array
from tcompress.sources.hdf5_storage import extents
from tcompress.sources.model import pieces_around

SHORTEST_RUN = 2048
WINDOW_BYTES = 16 << 20
# The structures that a walk may leave unread, and how far each is taken to reach from its signature.
REACH = dict.fromkeys([b"FSSE", b"FHDB", b"SMLI"], 1 << 16)
REACH |= dict.fromkeys([b"BTHD", b"BTIN", b"BTLF", b"FSHD", b"FRHP", b"FHIB", b"SMTB"], 1 << 12)
GLOBAL_HEAP = b"GCOL"  # its length follows, after four more bytes
SIGNATURES = re.compile(b"|".join([GLOBAL_HEAP, *REACH]))
SCALE_LINKS = (b"DIMENSION_LIST", b"REFERENCE_LIST")


class WatchedFile(io.FileIO):
    """Notes the (offset, length) of each read."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.reads: list[tuple[int, int]] = []

    def readinto(self, buffer: Any) -> int:
        self.reads.append((self.tell(), len(buffer)))
        return super().readinto(buffer) or 0


def stale_extents(path: Path) -> Array:
    """Return the (offset, length) of runs that nothing in the file can reach."""
    size = path.stat().st_size
    with WatchedFile(path) as watched, h5py.File(watched, "r") as file:
        properties = file.id.get_create_plist()
        persists_free_space = properties.get_file_space_strategy()[1]
        used = None if persists_free_space or properties.get_sizes() != (8, 8) else walk(file)
        if used is None:
            return np.empty((0, 2), np.int64)
        used += [np.array([*watched.reads, (0, file.userblock_size)])]
        read_from = {offset for offset, _ in watched.reads}
    marked = [
        (offset, min(length, size - offset))
        for start, run_length in long_runs(np.concatenate(used), size).tolist()
        for offset, length in signed_structures(path, start, start + run_length, read_from)
    ]
    return long_runs(np.concatenate([*used, np.array(marked, np.int64).reshape(-1, 2)]), size)


def long_runs(used: Array, size: int) -> Array:
    """Find the long gaps. One at the end stays: another program may have appended it."""
    runs = pieces_around(used, size)[:, :2]
    return runs[(runs[:, 1] >= SHORTEST_RUN) & (runs.sum(axis=1) < size)]


def walk(file: h5py.File) -> list[Array] | None:
    """Read all the metadata, and return every dataset's extents.

    Return None if there are references, which may be the only way to an object.
    """
    names, used = [b"."], []
    h5o.visit(file.id, names.append)
    for name in names:
        item = h5o.open(file.id, name)
        h5o.get_info(item)
        attrs: list[bytes] = []
        h5a.iterate(item, attrs.append)
        types = [h5a.open(item, attr).get_type() for attr in attrs if attr not in SCALE_LINKS]
        if isinstance(item, h5g.GroupID):
            item.links.iterate(lambda link: None)
        if isinstance(item, h5d.DatasetID):
            types.append(item.get_type())
            if (blocks := extents(h5py.Dataset(item))) is not None:
                used.append(blocks)
        if any(kind.detect_class(h5t.REFERENCE) for kind in types):
            return None
    return used


def signed_structures(path: Path, start: int, stop: int, read_from: set[int]) -> Iterator[tuple[int, int]]:
    """Yield the (offset, length) of unread structures that may reach into a run."""
    with path.open("rb") as file:
        for base in range(max(start - max(REACH.values()), 0), stop, WINDOW_BYTES):
            file.seek(base)
            window = file.read(min(WINDOW_BYTES, stop - base) + 32)
            for match in SIGNATURES.finditer(window):
                at = match.start()
                if match[0] == GLOBAL_HEAP:
                    yield base + at, int.from_bytes(window[at + 8 : at + 16], "little")
                elif base + at not in read_from:
                    yield base + at, REACH[match[0]]
