import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sample_fields import smooth

import tcompress
from tcompress.codec.reading import Chunk
from tcompress.plugins.xarray import write
from tcompress.plugins.xarray.lazy import Lazy

SHARED = Path(__file__).parents[3] / "shared" / "files"
DIMS = ("time", "y", "x")


@pytest.fixture
def dataset():
    field = (280 + 10 * smooth((6, 70, 80))).astype("f4")
    field[:, :9, :9] = np.nan
    return xr.Dataset(
        {
            "T": (DIMS, field, {"units": "K"}),
            "wet": (DIMS[1:], np.isfinite(field[0])),
            "label": ("time", np.array(list("abcdé°"), object)),
            "lead": ("time", pd.to_timedelta(range(6), "h")),
            "seen": (DIMS[1:], np.datetime64("2020", "ns") + np.arange(5600).reshape(70, 80).astype("m8[s]")),
            "gravity": 9.81,
        },
        {
            "time": xr.date_range("2000-02-27", periods=6, calendar="noleap", use_cftime=True),
            "height": (DIMS[1:], smooth((70, 80), 1)),
            "x": np.arange(80.0),
        },
        {"title": "a run", "levels": np.arange(3)},
    )


def assert_only_t_differs(found, dataset, bound):
    xr.testing.assert_identical(found.drop_vars("T"), dataset.drop_vars("T"))
    xr.testing.assert_allclose(found["T"], dataset["T"], rtol=0, atol=bound)
    assert found["T"].attrs == dataset["T"].attrs | {"tcompress": found["T"].attrs["tcompress"]}


@pytest.mark.parametrize("chunks", [None, {"time": 2}])
def test_a_dataset_comes_back_with_only_its_fields_changed(dataset, tmp_path, chunks):
    summary = write(dataset.chunk(chunks) if chunks else dataset, tmp_path / "a.tcz", abs_error={"T": 0.01})
    assert [each.name for each in summary.variables if not each.exact] == ["T"]
    with xr.open_dataset(tmp_path / "a.tcz", decode_timedelta=True) as found:
        assert_only_t_differs(found, dataset, 0.01)
    with pytest.raises(tcompress.InputError, match="exists"):
        write(dataset, tmp_path / "a.tcz", lossless=True)


def test_on_a_cluster_no_field_passes_through_the_client(dataset, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    fetched, fetch = [], Lazy.__getitem__
    monkeypatch.setattr(Lazy, "__getitem__", lambda self, box: fetched.append(self.shape) or fetch(self, box))
    with distributed.Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None):
        write(dataset.chunk(time=2), tmp_path / "a.tcz", abs_error=0.01)
    assert fetched
    assert dataset["T"].shape not in fetched
    with xr.open_dataset(tmp_path / "a.tcz", decode_timedelta=True) as found:
        assert_only_t_differs(found, dataset, 0.01)


def test_an_old_encoding_rounds_nothing(dataset, tmp_path):
    dataset["T"].encoding = {"dtype": "i2", "scale_factor": 0.5, "add_offset": 280.0, "_FillValue": -1}
    dataset["T"].attrs["valid_range"] = np.array([-100, 100], "i2")
    write(dataset["T"], tmp_path / "a.tcz", abs_error=0.01)
    with xr.open_dataarray(tmp_path / "a.tcz") as found:
        xr.testing.assert_allclose(found, dataset["T"], rtol=0, atol=0.01)
        assert found.attrs["valid_min"] == pytest.approx(230, abs=0.5)


@pytest.mark.parametrize("units", ["seconds since 1900-01-01", "days since 1700-01-01", "days since 0001-01-01"])
def test_an_old_encoding_rounds_no_time(tmp_path, units):
    dataset = xr.Dataset(coords={"time": pd.date_range("2000-01-01 00:00:01.000001", periods=3, freq="7h", unit="ns")})
    dataset["time"].encoding = {"units": units, "dtype": "f4"}
    write(dataset, tmp_path / "a.tcz", lossless=True)
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "a.tcz"), dataset)


def test_times_keep_the_units_that_hold_them(tmp_path):
    dataset = xr.Dataset(coords={"time": pd.date_range("2000-01-01 12:00", periods=3)})
    dataset["time"].encoding = {"units": "days since 1850-01-01", "dtype": "f8"}
    write(dataset, tmp_path / "a.tcz", lossless=True)
    assert xr.load_dataset(tmp_path / "a.tcz")["time"].encoding["units"] == "days since 1850-01-01"


def test_links_between_variables_and_single_bytes_come_back(tmp_path):
    dataset = xr.Dataset({"v": ("n", [1.5, 2.5]), "flag": ("n", np.array([b"a", b"b"]))}, {"crs": 0})
    dataset["v"].encoding = {"grid_mapping": "crs"}
    write(dataset, tmp_path / "a.tcz", lossless=True)
    found = xr.load_dataset((tmp_path / "a.tcz").read_bytes(), decode_coords="all")
    xr.testing.assert_identical(found, dataset)
    assert found["v"].encoding["grid_mapping"] == dataset["v"].encoding["grid_mapping"]
    with pytest.raises(tcompress.InputError, match="kind is of pandas' type category"):
        write(dataset.assign(kind=("n", pd.Categorical(["a", "b"]))), tmp_path / "b.tcz", lossless=True)


