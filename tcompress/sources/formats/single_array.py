"""What the formats of one uncompressed array have in common."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.errors import InputError
from tcompress.sources.access.flat import FlatArray, packed_strides
from tcompress.sources.formats.export import ExportContents
from tcompress.sources.formats.interface import Format
from tcompress.sources.layout import Layout, RawLayout
from tcompress.sources.model import Slot, Source, SourceVariable, listing, pieces_around

NAME = "data"
MAPPED_BYTES = 1 << 24


class SingleArray(Format):
    """A header, which may be empty, and then the values."""

    is_single_array = True

    @abstractmethod
    def map(self, path: Path, layout: Layout | None) -> Array:
        """Map a file's values with NumPy."""

    @abstractmethod
    def header(self, shape: Shape, dtype: np.dtype) -> bytes:
        """Return what comes before the values in a new file."""

    def through_library(self, source: Source, layout: Layout | None) -> Source:
        def mapped() -> Array:
            return self.map(source.path, layout)

        variables = {name: replace(each, values=Mapped.of(mapped)) for name, each in source.variables.items()}
        return replace(source, variables=variables)

    def export(self, path: Path, contents: ExportContents) -> AbstractContextManager[dict[str, Slot]]:
        if len(contents.variables) != 1:
            names = listing(list(contents.variables), 12)
            raise InputError(f"a {self.family} file holds one array; choose it with --var, from: {names}")
        ((name, variable),) = contents.variables.items()
        shape, dtype = variable.values.shape, variable.values.dtype
        with path.open("wb") as file:
            slot = FlatArray.packed(path, file.write(self.header(shape, dtype)), shape, dtype)
            file.truncate(slot.end)
        return nullcontext({name: slot})


def strides_of(layout: RawLayout) -> Shape:
    step = -1 if layout.fortran else 1
    return packed_strides(layout.shape[::step], layout.dtype.itemsize)[::step]


def single_array(path: Path, format: str, offset: int, layout: RawLayout) -> Source:
    values = FlatArray(path, offset, layout.shape, layout.dtype, strides_of(layout))
    pieces = pieces_around(np.array([offset, values.end - offset]), path.stat().st_size)
    return Source(path, format, {NAME: SourceVariable(NAME, values)}, pieces)


@dataclass(frozen=True)
class Mapped:
    """A .npy or raw file. It is mapped anew for each box, as the pages that a map has read count as memory."""

    map: Callable[[], Array]
    shape: Shape
    dtype: np.dtype
    is_fortran: bool

    @classmethod
    def of(cls, mapped: Callable[[], Array]) -> "Mapped":
        values = mapped()
        return cls(mapped, values.shape, values.dtype, not values.flags.c_contiguous)

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        box = Box.of(key)
        values = np.empty(box.shape, self.dtype, "F" if self.is_fortran else "C")
        self._copy(box, values)
        return values

    def _copy(self, box: Box, values: Array) -> None:
        """Copy in halves while a box is spread over much of the file, since the system maps the pages around it."""
        mapped = self.map()[box.key]
        spans = [(length - 1) * stride for length, stride in zip(mapped.shape, mapped.strides)]
        if sum(spans) <= MAPPED_BYTES:
            values[...] = mapped
            return
        axis = spans.index(max(spans))
        start, half, stop = box.start[axis], values.shape[axis] // 2, box.stop[axis]
        halves = box.along(axis, start, start + half), box.along(axis, start + half, stop)
        for own, part in zip(halves, np.split(values, [half], axis)):
            self._copy(own, part)
