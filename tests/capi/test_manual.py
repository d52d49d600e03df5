"""The programs in the manual build and run as they stand."""

import re

import pytest
from programs import HERE, STRICT, build, run

import tcompress

PAGE = (HERE.parents[1] / "docs" / "c-and-fortran.md").read_text("utf-8")


@pytest.mark.parametrize(("language", "compiler", "suffix"), [("c", "cc", "c"), ("fortran", "gfortran", "f90")])
def test_a_program_stores_its_steps(prefix, tmp_path, language, compiler, suffix):
    source = tmp_path / f"solver.{suffix}"
    source.write_text(re.search(f"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)[1])
    run(tmp_path, build(prefix, compiler, source, *STRICT))
    with tcompress.open(tmp_path / "run.tcz") as file:
        assert (file["T"].dims, file["T"].shape) == (("time", "y", "x"), (100, 60, 80))
        assert file["T"][:, 30, 40] == pytest.approx(range(1, 101), abs=0.01)
