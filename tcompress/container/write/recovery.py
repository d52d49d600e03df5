"""Saving what a damaged file still holds, from its frames alone."""

import itertools
import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zstandard

from tcompress.base.arrays import NUMERIC
from tcompress.base.boxes import Box, Shape, gaps, grid, grid_size, overlap, tiles
from tcompress.base.limits import DEFAULT_MEMORY, check_chunk_size
from tcompress.codec.encoded import EncodedChunk
from tcompress.container.format.entry import Entry
from tcompress.container.format.features import unknown
from tcompress.container.format.frames import HEADER_SIZE, MAGIC, Kind, parse_frame, parse_header
from tcompress.container.format.index import parse_chunk_payload, parse_link
from tcompress.container.format.metadata import Declaration
from tcompress.container.format.root import Root
from tcompress.container.format.shared import SharedChunk
from tcompress.container.read.locations import Location, anchored
from tcompress.container.read.scan import Segment, scan
from tcompress.container.read.storage import Storage
from tcompress.container.write.catalog import Catalog
from tcompress.container.write.restarts import Restarts
from tcompress.errors import CorruptError, InputError
from tcompress.pipeline.chunking import chunk_shape
from tcompress.pipeline.chunks import encode_box
from tcompress.spec.options import Options
from tcompress.spec.points import names_in
from tcompress.spec.tolerance import Tolerance

_MAX_FILL_CHUNKS = 1 << 16
Place = tuple[Shape, int]  # a chunk's start, and its tier


class LostPart(NamedTuple):
    """Something that could not be saved: a box of a variable, or a loss that cannot be placed."""

    name: str | None
    box: Box | None
    note: str

    def __str__(self) -> str:
        return self.note if self.name is None else f"{self.name!r} lost {self.box}, which {self.note}"


def recover(source: Location, target: str | os.PathLike[str], *, overwrite: bool = False) -> list[LostPart]:
    """Copy every intact chunk of `source` to a new file with a new index, and return what is missing.

    Lost regions hold the variable's fill value or NaN; where it can have neither, reading them raises.

    Args:
        source: The damaged file.
        target: The new file.
        overwrite: Replace `target` if it exists.
    """
    storage = Storage(source)
    try:
        if _same_file(anchored(source), anchored(target)):
            raise InputError(f"the output {target} is the damaged file itself: name another")
        found = _Findings(storage)
        catalog = Catalog(target, append=False, overwrite=overwrite)
        try:
            losses = found.copy_to(catalog)
            catalog.commit()
        finally:
            catalog.output.close()
    finally:
        storage.close()
    return losses


def _same_file(one: Location, other: Location) -> bool:
    return isinstance(one, Path) and isinstance(other, Path) and other.exists() and one.samefile(other)


