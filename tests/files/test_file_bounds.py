"""Which variables are lossy, under which bounds, and whether `verify` can tell."""

import json

import h5py
import netCDF4
import numpy as np
import pytest
from sample_files import SHAPE, add, arrays, lossy_names, netcdf, run, wave

import tcompress
from tcompress import InputError, decode_file, encode_file, verify_file
from tcompress.sources.access.flat import FlatArray


def new_netcdf(path, format="NETCDF4"):
    file = netCDF4.Dataset(path, "w", format=format)
    for name, length in zip(("time", "y", "x"), SHAPE):
        file.createDimension(name, length)
    return file


def by_name(summary):
    return {variable.name: variable for variable in summary.variables}


def decoded(source, **settings):
    summary = encode_file(source, source.with_suffix(".tcz"), **settings)
    assert verify_file(source.with_suffix(".tcz"), source)
    return by_name(summary), decode_file(source.with_suffix(".tcz"), source.with_stem("back"))[0]


def test_only_fields_are_lossy(tmp_path):
    expected = {
        "aux": "coordinate",
        "tie": "coordinate",
        "edge": "cell bounds",
        "size": "cell measure",
        "ps": "formula term",
        "when": "time",
        "XLAT": "coordinate",
        "latCell": "mesh geometry",
        "flag": "category codes",
    }
    with new_netcdf(tmp_path / "in.nc") as file:
        for name in [*expected, "t", "z"]:
            add(file, name, wave())
        file["aux"].setncatts({"bounds": "edge", "formula_terms": "t: ps"})
        file["when"].units = "hours since 1990-1-1"
        file["t"].axis = "TYX"
        file["tie"].coordinate_interpolation = "tie: linear"
        file["flag"].flag_meanings = "bad good"
        add(file.createGroup("g"), "field", wave(), coordinates="aux", cell_measures="area:../size")
        add(file, "landuse", np.rint(wave()))
        add(file, "ids", (wave() * 100).astype("i4"))
        add(file, "little", wave()[0], ("y", "x"))
    found, _ = decoded(tmp_path / "in.nc", range_error=1e-3)
    expected |= {"landuse": "category codes", "ids": "integers", "little": "small", "t": "", "z": "", "g/field": ""}
    assert {name: variable.exact for name, variable in found.items()} == expected

    named = encode_file(
        tmp_path / "in.nc", tmp_path / "named.tcz", abs_error={"ids": 3, "little": 0.1, "field": 0.1, "X*": 1}
    )
    assert lossy_names(named) == {"ids", "little", "g/field"}


def test_own_bounds_replace_the_same_kind_and_add_to_others(tmp_path):
    source = netcdf(tmp_path / "in.nc")
    words = "--range-error 1e-3 --range-error T=1%,packed=none --abs-error packed,T=0.5 --exact rain --json"
    found = {each["name"]: each["bounds"] for each in json.loads(run("encode", source, *words.split()))["variables"]}
    assert found["T"] == {"abs_error": 0.5, "range_error": 0.01}
    assert found["packed"] == {"abs_error": 0.5}
    assert found["rain"] == found["lat"] == {"lossless": True}


def test_one_absolute_bound_may_not_wipe_out_a_field(tmp_path):
    source = netcdf(tmp_path / "in.nc")
    message = run("encode", source, "--abs-error", 0.01, status=1)
    assert "range of rain" in message
    planned = run("encode", source, "--abs-error", 0.01, "--dry-run", status=1)
    assert "exact (coordinate): time, lat" in planned
    assert [path.name for path in tmp_path.iterdir()] == ["in.nc"]
    remedy = message.split("as in ")[1].split(",")[0].split()
    run("encode", source, "--abs-error", 0.01, *remedy)


