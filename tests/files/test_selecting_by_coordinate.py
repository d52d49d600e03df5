"""--sel, and weights of several dimensions."""

import json

import numpy as np
import pytest
from sample_files import run, wave

import tcompress
from tcompress import InputError, decode_file
from tcompress.cli.options import parse_labels
from tcompress.files.labels.picking import with_labels

xr = pytest.importorskip("xarray")
DIMS, FIELD = ("time", "lat", "lon"), wave((8, 19, 36)).astype("f4")
AREA = np.random.default_rng(0).uniform(1, 2, FIELD.shape[1:])
COORDINATES = {
    "time": (np.arange(400) / 4, {"units": "days since 2030-01-01"}),
    "day": (np.arange(100), {"units": "days since 2030-01-01", "calendar": "360_day"}),
    "hour": ((np.arange(48) / 24).astype("f4"), {"units": "days since 0001-02-28", "calendar": "noleap"}),
    "when": (np.arange("2030-01", "2031-01", dtype="M8[M]"), {}),
    "lat": (np.arange(90.0, -91, -10), {}),
    "lon": (np.arange(0.0, 360, 10), {"units": "degrees_east"}),
    "east": (np.arange(-180.0, 180, 10), {"units": "degrees_east"}),
    "z": (np.arange(10, dtype="f4") / 10, {}),
    "x": (np.arange(10) * 0.1, {}),
    "id": (2**60 + np.arange(3), {}),
    "site": (np.array(["Oslo", "Bern", "Rome"]), {}),
    "wavy": (np.array([1, 5, 2, 6]), {}),
}


@pytest.fixture(scope="module")
def coordinates(tmp_path_factory):
    path = tmp_path_factory.mktemp("sel") / "a.tcz"
    with tcompress.create(path) as file:
        for name, (values, attrs) in COORDINATES.items():
            file.write(name, values, dims=(name,), attrs=attrs, lossless=True)
        for group, start in (("a", 0), ("b", 2)):
            file.write(f"{group}/k", np.arange(start, start + 5), dims=("k",), lossless=True)
    with tcompress.open(path) as file:
        yield {name: each._stored for name, each in file.items()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("time=2030-01:2030-02", slice(0, 59 * 4)),
        ("time=2030-02-02", slice(32 * 4, 33 * 4)),
        ("time=2030", slice(0, 400)),
        ("time=2030-01-01T06:00", 1),
        ("time=2030-01-01T06:00:2030-01-02 00:00:00", slice(1, 5)),
        ("time=2030-04-10T12:00:", slice(398, 400)),
        ("time=:2030-01-01T12:00", slice(0, 3)),
        ("time=2030-01-01T06:2031", slice(1, 400)),
        ("day=2030-02-30", 59),
        ("day=2030-02", slice(30, 60)),
        ("hour=0001-03-01T01:00:00", 25),
        ("when=2030-03:2030-04", slice(2, 4)),
        ("lat=40:60", slice(3, 6)),
        ("lat=60:40", slice(3, 6)),
        ("lat=-70:", slice(16, 19)),
        ("lat=-30", 12),
        ("lon=-120:-60", slice(24, 31)),
        ("lon=-180:180", slice(0, 36)),
        ("east=0:180", slice(18, 36)),
        ("east=260", 8),
        ("z=0.1:0.7", slice(1, 8)),
        ("x=0.3", 3),
        (f"id={2**60 + 1}", 1),
        ("site=Bern:Rome", slice(1, 3)),
    ],
)
def test_a_label_finds_its_cells(coordinates, text, expected):
    assert with_labels(None, parse_labels((text,)), coordinates, None) == {text.partition("=")[0]: expected}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time=2031:2032", "runs from 2030-01-01 to 2030-04-10T18:00:00"),
        ("time=2030-01-01T07:00", "nearest are 2030-01-01T06:00:00 and 2030-01-01T12:00:00"),
        ("time=2030-13", "holds dates"),
        ("lat=42", "from 90.0 to -90.0, and the nearest is 40.0"),
        ("lat=north", "holds numbers"),
        ("z=0.7:0.1", "selects nothing"),
        ("lon=-20:20", "0.0:20.0 and 340.0:350.0"),
        ("lon=340:20", "separate runs"),
        ("wavy=1:2", "separate runs"),
        ("k=2:3", "differs from group to group"),
        ("depth=1", "there is no coordinate depth"),
    ],
)
def test_a_label_that_finds_no_one_range_is_refused(coordinates, text, message):
    with pytest.raises(InputError, match=message):
        with_labels(None, parse_labels((text,)), coordinates, None)


def test_a_group_is_selected_by_its_own_coordinate(coordinates):
    assert with_labels(None, {"k": 3}, coordinates, ["b/k"]) == {"k": 1}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder, field = tmp_path_factory.mktemp("area"), FIELD.copy()
    field[:, :3, :4] = np.nan
    coords = {"time": xr.date_range("2030-01-01", periods=8, freq="15D", calendar="noleap", use_cftime=True)}
    coords |= {name: (name, *COORDINATES[name]) for name in DIMS[1:]}
    area = ("lon", "lat"), np.where(np.isnan(field[0]), np.nan, AREA).T
    xr.Dataset({"T": (DIMS, field), "area": area}, coords).to_netcdf(folder / "a.nc")
    tcompress.encode_file(folder / "a.nc", folder / "a.tcz", abs_error=0.01, effort="fast")
    with xr.open_dataset(*decode_file(folder / "a.tcz", folder / "back.nc")) as decoded:
        return folder / "a.tcz", decoded.load()


def test_decode_selects_what_xarray_does(archive, tmp_path):
    path, decoded = archive
    run("decode", path, "-o", tmp_path / "part.nc", "--sel", "time=2030-01:2030-03,lat=40:60", "--slice", "lon=5:7")
    with xr.open_dataset(tmp_path / "part.nc") as part:
        xr.testing.assert_equal(part, decoded.sel(time=slice("2030-01", "2030-03"), lat=slice(60, 40)).isel(lon=[5, 6]))


def test_stats_weights_a_selection_by_cell_areas(archive):
    path, decoded = archive
    words = "--sel", "lat=0:80", "--weight", "area,cos(lat)", "--per", "time", "--show", "mean,std,sum", "--json"
    (found,) = json.loads(run("stats", path, *words))["variables"]
    part = decoded.sel(lat=slice(80, 0)).astype(float)
    weighted = part["T"].weighted(part["area"].fillna(0) * np.cos(np.radians(part["lat"])))
    for name, figures in found["figures"].items():
        assert np.allclose(figures, getattr(weighted, name)(DIMS[1:]), rtol=1e-10)


def test_weights_of_two_axes_in_python(archive):
    path, decoded = archive
    values, weights = np.nan_to_num(decoded["T"].values.astype(float)), {("lat", "lon"): AREA}
    with tcompress.open(path) as file:
        field = file["T"]
        assert np.allclose(field.norm(weights=weights) ** 2, np.sum(AREA * values**2))
        assert np.allclose(field.dot(field, weights=weights), np.sum(AREA * values**2))
        assert np.allclose(field.sum(2, box=np.s_[1, 2::3], weights=weights), (AREA * values[1])[2::3].sum(1))
        for bad, cause in ((AREA.T, "must be 19 x 36"), (-AREA, "not negative"), (AREA * np.nan, "weight is missing")):
            with pytest.raises(InputError, match=cause):
                field.mean(weights={("lat", "lon"): bad})
