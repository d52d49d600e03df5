"""A decoded file says that it is lossy, and errors add up when it is encoded again."""

import json
import shutil
import subprocess

import h5py
import netCDF4
import numpy as np
import pytest
from sample_files import add, arrays, assert_close, netcdf, run, wave

import tcompress
from tcompress import decode_file, encode_file, verify_file
from tcompress.plugins import hdf5
from tcompress.sources.formats.classic import marks as marks_classic

FORMATS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4_CLASSIC", "NETCDF4"]
LOSSY = {"T", "packed", "rain"}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def marks(path):
    with netCDF4.Dataset(path) as file:
        return {name: json.loads(each.tcompress) for name, each in file.variables.items() if "tcompress" in dir(each)}


def attrs(path, name):
    with netCDF4.Dataset(path) as file:
        return {key: np.asarray(value).tolist() for key, value in file[name].__dict__.items()}


def error(path, other, name="T"):
    return np.abs(arrays(path)[name].astype(float) - arrays(other)[name]).max()


def row(summary, name="T"):
    return next(each for each in summary.variables if each.name == name)


@pytest.mark.parametrize("format", FORMATS)
def test_a_restored_file_marks_its_lossy_variables_and_changes_nothing_else(format):
    netcdf("in.nc", format)
    summary = encode_file("in.nc", "a.tcz", range_error=1e-3)
    decode_file("a.tcz", "back.nc")
    found = marks("back.nc")
    assert found.keys() == LOSSY
    assert found["T"]["bound"] == {"range_error": 1e-3}
    assert found["T"]["max_error"] == row(summary).max_error == pytest.approx(error("in.nc", "back.nc"))
    assert found["T"]["mean_error"] == row(summary).mean_error
    assert_close("in.nc", "back.nc", LOSSY, 1e-3)
    with netCDF4.Dataset("back.nc", "a") as file:
        assert (file.data_model, file.title) == (format, "a test")
        file["time"][6] = 6
    for name in ("T", "lat", "scalar"):
        assert [item for item in attrs("back.nc", name).items() if item[0] != "tcompress"] == [
            *attrs("in.nc", name).items()
        ]


def test_a_classic_file_whose_offsets_outgrow_their_width_gets_wider_ones(monkeypatch):
    monkeypatch.setattr(marks_classic, "_LARGEST_SHORT_OFFSET", 1000)
    encode_file(netcdf("in.nc", "NETCDF3_CLASSIC"), "a.tcz", range_error=1e-3)
    decode_file("a.tcz", "back.nc")
    assert_close("in.nc", "back.nc", LOSSY, 1e-3)
    with netCDF4.Dataset("back.nc") as file:
        assert file.data_model == "NETCDF3_64BIT_OFFSET"


@pytest.mark.parametrize("words", ["--var T", "--slice time=1", "--coarsen 2", "--format hdf5"])
def test_parts_and_conversions_are_marked(words):
    encode_file(netcdf("in.nc", "NETCDF3_CLASSIC"), "a.tcz", abs_error={"T": 0.01})
    run("decode", "a.tcz", *words.split(), "-o", "part")
    with h5py.File("part") as file:
        assert [name for name in file if "tcompress" in file[name].attrs] == ["T"]
        assert 0 < json.loads(file["T"].attrs["tcompress"])["max_error"] <= 0.01


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_joined_files_carry_the_largest_earlier_error(format):
    encode_file(netcdf("raw.nc", format, start=6), "raw.tcz", abs_error={"T": 0.5})
    paths = [netcdf("1.nc", format), *decode_file("raw.tcz", "2.nc")]
    encode_file(paths, "a.tcz", concat="time", abs_error={"T": 0.01})
    earlier = marks("2.nc")["T"]["max_error"]
    for path in [*decode_file("a.tcz", "apart", split=True), *decode_file("a.tcz", "joined.nc")]:
        assert earlier < marks(path)["T"]["max_error"] <= earlier + 0.01


