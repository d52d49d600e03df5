"""Deleting sources whose archive has been verified and synced."""

import glob
import os
import re
import sys
import tempfile
from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tcompress.base import locks
from tcompress.base.system import system
from tcompress.errors import InputError
from tcompress.files.fingerprints import Fingerprint
from tcompress.sources.formats.hdf5.disk import is_hdf5
from tcompress.sources.model import listing

# Text that describes data in other files: XDMF, NcML, GrADS, ParaView, VisIt and GDAL.
DESCRIPTOR_SUFFIXES = (".xdmf", ".xmf", ".ncml", ".ctl", ".pvd", ".series", ".visit", ".vrt")
# A source that is a folder moves into a folder of this name first, so that a kill leaves no half of it in place.
DISCARDED = ".tcompress-removed-"
NEEDED = "is kept: it is needed by"


class Dependents:
    """Which of some files need which others."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._needing: dict[Path, list[Path]] = {}
        for path in paths:
            with suppress(InputError, OSError):  # What cannot be read cannot lead a reader to another file.
                for needed in {Path(os.path.realpath(each)) for each in _needed_by(path)}:
                    for each in (needed, *needed.parents):  # it may lie in a source that is a folder
                        self._needing.setdefault(each, []).append(path)

    @classmethod
    def beside(cls, paths: Iterable[Path]) -> "Dependents":
        """Look in the folders of some paths."""
        return cls(each for folder in {path.parent for path in paths} for each in folder.iterdir())

    def removable(self, paths: Collection[Path]) -> dict[Path, None]:
        """Return those of some sources that can all go, each after the ones that need it."""
        gone: dict[Path, None] = {}
        while free := [path for path in paths if path not in gone and not self.reason_to_keep(path, gone)]:
            gone |= dict.fromkeys(free)
        return gone

    def reason_to_keep(self, path: Path, gone: Container[Path] = ()) -> str:
        if path.is_symlink():
            return f"{path} is kept: it is a symbolic link"
        real = path.resolve()
        others = [
            each
            for each in dict.fromkeys(self._needing.get(real, ()))
            if each.is_symlink() or (each not in gone and each.exists() and each.resolve() != real)
        ]
        return f"{path} {NEEDED} {listing(list(map(str, others)), 3)}" if others else ""


def _needed_by(path: Path) -> Iterator[Path]:
    names: Iterable[str] = ()
    if path.is_symlink():
        yield path
    elif path.is_file() and path.suffix.lower() in DESCRIPTOR_SUFFIXES:
        text = path.read_bytes().decode(sys.getfilesystemencoding(), "surrogateescape")
        names = {*re.findall(r"""[^\s"'<>:^\0]+""", text), *map(str.strip, re.findall(r"""[^\n"'<>:^\0]+""", text))}
        names = [name for name in names if os.path.lexists(path.parent / name)]
    elif path.is_file() and is_hdf5(path):
        from tcompress.sources.formats.hdf5.read.references import referenced_files

        names = referenced_files(path)
    for name in names:
        # Where a path leads nowhere, HDF5 tries its last part. In a virtual dataset, %b stands for a number.
        for place in (path.parent / name, path.parent / Path(name).name):
            pattern = glob.escape(str(place)).replace("%b", "[0-9]*").replace("%%", "%")
            yield from (place, *map(Path, glob.glob(pattern)))  # noqa: PTH207  (the pattern may be absolute)


def remove_source(path: Path, archived: Fingerprint) -> None:
    """Delete a source, unless it is no longer the one that was archived."""
    if path.is_file():
        locks.check_no_writer(path)
    if not archived.matches(path):
        raise InputError(f"{path} has changed since it was encoded, and was not removed")
    if path.is_dir():
        discarded = Path(tempfile.mkdtemp(prefix=DISCARDED, suffix=".partial", dir=path.parent))
        path.rename(discarded / path.name)
        system.remove_folder(discarded)
    else:
        system.remove_file(path)
