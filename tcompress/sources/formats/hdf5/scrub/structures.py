"""The structures of which HDF5 reads more, or less, than is in use when it walks through a file."""

import bisect
import struct
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from tcompress.sources.formats.hdf5.disk import CHECKSUM_BYTES, Disk, Fields, Run, checksum, padded

NIL, LINK_INFO, CONTINUATION, ATTRIBUTE_INFO = 0x00, 0x02, 0x10, 0x15  # types of message
ORDER_BYTES = {LINK_INFO: 8, ATTRIBUTE_INFO: 2}  # of the counter that may come before a heap's address
NODE_OVERHEAD = 6 + CHECKSUM_BYTES  # a signature, a version and a type come before the records
ARRAY_OFFSET_BYTES = 8  # at most
# Where a heap id starts in a record, by the type of tree: link names, shared messages, attribute names.
LINK_NAMES, SHARED_MESSAGES, ATTRIBUTE_NAMES = 5, 7, 8
HEAP_ID_AT = {LINK_NAMES: 4, SHARED_MESSAGES: 9, ATTRIBUTE_NAMES: 0}


@dataclass(frozen=True)
class MetadataBlock:
    """A structure, with the runs in it that are free, and so may hold what was deleted."""

    offset: int
    size: int
    free: Sequence[Run] = ()
    checksum_at: int | None = None

    def cleared(self, disk: Disk) -> tuple[list[Run], dict[int, bytes]]:
        """Return the free runs that are not zeros, and the checksum that holds once they are."""
        dirty = [(at, length) for at, length in self.free if length > 0 and disk.read(at, length).strip(b"\0")]
        if not dirty or self.checksum_at is None:
            return dirty, {}
        data = bytearray(disk.read(self.offset, self.size))
        for at, length in [*dirty, (self.checksum_at, CHECKSUM_BYTES)]:
            data[at - self.offset : at - self.offset + length] = bytes(length)
        # A checksum at the end covers what comes before it. Any other covers all, with itself as zeros.
        is_last = self.checksum_at + CHECKSUM_BYTES == self.offset + self.size
        return dirty, {self.checksum_at: checksum(bytes(data[:-CHECKSUM_BYTES] if is_last else data))}


class ObjectHeader:
    """The blocks of a header, and the fractal heaps of its links and attributes, each with the tree of their names."""

    def __init__(self, disk: Disk, offset: int) -> None:
        self.disk = disk
        self.blocks: list[MetadataBlock] = []
        self.heaps: dict[int, int] = {}
        self._is_signed = disk.read(offset, 4) == b"OHDR"
        if self._is_signed:
            fields = Fields(disk, offset + 5)
            flags = fields.number(1)
            has_times, has_thresholds, is_ordered = flags >> 5 & 1, flags >> 4 & 1, flags >> 2 & 1
            length = fields.skip(16 * has_times + 4 * has_thresholds).number(1 << (flags & 3)) + CHECKSUM_BYTES
            start, self._preamble = fields.offset, struct.Struct("<BHx" + "2x" * is_ordered)
        else:
            start, length, self._preamble = offset + 16, Fields(disk, offset + 8).number(4), struct.Struct("<HH4x")
        self._pending = [(offset, start, start + length)]
        while self._pending:
            self._visit(*self._pending.pop())

    def _visit(self, offset: int, at: int, stop: int) -> None:
        data, end, free = self.disk.read(offset, stop - offset), stop - CHECKSUM_BYTES * self._is_signed, []
        while at + self._preamble.size <= end:
            kind, length = self._preamble.unpack_from(data, at - offset)
            fields = Fields(self.disk, at + self._preamble.size)
            at = fields.offset + length
            if kind == NIL:
                free.append((fields.offset, length))
            elif kind == CONTINUATION:
                more = fields.address() or 0
                self._pending.append((more, more + 4 * self._is_signed, more + fields.length()))
            elif kind in ORDER_BYTES:
                is_ordered = fields.skip(1).number(1) & 1
                heap, names = fields.skip(ORDER_BYTES[kind] * is_ordered).address(), fields.address()
                self.heaps |= {heap: names} if heap and names else {}
        self.blocks.append(
            MetadataBlock(offset, stop - offset, [*free, (at, end - at)], end if self._is_signed else None)
        )


