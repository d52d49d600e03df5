"""Policies: what their rules come to, and what is refused."""

import tomllib

import numpy as np
import pytest
from sample_files import run, wave
from sample_trees import EXAMPLE_POLICY, paths_in, sample_tree, step

import tcompress
from tcompress.files.policy.patterns import matches

RANGE, ABSOLUTE, EXACT = {"range_error": 1e-3}, {"abs_error": 0.01}, {"lossless": True}


@pytest.mark.parametrize(
    ("rules", "keywords", "expected"),
    [
        ([{"variables": "absent", **ABSOLUTE, "floor": 1, "pointwise_rel_error": 0.1}], {}, [RANGE, RANGE]),
        ([{"variables": "Q*", **ABSOLUTE}], {}, [RANGE, RANGE | ABSOLUTE]),
        ([{"variables": "Q*", **ABSOLUTE, "range_error": "none"}], {}, [RANGE, ABSOLUTE]),
        ([{"range_error": {"Q1": 0.1}}, {"variables": "Q*", "range_error": 0.2}], {}, [RANGE, {"range_error": 0.2}]),
        ([{"variables": "T", "range_error": 0.1}, RANGE], {}, [RANGE, RANGE]),
        ([{"variables": "T", **ABSOLUTE}, EXACT], {}, [EXACT, EXACT]),
        ([{"lossless": ["T", "Q1"]}, {"variables": "Q?", **ABSOLUTE}], {}, [EXACT, RANGE | ABSOLUTE]),
        ([EXACT, {"files": "atm", **ABSOLUTE}], {}, [ABSOLUTE, ABSOLUTE]),
        ([{"files": "ocean/*", **EXACT}], {}, [RANGE, RANGE]),
        ([{"variables": "T", **RANGE}], {"range_error": 0.1}, [RANGE, {"range_error": 0.1}]),
        ([RANGE], {"lossless": ["T"]}, [EXACT, RANGE]),
        ([{"coords": ["lon", "lat"], "range_per": "lev", "shape": [3], "dtype": "f4"}], {}, [RANGE, RANGE]),
        ([{"chunks": {"lev": 1, "y": 15}}], {}, [RANGE, RANGE]),
    ],
)
def test_later_rules_win_and_a_file_need_not_have_the_names(tmp_path, rules, keywords, expected):
    source = step(tmp_path / "atm/x.nc", names=("T", "Q1"))
    result = tcompress.encode_file(source, tmp_path / "x.tcz", policy=RANGE | {"rule": rules}, **keywords)
    assert [each.bounds for each in result.variables] == [EXACT, *expected]


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("atm/**/*.nc", "atm/x.nc", True),
        ("atm/**/*.nc", "atm/a/b/x.nc", True),
        ("atm/*.nc", "old/atm/x.nc", False),
        ("atm/", "old/atm/x.nc", True),
        ("./x.nc", "atm/x.nc", False),
        ("run[1].nc", "run[1].nc", True),
        ("atm", "atmos/x.nc", False),
    ],
)
def test_patterns(pattern, path, expected):
    assert matches(pattern, path) == expected


def test_what_matched_nothing_in_the_whole_run_is_reported_also_on_a_rerun(tmp_path):
    policy = tomllib.loads(EXAMPLE_POLICY)
    policy["rule"] += [{"files": "ice/**", **EXACT}, {"files": "ocean", "variables": ["T", "PRECT"], **EXACT}]
    archive = sample_tree(tmp_path / "in")
    for options in ({"dry_run": True}, {}, {"remove": True}, {}):
        assert tcompress.encode_tree(archive, tmp_path / "out", policy=policy, **options).notes == [
            "rule 3 of the policy: ice/** matched no file",
            "rule 4 of the policy: PRECT matched no variable",
        ]


def test_a_policy_describes_raw_files_and_joins_named_ones(tmp_path, monkeypatch):
    monkeypatch.chdir(sample_tree(tmp_path / "in"))
    wave().tofile("field.bin")
    raw = '[[rule]]\nfiles = "*.bin"\nshape = [6, 30, 40]\ndtype = "f4"\neffort = "fast"\n'
    (tmp_path / "p.toml").write_text("\ufeff" + EXAMPLE_POLICY + raw, "utf-8")
    run("encode", "field.bin", "ocean/sea_1.nc", "ocean/sea_2.nc", "-o", "../few/", "--policy", "../p.toml")
    assert paths_in(tmp_path / "few") == ["field.tcz", "sea.tcz"]
    run("encode", ".", "-o", "../out", "--policy", "../p.toml", "--verify")
    run("decode", "../out", "-o", "../back")
    assert 0 < np.abs(np.fromfile("../back/field.bin", "f4") - wave().ravel()).max() <= 1e-3 * np.ptp(wave())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("range_eror = 1e-3", "p.toml: unknown key range_eror; did you mean range_error?"),
        ("lossless = true\n[[rule]]\nvariable = 'T'", "rule 1 of p.toml: unknown key variable; did you mean"),
        ("[[rules]]\nlossless = true", "did you mean rule?"),
        ("[rule]\nlossless = true", "double brackets"),
        ("files = '*.nc'", "belongs under"),
        ("workers = 2", "option of the run"),
        ("range_error = 1", "one percent is 0.01"),
        ("range_error = '0.1%'", "such as 0.001, with no quotes"),
        ("range_error = -1e-3", "must be a finite number"),
        ("range_error = 0,001", "is not TOML"),
        ("lossless = true\neffort = 'bets'", "must be one of fast, default, best"),
        ("lossless = true\nkeep_zeros = 'no'", "true or false"),
        ("range_error = 0.1\nlossless = 'true'", "true or false"),
        ("[[rule]]\nfiles = []\nlossless = true", "files must be"),
        ("[[rule]]\nvariables = 'T'\nconcat = 'time'", "for whole files"),
        ("lossless = true\n[[rule]]\nfiles = 'atm'", "sets nothing"),
        ("", "no bound is assumed"),
    ],
)
def test_a_wrong_policy_is_refused_before_any_work(tmp_path, monkeypatch, text, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    (tmp_path / "p.toml").write_text(text)
    assert message in run("encode", "in", "-o", "out", "--policy", "p.toml", status=1)
    assert not (tmp_path / "out").exists()
