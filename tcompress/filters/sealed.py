"""Datasets whose chunks are encoded as in a .tcz file, and written around the HDF5 filter."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tcompress.base.boxes import Box
from tcompress.base.private import define_netcdf_filter
from tcompress.container.format.loss import ATTRIBUTE, Loss, mark_of
from tcompress.container.format.metadata import Summary
from tcompress.container.read.variable import StoredVariable
from tcompress.errors import InputError
from tcompress.filters.framing import Framing
from tcompress.filters.libraries import register
from tcompress.filters.parameters import FILTER_ID, Parameters
from tcompress.filters.snapped import Snapped
from tcompress.pipeline.sequence import Progress
from tcompress.spec.attributes import packing_of
from tcompress.spec.bounds import Bounds
from tcompress.spec.packing import Packing

WORDS = Parameters(Snapped(Bounds(lossless=True)), sealed=True).words()


def define(variable: Any) -> None:
    """Give the sealed filter to a chunked netCDF4 variable that has no other, and no data yet."""
    register()
    if status := define_netcdf_filter(variable, FILTER_ID, WORDS):
        raise InputError(f"netCDF cannot filter {variable.name!r}: its error code is {status}")


def fill(dataset: Any, variable: StoredVariable, progress: Progress | None = None) -> None:
    """Move a .tcz variable's chunks, as they are, into an empty h5py dataset with the sealed filter."""
    if dataset.shape != variable.shape:
        dataset.resize(variable.shape)
    store(dataset, ((entry.box, variable.payload(entry)[1]) for entry in variable.entries()), progress)
    record(dataset, variable.summary, variable.attrs, Loss.before(variable.notes, variable.attrs))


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
        dataset.id.write_direct_chunk(box.start, Framing(dtype, step, box.shape, padding).pack(data))
        if progress:
            progress("encode", box.size * dtype.itemsize)


def record(dataset: Any, summary: Summary, attrs: Mapping[str, Any], earlier: Loss | None) -> None:
    """Note the bound in an attribute of fixed-length text, which the classic netCDF model allows."""
    more: dict[str, Any] = {"models": summary.models, "sentinels": summary.sentinels, "keep_zeros": summary.keep_zeros}
    more["range"] = [end for end in (summary.minimum, summary.maximum) if math.isfinite(end)]
    dataset.attrs[ATTRIBUTE] = np.bytes_(Loss.of(summary).after(earlier).mark(attrs, **more))


def loss_of(dataset: Any, attrs: Mapping[str, Any]) -> Loss | None:
    """Return what an h5py dataset's filter and mark tell of its errors."""
    parameters, marked = _parameters(dataset), Loss.marked(attrs)
    if parameters is None:
        return marked
    if parameters.sealed:
        return marked or Loss()
    bounds, packing = parameters.snapped.bounds, packing_of(attrs) or Packing()
    if bounds.lossless:
        return Loss(bounds, 0.0, 0.0, 0.0).after(marked)
    # The filter measures nothing, so its limit stands for the largest error.
    return Loss(bounds, bounds.abs_error or math.nan).scaled(float(packing.scale)).after(marked)


def describe(dataset: Any) -> dict[str, Any] | None:
    """Return the bound of an h5py dataset that has the filter, and what else is known of it."""
    if not (parameters := _parameters(dataset)):
        return None
    if parameters.sealed:
        return {"bound": None} | mark_of(dataset.attrs) | {"sealed": True}
    return {"bound": parameters.snapped.bounds.as_dict(), "sealed": False}


def _parameters(dataset: Any) -> Parameters | None:
    properties = dataset.id.get_create_plist()
    filters = map(properties.get_filter, range(properties.get_nfilters()))
    return next((Parameters.parse(words) for code, _, words, _ in filters if code == FILTER_ID), None)
