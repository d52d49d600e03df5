"""What a .tcz file remembers of the files that it was made from, in its notes."""

import itertools
import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any

from tcompress.base.names import local_name
from tcompress.container.format.metadata import parsing
from tcompress.container.read.file import StoredFile
from tcompress.container.read.variable import StoredVariable
from tcompress.errors import CorruptError
from tcompress.files.inputs import Inputs
from tcompress.sources.conversions import Conversion
from tcompress.sources.formats.interface import Format
from tcompress.sources.formats.registry import format_named
from tcompress.sources.joined import Seam
from tcompress.sources.layout import Layout, layout_note, noted_layout
from tcompress.sources.skeleton import StoredSkeleton, skeleton_size

NOTE = "origin"
SKELETON = "skeleton"
# A variable's note of how many of the first members have values that their own packing holds exactly.
ON_GRID_NOTE = "on_grid"


def _are_counts(*values: Any) -> bool:
    return all(isinstance(value, Integral) and int(value) >= 0 for value in values)


@dataclass(frozen=True)
class OriginalFile:
    name: str
    format: str
    size: int
    skeleton: int  # where its skeleton starts in the blob

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or self.name in ("", ".", "..") or "/" in self.name:
            raise CorruptError(f"the stored file name {self.name!r} is not a plain name")
        if not isinstance(self.format, str) or not _are_counts(self.size, self.skeleton):
            raise CorruptError(f"the stored format or size of {self.name} is invalid")


@dataclass(frozen=True)
class Origin:
    files: list[OriginalFile]
    variables: int  # how many came from those; a writer may append others
    concat: str | None
    raw: Any  # the `layout_note`
    dimensions: dict[str, int]
    unlimited: list[str]
    carried: dict[str, str]
    notes: list[str]
    appended: list[list[str]] = field(default_factory=list)  # the digests of the files that each append added

    @classmethod
    def of_inputs(cls, inputs: Inputs) -> "Origin":
        starts = itertools.accumulate(map(skeleton_size, inputs.files), initial=0)
        files = [
            OriginalFile(name, source.format, size, start)
            for name, source, (size, _), start in zip(plain_names(inputs.paths), inputs.files, inputs.stamps, starts)
        ]
        whole = inputs.whole
        carried = {name: why for source in inputs.files for name, why in source.carried.items()}
        return cls(
            files,
            len(whole.variables),
            inputs.concat,
            layout_note(inputs.layout),
            whole.dimensions,
            list(whole.unlimited),
            carried,
            whole.notes,
        )

    @classmethod
    def of(cls, file: StoredFile) -> "Origin | None":
        """Return nothing for a file that was written array by array."""
        if NOTE not in file.notes:
            return None
        try:
            noted = file.notes[NOTE]
            origin = cls(**noted | {"files": [OriginalFile(**each) for each in noted["files"]]})
            origin._check()
        except (TypeError, LookupError, ValueError, AttributeError) as error:
            raise CorruptError(f"the note on the file's origin does not parse: {error}") from error
        return origin

    def _check(self) -> None:
        noted_layout(self.raw)
        texts = self.concat or "", *self.unlimited, *self.carried.values(), *self.notes, *self.digests
        are_counts = _are_counts(self.variables, *self.dimensions.values())
        if not (self.batches[0] and are_counts and all(isinstance(text, str) for text in texts)):
            raise ValueError("it has a value of the wrong type, or lists no file")

    def as_note(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value or key != "appended"}

    @property
    def batches(self) -> list[range]:
        """The files that were encoded together: the first ones, and then those of each append."""
        sizes = [len(digests) for digests in self.appended]
        edges = itertools.accumulate([len(self.files) - sum(sizes), *sizes], initial=0)
        return list(itertools.starmap(range, itertools.pairwise(edges)))

    @property
    def digests(self) -> list[str]:
        """Of each file, or nothing if it is one of the first."""
        return [""] * len(self.batches[0]) + [digest for digests in self.appended for digest in digests]

    @property
    def format(self) -> Format:
        """The format of the first file."""
        return format_named(self.files[0].format)

    @property
    def layout(self) -> Layout | None:
        return noted_layout(self.raw)

    def skeleton(self, file: StoredFile, index: int) -> StoredSkeleton:
        if SKELETON not in file.blobs:
            raise CorruptError("the source's structure is lost; --var '*' writes the variables to a new file")
        return StoredSkeleton(file.blobs[SKELETON], self.files[index].skeleton)

    def seam(self, variable: StoredVariable) -> Seam | None:
        return seam_of(variable.notes, len(self.files))


def seam_of(notes: Mapping[str, Any], file_count: int) -> Seam | None:
    """Undo `seam_note`, given all of a variable's notes."""
    if "seam" not in notes:
        return None
    with parsing():
        axis, stacked, lengths, *conversions = notes["seam"]
        lengths = lengths * file_count if len(lengths) == 1 else lengths
        if len(lengths) != file_count or len(conversions) not in (0, file_count):
            raise ValueError(f"a variable's seam is not that of {file_count} files")
        if not _are_counts(axis, *lengths, notes.get(ON_GRID_NOTE, 0)):
            raise ValueError("a variable's seam has no whole numbers for its axis and lengths")
        edges = tuple(itertools.accumulate(lengths, initial=0))
        return Seam(axis, edges, stacked, tuple(map(Conversion.of_note, conversions)))


def seam_note(seam: Seam) -> list[Any]:
    lengths = seam.lengths if len(set(seam.lengths)) > 1 else seam.lengths[:1]
    return [seam.axis, seam.stacked, lengths, *(each.as_note() for each in seam.conversions)]


def rounding_of(notes: Mapping[str, Any]) -> float:
    """Return a variable's `Seam.rounding` from its notes."""
    with parsing():
        return max((Conversion.of_note(each).rounding for each in notes.get("seam", ())[3:]), default=0.0)


def plain_names(paths: list[Path]) -> list[str]:
    """Name each file without its folder, unless only folders tell the files apart."""
    if len({path.name for path in paths}) == len(paths):
        return [path.name for path in paths]
    root = os.path.commonpath([path.absolute() for path in paths])
    return ["_".join(path.absolute().relative_to(root).parts) for path in paths]


def distinct(names: list[str]) -> list[str]:
    """Return names that this system allows, and number those that repeat. Some file systems take no notice of case.

    >>> distinct(["a.nc", "A.nc", "a-2.nc", "a.nc"])
    ['a.nc', 'A-3.nc', 'a-2.nc', 'a-4.nc']
    """
    names = [local_name(name) for name in names]
    taken, result = {name.casefold() for name in names}, []
    numbers: dict[str, Iterator[int]] = {}
    for name in names:
        key, path = name.casefold(), Path(name)
        if key in numbers:
            while name.casefold() in taken:
                name = f"{path.stem}-{next(numbers[key])}{path.suffix}"
            taken.add(name.casefold())
        else:
            numbers[key] = itertools.count(2)
        result.append(name)
    return result
