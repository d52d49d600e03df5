"""The HDF5 filter inside other people's programs: NCO, CDO, VTK, and a solver that takes signals."""

import subprocess
import sys
from importlib.util import find_spec

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from c_plugin import install, options
from sample_fields import largest_error, smooth

import tcompress
from tcompress.plugins import hdf5

SHAPE, DIMS = (8, 30, 40), ("time", "lat", "lon")


@pytest.fixture(scope="module")
def tool(tmp_path_factory):
    return install(tmp_path_factory.mktemp("plugin"))


def model_output():
    """Two fields of different sizes, with coordinates and text both before and after them."""
    heat = (280 + 20 * smooth(SHAPE)).astype("f4")
    heat[:, :4, :6] = np.nan
    variables = {
        "A": (DIMS[1:], smooth(SHAPE[1:])),
        "T": (DIMS, heat),
        "q": (DIMS, (1e-3 * smooth(SHAPE, 1)).astype("f4")),
        "written": ("time", np.array([f"day {n}" for n in range(8)], "S5")),
        "year": ((), 2030),
    }
    time = ("time", np.arange(8) / 3, {"units": "days since 2030-01-01"})
    lat = ("lat", np.linspace(-70.1, 70.1, 30), {"units": "degrees_north"})
    lon = ("lon", np.linspace(0.1, 350.1, 40), {"units": "degrees_east"})
    return xr.Dataset(variables, {"time": time, "lat": lat, "lon": lon})


@pytest.fixture(scope="module", params=["sealed", "Filter"])
def files(request, tmp_path_factory):
    """A filtered file, and a plain one with the values that it decodes to."""
    folder, bounds = tmp_path_factory.mktemp(request.param), {"T": 0.1, "q": 1e-5}
    filtered, plain = folder / "filtered.nc", folder / "plain.nc"
    encoding = {"T": {"_FillValue": -999.0, "chunksizes": (4, 30, 40)}, "q": {"chunksizes": SHAPE}}
    if request.param == "sealed":
        model_output().to_netcdf(plain, unlimited_dims=["time"], encoding=encoding)
        tcompress.encode_file(plain, filtered, abs_error=bounds | {"A": 0.01})
    else:
        encoding = {name: each | dict(hdf5.Filter(abs_error=bounds[name])) for name, each in encoding.items()}
        model_output().to_netcdf(filtered, engine="h5netcdf", unlimited_dims=["time"], encoding=encoding)
    decoded = xr.load_dataset(filtered, decode_times=False).drop_encoding()
    assert 0 < np.abs(decoded["T"] - model_output()["T"]).max() <= 0.1
    decoded.to_netcdf(plain, unlimited_dims=["time"], encoding={"T": {"_FillValue": -999.0}})
    return filtered, plain


def stored_values(path):
    with netCDF4.Dataset(path) as dataset:
        dataset.set_auto_maskandscale(False)
        dataset.set_auto_chartostring(False)
        return {name: variable[...] for name, variable in dataset.variables.items()}


@pytest.mark.parametrize(
    "command",
    [
        "ncks IN",
        "ncks -d lon,3,30,2 --cnk_dmn time,3 IN",
        "ncra -v T,q IN",
        "ncrcat IN IN",
        "ncap2 -s T=T/1000;U=T*q IN",
        "ncpdq -v T,q IN",
        "cdo -s timmean -selname,T,q IN",
    ],
)
def test_a_product_of_a_filtered_file_takes_no_further_error(tool, files, tmp_path, command):
    for source in files:
        tool(*(source if word == "IN" else word for word in command.split()), tmp_path / source.name)
    np.testing.assert_equal(*(stored_values(tmp_path / source.name) for source in files))


def test_a_copy_keeps_every_bit_and_stays_small(tool, tmp_path):
    values, paths = (280 + 20 * smooth((16, 40, 50))).astype("f4"), [tmp_path / name for name in "ab"]
    with h5py.File(paths[0], "w") as file:
        file.create_dataset("T", data=values, chunks=(8, 40, 50), **hdf5.Filter(abs_error=2e-4))
        lossless = file.create_dataset("exact", data=file["T"], chunks=values.shape, **hdf5.Filter(lossless=True))
        most = 0.8 * lossless.id.get_storage_size()
    tool("h5repack", "-l", "T:CHUNK=16x40x50", *paths)
    with h5py.File(paths[0]) as source, h5py.File(paths[1]) as copy:
        np.testing.assert_array_equal(copy["T"], source["T"])
        assert copy["T"].chunks == values.shape
        assert copy["T"].id.get_storage_size() < most


