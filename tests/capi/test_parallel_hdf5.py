"""The examples of the filter with parallel HDF5, built as their first lines say."""

import subprocess

import h5py
import numpy as np
import pytest
from c_plugin import options, require
from programs import EXAMPLES, on_ranks, run

import tcompress.plugins.hdf5  # noqa: F401
from tcompress.filters.build import install

Y, X = np.ogrid[:96, :128]
FIELD = 280 + X * Y / 700


@pytest.fixture(scope="module")
def with_plugin(tmp_path_factory):
    require("cc")
    return "/usr/bin/env", f"HDF5_PLUGIN_PATH={install(tmp_path_factory.mktemp('plugin')).parent}"


def build(folder, compiler, language, declarations, source, bound):
    require(compiler)
    (folder / declarations).write_text(options(language, "--abs-error", str(bound)) + "\n")
    subprocess.run([compiler, "-shlib", "-I.", EXAMPLES / source, "-o", "program"], cwd=folder, check=True)
    return folder / "program"


def assert_filtered(path, expected, bound):
    with h5py.File(path) as file:
        assert file["T"].shape == expected.shape and 0 < np.abs(file["T"][...] - expected).max() <= bound
        assert file["T"].id.get_storage_size() < expected.nbytes / 10


def test_c_reopens_a_dataset_on_another_number_of_ranks(with_plugin, tmp_path):
    program = build(tmp_path, "h5pcc.mpich", "c", "filter.h", "parallel_hdf5.c", 0.01)
    for ranks in (1, 2):
        run(tmp_path, *with_plugin, *on_ranks(ranks), program)
    assert_filtered(tmp_path / "steps.h5", np.stack([FIELD, FIELD + 1]), 0.01)


def test_fortran_takes_parameters_with_the_highest_bit_set(with_plugin, tmp_path):
    program = build(tmp_path, "h5pfc.mpich", "fortran", "filter.inc", "parallel_hdf5.f90", 0.1)
    assert "-" in (tmp_path / "filter.inc").read_text()
    run(tmp_path, *with_plugin, *on_ranks(2), program)
    assert_filtered(tmp_path / "field.h5", FIELD, 0.1)
