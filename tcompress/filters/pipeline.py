"""What the HDF5 filter does, whether HDF5 calls it in this process or through the C plugin."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from tcompress.base.boxes import Shape
from tcompress.errors import CorruptError, Error, InputError
from tcompress.filters.cores import with_share_of_cores
from tcompress.filters.decoded import CACHE_BYTES, DecodedChunks
from tcompress.filters.framing import Framing
from tcompress.filters.parameters import OPAQUE, Local, Parameters
from tcompress.filters.snapped import Snapped
from tcompress.spec.bounds import Bounds

REVERSE = 0x100  # H5Z_FLAG_REVERSE
_LAST_WORD_ONLY = Parameters(Snapped(Bounds(lossless=True)), inherited=True)
# What `H5Tencode` makes of IEEE floats. Knowing them saves each rank's helper from loading h5py.
_USUAL_TYPES: dict[bytes, np.dtype] = {
    bytes.fromhex("0300 11201f00 04000000 0000 2000 17080017 7f000000"): np.dtype("<f4"),
    bytes.fromhex("0300 11203f00 08000000 0000 4000 340b0034 ff030000"): np.dtype("<f8"),
}
_parse = lru_cache(maxsize=256)(Parameters.parse)
decoded_chunks = DecodedChunks(CACHE_BYTES)


def localise(
    words: Sequence[int], position: int, chunk_shape: Shape, encoded_type: bytes, fill: bytes | None
) -> tuple[int, ...]:
    """Return a new dataset's parameters, given the filter's place in its pipeline and `H5Tencode`."""
    # NCO gives a filtered variable's last word, alone, to each variable that it defines after that one.
    parameters = _LAST_WORD_ONLY if len(words) == 1 else Parameters.parse(words)
    if parameters.local:
        parameters = replace(parameters, inherited=True)
    try:
        local = _local(parameters.snapped, position, chunk_shape, encoded_type, fill)
    except InputError:
        # Nobody asked for the filter on this dataset, so it must not stand in the way.
        if not parameters.inherited:
            raise
        return replace(parameters, snapped=parameters.snapped.lossless(), local=OPAQUE).words()
    return replace(parameters, local=local).words()


def _local(snapped: Snapped, position: int, chunk_shape: Shape, encoded_type: bytes, fill: bytes | None) -> Local:
    dtype = _dtype(encoded_type)
    if position:
        raise InputError("tcompress must be a dataset's first filter: turn off shuffle, and in netCDF fletcher32")
    snapped.settings(dtype, chunk_shape)
    return Local(dtype, math.nan if fill is None else float(np.frombuffer(fill, dtype, 1)[0].real), chunk_shape)


def _dtype(encoded_type: bytes) -> np.dtype:
    if encoded_type in _USUAL_TYPES:
        return _USUAL_TYPES[encoded_type]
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

    def allocate_values(layout: Framing) -> Any:
        if layout.dtype != local.dtype or layout.fortran or not (local.is_opaque or layout.nbytes == local.nbytes):
            raise CorruptError(f"a chunk holds {layout.dtype} {layout.shape}, not {local.dtype} {local.chunk_shape}")
        return allocate(layout.nbytes)

    if flags & REVERSE:
        return decoded_chunks.decode(data, allocate_values)
    values = np.frombuffer(data, local.dtype).reshape(-1 if local.is_opaque else local.chunk_shape)
    if parameters.inherited:
        chunk = with_share_of_cores(parameters.snapped.encode_exactly, values)
    else:
        chunk = with_share_of_cores(parameters.snapped.encode, values, local.fill_value)
    result = allocate(len(chunk))
    result[:] = chunk
    return result


def explain(error: BaseException) -> str:
    return f"tcompress filter: {error if isinstance(error, Error) else repr(error)}"
