"""How the encoder and the decoder read and write an HDF5 dataset's values."""

import io
import operator
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5s, h5t, h5z

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.errors import Error, InputError
from tcompress.sources.access.tiles import grow, shrunk
from tcompress.sources.formats.hdf5.chunks import written_parts
from tcompress.sources.formats.hdf5.pipeline import filters

# h5py reports a damaged file, or a type that it cannot convert, through many built-in exceptions.
HDF5_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError)
COMPLEX_PARTS = [(b"r", b"i"), (b"re", b"im"), (b"real", b"imag"), (b"real", b"imaginary")]
PART_CELLS = 1 << 14
# For each chunk that one call touches, HDF5 holds some 7 kB, however small the chunk.
CHUNKS_AT_ONCE = 1 << 8
OBJECTS_AT_ONCE, SEQUENCES_AT_ONCE = 1 << 14, 1 << 7  # A sequence may be a whole image.


@contextmanager
def hdf5_errors(context: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except HDF5_ERRORS as error:
        raise InputError(f"{context}: {error}") from error


def with_small_cache(file: h5py.File) -> h5py.File:
    """Keep HDF5's cache of metadata at its first size. It counts bytes on disk, and takes many times that in memory."""
    config = file.id.get_mdc_config()
    config.max_size = config.initial_size
    file.id.set_mdc_config(config)
    return file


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
                self._file = with_small_cache(h5py.File(self.path, "r", rdcc_nbytes=0))
            return self._file

    def close(self) -> None:
        with self._lock:
            if self._file is not None:
                self._file.close()
            self._file = None


def numpy_dtype(kind: h5t.TypeID) -> np.dtype | None:
    """Return h5py's dtype for a type. It has none for some, such as VAX floats."""
    try:
        return kind.dtype
    except (TypeError, ValueError, KeyError):
        return None


def array_dtype(dataset: h5py.Dataset) -> np.dtype | None:
    return plain_dtype(dataset.id.get_type())


def record_dtype(dataset: h5py.Dataset) -> np.dtype:
    """Return the dtype that holds a dataset's values as their stored bytes."""
    return np.dtype(f"V{dataset.id.get_type().get_size()}")


def plain_dtype(stored: h5t.TypeID) -> np.dtype | None:
    """Return the dtype whose bits are just those stored, for numbers and fixed-length text."""
    if (dtype := numpy_dtype(stored)) is None:
        return None
    if pair := complex_dtype(stored):
        return pair
    if dtype.kind not in "biufS" or dtype.char in "gG" or dtype.itemsize != stored.get_size():
        return None
    if dtype.kind == "S":
        return np.dtype(dtype.str)
    number = stored.get_super() if stored.get_class() == h5t.ENUM and dtype.kind != "b" else stored
    plain = np.dtype(dtype.str)
    return plain if number == h5t.py_create(plain) or (dtype.itemsize == 1 and is_whole_byte(number)) else None


def complex_dtype(stored: h5t.TypeID) -> np.dtype | None:
    """Recognise a pair of floats that is a complex number. Each program has its own names for the parts."""
    if stored.get_class() != h5t.COMPOUND or stored.get_nmembers() != 2:
        return None
    part, names = stored.get_member_type(0), tuple(stored.get_member_name(member).lower() for member in (0, 1))
    size, offsets = part.get_size(), [stored.get_member_offset(member) for member in (0, 1)]
    is_pair = names in COMPLEX_PARTS and part == stored.get_member_type(1) and offsets == [0, size]
    if not is_pair or stored.get_size() != 2 * size or part.dtype.char not in "fd" or part != h5t.py_create(part.dtype):
        return None
    return np.dtype(f"{part.dtype.str[0]}c{2 * size}")


def is_whole_byte(number: h5t.TypeID) -> bool:
    """A one-byte integer may be marked with either byte order."""
    return number.get_class() == h5t.INTEGER and number.get_precision() == 8


def holds_objects(kind: h5t.TypeID) -> bool:
    """Tell whether values of a type point elsewhere in the file, as references and variable-length values do."""
    if (dtype := numpy_dtype(kind)) is not None:
        return bool(dtype.hasobject)
    if kind.get_class() == h5t.COMPOUND:
        return any(holds_objects(kind.get_member_type(member)) for member in range(kind.get_nmembers()))
    if kind.get_class() == h5t.ARRAY:
        return holds_objects(kind.get_super())
    return kind.get_class() in (h5t.REFERENCE, h5t.VLEN)


def sequence_elements(kind: h5t.TypeID) -> Iterator[h5t.TypeID]:
    """Yield the type of the elements of each variable-length sequence in a type. Strings do not count."""
    if kind.get_class() == h5t.COMPOUND:
        for member in range(kind.get_nmembers()):
            yield from sequence_elements(kind.get_member_type(member))
    if kind.get_class() == h5t.VLEN:
        yield kind.get_super()
    if kind.get_class() in (h5t.VLEN, h5t.ARRAY):
        yield from sequence_elements(kind.get_super())


def require_readable(kind: h5t.TypeID) -> None:
    """Refuse a type that h5py would read past the end of its buffer."""
    if any(each == h5t.STD_REF_DSETREG for each in sequence_elements(kind)):
        raise TypeError("h5py cannot read sequences of references to regions")


def memory_types(kind: h5t.TypeID) -> tuple[np.dtype, h5t.TypeID]:
    """Say how to hold values in memory. Only references and sequences need converting; all else is plain bytes."""
    if not holds_objects(kind):
        return np.dtype(f"V{kind.get_size()}"), kind
    require_readable(kind)
    return kind.dtype, h5t.py_create(kind.dtype)


def attr_values(attr: h5a.AttrID) -> Array | None:
    if attr.shape is None or not all(attr.shape):
        return None
    dtype, memory = memory_types(attr.get_type())
    values = np.zeros(attr.shape, dtype)
    attr.read(values, memory)
    return values


def objects_at_once(kind: h5t.TypeID) -> int:
    return SEQUENCES_AT_ONCE if any(True for _ in sequence_elements(kind)) else OBJECTS_AT_ONCE


def value_blocks(dataset: h5d.DatasetID) -> Iterator[tuple[Box, Array]]:
    """Read what was written of a dataset of any type, a box at a time."""
    dtype, memory = memory_types(dataset.get_type())
    count = objects_at_once(dataset.get_type())
    for part in written_parts(h5py.Dataset(dataset)):
        for box in part.split(grow((1,) * dataset.rank, part.shape, count)):
            values = np.zeros(box.shape, dtype)
            transfer(dataset, box, values, memory=memory)
            yield box, values


def leaves(value: Any) -> Iterator[Any]:
    """Take values apart into references, and plain things that are equal just if the values are."""
    if not isinstance(value, np.ndarray):
        yield value
    elif value.dtype.names:
        for name in value.dtype.names:
            yield from leaves(value[name])
    elif not value.dtype.hasobject:
        yield value.shape, value.tobytes()
    elif h5py.check_string_dtype(value.dtype):
        yield value.tolist()
    else:
        yield value.shape
        for part in value.flat:
            yield from leaves(part)


def grain_of(dataset: h5py.Dataset) -> Shape | None:
    """Return the blocks that should be read whole. A chunk with no filter can be read in large parts."""
    return dataset.chunks if dataset.chunks is None or filters(dataset) else shrunk(dataset.chunks, PART_CELLS)


def transfer(dataset: h5d.DatasetID, box: Box, values: Array, write: bool = False, memory: Any = None) -> None:
    """Move a box to or from the corner of a C-ordered array, by default with no conversion."""
    move, memory = dataset.write if write else dataset.read, memory or dataset.get_type()
    if not box.shape:
        move(h5s.ALL, h5s.ALL, values, memory)
    elif box.size:
        in_file, in_memory = dataset.get_space(), h5s.create_simple(values.shape)
        for part in batches(dataset, box):
            in_file.select_hyperslab(part.start, part.shape)
            in_memory.select_hyperslab(part.relative_to(box).start, part.shape)
            move(in_memory, in_file, values, memory)


def batches(dataset: h5d.DatasetID, box: Box) -> Iterator[Box]:
    """Cut a box into the parts that HDF5 is asked for."""
    properties = dataset.get_create_plist()
    if properties.get_layout() != h5d.CHUNKED:
        return iter([box])
    return whole_chunks(box, properties.get_chunk(), CHUNKS_AT_ONCE)


def whole_chunks(box: Box, chunks: Shape, count: int) -> Iterator[Box]:
    """Cut a box, between chunks, into parts that each touch at most `count` of them, or else one."""
    touched = Box.between(
        (low // n for low, n in zip(box.start, chunks)), (-(-high // n) for high, n in zip(box.stop, chunks))
    )
    for batch in touched.split(grow((1,) * len(chunks), touched.shape, count)):
        start, stop = (map(operator.mul, corner, chunks) for corner in (batch.start, batch.stop))
        yield Box.between(map(max, start, box.start), map(min, stop, box.stop))


def text_fill(dataset: h5py.Dataset) -> bytes:
    """Return what a dataset of strings holds where nothing was written."""
    is_set = dataset.id.get_create_plist().fill_value_defined() == h5d.FILL_VALUE_USER_DEFINED
    return (is_set and dataset.fillvalue) or b""


def record_fill(dataset: h5py.Dataset) -> Array:
    """Return the bytes of an unwritten record. h5py would convert them, so a twin with no values is read."""
    fill, properties = np.zeros((), record_dtype(dataset)), dataset.id.get_create_plist()
    if properties.fill_value_defined() == h5d.FILL_VALUE_USER_DEFINED:
        properties.remove_filter(h5z.FILTER_ALL)
        properties.set_layout(h5d.CONTIGUOUS)
        with h5py.File(io.BytesIO(), "w") as scratch:
            twin = h5d.create(scratch.id, b"twin", dataset.id.get_type().copy(), h5s.create(h5s.SCALAR), properties)
            transfer(twin, Box.whole(()), fill)
    return fill


def fill_value(dataset: h5py.Dataset, dtype: np.dtype) -> Any:
    if dtype.kind == "V":
        return record_fill(dataset)
    is_undefined = dataset.id.get_create_plist().fill_value_defined() == h5d.FILL_VALUE_UNDEFINED
    if is_undefined or dtype.kind == "S":
        return dtype.type()
    return complex(*dataset.fillvalue.item()) if dataset.dtype.names else dataset.fillvalue


@dataclass(frozen=True)
class DatasetArray:
    """A dataset read through HDF5's filters, and padded to `shape`."""

    handle: Handle
    name: bytes
    shape: Shape
    dtype: np.dtype
    padding: Any

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        box = Box.of(key)
        values = np.zeros(box.shape, self.dtype)
        with hdf5_errors(f"cannot read {self.name.decode(errors='replace')} in {self.handle.path}"):
            dataset = h5d.open(self.handle.file.id, self.name)
            stored = box.clipped(dataset.shape)
            if stored != box:
                values[...] = self.padding
            transfer(dataset, stored, values)
        return values
