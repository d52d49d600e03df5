"""Encoding an archive again within looser bounds."""

import h5py
import netCDF4
import numpy as np
import pytest
from sample_files import add, arrays, header, netcdf, run, wave

import tcompress
from tcompress import InputError, decode_file, encode_file, verify_file
from tcompress.container.read.file import StoredFile

FAST = {"effort": "fast", "workers": 1}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("loosen") / "a.nc"
    with netCDF4.Dataset(path, "w") as file:
        for dim, length in {"time": 6, "lev": 4, "y": 30, "x": 40}.items():
            file.createDimension(dim, length)
        values = wave((6, 4, 30, 40)) + np.random.default_rng(0).normal(0, 0.3, (6, 4, 30, 40)).astype("f4")
        values[:, :, :3], values[0, 0, 9, :2], values[:, :, 3] = -999, 1e30, 271.25
        add(file, "T", values, ("time", "lev", "y", "x"), _FillValue=np.float32(-999))
    return path


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"abs_error": 0.01}, {"abs_error": 0.2}),
        ({"abs_error": 0.01, "chunks": {"time": 2}}, {"range_error": 1e-2}),
        ({"range_error": 1e-4}, {"range_error": 1e-2, "range_per": "lev"}),
        ({"range_error": 1e-3, "range_per": "lev"}, {"range_error": 1e-2, "range_per": "lev"}),
        ({"pointwise_rel_error": 1e-4}, {"pointwise_rel_error": 1e-3}),
        ({"abs_error": 0.01}, {"pointwise_rel_error": 1e-3}),
        ({"rms_error": 0.02, "chunks": {"time": 2}}, {"rms_error": 0.1}),
        ({"psnr": 70}, {"psnr": 50}),
        ({"abs_error": 0.01}, {"l2_error": 5e-4}),
        ({"lossless": True}, {"abs_error": 0.2}),
    ],
    ids=str,
)
def test_the_new_bound_holds_against_the_first_original(tmp_path, original, first, second):
    large = encode_file(original, tmp_path / "a.tcz", **first, **FAST)
    small = encode_file(tmp_path / "a.tcz", tmp_path / "b.tcz", **second, **FAST)
    result = verify_file(tmp_path / "b.tcz", original)
    (check,), (stored,) = result.variables, small.variables
    assert result, result
    assert check.bounds == second
    assert small.stored_bytes < 0.8 * large.stored_bytes
    assert stored.max_error >= check.max_error
    assert stored.rms_error >= check.rms_error * (1 - 1e-6)
    assert abs(check.mean_error) < 0.01 * check.max_error
    with tcompress.open(tmp_path / "b.tcz") as file:
        before = arrays(original)["T"]
        kept = np.isin(before, np.float32([-999, 1e30, 271.25]))
        assert np.array_equal(file["T"][...][kept], before[kept])


def test_a_series_is_loosened_twice_and_still_grows_and_splits(tmp_path):
    paths = [netcdf(tmp_path / f"s{i}.nc", "NETCDF3_CLASSIC", i, 4, 4 * i) for i in range(3)]
    a, b, c = (tmp_path / f"{name}.tcz" for name in "abc")
    encode_file(paths[:2], a, concat="time", range_error=1e-4, lossless=["packed"], **FAST)
    run("encode", a, "--range-error", "1e-3", "-o", b)
    run("encode", b, "--abs-error", "T=0.5", "-o", c)
    summary = encode_file(paths[2], c, append=True, **FAST)
    bounds = {each.name: each.bounds for each in summary.variables if not each.exact}
    assert bounds == {"T": {"abs_error": 0.5}, "rain": {"range_error": 1e-3}}
    assert verify_file(c, paths)
    for path, back in zip(paths, decode_file(c, tmp_path / "apart", split=True), strict=True):
        assert header(back) == header(path)
        assert np.array_equal(arrays(back)["rain"] == 0, arrays(path)["rain"] == 0)