def test_a_matlab_file_keeps_its_header_and_its_tail(tmp_path):
    with h5py.File("in.mat", "w", userblock_size=512) as file:
        file.create_dataset("u", data=wave(), compression=3).attrs["MATLAB_class"] = np.bytes_("single")
    head = b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM"
    (tmp_path / "in.mat").write_bytes(head + (tmp_path / "in.mat").read_bytes()[128:] + b"a tail")
    encode_file("in.mat", "a.tcz", abs_error=0.01)
    back = decode_file("a.tcz", "back.mat")[0].read_bytes()
    assert (back[:128], back[512:516], back[520], back[-6:]) == (head, b"\x89HDF", 0, b"a tail")
    with h5py.File("back.mat") as file:
        assert sorted(file["u"].attrs) == ["MATLAB_class", "tcompress"]


@pytest.mark.parametrize(
    ("format", "packed", "words"),
    [
        ("NETCDF3_CLASSIC", "a.tcz", ""),
        ("NETCDF4", "a.tcz", ""),
        ("NETCDF4", "a.tcz", "--var *"),
        ("NETCDF4", "a.nc", ""),
    ],
)
def test_only_claims_of_precision_that_the_error_breaks_are_dropped(format, packed, words):
    broken = {"quantization": "info", "quantization_nsb": 20, "number_of_significant_digits": 6}
    broken |= {"least_significant_digit": 3, "QuantizeBitGroomNumberOfSignificantDigits": 6}
    true = {"quantization": "info", "quantization_nsd": 2, "least_significant_digit": 1}
    with netCDF4.Dataset("in.nc", "w", format=format) as file:
        for name, length in zip(("time", "y", "x"), wave().shape):
            file.createDimension(name, length)
        options = {"significant_digits": 20, "quantize_mode": "BitRound"} if format == "NETCDF4" else {}
        add(file, "broken", wave(), options=options, units="K", **broken)
        add(file, "true", wave(), **true)
        add(file, "exact", wave(), **broken)
    encode_file("in.nc", packed, abs_error={"broken": 0.01, "true": 0.01})
    assert verify_file(packed, "in.nc")
    run("decode", packed, *words.split(), "-o", "back.nc")
    assert attrs("back.nc", "broken").keys() == {"units", "tcompress"}
    assert attrs("back.nc", "true").keys() == {*true, "tcompress"}
    assert attrs("back.nc", "exact") == broken


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_a_filtered_file_makes_only_true_claims_and_may_lose_no_other(format):
    with netCDF4.Dataset("in.nc", "w", format=format) as file:
        for name, length in zip(("time", "y", "x"), wave().shape):
            file.createDimension(name, length)
        options = {"significant_digits": 20, "quantize_mode": "BitRound"} if format == "NETCDF4" else {}
        add(file, "broken", wave(), options=options, quantization="info", quantization_nsb=20)
        add(file, "true", wave(), least_significant_digit=1, number_of_significant_digits=7)
    encode_file("in.nc", "a.nc", abs_error=0.01)
    assert attrs("a.nc", "broken").keys() == {"tcompress"}
    assert attrs("a.nc", "true").keys() == {"least_significant_digit", "tcompress"}
    assert verify_file("a.nc", "in.nc") and verify_file("a.nc")
    with h5py.File("a.nc", "r+") as file:
        del file["true"].attrs["least_significant_digit"]
    assert "true differs" in str(verify_file("a.nc", "in.nc").faults)


@pytest.mark.parametrize("first", ["decoded", "filtered"])
@pytest.mark.parametrize("second", ["b.tcz", "b.nc"])
def test_errors_add_up(first, second):
    earlier = row(encode_file(netcdf("in.nc"), "filtered.nc", abs_error={"T": 0.1})).max_error
    decode_file("filtered.nc", "decoded.nc")
    table = run("encode", f"{first}.nc", "--abs-error", "T=0.03", "-o", second)
    assert verify_file(second, f"{first}.nc")
    decode_file(second, "back.nc")
    total = earlier + error("decoded.nc", "back.nc")
    (listed,) = (each for each in json.loads(run("info", second, "--json"))["variables"] if each["name"] == "T")
    assert listed["max_error"] == marks("back.nc")["T"]["max_error"] == pytest.approx(total)
    assert listed["earlier_error"] == earlier
    assert f" {total:.3g} " in table and "lossy already" in table and "bias" in table
    assert error("in.nc", "back.nc") <= total
    with h5py.File("back.nc") as file:
        assert hdf5.sealed.describe(file["T"]) is None


