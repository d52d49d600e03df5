"""Reading a committed file's frames, from a path, a URL or a file object."""

import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tcompress.base.boxes import Box
from tcompress.container.format.entry import Entry
from tcompress.container.format.frames import HEADER_SIZE, Commit, Kind, parse_frame, parse_header
from tcompress.container.format.index import parse_entries
from tcompress.container.format.root import Root
from tcompress.container.read.locations import Location, open_ranges
from tcompress.errors import CorruptError, InputError

# Frames this close come in one request, up to this much in all.
NEAR_BYTES = 1 << 14
REQUEST_BYTES = 1 << 24


class Storage:
    """The frames of one file, for any number of threads."""

    def __init__(self, location: Location, storage_options: dict[str, Any] | None = None) -> None:
        self._ranges = open_ranges(location, storage_options)
        # Copies that Dask or pickle make have no one to close them.
        self.close = weakref.finalize(self, self._ranges.close)
        self.close.atexit = False

    def size(self) -> int:
        return self._ranges.size()

    def read(self, offset: int, size: int) -> bytes:
        """Return a range of bytes, or as much of it as the file has."""
        if not self.close.alive:
            raise InputError("the file is closed")
        return self._ranges.read(offset, size) if size else b""

    def frames(self, entries: Iterable[Entry]) -> Iterator[memoryview]:
        """Yield the entries' frames, unchecked, fetching neighbours together.

        A chunk that is held or shared has no frame of its own, and gets an empty one.
        """
        run: list[Entry] = []
        for entry in entries:
            entry = entry._replace(size=0) if entry.shared else entry
            if run and not (
                0 <= entry.offset - run[-1].offset - run[-1].size <= NEAR_BYTES
                and entry.offset + entry.size - run[0].offset <= REQUEST_BYTES
            ):
                yield from self._fetch(run)
                run = []
            run.append(entry)
        if run:
            yield from self._fetch(run)

    def _fetch(self, run: list[Entry]) -> Iterator[memoryview]:
        start = run[0].offset
        data = memoryview(self.read(start, run[-1].offset + run[-1].size - start))
        return (data[entry.offset - start :][: entry.size] for entry in run)

    def page(self, entry: Entry) -> list[Entry]:
        payload = parse_frame(self.read(entry.offset, entry.size), Kind.PAGE, entry.checksum)
        entries = parse_entries(payload, entry.box, entry.height, entry.offset)
        if any(each.tier != entry.tier for each in entries):
            raise CorruptError("a page lists chunks of another tier")
        return entries

    def commit(self) -> Commit:
        """Return the latest commit."""
        commit = max(parse_header(self.read(0, HEADER_SIZE)))
        if (size := self.size()) < commit.length:
            raise CorruptError(f"the file is cut short: it has {size} of its {commit.length} bytes")
        if not HEADER_SIZE <= commit.root < commit.length:
            raise CorruptError("the header points outside the file")
        return commit

    def state(self, commit: Commit) -> tuple[Commit, Root]:
        """Return a commit with its checksum, and the whole state of the file at that commit."""
        try:
            root, checksum = self._root(commit.root, commit.length - commit.root, 0)
            base, checksum = self._root(*root.base, checksum) if root.base else (Root(), checksum)
            whole = root.over(base)
            if base.base or whole.about is None:
                raise CorruptError("the root is incomplete")
        except CorruptError as error:
            raise CorruptError(f"the index is damaged ({error}); `tcompress recover` rebuilds it") from error
        return commit._replace(checksum=checksum), whole

    def _root(self, offset: int, size: int, checksum: int) -> tuple[Root, int]:
        payload = parse_frame(self.read(offset, size), Kind.ROOT)
        return Root.parse(payload, offset), zlib.crc32(payload, checksum)


def walk(
    entries: Iterable[Entry], page: Callable[[Entry], list[Entry]], wanted: Callable[[Box], bool]
) -> Iterator[Entry]:
    """Yield the chunks under `entries` whose boxes are wanted, opening only the pages that may hold one."""
    seen = set()
    pending = list(entries)[::-1]
    while pending:
        entry = pending.pop()
        if entry.offset in seen:
            raise CorruptError(f"the index lists the frame at byte {entry.offset} twice")
        seen.add(entry.offset)
        if wanted(entry.box):
            if entry.height:
                pending += page(entry)[::-1]
            else:
                yield entry