@pytest.mark.parametrize("layout", [{"dtype": "S3"}, {"dtype": "f4", "shuffle": True}, {"dtype": "i1"}])
def test_inherited_parameters_suit_any_dataset(tmp_path, layout):
    with h5py.File(tmp_path / "a.h5", "w", rdcc_nbytes=0) as file:
        first = file.create_dataset("a", (9, 9), "f4", **hdf5.Filter(abs_error=5, fill_value=-999))
        code, _, words, _ = first.id.get_create_plist().get_filter(0)
        values = (100 * smooth((20, 30))).astype(layout["dtype"])
        second = file.create_dataset("b", data=values, compression=code, compression_opts=words, **layout)
        np.testing.assert_array_equal(second[...], values)


def test_nccopy_keeps_a_fill_value_that_it_does_not_tell_the_filter(tool, tmp_path):
    values = np.where(smooth(SHAPE, 2) > 0.7, -1, 3 * smooth(SHAPE)).astype("f4")
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as dataset:
        dims = [dataset.createDimension(*pair).name for pair in zip(DIMS, SHAPE)]
        dataset.createVariable("T", "f4", dims, chunksizes=SHAPE, fill_value=-1)[:] = values
    tool("nccopy", "-F", "T," + options("nccopy", "--abs-error", "0.3"), tmp_path / "a.nc", tmp_path / "b.nc")
    decoded = stored_values(tmp_path / "b.nc")["T"]
    np.testing.assert_array_equal(decoded == -1, values == -1)
    assert 0 < largest_error(decoded, values) <= 0.3


READ_WITH_VTK = """
import sys, numpy
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOHDF import vtkHDFReader
reader = vtkHDFReader()
reader.SetFileName(sys.argv[1])
reader.Update()
arrays = reader.GetOutput().GetPointData()
numpy.save(sys.argv[2], [vtk_to_numpy(arrays.GetArray(name)) for name in ("snapped", "sealed")])
"""


@pytest.mark.skipif(not find_spec("vtkmodules"), reason="vtk not installed")
@pytest.mark.parametrize("way", ["C plugin", "import"])
def test_vtk_reads_it(request, tmp_path, way):
    values, paths = smooth((10, 20, 30)).astype("f4"), [tmp_path / "a.vtkhdf", tmp_path / "read.npy"]
    with h5py.File(paths[0], "w") as file:
        root = file.create_group("VTKHDF")
        root.attrs.update(Version=[1, 0], Type=np.bytes_("ImageData"), WholeExtent=[0, 29, 0, 19, 0, 9])
        root.attrs.update(Origin=np.zeros(3), Spacing=np.ones(3), Direction=np.eye(3).ravel())
        root.create_dataset("PointData/snapped", data=values, chunks=(4, 20, 30), **hdf5.Filter(abs_error=0.01))
        hdf5.write(root["PointData"], "sealed", values, abs_error=0.01)
    if way == "import":
        subprocess.run([sys.executable, "-c", "import tcompress.plugins.hdf5" + READ_WITH_VTK, *paths], check=True)
    else:
        request.getfixturevalue("tool")(sys.executable, "-c", READ_WITH_VTK, *paths)
    with h5py.File(paths[0]) as file:
        expected = [file["VTKHDF/PointData"][name][...].ravel() for name in ("snapped", "sealed")]
    np.testing.assert_array_equal(np.load(paths[1]), expected)


# It never imports tcompress, so its HDF5 loads the C plugin, as a compiled solver's does.
SOLVER = """
import contextlib, os, pathlib, signal, sys, h5py, numpy
def dump(name):
    values = numpy.sin(numpy.arange(900.0)).reshape(30, 30)
    code, *words = map(int, sys.argv[2].split(","))
    with h5py.File(sys.argv[1], "a") as file:
        file.create_dataset(name, data=values, chunks=(30, 30), compression=code, compression_opts=tuple(words))
def helper():
    # It is the only other living process of this session.
    found = []
    for process in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            if os.getsid(process) == os.getpid() != process and pathlib.Path(f"/proc/{process}/cmdline").read_bytes():
                found.append(process)
    (only,) = found
    return only
dump("first")
first = helper()
for name in ("SIGUSR1", "SIGUSR2", "SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGXCPU", "SIGALRM"):
    signal.signal(getattr(signal, name), lambda *_: None)
    os.killpg(os.getpid(), getattr(signal, name))
    dump(name)
assert helper() == first
os.kill(first, signal.SIGKILL)
dump("last")
assert helper() != first
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it finds the helper in /proc")
def test_a_solver_keeps_its_dumps_through_signals_and_a_killed_helper(tool, tmp_path):
    # The helper shares the solver's stderr, so this returns only once that has ended too.
    arguments = tmp_path / "a.h5", options("nccopy", "--abs-error", "0.01")
    run = tool(sys.executable, "-c", SOLVER, *arguments, check=False, start_new_session=True, timeout=300)
    assert run.returncode == -9, run.stderr
    with h5py.File(tmp_path / "a.h5") as file:
        assert len(file) == 10
        for dataset in file.values():
            assert 0 < largest_error(dataset[...].ravel(), np.sin(np.arange(900.0))) <= 0.01
