"""tcompress inside HDF5 and netCDF-4. Importing this lets h5py, netCDF4 and xarray read such files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import h5py

from tcompress.api.reading import Variable, stored
from tcompress.base.arguments import positive
from tcompress.base.arrays import NUMERIC, as_array, storable
from tcompress.base.boxes import Box, grid
from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.base.threads import worker_count
from tcompress.container.format.index import Entry
from tcompress.container.format.loss import Loss
from tcompress.container.format.metadata import Record, describe
from tcompress.errors import InputError
from tcompress.files.archives.losses import loss_of
from tcompress.filters import register, sealed
from tcompress.filters.parameters import FILTER_ID, Parameters
from tcompress.filters.snapped import Snapped
from tcompress.spec.attributes import declared_missing, packing_of
from tcompress.spec.missing import Missing

register()


class Filter(h5py.filters.FilterRefBase):
    """Keywords for `create_dataset`. The bound holds through any partial writes and copies.

    It takes one of `abs_error`, `pointwise_rel_error` (with `floor`) and `lossless=True`, and the
    options `effort`, `method` and `fill_value`, all as `tcompress.encode` does.
    """

    filter_id = FILTER_ID

    def __init__(self, **settings: Any) -> None:
        self.filter_options = Parameters(Snapped.of("hdf5.write", **settings)).words()


def write(
    group: h5py.Group,
    name: str,
    source: Any,
    *,
    chunks: Sequence[int] | None = None,
    maxshape: Sequence[int | None] | None = None,
    attrs: Mapping[str, Any] | None = None,
    workers: int | None = None,
    memory: int = DEFAULT_MEMORY,
    **settings: Any,
) -> h5py.Dataset:
    """Store an array, or anything that can be sliced like one, with any bound of `tcompress.encode`.

    The dataset is sealed: it is as small as in a .tcz file, and whatever is written to it later is
    stored losslessly. It appears under its name only once it is whole. Missing values are taken
    from `attrs` and the source's own attributes and `fillvalue` too, and packing from `attrs`.
    """
    source = source if hasattr(source, "shape") and hasattr(source, "dtype") else as_array(source)
    workers, memory, attrs = worker_count(workers), positive("memory", memory), dict(attrs or {})
    if name in group:
        raise InputError(f"{name!r} already exists in {group.name!r}")
    settings = {"missing": _missing(source, attrs), "packing": packing_of(attrs)} | settings
    declaration, recipe = describe(name, source.shape, source.dtype, memory, chunks=chunks, **settings)
    shape = declaration.shape
    if recipe.dtype not in NUMERIC or not shape:
        raise InputError(f"HDF5 can filter only arrays of numbers, not {source.dtype} of shape {shape}")
    planned = sealed.chunk_shape(shape, recipe.dtype, recipe.options.effort, memory)
    step = planned if chunks is None else declaration.chunk_shape
    survey = recipe.survey(source, boxes=grid(shape, step))
    tolerance = recipe.tolerance(survey)
    dataset = group.create_dataset(
        None,
        shape,
        source.dtype,
        chunks=step,
        maxshape=maxshape or tuple(length or None for length in shape),
        fillvalue=next(iter(recipe.missing.values), None),
        compression=FILTER_ID,
        compression_opts=sealed.WORDS,
    )
    dataset.attrs.update(attrs)
    written = Record(0, replace(declaration, sentinels=survey.sentinels, keep_zeros=tolerance.keep_zeros))

    def noted(box: Box, chunk: Any) -> tuple[Box, bytes]:
        written.top.append(Entry.of(box, chunk))
        return box, chunk.data

    encoded = recipe.encode(source, grid(shape, step), tolerance, workers, memory)
    sealed.store(dataset, (noted(box, chunk) for box, chunk in encoded))
    sealed.record(dataset, written.summary, attrs, _earlier_loss(source, attrs))
    group[name] = dataset
    return group[name]


def _earlier_loss(source: Any, attrs: Mapping[str, Any]) -> Loss | None:
    if isinstance(source, Variable):
        return loss_of(stored(source))
    described = {**getattr(source, "attrs", {}), **attrs}
    return sealed.loss_of(source, described) if isinstance(source, h5py.Dataset) else Loss.marked(described)


def _missing(source: Any, attrs: Mapping[str, Any]) -> Missing:
    own_fill = getattr(source, "fillvalue", None) or None  # HDF5's implicit 0 is not missing
    return declared_missing(storable(source.dtype), {**getattr(source, "attrs", {}), **attrs}, own_fill)