class _Findings:
    """The state that a file's intact frames lead to, replayed in the order of writing."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._about: dict[str, dict[str, Any]] | None = None
        self._declared: dict[int, Declaration] = {}
        self._chunks: dict[int, dict[Place, Entry]] = defaultdict(dict)
        # The later chunks of a finished array are an append's, and wait for the declaration that they belong to.
        self._appended: dict[int, dict[Place, Entry]] = {}
        self._reach: dict[int, int] = defaultdict(int)  # how far along its first axis a variable has chunks
        self._committed: set[int] = set()
        self._damaged: list[tuple[int, int]] = []  # offsets and sizes
        self._settled = 0  # variables numbered below this that no root lists were abandoned by their writer
        self._intact_roots: set[int] = set()
        self._first_root_lost = False  # a later root leaves to it what no other frame says
        self._ended = False  # the last commit was seen whole, and what follows was never committed
        header, self._last_root = storage.read(0, HEADER_SIZE), None
        with suppress(CorruptError):
            self._last_root = max(parse_header(header)).root
        segment, self._restarts = Segment(0, 0), Restarts(storage, self._last_root)
        for segment in scan(storage, storage.size(), {}):
            self._damaged += [] if segment.kind else [segment[:2]]
            self._restarts.add_piece(segment)
            with suppress(CorruptError, InputError):
                if segment.kind == Kind.CHUNK:
                    self._add_chunk(segment)
                elif segment.kind == Kind.SHARED:
                    self._add_shared(segment)
                elif segment.kind == Kind.LINK:
                    self._add_link(segment)
                elif segment.kind in (Kind.ROOT, Kind.DECLARATION) and not self._ended:
                    self._add_root(segment)
        # The frames before a root say all that it does, so its loss alone loses nothing.
        first_loss = self._damaged[0][0] if self._damaged else segment.offset + segment.size
        self._only_root_lost = first_loss == self._last_root
        if self._about is None and not self._declared and not self._chunks:
            cause = "it is too damaged" if header.startswith(MAGIC) else "it is not a .tcz file"
            raise CorruptError(f"nothing can be saved from the file: {cause}")
        if self._last_root is None and segment.kind == Kind.ROOT:
            self._ended = segment.offset in self._intact_roots

    def _add_chunk(self, segment: Segment) -> None:
        number, entry, _ = parse_chunk_payload(segment.payload)
        self._restarts.add_chunk(segment)
        declared = self._declared.get(number)
        extends = declared and declared.role == "stream" and entry.box.start >= declared.shape[:1]
        if self._ended and not extends:
            return
        chunks = self._appended.get(number, self._chunks[number])
        chunks[entry.box.start, entry.tier] = entry._replace(offset=segment.offset, size=segment.size)
        self._reach[number] = max(self._reach[number], *entry.box.stop[:1], 0)

    def _add_shared(self, segment: Segment) -> None:
        for number, (entry, *_) in SharedChunk.parse(segment.payload).members.items():
            self._chunks[number][entry.box.start, 0] = entry._replace(
                offset=segment.offset, size=segment.size, shared=True
            )

    def _add_link(self, segment: Segment) -> None:
        number, owner, start, tier = parse_link(segment.payload)
        if (entry := self._chunks.get(owner, {}).get((start, tier))) and not entry.shared:
            self._chunks[number][start, tier] = entry

    def _add_root(self, segment: Segment) -> None:
        root = Root.parse(segment.payload, segment.offset)
        self._about = root.about or self._about
        for number, record in root.records.items():
            self._first_root_lost |= number in root.inheriting and number not in self._declared
            before = self._declared.get(number)
            self._declared[number] = declared = root.declaration(number, before)
            if before and number in self._appended:
                if (before.dtype, len(before.shape)) != (declared.dtype, len(declared.shape)):
                    self._chunks[number] = {}  # the append has stored the earlier values again
                self._chunks[number] |= self._appended.pop(number)
            if declared.role != "stream" and _is_finished(record.top, declared):
                self._appended[number] = {}
            for entry in record.top:
                if entry.held is not None:
                    self._chunks[number][entry.box.start, entry.tier] = entry
            if record.declaration.role == "stream" and self._reach[number] > record.declaration.shape[0]:
                self._reach[number] = length = record.declaration.shape[0]
                chunks = self._chunks[number].items()
                self._chunks[number] = {place: each for place, each in chunks if each.box.stop[:1] <= (length,)}
        if segment.kind == Kind.ROOT:
            self._committed |= root.records.keys()
            if only_base_lost := self._damaged == [root.base]:
                self._committed |= self._declared.keys()
            if root.base is None or root.base[0] in self._intact_roots or only_base_lost:
                self._intact_roots.add(segment.offset)
                self._ended = segment.offset == self._last_root
                self._settled = root.numbers
            self._restarts.add_root(segment.offset, root, segment.offset in self._intact_roots)

    def copy_to(self, catalog: Catalog) -> list[LostPart]:
        """Write what was found, and return what was not."""
        catalog.about = self._about or catalog.about
        for number in (self._declared.keys() | self._chunks.keys()) - self._committed:
            if number < self._settled:
                self._declared.pop(number, None)
                self._chunks.pop(number, None)
        latest = {(each.role == "blob", each.name): number for number, each in sorted(self._declared.items())}
        plans = {number: self._plan(number) for number in latest.values()}
        holed = {declared.name for declared, _, lost in plans.values() if lost or declared.lost}
        names = {declared.name for declared, _, _ in plans.values()} - holed
        losses, shared = [], self._copy_shared(catalog, [*plans])
        for place, (declared, entries, lost) in enumerate(plans.values()):
            entries = [shared[place, entry.offset] if entry.shared else entry for entry in entries]
            has_points = names.issuperset(names_in(declared.coords))
            if not has_points and not unknown(declared.features):  # then no chunk decodes
                entries, lost = [], gaps([], Box.whole(declared.shape))
                declared = replace(declared, coords=None, points_digest=None)
            losses += self._copy(catalog, declared, entries, lost)
        for number in sorted(self._chunks.keys() - self._declared.keys()):
            note = f"a variable's name and type are lost, and its {len(self._chunks[number])} chunks too"
            losses.append(LostPart(None, None, note))
        if self._first_root_lost:
            note = "the attributes, the smallest variables and the source's own structure are lost"
            losses.append(LostPart(None, None, note))
        if not self._ended and not self._only_root_lost:
            note = "the file's index or end is lost: its last steps, variables or attributes may be missing too"
            if self._restarts.in_format_1 and any(each.role == "stream" and kept for each, kept, _ in plans.values()):
                note += "; and since it is in format 1, its streams may hold steps that a later restart dropped"
            losses.append(LostPart(None, None, note))
        return losses

    def _copy_shared(self, catalog: Catalog, numbers: list[int]) -> dict[tuple[int, int], Entry]:
        """Copy the shared chunks of variables whose new numbers are their places in a list.

        Return the new entries, by the new number and the old offset.
        """
        places = {number: place for place, number in enumerate(numbers)}
        frames = {
            (each.offset, each.size) for number in numbers for each in self._chunks[number].values() if each.shared
        }
        copied = {}
        for offset, size in sorted(frames):
            chunk = SharedChunk.parse(parse_frame(self._storage.read(offset, size), Kind.SHARED))
            members = {places[number]: member for number, member in chunk.members.items() if number in places}
            for place, entry in catalog.store_shared(chunk._replace(members=members)).items():
                copied[place, offset] = entry
        return copied

    def _plan(self, number: int) -> tuple[Declaration, list[Entry], list[Box]]:
        """Return a variable's declaration, the chunks to keep, and the boxes that they leave empty."""
        declared = known = self._declared[number]
        if declared.role == "stream":
            declared = replace(declared, shape=(max(known.shape[0], self._reach[number]), *known.shape[1:]))
        whole = Box.whole(declared.shape)
        entries = [entry for entry in self._chunks[number].values() if _fits(entry, declared)]
        if declared.tiers:
            return _plan_tiers(declared, entries)
        if declared.role == "stream":
            entries = self._restarts.live(number, entries)
        lost = gaps((entry.box for entry in entries), whole)
        if not tiles([*(entry.box for entry in entries), *lost], whole):
            entries = _without_stale(entries)
            lost = gaps((entry.box for entry in entries), whole)
        if self._ended and declared.shape != known.shape:  # of the steps never flushed, keep the whole ones
            ends = [max(box.start[0], known.shape[0]) for box in lost if box.stop[0] > known.shape[0]]
            length = min(ends, default=declared.shape[0])
            while over := [e.box.start[0] for e in entries if e.box.start[0] < length < e.box.stop[0]]:
                length = min(over)
            declared = replace(declared, shape=(length, *known.shape[1:]))
            entries = [entry for entry in entries if entry.box.stop[0] <= length]
            lost = gaps((entry.box for entry in entries), Box.whole(declared.shape))
        return declared, sorted(entries, key=lambda entry: entry.offset), lost

    def _copy(self, catalog: Catalog, declared: Declaration, entries: list[Entry], lost: list[Box]) -> list[LostPart]:
        record = catalog.declare(replace(declared, lost=(*declared.lost, *lost)))
        record.top += [entry for entry in entries if entry.shared]
        # Held chunks get frames of their own, since this file has only one root to hold them in.
        held = ((each._replace(held=None), _unheld(each.held, declared)) for each in entries if each.held is not None)
        record = catalog.extended(record, held, None)
        framed = (entry for entry in entries if entry.held is None and not entry.shared)
        frames = (parse_frame(frame, Kind.CHUNK) for frame in self._storage.frames(framed))
        record = catalog.extended(record, (parse_chunk_payload(frame)[1:] for frame in frames), None)
        fill = _fill_value(declared, lost)
        if fill is not None:
            record = catalog.extended(record, _filling(declared, lost, fill, entries), None)
        catalog.keep(record)
        note = "cannot be read" if fill is None else f"now holds {fill}"
        return [LostPart(declared.name, box, note) for box in lost]


