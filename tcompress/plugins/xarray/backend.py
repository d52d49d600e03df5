"""Opens .tcz files as lazy Datasets and DataTrees."""

import io
import os
import posixpath
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypedDict, Unpack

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
from tcompress.files.archives.losses import loss_of, mark_for
from tcompress.files.decoding.selection import view


class Decoding(TypedDict, total=False):
    """xarray's keywords for applying the CF conventions; see `xarray.open_dataset`."""

    drop_variables: str | Iterable[str] | None
    mask_and_scale: bool | Mapping[str, bool]
    decode_times: Any
    decode_timedelta: Any
    decode_coords: bool | str
    concat_characters: bool | Mapping[str, bool]
    use_cftime: bool | Mapping[str, bool] | None


class Keywords(Decoding, total=False):
    """Also the group to open, and the keywords of `tcompress.open`."""

    group: str | None
    tier: int | None
    workers: int | None
    memory: int
    storage_options: dict[str, Any] | None


class Backend(BackendEntrypoint):
    """The engine "tcompress" of `xarray.open_dataset` and `open_datatree`, which find it without an import."""

    description = "Open tcompress (.tcz) files"
    supports_groups = True
    open_dataset_parameters = ("filename_or_obj", *Keywords.__annotations__)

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

    def open_dataset(self, filename_or_obj: Any, **keywords: Unpack[Keywords]) -> xr.Dataset:  # type: ignore[override]
        return _dataset(_manager(filename_or_obj, keywords), keywords.get("group"), keywords)

    def open_groups_as_dict(  # type: ignore[override]
        self, filename_or_obj: Any, **keywords: Unpack[Keywords]
    ) -> dict[str, xr.Dataset]:
        manager, group = _manager(filename_or_obj, keywords), keywords.get("group")
        top = _Group(manager, group).path
        # Like xarray's own backends: paths are absolute, or else relative to the group that was asked for.
        return {
            posixpath.relpath(f"/{path}", f"/{top}") if group else f"/{path}": _dataset(manager, path, keywords)
            for path in _groups(manager.acquire())
            if not top or f"{path}/".startswith(f"{top}/")
        }

    def open_datatree(  # type: ignore[override]
        self, filename_or_obj: Any, **keywords: Unpack[Keywords]
    ) -> xr.DataTree:
        groups = self.open_groups_as_dict(filename_or_obj, **keywords)
        tree = xr.DataTree.from_dict(groups)
        tree.set_close(next(iter(groups.values())).close)
        return tree


def _manager(source: Any, keywords: Keywords) -> CachingFileManager:
    if unknown := sorted(keywords.keys() - Keywords.__annotations__.keys()):
        raise TypeError(f"the tcompress engine takes no keyword {unknown[0]!r}")
    location = io.BytesIO(source) if isinstance(source, bytes | memoryview) else anchored(source)
    options = keywords.get("workers"), keywords.get("memory", DEFAULT_MEMORY), keywords.get("storage_options")
    return CachingFileManager(_Opener(partial(StoredFile, location, *options, tier=keywords.get("tier"))), mode="r")


def _dataset(manager: CachingFileManager, group: str | None, keywords: Keywords) -> xr.Dataset:
    decoding: dict[str, Any] = {name: value for name, value in keywords.items() if name in Decoding.__annotations__}
    return StoreBackendEntrypoint().open_dataset(_Group(manager, group), **decoding)


class _Opener:
    """Opens a file as it was the first time, whenever xarray needs it after closing it."""

    def __init__(self, open_file: Callable[..., StoredFile]) -> None:
        self.open_file = open_file
        self.commit: Commit | None = None

    def __call__(self, mode: str) -> StoredFile:
        file = self.open_file(commit=self.commit)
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


def _attrs(variable: StoredVariable) -> dict[str, Any]:
    """A lossy variable says so, as it does in a decoded file, since xarray may write it anywhere."""
    attrs, loss = view(variable, {}).attrs, loss_of(variable)
    return dict(mark_for(variable, loss).applied(attrs) if loss.is_lossy else attrs)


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
        return xr.Variable(dims, data, _attrs(variable), encoding)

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