def test_a_bound_that_leaves_nothing_keeps_the_chunks_or_is_refused(tmp_path, original):
    a, b = tmp_path / "a.tcz", tmp_path / "b.tcz"
    encode_file(original, a, abs_error=0.1, **FAST)
    assert "values are as before" in run("encode", a, "--abs-error", "0.11", "-o", b)
    with tcompress.open(a) as before, tcompress.open(b) as after:
        assert np.array_equal(before["T"][...], after["T"][...])
    assert verify_file(b, original)
    for words, message in [
        (["--abs-error", "0.05"], "under abs_error=0.1 its errors reach 0.1"),
        (["--psnr", "90"], "the tightest that can be promised"),
        (["--lossless"], "cannot be exact again"),
        (["--abs-error", "50"], "more than a tenth of the range"),
        (["--abs-error", "1", "--rm"], "measure against the original"),
        (["--ratio", "20"], "rather than by --ratio"),
    ]:
        assert message in run("encode", a, *words, "-o", tmp_path / "c.tcz", status=1)
    assert "name the new file with -o" in run("encode", a, "--abs-error", "1", status=1)
    assert sorted(tmp_path.iterdir()) == [a, b]


def test_an_absolute_error_around_zero_allows_no_pointwise_bound(tmp_path):
    np.save(tmp_path / "a.npy", wave() - 280)
    encode_file(tmp_path / "a.npy", tmp_path / "a.tcz", abs_error=1e-3, **FAST)
    with pytest.raises(InputError, match="cannot be held to a bound of that kind"):
        encode_file(tmp_path / "a.tcz", tmp_path / "b.tcz", pointwise_rel_error=0.1)
    encode_file(tmp_path / "a.tcz", tmp_path / "b.tcz", pointwise_rel_error=0.1, floor=0.1, **FAST)
    assert verify_file(tmp_path / "b.tcz", tmp_path / "a.npy")


def test_errors_from_before_the_archive_count_too(tmp_path, original):
    encode_file(original, tmp_path / "a.tcz", abs_error=0.1, **FAST)
    decode_file(tmp_path / "a.tcz", tmp_path / "back.nc")
    encode_file(tmp_path / "back.nc", tmp_path / "b.tcz", abs_error=0.01, **FAST)
    with pytest.raises(InputError, match="cannot hold for T"):
        encode_file(tmp_path / "b.tcz", tmp_path / "c.tcz", abs_error=0.05)
    encode_file(tmp_path / "b.tcz", tmp_path / "c.tcz", abs_error=0.4, **FAST)
    assert verify_file(tmp_path / "c.tcz", original).variables[0].breaches == []


def test_order_is_kept(tmp_path):
    np.save(tmp_path / "a.npy", np.cumsum(np.maximum(wave() - 280, 0), axis=0) + wave()[0])
    encode_file(tmp_path / "a.npy", tmp_path / "a.tcz", range_error=1e-3, chunks=(4, 30, 40), **FAST)
    encode_file(tmp_path / "a.tcz", tmp_path / "b.tcz", range_error=2e-2, **FAST)
    with tcompress.open(tmp_path / "b.tcz") as file:
        assert np.diff(file["data"][...], axis=0).min() >= 0
    assert verify_file(tmp_path / "b.tcz", tmp_path / "a.npy")


@pytest.mark.parametrize("bound", [0.3, {"step2/u": 0.3}], ids=str)
def test_variables_that_share_a_chunk(tmp_path, bound):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for step, values in enumerate(wave((12, 70, 80))):
            file[f"step{step}/u"] = values
    large = encode_file(tmp_path / "a.h5", tmp_path / "a.tcz", abs_error=0.005, effort="default")
    with StoredFile(tmp_path / "a.tcz") as file:
        assert file["step2/u"].entries()[0].shared
    small = encode_file(tmp_path / "a.tcz", tmp_path / "b.tcz", abs_error=bound, effort="default")
    assert verify_file(tmp_path / "b.tcz", tmp_path / "a.h5")
    assert isinstance(bound, dict) or small.stored_bytes < large.stored_bytes / 2


