import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import datasets
import tcompress
from bench.__main__ import main


@pytest.fixture
def cube():
    z, y, x = np.ogrid[:12, :20, :24]
    return (np.sin(z / 4 + y / 7) * np.cos(x / 5)).astype("f4")


@pytest.mark.parametrize(
    "name", ["CLDICE_1_12_20_24.f32", "SDRBENCH-Miranda-12x20x24/density.D64", "12x20x24/Uf48.bin.f32", "a.npz"]
)
def test_loaders_find_the_shape_and_type(tmp_path, cube, name):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".npz":
        np.savez(path, x=np.arange(24), field=cube)
    else:
        cube.astype("<f8" if path.suffix == ".D64" else "<f4").tofile(path)
    assert datasets.find_fields(tmp_path) == [path]
    np.testing.assert_array_equal(datasets.load(path), cube)


def test_a_raw_file_that_fits_no_shape_is_refused(tmp_path, cube):
    cube.tofile(path := tmp_path / "T_12x20x25.f32")
    with pytest.raises(ValueError, match=r"5760 values.*--shape"):
        datasets.load(path)


def test_simulations_follow_their_seed_and_are_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    first, other = datasets.simulated("tsunami", 1), datasets.simulated("tsunami", 2)
    assert not np.array_equal(first, other, equal_nan=True)
    monkeypatch.delitem(datasets.SIMULATIONS, "tsunami")
    np.testing.assert_array_equal(datasets.simulated("tsunami", 1), first)


def bench(folder, *words):
    return CliRunner().invoke(main, [str(folder), "-o", str(folder / "out"), "--max", "1e-3", *words])


def test_the_benchmark_writes_tables_and_charts(tmp_path, cube):
    np.save(tmp_path / "holes.npy", np.where(cube > 0.8, np.nan, cube).astype(">f8"))
    np.save(tmp_path / "five.npy", cube.reshape(2, 2, 3, 20, 24))
    np.save(tmp_path / "flat.npy", np.ones(9))
    run = bench(tmp_path, "--rms", "1e-3", "--only", "sz3,sperr,zfp,default")
    assert run.exit_code == 0, run.output
    assert "skipped flat: it is constant" in run.output
    rows = json.loads((tmp_path / "out/results.json").read_text())
    assert [{*row} for _, row in rows] == [{"sz3", "sperr", "zfp", "default"}, {"sz3", "sperr", "default"}] * 2
    assert "| holes | 0.001 |" in (tmp_path / "out/results.md").read_text()
    assert len(list(tmp_path.glob("out/*.png"))) == 4


def test_the_benchmark_notices_a_broken_bound(tmp_path, cube, monkeypatch):
    np.save(tmp_path / "cube.npy", cube)
    monkeypatch.setattr(tcompress, "decode", lambda blob, workers: cube + 0.0021)
    run = bench(tmp_path, "--only", "default")
    assert run.exit_code == 1
    assert "broke its bound on cube" in run.output


@pytest.mark.parametrize(
    ("words", "row"),
    [
        (["bench.hdf5_filter"], "| cube |"),
        (["bench.tiers"], "| `cube` |"),
        (["bench.interfaces", "reductions", "slices", "--field"], "| preview at a quarter |"),
    ],
)
def test_the_other_benchmarks_run(tmp_path, cube, words, row):
    np.save(tmp_path / "cube.npy", cube)
    command = [sys.executable, "-m", *words, tmp_path / "cube.npy"]
    assert row in subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)


def test_the_extras_give_a_row_for_each_case(tmp_path):
    from bench import extras

    z, y, x = np.ogrid[0:3:34j, 0:3:40j, 0:3:36j]
    np.save(tmp_path / "wave.npy", np.sin(x * y + z).astype("f4"))
    result = CliRunner().invoke(extras.main, [str(tmp_path)])
    assert result.exit_code == 0, result.output
    assert all(case in result.output for case in ("zstd 9", "1e-09", "Two workers", "A point's series", "(32, 32, 32)"))


def test_the_tensor_benchmarks_run(tmp_path, cube, monkeypatch):
    from bench import hierarchical, trains

    monkeypatch.setattr(trains, "LENGTH", 6)
    monkeypatch.setattr(trains, "FUNCTIONS", {name: trains.FUNCTIONS[name] for name in ("Coulomb", "Spherical wave")})
    output = CliRunner().invoke(trains.main, ["--seeds", "1"], catch_exceptions=False).output
    assert "| Coulomb, 6 axes |" in output and "| `a.inner(b)`, exact |" in output
    np.save(tmp_path / "cube.npy", np.tile(cube, 2))
    output = CliRunner().invoke(hierarchical.main, [str(tmp_path), "--rms", "1e-3"], catch_exceptions=False).output
    assert "| cube | 0.001 |" in output and "nan" not in output
