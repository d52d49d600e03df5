"""Where an HDF5 dataset's values lie, and how to read them and put them back."""

import importlib
import io
import math
import threading
import zlib
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5s, h5t, h5z

from tcompress.codec.settings import Array
from tcompress.errors import Error, InputError
from tcompress.filters import register
from tcompress.filters.parameters import FILTER_ID
from tcompress.sources.model import Shape, Slices, box_shape, clip, whole
from tcompress.sources.tiles import boxes

BZIP2, LZF, BLOSC, LZ4, BITSHUFFLE, ZSTD, BLOSC2 = 307, 32000, 32001, 32004, 32008, 32015, 32026
LOSSLESS_FILTERS = {h5z.FILTER_DEFLATE, h5z.FILTER_SHUFFLE, h5z.FILTER_FLETCHER32, h5z.FILTER_SZIP}
LOSSLESS_FILTERS |= {h5z.FILTER_NBIT, BZIP2, LZF, BLOSC, LZ4, BITSHUFFLE, ZSTD, BLOSC2}
BLOSC2_TRUNCATE = 4  # as its sixth parameter


@contextmanager
def hdf5_errors(context: str) -> Iterator[None]:
    """h5py reports a damaged file through many built-in exceptions."""
    try:
        yield
    except Error:
        raise
    except (OSError, RuntimeError, KeyError, ValueError) as error:
        raise InputError(f"{context}: {error}") from error


class Handle:
    """A file that opens on demand, so that thousands of sources need not be open at once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: h5py.File | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Handle, (self.path,)

    @property
    def file(self) -> h5py.File:
        with self._lock:
            if self._file is None:
                self._file = h5py.File(self.path, "r")
            return self._file

    def close(self) -> None:
        with self._lock:
            if self._file is not None:
                self._file.close()
            self._file = None


def array_dtype(dataset: h5py.Dataset) -> np.dtype | None:
    """Return the dtype whose bits are just those stored, for numbers and fixed-length text."""
    stored = dataset.id.get_type()
    try:
        dtype = stored.dtype
    except (TypeError, ValueError):
        return None
    if dtype.kind not in "biufcS" or dtype.char in "gG" or dtype.itemsize != stored.get_size():
        return None
    if dtype.kind == "S":
        return np.dtype(dtype.str)
    number = stored.get_super() if stored.get_class() == h5t.ENUM and dtype.kind != "b" else stored
    plain = np.dtype(dtype.str)
    return (
        plain if number == h5t.py_create(plain) or (dtype.itemsize == 1 and is_whole_byte(number)) else None
    )


def is_whole_byte(number: h5t.TypeID) -> bool:
    """A one-byte integer may be marked with either byte order."""
    return number.get_class() == h5t.INTEGER and number.get_precision() == 8


def filters(dataset: h5py.Dataset) -> list[tuple[int, int, tuple[int, ...], bytes]]:
    """List each filter's id, flags, parameters and name."""
    properties = dataset.id.get_create_plist()
    return [properties.get_filter(index) for index in range(properties.get_nfilters())]


def missing_filter(dataset: h5py.Dataset) -> str:
    """Name a filter that the dataset needs and HDF5 cannot find, if there is one."""
    for number, _, _, name in filters(dataset):
        if number == FILTER_ID:
            register()
        elif not h5z.filter_avail(number):
            with suppress(ImportError):
                importlib.import_module("hdf5plugin")
            if not h5z.filter_avail(number):
                return f"{name.decode(errors='replace').split(';')[0]} (id {number})".strip()
    return ""


def deflate_level(dataset: h5py.Dataset) -> int:
    return next((values[0] for number, _, values, _ in filters(dataset) if number == h5z.FILTER_DEFLATE), 0)


def extents(dataset: h5py.Dataset) -> Array | None:
    """Return the (offset, length) of each stored block, or None if there is none outside the header."""
    if dataset.is_virtual or dataset.external:
        return None
    if dataset.chunks is None:
        offset, length = dataset.id.get_offset(), dataset.id.get_storage_size()
        return None if offset is None or not length else np.array([[offset, length]], np.int64)
    found: list[int] = []
    dataset.id.chunk_iter(lambda chunk: found.extend((chunk.byte_offset, chunk.size)))
    if not found:
        return None
    blocks = np.array(found, np.int64).reshape(-1, 2)
    if h5py.version.hdf5_version_tuple < (1, 14, 4) and dataset.file.userblock_size:
        raise InputError("chunks behind a user block need HDF5 1.14.4 or later; upgrade h5py")
    return blocks


def transfer(dataset: h5d.DatasetID, box: Slices, values: Array, write: bool = False) -> None:
    """Move a box to or from the corner of a C-ordered array, in the file's type, so no bit changes."""
    if not all(box_shape(box)):
        return
    in_file = in_memory = h5s.ALL
    if box:
        in_file, in_memory = dataset.get_space(), h5s.create_simple(values.shape)
        in_file.select_hyperslab(tuple(side.start for side in box), box_shape(box))
        in_memory.select_hyperslab((0,) * len(box), box_shape(box))
    (dataset.write if write else dataset.read)(in_memory, in_file, values, dataset.get_type())


