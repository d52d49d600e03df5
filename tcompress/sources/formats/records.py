"""Fortran's sequential unformatted files, in which each record lies between two markers that give its length."""

import os
from dataclasses import dataclass
from pathlib import Path

from tcompress.base.system import system

Run = tuple[int, int]  # an offset and a length
Record = list[Run]  # one for each of its subrecords
_MOST_EMPTY = 1000  # in a row; any stretch of zeros reads as empty records


@dataclass(frozen=True)
class Markers:
    size: int
    is_big_endian: bool

    def records(self, path: Path, start: int) -> list[Record] | None:
        """List the records, if a file consists of them from `start` to its end.

        A record of over 2 GiB is cut into subrecords. The leading marker of one that has another after it is
        negative, and so is the trailing marker of one that has another before it.
        """
        records, parts, empty, at = [], list[Run](), 0, start
        with path.open("rb", buffering=0) as file:
            end = os.fstat(file.fileno()).st_size

            def marker(offset: int) -> int:
                raw = system.read_at(file.fileno(), self.size, offset)
                return int.from_bytes(raw, "big" if self.is_big_endian else "little", signed=True)

            while at < end:
                leading = marker(at)
                length, empty = abs(leading), 0 if leading else empty + 1
                after = at + 2 * self.size + length
                if after > end or empty > _MOST_EMPTY or marker(after - self.size) != (-length if parts else length):
                    return None
                parts.append((at + self.size, length))
                if leading >= 0:
                    records.append(parts)
                    parts = []
                at = after
        return None if parts else records


def record_length(record: Record) -> int:
    return sum(length for _, length in record)
