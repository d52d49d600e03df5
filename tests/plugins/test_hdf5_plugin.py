"""The HDF5 filter in h5py, netCDF4 and xarray, and through the C plugin in Debian's tools."""

import re
import subprocess
import sys

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from c_plugin import install, options
from sample_fields import largest_error, smooth

import tcompress
from tcompress.api.reading import stored
from tcompress.filters import sealed
from tcompress.filters.parameters import FILTER_ID
from tcompress.plugins import hdf5

CUBE = (280 + 20 * smooth((20, 36, 44))).astype("f4")


@pytest.fixture
def file(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w", rdcc_nbytes=0) as file:
        yield file


@pytest.mark.parametrize(
    "bound", [{"range_error": 1e-3}, {"psnr": 70}, {"range_error": 1e-2, "range_per": 0}, {"lossless": True}]
)
def test_write_gives_the_values_and_size_of_a_tcz_file(file, tmp_path, bound):
    dataset = hdf5.write(file, "run/T", CUBE.astype(">f4"), chunks=(16, 32, 32), **bound)
    with tcompress.create(tmp_path / "a.tcz") as writer:
        summary = writer.write("T", CUBE, chunks=(16, 32, 32), **bound)
    with tcompress.open(tmp_path / "a.tcz") as reference:
        np.testing.assert_array_equal(dataset[...], reference["T"][...])
    assert dataset.id.get_storage_size() <= 1.05 * summary.nbytes
    assert sealed.describe(dataset)["bound"] == bound


def test_a_sealed_dataset_takes_no_more_error_from_later_writes(file):
    options = {"chunks": (16, 32, 32), "maxshape": (None, 36, 44), "fill_value": -5}
    dataset = hdf5.write(file, "T", CUBE, range_error=1e-2, **options)
    expected = np.concatenate([dataset[...], np.full((3, 36, 44), -5, "f4")])
    dataset.resize(23, axis=0)
    for step in (3, 17, 21):
        dataset[step] = expected[step] = CUBE[0] + step
    np.testing.assert_array_equal(dataset[...], expected)


@pytest.mark.parametrize("shape", [(0, 3), (1,), (2, 1, 2, 3, 2, 2, 3, 4)])
def test_odd_shapes(file, shape):
    values = smooth(shape)
    filtered = file.create_dataset("f", data=values, **hdf5.Filter(abs_error=0.01))
    for dataset in (filtered, hdf5.write(file, "s", values, abs_error=0.01)):
        np.testing.assert_allclose(dataset[...], values, rtol=0, atol=0.01)


@pytest.mark.parametrize(("attrs", "fill"), [({"missing_value": 270.5}, None), ({}, 270.5)])
def test_write_keeps_the_missing_values_that_its_source_declares(file, attrs, fill):
    source = file.create_dataset("plain", data=np.where(CUBE > 295, np.float32(270.5), CUBE), fillvalue=fill)
    source.attrs.update(attrs)
    decoded = hdf5.write(file, "T", source, abs_error=0.3)[...]
    np.testing.assert_array_equal(decoded == 270.5, source[...] == 270.5)


def test_a_failed_write_leaves_no_dataset_and_harms_none(file):
    class Failing:
        shape, dtype = CUBE.shape, CUBE.dtype

        def __getitem__(self, key):
            if key[0].start:
                raise OSError("the source is gone")
            return CUBE[key]

    with pytest.raises(OSError, match="gone"):
        hdf5.write(file, "T", Failing(), chunks=(4, 36, 44), lossless=True)
    assert not list(file)
    file["T"] = CUBE
    with pytest.raises(tcompress.InputError, match="already exists"):
        hdf5.write(file, "T", CUBE, abs_error=1)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"dtype": "f4", "shuffle": True}, "first filter"),
        ({"dtype": "S4"}, "not this String"),
        ({"dtype": [("a", "f4"), ("b", "i4")]}, "numbers"),
        ({"dtype": h5py.enum_dtype({"land": 0, "sea": 7})}, "not this Enum"),
        ({"dtype": h5py.Datatype(h5py.h5t.STD_B8LE)}, "not this Bitfield"),
        ({"dtype": "i2", "fill": 0.5}, "does not fit"),
    ],
)
def test_a_dataset_that_the_filter_cannot_take_is_refused(file, caplog, keywords, cause):
    keywords = dict(keywords)
    compression = hdf5.Filter(abs_error=1, fill_value=keywords.pop("fill", None))
    with pytest.raises(ValueError, match="create dataset"):
        file.create_dataset("a", (8, 8), **keywords, **compression)
    assert cause in caplog.text


