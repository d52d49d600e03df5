"""The library under MPI. Most of the checks are in ranks.c."""

import sys

import numpy as np
import pytest
from programs import HERE, build, on_ranks, run

import tcompress


@pytest.mark.skipif(sys.platform != "linux", reason="the program looks at /proc")
def test_any_communicator_and_a_failure_on_one_rank_is_one_on_all(prefix, tmp_path):
    run(tmp_path, *on_ranks(3), build(prefix, "mpicc.mpich", HERE / "ranks.c", "-Wall", "-Werror"))
    i = np.arange(400 * 300, dtype="u4").reshape(400, 300)
    with tcompress.open(tmp_path / "part.tcz") as file:
        np.testing.assert_array_equal(file["noise"], (i * i * 2654435761) ^ (i * i * i * 40503 >> 7))
        assert file["noise"].summary.nbytes > 2**18
        assert (file["whole"][...].tolist(), file.attrs) == ([400, 300], {"rank": 0})
        assert (file["scalar"][()], file["clock"][...].tolist()) == (0, [0, 1, 0])
    with tcompress.open(tmp_path / "all.tcz") as file:
        assert file["v"][...].tolist() == [[0, 2]] * 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["all.tcz", "part.tcz"]
