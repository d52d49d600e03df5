"""Registers the filter with the copies of HDF5 that h5py, netCDF4 and VTK each bring."""

import atexit
import ctypes
import inspect
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tcompress.base.system import system
from tcompress.errors import Error
from tcompress.filters import pipeline
from tcompress.filters.callbacks import Callbacks
from tcompress.filters.parameters import FILTER_ID


@cache
def register() -> None:
    """Make h5py and netCDF4 read and write the filter, and VTK read it."""
    import cffi
    import h5py
    import netCDF4

    ffi = cffi.FFI()
    ffi.cdef(Path(__file__).with_name("hdf5_api.h").read_text("ascii"))
    callbacks = Callbacks(ffi)
    paths = (system.library_with("H5Zregister", inspect.getfile(each)) for each in (h5py.h5z, netCDF4.Dataset))
    of_h5py, of_netcdf = (_Library(ffi, ffi.dlopen(path)) for path in paths)
    h5py.h5z.register_filter(callbacks.filter_class(of_h5py.set_local))
    atexit.register(of_h5py.flush)
    if of_netcdf.hdf5.H5Zregister != of_h5py.hdf5.H5Zregister:
        if of_netcdf.hdf5.H5Zregister(ffi.cast("void *", callbacks.filter_class(of_netcdf.set_local))) < 0:
            raise Error("netCDF4's HDF5 refused to register the tcompress filter")
        atexit.register(of_netcdf.flush)
    _register_with_vtk(callbacks.filter_class(None))


def _register_with_vtk(filter_class: int) -> None:
    """Load only the HDF5 in VTK's wheel, whose functions have a prefix. VTK uses that copy whenever it is imported."""
    package = find_spec("vtkmodules")
    for folder in (package and package.submodule_search_locations) or ():
        for path in (*Path(folder).glob("libvtkhdf5[-.]*"), *Path(folder).parent.glob("vtk.libs/vtkhdf5-*.dll")):
            # A VTK that cannot be loaded is no reason to fail h5py's users.
            with suppress(OSError, AttributeError):
                ctypes.PyDLL(str(path)).vtkhdf5_H5Zregister(ctypes.c_void_p(filter_class))


class _Library:
    """What the filter asks of one copy of HDF5."""

    def __init__(self, ffi: Any, hdf5: Any) -> None:
        self.ffi, self.hdf5 = ffi, hdf5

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

    def set_local(self, properties: int, datatype: int, space: int) -> int:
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
