"""Where the variables of a classic netCDF file lie.

The netCDF library tells no offsets, and reads a truncated file as zeros, so the header is parsed here.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tcompress.base.boxes import grid
from tcompress.errors import InputError
from tcompress.sources.access.flat import WINDOW_BYTES, FlatArray, packed_strides
from tcompress.sources.conventions import netcdf_default_fill
from tcompress.sources.model import Attrs, Source, SourceVariable, pieces_around, plain_text

VARIANTS = {b"CDF\x01": "NETCDF3_CLASSIC", b"CDF\x02": "NETCDF3_64BIT_OFFSET", b"CDF\x05": "NETCDF3_64BIT_DATA"}
TYPES = dict(enumerate(["i1", "S1", ">i2", ">i4", ">f4", ">f8", "u1", ">u2", ">u4", ">i8", ">u8"], start=1))
DIMENSION_TAG, VARIABLE_TAG, ATTRIBUTE_TAG = 10, 11, 12


@dataclass(frozen=True)
class VariableEntry:
    """A variable as the header declares it. The record dimension has length 0."""

    name: str
    dims: tuple[str, ...]
    lengths: tuple[int, ...]
    attrs: Attrs
    dtype: np.dtype
    begin: int

    @property
    def is_record(self) -> bool:
        return self.lengths[:1] == (0,)

    @property
    def step_bytes(self) -> int:
        """The bytes in one record, or in the whole of a fixed variable."""
        return self.dtype.itemsize * math.prod(self.lengths[self.is_record :])


class Header:
    """The parsed header."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file, self._left = file, size
        magic = self._take(4)
        self.format = VARIANTS[magic]
        self.count_bytes = 8 if magic[3] == 5 else 4
        self._offset_bytes = 4 if magic[3] == 1 else 8
        records = self._count()
        self.records = None if records == 256**self.count_bytes - 1 else records  # None: never counted
        self.dims = [(self._name(), self._count()) for _ in self._items(DIMENSION_TAG)]
        self.attrs = self._attrs()
        self.entries = [self._entry() for _ in self._items(VARIABLE_TAG)]
        self.end = size - self._left

    def _take(self, count: int) -> bytes:
        padded = count + -count % 4
        if padded > self._left:
            raise ValueError("it runs past the end of the file")
        self._left -= padded
        return self._file.read(padded)[:count]

    def _number(self, width: int) -> int:
        return int.from_bytes(self._take(width), "big")

    def _count(self) -> int:
        return self._number(self.count_bytes)

    def _name(self) -> str:
        """Some writers count the zeros after a name in its length. The netCDF library stops at the first."""
        return plain_text(self._take(self._count()).partition(b"\0")[0])

    def _items(self, tag: int) -> range:
        found, count = self._number(4), self._count()
        if found != tag and (found or count):
            raise ValueError(f"it has tag {found} where {tag} belongs")
        return range(count)

    def _attrs(self) -> Attrs:
        return {self._name(): self._value() for _ in self._items(ATTRIBUTE_TAG)}

    def _value(self) -> Any:
        dtype = np.dtype(TYPES[self._number(4)])
        raw = self._take(self._count() * dtype.itemsize)
        if dtype.kind == "S":
            return plain_text(raw.rstrip(b"\0"))
        values = np.frombuffer(raw, dtype).astype(dtype.newbyteorder("="))
        return values[0] if values.size == 1 else values

    def _entry(self) -> VariableEntry:
        name = self._name()
        dims = [self.dims[self._count()] for _ in range(self._count())]
        attrs = self._attrs()
        dtype = np.dtype(TYPES[self._number(4)])
        self._count()  # The declared size overflows at 4 GiB, so it is computed instead.
        names, lengths = tuple(dim[0] for dim in dims), tuple(dim[1] for dim in dims)
        return VariableEntry(name, names, lengths, attrs, dtype, self._number(self._offset_bytes))


