"""The Fortran module. More of the checks are in arrays.f90."""

import numpy as np
from programs import HERE, STRICT, build, run

import tcompress


def test_arrays_of_any_rank_are_stored_in_fortrans_order(prefix, tmp_path):
    flags = *STRICT, "-std=f2018", "-ffpe-trap=invalid,zero,overflow", "-fcheck=bounds,pointer"
    run(tmp_path, build(prefix, "gfortran", HERE / "arrays.f90", *flags))
    step, y, x = np.ogrid[1:5, 1:5, 1:6]
    values = 100 * step + 10 * y + x
    with tcompress.open(tmp_path / "run.tcz") as file:
        assert (file["T"].dims, file["T"].dtype, file["T"].chunk_shape) == (("time", "y", "x"), "f4", (3, 2, 5))
        assert np.abs(file["T"][...] - values).max() <= 1e-3
        assert file["time"][...].tolist() == [0.5, 1, 1.5]
        np.testing.assert_array_equal(file["seven"], np.arange(1, 49).reshape(2, 2, 2, 1, 3, 1, 2))
        assert np.abs(file["section"][...] - values[-1, ::-1, ::2]).max() <= 4e-3
        assert file["section"].bounds.range_per == 0
        assert file["wave"][...].tolist() == [411 + 1j, 412 + 1j]
        assert (file.attrs["title"], file.attrs["dt"], file.attrs["cells"].tolist()) == ("heat", 0.5, [5, 4])
