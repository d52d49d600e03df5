"""Any file that an installed xarray backend reads. Its variables are kept, and not the file itself."""

from collections.abc import Collection
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from pathlib import Path

from tcompress.errors import InputError
from tcompress.extras import needs
from tcompress.sources.formats.interface import Format
from tcompress.sources.layout import Engine, Layout
from tcompress.sources.model import Slot, Source


class ThroughXarray(Format):
    names = ("XARRAY",)
    family = "netcdf"
    is_restored = False

    def recognises(self, path: Path, head: bytes) -> bool:
        return False

    def open(self, path: Path, layout: Layout | None) -> Source:
        with needs("xarray"):
            from tcompress.sources.formats.xarray.engines import open_with

        if not isinstance(layout, Engine):
            raise InputError(f"name the xarray backend that reads {path}, with --engine")
        return open_with(layout.name, path, self.names[0])

    def through_library(self, source: Source, layout: Layout | None) -> Source:
        return source

    def lost_part(self, original: Source, skeleton: Path) -> str:
        return ""

    def slots(
        self, path: Path, layout: Layout | None, names: Collection[str], pool: Executor
    ) -> AbstractContextManager[dict[str, Slot]]:
        raise InputError("files that were read with --engine cannot be given back; decode to one .nc file")