def test_no_value_turns_into_a_fill_value_of_zero(file):
    values = np.where(CUBE > 295, 0, CUBE - 280)
    dataset = file.create_dataset("T", data=values, chunks=CUBE.shape, fillvalue=0, **hdf5.Filter(abs_error=0.3))
    np.testing.assert_array_equal(dataset[...] == 0, values == 0)


def test_a_checksum_may_follow_the_filter(file):
    dataset = file.create_dataset("T", data=CUBE, chunks=CUBE.shape, fletcher32=True, **hdf5.Filter(abs_error=0.01))
    assert largest_error(dataset[...], CUBE) <= 0.01
    assert dataset.id.get_storage_size() < CUBE.nbytes / 5


def test_xarray_writes_it_and_keeps_a_fill_value_among_the_data(tmp_path):
    values = np.where(CUBE > 295, np.nan, CUBE - 280)
    encoding = {"T": {"_FillValue": -1.0, **hdf5.Filter(abs_error=0.3)}}
    xr.Dataset({"T": (("t", "y", "x"), values)}).to_netcdf(tmp_path / "a.nc", engine="h5netcdf", encoding=encoding)
    np.testing.assert_allclose(xr.load_dataset(tmp_path / "a.nc")["T"], values, rtol=0, atol=0.3)


def test_a_damaged_chunk_is_an_error_that_says_so(file, caplog):
    dataset = file.create_dataset("T", data=CUBE, chunks=(10, 36, 44), **hdf5.Filter(abs_error=0.01))
    chunk = bytearray(dataset.id.read_direct_chunk((10, 0, 0))[1])
    chunk[len(chunk) // 2] ^= 1
    dataset.id.write_direct_chunk((10, 0, 0), chunk)
    assert largest_error(dataset[:10], CUBE[:10]) <= 0.01
    with pytest.raises(OSError, match="filter"):
        dataset[10:]
    assert "checksum" in caplog.text


def python(script, *arguments):
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)


def test_exit_with_an_open_file_loses_nothing(tmp_path):
    script = """if True:
        import sys, h5py, netCDF4, numpy as np
        from tcompress.plugins import hdf5
        values = np.sin(np.arange(900.0)).reshape(30, 30)
        for path in sys.argv[1:]:
            file = h5py.File(path, "w", track_order=True)
            dataset = file.create_dataset("a", (40, 30), "f8", chunks=(40, 30), **hdf5.Filter(abs_error=0.01))
            dataset[:30] = values
            if path == sys.argv[1]:
                file.close()
        other = netCDF4.Dataset(sys.argv[1], "a")
        other["a"][:30] = -values
    """
    run = python(script, tmp_path / "netcdf.h5", tmp_path / "h5py.h5")
    assert (run.returncode, run.stderr) == (0, "")
    for name, sign in (("netcdf.h5", -1), ("h5py.h5", 1)):
        with h5py.File(tmp_path / name) as file:
            assert largest_error(file["a"][:30].ravel(), sign * np.sin(np.arange(900.0))) <= 0.01


def test_ctrl_c_is_never_lost_and_corrupts_nothing(tmp_path):
    script = """if True:
        import os, signal, sys, time, h5py, numpy as np
        from tcompress.plugins import hdf5
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook = lambda lost: print("dropped by Python")
        values = np.sin(np.arange(6400.0) / 50).reshape(80, 80)
        file = h5py.File(sys.argv[1], "w", rdcc_nbytes=0)
        dataset = file.create_dataset("a", data=values, chunks=(20, 20), **hdf5.Filter(abs_error=0.01))
        space, out = h5py.h5s.ALL, np.empty_like(values)
        for turn, delay in enumerate(np.random.default_rng(0).uniform(1e-5, 2e-3, 100)):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                if turn % 2:
                    dataset.id.write(space, space, values, h5py.h5t.NATIVE_DOUBLE)
                else:
                    dataset.id.read(space, space, out, h5py.h5t.NATIVE_DOUBLE)
                    assert np.abs(out - values).max() <= 0.01
                time.sleep(0.05)
                print("lost")
            except KeyboardInterrupt:
                assert not any(dataset.id.get_chunk_info(n).filter_mask for n in range(16))
                assert np.abs(dataset[...] - values).max() <= 0.01
    """
    run = python(script, tmp_path / "a.h5")
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("lost") <= run.stdout.count("dropped by Python") < 20


