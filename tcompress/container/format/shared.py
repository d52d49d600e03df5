"""A chunk that several variables share. Each of them, whole, is one box of it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.base.limits import MAX_CHUNK_VALUES, MAX_RANK
from tcompress.codec import wire
from tcompress.container.format.compression import compress, decompress
from tcompress.container.format.description import LARGEST_COUNT, pack_description, parse_description
from tcompress.container.format.entry import Entry
from tcompress.spec.missing import Missing


class Member(NamedTuple):
    """One variable's part of a shared chunk."""

    entry: Entry  # describes the variable's own values
    start: Shape  # in the chunk, which has one axis more than the variable, in front
    ends: tuple[int, int]  # the flat places, in the variable, of a least and of a greatest value

    @property
    def box(self) -> Box:
        return Box(self.start, (1, *self.entry.box.shape))

    def values(self, decoded: Array, missing: Missing) -> Array:
        """Cut the variable out of the decoded chunk. The codec knew only the range of all, so restore its own."""
        values = decoded[self.box.slices][0].copy()
        with np.errstate(all="ignore"):
            low, high = np.array([self.entry.minimum, self.entry.maximum]).astype(values.dtype)
        present = ~missing.mask(values)
        values[present & (values < low)], values[present & (values > high)] = low, high
        values.flat[list(self.ends)] = low, high
        return values


class SharedChunk(NamedTuple):
    shape: Shape
    members: Mapping[int, Member]  # by their variables' numbers
    data: bytes  # the codec's

    def pack(self) -> bytes:
        # Like figures lie together, where they compress best.
        members = self.members.values()
        columns = zip(*((number, *each.start, *each.ends) for number, each in self.members.items()))
        table = [wire.counts(len(self.shape), *self.shape, len(members)), *(wire.counts(*each) for each in columns)]
        table += [pack_description(each.entry) for each in members]
        return wire.sized(compress(b"".join(table), thorough=True)) + self.data

    @classmethod
    def parse(cls, payload: memoryview) -> "SharedChunk":
        outer = wire.Reader(payload)
        reader = wire.Reader(table := decompress(outer.sized()))
        rank = reader.count(MAX_RANK, "rank", least=2)
        whole = Box.whole(tuple(reader.count(MAX_CHUNK_VALUES, "shape", least=1) for _ in range(rank)))
        count, members = reader.count(len(table), "number of variables"), {}
        columns = [[reader.count(LARGEST_COUNT) for _ in range(count)] for _ in range(rank + 3)]
        for number, *start, low, high in zip(*columns):
            member = members[number] = Member(parse_description(reader, rank - 1), tuple(start), (low, high))
            is_whole = not any(member.entry.box.start) and not member.entry.surplus
            wire.require(is_whole and whole.contains(member.box) and max(low, high) < member.box.size, "variable")
        return cls(whole.shape, members, bytes(outer.rest()))
