"""Arrays whose bytes lie in a file in several runs, with other bytes between them."""

import bisect
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

from tcompress.base.arrays import Array
from tcompress.sources.access.flat import FlatArray


@dataclass(frozen=True)
class ScatteredArray(FlatArray):
    """Its offset and strides count the bytes of the runs, end to end. A run may end within a value."""

    runs: tuple[tuple[int, int], ...]  # the offset and the length of each

    @cached_property
    def _starts(self) -> list[int]:
        return list(itertools.accumulate((length for _, length in self.runs), initial=0))

    def _parts(self, offset: int, window: Array) -> Iterator[tuple[int, Array]]:
        while window.size:
            run = bisect.bisect_right(self._starts, offset) - 1
            count = min(self._starts[run + 1] - offset, window.size)
            yield self.runs[run][0] + offset - self._starts[run], window[:count]
            offset, window = offset + count, window[count:]

    def _read(self, file: BinaryIO, offset: int, window: Array) -> None:
        for at, part in self._parts(offset, window):
            super()._read(file, at, part)

    def _write(self, file: BinaryIO, offset: int, window: Array) -> None:
        for at, part in self._parts(offset, window):
            super()._write(file, at, part)