def test_packed_bounds_are_physical(tmp_path):
    source = netcdf(tmp_path / "in.nc")
    _, back = decoded(source, abs_error={"packed": 0.05})
    with netCDF4.Dataset(source) as a, netCDF4.Dataset(back) as b:
        assert 0.03 < np.abs(a["packed"][:].astype(float) - b["packed"][:]).max() <= 0.05


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_every_kind_of_missing_value(tmp_path, format):
    def holed(value, values=None):
        values = wave() if values is None else values
        values[2, 3:9] = value
        return values

    with new_netcdf(tmp_path / "in.nc", format) as file:
        add(file, "default", holed(netCDF4.default_fillvals["f4"]))
        add(file, "double", holed(1e20), missing_value=1e20)
        add(file, "several", holed(300.5), missing_value=np.float32([1, 300.5]))
        add(file, "invalid", holed(np.linspace(400, 500, 40)), valid_max=np.float32(350))
        add(file, "stray", holed(9999))
        add(file, "nan", holed(np.nan))
        unsigned = holed(65535, ((wave() - 250) * 1000).astype("u2")).view("i2")
        limits = {"_FillValue": np.int16(-1), "valid_range": np.int16([0, -6])}
        add(file, "unsigned", unsigned, _Unsigned="true", scale_factor=np.float32(0.001), **limits)
        physical = holed(32000, ((wave() - 280) * 500).astype("i2"))
        add(file, "physical", physical, scale_factor=0.002, add_offset=280.0, valid_range=[200.0, 330.0])
    found, back = decoded(tmp_path / "in.nc", range_error=1e-3)
    assert found["stray"].sentinels == (9999,)
    before, after, hole = arrays(tmp_path / "in.nc"), arrays(back), holed(1, np.zeros(SHAPE, bool))
    for name in found:
        a, b = (
            x[name].view(x[name].dtype.str.replace("i", "u")) if name == "unsigned" else x[name]
            for x in (before, after)
        )
        assert a[hole].tobytes() == b[hole].tobytes(), name
        assert 0 < np.abs(a[~hole].astype(float) - b[~hole]).max() <= 1e-3 * np.ptp(a[~hole].astype(float)), name


def test_the_unwritten_end_of_a_variable_with_no_fill_is_missing(tmp_path):
    with netCDF4.Dataset(netcdf(tmp_path / "in.nc"), "a") as file:
        file.createVariable("lagging", "f4", ("time", "y", "x"), fill_value=False)[:4] = wave()[:4]
    with netCDF4.Dataset(decoded(tmp_path / "in.nc", range_error=1e-3)[1]) as file:
        assert np.abs(file["lagging"][:4] - wave()[:4].astype(float)).max() <= 1e-3 * np.ptp(wave()[:4])
        assert file["lagging"][4:].mask.all()