@pytest.mark.parametrize(("keyword", "shape"), [("abs_error", (70, 80)), ("pointwise_rel_error", (20, 20))])
def test_variables_with_unequal_errors_go_on_sharing(tmp_path, keyword, shape):
    y, x = np.ogrid[0 : 1 : shape[0] * 1j, 0 : 1 : shape[1] * 1j]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for step in range(12):
            file[f"step{step}/u"] = 2 + np.sin(7 * x + step / 20) * np.cos(9 * y) + np.sin(31 * x * y) / 3
    large = encode_file(tmp_path / "a.h5", tmp_path / "a.tcz", effort="default", **{keyword: 1e-3})
    small = encode_file(tmp_path / "a.tcz", tmp_path / "b.tcz", effort="default", **{keyword: 2e-2})
    with StoredFile(tmp_path / "b.tcz") as file:
        assert file["step2/u"].entries()[0].shared
    assert small.stored_bytes < large.stored_bytes
    assert verify_file(tmp_path / "b.tcz", tmp_path / "a.h5")


def test_a_stream_is_loosened_too(tmp_path):
    values = wave()
    with tcompress.create(tmp_path / "a.tcz") as writer:
        stream = writer.stream("u", values.shape[1:], values.dtype, abs_error=0.01)
        for step in values:
            stream.append(step)
    encode_file(tmp_path / "a.tcz", tmp_path / "b.tcz", abs_error=0.2, **FAST)
    with tcompress.open(tmp_path / "b.tcz") as file:
        assert 0.01 < np.abs(file["u"][...] - values).max() <= 0.2
    with tcompress.create(tmp_path / "b.tcz", append=True) as writer, pytest.raises(InputError, match="not a stream"):
        writer.stream("u", values.shape[1:], values.dtype, abs_error=0.2)


def test_equal_streams_that_are_kept_can_still_be_cut_apart(tmp_path):
    values = wave()
    with tcompress.create(tmp_path / "a.tcz") as writer:
        writer.write("w", values, abs_error=0.01)
        for stream in [writer.stream(name, values.shape[1:], values.dtype, lossless=True) for name in "uv"]:
            for step in values:
                stream.append(step)
    encode_file(tmp_path / "a.tcz", tmp_path / "b.tcz", abs_error={"w": 0.2}, **FAST)
    with tcompress.create(tmp_path / "b.tcz", append=True) as writer:
        writer.stream("u", values.shape[1:], values.dtype, lossless=True).truncate(0)
    (tmp_path / "cut.tcz").write_bytes((tmp_path / "b.tcz").read_bytes()[:-1])
    tcompress.recover(tmp_path / "cut.tcz", tmp_path / "c.tcz")
    with tcompress.open(tmp_path / "c.tcz") as file:
        assert np.array_equal(file["v"][...], values)


def test_an_exact_field_on_a_mesh_keeps_its_points(tmp_path):
    lon, lat = np.random.default_rng(0).random((2, 5000)) * 50
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("node", lon.size)
        add(file, "lon", lon, "node", units="degrees_east")
        add(file, "lat", lat, "node", units="degrees_north")
        add(file, "u", np.sin(lon / 9) * np.cos(lat / 7), "node", coordinates="lon lat")
    encode_file(tmp_path / "a.nc", tmp_path / "a.tcz", lossless=True, **FAST)
    encode_file(tmp_path / "a.tcz", tmp_path / "b.tcz", range_error=1e-3, effort="default")
    assert verify_file(tmp_path / "b.tcz", tmp_path / "a.nc")
    with tcompress.open(tmp_path / "b.tcz") as file:
        assert file["u"].coords == ("lon", "lat")


def test_an_exact_archive_that_has_grown_verifies_once_it_is_loosened(tmp_path):
    paths = [tmp_path / f"{step}.nc" for step in range(2)]
    for path, scale in zip(paths, (1e-3, 1)):
        with netCDF4.Dataset(path, "w") as file:
            for dim, length in {"time": None, "lev": 4, "y": 30, "x": 40}.items():
                file.createDimension(dim, length)
            add(file, "q", scale * (wave((1, 4, 30, 40)) - 280), ("time", "lev", "y", "x"))
        encode_file(path, tmp_path / "a.tcz", concat="time", append=True, lossless=True, **FAST)
    encode_file(tmp_path / "a.tcz", tmp_path / "b.tcz", range_error={"q": 1e-2}, **FAST)
    assert verify_file(tmp_path / "b.tcz", paths)
