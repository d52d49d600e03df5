"""Checksums of the datasets that a filtered file keeps exact, which HDF5 itself leaves unchecked.

They are kept in the note of one field. Other programs copy that note into the files that they derive, where it no
longer holds. So it comes with a fingerprint of the file, and only in that very file is a mismatch called damage.
"""

import json
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tcompress.filters import sealed
from tcompress.sources.formats.hdf5.check import indexing
from tcompress.sources.formats.hdf5.objects import objects, plain_attrs
from tcompress.sources.formats.hdf5.pipeline import filters, missing_filter
from tcompress.sources.formats.hdf5.storage import HDF5_ERRORS, hdf5_errors, leaves
from tcompress.sources.model import listing

KEY = "checksums"
# An attribute holds 64 KiB at most, so each dataset falls by its name into one of so many sets, which have one each.
SETS = 2048


def checksums_note(field: h5py.Dataset) -> dict[str, Any]:
    """Return what to add to a field's note, once the file's values are all written."""
    sets = exact_sets(field.file).items()
    sums = {key: checksum(members.values()) for key, members in sets if are_readable(members.values())}
    return {KEY: {"file": fingerprint(field), "sets": sums}} if sums else {}


def check(path: Path) -> tuple[list[str], list[str]]:
    """Return the faults of a filtered file's exact datasets, and remarks on any that cannot be checked."""
    faults, unchecked = [], list[str]()
    with hdf5_errors(f"cannot read {path}"), h5py.File(path) as file:
        recorded, is_as_written = recorded_in(file)
        for key, members in exact_sets(file).items():
            is_covered = key in recorded and are_readable(members.values())
            try:
                if is_covered and checksum(members.values()) == recorded[key]:
                    continue
            except HDF5_ERRORS as error:
                faults.append(f"cannot read {' or '.join(members)}: {error}")
                continue
            if is_covered and is_as_written:
                faults.append(f"{' or '.join(members)} was damaged or changed since the file was written")
            else:
                unchecked += members
    why = "as where another program or an older tcompress wrote the file, or a filter is not installed"
    return faults, [f"no checksum covers {listing(unchecked, 8)}, {why}"] if unchecked else []


def recorded_in(file: h5py.File) -> tuple[dict[str, str], bool]:
    """Return the recorded checksums, and whether they were recorded for this file."""
    for _, item in objects(file):
        if isinstance(item, h5py.Dataset) and is_field(item):
            try:
                noted = json.loads(item.attrs[sealed.ATTRIBUTE])[KEY]
                return dict(noted["sets"]), noted["file"] == fingerprint(item)
            except (KeyError, TypeError, ValueError):
                continue
    return {}, False


def is_field(dataset: h5py.Dataset) -> bool:
    return any(each.id == sealed.FILTER_ID for each in filters(dataset))


def are_readable(datasets: Iterable[h5py.Dataset]) -> bool:
    return not any(missing_filter(filters(each)) for each in datasets)


def fingerprint(field: h5py.Dataset) -> str:
    """Sum up where a field lies, which changes if a file is written anew, and the history that an editor adds to."""
    first = field.id.chunk_iter(lambda chunk: (chunk.byte_offset, chunk.size)) or ()  # stops at the first result
    history = np.ravel(plain_attrs(field.file).get("history", "")).astype(str).tolist()
    return digest([json.dumps([h5py.h5o.get_info(field.id).addr, *first, *history]).encode()])


def exact_sets(file: h5py.File) -> dict[str, dict[str, h5py.Dataset]]:
    """Sort the datasets into sets, each under a key that sums up its members' names, shapes and blocks."""
    sets: dict[int, dict[str, h5py.Dataset]] = {}
    for name, item in sorted(dict(objects(file)).items()):
        is_here = isinstance(item, h5py.Dataset) and not item.is_virtual and not item.external
        if is_here and not is_field(item) and item.id.get_storage_size():
            sets.setdefault(zlib.crc32(name.encode()) % SETS, {})[name] = item
    return {digest(map(outline, members.items())): members for members in sets.values()}


def outline(member: tuple[str, h5py.Dataset]) -> bytes:
    name, dataset = member
    return json.dumps([name, dataset.shape, indexing.block_shape(dataset)]).encode()


def checksum(datasets: Iterable[h5py.Dataset]) -> str:
    blocks = (values for each in datasets for _, values in indexing.blocks(each))
    return digest(part for values in blocks for leaf in leaves(values) for part in as_bytes(leaf))


def as_bytes(leaf: Any) -> Iterable[bytes]:
    """Spell out one of the `leaves` of some values. Of a reference, only whether it is null counts."""
    if isinstance(leaf, bytes):
        yield from (len(leaf).to_bytes(8, "little"), leaf)
    elif isinstance(leaf, list | tuple):
        for part in leaf:
            yield from as_bytes(part)
    else:
        yield (leaf if isinstance(leaf, int) else int(bool(leaf))).to_bytes(8, "little")


def digest(parts: Iterable[bytes]) -> str:
    total = 0
    for part in parts:
        total = zlib.crc32(part, total)
    return f"{total:08x}"
