"""Many ranks write one file."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from mpi_ranks import BOUNDS, LOCAL, SIDE, SLOW, VALUES
from promises import assert_promises

import tcompress
from tcompress.container.read.file import StoredFile

HERE = Path(__file__).parent
# MPICH's launcher for one machine, which unlike its usual one opens no port.
MPIEXEC = shutil.which("mpiexec.gforker", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
pytestmark = pytest.mark.skipif(not (MPIEXEC and find_spec("mpi4py")), reason="needs mpi4py and mpich")


def mpiexec(folder, ranks, *arguments, script=HERE / "mpi_ranks.py"):
    command = [MPIEXEC, "-n", str(ranks), sys.executable, "-m", "mpi4py", script, *arguments]
    # All ranks are on this machine, so they need only shared memory.
    local = {"UCX_TLS": "self,sm", "FI_PROVIDER": "shm", "PYTHONPATH": f"{HERE.parent}:{HERE.parents[1]}"}
    return subprocess.run(command, cwd=folder, env=os.environ | local, capture_output=True, text=True, timeout=300)


def test_uneven_regions_a_restart_on_fewer_ranks_and_errors(tmp_path):
    for ranks, scenarios in ((4, ["start"]), (3, ["restart", "errors"])):
        result = mpiexec(tmp_path, ranks, *scenarios)
        assert result.returncode == 0, result.stderr
    with tcompress.open(tmp_path / "run.tcz") as f:
        assert (f.check(), f.attrs, f["x"][5]) == ([], {"ranks": 3}, 5)
        for name, bounds in BOUNDS.items():
            for length in range(1, len(VALUES) + 1):
                assert_promises(VALUES[:length], f[name][:length], fill_value=-9999, limits=VALUES, **bounds)
        assert_promises(LOCAL, f["local"][...], rms_error=1e-2)
        assert f["local"].summary.rms_error > 0.8e-2  # by itself the one busy rank could use only half
        assert_promises(VALUES[-1], f["last"][...], fill_value=-9999, psnr=60)
    with tcompress.open(tmp_path / "run.tcz", tier=0) as f:
        assert f["last"].bounds.psnr == 40
        assert_promises(VALUES[-1], f["last"][...], fill_value=-9999, psnr=40)
    with tcompress.open(tmp_path / "errors.tcz") as f:
        assert np.array_equal(f["v"], [[0] * 3, [1] * 3, [2] * 3])
        assert np.array_equal(f["sides"][...] > SIDE, VALUES[:3] > SIDE)
    with tcompress.open(tmp_path / "full.tcz") as f:
        assert np.array_equal(f["v"], [[1] * 3])


def test_many_streams_still_get_long_chunks(tmp_path):
    result = mpiexec(tmp_path, 3, "starved")
    assert result.returncode == 0, result.stderr
    file = StoredFile(tmp_path / "starved.tcz")
    for name in ("v0", "v1"):
        assert_promises(SLOW, file[name][...], range_error=2e-3)
        assert max(entry.box.shape[0] for entry in file[name].entries()) >= 12
    file.close()


def test_a_rank_that_fails_inside_the_solver_ends_the_job(tmp_path):
    result = mpiexec(tmp_path, 2, "deadlock")
    assert result.returncode != 0
    assert "the solver diverged" in result.stderr


def test_sigterm_keeps_every_step(tmp_path):
    assert mpiexec(tmp_path, 2, "terminated").stderr.count("signaled with Terminated") == 2
    with tcompress.open(tmp_path / "terminated.tcz") as f:
        assert f["v"][...].tolist() == [[0, 1]]


def test_the_example_restarts(tmp_path):
    for ranks, steps in ((2, "25"), (1, "30")):
        result = mpiexec(tmp_path, ranks, steps, script=HERE.parents[1] / "examples" / "heat_mpi.py")
        assert result.stdout.startswith(f"{steps} steps"), result.stderr
    with tcompress.open(tmp_path / "heat.tcz") as f:
        heat = f["T"][...].mean(axis=(1, 2, 3))
    assert np.ptp(heat) <= 0.02  # conduction conserves it
