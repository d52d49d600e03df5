"""Conditions among the variables of whole files: the command line, policies, `verify` and `report`."""

import shutil

import h5py
import netCDF4
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from promises import smooth
from quantities import assert_kept, computed, scale_of
from sample_files import add, netcdf, run

import tcompress

SHAPE = (4, 30, 36)
SPEED, VORTICITY = "sqrt(u**2 + v**2)", "gradient(v, x, axis='x') - gradient(u, axis='y')"
# Each expression, as NumPy takes it.
EXPRESSIONS = {
    VORTICITY: "gradient(v, x, axis=2) - gradient(u, axis=1)",
    "sum(Y, axis='species')": "sum(Y, axis=1)",
    "mean(T * cos(deg2rad(y)), axis=(y, x))": "mean(T * cos(deg2rad(y))[:, None], axis=(1, 2))",
    "Y * T / 280": "Y * T[:, None] / 280",
    **{text: text for text in (SPEED, "u * v", "u / (v + 4)", "arctan2(u, v)", "coarsen(T, 4)", "(T / 280)**u")},
    **{
        text: text
        for text in (
            "coarsen(u**2 + v**2, 2)",
            "sum(u * v)",
            "mean(u * v**2 - 2 * u * T + v, axis=2)",
            "sum(u * v * T, 1)",
            "where(u > v, T, 0)",
            "maximum(u, v) - u",
        )
    },
}


def model(path, seed=0):
    """Write a file with land, a packed field, species and a field of limits."""
    with netCDF4.Dataset(path, "w") as file:
        for name, length in zip(("time", "y", "x", "species"), (*SHAPE, 3)):
            file.createDimension(name, length)
        add(file, "time", np.arange(4.0) + 4 * seed, "time", units="days since 2000-01-01")
        add(file, "y", np.linspace(-80, 80, SHAPE[1]), "y", units="degrees_north")
        add(file, "x", np.geomspace(1, 40, SHAPE[2]), "x")
        for number, name in enumerate("uv"):
            values = smooth(SHAPE, "f4", seed + number, 0.05)
            values[:, 3 + number : 8, 5:11] = -999
            add(file, name, values, options={"zlib": True}, _FillValue=np.float32(-999))
        packed = (smooth(SHAPE, "f4", seed + 2, 0.05) * 5000).astype("i2")
        add(file, "T", packed, scale_factor=np.float32(0.002), add_offset=np.float32(280))
        shares = np.exp(smooth((4, 3, *SHAPE[1:]), "f4", seed + 3))
        add(file, "Y", shares / shares.sum(axis=1, keepdims=True), ("time", "species", "y", "x"))
        add(file, "spread", 0.02 * 3 ** smooth(SHAPE[:0:-1], "f4", 9), ("x", "y"))
    return path


def physical(path):
    with netCDF4.Dataset(path) as file:
        file["T"].set_auto_scale(False)
        values = {name: np.ma.filled(each[...].astype(float), np.nan) for name, each in file.variables.items()}
    return values | {"T": values["T"] * float(np.float32(0.002)) + 280}


def restored(archive):
    tcompress.decode_file(archive, path := archive.with_suffix(".back.nc"), overwrite=True)
    return physical(path)


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return model(tmp_path / "run.nc")


def check(folder, texts, share, **keywords):
    before = physical(source := model(folder / "run.nc"))
    limits = {text: share * scale_of(computed(EXPRESSIONS[text], **before)) for text in texts}
    tcompress.encode_file(source, folder / "run.tcz", range_error=0.02, derived=limits, effort="default", **keywords)
    after, verification = restored(folder / "run.tcz"), tcompress.verify_file(folder / "run.tcz", source)
    assert verification and {each.expression for each in verification.derived} == set(texts)
    for each in verification.derived:
        assert_kept(text := EXPRESSIONS[each.expression], limits[each.expression], before, after)
        worst = np.nanmax(np.abs(computed(text, **after) - computed(text, **before)))
        assert each.max_error == pytest.approx(worst, abs=1e-3 * each.limit)


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_an_expression_of_several_variables_holds_across_chunks(tmp_path, text):
    check(tmp_path, [text], 1e-4, chunks={"time": 3, "y": 17, "species": 2})


@settings(max_examples=4, deadline=None, derandomize=True, database=None)
@given(st.sets(st.sampled_from(list(EXPRESSIONS)), min_size=2, max_size=4), st.integers(13, 30), st.integers(15, 36))
def test_several_expressions_hold_together(tmp_path_factory, texts, rows, columns):
    check(tmp_path_factory.mktemp("derived"), sorted(texts), 1e-3, chunks={"y": rows, "x": columns})


