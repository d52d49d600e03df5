"""Opening a compressed file."""

from pathlib import Path
from typing import cast

from tcompress.container.format.frames import MAGIC
from tcompress.container.read.file import StoredFile
from tcompress.errors import InputError
from tcompress.files.origin import Origin
from tcompress.files.work import Work
from tcompress.sources.bare import NPY_MAGIC
from tcompress.sources.classic import FORMATS
from tcompress.sources.detect import require_file
from tcompress.sources.hdf5.disk import is_hdf5


def open_archive(path: Path, work: Work | None = None, or_marked: bool = False) -> StoredFile:
    """Open a .tcz file, or a filtered netCDF-4 or HDF5 file as if it were one.

    With `or_marked`, the latter may have kept only its marks, as when another tool has copied it without the filter.
    """
    require_file(path)
    work = work or Work.of()
    with path.open("rb") as file:
        head = file.read(len(MAGIC))
    if head[:4] in FORMATS or head.startswith(NPY_MAGIC):
        raise InputError(f"{path} was not compressed by tcompress")
    if head != MAGIC and is_hdf5(path):
        from tcompress.files.filtered import FilteredFile

        return cast(StoredFile, FilteredFile(path, work, or_marked))
    return StoredFile(path, work.workers, work.memory // 2)


def carried_by(file: StoredFile) -> dict[str, str]:
    """Name what a file holds beside its variables, and say why each is not one."""
    if not isinstance(file, StoredFile):
        return file.source.carried
    origin = Origin.of(file)
    return origin.carried if origin else {}
