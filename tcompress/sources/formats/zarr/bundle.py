"""A store's skeleton as one run of bytes: a table, which chunks each array has, and all its other files.

formats/sources.md specifies it.
"""

import bisect
import itertools
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tcompress.base import disk
from tcompress.base.arrays import Array
from tcompress.base.names import local_name
from tcompress.errors import CorruptError, InputError
from tcompress.sources.formats.zarr.members import StoreMembers, stays_inside

LENGTH_BYTES = 8
COPY_BYTES = 8 << 20
Table = list[tuple[str, int]]  # names, each with a number of bytes


class Bundle:
    """The bytes, which are read from the store's files only when they are asked for."""

    dtype = np.dtype("u1")

    def __init__(self, members: StoreMembers, kept: list[str], present: Mapping[str, Array]) -> None:
        bitmaps = {name: np.packbits(each).tobytes() for name, each in present.items()}
        arrays, files = [(name, len(each)) for name, each in bitmaps.items()], [(n, members.sizes[n]) for n in kept]
        table = json.dumps({"arrays": arrays, "files": files}, separators=(",", ":")).encode()
        self._head = b"".join([len(table).to_bytes(LENGTH_BYTES, "little"), table, *bitmaps.values()])
        self._members, self._names = members, kept
        self._starts = list(itertools.accumulate((size for _, size in files), initial=len(self._head)))
        self.shape = (self._starts[-1],)

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        start, stop, _ = key[0].indices(self.shape[0])
        found = bytearray(self._head[start:stop])
        while (at := start + len(found)) < stop:
            index = bisect.bisect_right(self._starts, at) - 1
            count = min(stop, self._starts[index + 1]) - at
            if len(part := self._members.read(self._names[index], at - self._starts[index], count)) != count:
                raise InputError(f"the store's {self._names[index]} changed while it was being read")
            found += part
        return np.frombuffer(found, self.dtype)


def unpack(path: Path) -> dict[str, bytes]:
    """Put a store that lacks its arrays' chunks in the place of a bundle. Return each array's bitmap of chunks."""
    with disk.drafts_folder(path.parent) as folder, path.rename(folder / "bundle").open("rb") as bundle:
        arrays, files = _tables(bundle, os.fstat(bundle.fileno()).st_size)
        bitmaps = {name: bundle.read(size) for name, size in arrays}
        path.mkdir()
        for name, size in files:
            member, is_folder = path / name, name.endswith("/")
            try:
                (member if is_folder else member.parent).mkdir(parents=True, exist_ok=True)
                if not is_folder:
                    with member.open("xb") as file:
                        for start in range(0, size, COPY_BYTES):
                            file.write(bundle.read(min(COPY_BYTES, size - start)))
            except (FileExistsError, NotADirectoryError) as error:
                raise InputError(f"the store's {name} has the name of another member, on this file system") from error
    return bitmaps


def _tables(bundle: BinaryIO, size: int) -> tuple[Table, Table]:
    length = int.from_bytes(bundle.read(LENGTH_BYTES), "little")
    try:
        table = json.loads(bundle.read(min(length, size)))
        arrays, files = ([(name, count) for name, count in table[key]] for key in ("arrays", "files"))
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        raise CorruptError(f"the list of the store's members does not parse: {error}") from error
    for name in [name for name, _ in arrays if name != ""] + [name for name, _ in files]:
        if not stays_inside(name):
            raise CorruptError(f"the stored name {name!r} leads outside its store")
        if local_name(name) != name:
            raise InputError(f"this system allows no file named {name!r}, as the store has; decode to .nc or .h5")
    counts = [count for _, count in arrays + files]
    are_sound = all(isinstance(count, int) and count >= 0 for count in counts)
    if not are_sound or any(n.endswith("/") and c for n, c in files) or LENGTH_BYTES + length + sum(counts) != size:
        raise CorruptError("the store's members do not add up to its skeleton")
    return arrays, files
