"""A file has one writer, nothing replaces it under that writer, and SIGTERM costs no step."""

import errno
import fcntl
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import tcompress
from tcompress.base import disk
from tcompress.cli import cli
from tcompress.sources.output import new_file

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs the locks and file names of Linux")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path, name="v"):
    with tcompress.open(path) as f:
        return f[name][...].tolist()


@pytest.mark.parametrize("named_yet", [True, False])
@pytest.mark.parametrize(
    ("command", "target"),
    [
        ("encode a.npy --lossless", "live.tcz"),
        ("decode a.tcz", "live.npy"),
        ("recover a.tcz", "live.tcz"),
        ("report a.tcz a.npy", "live.html"),
    ],
)
def test_force_replaces_no_file_that_is_being_written(command, target, named_yet):
    np.save("a.npy", np.arange(6.0))
    tcompress.encode_file("a.npy", "a.tcz", lossless=True)
    with tcompress.create(target) as f:
        f.write("v", [1, 2], lossless=True)
        if named_yet:
            f.flush()
        result = CliRunner().invoke(cli, [*command.split(), "-o", target, "--force"])
        assert result.exit_code == 1 and "another writer" in result.output
    assert read(target) == [1, 2]
    assert sorted(map(str, Path().iterdir())) == ["a.npy", "a.tcz", target]


def test_a_writer_that_starts_during_a_command_keeps_its_file():
    with pytest.raises(tcompress.InputError, match="another writer"), new_file("f.tcz", overwrite=True) as draft:
        draft.write_bytes(b"other")
        (writer := tcompress.create("f.tcz")).stream("v", lossless=True).append(1)
    writer.close()
    assert read("f.tcz") == [1]


@on_linux
def test_a_second_writer_is_refused_where_flock_does_not_reach_it(monkeypatch):
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    with tcompress.create("f.tcz") as f:
        with pytest.raises(tcompress.InputError, match="another writer"):
            tcompress.create("f.tcz")
        f.stream("v", lossless=True)
        tcompress.open("f.tcz").close()  # this would release a classic record lock
        code = "import fcntl, tcompress; fcntl.flock = lambda *_: None; tcompress.create('f.tcz', append=True)"
        assert "another writer" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


def test_a_writer_that_knows_only_flock_is_kept_out_and_heeded():
    with tcompress.create("f.tcz") as f:
        f.flush()
        with Path("f.tcz").open("r+b") as other, pytest.raises(BlockingIOError):
            fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
    with Path("f.tcz").open("r+b") as other, pytest.raises(tcompress.InputError, match="another writer"):
        fcntl.flock(other, fcntl.LOCK_EX)
        tcompress.create("f.tcz", append=True)


@on_linux
def test_of_writers_that_race_to_create_a_file_one_wins(monkeypatch):
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    start = threading.Barrier(4)

    def write(path, name):
        start.wait()
        try:
            with tcompress.create(path) as f:
                f.write(name, b"x", lossless=True)
        except tcompress.InputError:
            return []
        return [name]

    with ThreadPoolExecutor(4) as pool:
        for path in (f"{n}.tcz" for n in range(40)):
            winners = [name for names in pool.map(write, [path] * 4, "abcd") for name in names]
            with tcompress.open(path) as f:
                assert list(f) == winners