def test_the_command_line_keeps_records_measures_and_draws_all_three_kinds(source):
    options = "--derived", f"{SPEED} <= 1d-2", "--threshold", "T=273.15,280", "--abs-error", "u=@spread"
    assert f"derived: {SPEED} <= 0.01" in run("encode", source, "--range-error", 0.02, *options, "--verify")
    before, after = physical(source), restored(source.with_suffix(".tcz"))
    assert_kept(SPEED, 0.01, before, after)
    assert all(np.array_equal(np.sign(before["T"] - each), np.sign(after["T"] - each)) for each in (273.15, 280))
    assert not np.any(np.abs(after["u"] - before["u"]) > before["spread"].T)
    with tcompress.open("run.tcz") as file:
        assert (file["T"].bounds.thresholds, file["u"].bounds.limits) == ((273.15, 280), "@spread")
        assert file["u"].bounds.derived == file["v"].bounds.derived == ((SPEED, 0.01),)
    assert "thresholds 273.15 280" in run("info", "run.tcz") and SPEED in run("verify", "run.tcz", source)
    run("report", source, "run.tcz", "--var", "v")
    assert f"Derived: <code>{SPEED}</code>" in source.with_suffix(".html").read_text("utf-8")


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"derived": {"diff(u)": 1e-3}}, "diff(u) is off by"),
        ({"thresholds": {"u": 0.5}}, "changed their side of 0.5"),
        ({"abs_error": {"u": "@spread"}}, "past their own limits"),
        ({"abs_error": {"u": np.linspace(1e-4, 1, SHAPE[2])}}, "past their own limits"),
    ],
)
def test_verify_finds_a_broken_condition(source, keywords, complaint):
    tcompress.encode_file(source, "run.tcz", range_error=0.02, verify=True, **keywords)
    with netCDF4.Dataset(source, "a") as file:
        file["u"][..., ::2] += 0.01
    assert complaint in run("verify", "run.tcz", source, status=1)


def test_limits_too_many_to_record_are_kept_and_verify_says_what_it_cannot_check(source):
    limits = np.random.default_rng(0).uniform(0.01, 0.1, SHAPE)
    result = tcompress.encode_file(source, "run.tcz", abs_error={"u": limits}, verify=True)
    assert any("too many to record" in note for note in result.notes)
    assert not np.any(np.abs(restored(source.with_suffix(".tcz"))["u"] - physical(source)["u"]) > limits)


def test_a_policy_gives_each_file_the_expressions_that_it_has_variables_for(source, tmp_path):
    (tree := tmp_path / "tree").mkdir()
    shutil.copy(source, tree)
    np.save(tree / "other.npy", smooth((40, 40)))
    (tmp_path / "policy.toml").write_text(f"""
        range_error = 0.02
        derived = {{ "{SPEED}" = 0.5, "diff(T)" = 0.1, "wrong**2" = 1 }}
        [[rule]]
        files = "run.nc"
        derived = {{ "{SPEED}" = 0.01, "diff(T)" = "none" }}
        [[rule]]
        variables = "u"
        thresholds = [0, 1]
        abs_error = "@spread"
    """)
    assert "wrong matched no variable" in run("encode", tree, "-o", "packed", "--policy", "policy.toml", "--verify")
    with tcompress.open("packed/run.nc.tcz") as file:
        assert file["T"].bounds.derived is None
        bounds = file["u"].bounds
        assert (bounds.derived, bounds.thresholds, bounds.limits) == (((SPEED, 0.01),), (0, 1), "@spread")


def test_one_expression_serves_every_group_that_has_its_variables(tmp_path):
    fields = {f"{group}/{name}": smooth((70, 70), seed=ord(group) + ord(name)) for group in "ab" for name in "uv"}
    with h5py.File(tmp_path / "blocks.h5", "w") as file:
        file.update(fields)
    tcompress.encode_file(tmp_path / "blocks.h5", tmp_path / "b.tcz", range_error=0.02, derived={"u * v": 1e-3})
    with tcompress.open(tmp_path / "b.tcz") as file:
        for group in "ab":
            pair = ({name: each[f"{group}/{name}"][...] for name in "uv"} for each in (fields, file))
            assert_kept("u * v", 1e-3, *pair)


def test_a_running_total_keeps_its_order_too(tmp_path):
    total = np.cumsum(np.maximum(smooth((8, 24, 24), noise=0.1), 0), axis=0)
    np.save(tmp_path / "total.npy", total)
    keywords = {"range_error": 0.01, "thresholds": 2, "derived": {"diff(x, axis=0)": 0.01}}
    tcompress.encode_file(tmp_path / "total.npy", tmp_path / "t.tcz", verify=True, **keywords)
    with tcompress.open(tmp_path / "t.tcz") as file:
        decoded = next(iter(file.values()))[...]
    assert np.diff(decoded, axis=0).min() >= 0 and np.array_equal(decoded > 2, total > 2)
    assert_kept("diff(x, axis=0)", 0.01, {"x": total}, {"x": decoded})


