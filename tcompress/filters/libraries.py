"""Registers the filter with the HDF5 libraries that h5py and netCDF4 have each loaded."""

import _thread
import atexit
import ctypes
import logging
from functools import cache, partial
from pathlib import Path
from typing import Any

from tcompress.errors import Error
from tcompress.filters import pipeline
from tcompress.filters.parameters import FILTER_ID

_log = logging.getLogger("tcompress")


@cache
def register() -> None:
    """Make h5py and netCDF4 read and write the filter."""
    import cffi
    import h5py
    import netCDF4._netCDF4

    ffi = cffi.FFI()
    ffi.cdef(Path(__file__).with_name("hdf5_api.h").read_text("ascii"))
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
    """The filter in one copy of HDF5, with everything that this copy keeps a pointer to."""

    def __init__(self, ffi: Any, hdf5: Any) -> None:
        self.ffi, self.hdf5 = ffi, hdf5
        self.name = ffi.new("char[]", b"tcompress")
        self.callbacks = (
            ffi.callback("H5Z_set_local_func_t", self._set_local, error=-1, onerror=partial(_report, -1)),
            ffi.callback("H5Z_func_t", self._filter, error=0, onerror=self._recover),
        )
        members = (hdf5.H5Z_CLASS_T_VERS, FILTER_ID, True, True, self.name, ffi.NULL, *self.callbacks)
        self.definition = ffi.new("H5Z_class2_t *", members)

    def register(self) -> None:
        if self.hdf5.H5Zregister(self.definition) < 0:
            raise Error("HDF5 refused to register the tcompress filter")

    def flush(self) -> None:
        """Encode the cached chunks of datasets that are still open, while Python can still do it."""
        hdf5 = self.hdf5
        wanted = hdf5.H5F_OBJ_ALL, hdf5.H5F_OBJ_DATASET  # in every file, the datasets
        datasets = self.ffi.new("hid_t[]", max(hdf5.H5Fget_obj_count(*wanted), 1))
        count = hdf5.H5Fget_obj_ids(*wanted, len(datasets), datasets)
        for dataset in list(datasets)[: max(count, 0)]:
            properties = hdf5.H5Dget_create_plist(dataset)
            if self._find(properties):
                hdf5.H5Dflush(dataset)
            hdf5.H5Pclose(properties)

    def _find(self, properties: int) -> tuple[int, int, list[int]] | None:
        """Return the filter's position in a dataset's pipeline, its flags and its words."""
        new, null, most = self.ffi.new, self.ffi.NULL, self.hdf5.MOST_WORDS
        for position in range(self.hdf5.H5Pget_nfilters(properties)):
            flags, count, words = new("unsigned *"), new("size_t *", most), new("unsigned[]", most)
            if self.hdf5.H5Pget_filter2(properties, position, flags, count, words, 0, null, null) == FILTER_ID:
                return position, flags[0], list(words)[: count[0]]
        return None

    def _set_local(self, properties: int, datatype: int, space: int) -> int:
        position, flags, words = self._find(properties) or (0, 0, [])
        described = self._chunk_shape(properties), self._encoded(datatype), self._fill(properties, datatype)
        local = pipeline.localise(words, position, *described)
        return self.hdf5.H5Pmodify_filter(properties, FILTER_ID, flags, len(local), local)

    def _chunk_shape(self, properties: int) -> tuple[int, ...]:
        lengths = self.ffi.new("uint64_t[]", self.hdf5.H5S_MAX_RANK)
        return tuple(lengths[0 : self.hdf5.H5Pget_chunk(properties, len(lengths), lengths)])

    def _encoded(self, datatype: int) -> bytes:
        size = self.ffi.new("size_t *")
        self.hdf5.H5Tencode(datatype, self.ffi.NULL, size)
        encoded = self.ffi.new("char[]", size[0])
        self.hdf5.H5Tencode(datatype, encoded, size)
        return self.ffi.buffer(encoded)[:]

    def _fill(self, properties: int, datatype: int) -> bytes | None:
        """Return the dataset's fill value, unless that is only HDF5's implicit 0."""
        hdf5 = self.hdf5
        status, fill = self.ffi.new("int *"), self.ffi.new("char[]", hdf5.H5Tget_size(datatype))
        hdf5.H5Pfill_value_defined(properties, status)
        if status[0] != hdf5.H5D_FILL_VALUE_USER_DEFINED or hdf5.H5Pget_fill_value(properties, datatype, fill) < 0:
            return None
        return self.ffi.buffer(fill)[:]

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
        # cffi tells a handler the failed call's arguments only through the traceback.
        call = traceback.tb_frame.f_locals
        names = ("flags", "count", "words", "nbytes", "capacity", "buffer")
        return _Interrupted(self._filter(*(call[name] for name in names)))
