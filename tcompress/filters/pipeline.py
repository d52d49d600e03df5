"""What the HDF5 filter does, whether HDF5 calls it in this process or through the C plugin."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from tcompress.container.boxes import Shape
from tcompress.errors import CorruptError, Error, InputError
from tcompress.filters.cores import with_share_of_cores
from tcompress.filters.framing import Layout
from tcompress.filters.parameters import Local, Parameters

REVERSE = 0x100  # H5Z_FLAG_REVERSE
_parse = lru_cache(maxsize=256)(Parameters.parse)


def localise(
    words: Sequence[int], position: int, chunk_shape: Shape, encoded_type: bytes, fill: bytes | None
) -> tuple[int, ...]:
    """Return a new dataset's parameters, given the filter's place in its pipeline and `H5Tencode`."""
    parameters, dtype = Parameters.parse(words), _dtype(encoded_type)
    if position:
        raise InputError("tcompress must be a dataset's first filter: turn off shuffle, and in netCDF fletcher32")
    parameters.snapped.recipe(dtype, chunk_shape)
    if fill is not None:
        fill_value = float(np.frombuffer(fill, dtype, 1)[0].real)
    else:
        # nccopy defines no fill value in a copy, which holds the original's all the same.
        fill_value = parameters.local.fill_value if parameters.local else math.nan
    return replace(parameters, local=Local(dtype, fill_value, chunk_shape)).words()


def _dtype(encoded_type: bytes) -> np.dtype:
    from h5py import h5t

    stored = h5t.decode(encoded_type)
    dtype = stored.dtype
    # h5py gives the nearest dtype to bit fields, and to numbers with odd widths or padding.
    is_standard = dtype.kind not in "iuf" or h5t.py_create(dtype) == stored
    is_byte = isinstance(stored, h5t.TypeIntegerID) and dtype.itemsize == 1  # in either byte order
    if dtype.metadata or not (is_standard or is_byte):
        kind = type(stored).__name__.removeprefix("Type").removesuffix("ID")
        raise InputError(f"tcompress compresses plain numbers, not this {kind} type")
    return dtype


def apply(flags: int, words: Sequence[int], data: Any, allocate: Callable[[int], Any]) -> Any:
    """Encode or decode a chunk into the buffer that `allocate(size)` gives, and return that."""
    parameters = _parse(tuple(words))
    if not (local := parameters.local):
        raise InputError("tcompress compresses plain numbers, which this dataset does not hold")
    if flags & REVERSE:
        layout, coded = Layout.parse(data)
        if (layout.dtype, layout.nbytes, layout.fortran) != (local.dtype, local.nbytes, False):
            raise CorruptError(f"a chunk holds {layout.dtype} {layout.shape}, not {local.dtype} {local.chunk_shape}")
        result = allocate(layout.nbytes)
        with_share_of_cores(layout.decode, coded, result)
    else:
        values = np.frombuffer(data, local.dtype).reshape(local.chunk_shape)
        chunk = with_share_of_cores(parameters.snapped.encode, values, local.fill_value)
        result = allocate(len(chunk))
        result[:] = chunk
    return result


def explain(error: BaseException) -> str:
    return f"tcompress filter: {error if isinstance(error, Error) else repr(error)}"
