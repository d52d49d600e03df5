"""Choosing a bound, and seeing the loss."""

import json
import shlex
from html.parser import HTMLParser

import h5py
import numpy as np
import pytest
from sample_files import netcdf, run, wave

import tcompress
from tcompress import InputError, encode_file, report_file, tune_file, verify_file
from tcompress.files import sampling
from tcompress.files.report.gather import gather
from tcompress.files.work import Work
from tcompress.sources.model import SourceVariable


def test_the_command_that_tune_prints_gives_what_it_said(tmp_path):
    source = netcdf(tmp_path / "my run.nc")
    options = "--ladder 1e-2,1e-4 --exact rain --range-per time --no-keep-zeros --fill-value T=7 --json"
    tuning = json.loads(run("tune", source, *options.split()))
    result = json.loads(run(*shlex.split(tuning["commands"][1])[1:], "--json"))
    assert result["ratio"] == pytest.approx(tuning["ratios"][1], rel=0.05)
    stored = {each["name"]: each for each in result["variables"]}
    assert [field["name"] for field in tuning["fields"]] == ["T", "packed"]
    for field in tuning["fields"]:
        for figure in ("ratio", "max_error", "rms_error"):
            assert field["rungs"][1][figure] == pytest.approx(stored[field["name"]][figure], rel=0.03)
    assert "rms error" in run("tune", source)


@pytest.fixture
def uneven(tmp_path, monkeypatch):
    """A variable of many chunks, a third of which are empty, in a file that counts as large."""
    monkeypatch.setattr(sampling, "FULL_CELLS", 1)
    monkeypatch.setattr(sampling, "PROBED_CELLS", 1)
    monkeypatch.setattr(sampling, "PROBE_CELLS", 2048)
    values = wave((96, 128, 128))
    values += np.random.default_rng(0).normal(size=values.shape) * np.linspace(0, 1, 128) ** 2
    values[:32] = np.nan
    np.save(tmp_path / "in.npy", values)
    return tmp_path / "in.npy"


def test_a_sample_predicts_an_uneven_variable(uneven):
    tuning = tune_file(uneven, ladder=[1e-3], memory=2**21)
    summary = encode_file(uneven, uneven.with_suffix(".tcz"), range_error=1e-3, memory=2**21)
    assert tuning.sampled < 0.2
    assert tuning.ratios[0] == pytest.approx(summary.ratio, rel=0.2)


def test_a_ratio_is_reached_from_samples(uneven):
    summary = encode_file(uneven, uneven.with_suffix(".tcz"), ratio=12, memory=2**21)
    assert 12 <= summary.raw_bytes / uneven.with_suffix(".tcz").stat().st_size <= 12 * 1.05
    assert verify_file(uneven.with_suffix(".tcz"), uneven)


def test_a_ratio_is_reached_or_explained(tmp_path):
    source, target = netcdf(tmp_path / "in.nc", steps=30), tmp_path / "out.tcz"
    summary = encode_file(source, target, ratio=8, range_error={"packed": 0.01})
    assert 8 <= summary.ratio <= 8 * 1.05
    bounds = {each.name: each.bounds.get("range_error") for each in summary.variables}
    assert bounds["T"] == bounds["rain"] != bounds["packed"] == 0.01
    assert verify_file(target, source)
    assert "with no loss" in encode_file(source, target, ratio=1, overwrite=True).notes[0]
    with pytest.raises(InputError, match=r"out of reach.*lat"):
        encode_file(source, tmp_path / "never.tcz", ratio=1000)
    assert not (tmp_path / "never.tcz").exists()


def test_the_reports_figures_agree_with_numpy(tmp_path):
    values = wave((20, 70, 1300), dtype="f8")
    values[:, :9] = np.nan
    with tcompress.create(tmp_path / "a.tcz") as file:
        file.write("v", values, abs_error=0.02, chunks=(20, 35, 650))
    with tcompress.open(tmp_path / "a.tcz") as file:
        loss = gather(SourceVariable("v", values), file["v"]._stored, Work.of(memory=2**20), lambda _: None)
        decoded = file["v"][...]
    error = decoded - values
    assert np.array_equal(loss.section.values[:, 0], np.stack([values, decoded])[:, 10, :, ::3], equal_nan=True)
    assert loss.bias == pytest.approx(np.nanmean(error))
    assert np.abs(loss.histogram - np.histogram(error, loss.edges)[0]).max() <= 1
    for axis, figure in loss.gradient_errors.items():
        steps = [np.nanmean(np.diff(each, axis=axis) ** 2) for each in (error, values)]
        assert figure == pytest.approx(np.sqrt(steps[0] / steps[1]), rel=0.03)
    # By Parseval's theorem, the error's mean power is its variance.
    assert loss.spectrum.power[2].mean() * loss.scale**2 == pytest.approx(np.nanvar(error), rel=0.15)


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.found = []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.found.append((tag, dict(attrs)))


def test_the_page_is_self_contained_and_escapes_names(tmp_path):
    pytest.importorskip("matplotlib")
    hostile = '"><script>$\\x$'
    points = np.random.default_rng(0).uniform(size=(4500, 2))
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file[hostile] = wave()
        file[hostile].attrs.update({"units": hostile, "long_name": hostile, hostile: hostile})
        file[hostile].dims[2].label = hostile
        file["line"], file["waves"] = wave((5000,), dtype="f8") * 1e300, wave() * 1j + 1
        file["void"], file["mesh"], file["where"] = wave() * np.nan, points.sum(axis=1), points
    bounds = {"range_error": {"*": 1e-3, "waves": None}, "pointwise_rel_error": {"waves": 0.01}}
    encode_file(tmp_path / "in.h5", tmp_path / "in.tcz", coords="where", **bounds)
    run("report", tmp_path / "in.h5", tmp_path / "in.tcz")
    page = (tmp_path / "in.html").read_text()
    assert "Breach" not in page
    with tcompress.open(tmp_path / "in.tcz") as file:
        notebook = file._repr_html_() + file[hostile]._repr_html_()
    assert "range_error=0.001" in notebook
    tags = Tags(page + notebook).found
    assert "script" not in {tag for tag, _ in tags}
    sources = [attrs["src"] for _, attrs in tags if "src" in attrs]
    assert [source.split(",")[0] for source in sources] == ["data:image/png;base64"] * 5


def test_a_report_draws_values_at_the_ends_of_float64(tmp_path):
    pytest.importorskip("matplotlib")
    np.save(tmp_path / "in.npy", 1.7e308 * np.sin(np.arange(6400.0) / 9).reshape(80, 80))
    encode_file(tmp_path / "in.npy", tmp_path / "in.tcz", range_error=1e-3)
    assert "<img" in report_file(tmp_path / "in.npy", tmp_path / "in.tcz", tmp_path / "page.html").read_text()


def test_a_report_on_a_filtered_file_shows_a_breach(tmp_path):
    pytest.importorskip("matplotlib")
    encode_file(netcdf(tmp_path / "in.nc"), tmp_path / "out.nc", range_error=1e-3)
    other = netcdf(tmp_path / "other.nc", seed=5)
    page = report_file(other, tmp_path / "out.nc", tmp_path / "page.html", variables=["T"]).read_text()
    assert (page.count("<img"), "Breach: range_error is" in page) == (1, True)
