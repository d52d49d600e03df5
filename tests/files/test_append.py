"""Adding files to a joined archive, and restoring or verifying one member."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from sample_files import add, arrays, assert_close, netcdf, run, wave

import tcompress
from tcompress import InputError, decode_file, encode_file, verify_file
from tcompress.files.revising import copying
from tcompress.files.summary import summarize_file

FAST = {"effort": "fast", "workers": 1}


def steps(folder, count, format="NETCDF3_CLASSIC", length=4):
    return [netcdf(folder / f"step_{i}.nc", format, i, length, length * i) for i in range(count)]


def plain(path, values, dims=("time", "y", "x"), **others):
    with netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC") as file:
        for dim, length in zip(dims, values.shape):
            file.createDimension(dim, None if dim == "time" else length)
        add(file, "u", values, dims)
        for name, each in others.items():
            add(file, name, each, dims[len(dims) - each.ndim :])
    return path


def grown(folder, parts, dims=("time", "y", "x"), **bounds):
    paths, packed = [plain(folder / f"{i}.nc", part, dims) for i, part in enumerate(parts)], folder / "run.tcz"
    notes = [encode_file(path, packed, concat="time", append=True, **bounds, **FAST).notes for path in paths]
    result = verify_file(packed, paths)
    assert result, result
    assert all(verify_file(packed, path) for path in paths)
    return packed, notes[-1]


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_appended_files_verify_and_come_back(tmp_path, format):
    paths, packed = steps(tmp_path, 5, format), tmp_path / "run.tcz"
    run("encode", *paths[:2], "--concat", "time", "--range-error", "1e-3", "--exact", "packed", "-o", packed)
    run("encode", paths[2], "--append", "-o", packed)
    assert "step_2.nc: already" in run("encode", *paths, "--append", "--range-error", "1e-3", "-o", packed)
    run("verify", packed, *paths)
    run("decode", packed, "--split", "-o", tmp_path / "apart")
    for path in paths:
        assert_close(path, tmp_path / "apart" / path.name, {"T", "rain"}, 5e-3)
    run("decode", packed, "-o", tmp_path / "joined.nc")
    assert arrays(tmp_path / "joined.nc")["time"].tolist() == list(range(20))
    run("decode", packed, "--member", "step_3.nc", "-o", tmp_path / "three.nc")
    assert (tmp_path / "three.nc").read_bytes() == (tmp_path / "apart" / "step_3.nc").read_bytes()
    assert "may be the original" not in run("decode", packed, "--member", "step_3.nc", status=1)
    assert "there are: step_0.nc" in run("decode", packed, "--member", "step_9.nc", status=1)
    assert "only all the originals" in run("verify", packed, paths[1], paths[3])
    run("recover", packed, "-o", tmp_path / "recovered.tcz")
    run("verify", tmp_path / "recovered.tcz", *paths)


@pytest.mark.parametrize(
    "bounds",
    [
        {"range_error": 1e-3},
        {"range_error": 1e-3, "range_per": "lev"},
        {"range_error": 1e-3, "range_per": "time"},
        {"psnr": 60},
        {"l2_error": 1e-4},
        {"rms_error": 1e-3},
        {"pointwise_rel_error": 1e-3},
    ],
    ids=str,
)
def test_every_bound_holds_for_the_whole_as_the_range_grows_and_shrinks(tmp_path, bounds):
    parts = [(wave((2, 4, 30, 40), seed) - 280) * size for seed, size in enumerate([1, 30, 0.01, 0])]
    grown(tmp_path, parts, ("time", "lev", "y", "x"), **bounds)


def test_sentinels_and_piles_of_any_step_stay_exact(tmp_path):
    parts = [wave((4, 30, 40), seed) for seed in range(4)]
    parts[0][0, :8], parts[1][0, 0, :3], parts[2][1, 0, :2], parts[2][2, 0, 0] = 271.5, -9999, 271.5, -9999
    parts[3] = (parts[3] - 280) / 100 + 250
    parts[3][0, 0, 0] = 281  # It stands apart in this step, but is an ordinary value of the earlier ones.
    packed, _ = grown(tmp_path, parts, range_error=1e-3)
    with tcompress.open(packed) as file:
        before, after = np.concatenate(parts), file["u"][...]
        assert file["u"].sentinels == (-9999,)
    marked = np.isin(before, (271.5, -9999))
    assert np.array_equal(after[marked], before[marked])
    assert np.abs(after - before).max() < 0.07


def test_order_is_promised_within_each_append_only(tmp_path):
    total = np.cumsum(np.maximum(wave((12, 30, 40)) - 280, 0), axis=0, dtype="f4") + wave((30, 40))
    packed, notes = grown(tmp_path, np.split(total, 3), range_error=1e-2)
    assert "u may turn back" in notes[0]
    with tcompress.open(packed) as file:
        assert all(np.diff(part, axis=0).min() >= 0 for part in np.split(file["u"][...], 3))


def test_an_exact_variable_that_now_differs_gains_the_dimension(tmp_path):
    paths, packed = [tmp_path / f"{i}" / "out.h5" for i in range(4)], tmp_path / "run.tcz"
    for step, path in enumerate(paths):
        path.parent.mkdir()
        with h5py.File(path, "w") as file:
            file["u"], file["t"], file["x"] = wave((70, 80), step), step // 2, np.arange(80.0)
            file["label"] = "step" + "!" * step
        encode_file(path, packed, concat="time", abs_error=0.01, append=True, **FAST)
    assert len(encode_file(paths, packed, append=True).source_files) == 4
    with tcompress.open(packed) as file:
        assert (file["t"][:].tolist(), file["x"].shape) == ([0, 0, 1, 1], (80,))
    assert verify_file(packed, paths)
    for path, back in zip(paths, decode_file(packed, tmp_path / "apart", split=True), strict=True):
        assert_close(path, back, {"u"}, 1e-3)
    assert not tcompress.recover(packed, tmp_path / "recovered.tcz")
    assert verify_file(tmp_path / "recovered.tcz", paths)


@pytest.mark.parametrize("length", [1, 2])
def test_a_lossy_variable_that_was_stored_once_and_now_differs(tmp_path, length):
    floor, packed = wave((70, 80), 9), tmp_path / "run.tcz"
    paths = [plain(tmp_path / f"{i}.nc", wave((length, 70, 80), i), floor=floor + (i == 2)) for i in range(3)]
    for path in paths[:2]:
        summary = encode_file(path, packed, concat="time", abs_error=0.01, append=True, **FAST)
    before = packed.read_bytes()
    assert summary.variables[1].shape == (70, 80)
    if length == 1:
        summary = encode_file(paths[2], packed, append=True, **FAST)
        assert summary.variables[1].shape == (3, 70, 80)
        assert summary.variables[1].rms_error == pytest.approx(verify_file(packed, paths).variables[1].rms_error, 1e-3)
        assert verify_file(packed, paths)
        return
    with pytest.raises(InputError, match=r"2.nc: floor differs"):
        encode_file(paths[2], packed, append=True)
    assert packed.read_bytes() == before
    assert verify_file(packed, paths[:2])
    paths[2].replace(paths[1])
    assert not verify_file(packed, paths[:2])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--range-error", "1e-2"], "T has range_error=0.001, not --range-error 0.01"),
        (["--abs-error", "T=1"], "not --abs-error"),
        (["--exact", "T"], "not --lossless"),
        (["--abs-error", "lat=0.1"], "lat has lossless"),
        (["--concat", "y"], "joined along time"),
        (["--fill-value", "7"], "7 is no missing value"),
        (["--ratio", "7"], "no --ratio"),
        (["--force"], "no --force"),
        (["--dry-run"], "no --dry-run"),
    ],
)
def test_options_that_contradict_the_archive_are_refused(tmp_path, words, message):
    paths, packed = steps(tmp_path, 2), tmp_path / "run.tcz"
    encode_file(paths[0], packed, concat="time", range_error=1e-3, **FAST)
    before = packed.read_bytes()
    assert message in run("encode", paths[1], "--append", "-o", packed, *words, status=1)
    assert packed.read_bytes() == before


def test_what_cannot_be_appended_is_refused(tmp_path):
    paths, packed = steps(tmp_path, 2), tmp_path / "run.tcz"
    assert "no archive" in run("encode", paths[0], "--append", "-o", packed, status=1)
    encode_file(paths[0], packed, range_error=1e-3, **FAST)
    assert "not made with --concat" in run("encode", paths[1], "--append", "-o", packed, status=1)
    encode_file(paths[0], packed, range_error=1e-3, concat="time", overwrite=True, **FAST)
    with netCDF4.Dataset(paths[1], "a") as file:
        file["T"].units = "degC"
    assert "the units of T" in run("encode", paths[1], "--append", "-o", packed, status=1)
    with tcompress.create(packed, append=True):
        assert "another writer" in run("encode", paths[1], "--append", "-o", packed, status=1)


def test_files_verify_in_the_order_in_which_they_were_added(tmp_path):
    paths, packed = steps(tmp_path, 3), tmp_path / "run.tcz"
    encode_file(paths[1:], packed, concat="time", abs_error={"T": 0.01}, **FAST)
    assert "turns back in" in encode_file(paths[0], packed, append=True, **FAST).notes[0]
    assert verify_file(packed, paths)


def test_one_member_shows_its_own_breach(tmp_path):
    paths, packed = steps(tmp_path, 3), tmp_path / "run.tcz"
    with netCDF4.Dataset(paths[0], "a") as file:
        file["T"][:] = file["T"][:] * 10
    encode_file(paths, packed, concat="time", range_error=1e-3, **FAST)
    assert verify_file(packed, paths[1])  # though its errors are far more than a thousandth of its own range
    with netCDF4.Dataset(paths[1], "a") as file:
        file["T"][0, 9, 9] += 8
    assert "T: range_error is" in run("verify", packed, paths[1], status=1)
    assert "needs its own name" in run("verify", packed, paths[2].rename(tmp_path / "other.nc"), status=1)


def test_a_failed_verification_adds_nothing_and_removes_nothing(tmp_path, monkeypatch):
    paths, packed = steps(tmp_path, 2), tmp_path / "run.tcz"
    encode_file(paths[0], packed, concat="time", range_error=1e-3, **FAST)
    before = packed.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr("tcompress.spec.bound_kinds.MARGIN", 30.0)
        assert "verification failed" in run("encode", paths[1], "--append", "--rm", "-o", packed, status=1)
    assert packed.read_bytes() == before
    assert paths[1].exists()
    run("encode", *paths, "--append", "--rm", "-o", packed)
    assert not any(path.exists() for path in paths)


def test_many_appends_waste_little(tmp_path, monkeypatch):
    monkeypatch.setattr(copying, "LEAST_WASTE_BYTES", 0)
    paths, packed = [tmp_path / f"{i}.npy" for i in range(40)], tmp_path / "run.tcz"
    for step, path in enumerate(paths):
        np.save(path, wave((64, 64), step))
        summary = encode_file(path, packed, concat="time", abs_error=0.01, append=True, **FAST)
    assert summary.stored_bytes < 1.6 * summary.variables[0].stored_bytes
    assert verify_file(packed, paths)


def test_an_archive_of_the_first_release_grows(tmp_path):
    frozen = Path(__file__).parent / "data" / "joined-0.1.0.tcz"
    packed = Path(shutil.copy(frozen, tmp_path / "run.tcz"))
    old = decode_file(packed, tmp_path / "old", split=True)
    new = plain(tmp_path / "2.nc", wave((2, 30, 40), 2))
    encode_file(new, packed, append=True, verify=True, **FAST)
    back = decode_file(packed, tmp_path / "back", split=True)
    assert all(np.array_equal(arrays(before)["u"], arrays(after)["u"]) for before, after in zip(old, back))
    assert_close(new, back[2], {"u"}, 2e-3)


# Each child is killed at its n-th write, sync, rename or deletion. A long write is torn in half.
KILLER = """
import os, random, signal, sys, shutil, tcompress
from pathlib import Path
from tcompress.files.revising import copying
copying.LEAST_WASTE_BYTES = copying.MOST_WASTE = 0

