"""The commands, as users type them."""

import json
import os
import signal
import subprocess
import sys
import time

import h5py
import netCDF4
import numpy as np
import pytest
from sample_files import arrays, netcdf, rich_netcdf4, run, wave

import tcompress

PROGRAM = [sys.executable, "-m", "tcompress"]


@pytest.fixture
def packed(tmp_path, monkeypatch):
    """Work in a folder that holds run.nc and run.tcz."""
    monkeypatch.chdir(tmp_path)
    run("encode", netcdf(tmp_path / "run.nc"), "--range-error", 1e-3)
    return tmp_path / "run.tcz"


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def test_demo(tmp_path):
    output = run("demo", "-o", tmp_path)
    assert "2 variables within bounds" in output
    before, after = arrays(tmp_path / "flow.nc")["u"], arrays(tmp_path / "slice.nc")["u"]
    assert np.abs(before[:10, 5] - after).max() <= 1e-3 * np.ptp(before)
    assert np.abs(before[-1] - before[0]).max() > 0.1 * np.ptp(before)


def test_a_part_comes_with_its_coordinates(packed):
    run("decode", packed, "--var", "T", "--slice", "time=1:6:2, y=-1", "--slice", "x=::-1", "-o", "part.NC")
    with tcompress.open(packed) as whole, netCDF4.Dataset("part.NC") as part:
        assert list(part.variables) == ["time", "lat", "T"]
        assert (part["T"].dimensions, part["T"]._FillValue, part.title) == (("time", "x"), -999, "a test")
        assert np.array_equal(part["T"][:], whole["T"][1:6:2, -1, ::-1])
        assert np.array_equal(part["lat"][:], whole["lat"][-1, ::-1])
        assert part["time"][:].tolist() == [1, 3, 5]


@pytest.mark.parametrize(
    ("name", "companions"),
    [
        ("g/h/gridded", {"g/level", "grid/x", "crs", "error"}),
        ("on_mesh", {"mesh", "east", "faces"}),
        ("ragged", {"counts"}),
    ],
)
def test_a_part_comes_with_all_that_the_conventions_tie_to_it(tmp_path, name, companions):
    described = {
        "g/h/gridded": (("level", "x"), {"grid_mapping": "crs: x", "ancillary_variables": "error"}),
        "g/level": (("level",), {}),
        "grid/x": (("x",), {}),
        "crs": ((), {}),
        "error": (("x",), {}),
        "on_mesh": (("node",), {"mesh": "mesh", "cell_measures": "error: absent"}),
        "mesh": ((), {"node_coordinates": "east", "face_node_connectivity": "faces"}),
        "east": (("node",), {}),
        "faces": (("face",), {}),
        "ragged": (("sample",), {}),
        "counts": (("station",), {"sample_dimension": "sample"}),
    }
    with tcompress.create(tmp_path / "all.tcz") as file:
        for each, (dims, attrs) in described.items():
            file.write(each, np.ones((3,) * len(dims)), lossless=True, dims=dims, attrs=attrs)
    run("decode", tmp_path / "all.tcz", "--var", name, "-o", tmp_path / "part.h5")
    assert arrays(tmp_path / "part.h5").keys() == {name} | companions


