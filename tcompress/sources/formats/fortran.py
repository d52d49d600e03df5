"""The arrays in a Fortran program's sequential unformatted file, whose shape and type the user gives."""

import math
from collections.abc import Collection
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np

from tcompress.errors import InputError
from tcompress.sources.access.flat import FlatArray
from tcompress.sources.access.scattered import ScatteredArray
from tcompress.sources.access.tiles import Workspace, blocks
from tcompress.sources.formats.interface import Format
from tcompress.sources.formats.records import Markers, Record, record_length
from tcompress.sources.formats.single_array import NAME, strides_of
from tcompress.sources.layout import Layout, RawLayout, raw_only
from tcompress.sources.model import Slot, Source, SourceVariable, listing, pieces_around

_SCAN_BYTES = 1 << 20


class Fortran(Format):
    """Each record of the array's size is a variable. If there is none, records of one length make up the array."""

    family = "raw"
    is_single_array = True  # Usually; in any case the file has no names for its arrays.

    def __init__(self, markers: Markers) -> None:
        self.markers = markers
        self.names = (f"FORTRAN_{markers.size}{'BE' if markers.is_big_endian else 'LE'}",)

    def recognises(self, path: Path, head: bytes) -> bool:
        return False

    def open(self, path: Path, layout: Layout | None) -> Source:
        layout = raw_only(layout)
        dtype = layout.dtype
        if self.markers.is_big_endian and dtype.str[0] == "<":
            raise InputError(f"{path} has big-endian Fortran records; give --dtype '{dtype.newbyteorder('>').str}'")
        arrays = self._arrays(path, layout)
        variables = {
            name: SourceVariable(name, each, pinned="integers" if _holds_integers(each) else "")
            for name, each in arrays.items()
        }
        holes = np.array([run for each in arrays.values() for run in each.runs])
        return Source(path, self.names[0], variables, pieces_around(holes, path.stat().st_size))

    def through_library(self, source: Source, layout: Layout | None) -> Source:
        """No library reads subrecords. Whatever bytes `open` does not take for values are in the skeleton."""
        return source

    def slots(
        self, path: Path, layout: Layout | None, names: Collection[str], pool: Executor
    ) -> AbstractContextManager[dict[str, Slot]]:
        return nullcontext(dict(self._arrays(path, raw_only(layout))))

    def _arrays(self, path: Path, layout: RawLayout) -> dict[str, ScatteredArray]:
        by_length: dict[int, dict[str, Record]] = {}
        for number, record in enumerate(self.markers.records(path, layout.offset) or (), start=1):
            by_length.setdefault(record_length(record), {})[f"record{number}"] = record
        size = math.prod(layout.shape) * layout.dtype.itemsize
        if not (fitting := [n for n, records in by_length.items() if size in (n, n * len(records))]):
            found = listing([f"{len(by_length[n]):,} of {n:,} bytes" for n in sorted(by_length, reverse=True)], 4)
            raise InputError(f"{path} has Fortran records ({found}), but {layout} takes {size:,}")
        records = by_length[length := max(fitting)]
        if length != size or len(records) == 1:
            records = {NAME: [run for record in records.values() for run in record]}
        return {
            name: ScatteredArray(path, 0, layout.shape, layout.dtype, strides_of(layout), tuple(runs))
            for name, runs in records.items()
        }


def _holds_integers(values: FlatArray) -> bool:
    """Tell a record of integers or flags, which may be as long as a field's. As floats they are subnormal or NaN."""
    if values.dtype.kind != "f":
        return False
    has_subnormals = False
    for box in blocks(values, None, Workspace(_SCAN_BYTES)):
        with np.errstate(invalid="ignore"):
            sizes = np.abs(values[box.slices])
            if np.any(sizes >= np.finfo(values.dtype).smallest_normal):
                return False
            has_subnormals |= bool(np.any(sizes > 0))
    return has_subnormals


FORTRAN_FORMATS = tuple(Fortran(Markers(size, is_big)) for size in (4, 8) for is_big in (False, True))
