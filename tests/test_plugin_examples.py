import re
import runpy
from pathlib import Path


def test_the_solver_appends_through_the_filter(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "hdf5_filter.py"))
    figures = re.findall(r"(\d+) times smaller, largest error (\S+)", capsys.readouterr().out)
    assert [int(ratio) > 20 and float(error) <= 0.01 for ratio, error in figures] == [True, True]
