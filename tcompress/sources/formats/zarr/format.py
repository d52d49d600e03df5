"""zarr as a source format. Its library is optional, so each method imports what it needs."""

from collections.abc import Collection, Mapping
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from pathlib import Path

from tcompress.container.format.loss import Loss
from tcompress.extras import needs
from tcompress.sources.formats.export import ExportContents
from tcompress.sources.formats.interface import Format
from tcompress.sources.formats.zarr.members import is_zipped_store, zip_up
from tcompress.sources.formats.zarr.store import SUFFIX, is_store
from tcompress.sources.layout import Layout
from tcompress.sources.marks import Mark
from tcompress.sources.model import Slot, Source


class Zarr(Format):
    """A store is restored as a folder, unless its name ends with .zip."""

    names = ("ZARR",)
    family = "zarr"
    suffixes = (SUFFIX,)

    def recognises(self, path: Path, head: bytes) -> bool:
        return is_zipped_store(path) if head.startswith(b"PK\x03\x04") else is_store(path)

    def open(self, path: Path, layout: Layout | None) -> Source:
        with needs("zarr"):
            from tcompress.sources.formats.zarr.read import open_store

        return open_store(path, self.names[0])

    def losses(self, source: Source) -> dict[str, Loss | None]:
        from tcompress.sources.formats.zarr.read import loss_of

        return {name: loss_of(each) for name, each in source.variables.items()}

    def through_library(self, source: Source, layout: Layout | None) -> Source:
        from tcompress.sources.formats.zarr.read import through_zarr

        return through_zarr(source)

    def lost_part(self, original: Source, skeleton: Path) -> str:
        from tcompress.sources.formats.zarr.write import lost_file

        return lost_file(original.path, skeleton)

    def slots(
        self, path: Path, layout: Layout | None, names: Collection[str], pool: Executor
    ) -> AbstractContextManager[dict[str, Slot]]:
        with needs("zarr"):
            from tcompress.sources.formats.zarr.write import store_slots

        return store_slots(path)

    def mark_filled(self, path: Path, marks: Mapping[str, Mark]) -> None:
        from tcompress.sources.formats.zarr.write import mark_store

        mark_store(path, marks)
        if path.suffix.lower() == ".zip":
            zip_up(path)

    def export(self, path: Path, contents: ExportContents) -> AbstractContextManager[dict[str, Slot]]:
        with needs("zarr"):
            from tcompress.sources.formats.zarr.export import new_store

        return new_store(path, contents)
