"""Kernels compile once, say so, and are not stale, wherever the package is installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tcompress


@pytest.fixture
def installation(tmp_path):
    """A package with the real `jit`, and one kernel that takes a constant from another module."""
    package = tmp_path / "tcompress"
    for module in ("compiled/jit.py", "base/private.py"):
        (package / module).parent.mkdir(parents=True)
        shutil.copy(Path(tcompress.__file__).parent / module, package / module)
    (package / "__init__.py").touch()
    (package / "constants.py").write_text("ANSWER = 1")
    (package / "kernels.py").write_text(
        "from tcompress.compiled.jit import kernel\nfrom tcompress.constants import ANSWER\n"
        "@kernel\ndef answer(): return ANSWER"
    )
    return package


def run(package, cache_home, **variables):
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env |= {"XDG_CACHE_HOME": str(cache_home), "HOME": str(cache_home), **variables}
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


def test_loading_a_kernel_does_not_prepare_to_compile(installation, tmp_path):
    (installation / "kernels.py").write_text(
        "import sys, numpy\nfrom tcompress.compiled.jit import kernel\n"
        "@kernel\ndef total(values): return values.sum()\n"
        "def answer(): return total(numpy.arange(4)) + 100 * ('scipy.linalg' in sys.modules)"
    )
    assert [run(installation, tmp_path)[0] for _ in range(2)] == [106, 6]


def test_a_change_leaves_no_old_machine_code_behind(installation, tmp_path):
    for answer in (1, 2, 3):
        (installation / "constants.py").write_text(f"ANSWER = {answer}")
        assert run(installation, tmp_path)[0] == answer
    assert sorted(file.suffix for file in (installation / "__pycache__").iterdir()) == [".nbc", ".nbi"]


def test_code_with_bounds_checks_is_kept_apart(installation, tmp_path):
    messages = [run(installation, tmp_path, NUMBA_BOUNDSCHECK=checks)[1] for checks in "010"]
    assert [bool(message) for message in messages] == [True, True, False]


def test_with_no_writable_folder_it_still_runs(installation):
    (installation / "__pycache__").touch()
    answer, message = run(installation, installation / "__pycache__")
    assert answer == 1
    assert "NUMBA_CACHE_DIR" in message


def _with_other_machine_code(data):
    middle = data.index(b"ELF" if sys.platform == "linux" else b"__text")
    return data[:middle] + bytes(400) + data[middle + 400 :]


@pytest.mark.parametrize(
    ("suffix", "spoil"),
    [
        ("nbi", lambda data: data[: len(data) // 2]),
        ("nbi", lambda data: b"garbage"),
        ("nbc", lambda data: b""),
        ("nbc", _with_other_machine_code),
    ],
    ids=["cut index", "garbage index", "empty data", "garbage code"],
)
def test_a_spoilt_cache_is_rebuilt(installation, tmp_path, suffix, spoil):
    first = run(installation, tmp_path)
    (file,) = (installation / "__pycache__").glob(f"*.{suffix}")
    file.write_bytes(spoil(file.read_bytes()))
    assert run(installation, tmp_path) == first
    assert run(installation, tmp_path) == (1, "")


def test_a_full_cache_stops_no_job(installation, tmp_path):
    quota = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    (installation / "__init__.py").write_text(quota)
    answer, message = run(installation, tmp_path)
    assert answer == 1
    assert "cannot keep compiled kernels" in message


def test_after_warmup_a_job_compiles_nothing():
    code = """
import numpy as np, tcompress
from numba.core.caching import FunctionCache
from tcompress.cli import cli
from tcompress.plugins.numcodecs import Codec

cli(["warmup"], standalone_mode=False)
FunctionCache.load_overload = None  # every kernel that is not in memory yet comes this way
rng = np.random.default_rng(1)
rough = rng.normal(size=(9, 70, 80)).cumsum(1).cumsum(2)
for values in (rough, rough.astype("f4"), np.where(rough > 0, rough, np.nan), rough[0], rough.astype("i4")):
    for bounds in ({"range_error": 1e-2}, {"l2_error": 1e-4}, {"lossless": True}):
        tcompress.decode(tcompress.encode(values, **bounds))
z, y, x = np.ogrid[0:4:40j, 0:4:50j, 0:4:60j]
for limit in (0.1, 1e-4, 1e-7):
    codec = Codec(abs_error=limit, method="tucker")
    codec.decode(codec.encode(np.sin(x + np.cos(y * z)).astype("f4")))
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_blas_is_held_to_one_thread_from_any_thread_and_let_go_again():
    code = """
from concurrent.futures import ThreadPoolExecutor
from tcompress.base import blas as pool

def counts():
    return {library.num_threads for library in pool._blas().lib_controllers}

def held():
    with pool.one_blas_thread:
        return counts()

before = counts()
with ThreadPoolExecutor(1) as other:
    assert held() == other.submit(held).result() == held() == {1}
assert counts() == before
"""
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"OPENBLAS_NUM_THREADS": "2"}, check=True)