def local_heap(disk: Disk, offset: int, names: Container[bytes]) -> list[MetadataBlock]:
    """Return the blocks of a heap of names, in which only those given are in use.

    Each free run starts with the place of the next, and its length. A run with no room for that is listed nowhere.
    """
    fields = Fields(disk, offset + 8)
    size, place, data = fields.length(), fields.length(), fields.address() or 0
    text, listed, free, at = disk.read(data, size), {}, [], 0
    while 1 < place < size:
        link = Fields(disk, data + place)
        following, listed[place] = link.length(), link.length()
        place = following
    while at < size:
        if at in listed:
            used, length = 2 * disk.length_bytes, listed[at]
        else:
            name = text[at : text.find(0, at)]
            used = len(name) if name in names else 0
            length = padded(used + 1)
        free.append((data + at + used, min(length, size - at) - used))
        at += max(length, 1)
    return [MetadataBlock(offset, fields.offset - offset), MetadataBlock(data, size, free)]


def free_list(disk: Disk, offset: int) -> list[MetadataBlock]:
    """Return the blocks of a free-space manager: its header, and its list of sections."""
    fields = Fields(disk, offset + 14 + 5 * disk.length_bytes)
    sections, size, _ = fields.address(), fields.length(), fields.length()
    return [read_so_far(offset, fields), *([MetadataBlock(sections, size)] if sections else [])]


def paged_blocks(disk: Disk, offset: int, size: int) -> Iterator[MetadataBlock]:
    """Yield the head of each data block of an extensible array's super block, which ends with their addresses.

    Of a block that is cut into pages, HDF5 reads only the pages.
    """
    step = disk.address_bytes
    for place in range(offset + size - CHECKSUM_BYTES - step, offset, -step):
        address = Fields(disk, place).address()
        if address and address < disk.end and disk.read(address, 4) == b"EADB":
            yield MetadataBlock(address, NODE_OVERHEAD + step + ARRAY_OFFSET_BYTES)


def read_so_far(offset: int, fields: Fields) -> MetadataBlock:
    """Return a structure of which only the checksum is left to read."""
    return MetadataBlock(offset, fields.offset - offset + CHECKSUM_BYTES)