def append(folder):
    paths = sorted(Path(folder).glob("step_*.nc"))
    tcompress.encode_file(paths, Path(folder, "run.tcz"), append=True, remove=True, effort="fast", workers=1)

def fatal(name):
    real = getattr(os, name)
    def call(*args, **keywords):
        global left
        if (left := left - 1) == 0:
            if name == "pwrite" and len(args[1]) > 64:
                real(args[0], args[1][: len(args[1]) // 2], args[2])
            os.kill(os.getpid(), signal.SIGKILL)
        return real(*args, **keywords)
    setattr(os, name, call)

left, start = 0, sys.argv[1]
for name in ("pwrite", "fsync", "fdatasync", "replace", "unlink"):
    if hasattr(os, name):
        fatal(name)
for trial in ("-warm", "-counted"):
    folder, left = shutil.copytree(start, start + trial), 0
    append(folder)
for point in [*random.Random(0).sample(range(1, -left), 14), -left]:
    folder = shutil.copytree(start, f"{start}-killed-{point}")
    if not os.fork():
        left = point
        append(folder)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_a_kill_at_any_point_loses_no_step(tmp_path):
    paths, start = steps(tmp_path, 4), tmp_path / "start"
    start.mkdir()
    encode_file(paths[:2], start / "run.tcz", concat="time", range_error=1e-3, **FAST)
    for path in paths[2:]:
        shutil.copy(path, start)
    done = subprocess.run([sys.executable, "-c", KILLER, start], capture_output=True, text=True, env=os.environ)
    assert done.stdout.split() == [str(-signal.SIGKILL)] * 15, done.stderr
    counts = set()
    for folder in tmp_path.glob("start-killed-*"):
        packed, left = folder / "run.tcz", sorted(folder.glob("step_*.nc"))
        counts.add(count := len(summarize_file(packed).source_files))
        assert count == 4 or len(left) == count == 2
        assert verify_file(packed, paths[:count])
        encode_file(left, packed, append=True, remove=True, **FAST)
        assert verify_file(packed, paths)
        assert not list(folder.glob("step_*.nc"))
    assert counts == {2, 4}
