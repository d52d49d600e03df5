"""What users do, under the rules of Windows."""

import json
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import frozen
import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from sample_files import arrays, run, wave
from sample_trees import contents, sample_tree, step

import tcompress
from tcompress.base.system import system
from tcompress.files.archives import origin
from tcompress.files.revising import copying
from tcompress.plugins import hdf5
from tcompress.plugins.zarr import Codec

FAST = {"abs_error": 0.01, "effort": "fast"}
BOUND = ("--abs-error", 0.01, "--effort", "fast")
FIELD = wave((4, 40, 50))
only_on_windows = pytest.mark.skipif(sys.platform != "win32", reason="the imitation does not go so far")


def is_close(values, original=FIELD):
    return np.abs(values - original).max() <= 0.01


def names_in(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def write(path, values=FIELD, **keywords):
    with tcompress.create(path, **keywords) as file:
        file.write("T", values, **FAST)


def read(path):
    with tcompress.open(path) as file:
        return file["T"][...]


@pytest.mark.skipif(sys.platform != "linux", reason="tests the imitation")
def test_every_module_imports_without_posix():
    subprocess.run([sys.executable, Path(__file__).with_name("imitation.py")], check=True)


def test_the_rules_of_windows_are_in_force():
    with Path("a").open("wb"), pytest.raises(PermissionError):
        Path("a").unlink()
    for code in ("import fcntl", "import os; os.pread"):
        with pytest.raises((ImportError, AttributeError)):
            exec(code, {"__name__": "tcompress.new"})


@pytest.mark.parametrize("name", [name for name in frozen.manifest() if sys.platform == "win32" or ".nc" in name])
def test_a_frozen_file_gives_the_same_bits(name):
    assert frozen.fingerprints(frozen.read(name)) == frozen.manifest()[name]


def test_threads_write_and_read_any_bytes_at_their_own_places():
    data, descriptor = b"\r\n\x1a\n\0" * 1000, system.open_file(Path("a"), os.O_RDWR | os.O_CREAT)
    with ThreadPoolExecutor(4) as pool:
        places = range(0, len(data), 50)
        list(pool.map(lambda at: system.write_at(descriptor, memoryview(data)[at : at + 50], at), places[::-1]))
        assert b"".join(pool.map(lambda at: system.read_at(descriptor, 50, at), places)) == data
    assert system.read_at(descriptor, 9, len(data) - 2) == data[-2:] and not system.read_at(descriptor, 9, 1 << 33)
    os.close(descriptor)


def test_a_stream_has_one_writer_and_any_readers():
    with tcompress.create("a.tcz") as file:
        stream = file.stream("T", FIELD.shape[1:], FIELD.dtype, **FAST)
        stream.append(FIELD[0])
        file.flush()
        assert is_close(read("a.tcz"), FIELD[:1])
        for keyword in ("append", "overwrite"):
            with pytest.raises(tcompress.InputError, match="another writer"):
                tcompress.create("a.tcz", **{keyword: True})
    with tcompress.create("a.tcz", append=True) as file:
        file.stream("T", FIELD.shape[1:], FIELD.dtype, **FAST).append(FIELD[1])
    assert is_close(read("a.tcz"), FIELD[:2]) and names_in() == ["a.tcz"]


def test_a_killed_writer_keeps_others_out_only_while_it_lives():
    code = "import sys, tcompress; file = tcompress.create('a.tcz'); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with pytest.raises(tcompress.InputError, match="another writer"):
            write("a.tcz")
        other.kill()
    write("a.tcz")
    assert names_in() == ["a.tcz"]


def test_a_file_is_replaced_unless_it_is_open():
    write("a.tcz")
    with tcompress.open("a.tcz"), pytest.raises(PermissionError, match="open"):
        write("a.tcz", -FIELD, overwrite=True)
    assert is_close(read("a.tcz")) and names_in() == ["a.tcz"]
    write("a.tcz", -FIELD, overwrite=True)
    assert is_close(read("a.tcz"), -FIELD)


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize("letters", ["Jürgen", "数据 1"])
def test_the_commands_take_any_letters(format, letters):
    Path(letters).mkdir()
    source = step(Path("a.nc"), format=format).rename(f"{letters}/{letters}.nc")
    packed, original = source.with_suffix(".tcz"), shutil.copy(source, "original.nc")
    run("encode", source, *BOUND, "--rm")
    run("decode", packed)
    run("decode", packed, "--force")
    assert is_close(arrays(Path(shutil.copy(source, "back.nc")))["T"], arrays(Path(original))["T"])
    run("decode", packed, "--var", "*", "--slice", "y=0:2", "-o", source, "--force")
    run("verify", packed, original)
    assert names_in(letters) == [source.name, packed.name]


@pytest.mark.parametrize("name", ["a.npy", "a.zarr", "a.h5"])
def test_other_formats_come_back_and_can_be_removed(name):
    write("first.tcz")
    run("decode", "first.tcz", "-o", name)
    run("encode", name, *BOUND, "-o", "a.tcz", "--rm")
    run("decode", "a.tcz", "-o", name)
    run("decode", "a.tcz", "-o", name, "--force")
    assert names_in() == sorted(["first.tcz", "a.tcz", name])


def test_a_cut_file_is_called_so():
    np.save("a.npy", FIELD)
    os.truncate("a.npy", 1000)
    assert "not a whole .npy file" in run("encode", "a.npy", *BOUND, status=1)


def test_patterns_name_files_and_an_archive_is_compacted(monkeypatch):
    monkeypatch.setattr(copying, "_is_wasteful", lambda file: True)
    for number in range(4):
        step(Path(f"{'ab'[number // 2]}{number}.nc"), number)
    run("encode", "a*.nc", "--concat", "time", *BOUND, "-o", "run.tcz")
    before = Path("run.tcz").stat().st_ino
    run("encode", "b2.nc", "--append", "-o", "run.tcz", "--rm")
    assert (compacted := Path("run.tcz").stat().st_ino) != before
    with tcompress.open("run.tcz"):  # a reader prevents only the compacting
        run("encode", "b?.nc", "--append", "-o", "run.tcz", "--rm")
    assert Path("run.tcz").stat().st_ino == compacted and len(read("run.tcz")) == 4
    assert names_in() == ["a0.nc", "a1.nc", "run.tcz"]


def test_a_folder_is_packed_and_restored():
    root = sample_tree(Path("in"))
    for name in ("README", "atm/y.nc"):
        (root / name).chmod(stat.S_IREAD)
    before = contents(root)
    policy = {"lossless": True, "rule": [{"files": r"ocean\*.nc", "concat": "time"}]}
    assert tcompress.encode_tree(root, "packed", policy=policy, remove=True)
    assert not list(root.rglob("*.nc")) and names_in("packed/.tcompress") == ["manifest.jsonl"]
    assert len(names_in("packed/ocean")) == 1 and tcompress.verify_tree("packed/atm/day")
    for options in ((), (), ("--force",)):
        run("decode", "packed", "-o", "out", *options)
        assert contents(Path("out")) == before
    assert not Path("out/README").stat().st_mode & stat.S_IWRITE


def test_names_that_windows_forbids_stay_inside_the_folder(monkeypatch):
    monkeypatch.setattr(origin, "plain_names", lambda paths: ["d01_12:00", "d01_12?00", r"..\up.nc", "aux.nc"])
    tcompress.encode_file([step(Path(f"{n}.nc"), n) for n in range(4)], "run.tcz", concat="time", **FAST)
    run("decode", "run.tcz", "--split", "-o", "out")
    assert names_in("out") == [".._up.nc", "_aux.nc", "d01_12_00", "d01_12_00-2"]
    assert "allows no such name" in run("decode", "run.tcz", "-o", "d01_12:00.nc", status=1)
    run("decode", "run.tcz", "--member", "d01_12:00")
    run("verify", "run.tcz", Path("0.nc").replace(Path("d01_12_00").resolve(strict=True)))


@pytest.mark.parametrize("do_clash", [False, True])
def test_a_tree_from_posix_is_known_by_the_names_that_unpacking_gave_it(do_clash):
    step(Path("in/d_1.nc"), 1), step(Path("in/d_2.nc"), 2)
    assert tcompress.encode_tree("in", "packed", lossless=True)
    manifest = Path("packed/.tcompress/manifest.jsonl")
    text = manifest.read_text().replace("d_1", "d:1").replace("d_2", "d?1" if do_clash else r"d\\2")
    lines = [json.loads(line) for line in text.splitlines()]
    for member in (member for line in lines for member in line.get("members", ())):
        member["modified"] |= 1  # finer than Windows keeps a time
    manifest.write_text("".join(json.dumps(line) + "\n" for line in lines))
    if do_clash:
        assert "have the same name on this system" in run("decode", "packed", "-o", "out", status=1)
        return
    run("verify", "packed", "in")
    for _ in range(2):
        run("decode", "packed", "-o", "out")
    assert contents(Path("out")) == contents(Path("in"))


def test_the_filter_serves_h5py_and_netcdf():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("T", data=FIELD, **hdf5.Filter(**FAST))
    with netCDF4.Dataset("a.h5") as file:
        assert is_close(file["T"][...]) and not np.array_equal(file["T"][...], FIELD)
    run("encode", step(Path("b.nc")), *BOUND, "-o", "filtered.nc", "--verify")
    run("decode", "filtered.nc", "-o", "back.nc")
    assert is_close(arrays(Path("back.nc"))["T"], arrays(Path("b.nc"))["T"])


def test_xarray_and_zarr():
    write("a.tcz")
    with xr.open_dataset("a.tcz") as dataset:
        assert is_close(dataset["T"].values)
    zarr.create_array("a.zarr", data=FIELD, serializer=Codec(**FAST), compressors=None)
    assert is_close(zarr.open_array("a.zarr")[...])


@only_on_windows
def test_a_change_shows_though_the_time_was_set_back():
    Path("in").mkdir()
    for text in ("one", "two"):
        Path("in/notes").write_text(text)
        os.utime("in/notes", (1e9, 1e9))
        assert tcompress.encode_tree("in", "packed", lossless=True)
        assert Path("packed/notes").read_text() == text


@only_on_windows
def test_a_suggested_command_is_quoted_for_the_shell():
    assert system.command_line(["encode", "C:\\my runs\\", "a&b", "T=1"]) == r'encode "C:\my runs\\" "a&b" T=1'
