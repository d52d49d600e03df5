"""`--chunks`, and `chunks=` for whole files."""

import h5py
import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner

import tcompress
import tcompress.plugins.xarray
from tcompress.cli.encode import encode
from tcompress.container.read.file import StoredFile
from tcompress.errors import InputError


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    t, z, y, x = np.ogrid[:4, :6, :32, :40]
    field = np.sin(x / 7 + np.cos(y / 9 - t / 5) + z / 4).astype("f4")
    variables = {"T": (("time", "lev", "y", "x"), field), "P": (("time", "y", "x"), field[:, 0])}
    dataset = xr.Dataset(variables, {"time": np.arange(4.0)})
    dataset.to_netcdf("a.nc")
    return dataset


def chunks_in(path):
    if path.endswith(".nc"):
        with h5py.File(path) as f:
            return {name: f[name].chunks for name in ("T", "P")}
    file = StoredFile(path)
    found = {name: file[name].chunk_shape for name in ("T", "P")}
    assert file["time"].chunk_shape == (4,)
    file.close()
    return found


@pytest.mark.parametrize("target", ["b.tcz", "b.nc"])
@pytest.mark.parametrize(
    "given, expected",
    [("time=1,lev=99", {"T": (1, 6, 32, 40), "P": (1, 32, 40)}), ("2,16,40", {"T": (4, 6, 32, 40), "P": (2, 16, 40)})],
)
def test_chunks_by_dimension_and_by_position(dataset, target, given, expected):
    result = CliRunner().invoke(encode, ["a.nc", "-o", target, "--abs-error", "0.01", "--chunks", given])
    assert result.exit_code == 0, result.output
    assert chunks_in(target) == expected
    assert tcompress.verify_file(target, "a.nc")


def test_chunks_for_xarray(dataset):
    tcompress.plugins.xarray.write(dataset, "b.tcz", abs_error=0.01, chunks={"lev": 2})
    assert chunks_in("b.tcz") == {"T": (4, 2, 32, 40), "P": (4, 32, 40)}


@pytest.mark.parametrize(
    "chunks, cause",
    [
        ({"tim": 1}, "no dimension tim; there are: time"),
        ({"time": 0}, "along time must be a positive"),
        ((1, 2.5, 3), "must be a positive whole"),
        ((1, 2), "no array has so many axes"),
        ((), "no array has so many axes"),
        ("time=1", "a mapping"),
        (5, "a mapping"),
    ],
)
def test_bad_chunks_are_refused(dataset, tmp_path, chunks, cause):
    with pytest.raises(InputError, match=cause):
        tcompress.encode_file("a.nc", "b.tcz", abs_error=0.01, chunks=chunks)
    assert not (tmp_path / "b.tcz").exists()


@pytest.mark.parametrize("text", ["time=1,10", "time=", "time=-1", "=3", "time=1,time=2", "big"])
def test_bad_words_for_chunks_are_refused(dataset, text):
    result = CliRunner().invoke(encode, ["a.nc", "--abs-error", "0.01", "--chunks", text])
    assert result.exit_code == 2 and "--chunks" in result.output


@pytest.mark.parametrize("chunks, expected", [({"time": 1}, (1, 3000)), ({"node": 1000}, (4, 1000))])
def test_chunks_of_a_field_on_a_mesh(tmp_path, chunks, expected):
    east, north = np.random.default_rng(0).uniform(size=(2, 3000))
    field = np.sin(3 * east + np.arange(4)[:, None]) * north
    variables = {"T": (("time", "node"), field), "east": ("node", east), "north": ("node", north)}
    xr.Dataset(variables).to_netcdf(source := tmp_path / "a.nc")
    tcompress.encode_file(source, target := tmp_path / "a.tcz", abs_error=0.01, coords="east,north", chunks=chunks)
    with tcompress.open(target) as file:
        assert file["T"].coords == ("east", "north")
    stored = StoredFile(target)
    assert stored["T"].chunk_shape == expected
    stored.close()
    assert tcompress.verify_file(target, source)