def _unheld(held: bytes, declared: Declaration) -> bytes:
    return held if declared.dtype in NUMERIC else zstandard.compress(held)


def _is_finished(top: list[Entry], declared: Declaration) -> bool:
    """A file's first root lists only the chunks that it holds itself, and the others may follow."""
    return any(each.held is None for each in top) or sum(each.box.size for each in top) == math.prod(declared.shape)


def _fits(entry: Entry, declared: Declaration) -> bool:
    try:
        check_chunk_size(entry.encoded_shape, declared.dtype)
    except InputError:
        return False
    return len(entry.box.shape) == len(declared.shape) and Box.whole(declared.shape).contains(entry.box)


def _plan_tiers(declared: Declaration, entries: list[Entry]) -> tuple[Declaration, list[Entry], list[Box]]:
    """Keep each box's tiers up to the first that is missing. Only a box that has them all is not lost."""
    present, last = {(entry.box, entry.tier) for entry in entries}, len(declared.tiers)
    usable = (each for each in entries if all((each.box, tier) in present for tier in range(each.tier)))
    kept = sorted((entry for entry in usable if entry.tier <= last), key=lambda entry: entry.offset)
    begun, finished = ({entry.box for entry in kept if entry.tier == tier} for tier in (0, last))
    return declared, kept, [*sorted(begun - finished), *gaps(begun, Box.whole(declared.shape))]


