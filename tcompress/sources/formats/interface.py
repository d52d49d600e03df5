"""What tcompress asks of a source format."""

import filecmp
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import cast

from tcompress.container.format.loss import Loss
from tcompress.errors import InputError
from tcompress.sources.formats.export import ExportContents
from tcompress.sources.layout import Layout
from tcompress.sources.marks import Mark
from tcompress.sources.model import Slot, Source


class Format(ABC):
    """A format must recognise its files and read them in two ways. The rest is what it can do beyond that."""

    names: tuple[str, ...]  # of its variants, as `Source.format` gives them and .tcz files store them
    family: str  # what `decode --format` calls it
    also_readable_as: tuple[str, ...] = ()  # other families, whose programs read its files as they are
    suffixes: tuple[str, ...] = ()  # those that ask for `export`, the usual one first
    dialect_suffixes: tuple[str, ...] = ()  # of formats built on it, which a file is only if its source was
    is_single_array = False  # a file holds one array, and no name for it
    is_restored = True  # else only the variables come back, in a file of its `family`
    is_netcdf = False
    has_filters = False  # its files can hold the tcompress HDF5 filter
    has_records = False  # files can be joined by `set_record_count`

    def belongs_to(self, family: str) -> bool:
        return self.is_restored and family in (self.family, *self.also_readable_as)

    # Reading

    @abstractmethod
    def recognises(self, path: Path, head: bytes) -> bool:
        """Tell by its content whether a file is of this format. `head` is its first 16 bytes."""

    @abstractmethod
    def open(self, path: Path, layout: Layout | None) -> Source:
        """List a file's variables, whose values are then read a box at a time."""

    def losses(self, source: Source) -> dict[str, Loss | None]:
        """Return the errors that each variable has from an earlier encoding, where the file tells them."""
        return {name: Loss.marked(each.attrs) for name, each in source.variables.items()}

    # Verifying

    @abstractmethod
    def through_library(self, source: Source, layout: Layout | None) -> Source:
        """Read the same file with the format's usual library, so that a fault in `open` cannot hide itself."""

    def lost_part(self, original: Source, skeleton: Path) -> str:
        """Name a part of the original, other than its variables' values, that a restored skeleton lacks."""
        return "the array" if original.carried and not filecmp.cmp(original.path, skeleton, shallow=False) else ""

    # Restoring, in the order of the calls

    def mark_skeleton(self, path: Path, marks: Mapping[str, Mark]) -> None:  # noqa: B027
        """Mark the lossy variables before their values are written, if the format does it then."""

    def set_record_count(self, path: Path, count: int) -> None:
        """Make room in a skeleton for so many records."""
        raise InputError(f"{self.family} files have no records")

    def slots(
        self, path: Path, layout: Layout | None, names: Collection[str], pool: Executor
    ) -> AbstractContextManager[dict[str, Slot]]:
        """Open a skeleton for the named variables' values. By default the arrays that `open` gives take them."""
        variables = self.open(path, layout).variables
        return nullcontext({name: cast(Slot, each.values) for name, each in variables.items()})

    def mark_filled(self, path: Path, marks: Mapping[str, Mark]) -> None:  # noqa: B027
        """Mark the lossy variables after their values are written, if the format does it then."""

    # Exporting

    def export(self, path: Path, contents: ExportContents) -> AbstractContextManager[dict[str, Slot]]:
        """Define a new file, and open it for its variables' values."""
        raise InputError(f"new {self.names[0]} files cannot be written")


class UnknownFormat(Format):
    """A format that a newer tcompress has named in a file. The variables can still be written in another."""

    def __init__(self, name: str) -> None:
        self.names, self.family = (name,), name.lower()

    def recognises(self, path: Path, head: bytes) -> bool:
        return False

    def open(self, path: Path, layout: Layout | None) -> Source:
        raise InputError(f"the format {self.names[0]} needs a newer tcompress")

    def through_library(self, source: Source, layout: Layout | None) -> Source:
        return self.open(source.path, layout)