def fill_value(dataset: h5py.Dataset, dtype: np.dtype) -> Any:
    return b"" if dtype.kind == "S" else dataset.fillvalue


@dataclass(frozen=True)
class DatasetArray:
    """A dataset read through HDF5's filters, and padded with its fill value to `shape`."""

    handle: Handle
    name: bytes
    shape: Shape
    dtype: np.dtype

    def __getitem__(self, box: Slices) -> Array:
        values = np.zeros(box_shape(box), self.dtype)
        with hdf5_errors(f"cannot read {self.name.decode(errors='replace')} in {self.handle.path}"):
            dataset = h5d.open(self.handle.file.id, self.name)
            stored = clip(box, dataset.shape)
            if stored != box:
                values[...] = fill_value(h5py.Dataset(dataset), self.dtype)
            transfer(dataset, stored, values)
        return values


class ChunkedSlot:
    """Refills a chunked dataset of a skeleton. Chunks that were never written stay so.

    The skeleton's chunks hold zeros, which no filter can read, so each is filtered here and written whole.
    """

    def __init__(self, dataset: h5py.Dataset, dtype: np.dtype, pool: Executor, is_new: bool = False) -> None:
        self.dataset, self.dtype, self.pool = dataset, dtype, pool
        self.shape: Shape = dataset.shape
        self.grain: Shape = dataset.chunks
        pipeline = filters(dataset)
        self.filters = [entry[0] for entry in pipeline]
        self.level = deflate_level(dataset)
        self.fill = fill_value(dataset, dtype)
        self.lossless = not missing_filter(dataset) and all(
            number in LOSSLESS_FILTERS and (number != BLOSC2 or values[5:6] != (BLOSC2_TRUNCATE,))
            for number, _, values, _ in pipeline
        )
        count = math.prod(-(-length // side) for length, side in zip(self.shape, self.grain))
        self.complete = is_new or dataset.id.get_num_chunks() == count

    def __setitem__(self, box: Slices, values: Array) -> None:
        if self.complete and not self.filters:
            transfer(self.dataset.id, box, np.ascontiguousarray(values, self.dtype), write=True)
            return
        corners, blocks = [], []
        for part in boxes(values.shape, self.grain):
            corner = tuple(outer.start + side.start for outer, side in zip(box, part))
            if self.complete or self._stored_size(corner):
                corners.append(corner)
                blocks.append(values[part])
        # Threads pay only for chunks that take longer to deflate than to hand over.
        run = self.pool.map if math.prod(self.grain) > 4096 else map
        for corner, (mask, data) in zip(corners, run(self._filtered, corners, blocks)):
            self.dataset.id.write_direct_chunk(corner, data, mask)

    def _stored_size(self, corner: Shape) -> int:
        try:
            return len(self.dataset.id.read_direct_chunk(corner)[1])
        except (RuntimeError, OSError):
            return 0

    def _filtered(self, corner: Shape, block: Array) -> tuple[int, bytes]:
        """Return the mask of skipped filters, and the chunk's bytes."""
        chunk = np.full(self.grain, self.fill, self.dtype)
        chunk[whole(block.shape)] = block
        if not self.lossless or not self.filters:
            # A lossy filter would add its own error to ours.
            return (1 << len(self.filters)) - 1, chunk.tobytes()
        # A dataset may be set to leave its partial chunks unfiltered, which only HDF5 can tell.
        maybe_unfiltered = block.shape != self.grain and self._stored_size(corner) == chunk.nbytes
        if self.filters == [h5z.FILTER_DEFLATE] and not maybe_unfiltered:
            return 0, zlib.compress(chunk.tobytes(), self.level)
        if self.filters == [h5z.FILTER_SHUFFLE, h5z.FILTER_DEFLATE] and not maybe_unfiltered:
            planes = chunk.reshape(-1, 1).view(np.uint8).T
            return 0, zlib.compress(planes.tobytes(), self.level)
        return self._filtered_by_hdf5(np.ascontiguousarray(block, self.dtype))

    def _filtered_by_hdf5(self, block: Array) -> tuple[int, bytes]:
        """Pass a block through a scratch dataset of one chunk, made like this one."""
        model = self.dataset.id
        with h5py.File(io.BytesIO(), "w") as scratch:
            space = h5s.create_simple(block.shape, (h5s.UNLIMITED,) * block.ndim)
            twin = h5d.create(scratch.id, b"twin", model.get_type().copy(), space, model.get_create_plist())
            transfer(twin, whole(block.shape), block, write=True)
            twin.flush()
            return twin.read_direct_chunk((0,) * block.ndim)
