"""The examples run as they stand. The one for MPI is run in test_mpi.py."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("name", "library", "limit"),
    [("dask_cluster", "distributed", 2e-4), ("object_store", "fsspec", 1e-3), ("hdf5_filter", "h5py", 0.01)],
)
def test_an_example_reports_an_error_within_its_bound(tmp_path, name, library, limit):
    pytest.importorskip(library)
    output = subprocess.check_output([sys.executable, EXAMPLES / f"{name}.py"], cwd=tmp_path, text=True)
    assert 0 < max(map(float, re.findall(r"largest error:? (\S+)", output))) <= limit
