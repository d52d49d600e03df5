"""Putting values back into a chunked HDF5 dataset, through its own filters."""

import io
import itertools
import math
import zlib
from concurrent.futures import Executor

import h5py
import numpy as np
from h5py import h5d, h5s, h5z

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape, grid
from tcompress.sources.access.flat import GAP_BYTES, WINDOW_BYTES
from tcompress.sources.access.tiles import grow
from tcompress.sources.formats.hdf5.chunks import is_complete, stored_size
from tcompress.sources.formats.hdf5.pipeline import filters, first_word, missing_filter, with_filters
from tcompress.sources.formats.hdf5.storage import CHUNKS_AT_ONCE, HDF5_ERRORS, fill_value, transfer


class ChunkedSlot:
    """Refills a chunked dataset of a skeleton. Chunks that were never written stay so.

    The skeleton's chunks hold zeros, which no filter can read, so each is filtered here and written whole.
    A filter that is lossy, or cannot be set up as it was, is marked as skipped in each chunk.
    """

    def __init__(self, dataset: h5py.Dataset, dtype: np.dtype, pool: Executor, is_new: bool = False) -> None:
        self.dataset, self.dtype, self.pool = dataset, dtype, pool
        self.shape: Shape = dataset.shape
        self.chunks: Shape = dataset.chunks
        self.pipeline = filters(dataset)
        ids = [each.id for each in self.pipeline]
        # The width is stored apart from the type, and readers go by it.
        is_usual = first_word(self.pipeline, h5z.FILTER_SHUFFLE) == dtype.itemsize
        self.shuffles = is_usual and ids == [h5z.FILTER_SHUFFLE, h5z.FILTER_DEFLATE]
        self.deflates = self.shuffles or ids == [h5z.FILTER_DEFLATE]
        self.level, self.fill = first_word(self.pipeline, h5z.FILTER_DEFLATE), fill_value(dataset, dtype)
        self.skips = bool(missing_filter(self.pipeline)) or not all(each.is_lossless for each in self.pipeline)
        self.is_tried = self.deflates or self.skips or not self.pipeline
        self.is_new, self.complete = is_new, is_new or is_complete(dataset)
        self.grain = None if self.complete and not self.pipeline else self.chunks

    def vacate(self) -> None:
        """Shrink each filtered chunk to a byte. HDF5 then merges the holes, and new chunks of any size fit."""
        for corner, shape in grid(self.shape, self.chunks) if self.pipeline else ():
            if self._is_wanted(corner) and not self._may_be_unfiltered(corner, shape):
                self.dataset.id.write_direct_chunk(corner, b"\0")

    def _is_wanted(self, corner: Shape) -> bool:
        return self.complete or stored_size(self.dataset.id, corner) > 0

    def _may_be_unfiltered(self, corner: Shape, shape: Shape) -> bool:
        """A dataset may be set to leave its partial chunks unfiltered, which only HDF5 can tell.

        A new dataset is not set so, and has no chunk to ask about.
        """
        if self.is_new or shape == self.chunks:
            return False
        return stored_size(self.dataset.id, corner) == math.prod(self.chunks) * self.dtype.itemsize

    def write(self, box: Box, values: Array) -> None:
        if self.grain is None:
            self._write_unfiltered(box, values)
            return
        if not self.is_tried:
            self.skips, self.is_tried = not self._filters_repeat(), True
        parts = (part for part in box.split(self.chunks) if self._is_wanted(part.start))
        wanted = ((part.start, values[part.relative_to(box).slices]) for part in parts)
        while batch := list(itertools.islice(wanted, CHUNKS_AT_ONCE)):
            corners, blocks = zip(*batch)
            # Threads pay only for chunks that take longer to deflate than to hand over.
            run = self.pool.map if math.prod(self.chunks) > 4096 and len(blocks) > 1 else map
            for corner, (mask, data) in zip(corners, run(self._filtered, corners, blocks)):
                self.dataset.id.write_direct_chunk(corner, data, mask)

    def _write_unfiltered(self, box: Box, values: Array) -> None:
        """HDF5 writes a part of a chunk's rows one call a row, so whole rows are read, patched and written."""
        low, high, row = box.start[-1], box.stop[-1], self.chunks[-1]
        if row * self.dtype.itemsize > GAP_BYTES:
            row = 1
        wide = box.along(-1, low // row * row, min(-(-high // row) * row, self.shape[-1]))
        if wide == box:
            transfer(self.dataset.id, box, np.ascontiguousarray(values, self.dtype), write=True)
            return
        window = grow((*self.chunks[:-1], wide.shape[-1]), wide.shape, WINDOW_BYTES // self.dtype.itemsize)
        margin = low - wide.start[-1]
        for place in wide.split(window):
            rows = np.zeros(place.shape, self.dtype)
            if margin:  # Boxes come in order, so nothing lies to the right yet.
                transfer(self.dataset.id, place, rows)
            rows[..., margin : margin + box.shape[-1]] = values[place.relative_to(box).slices[:-1]]
            transfer(self.dataset.id, place, rows, write=True)

    def _filtered(self, corner: Shape, block: Array) -> tuple[int, bytes]:
        """Return the mask of skipped filters, and the chunk's bytes."""
        chunk = np.full(self.chunks, self.fill, self.dtype)
        chunk[Box.whole(block.shape).slices] = block
        if self.skips or not self.pipeline:
            return (1 << len(self.pipeline)) - 1, chunk.tobytes()
        if self.deflates and not self._may_be_unfiltered(corner, block.shape):
            planes = chunk.reshape(-1, 1).view(np.uint8).T if self.shuffles else chunk
            return 0, zlib.compress(planes.tobytes(), self.level)
        with h5py.File(io.BytesIO(), "w") as scratch:
            twin = self._twin(scratch, block.shape)
            transfer(twin, Box.whole(block.shape), np.ascontiguousarray(block, self.dtype), write=True)
            twin.flush()
            return twin.read_direct_chunk((0,) * block.ndim)

    def _twin(self, scratch: h5py.File, shape: Shape) -> h5d.DatasetID:
        """Make a dataset of one chunk, stored like this one."""
        properties = with_filters(self.dataset.id.get_create_plist(), self.pipeline)
        space = h5s.create_simple(shape, (h5s.UNLIMITED,) * len(shape))
        return h5d.create(scratch.id, b"twin", self.dataset.id.get_type().copy(), space, properties)

    def _filters_repeat(self) -> bool:
        """Tell whether a twin gets this dataset's parameters, so that its chunks can be read here."""
        try:
            with h5py.File(io.BytesIO(), "w") as scratch:
                twin = filters(h5py.Dataset(self._twin(scratch, self.chunks)))
        except HDF5_ERRORS:  # Some builds of a filter can only read.
            return False
        return [each.settings for each in twin] == [each.settings for each in self.pipeline]
