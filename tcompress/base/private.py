"""Every use of another library's private interface. Each has a test that fails when the library changes it.

The libraries are imported only when they are needed.
"""

import ctypes
import io
import pickle
from collections.abc import Callable, Sequence
from typing import Any

# numba's option to compile a function without counting references to arrays.
NUMBA_UNCOUNTED: dict[str, Any] = {"_nrt": False}


def cache_kernel(
    kernel: Any, function: Callable[..., Any], wrap_files: Callable[[Any], Any], on_failure: Callable[[OSError], None]
) -> None:
    """Do what numba's `cache=True` does. Like that, raise RuntimeError if no folder can be written to.

    Args:
        kernel: what `numba.njit` made of `function`, under `NUMBA_UNCOUNTED`.
        wrap_files: is given numba's store, which has `load(key)`, `save(key, data)` and `flush()`, and returns another.
        on_failure: is called, and nothing is raised, if compiled code cannot be saved.
    """
    from numba.core.caching import FunctionCache

    cache: Any = FunctionCache(function)
    save = cache.save_overload

    def save_if_possible(signature: Any, code: Any) -> None:
        try:
            save(signature, code)
        except OSError as error:
            on_failure(error)

    cache._cache_file, cache.save_overload = wrap_files(cache._cache_file), save_if_possible
    # Before it loads a kernel, numba gets ready to compile: it builds its allocator and imports all its own
    # implementations, and SciPy's BLAS with them. That takes 50 MB, and an uncounted kernel calls none of them.
    cache.load_overload = cache._load_overload
    kernel._cache = cache


def pickle_kernel(code: Any) -> bytes:
    """Pickle compiled code as numba's cache does. `unpickle_kernel` reads it."""
    from numba.core.serialize import dumps

    return dumps(code)


class _KernelUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if (module, name) != ("numba.core.environment", "_rebuild_env"):
            return found
        # Compiled code names the module of each function in it, for the sake of globals that only object mode reads.
        return lambda home, *rest: found("builtins" if home.startswith("numba.") else home, *rest)


def unpickle_kernel(pickled: bytes) -> Any:
    """Read compiled code, without importing the modules of numba that it was compiled from."""
    return _KernelUnpickler(io.BytesIO(pickled)).load()


def define_netcdf_filter(variable: Any, filter_id: int, words: Sequence[int]) -> int:
    """Give any HDF5 filter to a netCDF4 variable, and return the C library's status. netCDF4 knows only a few."""
    import netCDF4._netCDF4

    from tcompress.base.system import system

    library = ctypes.PyDLL(system.library_with("nc_def_var_filter", netCDF4._netCDF4.__file__))
    parameters = ctypes.c_size_t(len(words)), (ctypes.c_uint * len(words))(*words)
    return library.nc_def_var_filter(variable._grpid, variable._varid, filter_id, *parameters)


def at_child_exit(function: Callable[[], None]) -> None:
    """Call a function when this process ends, also if `multiprocessing` forked it, which skips `atexit`."""
    from multiprocessing.util import Finalize

    Finalize(None, function, exitpriority=0)