def test_a_cluster_does_all_the_reading_of_fields(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    from tcompress.plugins.dask import Cluster

    with new_netcdf(tmp_path / "in.nc", "NETCDF3_CLASSIC") as file:
        add(file, "field", wave())
        add(file, "codes", np.rint(wave()))
        add(file, "rain", (np.maximum(wave() - 280, 0) * 500 - 20000).astype("i2"), add_offset=20000.0)
    readers, read = set(), FlatArray.__getitem__

    def watched_read(self, box):
        if self.shape == SHAPE:
            readers.add(distributed.get_worker())  # which fails anywhere but in a task
        return read(self, box)

    monkeypatch.setattr(FlatArray, "__getitem__", watched_read)
    local = {"processes": False, "n_workers": 1, "protocol": "tcp://", "host": "127.0.0.1"}
    local |= dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with distributed.Client(set_as_default=False, **local) as client:
        summary = encode_file(tmp_path / "in.nc", tmp_path / "in.tcz", range_error=1e-3, cluster=Cluster(client))
    assert [each.exact for each in summary.variables] == ["", "category codes", ""]
    assert len(readers) == 1


def test_zeros_behind_an_offset_stay_zero(tmp_path):
    with new_netcdf(tmp_path / "in.nc") as file:
        add(
            file, "rain", (np.maximum(wave() - 280, 0) * 500 - 20000).astype("i2"), scale_factor=0.5, add_offset=10000.0
        )
    with (
        netCDF4.Dataset(tmp_path / "in.nc") as a,
        netCDF4.Dataset(decoded(tmp_path / "in.nc", range_error=0.01)[1]) as b,
    ):
        assert np.array_equal(a["rain"][:] == 0, b["rain"][:] == 0)


def test_range_per_applies_where_the_dimension_is(tmp_path):
    levels = wave(dtype="f8") * 10.0 ** np.arange(6)[:, None, None]
    with new_netcdf(tmp_path / "in.nc") as file:
        file.createDimension("n", 5000)
        add(file, "levels", levels)
        add(file, "line", wave((5000,)), "n")
    found, back = decoded(tmp_path / "in.nc", range_error=1e-3, range_per="time")
    assert found["line"].bounds == {"range_error": 1e-3}
    assert np.all(np.abs(arrays(back)["levels"] - levels).max((1, 2)) <= 1e-3 * np.ptp(levels, (1, 2)))


BOUNDS = {
    "abs_error": 0.01,
    "range_error": 1e-3,
    "pointwise_rel_error": 1e-4,
    "rms_error": 0.01,
    "psnr": 70,
    "l2_error": 1e-4,
}


@pytest.mark.parametrize("keyword", BOUNDS)
def test_verify_measures_each_bound_over_the_whole_variable(tmp_path, keyword):
    values = wave((40, 60, 70))
    np.save(tmp_path / "in.npy", values)
    encode_file(tmp_path / "in.npy", tmp_path / "in.tcz", memory=2**20, **{keyword: BOUNDS[keyword]})
    with tcompress.open(tmp_path / "in.tcz") as file:
        assert file["data"].summary.chunks > 1
        exact = values.astype(float)
        error = np.abs(file["data"][...] - exact)
    rms = np.sqrt(np.mean(error**2))
    figures = error.max(), error.max() / np.ptp(exact), (error / exact).max(), rms
    figures += 20 * np.log10(np.ptp(exact) / rms), np.linalg.norm(error) / np.linalg.norm(exact)
    result = verify_file(tmp_path / "in.tcz", tmp_path / "in.npy", memory=2**20)
    assert result
    assert result.variables[0].reached == {keyword: pytest.approx(dict(zip(BOUNDS, figures))[keyword], rel=1e-9)}

    values[20:24] += 0.5
    np.save(tmp_path / "in.npy", values)
    assert f"data: {keyword} is" in run("verify", tmp_path / "in.tcz", tmp_path / "in.npy", status=1)


@pytest.mark.parametrize(
    ("name", "index", "value", "message"),
    [
        ("lat", (0, 0), 1, "lat: 1 values differ"),
        ("T", (0, 20, 0), -999, "T: 1 missing values changed"),
        ("T", (0, 0, 0), 280, "T: 1 values became missing"),
        ("T", (0, 20, 0), np.nan, "T: 1 missing values changed"),
    ],
)
def test_verify_finds_one_changed_value(tmp_path, name, index, value, message):
    source = netcdf(tmp_path / "in.nc", "NETCDF3_CLASSIC")
    run("encode", source, "--range-error", 1e-3)
    with netCDF4.Dataset(source, "a") as file:
        file[name][index] = value
    assert message in run("verify", tmp_path / "in.tcz", source, status=1)


def test_verify_finds_a_changed_attribute(tmp_path):
    source = netcdf(tmp_path / "in.nc")
    run("encode", source, "--range-error", 1e-3)
    with netCDF4.Dataset(source, "a") as file:
        file.title = "b test"
    assert "differs from the file that was encoded" in run("verify", tmp_path / "in.tcz", source, status=1)


def mesh_file(path, nodes=5000):
    lon, lat = np.random.default_rng(0).uniform(-1, 1, (2, nodes))
    with netCDF4.Dataset(path, "w") as file:
        for name, length in {"time": 2, "node": nodes, "nCells": nodes}.items():
            file.createDimension(name, length)
        for dim, names in {"node": ("east", "north"), "nCells": ("lonCell", "latCell")}.items():
            add(file, names[0], lon, dim, units="degrees_east")
            add(file, names[1], lat, dim, units="degrees_north")
        add(file, "mesh", np.int32(0), (), cf_role="mesh_topology", node_coordinates="east north")
        field = np.stack([np.sin(3 * lon) * lat, lon * lat])
        add(file, "ugrid", field, ("time", "node"), mesh="mesh", location="node")
        add(file, "cf", field, ("time", "node"), coordinates="north east")
        add(file, "mpas", field, ("time", "nCells"))
        add(file, "bare", field, ("time", "node"))
        add(file, "levels_last", field.T, ("nCells", "time"))
    return path


def test_mesh_coordinates_are_found(tmp_path):
    source = mesh_file(tmp_path / "in.nc")
    decoded(source, range_error=1e-3)
    with tcompress.open(tmp_path / "in.tcz") as file:
        found = {name: variable.coords for name, variable in file.items() if variable.coords}
    assert found == {"ugrid": ("east", "north"), "cf": ("east", "north"), "mpas": ("lonCell", "latCell")}
    plan = json.loads(run("encode", source, "--range-error", 1e-3, "--coords", "east,north", "-n", "--json"))
    assert {each["name"]: each["coords"] for each in plan["variables"]}["bare"] == ["east", "north"]


def test_a_table_of_points(tmp_path):
    points = np.random.default_rng(0).uniform(size=(5000, 3))
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["field"], file["where"], file["other"] = np.sin(points.sum(1)), points, np.ones(7)
    found, _ = decoded(tmp_path / "in.h5", range_error=1e-3, coords="where")
    assert found["where"].exact == "mesh geometry"
    with tcompress.open(tmp_path / "in.tcz") as file:
        assert file["field"].coords == "where"
    with pytest.raises(InputError, match="no variable's last dimensions"):
        encode_file(tmp_path / "in.h5", tmp_path / "no.tcz", range_error=1e-3, coords=["other"])


@pytest.mark.parametrize("option", ["--abs-error", "--rms-error"])
@pytest.mark.parametrize("word", ["rain", "ra*"])
def test_a_named_bound_may_not_exceed_the_whole_range(tmp_path, option, word):
    with new_netcdf(tmp_path / "in.nc") as file:
        add(file, "rain", wave() * 1e-9, units="m/s")
        add(file, "constant", np.full(SHAPE, 0.5))
    words = "encode", tmp_path / "in.nc", "--force"
    message = run(*words, option, f"{word}=0.01", status=1)
    assert "whole range of rain" in message and "m/s" in message
    assert not (tmp_path / "in.tcz").exists()
    run(*words, option, f"{word}=0.01", "--dry-run", status=1)
    run(*words, *message.split("as in ")[1].split(",")[0].split())
    run(*words, option, f"{word}=0.01", "--range-error", 1e-3)
    run(*words, option, "constant=9")


@pytest.mark.parametrize(
    "words, idle",
    [
        ("--abs-error la*=0.1", "--abs-error la* changes nothing"),
        ("--abs-error label=0.1", "--abs-error label changes nothing"),
        ("--abs-error T*=0.1 --abs-error T=0.2", "--abs-error T* changes nothing"),
        ("--exact la*", "--exact la* changes nothing"),
        ("--fill-value c*=3", "--fill-value c* changes nothing"),
        ("--abs-error [Tl]*=0.1 --exact ra*,lat --range-error p*=none", None),
    ],
)
@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]])
def test_a_pattern_that_changes_nothing_is_noted(tmp_path, words, idle, dry_run):
    output = run("encode", netcdf(tmp_path / "in.nc"), "--range-error", 1e-3, *words.split(), *dry_run)
    assert output.count("changes nothing") == (idle is not None)
    assert idle is None or idle in output


