"""Classic netCDF as a source format."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tcompress.sources.formats.classic.marks import mark_classic_skeleton
from tcompress.sources.formats.classic.ordinary import NO_LIBRARY, through_netcdf4
from tcompress.sources.formats.classic.read import VARIANTS, open_classic, set_record_count
from tcompress.sources.formats.interface import Format
from tcompress.sources.formats.netcdf.comparison import header_differences
from tcompress.sources.layout import Layout
from tcompress.sources.marks import Mark
from tcompress.sources.model import Source


class Classic(Format):
    """New netCDF files are always netCDF-4, so this format has no `export`."""

    names = tuple(VARIANTS.values())
    family = "netcdf"
    is_netcdf = True
    has_records = True

    def recognises(self, path: Path, head: bytes) -> bool:
        return head[:4] in VARIANTS

    def open(self, path: Path, layout: Layout | None) -> Source:
        return open_classic(path)

    def through_library(self, source: Source, layout: Layout | None) -> Source:
        try:
            return through_netcdf4(source)
        except UnicodeDecodeError:
            return replace(source, unchecked=[NO_LIBRARY])

    def lost_part(self, original: Source, skeleton: Path) -> str:
        if original.unchecked:
            return ""
        restored = self.through_library(open_classic(skeleton), None)
        return "the header" if any(header_differences(original, restored)) else ""

    def mark_skeleton(self, path: Path, marks: Mapping[str, Mark]) -> None:
        mark_classic_skeleton(path, marks)

    def set_record_count(self, path: Path, count: int) -> None:
        set_record_count(path, count)
