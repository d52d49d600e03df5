"""The C functions through which HDF5 calls the filter in this process. No exception may leave them."""

import _thread
import ctypes
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from tcompress.base.system import system
from tcompress.filters import pipeline
from tcompress.filters.parameters import FILTER_ID

_log = logging.getLogger("tcompress")


class _Interrupted(int):
    """A callback's result that raises Ctrl-C anew once cffi drops it, when no callback is running."""

    __del__ = staticmethod(_thread.interrupt_main)


def _report(failure: int, kind: Any, error: BaseException, traceback: Any) -> int:
    """Log the cause, for which HDF5 has no channel."""
    if not isinstance(error, Exception):
        return _Interrupted(failure)
    _log.error("%s", pipeline.explain(error))
    return failure


class Callbacks:
    """Makes the filter's description for any copy of HDF5, given a cffi.FFI that has read hdf5_api.h."""

    def __init__(self, ffi: Any) -> None:
        # HDF5 takes its buffers from malloc.
        ffi.cdef("void *malloc(size_t); void free(void *);")
        self._ffi, self._libc = ffi, ffi.dlopen(system.C_LIBRARY)

    def filter_class(self, set_local: Callable[[int, int, int], int] | None) -> int:
        """Return the address of a lasting H5Z_class2_t. Without `set_local`, the filter only reads."""
        ffi = self._ffi
        members = {
            "version": self._libc.H5Z_CLASS_T_VERS,
            "id": FILTER_ID,
            "encoder_present": set_local is not None,
            "decoder_present": True,
            "name": ffi.new("char[]", b"tcompress"),
            "filter": ffi.callback("H5Z_func_t", self._filter, error=0, onerror=self._recover),
        }
        if set_local:
            members["set_local"] = ffi.callback("H5Z_set_local_func_t", set_local, -1, partial(_report, -1))
        definition = ffi.new("H5Z_class2_t *", members)
        # HDF5 may call back until the process ends, later than Python frees its modules.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((definition, members)))
        return int(ffi.cast("uintptr_t", definition))

    def _filter(self, flags: int, count: int, words: Any, nbytes: int, capacity: Any, buffer: Any) -> int:
        stale, fresh, size = buffer[0], self._ffi.NULL, 0

        def allocate(wanted: int) -> Any:
            nonlocal fresh, size
            fresh, size = self._libc.malloc(wanted), wanted
            if not fresh:
                raise MemoryError
            return self._ffi.buffer(fresh, size)

        try:
            pipeline.apply(flags, words[0:count] if count else (), self._ffi.buffer(stale, nbytes), allocate)
        except BaseException:
            self._libc.free(fresh)
            raise
        # Once the buffers are swapped, failing would have HDF5 store the new one as raw values.
        try:
            buffer[0], capacity[0] = fresh, size
            self._libc.free(stale)
        except BaseException:
            return _Interrupted(size)
        return size

    def _recover(self, kind: Any, error: BaseException, traceback: Any) -> int:
        """Let Ctrl-C wait, as it does in a C filter: HDF5 would store a failed chunk raw, or drop it."""
        if isinstance(error, Exception):
            return _report(0, kind, error, traceback)
        # cffi's manual gives this as the way to the failed call's arguments.
        call = traceback.tb_frame.f_locals
        names = ("flags", "count", "words", "nbytes", "capacity", "buffer")
        return _Interrupted(self._filter(*(call[name] for name in names)))
