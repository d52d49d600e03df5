"""The private interfaces of other libraries still do what `tcompress.base.private` relies on."""

import multiprocessing
from functools import partial

import h5py
import netCDF4
import numba
import numpy as np
import pytest

from tcompress.base import private


def double(x):
    return 2 * x


class Recorded:
    """Passes calls on to numba's store, and notes their names."""

    def __init__(self, calls, files):
        self.calls, self.files = calls, files

    def __getattr__(self, name):
        self.calls.append(name)
        return getattr(self.files, name)


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def test_numba_compiles_without_counting_references():
    def counts(**options):
        kernel = numba.njit(**options)(lambda values: values)
        kernel(np.zeros(3))
        return "@NRT_incref" in kernel.inspect_llvm(kernel.signatures[0])

    assert counts() and not counts(**private.NUMBA_UNCOUNTED)


def test_numba_keeps_kernels_in_the_wrapped_store(cache_folder):
    calls, kernels = [], [numba.njit(double) for _ in range(2)]
    for kernel in kernels:
        private.cache_kernel(kernel, double, partial(Recorded, calls), pytest.fail)
        assert kernel(2) == 4
    assert calls == ["load", "save", "load"]
    assert [sum(kernel.stats.cache_hits.values()) for kernel in kernels] == [0, 1]
    kernels[0].recompile()
    assert "flush" in calls


def test_numba_goes_on_after_a_failed_save(cache_folder):
    class Full(Recorded):
        def save(self, key, code):
            raise OSError("no room")

    failures, kernel = [], numba.njit(double)
    private.cache_kernel(kernel, double, partial(Full, []), failures.append)
    assert kernel(2) == 4 and list(map(str, failures)) == ["no room"]


def test_numba_pickles_what_the_standard_library_cannot():
    assert private.unpickle_kernel(private.pickle_kernel(lambda: 7))() == 7


def test_netcdf_gives_the_filter_to_the_right_variable(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("x", 8)
        group = file.createGroup("g")
        _, second = (group.createVariable(name, "f4", "x", chunksizes=[4]) for name in "ab")
        assert private.define_netcdf_filter(second, h5py.h5z.FILTER_DEFLATE, [7]) == 0
    with h5py.File(tmp_path / "a.nc") as file:
        assert [file["g"][name].compression_opts for name in "ab"] == [None, 7]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_calls_back_as_it_ends(tmp_path):
    child = multiprocessing.get_context("fork").Process(target=private.at_child_exit, args=[(tmp_path / "end").touch])
    child.start()
    child.join()
    assert (tmp_path / "end").exists()