def test_with_no_locks_at_all_two_new_files_are_still_not_mixed(monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(fcntl, "fcntl", unsupported)
    first, second = tcompress.create("f.tcz"), tcompress.create("f.tcz")
    second.write("v", [2], lossless=True)
    first.write("v", [1], lossless=True)
    with pytest.raises(tcompress.InputError, match="another writer"):
        first.close()
    second.close()
    assert read("f.tcz") == [2]


def test_the_longest_name_can_be_written():
    with tcompress.create(name := "n" * 251 + ".tcz") as f:
        f.write("v", [1], lossless=True)
    assert list(Path().iterdir()) == [Path(name)]


@pytest.mark.parametrize(("answer", "plain_syncs"), [(None, 0), (errno.ENOTSUP, 1)])
def test_a_sync_empties_the_drives_cache_where_the_system_offers_that(tmp_path, monkeypatch, answer, plain_syncs):
    calls = []

    def control(_, command):
        calls.append(command)
        if answer:
            raise OSError(answer, "not here")

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    disk.sync(tmp_path)
    assert calls == [51] + ["fsync"] * plain_syncs


def run(body, before=""):
    code = f"""
import ctypes, signal, sys, tcompress
{before}
loose = tcompress.create("loose.tcz").stream("v", (), "S1", lossless=True)
with tcompress.create("f.tcz") as f, tcompress.create("g.tcz") as g:
    for stream in (loose, f.stream("v", (), "S1", lossless=True), g.stream("v", (), "S1", lossless=True)):
        stream.append(b"a")
    {body}
print("went on")
"""
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@pytest.mark.parametrize(
    "body",
    [
        "signal.raise_signal(signal.SIGTERM)",
        "b = g._file.background; wait = b.wait; b.wait = lambda: (signal.raise_signal(signal.SIGTERM), wait())",
    ],
    ids=["while running", "while closing"],
)
def test_sigterm_keeps_every_step_and_still_ends_the_process(body):
    result = run(body)
    assert (result.returncode, result.stdout, result.stderr) == (-signal.SIGTERM, "", "")
    assert read("f.tcz") == read("g.tcz") == read("loose.tcz") == [b"a"]


@pytest.mark.parametrize(
    "before",
    [
        "signal.signal(signal.SIGTERM, lambda *_: None)",
        "signal.signal(signal.SIGTERM, signal.SIG_IGN)",
        "libc = ctypes.CDLL(None); libc.signal(signal.SIGTERM, libc.getpid)",
    ],
    ids=["Python", "ignored", "C"],
)
def test_the_programs_own_handler_stays(before):
    assert run("signal.raise_signal(signal.SIGTERM)", before).stdout == "went on\n"


def test_sigterm_is_left_as_the_program_would_have_it():
    with tcompress.create("f.tcz") as f:
        f.stream("v", lossless=True)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    with tcompress.create("g.tcz") as f:
        f.stream("v", lossless=True)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    assert signal.signal(signal.SIGTERM, signal.SIG_DFL) == signal.SIG_IGN


@pytest.mark.parametrize("chunks", [(), [], 2, (0, 2), (-1, 2), (2, 0), (1, 2, 3), "ab", (1.5, 2), {}, [[1, 2]]])
def test_chunks_that_are_no_shape_are_refused(chunks):
    with tcompress.create("f.tcz") as f:
        with pytest.raises(tcompress.InputError, match="chunks"):
            f.write("v", np.ones((3, 4)), lossless=True, chunks=chunks)
        with pytest.raises(tcompress.InputError, match="chunks"):
            f.stream("v", 4, lossless=True, chunks=chunks)


@pytest.mark.parametrize("name", ["~nobody-at-all.tcz", pytest.param(os.fsdecode(b"caf\xe9.tcz"), marks=on_linux)])
def test_an_odd_name_is_written_and_read(name):
    with tcompress.create(name) as f:
        f.write("v", [1], lossless=True)
    assert (list(Path().iterdir()), read(name)) == ([Path(name)], [1])


def test_a_name_that_the_terminal_cannot_show_is_escaped():
    with tcompress.create("f.tcz") as f:
        f.write("θ", b"x", lossless=True)
    command, latin = [sys.executable, "-m", "tcompress", "info", "f.tcz"], {"PYTHONIOENCODING": "latin-1"}
    assert b"\\u03b8" in subprocess.run(command, env=os.environ | latin, capture_output=True, check=True).stdout


@on_linux
def test_netcdf_is_written_to_a_path_that_is_not_utf_8():
    (folder := Path(os.fsdecode(b"caf\xe9"))).mkdir()
    with tcompress.create("f.tcz") as f:
        f.write("v", [1, 2], lossless=True)
    tcompress.decode_file("f.tcz", folder / f"{folder}.nc")
    tcompress.encode_file(folder / f"{folder}.nc", "again.tcz", lossless=True)
    assert read("again.tcz") == [1, 2]
