"""Putting values back into a store's skeleton."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.errors import CorruptError, InputError
from tcompress.sources.formats.zarr.bundle import unpack
from tcompress.sources.formats.zarr.chunks import StoreChunking, batches
from tcompress.sources.formats.zarr.codecs import codecs_of, lossless_codecs, lossy_codecs
from tcompress.sources.formats.zarr.members import FolderMembers, members_of, stays_inside
from tcompress.sources.formats.zarr.nodes import ROOT_ARRAY, Metadata, Node, nodes_of
from tcompress.sources.formats.zarr.read import why_carried
from tcompress.sources.marks import Mark
from tcompress.sources.model import Attrs, Slot

FORMER_CODECS = "tcompress_former_codecs"


class ChunkSlot:
    """Writes only the chunks that the source had. A shard grows a chunk at a time, and so is never in memory."""

    def __init__(self, folder: Path, chunking: StoreChunking, present: Array) -> None:
        self.shape, self.dtype, self.grain = chunking.shape, chunking.dtype, chunking.chunk or None
        self._folder, self._chunking, self._present = folder, chunking, present
        self._indices: dict[Path, Array] = {}

    def write(self, box: Box, values: Array) -> None:
        chunk = self._chunking.chunk
        for part in batches(box, chunk, self.shape):
            first = [at // side for at, side in zip(part.start, chunk)]
            own = values[part.relative_to(box).key].astype(self.dtype, copy=False)
            for place, data in self._chunking.encode(own).items():
                if self._present[at := tuple(a + b for a, b in zip(first, place))]:
                    self._put(at, data)

    def _put(self, place: Shape, data: bytes) -> None:
        chunking = self._chunking
        path = self._folder / chunking.file_name(tuple(at // n for at, n in zip(place, chunking.per_file)))
        path.parent.mkdir(parents=True, exist_ok=True)
        if not chunking.sharding:
            path.write_bytes(data)
            return
        if path not in self._indices:
            self._indices[path] = chunking.empty_index()
            path.write_bytes(bytes(chunking.index_bytes if chunking.has_index_first else 0))
        with path.open("ab") as shard:
            self._indices[path][tuple(at % n for at, n in zip(place, chunking.per_file))] = shard.tell(), len(data)
            shard.write(data)

    def finish(self) -> None:
        for path, index in self._indices.items():
            with path.open("r+b" if self._chunking.has_index_first else "ab") as shard:
                shard.write(self._chunking.encode_index(index))


@contextmanager
def store_slots(path: Path) -> Iterator[dict[str, Slot]]:
    """Unpack the skeleton at a path, and open the store for its arrays' values."""
    slots, metadata = {}, Metadata(path)
    for node, chunking, present in _hollow_arrays(path):
        if lossy_codecs(node.document, chunking.dtype):
            former = json.dumps([settings | {"id": name} for name, settings in codecs_of(node.document)])
            metadata.change_attrs(node.path, partial(_with, {FORMER_CODECS: former}))
            metadata.change_array(node, entries := lossless_codecs(node.document))
            chunking = StoreChunking(node.document | entries)
        slots[node.name] = ChunkSlot(path / node.path, chunking, present)
    metadata.save()
    yield dict(slots)
    for slot in slots.values():
        slot.finish()


def _with(more: Attrs, attrs: Attrs) -> Attrs:
    return attrs | more


def _hollow_arrays(path: Path) -> Iterator[tuple[Node, StoreChunking, Array]]:
    """Unpack a skeleton. Yield the arrays that lack their chunks, each with the chunks that it is to have."""
    bitmaps = unpack(path)
    nodes = {node.path: node for node in nodes_of(FolderMembers(path)) if node.is_array}
    for name, bitmap in bitmaps.items():
        if name not in nodes:
            raise CorruptError(f"the store's skeleton has no metadata for {name}")
        if reason := why_carried(nodes[name]):
            raise InputError(f"cannot write {name} as its store had it ({reason}); --var '*' writes a new store")
        chunking = StoreChunking(nodes[name].document)
        if len(bitmap) != -(-(count := math.prod(chunking.grid)) // 8):
            raise CorruptError(f"the list of the chunks of {name} does not fit its shape")
        present = np.unpackbits(np.frombuffer(bitmap, np.uint8), count=count).astype(bool)
        yield nodes[name], chunking, present.reshape(chunking.grid)


def lost_file(original: Path, skeleton: Path) -> str:
    """Name a file of a store that neither its skeleton holds, nor decoding would write."""
    coming = {
        node.folder + name
        for node, chunking, present in _hollow_arrays(skeleton)
        for name, part in chunking.files()
        if present[part].any()
    }
    kept, sizes = FolderMembers(skeleton).sizes, members_of(original).sizes
    lost = (name for name, size in sizes.items() if name not in coming and kept.get(name) != size)
    return next((name for name in lost if not name.endswith("/")), "")


def mark_store(path: Path, marks: Mapping[str, Mark]) -> None:
    metadata = Metadata(path)
    for name, mark in marks.items():
        if not stays_inside(name):
            raise CorruptError(f"the stored name {name!r} leads outside its store")
        metadata.change_attrs("" if name == ROOT_ARRAY and metadata.is_array("") else name, mark.applied)
    metadata.save()
