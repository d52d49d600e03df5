"""Every BLAS is held to one thread, and then let go."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
from threadpoolctl import threadpool_info
from tcompress.base.blas import one_blas_thread

def threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

with one_blas_thread:
    import scipy.linalg
    with one_blas_thread:
        print(threads())
print(threads())
"""


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
def test_scipys_blas_is_held_though_it_is_loaded_later():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True).split() == [
        "{1}",
        "{2}",
    ]
