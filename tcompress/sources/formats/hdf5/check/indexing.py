"""A dataset's values as any program would read them, by indexing it.

What the encoder has read is checked against these reads, so they use none of its code for moving values.
"""

import math
from collections.abc import Iterator

import h5py
import numpy as np
from h5py import h5d, h5s

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.sources.access.tiles import grow, shrunk
from tcompress.sources.formats.hdf5.chunks import written_parts
from tcompress.sources.formats.hdf5.storage import (
    CHUNKS_AT_ONCE,
    holds_objects,
    numpy_dtype,
    objects_at_once,
    require_readable,
)

BLOCK_BYTES, CHUNK_BYTES = 1 << 22, 1 << 26  # a larger chunk is read in parts
# A dataset is read in full, unless under this share of it was written, and it has more than so many cells or chunks.
SPARSE_SHARE, SPARSE_CELLS, SPARSE_CHUNKS = 1 / 16, 1 << 22, 1 << 14


def read(dataset: h5py.Dataset, box: Box) -> Array:
    """Read a box, in halves if it touches many chunks."""
    spans = [range(low // n, -(-high // n)) for low, high, n in zip(box.start, box.stop, dataset.chunks or ())]
    if math.prod(map(len, spans)) <= CHUNKS_AT_ONCE:
        return read_at_once(dataset, box)
    axis = next(axis for axis, span in enumerate(spans) if len(span) > 1)
    middle = spans[axis][len(spans[axis]) // 2] * dataset.chunks[axis]
    halves = box.along(axis, box.start[axis], middle), box.along(axis, middle, box.stop[axis])
    parts = [read(dataset, half) for half in halves]
    return np.concatenate(parts, axis, dtype=parts[0].dtype)


def read_at_once(dataset: h5py.Dataset, box: Box) -> Array:
    kind = dataset.id.get_type()
    dtype = numpy_dtype(kind)
    if holds_objects(kind) or (dtype is not None and dtype.char in "?bBhHiIlLqQefdFD"):
        require_readable(kind)
        return dataset[box.slices or ...]
    # Indexing would convert the other types, as it strips the padding of text, so their stored bytes are asked for.
    values, selected = np.zeros(box.shape, f"V{kind.get_size()}"), dataset.id.get_space()
    if box.shape:
        selected.select_hyperslab(box.start, values.shape)
    if values.size:
        dataset.id.read(h5s.create_simple(values.shape), selected, values, kind)
    return values


def block_shape(dataset: h5py.Dataset) -> Shape:
    """Return the boxes in which `blocks` reads. No compressed chunk of plain values is inflated twice."""
    kind, chunks = dataset.id.get_type(), dataset.chunks or (1,) * dataset.ndim
    cells = objects_at_once(kind) if holds_objects(kind) else BLOCK_BYTES // kind.get_size()
    is_cut = holds_objects(kind) or not dataset.id.get_create_plist().get_nfilters()
    return grow(shrunk(chunks, cells) if is_cut else chunks, dataset.shape, cells)


def parts(dataset: h5py.Dataset, box: Box) -> Iterator[Box]:
    """Cut a box into parts that take little memory, however wide the records are."""
    kind = dataset.id.get_type()
    unit = shrunk(dataset.chunks or (1,) * dataset.ndim, CHUNK_BYTES // kind.get_size())
    cells = min(BLOCK_BYTES // kind.get_size(), CHUNKS_AT_ONCE * math.prod(dataset.chunks or box.shape))
    return box.split(grow(unit, box.shape, cells))


def blocks(dataset: h5py.Dataset) -> Iterator[tuple[Box, Array]]:
    """Read a dataset of any type, a box at a time. What is left out was never written.

    Chunks that cannot be found raise an error at once, and values that cannot be read when their turn comes.
    """
    if not dataset.id.get_storage_size():
        return iter(())
    block = block_shape(dataset)
    regions = checked_chunks(dataset) if has_gaps_to_skip(dataset) else [Box.whole(dataset.shape)]
    places = (box for region in regions for box in region.split(block))
    return ((box, read(dataset, box)) for box in places)


def has_gaps_to_skip(dataset: h5py.Dataset) -> bool:
    """Tell whether the unwritten chunks are too many to read, or cannot be read."""
    if not dataset.chunks:
        return False
    written, count = dataset.id.get_num_chunks(), math.prod(-(-n // k) for n, k in zip(dataset.shape, dataset.chunks))
    has_fill = dataset.id.get_create_plist().fill_value_defined() == h5d.FILL_VALUE_USER_DEFINED
    if has_fill and holds_objects(dataset.id.get_type()):  # HDF5 would have to write that value to the file.
        return bool(written < count)
    return written < SPARSE_SHARE * count and (math.prod(dataset.shape) > SPARSE_CELLS or count > SPARSE_CHUNKS)


def checked_chunks(dataset: h5py.Dataset) -> list[Box]:
    """Take the encoder's list of written chunks only with a proof: each exists, and they are as many as HDF5 counts."""
    corners = sorted({box.start for part in written_parts(dataset) for box in part.split(dataset.chunks)})
    if len(corners) != dataset.id.get_num_chunks():
        raise ValueError(f"some chunks of {dataset.name} cannot be found")
    for corner in corners:
        dataset.id.read_direct_chunk(corner)  # fails for a chunk that was never written
    return [Box(corner, dataset.chunks).clipped(dataset.shape) for corner in corners]
