"""Builds programs with the library, as the manual says, and runs them."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from c_plugin import require
from click.testing import CliRunner

from tcompress.cli import cli

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
# All ranks are on this machine, so they need only shared memory. Nothing tells a program where tcompress is.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name.startswith(("NUMBA_", "HOME"))} | {
    "UCX_TLS": "self,sm",
    "FI_PROVIDER": "shm",
}
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


def config(prefix, *options):
    require("cc", "ar")
    done = CliRunner().invoke(cli, ["config", "--folder", str(prefix), *options])
    assert done.exit_code == 0, done.output
    return shlex.split(done.stdout)


def build(prefix, compiler, source, *flags):
    """Return a program that is built in a folder of its own, beside the prefix."""
    require(compiler)
    folder = prefix.with_name(f"{prefix.name}-{source.name}-{compiler}")
    folder.mkdir(exist_ok=True)
    before = config(prefix, "--fortran", *["--mpi"] * ("mpi" in compiler)) if source.suffix == ".f90" else []
    command = [compiler, *flags, *before, source, *config(prefix, "--cflags", "--libs"), "-lm", "-o", "program"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / "program"


def on_ranks(ranks):
    """Return MPICH's launcher for one machine, which unlike its usual one opens no port."""
    launcher = shutil.which("mpiexec.gforker", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    if not launcher:
        pytest.skip("mpiexec.gforker is not installed: pip install mpich")
    return [launcher, "-n", str(ranks)]


def start(folder, *command):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(list(map(str, command)), cwd=folder, env=ENVIRONMENT, start_new_session=True, **pipes)


def run(folder, *command, status=0):
    """Return what a program and its helper printed, once both have ended."""
    with start(folder, *command) as program:
        try:
            output, errors = program.communicate(timeout=600)
        finally:
            program.kill()
    assert program.returncode == status, output + errors
    return output + errors