@pytest.mark.parametrize(
    "limits",
    [
        (-1500, 1500),  # as stored values they cut through the field
        (270, 290),  # they do so in either units
        (-9000, 9000),
    ],
)
def test_no_cell_crosses_a_float_valid_range_in_either_units(tmp_path, limits):
    with new_netcdf(tmp_path / "in.nc") as file:
        packing = {"scale_factor": np.float32(0.01), "add_offset": np.float32(280)}
        add(file, "v", ((wave() - 280) * 100).astype("i2"), valid_range=np.float32(limits), **packing)
    found, back = decoded(tmp_path / "in.nc", range_error=1e-2)
    assert found["v"].max_error > 0
    stored = np.stack([arrays(tmp_path / "in.nc")["v"], arrays(back)["v"]])
    for values in (stored, stored * 0.01 + 280):
        assert np.array_equal(*((limits[0] <= values) & (values <= limits[1])))


def test_a_value_on_a_physical_limit_is_not_missing(tmp_path):
    with new_netcdf(tmp_path / "in.nc") as file:
        humidity = np.minimum((wave() - 200) * 12, 1000).astype("i2")
        add(file, "v", humidity, scale_factor=np.float32(0.1), valid_range=np.float32([0, 100]))
    encode_file(tmp_path / "in.nc", tmp_path / "in.tcz", lossless=True)
    with tcompress.open(tmp_path / "in.tcz") as file:
        assert file["v"].max() == pytest.approx(100)
