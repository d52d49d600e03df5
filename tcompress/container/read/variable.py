"""A stored variable, read lazily."""

import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from tcompress.base.arrays import NUMERIC, Array
from tcompress.base.boxes import Box, Shape, gaps, tiles
from tcompress.base.limits import check_chunk_size
from tcompress.container.format.chunks import PlainChunk, allocate, parse_chunk, read_chunks
from tcompress.container.format.description import same_description
from tcompress.container.format.entry import Entry
from tcompress.container.format.features import unknown
from tcompress.container.format.frames import Kind, parse_frame
from tcompress.container.format.index import parse_chunk_payload
from tcompress.container.format.mesh import load_points
from tcompress.container.format.metadata import Record, Summary
from tcompress.container.read.selection import Indexer
from tcompress.container.read.snapshot import Snapshot
from tcompress.container.read.storage import walk
from tcompress.errors import CorruptError, InputError, NewerError
from tcompress.spec.attributes import declared_missing
from tcompress.spec.points import digest, points_in

# Parsed index entries take about this many times their bytes in the file.
_PARSED_SIZE = 14
Frames = tuple[tuple[Entry, memoryview], ...]  # of one box, in each tier


class StoredVariable:
    """Like a read-only NumPy array. Indexing reads and decodes only the chunks that it touches."""

    def __init__(self, file: Snapshot, record: Record) -> None:
        self.file, self.record, self.key = file, record, (record.number, len(record.declaration.tiers))
        self.declaration = declared = record.declaration
        self.name, self.shape, self.dtype = declared.name, declared.shape, declared.dtype
        self.dims, self.attrs, self.notes = declared.dims, declared.attrs, declared.notes
        self.bounds, self.missing, self.packing = declared.bounds, declared.missing, declared.packing
        self.sentinels, self.chunk_shape, self.lost = declared.sentinels, declared.chunk_shape, declared.lost
        self.coords, self._tier = declared.coords, len(declared.tiers)
        self.lacking = unknown(declared.features)  # the features that only a newer tcompress has
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize

    @property
    def summary(self) -> Summary:
        return self.record.summary

    def __getitem__(self, key: Any) -> Any:
        indexer = Indexer(key, self.shape)
        return indexer.arrange(self.file.ahead.read(self, indexer))

    def decode(self, indexer: Indexer) -> Array:
        """Return the selected values in storage order, with every axis kept."""
        entries = self._covering(indexer)
        out = allocate(indexer.shape, self.dtype)
        cached = [self.file.cache.get(self._key(entry)) for entry in entries]
        frames = self._frames([entry for entry, held in zip(entries, cached) if held is None], indexer.touches)

        def jobs() -> Iterator[tuple[Entry, Any, Frames | None]]:
            for place, entry in enumerate(entries):
                chunk, cached[place] = cached[place], None
                yield entry, chunk, next(frames) if chunk is None else None

        def read(job: tuple[Entry, Any, Frames | None], workers: int) -> None:
            entry, chunk, tiers = job
            place = indexer.place(entry.box)
            with self.naming(entry.box):
                if tiers is not None:
                    chunk = self._parse(tiers, keep=place.size < entry.box.size)
                chunk.read(indexer.within(entry.box), out[place.key], workers)

        boxes = [entry.box for entry in entries]
        read_chunks(read, jobs(), boxes, self.dtype, self.file.workers, self.file.memory)
        return out

    def with_fill_value(self, *values: float) -> "StoredVariable":
        """Return the same variable, in whose statistics these stored values count as missing too."""
        if self.dtype not in NUMERIC:
            raise InputError(f"{self.name!r} holds {self.dtype}, not numbers")
        declared, summary = self.declaration, self.summary
        if not all(isinstance(value, Real) for value in values):
            raise InputError(f"fill values must be numbers, not {values!r}")
        added = set(declared_missing(self.dtype, {"missing_value": values}).values) - {*declared.missing.values}
        for value in added - {*declared.sentinels}:
            is_exact = not summary.max_error or (value == 0 and declared.keep_zeros)
            if summary.minimum <= value <= summary.maximum and not is_exact:
                raise InputError(
                    f"{value:g} was not kept exactly in {self.name!r}, so its cells cannot be told from others; "
                    "declare it when encoding"
                )
        missing = declared.missing.with_values(sorted(added))
        sentinels = tuple(value for value in declared.sentinels if value not in added)
        declared = replace(declared, missing=missing, sentinels=sentinels)
        return StoredVariable(self.file, replace(self.record, declaration=declared))

    def reopened(self, workers: int) -> "StoredVariable":
        """Return the same variable, read with another number of threads."""
        return StoredVariable(self.file.reopened(workers), self.record)

    def coarser_tiers(self) -> list["StoredVariable"]:
        """Return the variable as it reads at each tier before its last."""
        return [] if self.lacking else [StoredVariable(self.file, self.record.at_tier(n)) for n in range(self._tier)]

    def entries(self, selection: Any = None) -> list[Entry]:
        """Return the index entries of the chunks that a key touches, in the last tier: by default, all."""
        return self._covering(Indexer(... if selection is None else selection, self.shape))

    def stored_entries(self) -> Iterator[Entry]:
        """Yield the entries of all chunks in all tiers, whether or not they cover the variable."""
        return walk(self.record.top, self._page, lambda _: True)

    def block_lengths(self) -> tuple[Shape, ...]:
        """Return, for each axis, the lengths of the chunks along a line through the variable."""
        if not self.size:
            return tuple((length,) for length in self.shape)
        centre, lengths = tuple(length // 2 for length in self.shape), []
        for axis, length in enumerate(self.shape):
            line = Indexer((*centre[:axis], slice(None), *centre[axis + 1 :]), self.shape)
            cuts = {entry.box.start[axis] for entry in self._walk(0, line.touches)}
            lengths.append(tuple(np.diff(sorted({0, *cuts, length})).tolist()))
        return tuple(lengths)

    def chunk(self, entry: Entry) -> Any:
        """Return an entry's parsed chunk, which may reach past the entry's box on the first axis."""
        if (chunk := self.file.cache.get(self._key(entry))) is not None:
            return chunk
        frames = next(self._frames([entry], lambda box: box.contains(entry.box)))
        with self.naming(entry.box):
            return self._parse(frames, keep=True)

    def payload(self, entry: Entry, frame: bytes | memoryview | None = None) -> tuple[Shape, memoryview]:
        """Return the shape that a chunk of the variable's own was encoded with, and the codec's bytes."""
        if frame is None:
            with self.naming(entry.box):
                return self.payload(entry, self.file.storage.read(entry.offset, entry.size))
        data = self._checked_bytes(entry, frame) if entry.held is None else memoryview(entry.held)
        try:
            check_chunk_size(entry.encoded_shape, self.dtype)
        except InputError as error:
            raise CorruptError(str(error)) from error
        return entry.encoded_shape, data

    def _checked_bytes(self, entry: Entry, frame: bytes | memoryview) -> memoryview:
        number, described, data = parse_chunk_payload(parse_frame(frame, Kind.CHUNK, entry.checksum))
        # Equal variables point to one frame, which its checksum then identifies.
        if not (number == self.record.number or entry.checksum) or not same_description(described, entry):
            raise CorruptError(f"the index points to another chunk: {described.box} of variable number {number}")
        return data

    @property
    def points(self) -> Array | None:
        """The coordinates of the mesh that the variable lies on, if it does."""
        if self.coords is None:
            return None
        self.declaration.check_readable()
        key = self.coords, self.declaration.points_digest
        if (points := self.file.meshes.get(key)) is not None:
            return points
        try:
            points = load_points(named_variables(self.file), self.coords, self.shape)
            if digest(points).hex() != self.declaration.points_digest:
                raise InputError(f"{self.coords} are not the coordinates that it was encoded with")
        except NewerError:
            raise
        except InputError as error:
            raise CorruptError(f"{self.name!r} cannot be decoded: {error}") from error
        return self.file.meshes.put(key, points, points.nbytes)

    def damage(self) -> list[str]:
        """Check that the index covers the variable with intact chunks, and describe each fault."""
        faults, boxes = [], [list[Box]() for _ in range(max([self._tier, *(top.tier for top in self.record.top)]) + 1)]
        for top in self.record.top:
            try:
                entries = list(walk([top], self._page, lambda _: True))
            except CorruptError as error:
                faults.append(str(error))
                continue
            boxes[top.tier] += [entry.box for entry in entries]
            for entry, frame in zip(entries, self.file.storage.frames(entries)):
                try:
                    if entry.shared:
                        self.file.shared.member(self.record, entry)
                    else:
                        self.payload(entry, frame)
                except CorruptError as error:
                    faults.append(self._fault(entry.box, error))
        if not faults and not tiles(boxes[-1], Box.whole(self.shape)):
            faults.append(self._uncovered(boxes[-1], Indexer(..., self.shape)))
        if not faults and any(sorted(own) != sorted(boxes[-1]) for own in boxes[:-1]):
            faults.append(f"the tiers of {self.name!r} do not have the same chunks")
        return faults

    def _covering(self, indexer: Indexer) -> list[Entry]:
        self.declaration.check_readable()
        entries = list(self._walk(self._tier, indexer.touches))
        if not tiles((indexer.place(entry.box) for entry in entries), Box.whole(indexer.shape)):
            raise CorruptError(self._uncovered([entry.box for entry in entries], indexer))
        return entries

    def _walk(self, tier: int, wanted: Callable[[Box], bool]) -> Iterator[Entry]:
        return walk(self.record.tier_top(tier), self._page, wanted)

    def _frames(self, entries: list[Entry], wanted: Callable[[Box], bool]) -> Iterator[Frames]:
        """Fetch chunks of the last tier, and those that they refine. `wanted` leads to their boxes in the index."""
        tiers = [entries]
        for tier in reversed(range(self._tier if entries else 0)):
            by_box = {entry.box: entry for entry in self._walk(tier, wanted)}
            if box := next((entry.box for entry in entries if entry.box not in by_box), None):
                raise CorruptError(f"{self.name!r} has no data for {box} in tier {tier}")
            tiers.insert(0, [by_box[entry.box] for entry in entries])
        return zip(*(zip(own, self.file.storage.frames(own)) for own in tiers))

    def _uncovered(self, boxes: list[Box], indexer: Indexer) -> str:
        around = Box.between((int(a[0]) for a in indexer.axes), (int(a[-1]) + 1 for a in indexer.axes))
        gap = next(filter(indexer.touches, gaps(boxes, around)), None)
        return f"{self.name!r} has no data for {gap}" if gap else f"chunks of {self.name!r} overlap"

    def _key(self, entry: Entry) -> Hashable:
        return self.record.number, entry.offset, entry.size, entry.height, entry.box

    def _page(self, entry: Entry) -> list[Entry]:
        if (page := self.file.pages.get(self._key(entry))) is not None:
            return page
        with self.naming(entry.box, "the index of "):
            return self.file.pages.put(self._key(entry), self.file.storage.page(entry), _PARSED_SIZE * entry.size)

    def _parse(self, frames: Frames, keep: bool) -> Any:
        chunk = None
        for entry, frame in frames:
            if entry.encoded_shape != frames[0][0].encoded_shape or (entry.shared and self._tier):
                raise CorruptError("its tiers do not fit together")
            chunk = self._parse_tier(entry, frame, keep, chunk)
        size = chunk.nbytes + sum(len(frame) for _, frame in frames)  # type: ignore[union-attr]
        return self.file.cache.put(self._key(entry), chunk, size) if keep else chunk

    def _parse_tier(self, entry: Entry, frame: memoryview, keep: bool, coarser: Any) -> Any:
        if entry.shared:
            as_stored = self.file.root.records[self.record.number]  # `with_fill_value` must change no value
            return PlainChunk(self.file.shared.values(as_stored, entry, self.file.workers))
        shape, data = self.payload(entry, frame)
        points = points_in(self.points, Box(entry.box.start, shape))
        # A view that was kept would hold its neighbours too.
        return parse_chunk(bytes(data) if keep else data, shape, self.dtype, points, entry.held is not None, coarser)

    @contextmanager
    def naming(self, box: Box, part: str = "") -> Iterator[None]:
        """Add the variable's name and a region to any report of damage."""
        try:
            yield
        except CorruptError as error:
            self.file.check_unchanged()
            raise CorruptError(part + self._fault(box, error)) from error

    def _fault(self, box: Box, error: CorruptError) -> str:
        return f"{self.name!r} is damaged in {box}: {error}"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a stored variable cannot be viewed without decoding it")
        return np.asarray(self[...], dtype)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a variable with no axes has no length")
        return self.shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredVariable, (self.file, self.record)

    def __repr__(self) -> str:
        newer = ", needs a newer tcompress" if self.lacking else ""
        return f"<tcompress.Variable {self.name!r}: {self.dtype} {self.shape}, {self.bounds}{newer}>"


def named_variables(file: Snapshot, blobs: bool = False) -> dict[str, StoredVariable]:
    """Return a file's variables, or else its blobs, which may have the same names."""
    records = (record for record in file.root.records.values() if (record.declaration.role == "blob") == blobs)
    return {record.declaration.name: StoredVariable(file, record) for record in records}
