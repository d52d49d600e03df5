import json

import numpy as np
import pytest
from click.testing import CliRunner

from tcompress import InputError, tensors
from tcompress.cli import cli
from tcompress.cli.fit.table import SampleTable

CLEAN = "a,T °C,y\n1.5,-2000.25,3\n0.25,1e-3,4\n"


def run(*words):
    return CliRunner().invoke(cli, ["fit", *map(str, words)])


def read(tmp_path, text, encoding="utf-8", decimal=None):
    (tmp_path / "t.txt").write_bytes(text.encode(encoding))
    table = SampleTable(tmp_path / "t.txt")
    return table.names, table.numbers(table.names, decimal).tolist()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace(",", "\t").replace("\n", "\r\n"), "utf-16"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        (CLEAN + "Total,-2000.249,7\nMean:,-1000.1,3.5\n", "utf-8"),
        ("sep=;\n" + CLEAN.replace(",", ";").replace(".", ",").replace("2000", "2.000"), "utf-8"),
        ("Run 7, second try\n\n" + CLEAN.replace("\n", "\n,,\n") + "# done\n", "utf-8"),
        ("# " + CLEAN.replace("1e-3", "1D-3").replace("-2000.25", '"−2,000.25"'), "utf-8"),
        (CLEAN.replace("\n", ",\n").replace("y,\n", "y,\nm,K,s,\n"), "utf-8"),
        (",a,T °C,y\n0,1.5,-2000.25,3\n1,.25,1e-3,4\n", "utf-8"),
        ('"a" "T °C" "y"\n"1"  1.5 -2000.25 3\n"2" 0.25    0.001 4\n', "utf-8"),
        (CLEAN.replace("0.25,1e", "a,T °C,y\n0.25,1e"), "utf-8"),
    ],
)
def test_tables_as_people_save_them(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == (["a", "T °C", "y"], [[1.5, -2000.25, 3], [0.25, 1e-3, 4]])


@pytest.mark.parametrize("separator", ["\t", ";", "|", ",", ", "])
@pytest.mark.parametrize("label", ["run {}", "run {} of 2", "2024-01-0{} 12:00"])
@pytest.mark.parametrize("heading", ["id", "run name"])
def test_labels_may_hold_spaces(tmp_path, separator, label, heading):
    rows = [[heading, "x", "y"], [label.format(1), "5", "7"], [label.format(2), "6", "8"]]
    (tmp_path / "t.txt").write_text("Run 7 of 9\n" + "\n".join(map(separator.join, rows)))
    table = SampleTable(tmp_path / "t.txt")
    assert table.names == rows[0] and table.holds_only_text(heading)
    assert table.numbers(["x", "y"]).tolist() == [[5, 7], [6, 8]]


@pytest.mark.parametrize("text", ["x id y\n1,5 a 2,5\n3,5 b 4,5\n", "x y\tz\n1.5 2.5\t0\n3.5 4.5\t1\n"])
def test_spaces_still_separate_numbers(tmp_path, text):
    (tmp_path / "t.txt").write_text(text)
    assert SampleTable(tmp_path / "t.txt").numbers(["x", "y"]).tolist() == [[1.5, 2.5], [3.5, 4.5]]


def test_a_title_is_not_taken_for_the_header_of_a_table_with_row_numbers(tmp_path):
    assert read(tmp_path, "My results\na;b\n1;29\n30;76\n") == (["a", "b"], [[1, 29], [30, 76]])


def test_a_title_that_could_be_the_header_is_pointed_out(tmp_path):
    rows = "".join(f"{x},{x * x}\n" for x in range(2, 22))
    for title, target, doubted in [("Run 7, again", "again", True), ("# Run 7, again", "y", False)]:
        (tmp_path / "t.csv").write_text(f"{title}\nx,y\n{rows}")
        result = run(tmp_path / "t.csv", "--json", "--folds", 2)
        assert json.loads(result.stdout)["target"] == target and ("If line 1 is a title" in result.stderr) == doubted


def test_columns_without_names_are_numbered(tmp_path):
    assert read(tmp_path, " 1  2.5\n30  4\n") == (["1", "2"], [[1, 2.5], [30, 4]])


def test_a_doubtful_decimal_mark_is_asked_about(tmp_path):
    with pytest.raises(InputError, match=r"line 2.*'1,250'.*--decimal"):
        read(tmp_path, "a;b\n1,250;2\n3;4\n")
    assert read(tmp_path, "a;b\n1,250;2\n3;4\n", decimal=",")[1] == [[1.25, 2], [3, 4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,\n2,3\n4,5\n", "line 2, column 'b'"),
        ("a,b\nNA,1\n2,3\n4,5\n", "line 2, column 'a'"),
        ("a,b\n#DIV/0!,1\n2,3\n4,5\n", "line 2, column 'a'"),
        ("a,b\n2,3\n####,1\n4,5\n", "line 3, column 'a'"),
        ("a,b\n2,3\n4,5\n1,1e999\n", "line 4, column 'b'"),
        ("a,b\n2,3\n4,5\n6\n", "line 4: 1 cells"),
        ("a,b\n1,2\n3,4\n5,7\n9,13\n", "line 5: each number is the sum"),
        ("a,b\n2,5,3\n4,5,1\n", "header"),
        ("a,a\n1,2\n", "more than one column"),
        ("a,b\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_a_bad_table_is_refused_with_the_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.fixture
def samples(tmp_path):
    points = np.random.default_rng(0).uniform(0, 1, (40, 2))
    values = 1 + points[:, 0] * points[:, 1]
    np.savez(tmp_path / "s.npz", values=values, points=points)
    rows = (f"run{row},{value},{x},{y}\n" for row, (value, (x, y)) in enumerate(zip(values, points)))
    (tmp_path / "s.csv").write_text("id,Flow,x,y\n" + "".join(rows))
    return tmp_path


def test_csv_and_npz_give_the_same_model(samples):
    one = run(samples / "s.npz", "--json", "-o", samples / "model.npz")
    other = run(samples / "s.csv", "--json", "--target", "flow")
    one, other, note = json.loads(one.stdout), json.loads(other.stdout), other.stderr
    assert one["l2_error"] == other["l2_error"] < 1e-8 and other["inputs"] == ["x", "y"] and "id" in note
    assert tensors.load(samples / "model.npz")([0.5, 0.5]) == pytest.approx(1.25)


def test_a_large_mean_does_not_hide_a_useless_fit(tmp_path):
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "s.npz", points=rng.random((40, 2)), values=rng.normal(300, 1, 40))
    results = json.loads(run(tmp_path / "s.npz", "--json", "--folds", 2).stdout)
    assert results["l2_error"] < 0.02 and results["unexplained"] > 0.9


def test_summary_follows_the_options(samples):
    result = run(
        samples / "s.csv", "--target", "Flow", "--inputs", "X", "--basis", "x=cosine:2", "--folds", 2, "--piecewise"
    )
    assert "Flow as a function of x, from 40 samples" in result.output and "2-fold" in result.output


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--target", "z"], "no column 'z'"),
        (["--inputs", "x,y"], "both an input and the target"),
        (["--basis", "spline"], "legendre"),
        (["-o", "s.npz"], "--force"),
        (["-o", "s.csv", "--force"], "input"),
    ],
)
def test_mistakes_are_named_and_harm_nothing(samples, monkeypatch, words, message):
    monkeypatch.chdir(samples)
    before = {path: path.read_bytes() for path in samples.iterdir()}
    result = run("s.csv", *words)
    assert result.exit_code == 1 and message in result.stderr
    assert {path: path.read_bytes() for path in samples.iterdir()} == before


def test_the_sobol_indices_are_printed(tmp_path):
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 300))
    np.savez(tmp_path / "runs.npz", **{"a": a, "[b]": b, "values": a + 3 * a * b})
    result = run(tmp_path / "runs.npz", "--folds", 2)
    rows = {words[0]: words[1:] for words in map(str.split, result.stdout.splitlines()) if words}
    np.testing.assert_allclose(np.array([rows["a"], rows["[b]"]], float), [[0.25, 1], [0, 0.75]], atol=0.02)
    assert not result.stderr
    sobol = json.loads(run(tmp_path / "runs.npz", "--folds", 2, "--json").stdout)["sobol"]
    assert sobol["total"]["[b]"] == pytest.approx(float(rows["[b]"][1]), abs=1e-4)


def test_samples_that_contradict_the_indices_assumptions_are_named(tmp_path):
    a, b = np.random.default_rng(0).exponential(size=(2, 200))
    np.savez(tmp_path / "runs.npz", a=a, b=a + b, values=2 * a + b)
    doubts = run(tmp_path / "runs.npz", "--folds", 2, "--basis", "a=empirical").stderr
    assert "b is not distributed" in doubts and "a is not" not in doubts and "a and b are correlated" in doubts
