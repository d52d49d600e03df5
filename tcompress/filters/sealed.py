"""Datasets whose chunks are encoded as in a .tcz file, and written around the HDF5 filter."""

import ctypes
import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from tcompress.codec.bounds import Bounds
from tcompress.codec.settings import Effort
from tcompress.container import plan
from tcompress.container.boxes import Box, Shape
from tcompress.container.metadata import Summary
from tcompress.container.recipe import Progress
from tcompress.container.variable import Variable
from tcompress.errors import CorruptError, InputError
from tcompress.filters.framing import Layout
from tcompress.filters.libraries import register
from tcompress.filters.parameters import FILTER_ID, Parameters
from tcompress.filters.snapped import Snapped

WORDS = Parameters(Snapped(Bounds(lossless=True)), sealed=True).words()
ATTRIBUTE = "tcompress"
# netCDF grows a variable's chunk cache to this at most; a larger chunk is decoded anew for every row.
MAX_CHUNK_BYTES = 2**26


def chunk_shape(shape: Shape, dtype: np.dtype, effort: Effort, memory: int) -> Shape:
    most = plan.working_bytes(MAX_CHUNK_BYTES // dtype.itemsize, dtype)
    return plan.chunk_shape(shape, dtype, effort, min(memory, most))


def define(variable: Any) -> None:
    """Give the sealed filter to a chunked netCDF4 variable that has no other, and no data yet."""
    import netCDF4._netCDF4

    register()
    words = (ctypes.c_uint * len(WORDS))(*WORDS)
    netcdf = ctypes.PyDLL(netCDF4._netCDF4.__file__)
    if status := netcdf.nc_def_var_filter(
        variable._grpid, variable._varid, FILTER_ID, ctypes.c_size_t(len(WORDS)), words
    ):
        raise InputError(f"netCDF cannot filter {variable.name!r}: its error code is {status}")


def fill(dataset: Any, variable: Variable, progress: Progress | None = None) -> None:
    """Move a .tcz variable's chunks, as they are, into an empty h5py dataset with the sealed filter."""
    if dataset.shape != variable.shape:
        dataset.resize(variable.shape)
    store(dataset, ((entry.box, variable.payload(entry)[1]) for entry in variable.entries()), progress)
    record(dataset, variable.summary)


def store(dataset: Any, chunks: Iterable[tuple[Box, bytes | memoryview]], progress: Progress | None = None) -> None:
    """Write the codec's bytes for each box of a dataset's chunk grid."""
    parameters = _parameters(dataset)
    if not (parameters and parameters.sealed) or dataset.id.get_create_plist().get_nfilters() > 1:
        raise InputError(f"{dataset.name!r} needs the sealed tcompress filter, and no other")
    dtype, shape, step = dataset.dtype, dataset.shape, dataset.chunks
    padding = np.asarray(dataset.fillvalue, dtype).tobytes()
    for box, data in chunks:
        if any(low % n or k != min(n, end - low) for low, k, n, end in zip(box.start, box.shape, step, shape)):
            raise InputError(f"{box} is not a chunk of {dataset.name!r}, whose chunks are {step}")
        dataset.id.write_direct_chunk(box.start, Layout(dtype, step, box.shape, padding).pack(data))
        if progress:
            progress("encode", box.size * dtype.itemsize)


def record(dataset: Any, summary: Summary) -> None:
    """Note the bound in an attribute of fixed-length text, which the classic netCDF model allows."""
    figures = {"max_error": summary.max_error, "rms_error": summary.rms_error, "models": summary.models}
    figures |= {"sentinels": summary.sentinels, "keep_zeros": summary.keep_zeros}
    dataset.attrs[ATTRIBUTE] = np.bytes_(json.dumps({"bound": summary.bounds.as_dict(), **figures}))


def describe(dataset: Any) -> dict[str, Any] | None:
    """Return the bound of an h5py dataset that has the filter, and what else is known of it."""
    if not (parameters := _parameters(dataset)):
        return None
    described = {"bound": parameters.snapped.bounds.as_dict(), "sealed": parameters.sealed}
    if not parameters.sealed:
        return described
    try:
        recorded = json.loads(dataset.attrs[ATTRIBUTE])
        figures = {key: float(recorded[key]) for key in ("max_error", "rms_error")}
        models = [str(model) for model in recorded["models"]]
        return described | figures | {"bound": Bounds(**recorded["bound"]).as_dict(), "models": models}
    except (LookupError, TypeError, ValueError) as error:
        raise CorruptError(f"{dataset.name!r} has lost the attribute {ATTRIBUTE!r} with its bound") from error


def _parameters(dataset: Any) -> Parameters | None:
    properties = dataset.id.get_create_plist()
    filters = map(properties.get_filter, range(properties.get_nfilters()))
    return next((Parameters.parse(words) for code, _, words, _ in filters if code == FILTER_ID), None)