def test_a_lossless_copy_of_a_decoded_file_is_exact_and_still_shows_the_error(tmp_path):
    earlier = row(encode_file(netcdf("in.nc", "NETCDF3_CLASSIC"), "a.tcz", range_error=1e-3)).max_error
    decode_file("a.tcz", "once.nc")
    assert row(encode_file("once.nc", "b.tcz", lossless=True)).max_error == earlier
    assert decode_file("b.tcz", "twice.nc")[0].read_bytes() == (tmp_path / "once.nc").read_bytes()


def test_the_fixed_grid_filter_counts_with_its_bound():
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("T", data=wave(), **hdf5.Filter(abs_error=0.1))
        again = hdf5.write(file, "again", file["T"], abs_error=0.01)
        assert 0.1 < json.loads(again.attrs["tcompress"])["max_error"] <= 0.11
    assert 0.1 < row(encode_file("in.h5", "a.tcz", abs_error=0.01)).max_error <= 0.11
    with tcompress.open("a.tcz") as stored, h5py.File("third.h5", "w") as file:
        third = hdf5.write(file, "T", stored["T"], abs_error=0.05)
        assert 0.11 < json.loads(third.attrs["tcompress"])["max_error"] <= 0.16


def test_an_error_in_other_units_is_not_added():
    encode_file(netcdf("in.nc"), "a.tcz", abs_error={"T": 0.1})
    with netCDF4.Dataset(*decode_file("a.tcz", "mK.nc"), "a") as file:
        file["T"].units = "mK"
    assert "by an unknown error" in run("encode", "mK.nc", "--abs-error", "T=0.01", "-o", "b.tcz")
    assert marks(*decode_file("b.tcz", "back.nc"))["T"]["max_error"] is None


@pytest.mark.parametrize("mark", [None, "{", "[1]", 7, '{"bound": {"new": 1}, "sentinels": "x", "deflate": {}}'])
def test_a_mark_that_is_lost_or_does_not_parse_blocks_nothing(mark):
    encode_file(netcdf("in.nc"), "a.nc", abs_error={"T": 0.1})
    for path in ("in.nc", "a.nc"):
        with h5py.File(path, "r+") as file:
            file["T"].attrs.pop("tcompress", None)
            file["T"].attrs.update({} if mark is None else {"tcompress": mark})
    assert "unknown" in run("info", "a.nc")
    assert marks(*decode_file("a.nc", "back.nc"))["T"]["max_error"] is None
    assert np.isnan(row(encode_file("a.nc", "b.tcz", range_error=1e-3)).max_error)
    assert 0 < row(encode_file("in.nc", "c.tcz", abs_error={"T": 0.1})).max_error <= 0.1


@pytest.mark.skipif(not shutil.which("cdo"), reason="cdo is not installed")
def test_a_mark_that_cdo_copied_onto_a_mean_blocks_nothing():
    encode_file(netcdf("in.nc"), "a.tcz", range_error=1e-3)
    decode_file("a.tcz", "back.nc")
    subprocess.run(["cdo", "-s", "runmean,2", "-selname,T", "back.nc", "mean.nc"], check=True, capture_output=True)
    assert marks("mean.nc")
    assert row(encode_file("mean.nc", "b.tcz", range_error=1e-3)).earlier_error
    assert error("mean.nc", *decode_file("mean.nc", "plain.nc")) == 0


def test_an_array_that_was_packed_by_its_attributes_is_marked_in_physical_units():
    packed, packing = ((wave() - 280) * 500).astype("i2"), {"scale_factor": 0.002}
    with tcompress.create("a.tcz") as file:
        file.write("T", packed, range_error=1e-2, attrs=packing)
    (back,) = decode_file("a.tcz", "back.nc")
    assert marks(back)["T"]["max_error"] == pytest.approx(0.002 * np.abs(arrays(back)["T"] - packed).max())
