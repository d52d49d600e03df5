"""The members of a joined archive: the files that went into it, each with its own part of the variables."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tcompress.base.arrays import Array, Sliceable
from tcompress.base.boxes import Box, Shape
from tcompress.base.names import local_name
from tcompress.errors import InputError
from tcompress.files.archives.interface import Archive, ArchivedVariable
from tcompress.files.archives.origin import Origin, distinct, seam_of
from tcompress.files.archives.view import View
from tcompress.files.fingerprints import digest
from tcompress.files.inputs import Inputs, open_inputs
from tcompress.sources.conversions import time_units
from tcompress.sources.joined import Manner, Seam
from tcompress.sources.layout import Layout
from tcompress.sources.model import Source, SourceVariable, listing
from tcompress.sources.tables import with_tables_split
from tcompress.spec.attributes import declared_missing

DIGEST_DIGITS = 24


def short_digest(path: Path) -> str:
    return digest(path.resolve())[:DIGEST_DIGITS]


def as_source(stored: ArchivedVariable) -> SourceVariable:
    values = View(stored, tuple(map(range, stored.shape)))
    declared = declared_missing(stored.dtype, stored.attrs).values
    fill = next((stored.dtype.type(value) for value in stored.missing.values if value not in declared), None)
    return SourceVariable(stored.name, values, stored.dims, stored.attrs, values.grain, default_fill=fill)


def archive_source(archive: Archive, path: Path) -> Source:
    """Describe an archive as if it were a file to encode."""
    variables = {name: as_source(stored) for name, stored in archive.variables.items()}
    format = archive.origin.files[0].format if archive.origin else "NETCDF4"
    return Source(
        path, format, variables, np.empty((0, 4), np.int64), archive.groups, archive.dimensions, archive.unlimited
    )


def member_source(whole: Source, archive: Archive, seams: Mapping[str, Seam], place: int) -> Source:
    """Describe one member's part of the `archive_source`."""
    variables = dict(whole.variables)
    for name, seam in seams.items():
        stored, axis = archive.variables[name], seam.axis
        picks: list[range | int] = list(map(range, stored.shape))
        picks[axis] = place if seam.stacked else range(*seam.edges[place : place + 2])
        dims = stored.dims and stored.dims[seam.stacked :]
        variables[name] = replace(variables[name], values=View(stored, tuple(picks)), dims=dims, grain=None)
    return replace(whole, variables=variables)


def seams_of(archive: Archive) -> dict[str, Seam]:
    count = archive.joining.file_count
    return {name: seam for name, stored in archive.variables.items() if (seam := seam_of(stored.notes, count))}


def manners_of(archive: Archive) -> dict[str, Manner]:
    """Tell how the archive's variables were joined, so that any files can be joined likewise."""
    variables, manners = {name: as_source(stored) for name, stored in archive.variables.items()}, {}
    for name, seam in seams_of(archive).items():
        times = time_units(variables[name], variables) if seam.conversions else None
        manners[name] = Manner(seam.axis, seam.stacked, bool(seam.conversions) and not times, times)
    return manners


def open_as_members(
    archive: Archive,
    paths: Sequence[Path],
    manners: Mapping[str, Manner],
    opener: Callable[[Path, Layout | None], Source],
) -> AbstractContextManager[Inputs]:
    """Open files as one, in the way that the archive's own were."""
    _, concat, layout = archive.joining

    def open_like_the_others(path: Path, layout: Layout | None) -> Source:
        return with_tables_split(opener(path, layout), archive.variables)

    return open_inputs(paths, concat, layout, open_like_the_others, manners if archive.origin else None)


def region_of(stored: ArchivedVariable, seam: Seam | None, files: range) -> Box:
    """Return the part of a variable that some members have."""
    whole = Box.whole(stored.shape)
    return whole.along(seam.axis, seam.edges[files.start], seam.edges[files.stop]) if seam else whole


@dataclass(frozen=True)
class Window:
    """A box of some values, as an array of its own."""

    whole: Sliceable
    box: Box

    @property
    def shape(self) -> Shape:
        return self.box.shape

    @property
    def dtype(self) -> np.dtype:
        return self.whole.dtype

    @property
    def is_fortran(self) -> bool:
        return getattr(self.whole, "is_fortran", False)

    def __getitem__(self, key: Any) -> Array:
        return self.whole[Box.of(key).moved(self.box.start).slices]


@dataclass(frozen=True)
class Repacked:
    """Joined values as the restored files would have them: converted back as recorded, and joined afresh."""

    joined: Sliceable
    recorded: Seam
    fresh: Seam

    @property
    def shape(self) -> Shape:
        return self.joined.shape

    @property
    def dtype(self) -> np.dtype:
        return self.joined.dtype

    def __getitem__(self, key: Any) -> Array:
        values = np.array(self.joined[key])
        for file, own, index in self.recorded.parts(Box.of(key)):
            recorded, fresh = self.recorded.conversions[file], self.fresh.conversions[file]
            values[(*index, ...)] = fresh.admitting(recorded).apply(recorded.undo(values[(*index, ...)], own))
        return values


class Members:
    """Finds members by their names."""

    def __init__(self, origin: Origin) -> None:
        self.names = distinct([each.name for each in origin.files])  # as `--split` writes them
        self.digests = origin.digests
        self._places: dict[str, list[int]] = {}
        for place, each in enumerate(origin.files):
            for name in {each.name, local_name(each.name), self.names[place]}:
                self._places.setdefault(name, []).append(place)

    def named(self, name: str) -> int:
        if (name := local_name(name)) not in self.names:
            raise InputError(f"there is no member {name}; there are: {listing(self.names, 12)}")
        return self.names.index(name)

    def candidates(self, path: Path) -> list[int]:
        """Return the members that a file may be. A member that was appended is known by its digest, and comes first."""
        parts = path.absolute().parts
        names = ("_".join(parts[start:]) for start in range(1, len(parts)))  # with folders, where those told them apart
        places = [place for name in names for place in self._places.get(name, ())]
        own = short_digest(path) if any(self.digests[place] for place in places) else None
        return sorted(
            (place for place in places if self.digests[place] in ("", own)), key=lambda p: not self.digests[p]
        )

    def places(self, paths: Sequence[Path]) -> list[int] | None:
        """Return the member that each file is, if each is one."""
        found: dict[int, None] = {}
        for path in paths:
            # A file that has changed since still goes by its name, so that the comparison tells how.
            likely = (*self.candidates(path), *self._places.get(path.name, ()))
            if (place := next((each for each in likely if each not in found), None)) is None:
                return None
            found[place] = None
        return list(found)