def bytes_for(count: int) -> int:
    return -(-count.bit_length() // 8)


class Tree:
    """A version 2 B-tree: its blocks, and the heap ids in its records."""

    def __init__(self, disk: Disk, offset: int) -> None:
        fields = Fields(disk, offset + 5)
        self.disk, self.type = disk, fields.number(1)
        self._node, self._record, depth = fields.number(4), fields.number(2), fields.number(2)
        root, count, _ = fields.skip(2).address(), fields.number(2), fields.length()
        self.blocks = [read_so_far(offset, fields)]
        self.heap_ids: list[int] = []  # where each lies
        # A pointer counts the records in its child and, above the leaves, in all that lies below.
        most_below = (self._node - NODE_OVERHEAD) // self._record
        self._count_bytes, self._total_bytes = bytes_for(most_below), [0]
        for _ in range(depth):
            pointer = disk.address_bytes + self._count_bytes + self._total_bytes[-1]
            most = (self._node - NODE_OVERHEAD - pointer) // (self._record + pointer)
            most_below = (most + 1) * most_below + most
            self._total_bytes.append(bytes_for(most_below))
        if root:
            self._visit(root, count, depth)

    def _visit(self, offset: int, count: int, depth: int) -> None:
        self.blocks.append(MetadataBlock(offset, self._node))
        records = range(offset + 6, offset + 6 + count * self._record, self._record)
        if self.type in HEAP_ID_AT:
            self.heap_ids += [record + HEAP_ID_AT[self.type] for record in records]
        pointers = Fields(self.disk, records.stop)
        for _ in range(count + 1 if depth else 0):
            self._visit(pointers.address() or 0, pointers.number(self._count_bytes), depth - 1)
            pointers.skip(self._total_bytes[depth - 1])


class FractalHeap:
    """A heap of attributes, links or shared messages, where there are too many for an object header."""

    def __init__(self, disk: Disk, offset: int, heap_ids: list[int]) -> None:
        self.disk, lengths = disk, disk.length_bytes
        fields = Fields(disk, offset + 5)
        self._id_bytes, filter_bytes, flags = fields.number(2), fields.number(2), fields.number(1)
        large_objects, free_space = fields.skip(4 + lengths).address(), fields.skip(lengths).address()
        self._width, self._least, self._most = fields.skip(8 * lengths).number(2), fields.length(), fields.length()
        self._place_bytes, self._has_checksums = -(-fields.number(2) // 8), flags >> 1 & 1
        root, rows = fields.skip(2).address(), fields.number(2)
        self._objects = sorted(filter(None, map(self._object, heap_ids)))
        self.blocks = [read_so_far(offset, fields)]
        self.blocks += Tree(disk, large_objects).blocks if large_objects else []
        self.blocks += free_list(disk, free_space) if free_space else []
        # Only a heap of links can be filtered, and listing the links reads all of it.
        if root and not filter_bytes:
            self._visit(root, self._least, rows)

    def _visit(self, offset: int, size: int, rows: int) -> None:
        """Enter a table with so many rows of further blocks or, with none, a block of objects."""
        fields = Fields(self.disk, offset + 5 + self.disk.address_bytes)
        place = fields.number(self._place_bytes)  # in the heap's own address space
        for row in range(rows):
            child_size = self._least << max(row - 1, 0)
            child_rows = (child_size // (self._least * self._width)).bit_length() if child_size > self._most else 0
            for child in filter(None, [fields.address() for _ in range(self._width)]):
                self._visit(child, child_size, child_rows)
        if rows:
            self.blocks.append(read_so_far(offset, fields))
            return
        first, last = (bisect.bisect_left(self._objects, (end, 0)) for end in (place, place + size))
        at, free = fields.offset + CHECKSUM_BYTES * self._has_checksums, []
        for start, length in [*self._objects[first:last], (place + size, 0)]:
            free.append((at, offset + start - place - at))
            at = max(at, offset + start - place + length)
        self.blocks.append(MetadataBlock(offset, size, free, fields.offset if self._has_checksums else None))

    def _object(self, heap_id: int) -> Run | None:
        """Return an object's place and length, unless it is too large or too small to lie in a block."""
        fields = Fields(self.disk, heap_id)
        if fields.number(1) >> 4:
            return None
        return fields.number(self._place_bytes), fields.number(self._id_bytes - 1 - self._place_bytes)


def named_heap(disk: Disk, heap: int, names: int) -> list[MetadataBlock]:
    """Return the blocks of a fractal heap, and of the tree that lists its objects."""
    tree = Tree(disk, names)
    return tree.blocks + FractalHeap(disk, heap, tree.heap_ids).blocks


def shared_messages(disk: Disk, offset: int, size: int) -> Iterator[MetadataBlock]:
    """Yield the blocks of each heap in the table of shared messages, and of its index: a tree, or a plain list."""
    fields, record = Fields(disk, offset + 4), 5 + max(12, 4 + disk.address_bytes)
    while fields.offset < offset + size - CHECKSUM_BYTES:
        is_tree, most, count = fields.skip(1).number(1), fields.skip(6).number(2), fields.skip(2).number(2)
        index, heap = fields.address(), fields.address()
        if index and heap and is_tree:
            yield from named_heap(disk, heap, index)
        elif index and heap:
            ids = [index + 4 + number * record + HEAP_ID_AT[SHARED_MESSAGES] for number in range(count)]
            yield MetadataBlock(index, 4 + most * record + CHECKSUM_BYTES)
            yield from FractalHeap(disk, heap, ids).blocks