@pytest.fixture
def netcdf(tmp_path):
    """A netCDF-4 file with one sealed field and one plain one, and the sealed field's values."""
    path, values = tmp_path / "a.nc", np.where(CUBE > 299, -999, CUBE).astype("f4")
    with tcompress.create(tmp_path / "a.tcz") as writer:
        writer.write("T", values, range_error=1e-3, fill_value=-999, chunks=(16, 32, 32))
    with netCDF4.Dataset(path, "w") as dataset:
        dims = [dataset.createDimension(*pair).name for pair in zip(("t", "y", "x"), (None, 36, 44))]
        sealed.define(dataset.createVariable("T", "f4", dims, chunksizes=(16, 32, 32), fill_value=-999))
        dataset.createVariable("plain", "f4", dims, chunksizes=(20, 36, 44), fill_value=-999)[:] = values
        dataset.createVariable("label", "S1", dims[1:])[:] = np.full((36, 44), b"a")
    with h5py.File(path, "r+") as file, tcompress.open(tmp_path / "a.tcz") as source:
        sealed.fill(file["T"], stored(source["T"]))
        return path, source["T"][...]


@pytest.mark.parametrize("engine", ["netcdf4", "h5netcdf"])
def test_xarray_reads_it_with_either_engine(netcdf, engine):
    path, values = netcdf
    with xr.open_dataset(path, engine=engine) as dataset:
        np.testing.assert_array_equal(dataset["T"], np.where(values == -999, np.nan, values))


@pytest.fixture(scope="module")
def tool(tmp_path_factory):
    return install(tmp_path_factory.mktemp("plug \"in' $x"))


def assert_filtered_within(path, name, values, bound):
    with h5py.File(path) as file:
        dataset = file[name]
        assert dataset.id.get_create_plist().get_filter(0)[0] == FILTER_ID
        assert dataset.id.get_chunk_info(0).filter_mask == 0
        assert largest_error(dataset[...], values) <= bound
        np.testing.assert_array_equal(dataset[...] == -999, values == -999)


def test_ncdump_and_h5dump_give_the_right_values(tool, netcdf, tmp_path):
    path, values = netcdf
    printed = tool("ncdump", "-v", "T", "-p", "9", path).stdout.rpartition("T =")[2]
    numbers = re.findall(r"[\d.]+|-999", printed.replace("_", "-999"))
    np.testing.assert_array_equal(np.array(numbers, "f4"), values.ravel())
    tool("h5dump", "-d", "T", "-b", "LE", "-o", tmp_path / "raw", path)
    np.testing.assert_array_equal(np.fromfile(tmp_path / "raw", "<f4"), values.ravel())


def test_h5repack_and_nccopy_write_it_and_rechunking_adds_no_error(tool, netcdf, tmp_path):
    path, values = netcdf
    with h5py.File(path) as file:
        plain = file["plain"][...]
    first, second, third = (tmp_path / f"{name}.nc" for name in "123")
    tool("h5repack", "-f", "plain:" + options("h5repack", "--abs-error", "0.03"), path, first)
    tool("nccopy", "-c", "t/7,y/30,x/25", first, second)
    tool("nccopy", "-F", "plain," + options("nccopy", "--abs-error", "0.07"), path, third)
    for copy, bound in ((first, 0.03), (second, 0.03), (third, 0.07)):
        assert_filtered_within(copy, "plain", plain, bound)
        assert_filtered_within(copy, "T", values, 0)


def test_h5repack_fails_loudly(tool, netcdf, tmp_path):
    good = options("h5repack", "--abs-error", "0.03")
    for request, cause in ((f"label:{good}", "plain numbers"), (f"plain:UD={FILTER_ID},0,2,5,5", "parameters")):
        run = tool("h5repack", "-f", request, netcdf[0], tmp_path / "out.nc", check=False)
        assert run.returncode != 0
        assert cause in run.stderr
