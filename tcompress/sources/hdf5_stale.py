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
from tcompress.errors import InputError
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
        is_unusual = properties.get_file_space_strategy()[1] or properties.get_sizes() != (8, 8)
        stored, has_references = walk(file)
        used = [stored, np.array([*watched.reads, (0, file.userblock_size)])]
        read_from = {offset for offset, _ in watched.reads}
    if overlaps(np.concatenate([stored, [(offset, 1) for offset in read_from]])):
        raise InputError(f"{path} is damaged: a dataset's values overlap another part of the file")
    if is_unusual or has_references:  # A reference may be the only way to an object.
        return np.empty((0, 2), np.int64)
    marked = [
        (offset, min(length, size - offset))
        for start, run_length in long_runs(np.concatenate(used), size).tolist()
        for offset, length in signed_structures(path, start, start + run_length, read_from)
    ]
    return long_runs(np.concatenate([*used, np.array(marked, np.int64).reshape(-1, 2)]), size)


def overlaps(runs: Array) -> bool:
    runs = runs[np.argsort(runs[:, 0])]
    return bool(np.any(runs[:-1].sum(axis=1) > runs[1:, 0]))


def long_runs(used: Array, size: int) -> Array:
    """Find the long gaps. One at the end stays: another program may have appended it."""
    runs = pieces_around(used, size)[:, :2]
    return runs[(runs[:, 1] >= SHORTEST_RUN) & (runs.sum(axis=1) < size)]


def walk(file: h5py.File) -> tuple[Array, bool]:
    """Read all the metadata. Return every dataset's extents, and whether anything holds references."""
    names, used, has_references = [b"."], [np.empty((0, 2), np.int64)], False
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
        has_references |= any(kind.detect_class(h5t.REFERENCE) for kind in types)
    return np.concatenate(used), has_references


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
