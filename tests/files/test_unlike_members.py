"""Joining files that have their own time origin, packing or number of particles."""

import h5py
import netCDF4
import numpy as np
import pytest
from sample_files import add, arrays, header, wave

import tcompress
from tcompress import InputError, decode_file, encode_file, verify_file

FAST = {"effort": "fast", "workers": 1}


def month(folder, number, format="NETCDF3_CLASSIC", times=None, fill=-32767):
    """As in ERA5, each file's packing spreads its own range over all the integers."""
    values = wave((4, 30, 40), number, "f8") * (1 + number / 10)
    scale, offset = np.ptp(values) / 65000, (values.max() + values.min()) / 2
    packed = np.rint((values - offset) / scale).astype("i2")
    packed[:, :2], packed[0, 5, 5] = fill, 32767
    with netCDF4.Dataset(path := folder / f"m{number}.nc", "w", format=format) as file:
        for dim, length in {"time": None, "y": 30, "x": 40, "nv": 2}.items():
            file.createDimension(dim, length)
        times = np.arange(4, dtype="i4") if times is None else times
        units = f"{'hours' if number == 2 else 'days'} since 2000-0{number + 1}-01"
        add(file, "time", times, "time", units=units, bounds="time_bnds")
        add(file, "time_bnds", np.stack([times, times + 1], axis=1), ("time", "nv"))
        marks = {"_FillValue": np.int16(fill), "missing_value": np.int16(32767)}
        add(file, "T", packed, scale_factor=scale, add_offset=offset, units="K", **marks)
    return path


def physical(paths, name="T"):
    parts = []
    for path in paths:
        with netCDF4.Dataset(path) as file:
            parts.append(file[name][:].astype(float).filled(np.nan))
    return np.concatenate(parts)


@pytest.mark.parametrize(
    ("bounds", "limit"),
    [
        ({"abs_error": 0.05}, 0.05),
        ({"abs_error": 0.0012}, 0.0012),
        ({"range_error": 1e-3}, 0.12),
        ({"lossless": True}, 0),
    ],
    ids=str,
)
@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_each_file_gets_its_own_packing_and_origin_back(tmp_path, format, bounds, limit):
    paths = [month(tmp_path, 0, format), month(tmp_path, 1, format, fill=0), month(tmp_path, 2, format)]
    packed = tmp_path / "run.tcz"
    encode_file(paths[:2], packed, concat="time", **bounds, **FAST)
    summary = encode_file(paths[2], packed, append=True, **FAST)
    assert verify_file(packed, paths)
    assert verify_file(packed, paths[1])
    back, (joined,) = decode_file(packed, tmp_path / "apart", split=True), decode_file(packed, tmp_path / "all.nc")
    for decoded in (back, [joined]):
        np.testing.assert_allclose(physical(decoded), physical(paths), rtol=1e-15, atol=limit)
    assert np.nanmax(np.abs(physical(back) - physical(paths))) <= summary.variables[-1].max_error <= limit
    days = np.concatenate([np.arange(4), 31 + np.arange(4), 60 + np.arange(4) / 24])
    np.testing.assert_allclose([physical([joined], "time"), physical([joined], "time_bnds")[:, 0]], [days, days])
    for path, restored in zip(paths, back):
        before, after = arrays(path), arrays(restored)
        assert header(restored) == header(path)
        assert all(np.array_equal(before[name], after[name]) for name in ("time", "time_bnds"))
        assert np.array_equal(before["T"][:, :2], after["T"][:, :2])
        assert after["T"][0, 5, 5] == 32767


def test_exact_variables_take_on_common_units_when_a_file_with_others_is_appended(tmp_path):
    times, packed = np.arange(4) / 10, tmp_path / "run.tcz"  # adding 31 to these loses bits
    paths = [month(tmp_path, number, times=times) for number in range(3)]
    for path in paths:
        encode_file(path, packed, concat="time", lossless=True, append=True, **FAST)
    assert verify_file(packed, paths)
    back = decode_file(packed, tmp_path / "apart", split=True)
    assert [path.read_bytes() for path in back] == [path.read_bytes() for path in paths]
    encode_file(packed, tmp_path / "small.tcz", abs_error=0.01, **FAST)
    encode_file(tmp_path / "small.tcz", tmp_path / "smaller.tcz", abs_error=0.1, **FAST)
    assert verify_file(tmp_path / "small.tcz", paths)
    assert verify_file(tmp_path / "smaller.tcz", paths)


def test_a_lossy_variable_of_one_packing_takes_another(tmp_path):
    paths, packed = [month(tmp_path, number) for number in range(3)], tmp_path / "run.tcz"
    encode_file(paths[0], packed, concat="time", abs_error=0.1, **FAST)
    before = physical(decode_file(packed, tmp_path / "before", split=True))
    for path in paths[1:]:
        summary = encode_file(path, packed, append=True, **FAST)
    assert 0.09 < summary.variables[-1].max_error <= 0.1
    assert verify_file(packed, paths)
    np.testing.assert_array_equal(physical(decode_file(packed, tmp_path / "after", split=True)[:1]), before)
    encode_file(packed, tmp_path / "small.tcz", abs_error=0.5, **FAST)
    assert verify_file(tmp_path / "small.tcz", paths)


