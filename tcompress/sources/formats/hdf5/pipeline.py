"""The filters that a dataset's chunks go through."""

import importlib
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import h5py
from h5py import h5z

from tcompress.filters import register
from tcompress.filters.parameters import FILTER_ID

BZIP2, LZF, BLOSC, LZ4, BITSHUFFLE, ZSTD, BLOSC2 = 307, 32000, 32001, 32004, 32008, 32015, 32026
# These give back any bytes, whatever the dataset's type.
BYTE_FILTERS = {h5z.FILTER_DEFLATE, h5z.FILTER_FLETCHER32, BZIP2, LZF, BLOSC, LZ4, ZSTD}
BLOSC2_TRUNCATE = 4  # as its sixth parameter
BITSHUFFLE_OWN_WORDS = 3  # which it puts before the user's parameters, each time a dataset is created


class PipelineFilter(NamedTuple):
    id: int
    flags: int
    words: tuple[int, ...]
    name: bytes

    @property
    def is_lossless(self) -> bool:
        if self.id == BLOSC2:
            return self.words[5:6] != (BLOSC2_TRUNCATE,)
        if self.id == h5z.FILTER_SCALEOFFSET:
            return self.words[:2] == (h5z.SO_INT, h5z.SO_INT_MINBITS_DEFAULT)
        return self.id in (*BYTE_FILTERS, h5z.FILTER_SHUFFLE, h5z.FILTER_SZIP, h5z.FILTER_NBIT, BITSHUFFLE)

    @property
    def settings(self) -> tuple[int, ...]:
        """The id and the parameters, less the two words in which some filters note their own version."""
        return self.id, *self.words[2 * (self.id in (LZF, BLOSC, BITSHUFFLE, BLOSC2)) :]


def filters(dataset: h5py.Dataset) -> list[PipelineFilter]:
    properties = dataset.id.get_create_plist()
    return [PipelineFilter(*properties.get_filter(index)) for index in range(properties.get_nfilters())]


def with_filters(properties: Any, pipeline: list[PipelineFilter]) -> Any:
    """Replace the filters in a dataset's creation properties."""
    if properties.get_nfilters():
        properties.remove_filter(h5z.FILTER_ALL)
    for each in pipeline:
        properties.set_filter(each.id, each.flags, each.words[BITSHUFFLE_OWN_WORDS * (each.id == BITSHUFFLE) :])
    return properties


def first_word(pipeline: list[PipelineFilter], id: int) -> int:
    """Return a filter's first parameter, or 0: deflate's level, or the width of what shuffle reorders."""
    return next((each.words[0] for each in pipeline if each.id == id and each.words), 0)


def missing_filter(pipeline: list[PipelineFilter]) -> str:
    """Name a filter that HDF5 cannot find, if there is one."""
    for each in pipeline:
        if not is_available(each.id):
            return f"{each.name.decode(errors='replace').split(';')[0]} (id {each.id})".strip()
    return ""


def is_available(id: int) -> bool:
    if id == FILTER_ID:
        register()
    elif not h5z.filter_avail(id):
        load_plugins()
    return bool(h5z.filter_avail(id))


@cache
def load_plugins() -> None:
    """Put hdf5plugin's filters before any of netCDF4's, which are built for another copy of HDF5."""
    # HDF5 refuses to replace a filter that an open dataset uses.
    with suppress(ImportError, RuntimeError):
        importlib.import_module("hdf5plugin").register(force=True)
