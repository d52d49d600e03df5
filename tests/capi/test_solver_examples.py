"""The examples for C and Fortran survive `kill -9`, and go on from their checkpoints."""

import os
import signal
import time

import numpy as np
from programs import EXAMPLES, STRICT, build, on_ranks, run, start

import tcompress


def checkpoint_after_a_kill(folder, *command):
    """Kill a long run with all its processes, once it has a checkpoint, and return the step of that."""
    with start(folder, *command, 10**6) as job:
        while job.poll() is None and not (folder / "checkpoint.tcz").exists():
            time.sleep(0.01)
        assert job.poll() is None, job.communicate()
        os.killpg(job.pid, signal.SIGKILL)
        job.communicate(timeout=600)
    with tcompress.open(folder / "checkpoint.tcz") as file:
        return file.attrs["step"]


def assert_conducts(path, u, rate, steps):
    with tcompress.open(path) as file:
        assert (file.check(), len(file["T"]), file["T"].dims[0], file["T"].dims[-1]) == ([], steps, "time", "x")
        for stored in file["T"][...]:
            assert np.abs(stored - u).max() <= 0.01 + 1e-9
            u = u + rate * sum(np.roll(u, shift, axis) - u for shift in (1, -1) for axis in range(u.ndim))


def test_the_c_solver(prefix, tmp_path):
    program = build(prefix, "cc", EXAMPLES / "heat.c", *STRICT, "-std=c99")
    first = checkpoint_after_a_kill(tmp_path, program)
    assert f"started at step {first};" in run(tmp_path, program, first + 5)
    y, x = np.ogrid[:60, :80]
    assert_conducts(tmp_path / "heat.tcz", 280 + 60 / (1 + ((y - 25) ** 2 + (x - y) ** 2) / 90), 0.2, first + 5)


def test_the_fortran_solver_restarts_on_another_number_of_ranks(prefix, tmp_path):
    program = build(prefix, "mpif90.mpich", EXAMPLES / "heat_mpi.f90", "-ffpe-trap=invalid,zero,overflow")
    first = checkpoint_after_a_kill(tmp_path, *on_ranks(2), program)
    assert f"started at step {first} on 3 ranks" in run(tmp_path, *on_ranks(3), program, first + 2)
    z, y, x = np.ogrid[1:25, 1:29, 1:33]
    start = 280 + 60 * np.exp(-((z - 10) ** 2 + (y - 14) ** 2 + (x - y) ** 2) / 90)
    assert_conducts(tmp_path / "heat.tcz", start, 0.15, first + 2)
