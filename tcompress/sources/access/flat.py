"""Arrays that lie in a file uncompressed, at fixed strides."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.errors import InputError

WINDOW_BYTES = 4 << 20
# Reading through a gap of this size costs about as much as one more call.
GAP_BYTES = 32 << 10


def packed_strides(shape: Shape, itemsize: int) -> Shape:
    """Return the strides of a C-ordered array."""
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True)
class FlatArray:
    """Reads and writes boxes with plain calls: a memory map would turn a full disk into a crash."""

    path: Path
    offset: int
    shape: Shape
    dtype: np.dtype
    strides: Shape
    grain = None

    @classmethod
    def packed(cls, path: Path, offset: int, shape: Shape, dtype: np.dtype) -> "FlatArray":
        return cls(path, offset, shape, dtype, packed_strides(shape, dtype.itemsize))

    @property
    def end(self) -> int:
        """The offset after the last value."""
        return self.offset + span(self.shape, self.strides, self.dtype.itemsize)

    @property
    def is_fortran(self) -> bool:
        return len(self.shape) > 1 and self.strides[0] < self.strides[-1]

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        box = Box.of(key)
        values = np.empty(box.shape, self.dtype, order="F" if self.is_fortran else "C")
        with self.path.open("rb") as file:
            for offset, part, strides in self._windows(box, values):
                if part.flags.c_contiguous and span(part.shape, strides, part.itemsize) == part.nbytes:
                    self._read(file, offset, np.ravel(part).view(np.uint8))
                else:
                    window = np.empty(span(part.shape, strides, part.itemsize), np.uint8)
                    self._read(file, offset, window)
                    part[...] = np.ndarray(part.shape, self.dtype, window, strides=strides)
        return values

    def write(self, box: Box, values: Array) -> None:
        with self.path.open("r+b") as file:
            for offset, part, strides in self._windows(box, values):
                window = np.empty(span(part.shape, strides, self.dtype.itemsize), np.uint8)
                if window.size > part.size * self.dtype.itemsize:
                    self._read(file, offset, window)
                np.ndarray(part.shape, self.dtype, window, strides=strides)[...] = part
                self._write(file, offset, window)

    def _write(self, file: BinaryIO, offset: int, window: Array) -> None:
        file.seek(offset)
        file.write(window.data)

    def _read(self, file: BinaryIO, offset: int, window: Array) -> None:
        file.seek(offset)
        if file.readinto(window.data) != window.size:  # type: ignore[attr-defined]
            raise InputError(f"{self.path} is cut short: it ends before byte {offset + window.size:,}")

    def _windows(self, box: Box, values: Array) -> Iterator[tuple[int, Array, Shape]]:
        """Split a box into parts that each lie close together in the file."""
        if values.size == 0:
            return
        order = sorted(range(values.ndim), key=lambda axis: -self.strides[axis])
        strides = tuple(self.strides[axis] for axis in order)
        start = self.offset + sum(at * stride for at, stride in zip(box.start, self.strides))
        pending = [(start, values.transpose(order))]
        while pending:
            offset, part = pending.pop()
            axis = next((axis for axis, length in enumerate(part.shape) if length > 1), None)
            if axis is None or is_compact(part.shape[axis:], strides[axis:], self.dtype.itemsize):
                yield offset, part, strides
                continue
            half = part.shape[axis] // 2
            lead = (slice(None),) * axis
            pending.append((offset + half * strides[axis], part[(*lead, slice(half, None))]))
            pending.append((offset, part[(*lead, slice(half))]))


def span(shape: Shape, strides: Shape, itemsize: int) -> int:
    """Count the bytes from an array's first value to the end of its last."""
    return itemsize + sum((n - 1) * stride for n, stride in zip(shape, strides)) if all(shape) else 0


def is_compact(shape: Shape, strides: Shape, itemsize: int) -> bool:
    gap = strides[0] - span(shape[1:], strides[1:], itemsize)
    return gap <= GAP_BYTES and span(shape, strides, itemsize) <= WINDOW_BYTES