def _without_stale(entries: list[Entry]) -> list[Entry]:
    """Replay chunks of which some overlap: each such one shows that the stream was cut where it starts."""
    kept: list[Entry] = []
    for entry in sorted(entries, key=lambda entry: entry.offset):
        if any(overlap(entry.box, other.box) for other in kept):
            kept = [other for other in kept if other.box.stop[0] <= entry.box.start[0]]
        kept.append(entry)
    return kept


def _fill_value(declared: Declaration, lost: list[Box]) -> float | None:
    step = chunk_shape(declared.shape, declared.dtype, "fast", DEFAULT_MEMORY)
    if unknown(declared.features) or declared.coords:
        return None
    if sum(grid_size(box.shape, step) for box in lost) > _MAX_FILL_CHUNKS:
        return None
    if declared.dtype.kind in "iufc" and declared.missing.values:
        return declared.missing.values[0]
    return math.nan if declared.dtype.kind in "fc" else None


def _filling(declared: Declaration, lost: list[Box], fill: float, kept: list[Entry]) -> Iterator[tuple[Entry, bytes]]:
    @cache
    def chunk(shape: Shape) -> EncodedChunk:
        values = np.broadcast_to(np.array(fill).astype(declared.dtype), shape)
        return encode_box(values, Box.whole(shape), Tolerance(0.0, missing=declared.missing), Options("fast"))

    tiers_kept = Counter(entry.box for entry in kept)
    for gap in lost:
        step = gap.shape if gap in tiers_kept else chunk_shape(gap.shape, declared.dtype, "fast", DEFAULT_MEMORY)
        for box, tier in itertools.product(grid(gap.shape, step), range(tiers_kept[gap], len(declared.tiers) + 1)):
            yield Entry.of(box.moved(gap.start), chunk(box.shape))._replace(tier=tier), chunk(box.shape).data
