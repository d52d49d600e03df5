"""`tcompress stats` and `decode --coarsen`, against xarray on the decoded file."""

import json

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from sample_fields import smooth

import tcompress
from tcompress.cli import cli

DIMS = ("time", "lat", "lon")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder, field = tmp_path_factory.mktemp("stats"), 280 + 10 * smooth((6, 42, 60))
    field[:, :9, :9] = np.nan
    lat = np.linspace(82, -82, 42)
    xr.Dataset(
        {
            "T": (DIMS, field.astype("f4"), {"units": "K"}),
            "packed": (DIMS, field),
            "basin": (DIMS[1:], np.arange(42 * 60).reshape(42, 60) % 7),
            "lat_bnds": (("lat", "nv"), np.c_[lat + 2, lat - 2]),
        },
        {
            "time": np.arange(6),
            "lat": ("lat", lat, {"units": "degrees_north", "bounds": "lat_bnds"}),
            "lon": ("lon", (np.arange(60.0) - 1) % 360, {"units": "degrees_east"}),
        },
    ).to_netcdf(
        folder / "a.nc",
        encoding={"packed": {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -9999}},
    )
    tcompress.encode_file(folder / "a.nc", folder / "a.tcz", range_error=1e-3)
    return folder / "a.tcz"


def run(*words):
    return CliRunner().invoke(cli, list(map(str, words)))


def test_the_table_lists_the_fields(path):
    rows = [line.split() for line in run("stats", path).stdout.splitlines()[2:]]
    decoded = xr.load_dataset(path)
    assert [row[0] for row in rows] == ["T", "packed"]
    for name, *figures in rows:
        expected = [getattr(decoded[name], figure)() for figure in ("min", "max", "mean", "std")]
        np.testing.assert_allclose(np.array(figures[:4], float), expected, rtol=1e-5)


def test_a_weighted_mean_for_each_step_of_a_slice(path):
    words = "--per", "time", "--weight", "cos(lat)", "--slice", "time=2:,lon=0:20", "--show", "mean"
    (found,) = json.loads(run("stats", path, "--var", "packed", *words, "--json").stdout)["variables"]
    part = xr.load_dataset(path)["packed"][2:, :, :20]
    assert found["indices"] == [2, 3, 4, 5]
    np.testing.assert_allclose(found["figures"]["mean"], part.weighted(np.cos(np.radians(part.lat))).mean(DIMS[1:]))


@pytest.mark.parametrize(("words", "steps"), [("lat=4,lon=4", 1), ("1,4,4", 1), ("4", 4)])
def test_coarsen(path, tmp_path, words, steps):
    result = run("decode", path, "--coarsen", words, "-o", tmp_path / "small.nc")
    assert result.exit_code == 0, result.output
    found, decoded = xr.load_dataset(tmp_path / "small.nc"), xr.load_dataset(path)
    expected = decoded.coarsen(time=steps, lat=4, lon=4, boundary="pad").mean()
    for name in ("T", "packed", "lat", "time"):
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-6)
    np.testing.assert_allclose(found["lon"][:2], [0.5, 4.5], atol=1e-9)
    np.testing.assert_array_equal(found["basin"][:-1], decoded["basin"][2::4, 2::4])
    np.testing.assert_array_equal(found["lat_bnds"][[0, -1]], [[84, 68], [-76, -84]])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["stats", "--per", "depth"], "no dimension depth"),
        (["stats", "--show", "median"], "median"),
        (["stats", "--weight", "lat_bnds"], "none of these variables has"),
        (["decode", "--coarsen", "0", "-o", "x.nc"], "positive"),
        (["decode", "--coarsen", "depth=2", "-o", "x.nc"], "no dimension depth"),
        (["decode", "--coarsen", "2"], "give -o a name"),
    ],
)
def test_bad_options_are_named(path, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    result = run(*words, path)
    assert result.exit_code == 1
    assert cause in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_file_with_no_real_numbers_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", smooth((20, 30)) * 1j)
    result = run("stats", tcompress.encode_file(tmp_path / "a.npy", tmp_path / "a.tcz", lossless=True).path)
    assert result.exit_code == 1
    assert "no variable holds real numbers" in result.stderr


def test_a_likely_marker_is_counted_with_a_note_and_can_be_declared(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    field = (280 + 10 * smooth((6, 42, 60))).astype("f4")
    field[:, :, :30] = -9999
    with tcompress.create("a.tcz") as file:
        file.write("T", field, dims=DIMS, abs_error=0.01)
    for words, expected in (((), field), (("--fill-value", -9999), field[..., 30:])):
        listed = run("stats", "a.tcz", "--json", *words)
        written = run("decode", "a.tcz", "--coarsen", 100, "-o", "mean.npy", "--force", *words)
        (found,) = json.loads(listed.stdout)["variables"]
        assert [found["figures"]["mean"], np.load("mean.npy").item()] == pytest.approx([expected.mean()] * 2, abs=0.01)
        assert found["counted_markers"] == ([] if words else [-9999])
        assert [each.stderr.count("--fill-value -9999") for each in (listed, written)] == [not words] * 2