def test_particles_of_one_count_take_another(tmp_path):
    paths, packed = [tmp_path / f"{step}.npy" for step in range(4)], tmp_path / "run.tcz"
    for path, count in zip(paths, (5000, 5000, 5100, 70)):
        np.save(path, np.random.default_rng(count).random((count, 3)))
        summary = encode_file(path, packed, concat="time", range_error=1e-3, append=True, **FAST)
    assert (summary.variables[0].shape, summary.variables[0].exact) == ((15170, 3), "")
    assert verify_file(packed, paths)
    assert not tcompress.recover(packed, tmp_path / "recovered.tcz")
    assert verify_file(tmp_path / "recovered.tcz", paths)


@pytest.mark.parametrize("storage", [{}, {"chunks": (512,), "maxshape": (None,), "compression": 1}], ids=len)
def test_the_number_of_particles_may_change(tmp_path, storage):
    noise = np.random.default_rng(0)
    counts, packed = [0, 5000, 400, 6100, 30], tmp_path / "run.tcz"
    paths = [tmp_path / f"snap_{step}.h5" for step in range(5)]
    for step, (path, count) in enumerate(zip(paths, counts)):
        table = np.zeros(count, [("id", "i8"), ("energy", "f4")])
        table["id"], table["energy"] = np.arange(count), wave((count,), step)
        with h5py.File(path, "w") as file:
            file["velocity"], file["mesh"], file["t"] = noise.random((count, 3)), wave((70, 80), step), step / 2
            file.create_dataset("table", data=table, **storage)
    assert "length of" in encode_file(paths[:3], packed, concat="time", abs_error=0.01, **FAST).notes[-1]
    summary = encode_file(paths[3:], packed, append=True, **FAST)
    assert {each.name for each in summary.variables if not each.exact} == {"velocity", "mesh", "table/energy"}
    assert verify_file(packed, paths)
    with tcompress.open(packed) as file:
        assert (file["velocity"].shape, file["mesh"].shape) == ((sum(counts), 3), (5, 70, 80))
        assert file["table/id"].attrs["tcompress_lengths"].tolist() == counts
    decode_file(packed, tmp_path / "all.nc")
    for path, back in zip(paths, decode_file(packed, tmp_path / "apart", split=True), strict=True):
        with h5py.File(path) as before, h5py.File(back) as after:
            assert np.array_equal(before["table"]["id"], after["table"]["id"])
            np.testing.assert_allclose(after["table"]["energy"], before["table"]["energy"], rtol=0, atol=0.01)
            np.testing.assert_allclose(after["velocity"], before["velocity"], rtol=0, atol=0.01)


def test_a_table_that_was_short_stays_exact_when_it_grows(tmp_path):
    paths, packed = [tmp_path / "0.h5", tmp_path / "1.h5"], tmp_path / "run.tcz"
    for path, count in zip(paths, (10, 5000)):
        with h5py.File(path, "w") as file:
            file["table"], file["mesh"] = np.rec.fromarrays([np.arange(count), wave((count,))]), wave((70, 80))
        encode_file(path, packed, concat="time", abs_error=0.01, append=True, verify=True, **FAST)
    with h5py.File(decode_file(packed, tmp_path / "b.h5", member="1.h5")[0]) as after, h5py.File(paths[1]) as before:
        assert after["table"][:].tobytes() == before["table"][:].tobytes()


@pytest.mark.parametrize("is_grid", [False, True])
def test_records_of_changing_length_join_unless_they_are_a_grid(tmp_path, is_grid):
    paths, packed = [tmp_path / "0.nc", tmp_path / "1.nc"], tmp_path / "run.tcz"
    for step, path in enumerate(paths):
        with netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC") as file:
            file.createDimension("time", None), file.createDimension("n", 50 + step)
            add(file, "time", np.array([step], "f8"), "time")
            add(file, "n" if is_grid else "age", np.arange(50.0 + step), "n")
            add(file, "u", wave((1, 50 + step)), ("time", "n"))
    if is_grid:
        with pytest.raises(InputError, match=r"1.nc does not match .* the shape of n"):
            encode_file(paths, packed, concat="time", lossless=True)
        return
    encode_file(paths, packed, concat="time", lossless=True, **FAST)
    assert arrays(decode_file(packed, tmp_path / "all.nc")[0])["u"].shape == (1, 101)
    assert decode_file(packed, tmp_path / "one.nc", member="1.nc")[0].read_bytes() == paths[1].read_bytes()


def test_members_that_were_packed_alike_verify_once_another_is_not(tmp_path):
    """They were encoded as one, so the decoded values of each may lie beyond its own extremes."""
    paths, packed = [tmp_path / f"{number}.nc" for number in range(3)], tmp_path / "run.tcz"
    for path, top, scale in zip(paths, (9000, 1000, 1000), (0.01, 0.01, 0.02)):
        with netCDF4.Dataset(path, "w") as file:
            for dim, length in {"time": None, "y": 70, "x": 80}.items():
                file.createDimension(dim, length)
            add(file, "T", np.random.default_rng(0).integers(-top, top, (1, 70, 80), "i2"), scale_factor=scale)
    encode_file(paths[:2], packed, concat="time", abs_error=0.7, effort="fast")
    encode_file(paths[2], packed, append=True, effort="fast")
    assert verify_file(packed, paths)
