"""Files that an xarray backend reads."""

from pathlib import Path

import numpy as np
import pytest
from sample_files import run, wave

from tcompress import InputError, decode_file, decode_tree, encode_file, encode_tree, verify_file

xr = pytest.importorskip("xarray")
FIELD = wave((3, 61, 90)).astype("f4")
BOUND = {"abs_error": 0.01, "effort": "fast"}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_engine_reads_groups_and_decodes_to_netcdf():
    def write(values=FIELD, units="K"):
        data = xr.Dataset({"T": (("time", "y", "x"), values, {"units": units})})
        xr.DataTree.from_dict({"/air": data.assign_coords(time=xr.date_range("2030", periods=3))}).to_netcdf("in.own")

    write()
    summary = encode_file("in.own", "a.tcz", engine="netcdf4", **BOUND)
    assert "original format will not be restored" in summary.notes[0]
    assert verify_file("a.tcz", "in.own")
    run("decode", "a.tcz")
    with xr.open_dataset("a.nc", group="air") as back:
        assert 0 < np.abs(back["T"] - FIELD).max() <= 0.01 and back.time[0] == np.datetime64("2030")
    with pytest.raises(InputError, match="cannot be given back"):
        decode_file("a.tcz", "parts", split=True)
    write(units="C")
    assert verify_file("a.tcz", "in.own").faults
    write(FIELD + 1)
    assert not verify_file("a.tcz", "in.own")


def test_a_series_in_a_tree_is_not_restored_under_one_members_name():
    Path("tree/a").mkdir(parents=True)
    for step, values in enumerate(FIELD):
        xr.Dataset({"T": (("y", "x"), values)}).to_netcdf(f"tree/a/run_{step}.own")
    assert encode_tree("tree", "packed", policy={"engine": "netcdf4", "concat": "time", **BOUND})
    assert decode_tree("packed", "back")
    assert [path.name for path in Path("back/a").iterdir()] == ["run.joined.nc"]
    assert np.abs(xr.load_dataset("back/a/run.joined.nc")["T"] - FIELD).max() <= 0.01


@pytest.mark.parametrize(
    ("content", "keywords", "message"),
    [
        (b"GRIB\0\0\0\2", {}, "give --engine cfgrib"),
        (b"ADIOS-BP v2.10", {}, "--engine adios2_engine"),
        (b"\x0e\x03\x13\x01", {}, "h4toh5"),
        (b"text", {"engine": "none"}, "those installed are .*netcdf4"),
        (b"text", {"engine": "scipy"}, "the engine scipy cannot read"),
        (b"text", {"engine": "scipy", "shape": (1,), "dtype": "f4"}, "do not go with --engine"),
    ],
)
def test_the_error_says_what_to_do(content, keywords, message):
    Path("in.x").write_bytes(content)
    with pytest.raises(InputError, match=message):
        encode_file("in.x", "a.tcz", **BOUND, **keywords)


def message(values, **keys):
    eccodes = pytest.importorskip("eccodes")
    handle = eccodes.codes_grib_new_from_samples("regular_ll_pl_grib2")
    grid = {"Ni": 90, "Nj": 61, "iDirectionIncrementInDegrees": 4, "jDirectionIncrementInDegrees": 3}
    grid |= {"latitudeOfFirstGridPointInDegrees": 90, "latitudeOfLastGridPointInDegrees": -90}
    grid |= {"longitudeOfFirstGridPointInDegrees": 0, "longitudeOfLastGridPointInDegrees": 356, "bitsPerValue": 16}
    for key, value in (grid | keys).items():
        eccodes.codes_set(handle, key, value)
    eccodes.codes_set_values(handle, values.ravel().astype(float))
    data = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return data


@pytest.fixture
def levels():
    pytest.importorskip("cfgrib")
    return b"".join(message(each, level=level) for each, level in zip(FIELD, (850, 500, 200)))


def test_grib_keeps_fields_of_every_kind_of_level(levels):
    Path("in.grib").write_bytes(levels + message(FIELD[0] + 1, typeOfLevel="surface"))
    run("encode", "in.grib", "--engine", "cfgrib", "--abs-error", 0.01, "--effort", "fast")
    run("verify", "in.grib.tcz", "in.grib")
    run("decode", "in.grib.tcz", "-o", "back.grib", status=1)
    run("decode", "in.grib.tcz", "-o", "back.nc")
    with xr.open_datatree("back.nc") as back:
        assert np.abs(back["isobaricInhPa/t"] - FIELD).max() < 0.011
        assert np.abs(back["surface/t"] - FIELD[0] - 1).max() < 0.011
    assert sorted(path.name for path in Path().iterdir()) == ["back.nc", "in.grib", "in.grib.tcz"]


def test_grib_of_which_cfgrib_would_leave_a_part_out_is_refused(levels):
    for content, cause in ((levels[:-50], "cannot read"), (levels + message(FIELD[2], level=850), "only 3 of the 4")):
        Path("in.grib").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            encode_file("in.grib", "a.tcz", engine="cfgrib", **BOUND)


def test_adios_steps_become_a_dimension():
    adios2 = pytest.importorskip("adios2")
    pytest.importorskip("xarray_adios2")
    with adios2.Stream("in.bp", "w") as stream:
        for step, _ in enumerate(stream.steps(len(FIELD))):
            stream.write("/air/T", FIELD[step], FIELD.shape[1:], (0, 0), FIELD.shape[1:])
            stream.write("step", np.array(step))
    with pytest.raises(InputError, match="--engine adios2_engine"):
        encode_file("in.bp", "a.tcz", **BOUND)
    run("encode", "in.bp", "-o", "a.tcz", "--engine", "adios2_engine", "--abs-error", 0.01, "--effort", "fast")
    run("verify", "a.tcz", "in.bp")
    with xr.open_datatree(*decode_file("a.tcz", "back.nc")) as back:
        assert 0 < np.abs(back["air/T"] - FIELD).max() <= 0.01 and back["step"].values.tolist() == [0, 1, 2]
