"""Files in tiers: writing, reading a tier, thinning, checking, growing and recovering them."""

import json
import pickle
import shutil
from dataclasses import replace

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from promises import same_bits, smooth
from range_server import serving
from sample_files import arrays, run

import tcompress
from tcompress import InputError
from tcompress.container.read.file import StoredFile
from tcompress.plugins import hdf5
from tcompress.plugins.zarr import Codec


def write_source(path, first_step=0):
    steps = slice(first_step, first_step + 6)
    with netCDF4.Dataset(path, "w") as file:
        for dim, length in {"time": None, "y": 40, "x": 50}.items():
            file.createDimension(dim, length)
        file.createVariable("time", "f8", "time")[:] = np.arange(18)[steps]
        temperature = np.ma.masked_greater(280 + 10 * smooth((18, 40, 50), noise=0.05), 300)
        file.createVariable("T", "f4", ("time", "y", "x"), fill_value=-999)[:] = temperature[steps]
        rain = np.maximum(smooth((18, 40, 50), seed=1, noise=0.05), 0).cumsum(axis=0)
        file.createVariable("total", "f4", ("time", "y", "x"))[:] = rain[steps]
    return path


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    source = write_source(tmp_path_factory.mktemp("master") / "run.nc")
    run("encode", source, "--abs-error", 0.007, "--tiers", "100,10", "--effort", "default")
    return source.parent