def test_attributes_that_netcdf_cannot_take_as_they_are(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["counts"], file["two"] = np.int16([0, 1]), np.float32([1, 2, 3])
        file["counts"].attrs.update({"_FillValue": np.nan, "m/s": 1, "_ARRAY_DIMENSIONS": "n"})
        file["two"].attrs["_FillValue"] = [1.0, 2.0]
    run("encode", tmp_path / "in.h5", "--lossless")
    run("decode", tmp_path / "in.tcz", "-o", tmp_path / "new.nc")
    with netCDF4.Dataset(tmp_path / "new.nc") as file:
        assert (file["counts"][:].tolist(), file["two"][:].tolist()) == ([0, 1], [None, None, 3])
        assert set(file["counts"].ncattrs()) == {"m_s_", "_ARRAY_DIMENSIONS_"}


def test_a_file_written_array_by_array_decodes_to_every_format(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tcompress.create("own.tcz") as file:
        file.attrs.update({"title": "own", "settings": {"dt": 0.5}, "done": True})
        stream = file.stream("T", shape=(30, 40), dtype="f4", abs_error=0.01, dims=("time", "y", "x"), fill_value=-1)
        for step in wave():
            stream.append(step)
        file.write("y", np.arange(30, dtype="f2"), lossless=True, dims=("y",), attrs={"units": "m"})
        file.write("a/b/z", wave()[0] * 1j, abs_error=0.1)
        file.write("flags", np.array([True, False]), lossless=True, dims=("y",))
        file.write("names", np.array(["é", "bc"]), lossless=True)
        file.write("day", np.datetime64("1970-01-03"), lossless=True)
    for words in ("", "-o own.h5", "--var T --format npy -o T", "--var T -o T.raw"):
        run("decode", "own.tcz", *words.split())
    with (
        tcompress.open("own.tcz") as own,
        netCDF4.Dataset("own.nc", auto_complex=True) as nc,
        h5py.File("own.h5") as h5,
    ):
        for name in ("T", "y", "a/b/z", "flags"):
            assert np.array_equal(nc[name][:], own[name][:]), name
            assert np.array_equal(h5[name][:], own[name][:]), name
        assert nc["names"][0] == h5["names"].asstr()[0] == "é"
        assert (nc["day"][...], nc["day"].units) == (2, "days since 1970-01-01")
        assert (nc.dimensions["time"].isunlimited(), nc["T"]._FillValue, nc["y"].units) == (True, -1, "m")
        assert json.loads(nc.settings) == json.loads(h5.attrs["settings"]) == {"dt": 0.5}
        assert h5["T"].dims[1][0].name == "/y"
        assert np.load("T").tobytes() == (tmp_path / "T.raw").read_bytes() == own["T"][:].tobytes()


def test_nothing_is_dropped_unasked(tmp_path):
    run("encode", rich_netcdf4(tmp_path / "in.nc"), "--range-error", 1e-3)
    words = "decode", tmp_path / "in.tcz", "--slice", "time=0:2", "-o", tmp_path / "part.nc"
    assert "cannot hold pairs" in run(*words, status=1)
    run(*words, "--var", "*")
    assert arrays(tmp_path / "part.nc")["ocean/deep/salt"].shape == (2, 30, 40)


def test_a_variable_appended_later_is_decoded_too(packed):
    with tcompress.create(packed, append=True) as file:
        file.write("later", np.arange(3), lossless=True)
    run("decode", packed, "-o", "back.nc")
    assert {"T", "later"} <= arrays(packed.with_name("back.nc")).keys()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("encode run.nc -o x.tcz", "no bound is assumed"),
        ("encode run.nc --range-error 1e-3", "run.tcz exists; --force"),
        ("encode run.nc --range-error 1e-3 -o run.nc --force", "also an input"),
        ("encode run.nc --range-error 1e-3 -o link.nc --force", "also an input"),
        ("encode run.nc --range-error 1e-3 -o nowhere/x.tcz", "no folder nowhere"),
        ("encode run.nc --range-error -1 -f", "range_error must be"),
        ("encode run.nc --range-error nan -f", "range_error must be"),
        ("encode run.nc --range-error 0,001 -f", "is not a number"),
        ("encode run.nc --abs-error t=1 -f", "did you mean T?"),
        ("encode run.nc --abs-error T=1 --abs-error T=2 -f", "two values for T"),
        ("encode run.nc --abs-error T=1 --floor 1 -f", "--floor needs --pointwise-rel-error"),
        ("encode run.nc --range-error 0.1 --range-per z -f", "no variable has that dimension"),
        ("encode run.nc --lossless --memory 100 -f", "at least 1 MiB"),
        ("encode run.nc --lossless --memory lots -f", "not a size"),
        ("encode run.nc --lossless --shape 3 --dtype f4 -f", "tells its own shapes"),
        ("encode run.nc --ratio 5 --range-error 0.1 -f", "one or the other"),
        ("encode run.nc data.bin --lossless -o x.tcz", "--concat"),
        ("encode run.nc --range-error 5 -f", "one percent is 0.01"),
        ("encode run.nc out.tcz --lossless -f", "no file out.tcz; the output goes after -o"),
        ("encode run.nc --lossless -o a/b/", "there is no folder a"),
        ("encode absent.nc --lossless", "there is no file absent.nc"),
        ("encode run.tcz --lossless", "compressed already"),
        ("encode run.tcz --lossless -o again.tcz", "cannot be exact again"),
        ("encode data.bin --lossless", "give --shape and --dtype"),
        ("encode data.bin --lossless --shape 5x5 --dtype f4", "has 96 bytes, but 5 x 5 of float32 takes 100"),
        ("encode data.bin --lossless --shape 24 --dtype real", "is not a type"),
        ("encode run.nc --lossless -o x.zarr", "would not be a .zarr file"),
        ("encode run.nc -o new/", "no bound is assumed"),
        ("encode run.nc --lossless -o -", "cannot be piped"),
        ("encode run.nc --abs-error packed=1 --fill-value packed=1e9 -f", "does not fit"),
        ("decode run.tcz -o x.csv --var T", "names no format"),
        ("decode run.tcz -o . --var T -f", "a name for the part"),
        ("decode run.tcz", "run.nc exists, and may be the original"),
        ("decode run.tcz -o run.tcz -f", "also an input"),
        ("decode run.tcz -o x.npy", "holds one array"),
        ("decode run.tcz -o x.nc --slice z=1", "no dimension z; there are: time"),
        ("decode run.tcz -o x.nc --slice time=6", "index 6 is outside time"),
        ("decode run.tcz -o x.nc --slice time=4:2", "is empty"),
        ("decode run.tcz -o x.nc --slice time=::0", "cannot be zero"),
        ("decode run.tcz -o x.nc --slice time=1.5", "is not an index"),
        ("decode run.tcz -o x.nc --slice 0:2", "axes differ"),
        ("decode run.nc -o x.nc", "no variable that was compressed"),
        ("info data.bin", "not a .tcz file"),
        ("verify run.tcz run.nc data.bin", "made from 1 file"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(packed, words, message):
    packed.with_name("data.bin").write_bytes(bytes(96))
    packed.with_name("link.nc").symlink_to("run.nc")
    before = contents(packed.parent)
    assert message in run(*words.split(), status=(1, 2))
    assert contents(packed.parent) == before


def test_several_files_go_one_by_one(tmp_path):
    paths = [netcdf(tmp_path / name) for name in ("a.nc", "out.001")]
    assert len(json.loads(run("encode", *paths, "--range-error", 0.01, "--json"))) == 2
    paths[1].unlink()
    run("decode", tmp_path / "out.001.tcz")
    assert sorted(contents(tmp_path)) == ["a.nc", "a.tcz", "out.001", "out.001.tcz"]


def test_verify_takes_its_files_in_either_order(packed):
    assert run("verify", "run.nc", "run.tcz") == run("verify", "run.tcz", "run.nc")


def test_a_slash_makes_a_folder(packed):
    run("encode", "run.nc", "--range-error", 0.01, "--fill-value", 1e9, "-o", "small/")
    run("decode", "small/run.tcz", "-o", "back/")
    assert arrays("back/run.nc").keys() == arrays("run.nc").keys()


def test_names_stay_text(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["[red]a\x1b[2J"], file["b\x1b[2J"] = wave(), [1]
    output = run("encode", tmp_path / "in.h5", "--range-error", 0.01) + run("info", tmp_path / "in.tcz")
    assert r"[red]a\x1b[2J" in output
    assert "\x1b" not in output


def test_damage_is_reported_and_the_rest_recovered(packed):
    with tcompress.open(packed) as file:
        (entry,), rain = file["T"]._stored.entries(), file["rain"][:]
    data = bytearray(packed.read_bytes())
    for length in (0, 7, len(data) // 2, len(data) - 1):
        packed.with_name("cut.tcz").write_bytes(data[:length])
        run("verify", "cut.tcz", status=1)
    assert "nothing is missing" in run("recover", "cut.tcz")
    run("verify", "cut.recovered.tcz", "run.nc")

    data[entry.offset + entry.size // 2] ^= 4
    packed.write_bytes(data)
    assert "'T' is damaged in [0:6, 0:30, 0:40]" in run("verify", packed, status=1)
    assert "'T' is damaged" in run("decode", packed, "-o", "back.nc", status=1)
    lost = json.loads(run("recover", packed, "-o", "saved.tcz", "--json", status=1))["lost"]
    assert [(each["variable"], each["region"]["shape"]) for each in lost] == [("T", [6, 30, 40])]
    assert "T has lost" in run("verify", "saved.tcz", status=1)
    assert "--allow-lost" in run("decode", "saved.tcz", "-o", "back.nc", status=1)
    run("decode", "saved.tcz", "-o", "back.nc", "--allow-lost")
    back = arrays(packed.with_name("back.nc"))
    assert np.all(back["T"] == -999)
    assert np.array_equal(back["rain"], rain)


def test_a_source_that_changes_meanwhile_is_refused(tmp_path):
    source = netcdf(tmp_path / "in.nc")
    with pytest.raises(tcompress.InputError, match="changed while"):
        tcompress.encode_file(source, tmp_path / "in.tcz", lossless=True, progress=lambda *_: os.utime(source, (1, 1)))
    assert list(contents(tmp_path)) == ["in.nc"]


@pytest.mark.parametrize(
    ("command", "number"), [("encode", signal.SIGINT), ("decode", signal.SIGINT), ("encode", signal.SIGTERM)]
)
def test_an_interrupt_leaves_nothing_and_harms_nothing(tmp_path, command, number):
    np.save(tmp_path / "in.npy", wave((100, 100, 100)))
    tcompress.encode_file(tmp_path / "in.npy", tmp_path / "in.tcz", range_error=1e-3)
    before = contents(tmp_path)
    words = ["encode", "in.npy", "--range-error", "1e-5"] if command == "encode" else ["decode", "in.tcz"]
    process = subprocess.Popen(
        [*PROGRAM, *words, "--force"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A shell's background job ignores it.
    )
    while process.poll() is None and not any(tmp_path.glob(".tcompress-*/*in.*")):
        time.sleep(0.001)
    process.send_signal(number)
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + number
    assert contents(tmp_path) == before


@pytest.mark.parametrize("words", [["--help"], ["info", "run.tcz"], ["verify", "run.tcz"]])
def test_light_commands_load_no_numba(packed, words):
    result = subprocess.run([sys.executable, "-X", "importtime", *PROGRAM[1:], *words], capture_output=True, check=True)
    assert b"tcompress.cli" in result.stderr
    assert b"numba" not in result.stderr


@pytest.mark.parametrize("suffix", [".vtkhdf", ".athdf", ".h5part", ".vti", ".mat", ".GRB", ".zarr", ".f32"])
@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]])
def test_an_encoded_file_never_has_another_formats_suffix(tmp_path, suffix, dry_run):
    source, target = netcdf(tmp_path / "in.nc"), tmp_path / f"out{suffix}"
    assert "would not be" in run("encode", source, "--range-error", 1e-3, "-o", target, *dry_run, status=1)
    assert not target.exists()