def test_a_fill_value_is_masked_and_days_become_seconds(tmp_path):
    with tcompress.create(tmp_path / "a.tcz") as f:
        f.write("day", np.array(["2000-01-01", "2000-01-02"], "M8[D]"), lossless=True, dims="day")
        f.write("count", np.ma.masked_array([1, 2], [0, 1]), fill_value=-1, lossless=True, dims="day")
    found = xr.load_dataset(tmp_path / "a.tcz")
    assert (found["count"].mean(), found["day"].dtype) == (1, "M8[s]")


def test_trees_and_groups(dataset, tmp_path):
    tree = xr.DataTree.from_dict({"/": dataset[["x"]], "/sea/top": dataset, "/air": xr.Dataset(attrs={"a": 1})})
    write(tree, tmp_path / "a.tcz", range_error=1e-3)
    with xr.open_datatree(tmp_path / "a.tcz", decode_timedelta=True) as found:
        assert sorted(found.groups) == sorted(tree.groups)
        assert found["air"].attrs == {"a": 1}
        assert_only_t_differs(found["sea/top"].to_dataset(), dataset, 0.02)
    with xr.open_datatree(tmp_path / "a.tcz", group="sea") as found:
        assert found.groups == ("/", "/top")
    assert list(xr.open_groups(tmp_path / "a.tcz", group="sea")) == [".", "top"]
    with pytest.raises(tcompress.InputError, match="no group 'land'"):
        xr.open_dataset(tmp_path / "a.tcz", group="land")


@pytest.fixture
def chunked(tmp_path):
    with tcompress.create(tmp_path / "no suffix") as writer:
        values = (smooth((8, 30, 40)) * 1000).astype("i2")
        values[0, 0] = -9999
        attrs = {"scale_factor": 0.5, "_FillValue": np.int16(-9999)}
        writer.write("T", values, lossless=True, dims=DIMS, attrs=attrs, chunks=(2, 16, 40))
    return tmp_path / "no suffix", np.where(values == -9999, np.nan, values * 0.5)


def test_reading_is_lazy_decoded_and_by_outer_index(chunked, monkeypatch):
    (path, values), reads, read = chunked, [], Chunk.read
    monkeypatch.setattr(Chunk, "read", lambda *arguments: reads.append(1) or read(*arguments))
    with xr.open_dataset(path) as dataset:
        part = dataset["T"].isel(time=[7, 0, 7], y=slice(9, None, -3), x=[5, 1])
        assert not reads
        np.testing.assert_array_equal(part, values[[7, 0, 7], 9::-3][..., [5, 1]])
        assert len(reads) == 2


def test_preferred_chunks_pickling_threads_and_file_objects(chunked):
    path, values = chunked
    with xr.open_dataset(path, chunks={}) as dataset:
        assert dataset["T"].chunks == ((2, 2, 2, 2), (16, 14), (40,))
        np.testing.assert_array_equal(dataset["T"], values)
    with xr.open_dataset(path, cache=False) as dataset:
        pickled = pickle.dumps(dataset)
    with pickle.loads(pickled) as copy, ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(lambda t: copy["T"][t].values, range(8))), values)
    with path.open("rb") as file, xr.open_dataset(file) as dataset:
        np.testing.assert_array_equal(dataset["T"], values)


def test_a_closed_dataset_reopens_as_xarrays_own_do(chunked):
    path, values = chunked
    with xr.open_dataset(path) as dataset:
        lazy = dataset["T"]
    np.testing.assert_array_equal(lazy, values)


def test_a_file_that_was_replaced_meanwhile_is_named(chunked):
    with xr.open_dataset(chunked[0]) as dataset:
        lazy = dataset["T"]
    tcompress.create(chunked[0], overwrite=True).close()
    with pytest.raises(tcompress.InputError, match="replaced"):
        lazy.load()


def test_the_entry_point_loads_no_compiler(chunked):
    script = "import sys, xarray; xarray.open_dataset(sys.argv[1]); assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, chunked[0]], check=True)


@pytest.mark.skipif(not SHARED.is_dir(), reason="the shared sample files are absent")
@pytest.mark.parametrize("name", ["wrf_out.nc", "goes_cloud_top.nc", "packed_classic.nc", "pop_ocean.nc"])
def test_an_encoded_file_opens_as_its_decoded_copy_does(tmp_path, name):
    tcompress.encode_file(SHARED / name, tmp_path / "a.tcz", range_error=1e-3)
    tcompress.decode_file(tmp_path / "a.tcz", tmp_path / "a.nc")
    with xr.open_dataset(tmp_path / "a.tcz") as found, xr.open_dataset(tmp_path / "a.nc") as expected:
        xr.testing.assert_equal(found, expected)


def test_lossy_variables_are_marked_as_in_a_decoded_file(tmp_path):
    with tcompress.create(tmp_path / "a.tcz") as writer:
        attrs = {"units": "K", "least_significant_digit": 5}
        writer.write("lossy", smooth((30, 40)), abs_error=0.01, dims=("y", "x"), attrs=attrs)
        writer.write("exact", smooth((30, 40)), lossless=True, dims=("y", "x"))
    tcompress.decode_file(tmp_path / "a.tcz", tmp_path / "decoded.nc")
    with xr.open_dataset(tmp_path / "a.tcz") as opened:
        assert set(opened["lossy"].attrs) == {"units", "tcompress"} and not opened["exact"].attrs
        opened.to_netcdf(tmp_path / "copy.nc")
    copy, decoded = (xr.load_dataset(tmp_path / name) for name in ("copy.nc", "decoded.nc"))
    assert copy["lossy"].attrs["tcompress"] == decoded["lossy"].attrs["tcompress"]
    with pytest.raises(TypeError, match="wokers"):
        xr.open_dataset(tmp_path / "a.tcz", wokers=1)
