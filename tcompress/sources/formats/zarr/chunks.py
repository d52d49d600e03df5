"""An array's chunks, in files of their own or in shards. The zarr library runs the codecs."""

import copy
import itertools
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import zarr
from zarr.core.buffer.cpu import Buffer
from zarr.storage import MemoryStore, StorePath

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.errors import InputError
from tcompress.sources.access.tiles import grow
from tcompress.sources.formats.zarr.codecs import Document, sharding_of
from tcompress.sources.formats.zarr.members import StoreMembers

ABSENT = 2**64 - 1  # a shard's index has this as the offset and the length of a chunk that it lacks
# The library makes a task for each chunk that a call touches, and copies the chunks' values.
BATCH_CHUNKS, BATCH_CELLS = 256, 1 << 22


@contextmanager
def quietly() -> Iterator[None]:
    """Keep back the library's remarks on what other programs may not read."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def array_of(document: Document, store: Any, path: str = "") -> Any:
    with quietly():
        metadata: Any = copy.deepcopy(document)
        return zarr.Array(zarr.AsyncArray(metadata, StorePath(store, path), {"write_empty_chunks": True}))


def batches(box: Box, chunk: Shape, shape: Shape) -> Iterator[Box]:
    """Cut a box at chunks' edges, into parts of a few chunks."""
    tile = grow(chunk, shape, min(BATCH_CHUNKS * math.prod(chunk), BATCH_CELLS))
    cuts = [
        [low, *range((low // side + 1) * side, high, side), high] for low, high, side in zip(box.start, box.stop, tile)
    ]
    for ends in itertools.product(*map(itertools.pairwise, cuts)) if box.size else ():
        yield Box.of(tuple(itertools.starmap(slice, ends)))


def counts(shape: Shape, unit: Shape) -> Shape:
    return tuple(-(-length // side) for length, side in zip(shape, unit))


def _grid(chunk: Shape) -> Document:
    return {"name": "regular", "configuration": {"chunk_shape": list(chunk)}}


class StoreChunking:
    """How an array's chunks are named and coded. Without shards, each file has one chunk."""

    def __init__(self, document: Document) -> None:
        self.sharding, self._document = sharding_of(document), document
        array = array_of(document, MemoryStore())
        self.shape, self.dtype, self.chunk = array.shape, array.dtype, array.chunks
        self.file_name = array.metadata.encode_chunk_key
        self.grid = counts(self.shape, self.chunk)
        self.per_file = counts(array.shards or self.chunk, self.chunk)
        if self.sharding:
            self._document = document | {"chunk_grid": _grid(self.chunk), "codecs": self.sharding["codecs"]}

    def encode(self, values: Array) -> dict[Shape, bytes]:
        """Code the chunks of some values that begin at a chunk's corner."""
        return _encoded(self._document, values)

    def files(self) -> Iterator[tuple[str, tuple[slice, ...]]]:
        """Yield the name of each file that may hold chunks, and the part of the grid of chunks that it covers."""
        for place in np.ndindex(counts(self.grid, self.per_file)):
            yield self.file_name(place), tuple(slice(at * n, (at + 1) * n) for at, n in zip(place, self.per_file))

    def stored(self, members: StoreMembers, folder: str) -> tuple[Array, list[str]]:
        """Tell which chunks a store has, and name the files that hold them."""
        present, names = np.zeros(self.grid, bool), []
        for own, part in self.files():
            if (name := folder + own) in members.sizes:
                covered = present[part or ...]
                covered[...] = self._listed(members, name)[Box.whole(covered.shape).slices] if self.sharding else True
                names += [name] * bool(covered.any())
        return present, names

    # Shards

    @property
    def has_index_first(self) -> bool:
        return self.sharding is not None and self.sharding.get("index_location") == "start"

    @cached_property
    def index_bytes(self) -> int:
        return len(self.encode_index(self.empty_index()))

    def empty_index(self) -> Array:
        return np.full((*self.per_file, 2), ABSENT, np.uint64)

    def encode_index(self, index: Array) -> bytes:
        return _encoded(self._index_document, index).popitem()[1]

    @cached_property
    def _index_document(self) -> Document:
        """A shard's index is coded as the one chunk of an array."""
        shape, codecs = (*self.per_file, 2), (self.sharding or {})["index_codecs"]
        array = {"zarr_format": 3, "node_type": "array", "shape": shape, "data_type": "uint64", "fill_value": 0}
        return array | {"chunk_grid": _grid(shape), "chunk_key_encoding": {"name": "default"}, "codecs": codecs}

    def _listed(self, members: StoreMembers, name: str) -> Array:
        start = 0 if self.has_index_first else max(members.sizes[name] - self.index_bytes, 0)
        key = "c" + "/0" * (len(self.per_file) + 1)
        store = MemoryStore({key: Buffer.from_bytes(members.read(name, start, self.index_bytes))})
        try:
            return np.any(array_of(self._index_document, store)[...] != ABSENT, axis=-1)
        except (ValueError, TypeError) as error:
            raise InputError(f"the index of the shard {name} is damaged: {error}") from error


def _encoded(document: Document, values: Array) -> dict[Shape, bytes]:
    written: dict[str, Any] = {}
    array = array_of(document | {"shape": values.shape}, MemoryStore(written))
    array[...] = values
    key = array.metadata.encode_chunk_key
    return {place: written[key(place)].to_bytes() for place in np.ndindex(counts(array.shape, array.chunks))}
