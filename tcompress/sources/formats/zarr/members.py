"""The files of a store, in a folder or in a zip archive. A folder's name ends with a slash."""

import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any, Protocol

from tcompress.errors import InputError
from tcompress.sources.formats.zarr.store import NODE_FILES, walk


class StoreMembers(Protocol):
    sizes: dict[str, int]  # in the order of the names

    def read(self, name: str, start: int = 0, count: int = -1) -> bytes: ...

    def store(self) -> Any:
        """Return the same files as the zarr library reads them."""


class FolderMembers:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.sizes = dict(sorted((name, 0 if name.endswith("/") else status.st_size) for name, status in walk(path)))

    def read(self, name: str, start: int = 0, count: int = -1) -> bytes:
        with (self.path / name).open("rb") as file:
            file.seek(start)
            return file.read(count)

    def store(self) -> Any:
        from zarr.storage import LocalStore

        return LocalStore(self.path, read_only=True)


class ZipMembers:
    """zarr rewrites a member by adding another of its name, so the last one counts."""

    def __init__(self, path: Path) -> None:
        self.path, self.archive = path, zipfile.ZipFile(path)
        self.sizes = dict(sorted({each.filename: each.file_size for each in self.archive.infolist()}.items()))

    def read(self, name: str, start: int = 0, count: int = -1) -> bytes:
        try:
            with self.archive.open(name) as file:
                file.seek(start)
                return file.read(count)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(f"cannot read {name} in {self.path}: {error}") from error

    def store(self) -> Any:
        from zarr.core.sync import sync
        from zarr.storage import ZipStore

        return sync(ZipStore.open(self.path, mode="r"))


def is_zipped_store(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return not set(NODE_FILES).isdisjoint(archive.namelist())
    except zipfile.BadZipFile:
        return False


def members_of(path: Path) -> StoreMembers:
    members = FolderMembers(path) if path.is_dir() else ZipMembers(path)
    if odd := [name for name in members.sizes if not stays_inside(name)]:
        raise InputError(f"{path} has a member named {odd[0]!r}, which is no place in a store")
    return members


def stays_inside(name: Any) -> bool:
    """Tell whether a member's name leads to a place inside its store.

    >>> [stays_inside(name) for name in ("a/0.0", "a/", "../a", "/a", "a/../../b", "")]
    [True, True, False, False, False, False]
    """
    return isinstance(name, str) and "\0" not in name and not {"", ".", ".."} & {*name.removesuffix("/").split("/")}


def zip_up(folder: Path) -> None:
    """Put a zip archive in the place of a folder. The chunks are compressed already."""
    scratch = Path(tempfile.mkdtemp(dir=folder.parent))
    moved = folder.rename(scratch / "store")
    with zipfile.ZipFile(folder, "x") as archive:
        for name, _ in walk(moved):
            if not name.endswith("/"):
                archive.write(moved / name, name)
                (moved / name).unlink()
    shutil.rmtree(scratch)
