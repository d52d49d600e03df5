"""The library from C. The scenarios, and most of their checks, are in serial.c."""

import signal
import subprocess
import sys

import numpy as np
import pytest
from programs import HERE, STRICT, build, run

import tcompress

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the programs look at /proc")
STEP, Y, X = np.ogrid[:12, :20, :30]
VALUES = (X * X + 3 * Y * (STEP + X)) / 64


@pytest.fixture(scope="module")
def program(prefix):
    return build(prefix, "cc", HERE / "serial.c", *STRICT, "-pthread")


def test_every_call_gives_what_python_gives_and_refuses_mistakes(program, tmp_path):
    run(tmp_path, program, "interrupted", "writing", "reading", "mistakes", "threads")
    with tcompress.create(tmp_path / "python.tcz") as file:
        stream = file.stream("T", VALUES.shape[1:], abs_error=0.01)
        for step in VALUES:
            stream.append(step)
    with tcompress.open(tmp_path / "run.tcz") as file, tcompress.open(tmp_path / "python.tcz") as python:
        for name in ("dense", "ghosted", "strided"):
            np.testing.assert_array_equal(file[name], python["T"])
        assert file["narrow"].dtype == "f4" and np.abs(file["narrow"][...] - VALUES).max() <= 0.01
        np.testing.assert_array_equal(file["last"], VALUES[-1])
        assert (file["clock"][...].tolist(), file["scalar"][()], file["nothing"].shape) == ([*range(7)], 1e300, (0, 3))
        assert (file.attrs["title"], file.attrs["cells"].tolist()) == ('it\'s "höt"', [20, 30])
        assert "T" not in file
    for name in ("main.tcz", "other.tcz"):
        with tcompress.open(tmp_path / name) as file:
            assert file["n"][...].tolist() == [*range(300)]
    assert (tmp_path / "inner" / "empty.tcz").exists()


def test_signals_threads_traps_and_forks_are_left_alone_and_exit_closes_the_file(program, tmp_path):
    # Without pipes, this does not wait for the helper, as a shell would not.
    subprocess.run([program, "undisturbed"], cwd=tmp_path, start_new_session=True, check=True, timeout=600)
    with tcompress.open(tmp_path / "run.tcz") as file:
        assert np.argwhere(np.isnan(file["T"])).tolist() == [[step, 1, 1] for step in range(5)]
    for name, attrs in {"child.tcz": {}, "unclosed.tcz": {"title": "kept"}}.items():
        with tcompress.open(tmp_path / name) as file:
            assert file.attrs == attrs


def test_a_killed_solver_keeps_every_step_and_restarts_at_once(program, tmp_path):
    with subprocess.Popen([program, "killed"], cwd=tmp_path, stdin=subprocess.PIPE) as solver:
        assert solver.wait(600) == -signal.SIGKILL
        run(tmp_path, program, "restarted")
    with tcompress.open(tmp_path / "run.tcz") as file:
        assert np.abs(file["T"][...] - VALUES).max() <= 0.01
    assert not (tmp_path / "unfinished.tcz").exists()


def test_an_error_in_the_background_reaches_the_solver_and_costs_no_flushed_step(program, tmp_path):
    run(tmp_path, program, "disk_full")
    with tcompress.open(tmp_path / "run.tcz") as file:
        assert file.check() == [] and not file["T"][0].any()


def test_a_killed_helper_is_an_error_and_the_solver_can_reopen_its_file(program, tmp_path):
    run(tmp_path, program, "helper_killed")
    with tcompress.open(tmp_path / "run.tcz") as file:
        assert file["T"][...].tolist() == [20]