def test_joined_files_keep_a_limit_across_their_seam_and_thresholds_across_an_append(source, tmp_path):
    source = source.rename(tmp_path / "run1.nc")
    second, joining = model(tmp_path / "run2.nc", seed=1), ("--concat", "time", "--range-error", 0.02, "--verify")
    run("encode", source, second, "-o", "all.tcz", *joining, "--derived", "diff(u, axis='time')<=1e-3")
    with tcompress.open("all.tcz") as file:
        seam = physical(second)["u"][0] - physical(source)["u"][-1]
        assert np.nanmax(np.abs(file["u"][4].astype(float) - file["u"][3] - seam)) <= 1e-3
    assert "only all the originals can show the further limits of u" in run("verify", "all.tcz", second)
    third = model(tmp_path / "run3.nc", seed=2)
    assert "derived cannot be kept for u" in run("encode", third, "-o", "all.tcz", "--append", status=1)
    run("encode", source, "-o", "grown.tcz", "--append", *joining, "--threshold", "u=0.5")
    assert "keeps the archive's" in run("encode", second, "-o", "grown.tcz", "--append", "--threshold", 1, status=1)
    run("encode", second, "-o", "grown.tcz", "--append")
    with tcompress.open("grown.tcz") as file:
        assert np.array_equal(file["u"][4:] > 0.5, physical(second)["u"] > 0.5)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--derived", "u**2"], "has no limit"),
        (["--derived", "u**2<=1%"], "not a percentage"),
        (["--derived", "u**2<=-1"], "not negative"),
        (["--derived", "U**2<=1"], "did you mean u?"),
        (["--derived", "u * w<=1"], "there is no variable w"),
        (["--derived", "gradient(u, v, axis='x')<=1"], "a spacing is a number, or a coordinate"),
        (["--derived", "diff(u) + v<=1"], "(time=4, y=30, x=35) and (time=4, y=30, x=36) do not match"),
        (["--derived", "sum(u, axis='z')<=1"], "there are time, y, x"),
        (["--threshold", "T=cold"], "not a number"),
        (["--threshold", "t=1"], "did you mean T?"),
        (["--abs-error", "u=@sprad"], "did you mean spread?"),
        (["--abs-error", "u=@v"], "not negative"),
        (["--abs-error", "u=@Y"], "do not broadcast"),
        (["--threshold", "T=1", "-o", "filtered.nc"], "cannot be kept in filtered"),
        (["--derived", "u**2<=1", "--tiers", "10"], "does not go with --tiers"),
        (["--derived", "u**2<=1", "--append", "--concat", "time", "-o", "a.tcz"], "does not go with --append"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(source, words, complaint):
    assert complaint in run("encode", source, "--range-error", 0.02, *words, status=(1, 2))
    assert [path.name for path in source.parent.iterdir()] == ["run.nc"]


def test_neither_a_ratio_nor_loosening_drops_a_condition(source):
    assert "does not go with --ratio" in run("encode", source, "--ratio", 5, "--threshold", "T=280", status=1)
    run("encode", source, "--range-error", 1e-3, "--derived", "u**2<=1")
    looser = "encode", "run.tcz", "-o", "looser.tcz", "--range-error", 0.02
    assert "derived cannot be kept for u" in run(*looser, status=1)
    assert "original values are gone" in run(*looser, "--threshold", "T=280", status=1)


def test_an_expression_of_exact_variables_is_noted(source):
    assert "changes nothing" in run("encode", source, "--abs-error", "u=0.1", "--derived", "v**2<=1")


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_scalars_and_coordinates_are_operands_too(tmp_path, format):
    netcdf(path := tmp_path / "run.nc", format)
    derived = {"scalar * T * count + lat": 0.05}
    assert tcompress.encode_file(path, tmp_path / "run.tcz", range_error=0.01, derived=derived, verify=True).verified
    (check,) = tcompress.verify_file(tmp_path / "run.tcz", path).derived
    assert 0.02 < check.max_error <= 0.05


def test_xarray_writes_with_conditions(source):
    from tcompress.plugins import xarray

    with pytest.importorskip("xarray").open_dataset(source, chunks={}) as data:
        limits = {"T": data["spread"].compute()}
        xarray.write(data, "x.tcz", range_error=0.02, abs_error=limits, derived={SPEED: 0.01}, thresholds={"u": 0})
        before = {name: data[name].values for name in ("u", "v", "T", "spread")}
    with tcompress.open("x.tcz") as file:
        after = {name: file[name][...] for name in "uvT"}
    assert_kept(SPEED, 0.01, before, after, -999)
    assert np.array_equal(after["u"] > 0, before["u"] > 0)
    assert np.all(np.abs(after["T"].astype(float) - before["T"]) <= before["spread"].T)