@pytest.fixture
def packed(master, tmp_path, monkeypatch):
    """Work in a folder that holds run.nc, and run.tcz in three tiers."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(master, tmp_path, dirs_exist_ok=True)
    return tmp_path / "run.tcz"


def read(path, name="T", **keywords):
    with tcompress.open(path, **keywords) as file:
        return file[name][...]


@pytest.mark.parametrize(("tier", "bound"), [(0, 0.7), (1, 0.07), (2, 0.007)])
def test_every_way_of_reading_gives_a_tier_with_its_bound(packed, tier, bound):
    original, values = arrays("run.nc"), read(packed, tier=tier)
    assert bound / 2 < np.abs(values - original["T"]).max() <= bound
    assert (np.diff(read(packed, "total", tier=tier), axis=0) >= 0).all()
    run("decode", packed, "--tier", tier, "-o", "out.nc")
    assert same_bits(arrays("out.nc")["T"], values)
    assert same_bits(arrays("out.nc")["time"], original["time"])
    with tcompress.open(packed, tier=tier) as file:
        assert file["T"].bounds.abs_error == bound
        assert file["T"].mean() == pytest.approx(values[values != -999].mean(dtype=float), abs=1e-9)
        assert same_bits(pickle.loads(pickle.dumps(file))["T"][2], values[2])
    (figures,) = json.loads(run("stats", packed, "--tier", tier, "--var", "T", "--json"))["variables"]
    assert figures["figures"]["mean"] == pytest.approx(values[values != -999].mean(dtype=float), abs=1e-9)
    with xr.open_dataset(packed, tier=tier, mask_and_scale=False) as data, netCDF4.Dataset("out.nc") as restored:
        assert same_bits(pickle.loads(pickle.dumps(data))["T"].values, values)
        assert str(bound) in str(data["T"].attrs) and str(bound) in str(vars(restored["T"]))


def test_loops_over_the_steps_of_two_tiers_do_not_mix(packed):
    with StoredFile(packed) as file:
        tiers = [*file["T"].coarser_tiers(), file["T"]]
        steps = [[tier[step] for tier in tiers] for step in range(6)]
    assert all(same_bits(own, read(packed, tier=tier)) for tier, own in enumerate(zip(*steps)))


def test_thinning_keeps_the_values_and_drops_the_bytes(packed):
    run("thin", packed, "--tier", 1, "-o", "two.tcz")
    summary = tcompress.thin_file("two.tcz", "one.tcz", tier=0)
    assert same_bits(read("two.tcz"), read(packed, tier=1))
    assert same_bits(read("one.tcz"), read(packed, tier=0))
    assert {each.name: each.bounds for each in summary.variables}["T"] == {"abs_error": 0.7}
    assert summary.stored_bytes < 0.4 * packed.stat().st_size
    assert tcompress.verify_file("one.tcz", "run.nc") and tcompress.verify_file("two.tcz", "run.nc")
    with StoredFile("one.tcz") as file:
        assert not {"tiers", "refined"} & {*file["T"].declaration.features}


def test_info_and_verify_show_each_tier(packed):
    assert all(
        f"T, tier {tier}" in run(*words)
        for tier in range(3)
        for words in (["info", packed], ["verify", packed, "run.nc"])
    )
    listed, checked = (
        next(each for each in json.loads(run(*words, "--json"))["variables"] if each["name"] == "T")["tiers"]
        for words in (["info", packed], ["verify", packed, "run.nc"])
    )
    assert [each["bounds"]["abs_error"] for each in listed] == [0.7, 0.07, 0.007]
    assert [each["max_error"] for each in listed] == pytest.approx([each["max_error"] for each in checked])
    assert listed[0]["stored_bytes"] < listed[1]["stored_bytes"] < listed[2]["stored_bytes"]


def test_verify_finds_a_coarse_tier_that_breaks_its_bound(tmp_path, monkeypatch):
    bounds = tcompress.Bounds(abs_error=0.01), tcompress.Bounds(abs_error=0.1)
    of = tcompress.container.format.metadata.Declaration.of
    with monkeypatch.context() as patch:

        def declared(*arguments):
            own = of(*arguments)
            return replace(own, tiers=bounds[:1]) if own.tiers else own

        patch.setattr("tcompress.container.format.metadata.Declaration.of", declared)
        tcompress.encode_file(write_source(tmp_path / "a.nc"), tmp_path / "a.tcz", abs_error=1e-3, tiers={"T": [100]})
    breaches = [
        each
        for check in tcompress.verify_file(tmp_path / "a.tcz", tmp_path / "a.nc").variables
        for each in check.breaches
    ]
    assert breaches and all(each.startswith("in tier 0") for each in breaches)


def test_a_tier_is_fetched_alone_in_few_requests(tmp_path, monkeypatch):
    pytest.importorskip("aiohttp")
    monkeypatch.setattr("tcompress.container.write.tier_order._MOST_IN_MEMORY", 1000)
    field, path = smooth((40, 50, 60), noise=0.05), tmp_path / "f.tcz"
    with tcompress.create(path) as file:
        summary = file.write("v", field, range_error=1e-4, tiers=(100, 10), chunks=(1, 50, 60))
    for tier, own in enumerate(summary.tiers):
        with serving(path) as server:
            assert same_bits(read(server.url, "v", tier=tier), read(path, "v", tier=tier))
        assert len(server.sent) == 2 + 2 * (tier + 1)  # the header and the root, and a page and the chunks of each tier
        assert own.nbytes < sum(server.sent) < 1.2 * own.nbytes
    with serving(path) as server:
        tcompress.thin_file(server.url, tmp_path / "thin.tcz", tier=0)
    assert sum(server.sent) < 0.25 * path.stat().st_size
    assert {each.name for each in tmp_path.iterdir()} == {"f.tcz", "thin.tcz"}


def test_order_holds_across_a_chunk_that_lies_on_the_coarse_grid(tmp_path):
    steps = np.repeat([0, 5 * 41, 5 * 41, 5 * 41, 5 * 41, 1000], 70 * 70).reshape(6, 70, 70).astype("i4")
    steps[0] = np.arange(70)
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        dims = [file.createDimension(*each).name for each in zip(("time", "y", "x"), steps.shape)]
        file.createVariable("count", "i4", dims)[:] = steps
    keywords = {"abs_error": {"count": 1}, "tiers": [20], "chunks": {"time": 2}, "keep_zeros": False, "effort": "fast"}
    (summary,) = tcompress.encode_file(tmp_path / "a.nc", tmp_path / "a.tcz", **keywords).variables
    assert summary.ordered and (np.diff(read(tmp_path / "a.tcz", "count"), axis=0) >= 0).all()


def test_a_dry_run_shows_the_tiers(packed):
    assert "100× in tier 0, 10× in tier 1" in run(
        "encode", "run.nc", "-o", "a.tcz", "--psnr", 80, "--tiers", "10 100", "-n"
    )


def test_a_policy_gives_tiers_to_some_variables(packed):
    policy = packed.with_name("policy.toml")
    policy.write_text('range_error = 1e-4\ntiers = [100, 10]\n[[rule]]\nvariables = "total"\ntiers = [30]\n')
    result = tcompress.encode_file("run.nc", "a.tcz", policy=policy, effort="fast", verify=True)
    assert {each.name: len(each.tiers) for each in result.variables} == {"time": 0, "T": 3, "total": 2}
    assert same_bits(read("a.tcz", "total", tier=2), read("a.tcz", "total", tier=1))


def test_an_archive_grows_in_its_tiers_also_once_it_is_thinned(tmp_path):
    paths = [write_source(tmp_path / f"{step:02}.nc", step) for step in (0, 6, 12)]
    keywords = {"range_error": 1e-4, "tiers": (70, 3), "concat": "time", "effort": "fast"}
    for path in paths[:2]:
        tcompress.encode_file(path, tmp_path / "a.tcz", append=True, verify=True, **keywords)
    with pytest.raises(InputError, match="has the tiers 70,3"):
        tcompress.encode_file(paths[2], tmp_path / "a.tcz", append=True, tiers=[5])
    tcompress.thin_file(tmp_path / "a.tcz", tmp_path / "b.tcz", tier=1)
    tcompress.encode_file(paths[2], tmp_path / "b.tcz", append=True, effort="fast")
    result = tcompress.verify_file(tmp_path / "b.tcz", paths)
    assert result and [len(check.tiers) for check in result.variables] == [0, 2, 2]


def test_loosening_keeps_the_new_bound_and_says_that_the_tiers_are_gone(packed):
    assert "no longer in tiers" in run("encode", packed, "--abs-error", 0.1, "-o", "loose.tcz")
    assert tcompress.verify_file("loose.tcz", "run.nc")


def test_damage_to_a_fine_tier_spares_the_coarse_ones(packed):
    coarse, fine = read(packed, tier=1), read(packed, "total")
    with StoredFile(packed) as file:
        (entry,) = file["T"].entries()
    data = bytearray(packed.read_bytes())
    data[entry.offset + entry.size // 2] ^= 1
    packed.write_bytes(data)
    assert not tcompress.verify_file(packed)
    with pytest.raises(tcompress.CorruptError, match="'T' is damaged"):
        read(packed)
    assert tcompress.verify_file(tcompress.thin_file(packed, "thin.tcz", tier=1).path, "run.nc")
    assert [loss.name for loss in tcompress.recover(packed, "saved.tcz")] == ["T"]
    assert same_bits(read("saved.tcz", tier=1), coarse) and same_bits(read("saved.tcz", "total"), fine)
    assert (read("saved.tcz") == -999).all()


@pytest.mark.parametrize("tier", [0, 1])
def test_recovery_drops_the_tiers_that_refine_a_lost_one(tmp_path, tier):
    field, path = smooth((8, 30, 30), noise=0.05), tmp_path / "a.tcz"
    with tcompress.create(path) as file:
        file.write("v", field, abs_error=1e-3, tiers=(100, 10), chunks=(2, 30, 30))
    with StoredFile(path, tier=tier) as file:
        (entry,), expected = file["v"].entries(2), read(path, "v")
    data = bytearray(path.read_bytes())
    data[entry.offset + 40] ^= 1
    path.write_bytes(data)
    assert [loss.box for loss in tcompress.recover(path, tmp_path / "b.tcz")] == [entry.box]
    expected[2:4] = np.nan
    assert same_bits(read(tmp_path / "b.tcz", "v"), expected)
    assert np.isnan(read(tmp_path / "b.tcz", "v", tier=0)).any() == (tier == 0)


def test_equal_variables_share_their_tiers_and_are_recovered(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"] = file["b"] = smooth((70, 80), noise=0.1)
    tcompress.encode_file(tmp_path / "a.h5", tmp_path / "a.tcz", abs_error=1e-3, tiers=[10], effort="fast")
    assert not tcompress.recover(tmp_path / "a.tcz", tmp_path / "b.tcz")
    assert tcompress.verify_file(tmp_path / "b.tcz", tmp_path / "a.h5")


def test_doors_that_cannot_keep_tiers_refuse_them(packed):
    field, keywords = smooth((9, 9)), {"abs_error": 0.1, "tiers": (100, 10)}
    with h5py.File("a.h5", "w") as group, tcompress.create("a.tcz") as file:
        doors = [
            lambda: tcompress.encode(field, **keywords),
            lambda: tcompress.encode_file("run.nc", "filtered.nc", **keywords),
            lambda: file.stream("v", shape=(9, 9), dtype="f4", **keywords),
            lambda: hdf5.write(group, "v", field, **keywords),
            lambda: hdf5.Filter(**keywords),
            lambda: Codec(**keywords),
        ]
        for door in doors:
            with pytest.raises(InputError, match=r"tiers are kept only by the arrays of a \.tcz file"):
                door()
        with pytest.raises(InputError, match="lossless"):
            file.write("v", field, lossless=True, tiers=[10])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("encode run.nc -o a.tcz --abs-error 1 --tiers 0.1,0.01", "multiples of the bounds"),
        ("encode run.nc -o a.tcz --abs-error 1 --tiers 1", "adds no tier"),
        ("encode run.nc -o a.tcz --abs-error 1 --tiers 10,10", "twice"),
        ("encode run.nc -o a.tcz --abs-error 1 --tiers nan", "multiples of the bounds"),
        ("encode run.nc -o a.tcz --abs-error 1 --tiers many", "not a number"),
        ("encode run.nc -o a.tcz --abs-error 1 --tiers 9,8,7,6,5,4,3,2", "at most 7"),
        ("encode run.nc -o a.tcz --abs-error 1 --tiers t=10", "did you mean T"),
        ("encode run.tcz -o a.tcz --abs-error 1 --tiers 10", "leave out --tiers"),
        ("decode run.tcz -o a.nc --tier 3", "its tiers are 0 to 2"),
        ("decode run.tcz -o a.nc --tier -1", "from 0"),
        ("decode run.tcz --tier 0 --force", "give -o a name"),
        ("thin run.tcz --tier 0 -o run.tcz --force", "input"),
        ("thin run.tcz --tier 0 -o a.nc", "suffix"),
        ("thin run.nc --tier 0 -o a.tcz", "not a .tcz file"),
    ],
)
def test_bad_input_is_refused_and_nothing_changes(packed, words, message):
    before = {path: path.read_bytes() for path in packed.parent.iterdir()}
    assert message in run(*words.split(), status=(1, 2))
    assert before == {path: path.read_bytes() for path in packed.parent.iterdir()}
