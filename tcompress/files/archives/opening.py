"""Opening a compressed file by its content."""

from contextlib import AbstractContextManager, closing
from pathlib import Path

from tcompress.container.format.frames import MAGIC
from tcompress.errors import InputError
from tcompress.files.archives.interface import Archive
from tcompress.files.archives.tcz import TczArchive
from tcompress.files.work import Work
from tcompress.sources.formats.registry import head_of, recognise
from tcompress.spec.tiers import checked_tier


def open_archive(
    path: Path, work: Work | None = None, or_marked: bool = False, tier: int | None = None
) -> AbstractContextManager[Archive]:
    """Open a .tcz file, or a filtered netCDF-4 or HDF5 file.

    With `or_marked`, the latter may have kept only its marks, as when another tool has copied it without the filter.
    """
    head, work = head_of(path), work or Work.of()
    if head.startswith(MAGIC) or not (format := recognise(path, head)):
        return closing(TczArchive(path, work, tier=tier))
    if not format.has_filters:
        raise InputError(f"{path} was not compressed by tcompress")
    checked_tier(tier or 0, 1)
    from tcompress.files.archives.filtered import FilteredArchive

    return closing(FilteredArchive(path, work, or_marked))
