"""Kernels compile once, say so, and are not stale, wherever the package is installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import tcompress
from tcompress.cli import cli


@pytest.fixture
def installation(tmp_path):
    """A package with the real `jit`, and one kernel that takes a constant from another module."""
    package = tmp_path / "tcompress"
    (package / "compiled").mkdir(parents=True)
    shutil.copy(Path(tcompress.__file__).parent / "compiled" / "jit.py", package / "compiled")
    (package / "__init__.py").touch()
    (package / "constants.py").write_text("ANSWER = 1")
    (package / "kernels.py").write_text(
        "from tcompress.compiled.jit import kernel\nfrom tcompress.constants import ANSWER\n"
        "@kernel\ndef answer(): return ANSWER"
    )
    return package


def run(package, cache_home):
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env |= {"XDG_CACHE_HOME": str(cache_home), "HOME": str(cache_home)}
    command = [sys.executable, "-B", "-c", "from tcompress.kernels import answer; print(answer())"]
    result = subprocess.run(command, cwd=package.parent, env=env, capture_output=True, text=True, check=True)
    return int(result.stdout), result.stderr


def test_a_read_only_installation_compiles_once_and_again_after_a_change(installation, tmp_path):
    (installation / "__pycache__").touch()  # unlike permissions, this also stops root from writing there
    answer, message = run(installation, tmp_path / "home")
    assert (answer, message.count("compiling")) == (1, 1)
    assert run(installation, tmp_path / "home") == (1, "")
    (installation / "constants.py").write_text("ANSWER = 2")
    assert run(installation, tmp_path / "home") == (2, message)


def test_with_no_writable_folder_it_still_runs(installation):
    (installation / "__pycache__").touch()
    answer, message = run(installation, installation / "__pycache__")
    assert answer == 1
    assert "NUMBA_CACHE_DIR" in message


def test_warmup_compiles_every_kernel_of_the_codec():
    from numba.core.dispatcher import Dispatcher

    assert CliRunner().invoke(cli, ["warmup"]).exit_code == 0
    modules = [module for name, module in sys.modules.items() if name.startswith("tcompress.codec.")]
    functions = [each for module in modules for each in vars(module).values() if isinstance(each, Dispatcher)]
    kernels = [each for each in functions if each.targetoptions.get("nogil")]
    assert kernels
    assert [each.__name__ for each in kernels if not each.signatures] == []
