"""Telling a stream's own chunks from those that a restart dropped, in a damaged file.

Format 2 marks each dropped chunk in its own frame. In format 1 only the frames written at the restart tell of it,
so a chunk that lies before damage is in doubt until a later index is found to list it.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from operator import attrgetter

from tcompress.container.format.entry import Entry
from tcompress.container.format.frames import FRAME_HEAD_SIZE, Kind, parse_frame_head
from tcompress.container.format.index import is_format_1
from tcompress.container.format.root import Root
from tcompress.container.read.scan import Segment
from tcompress.container.read.storage import Storage, walk
from tcompress.errors import CorruptError


class Restarts:
    """What a scan shows of restarts. Give it every segment and root in order, and then ask for the `live` chunks."""

    def __init__(self, storage: Storage, last_root: int | None) -> None:
        """`last_root` is the offset that the header gives, if that is intact."""
        self._storage, self._last_root = storage, last_root
        self._marked: set[int] = set()  # the offsets of the chunks that are marked as dropped
        self.in_format_1 = True  # until a chunk of format 2 shows that no writer of format 1 came after
        self._damaged: dict[int, int] = {}  # sizes, by offset
        self._blind_spots: list[int] = []  # the offsets of damage that may hide a restart in format 1
        self._unplaced: list[int] = []  # like those, but no intact frame has followed yet
        self._indexes: dict[int, tuple[int, list[Entry]]] = {}  # each variable's latest: root's offset, top entries
        self._whole_root = 0  # the offset of the latest root that, with its base, lists every variable

    def add_piece(self, segment: Segment) -> None:
        if segment.kind is None:
            self._damaged[segment.offset] = segment.size
            committed = self._last_root is None or segment.offset < self._last_root
            if committed and self.in_format_1 and self._may_hold_a_declaration(segment):
                self._unplaced.append(segment.offset)
        else:
            self._blind_spots += self._unplaced
            self._unplaced = []

    def add_chunk(self, segment: Segment) -> None:
        if segment.dropped:
            self._marked.add(segment.offset)
        self.in_format_1 &= is_format_1(segment.payload)

    def add_root(self, offset: int, root: Root, whole: bool) -> None:
        self._indexes |= {number: (offset, record.top) for number, record in root.records.items()}
        if whole:
            self._whole_root = offset
        if root.base and self._damaged.get(root.base[0]) == root.base[1]:  # the damage is that one root
            with suppress(ValueError):
                self._blind_spots.remove(root.base[0])

    def live(self, number: int, chunks: Collection[Entry]) -> list[Entry]:
        """Return those of a stream's chunks that no restart has dropped, as far as that can be shown."""
        blind_until = self._blind_spots[-1] if self._blind_spots else 0
        marked = [chunk for chunk in chunks if chunk.offset in self._marked]
        doubted = [chunk for chunk in chunks if chunk.offset < blind_until and chunk.offset not in self._marked]
        refused = {chunk.offset for chunk in marked + doubted}
        if refused and number in self._indexes:
            root, top = self._indexes[number]
            listed, lost_pages = self._read_index(top)
            if self._whole_root == self._last_root:  # the writer died between marking these and committing the cut
                refused -= {chunk.offset for chunk in marked} & listed
            if max(root, self._whole_root) > blind_until:
                unlisted = sorted((chunk for chunk in chunks if chunk.offset not in listed), key=_first_step)
                proven = {offset for page in lost_pages for offset in self._surely_under(page, unlisted)}
                refused -= {chunk.offset for chunk in doubted} & (listed | proven)
        return [chunk for chunk in chunks if chunk.offset not in refused]

    def _may_hold_a_declaration(self, damaged: Segment) -> bool:
        with suppress(CorruptError):
            kind, size = parse_frame_head(self._storage.read(damaged.offset, FRAME_HEAD_SIZE))
            return kind == Kind.DECLARATION or size != damaged.size
        return True

    def _read_index(self, top: list[Entry]) -> tuple[set[int], list[Entry]]:
        """Return the offsets of the chunks that an index lists, and the entries of its damaged pages."""
        lost_pages = []

        def page(entry: Entry) -> list[Entry]:
            with suppress(CorruptError):
                return self._storage.page(entry)
            lost_pages.append(entry)
            return []

        with suppress(CorruptError):
            return {chunk.offset for chunk in walk(top, page, lambda _: True)}, lost_pages
        return set(), []

    def _surely_under(self, page: Entry, unlisted: list[Entry]) -> Iterator[int]:
        """Yield the offsets of chunks that are not dropped, going by the bytes that a lost page is known to list.

        Of the chunks found in the page's box, at most (found bytes + damaged bytes − listed bytes) are dropped.
        With any chunk, a restart drops all that reach as far and were written before the same blind spot.
        So if those add up to more, the chunk is not dropped.
        """
        first, last = (bisect_left(unlisted, end[0], key=_first_step) for end in (page.box.start, page.box.stop))
        found = [each for each in unlisted[first:last] if each.offset < page.offset and page.box.contains(each.box)]
        damaged = sum(max(0, min(size, page.offset - offset)) for offset, size in self._damaged.items())
        most_dropped = sum(chunk.size for chunk in found) + damaged - page.nbytes
        reaching_as_far: dict[int, int] = defaultdict(int)  # bytes, by the blind spot that follows
        for chunk in sorted(found, key=attrgetter("box.stop"), reverse=True):
            spot = bisect_right(self._blind_spots, chunk.offset)
            reaching_as_far[spot] += chunk.size
            if reaching_as_far[spot] > most_dropped:
                yield chunk.offset


def _first_step(chunk: Entry) -> int:
    return chunk.box.start[0]
