"""Arrays that lie in the solver's memory. The library copies their boxes to and from memory that both share."""

import math
import mmap
import os
import struct
import sys
import tempfile
from dataclasses import dataclass, replace
from types import EllipsisType
from typing import IO, Self

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.capi.messages import Kind, Link, pack_axes


@dataclass(frozen=True)
class SolverArray:
    """It can be sliced, so `write` reads it a chunk at a time."""

    link: Link
    dtype: np.dtype
    shape: Shape
    strides: Shape  # in bytes
    offset: int = 0

    @classmethod
    def dense(cls, link: Link, dtype: np.dtype, shape: Shape) -> Self:
        return cls(link, dtype, shape, tuple(dtype.itemsize * math.prod(shape[1 + i :]) for i in range(len(shape))))

    def part(self, box: Box) -> Self:
        skipped = sum(start * stride for start, stride in zip(box.start, self.strides))
        return replace(self, shape=box.shape, offset=self.offset + skipped)

    def __getitem__(self, key: tuple[slice, ...] | EllipsisType) -> Array:
        """Return a box, given its `slices`."""
        return (self if key is ... else self.part(Box.of(key))).fetch()

    def fetch(self) -> Array:
        return self._exchange(Kind.FETCH)

    def fetch_into_slot(self, need_not_wait: bool) -> Array:
        """Return the values, in memory to which the library goes on to copy each later step of a stream."""
        return self._exchange(Kind.KEEP, number=need_not_wait)

    def store(self, values: Array) -> None:
        self._exchange(Kind.STORE, values)

    def _exchange(self, kind: Kind, values: Array | None = None, number: int = 0) -> Array:
        size = math.prod(self.shape) * self.dtype.itemsize
        if not size:
            return np.empty(self.shape, self.dtype)
        with _nameless_file() as file:
            file.truncate(size)
            shared = np.ndarray(self.shape, self.dtype, mmap.mmap(file.fileno(), size))
            if values is not None:
                shared[...] = values
            self.link.copy(kind, self._layout(size), file.fileno(), number)
        return shared

    def _layout(self, size: int) -> bytes:
        """Return a `struct layout` whose runs are as long as they can be."""
        run, outer = self.dtype.itemsize, len(self.shape)
        while outer and (self.strides[outer - 1] == run or self.shape[outer - 1] == 1):
            outer -= 1
            run *= self.shape[outer]
        return (
            struct.pack("=3q", size, self.offset, run) + pack_axes(self.shape[:outer]) + pack_axes(self.strides[:outer])
        )


def _nameless_file() -> IO[bytes]:
    if sys.platform == "linux":  # unlike a file in /dev/shm, which containers keep small, this may have any size
        return os.fdopen(os.memfd_create("tcompress"), "r+b")
    return tempfile.TemporaryFile()
