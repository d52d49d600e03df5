"""Writing variables to a new store, of format 3 and as xarray reads it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from tcompress.base.names import local_name
from tcompress.errors import InputError
from tcompress.sources.access.tiles import grow
from tcompress.sources.formats.export import CHUNK_CELLS, ExportContents, LibrarySlot, time_attrs
from tcompress.sources.formats.netcdf.export import split_fill
from tcompress.sources.formats.zarr.attributes import FILL, encoded_fill, json_attrs
from tcompress.sources.formats.zarr.chunks import quietly
from tcompress.sources.formats.zarr.members import stays_inside
from tcompress.sources.formats.zarr.store import NODE_FILES
from tcompress.sources.model import Slot, SourceVariable, unnamed_dim


@contextmanager
def new_store(path: Path, contents: ExportContents) -> Iterator[dict[str, Slot]]:
    for name in (*filter(None, contents.groups), *contents.variables):
        is_plain = stays_inside(name.lstrip("/")) and "\\" not in name and local_name(name) == name
        if not is_plain or not set(NODE_FILES).isdisjoint(name.split("/")):
            raise InputError(f"a zarr store cannot have a member named {name!r}; use .nc or .h5")
    try:
        with quietly():
            root = zarr.create_group(zarr.storage.LocalStore(path), zarr_format=3)
            for name, attrs in contents.groups.items():
                (root.require_group(name) if name else root).update_attributes(json_attrs(attrs))
            slots = {name: _add(root, variable) for name, variable in contents.variables.items()}
            zarr.consolidate_metadata(root.store)
    except (ValueError, TypeError) as error:
        raise InputError(f"cannot write {path.name} as zarr: {error}") from error
    yield slots


def _add(root: Any, variable: SourceVariable) -> Slot:
    shape, dtype = variable.values.shape, variable.values.dtype
    stored = np.dtype("i8" if dtype.kind in "Mm" else object if dtype.kind == "U" else dtype.newbyteorder("="))
    fill, attrs = split_fill(variable.attrs | time_attrs(dtype), stored)
    if stored.kind not in "iufc" or not isinstance(fill, int | float | complex | np.number):
        fill = None
    chunks = grow((1,) * len(shape), shape, CHUNK_CELLS)
    array = root.create_array(
        variable.name.lstrip("/"),
        shape=shape,
        dtype=str if stored.kind == "O" else stored,
        chunks=chunks,
        fill_value=fill,
        attributes=json_attrs(attrs) | ({} if fill is None else {FILL: encoded_fill(fill, stored)}),
        dimension_names=variable.dims or [unnamed_dim(axis, length) for axis, length in enumerate(shape)],
        config={"write_empty_chunks": True},  # A chunk that is left out would lose the bits of its NaNs.
    )
    return LibrarySlot(array, shape, dtype, chunks or None, stored)