def open_classic(path: Path) -> Source:
    size = path.stat().st_size
    with path.open("rb") as file:
        try:
            header = Header(file, size)
        except (ValueError, LookupError) as error:
            raise InputError(f"{path} has a damaged netCDF header: {error}") from error
    in_records = [entry for entry in header.entries if entry.is_record]
    first, stride, padding = record_layout(in_records, size)
    records = header.records if header.records is not None else max(size - first, 0) // max(stride, 1)

    unused = gaps(header, size)
    variables, holes = {}, [(first, records * stride), *unused]
    for entry in header.entries:
        values = locate(path, entry, records, stride)
        if all(values.shape) and values.end > size:
            raise InputError(f"{path} is cut short: {entry.name} ends at byte {values.end:,} of {size:,}")
        if entry.name in variables or (all(values.shape) and entry.begin < header.end):
            raise InputError(f"{path} has a damaged netCDF header: {entry.name} clashes with another part")
        fill = netcdf_default_fill(entry.dtype)
        variables[entry.name] = SourceVariable(entry.name, values, entry.dims, entry.attrs, default_fill=fill)
        if not entry.is_record:
            holes.append((entry.begin, entry.step_bytes))

    pieces = pieces_around(np.array(holes), size).tolist()
    for entry, length in zip(in_records, padding):
        offset = entry.begin + entry.step_bytes
        count = min(records, (size - offset - length) // stride + 1) if length else 0
        if count > 0:
            pieces.append([offset, length, count, stride])
    unlimited = tuple(name for name, length in header.dims if length == 0)
    table = np.array(pieces, np.int64)
    source = Source(path, header.format, variables, table, {"": header.attrs}, dict(header.dims), unlimited)
    if any(holds_something(path, *gap) for gap in unused):
        source.notes.append("leftover bytes between the header and the values are left out, and come back as zeros")
    return source


def gaps(header: Header, size: int) -> list[tuple[int, int]]:
    """Find the unused space before and between the variables, where deleted attributes and moved values linger."""
    used = [(0, header.end)]
    used += [(each.begin, each.step_bytes + -each.step_bytes % 4) for each in header.entries if not each.is_record]
    records = min((each.begin for each in header.entries if each.is_record), default=0)
    return [(offset, length) for offset, length, *_ in pieces_around(np.array(used), min(records, size)).tolist()]


def holds_something(path: Path, offset: int, length: int) -> bool:
    gap = FlatArray.packed(path, offset, (length,), np.dtype("u1"))
    return any(gap[box.slices].any() for box in grid(gap.shape, (WINDOW_BYTES,)))


def record_layout(entries: list[VariableEntry], size: int) -> tuple[int, int, list[int]]:
    """Return where the records begin, the size of one, and the padding after each variable's share."""
    # Shares are padded to four bytes, unless one variable has the record to itself.
    padding = [-entry.step_bytes % 4 if len(entries) > 1 else 0 for entry in entries]
    stride = sum(entry.step_bytes for entry in entries) + sum(padding)
    return min((entry.begin for entry in entries), default=size), stride, padding


def set_record_count(path: Path, count: int) -> None:
    """Make room in a file for so many records."""
    size = path.stat().st_size
    with path.open("r+b") as file:
        header = Header(file, size)
        first, stride, _ = record_layout([entry for entry in header.entries if entry.is_record], size)
        file.seek(4)
        file.write(count.to_bytes(header.count_bytes, "big"))
        file.truncate(first + count * stride)


def locate(path: Path, entry: VariableEntry, records: int, record_stride: int) -> FlatArray:
    if not entry.is_record:
        return FlatArray.packed(path, entry.begin, entry.lengths, entry.dtype)
    step = entry.lengths[1:]
    strides = (record_stride, *packed_strides(step, entry.dtype.itemsize))
    return FlatArray(path, entry.begin, (records, *step), entry.dtype, strides)
