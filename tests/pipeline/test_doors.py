"""One array with the same options gives the same values, whichever way it comes in."""

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from promises import smooth
from sample_files import run

import tcompress
from tcompress.plugins import dask, hdf5, mpi
from tcompress.plugins import xarray as xarray_plugin

DIMS = ("a", "b", "c")
SHARED = {"keep_zeros": "auto", "effort": "default"}  # the options whose defaults differ for whole files


def stored(path):
    with tcompress.open(path) as file:
        return file["v"][...]


def in_a_file(write):
    def door(values, attrs, keywords):
        with tcompress.create("a.tcz") as file:
            write(file, "v", values, attrs=attrs, **keywords)
        return stored("a.tcz")

    return door


def as_steps(file, name, values, *region, **keywords):
    stream = file.stream(name, values.shape[1:], values.dtype, *region, **keywords)
    for step in values:
        stream.append(step)


def by_mpi(values, attrs, keywords):
    with mpi.create("a.tcz") as file:
        file.write("v", values, values.shape, np.s_[:], attrs=attrs, **keywords)
    return stored("a.tcz")


def as_mpi_steps(values, attrs, keywords):
    with mpi.create("a.tcz") as file:
        as_steps(file, "v", values, np.s_[:], attrs=attrs, **keywords)
    return stored("a.tcz")


def sealed(values, attrs, keywords):
    with h5py.File("a.h5", "w") as file:
        return hdf5.write(file, "v", values, attrs=attrs, **keywords)[...]


def write_netcdf(values, attrs):
    with netCDF4.Dataset("a.nc", "w") as file:
        for name, length in zip(DIMS, values.shape):
            file.createDimension(name, length)
        file.createVariable("v", values.dtype, DIMS)[:] = values
        file["v"].setncatts(attrs)


def whole_file(values, attrs, keywords):
    write_netcdf(values, attrs)
    tcompress.encode_file("a.nc", "a.tcz", **keywords)
    return stored("a.tcz")


def on_a_cluster(values, attrs, keywords):
    return whole_file(values, attrs, keywords | {"cluster": dask.Cluster()})


def filtered_file(values, attrs, keywords):
    write_netcdf(values, attrs)
    tcompress.encode_file("a.nc", "a.h5", **keywords)
    with h5py.File("a.h5") as file:
        return file["v"][...]


def command_line(values, attrs, keywords):
    write_netcdf(values, attrs)
    options = [f"--{name.replace('_', '-')}={value}" for name, value in keywords.items() if name != "keep_zeros"]
    run("encode", "a.nc", *options)
    return stored("a.tcz")


def by_xarray(values, attrs, keywords):
    xarray_plugin.write(xr.Dataset({"v": (DIMS, values, attrs)}), "a.tcz", **keywords)
    return stored("a.tcz")


WHOLE = [in_a_file(tcompress.Writer.write), in_a_file(dask.write), by_mpi, sealed]
WHOLE += [whole_file, on_a_cluster, filtered_file, command_line, by_xarray]
STREAMS = [in_a_file(as_steps), as_mpi_steps]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def field(zeros):
    values = smooth((12, 30, 40), noise=0.01)
    values.flat[:: round(1 / zeros)], values[3, 4, 5:9], values[7, 7, 7] = 0, np.nan, -9999
    return values


@pytest.mark.parametrize("zeros", [0.002, 0.05])
@pytest.mark.parametrize("door", WHOLE + STREAMS)
def test_an_absolute_bound(door, zeros):
    keywords = {"abs_error": 0.02} | SHARED
    expected = tcompress.decode(tcompress.encode(field(zeros), **keywords))
    assert np.array_equal(door(field(zeros), {}, keywords), expected, equal_nan=True)


@pytest.mark.parametrize(
    "bounds", [{"range_error": 1e-3, "range_per": 1}, {"l2_error": 1e-2, "effort": "fast"}], ids=str
)
@pytest.mark.parametrize("door", WHOLE)
def test_bounds_that_rest_on_the_whole_array(door, bounds):
    keywords = SHARED | bounds
    expected = tcompress.decode(tcompress.encode(field(0.05), **keywords))
    assert np.array_equal(door(field(0.05), {}, keywords), expected, equal_nan=True)


@pytest.mark.parametrize("door", WHOLE + STREAMS)
def test_a_bound_on_packed_values_is_in_unpacked_units(door):
    packed = (3000 * smooth((12, 30, 40))).astype("i2")
    expected = tcompress.decode(tcompress.encode(packed, abs_error=20.5))
    assert np.array_equal(door(packed, {"scale_factor": 10.0}, {"abs_error": 205.0} | SHARED), expected)
