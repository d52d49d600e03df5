"""Registers the filter with the HDF5 libraries that h5py and netCDF4 have each loaded."""

import _thread
import atexit
import ctypes
import logging
from functools import cache, partial
from typing import Any

from tcompress.errors import Error
from tcompress.filters import pipeline
from tcompress.filters.parameters import FILTER_ID

_DECLARATIONS = """
typedef int64_t hid_t;
typedef int (*set_local_t)(hid_t, hid_t, hid_t);
typedef size_t (*filter_t)(unsigned, size_t, const unsigned *, size_t, size_t *, void **);
typedef struct {
    int version, id;
    unsigned encoder_present, decoder_present;
    const char *name;
    void *can_apply;
    set_local_t set_local;
    filter_t filter;
} H5Z_class2_t;
int H5Zregister(const void *);
void *H5allocate_memory(size_t, _Bool);
int H5free_memory(void *);
int H5Pget_nfilters(hid_t);
int H5Pget_filter2(hid_t, unsigned, unsigned *, size_t *, unsigned *, size_t, char *, unsigned *);
int H5Pmodify_filter(hid_t, int, unsigned, size_t, const unsigned *);
int H5Pget_chunk(hid_t, int, uint64_t *);
int H5Pfill_value_defined(hid_t, int *);
int H5Pget_fill_value(hid_t, hid_t, void *);
size_t H5Tget_size(hid_t);
int H5Tencode(hid_t, void *, size_t *);
ssize_t H5Fget_obj_count(hid_t, unsigned);
ssize_t H5Fget_obj_ids(hid_t, unsigned, size_t, hid_t *);
hid_t H5Dget_create_plist(hid_t);
int H5Pclose(hid_t);
int H5Dflush(hid_t);
"""
_ALL_FILES, _DATASETS = 0x1F, 0x2  # H5F_OBJ_ALL, H5F_OBJ_DATASET
_USER_DEFINED = 2  # H5D_FILL_VALUE_USER_DEFINED
_MOST_WORDS = _MOST_AXES = 32
_log = logging.getLogger("tcompress")


@cache
def register() -> None:
    """Make h5py and netCDF4 read and write the filter."""
    import cffi
    import h5py
    import netCDF4._netCDF4

    ffi = cffi.FFI()
    ffi.cdef(_DECLARATIONS)
    # An extension module leads to the symbols of the libraries that it is linked with.
    for module in (h5py.h5z, netCDF4._netCDF4):
        library = _Library(ffi, ffi.dlopen(module.__file__))
        # HDF5 may call back until the process ends, later than Python frees its modules.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
        with h5py._objects.phil:
            library.register()
        atexit.register(library.flush)


class _Interrupted(int):
    """A callback's result that raises Ctrl-C anew once cffi drops it, when no callback is running."""

    __del__ = staticmethod(_thread.interrupt_main)


def _report(failure: int, kind: Any, error: BaseException, traceback: Any) -> int:
    """Log the cause, for which HDF5 has no channel."""
    if not isinstance(error, Exception):
        return _Interrupted(failure)
    _log.error("%s", pipeline.explain(error))
    return failure


class _Library:
    def __init__(self, ffi: Any, hdf5: Any) -> None:
        self.ffi, self.hdf5 = ffi, hdf5
        self.name = ffi.new("char[]", b"tcompress")
        self.callbacks = (
            ffi.callback("set_local_t", self._set_local, error=-1, onerror=partial(_report, -1)),
            ffi.callback("filter_t", self._filter, error=0, onerror=self._recover),
        )
        self.definition = ffi.new("H5Z_class2_t *", (1, FILTER_ID, 1, 1, self.name, ffi.NULL, *self.callbacks))

    def register(self) -> None:
        if self.hdf5.H5Zregister(self.definition) < 0:
            raise Error("HDF5 refused to register the tcompress filter")

    def flush(self) -> None:
        """Encode the cached chunks of datasets that are still open, while Python can still do it."""
        hdf5 = self.hdf5
        count = hdf5.H5Fget_obj_count(_ALL_FILES, _DATASETS)
        datasets = self.ffi.new("hid_t[]", max(count, 1))
        for dataset in datasets[0 : max(hdf5.H5Fget_obj_ids(_ALL_FILES, _DATASETS, count, datasets), 0)]:
            properties = hdf5.H5Dget_create_plist(dataset)
            if self._find(properties):
                hdf5.H5Dflush(dataset)
            hdf5.H5Pclose(properties)

    def _find(self, properties: int) -> tuple[int, int, list[int]] | None:
        """Return the filter's position in a dataset's pipeline, its flags and its words."""
        new, null = self.ffi.new, self.ffi.NULL
        for position in range(self.hdf5.H5Pget_nfilters(properties)):
            flags, count, words = (new("unsigned *"), new("size_t *", _MOST_WORDS), new("unsigned[]", _MOST_WORDS))
            if self.hdf5.H5Pget_filter2(properties, position, flags, count, words, 0, null, null) == FILTER_ID:
                return position, flags[0], list(words)[: count[0]]
        return None

    def _set_local(self, properties: int, datatype: int, space: int) -> int:
        ffi, hdf5 = self.ffi, self.hdf5
        position, flags, words = self._find(properties) or (0, 0, [])
        lengths, size, status = ffi.new("uint64_t[]", _MOST_AXES), ffi.new("size_t *"), ffi.new("int *")
        chunk_shape = tuple(lengths[0 : hdf5.H5Pget_chunk(properties, _MOST_AXES, lengths)])
        hdf5.H5Tencode(datatype, ffi.NULL, size)
        encoded, fill = ffi.new("char[]", size[0]), ffi.new("char[]", hdf5.H5Tget_size(datatype))
        hdf5.H5Tencode(datatype, encoded, size)
        hdf5.H5Pfill_value_defined(properties, status)
        defined = status[0] == _USER_DEFINED and hdf5.H5Pget_fill_value(properties, datatype, fill) >= 0
        fill_bytes = ffi.buffer(fill)[:] if defined else None
        local = pipeline.localise(words, position, chunk_shape, ffi.buffer(encoded)[:], fill_bytes)
        return hdf5.H5Pmodify_filter(properties, FILTER_ID, flags, len(local), local)

    def _filter(self, flags: int, count: int, words: Any, nbytes: int, capacity: Any, buffer: Any) -> int:
        stale, fresh, size = buffer[0], self.ffi.NULL, 0

        def allocate(wanted: int) -> Any:
            nonlocal fresh, size
            fresh, size = self.hdf5.H5allocate_memory(wanted, False), wanted
            if not fresh:
                raise MemoryError
            return self.ffi.buffer(fresh, size)

        try:
            pipeline.apply(flags, words[0:count] if count else (), self.ffi.buffer(stale, nbytes), allocate)
        except BaseException:
            self.hdf5.H5free_memory(fresh)
            raise
        # Once the buffers are swapped, failing would have HDF5 store the new one as raw values.
        try:
            buffer[0], capacity[0] = fresh, size
            self.hdf5.H5free_memory(stale)
        except BaseException:
            return _Interrupted(size)
        return size

    def _recover(self, kind: Any, error: BaseException, traceback: Any) -> int:
        """Let Ctrl-C wait, as it does in a C filter: HDF5 would store a failed chunk raw, or drop it."""
        if isinstance(error, Exception):
            return _report(0, kind, error, traceback)
        call = traceback.tb_frame.f_locals
        names = ("flags", "count", "words", "nbytes", "capacity", "buffer")
        return _Interrupted(self._filter(*(call[name] for name in names)))
