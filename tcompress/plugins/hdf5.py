"""tcompress inside HDF5 and netCDF-4. Importing this lets h5py, netCDF4 and xarray read such files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import h5py

from tcompress.api.reading import Variable, stored
from tcompress.base.arguments import positive
from tcompress.base.arrays import NUMERIC, as_sliceable, storable
from tcompress.base.boxes import Box
from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.base.threads import worker_count
from tcompress.container.format.entry import Entry
from tcompress.container.format.loss import Loss
from tcompress.container.format.metadata import Record
from tcompress.container.write.declaring import declare
from tcompress.errors import InputError
from tcompress.files.archives.losses import loss_of
from tcompress.filters import register, sealed, stepwise
from tcompress.filters.parameters import FILTER_ID, Parameters
from tcompress.filters.snapped import Snapped
from tcompress.pipeline import sequence
from tcompress.pipeline.executor import Threads
from tcompress.spec.attributes import declared_missing
from tcompress.spec.keywords import IN_NO_FILTER, DatasetKeywords, FilterKeywords, check_names, shows_keywords
from tcompress.spec.missing import Missing

__all__ = ["Filter", "write"]

register()


class Filter(h5py.filters.FilterRefBase):
    """Keywords for `create_dataset`. The bound holds through any partial writes and copies."""

    filter_id = FILTER_ID

    @shows_keywords
    def __init__(self, **keywords: Unpack[FilterKeywords]) -> None:
        """Name one bound."""
        self.filter_options = Parameters(Snapped.of("hdf5.write", keywords)).words()


@shows_keywords
def write(
    group: h5py.Group,
    name: str,
    source: Any,
    *,
    maxshape: Sequence[int | None] | None = None,
    workers: int | None = None,
    memory: int = DEFAULT_MEMORY,
    **keywords: Unpack[DatasetKeywords],
) -> h5py.Dataset:
    """Store an array as a sealed dataset, under any bound.

    It is as small as in a .tcz file with the same chunks, which by default suit a loop over its first axis. Whatever
    is written to it later is stored losslessly. It appears under its name only once it is whole.

    Args:
        group: An h5py file or group.
        name: The dataset's name.
        source: An array, or anything that can be sliced like one. The missing values that its own attributes and
            `fillvalue` declare are kept too.
        maxshape: As for `create_dataset`.
        workers: Threads; by default one for each core.
        memory: About how many bytes to use.
    """
    check_names(keywords, DatasetKeywords)
    source, threads = as_sliceable(source), Threads(worker_count(workers), positive("memory", memory))
    if name in group:
        raise InputError(f"{name!r} already exists in {group.name!r}")
    attrs = dict(keywords.get("attrs") or {})
    declaration, settings = declare(name, source.shape, source.dtype, threads.memory, {**keywords})
    if settings.bounds.limits:
        raise InputError(f"an array for abs_error {IN_NO_FILTER}")
    shape, step = declaration.shape, declaration.chunk_shape
    if settings.dtype not in NUMERIC or not shape:
        raise InputError(f"HDF5 can filter only arrays of numbers, not {source.dtype} of shape {shape}")
    if keywords.get("chunks") is None:
        step = stepwise.chunk_shape(stepwise.band_shape(shape, settings), settings, threads.memory)
    own = _missing(source, attrs)
    settings = replace(
        settings, missing=replace(own, values=tuple(dict.fromkeys(settings.missing.values + own.values)))
    )
    encoding = sequence.encode(threads.blocks(source, settings, step), settings)
    dataset = group.create_dataset(
        None,
        shape,
        source.dtype,
        chunks=step,
        maxshape=maxshape or tuple(length or None for length in shape),
        fillvalue=next(iter(settings.missing.values), None),
        compression=FILTER_ID,
        compression_opts=sealed.WORDS,
    )
    dataset.attrs.update(attrs)
    written = Record(0, declaration.settled(encoding.survey, settings))

    def noted(box: Box, chunk: Any) -> tuple[Box, bytes]:
        written.top.append(Entry.of(box, chunk))
        return box, chunk.data

    sealed.store(dataset, (noted(box, chunk) for box, chunk in encoding.chunks))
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
