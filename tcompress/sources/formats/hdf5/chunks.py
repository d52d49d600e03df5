"""Which chunks of a dataset were written, and where its stored blocks lie in the file."""

import array
import math

import h5py
import numpy as np
from h5py import h5d

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.errors import InputError


def is_complete(dataset: h5py.Dataset) -> bool:
    """Tell whether each chunk was written."""
    count = math.prod(-(-length // side) for length, side in zip(dataset.shape, dataset.chunks))
    return bool(dataset.id.get_num_chunks() == count)


def stored_size(dataset: h5d.DatasetID, corner: Shape) -> int:
    """Return the bytes that a chunk takes, or 0 if it was never written.

    The dataset must have some chunk already. Until then HDF5 answers with a size that it never set.
    """
    try:
        return len(dataset.read_direct_chunk(corner)[1])
    except (RuntimeError, OSError):
        return 0


def written_parts(dataset: h5py.Dataset) -> list[Box]:
    shape, chunks = dataset.shape, dataset.chunks
    if not dataset.id.get_storage_size():
        return []
    if chunks is None or is_complete(dataset):
        return [Box.whole(shape)]
    corners = written_corners(dataset)
    return [Box(corner, chunks).clipped(shape) for corner in corners]


def written_corners(dataset: h5py.Dataset) -> list[Shape]:
    """List the written chunks. HDF5's own list may be wrong, so one counts only if a lookup finds each chunk in it."""
    listed: list[Shape] = []
    dataset.id.chunk_iter(lambda chunk: listed.append(chunk.chunk_offset))
    shape, chunks, most = dataset.shape, dataset.chunks, dataset.maxshape

    def is_written(corner: Shape) -> bool:
        return all(at < length for at, length in zip(corner, shape)) and stored_size(dataset.id, corner) > 0

    if all(map(is_written, listed)):
        return sorted(listed)
    if most.count(None) == 1:
        corners = {unfolded(corner, chunks, most) for corner in listed}
        if len(corners) == len(listed) and all(map(is_written, corners)):
            return sorted(corners)
    raise ValueError(f"HDF5 lists chunks of {dataset.name} that it cannot find")


def unfolded(corner: Shape, chunks: Shape, maxshape: tuple[int | None, ...]) -> Shape:
    """Correct the place that HDF5 lists for a chunk in an extensible array, the index for one unlimited axis.

    That index counts along the unlimited axis slowest. HDF5 forgets so when it lists the chunks, and reports
    the count over the unlimited axis and all before it as the place on the unlimited axis.

    >>> unfolded((0, 19), chunks=(1, 1), maxshape=(4, None))
    (3, 4)
    """
    axis = maxshape.index(None)
    count, before = corner[axis] // chunks[axis], list[int]()
    for length, side in reversed(list(zip(maxshape[:axis], chunks))):
        count, place = divmod(count, -(-(length or 1) // side))
        before.insert(0, place * side)
    return (*before, count * chunks[axis], *corner[axis + 1 :])


def extents(dataset: h5py.Dataset) -> Array | None:
    """Return the (offset, length) of each run of stored values, or None if there is none outside the header."""
    if dataset.is_virtual or dataset.external:
        return None
    if dataset.chunks is None:
        offset, length = dataset.id.get_offset(), dataset.id.get_storage_size()
        return None if offset is None or not length else np.array([[offset, length]], np.int64)
    runs = array.array("q")

    def add(chunk: h5d.StoreInfo) -> None:
        if runs and runs[-2] + runs[-1] == chunk.byte_offset:  # Millions of small chunks make few runs.
            runs[-1] += chunk.size
        else:
            runs.extend((chunk.byte_offset, chunk.size))

    dataset.id.chunk_iter(add)
    if not runs:
        return None
    if h5py.version.hdf5_version_tuple < (1, 14, 4) and dataset.file.userblock_size:
        raise InputError("chunks behind a user block need HDF5 1.14.4 or later; upgrade h5py")
    return np.frombuffer(runs, np.int64).reshape(-1, 2)
