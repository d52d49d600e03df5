"""Marking the variables of a classic netCDF file, whose header then grows and pushes all else back.

The netCDF library would move every value once for each variable that it changes.
"""

import uuid
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from tcompress.base.system import system
from tcompress.container.format.loss import ATTRIBUTE
from tcompress.sources.formats.classic.read import ATTRIBUTE_TAG, Header, VariableEntry, open_classic
from tcompress.sources.marks import Mark
from tcompress.sources.model import Attrs
from tcompress.sources.skeleton import parts

_TEXT_TYPE = 2
_LARGEST_SHORT_OFFSET = 2**31 - 1


class _EditableHeader(Header):
    """A header that remembers where each of its variables' attributes and offsets lie."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._spans: list[tuple[int, dict[str, slice], int]] = []  # of each list of attributes, the global one first
        self._ends: list[int] = []  # of each variable's entry, whose last field is its offset
        super().__init__(file, size)
        file.seek(0)
        self._bytes = file.read(self.end)

    def _attrs(self) -> Attrs:
        start, attrs, places = self._file.tell(), {}, {}
        for _ in self._items(ATTRIBUTE_TAG):
            at, name = self._file.tell(), self._name()
            attrs[name] = self._value()
            places[name] = slice(at, self._file.tell())
        self._spans.append((start, places, self._file.tell()))
        return attrs

    def _entry(self) -> VariableEntry:
        entry = super()._entry()
        self._ends.append(self._file.tell())
        return entry

    def marked(self, marks: Mapping[str, Mark]) -> tuple[bytes, int]:
        """Return the new header, and how far the rest of the file must move."""
        runs, at = [], 0  # the bytes before each variable's offset
        for entry, (start, places, stop), end in zip(self.entries, self._spans[1:], self._ends):
            attrs = self._marked_attrs(entry, places, marks[entry.name]) if entry.name in marks else None
            attrs = attrs or self._bytes[start:stop]
            runs.append(self._bytes[at:start] + attrs + self._bytes[stop : end - self._offset_bytes])
            at = end
        width, growth = self._offset_bytes, sum(map(len, runs)) + self._offset_bytes * len(runs) - self.end
        if width == 4 and max(entry.begin for entry in self.entries) + growth > _LARGEST_SHORT_OFFSET:
            width, growth, runs[0] = 8, growth + 4 * len(runs), b"CDF\x02" + runs[0][4:]
        header = b"".join(run + (entry.begin + growth).to_bytes(width, "big") for run, entry in zip(runs, self.entries))
        return header, growth

    def _marked_attrs(self, entry: VariableEntry, places: Mapping[str, slice], mark: Mark) -> bytes:
        outdated = mark.outdated(entry.attrs)
        items = [self._bytes[place] for name, place in places.items() if name not in outdated]
        items.append(self._text(ATTRIBUTE) + _TEXT_TYPE.to_bytes(4, "big") + self._text(mark.loss.mark(entry.attrs)))
        return ATTRIBUTE_TAG.to_bytes(4, "big") + len(items).to_bytes(self.count_bytes, "big") + b"".join(items)

    def _text(self, text: str) -> bytes:
        return len(text).to_bytes(self.count_bytes, "big") + text.encode("ascii") + bytes(-len(text) % 4)


def mark_classic_skeleton(path: Path, marks: Mapping[str, Mark]) -> None:
    """Mark the named variables of a restored skeleton. Its values are not yet written, and so need not move."""
    if not marks:
        return
    size, moved = path.stat().st_size, path.with_name(f".{uuid.uuid4().hex}")
    pieces = open_classic(path).pieces  # This refuses a damaged header.
    with path.open("rb") as file:
        old = _EditableHeader(file, size)
    header, growth = old.marked(marks)
    with moved.open("wb") as file:
        file.write(header)
        file.truncate(size + growth)
    pieces[0, :2] += old.end, -old.end  # The first piece starts with the old header.
    for piece, box in parts(path, pieces[pieces[:, 1] > 0]):
        replace(piece, path=moved, offset=piece.offset + growth).write(box, piece[box.slices])
    system.replace(moved, path)
