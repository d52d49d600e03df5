"""Opens .tcz files as lazy Datasets and DataTrees."""

import io
import os
import posixpath
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import (
    AbstractDataStore,
    BackendArray,
    BackendEntrypoint,
    CachingFileManager,
    StoreBackendEntrypoint,
)
from xarray.core import indexing

from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.container.format.frames import MAGIC, Commit
from tcompress.container.read.file import StoredFile
from tcompress.container.read.locations import anchored, is_url, local_path
from tcompress.container.read.variable import StoredVariable
from tcompress.errors import InputError
from tcompress.files.views import view


class Backend(BackendEntrypoint):
    description = "Open tcompress (.tcz) files"
    supports_groups = True

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        if isinstance(filename_or_obj, bytes | memoryview):
            return filename_or_obj[: len(MAGIC)] == MAGIC
        if hasattr(filename_or_obj, "read") and hasattr(filename_or_obj, "seek"):
            position = filename_or_obj.tell()
            filename_or_obj.seek(0)
            start = filename_or_obj.read(len(MAGIC))
            filename_or_obj.seek(position)
            return start == MAGIC
        if not isinstance(filename_or_obj, str | os.PathLike):
            return False
        if is_url(name := os.fspath(filename_or_obj)):
            return name.partition("?")[0].lower().endswith(".tcz")
        if not (path := local_path(name)).is_file():
            return path.suffix.lower() == ".tcz"
        with path.open("rb") as file:
            return self.guess_can_open(file)

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        mask_and_scale: Any = True,
        decode_times: Any = True,
        decode_timedelta: Any = None,
        decode_coords: Any = True,
        concat_characters: Any = True,
        use_cftime: Any = None,
        group: str | None = None,
        workers: int | None = None,
        memory: int = DEFAULT_MEMORY,
        storage_options: dict[str, Any] | None = None,
    ) -> xr.Dataset:
        opener = _Opener(filename_or_obj, workers=workers, memory=memory, storage_options=storage_options)
        manager = CachingFileManager(opener, mode="r")
        return StoreBackendEntrypoint().open_dataset(
            _Group(manager, group),
            drop_variables=drop_variables,
            mask_and_scale=mask_and_scale,
            decode_times=decode_times,
            decode_timedelta=decode_timedelta,
            decode_coords=decode_coords,
            concat_characters=concat_characters,
            use_cftime=use_cftime,
        )

    def open_groups_as_dict(
        self,
        filename_or_obj: Any,
        *,
        group: str | None = None,
        workers: int | None = None,
        memory: int = DEFAULT_MEMORY,
        storage_options: dict[str, Any] | None = None,
        **decoding: Any,
    ) -> dict[str, xr.Dataset]:
        opener = _Opener(filename_or_obj, workers=workers, memory=memory, storage_options=storage_options)
        manager = CachingFileManager(opener, mode="r")
        top = _Group(manager, group).path
        # Like xarray's own backends: paths are absolute, or else relative to the group that was asked for.
        return {
            posixpath.relpath(f"/{path}", f"/{top}") if group else f"/{path}": StoreBackendEntrypoint().open_dataset(
                _Group(manager, path), **decoding
            )
            for path in _groups(manager.acquire())
            if not top or f"{path}/".startswith(f"{top}/")
        }

    def open_datatree(self, filename_or_obj: Any, **options: Any) -> xr.DataTree:
        groups = self.open_groups_as_dict(filename_or_obj, **options)
        tree = xr.DataTree.from_dict(groups)
        tree.set_close(next(iter(groups.values())).close)
        return tree


class _Opener:
    """Opens a file as it was the first time, whenever xarray needs it after closing it."""

    def __init__(self, location: Any, **options: Any) -> None:
        self.location = io.BytesIO(location) if isinstance(location, bytes | memoryview) else anchored(location)
        self.options = options
        self.commit: Commit | None = None

    def __call__(self, mode: str) -> StoredFile:
        file = StoredFile(self.location, commit=self.commit, **self.options)
        self.commit = file.commit
        return file


def _groups(file: StoredFile) -> list[str]:
    """Return every group's path, parents first; the root's is empty."""
    paths = {"": None}
    for leaf in (*file.groups, *map(posixpath.dirname, file)):
        parts = leaf.strip("/").split("/")
        paths |= dict.fromkeys("/".join(parts[: depth + 1]) for depth in range(len(parts)))
    return list(paths)


def _chunks(variable: StoredVariable) -> tuple[Any, ...]:
    """A stream's chunks end wherever it was flushed."""
    return variable.block_lengths() if variable.declaration.role == "stream" else variable.chunk_shape


class _Group(AbstractDataStore):
    def __init__(self, manager: CachingFileManager, path: str | None) -> None:
        self.manager, self.path = manager, (path or "").strip("/")
        with manager.acquire_context() as file:
            if self.path and self.path not in _groups(file):
                raise InputError(f"there is no group {path!r}; there are {_groups(file)[1:]}")

    def get_variables(self) -> dict[str, xr.Variable]:
        return {
            posixpath.basename(name): self._lazy(variable)
            for name, variable in self.manager.acquire().items()
            if posixpath.dirname(name).strip("/") == self.path
        }

    def _lazy(self, variable: StoredVariable) -> xr.Variable:
        shape, data = variable.shape, indexing.LazilyIndexedArray(_Array(self.manager, variable))
        dims = variable.dims or tuple(f"dim{axis}_{length}" for axis, length in enumerate(shape))
        encoding = {"preferred_chunks": dict(zip(dims, _chunks(variable))), "original_shape": shape}
        return xr.Variable(dims, data, view(variable, {}).attrs, encoding)

    def get_attrs(self) -> dict[str, Any]:
        file = self.manager.acquire()
        return dict(file.groups.get(self.path, file.groups.get(f"/{self.path}", {})) if self.path else file.attrs)

    def close(self) -> None:
        self.manager.close()


class _Array(BackendArray):
    def __init__(self, manager: CachingFileManager, variable: StoredVariable) -> None:
        self.manager, self.name, self.shape, self.dtype = manager, variable.name, variable.shape, variable.dtype
        # xarray counts no time in units longer than a second.
        if self.dtype.kind in "mM" and np.can_cast(self.dtype, seconds := np.dtype(f"{self.dtype.kind}8[s]")):
            self.dtype = seconds

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> Any:
        with self.manager.acquire_context() as file:
            return np.asarray(file[self.name][key], self.dtype)
