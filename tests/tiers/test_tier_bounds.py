"""Each tier keeps its own bounds, without bias and with its holes exact, and all together cost little more than one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from promises import assert_promises, same_bits, smooth
from scipy.ndimage import gaussian_filter

import tcompress
from tcompress.spec.tiers import factors_of, loosened

BOUNDS = [
    {"abs_error": 1e-3},
    {"abs_error": 0.6},
    {"abs_error": 0},
    {"abs_error": 1e-9},
    {"range_error": 1e-3},
    {"range_error": 1e-3, "range_per": 0},
    {"pointwise_rel_error": 1e-3},
    {"pointwise_rel_error": 1e-3, "floor": 2.0},
    {"rms_error": 2e-3},
    {"psnr": 70},
    {"l2_error": 1e-3, "abs_error": 0.1},
]


def stored(path, values, **keywords):
    """Write a variable, and return its summary and its values in each tier."""
    with tcompress.create(path, overwrite=True) as file:
        summary = file.write("v", values, **keywords)
    decoded = []
    for tier in range(len(summary.tiers)):
        with tcompress.open(path, tier=tier) as file:
            decoded.append(file["v"][...])
    return summary, decoded


def times(bounds, factor):
    return {
        name: value - 20 * np.log10(factor) if name == "psnr" else value * factor * (1 + 1e-15)
        for name, value in bounds.items()
        if name not in ("range_per", "floor")
    } | {name: bounds[name] for name in ("range_per", "floor") if name in bounds}


@st.composite
def cases(draw):
    shape = draw(st.lists(st.integers(1, 26), min_size=1, max_size=4).filter(lambda s: np.prod(s) < 20_000))
    dtype, seed = draw(st.sampled_from(["f4", "f4", "f8", ">f4", "f2", "i2", "c8"])), draw(st.integers(0, 99))
    values = 20 * smooth(shape, "f8", seed, draw(st.sampled_from([0, 1e-3, 0.3])))
    values = np.maximum(values, 0) if draw(st.booleans()) else values
    values = (values + 1j * np.flip(values) if dtype == "c8" else values).astype(dtype)
    holes = np.random.default_rng(seed).random(shape) < draw(st.sampled_from([0, 0.02, 0.5, 1]))
    values[holes] = -999 if dtype == "i2" else draw(st.sampled_from([np.nan, np.inf, -999]))
    keywords = {
        "chunks": [draw(st.integers(-(-length // 2), length)) for length in shape],
        "tiers": draw(st.sampled_from([(100, 10), (1.5,), (1e4, 30, 3)])),
        "effort": draw(st.sampled_from(["fast", "default"])),
        "method": draw(st.sampled_from(["auto", "auto", "tucker"])),
    }
    return values, draw(st.sampled_from(BOUNDS)), draw(st.booleans()), keywords


@settings(max_examples=40, deadline=None, derandomize=True)
@given(cases())
def test_each_tier_of_a_chunked_and_holed_array_keeps_its_bounds(tmp_path_factory, case):
    (values, bounds, keep_zeros, keywords), path = case, tmp_path_factory.getbasetemp() / "tiers.tcz"
    summary, decoded = stored(path, values, fill_value=-999, keep_zeros=keep_zeros, **bounds, **keywords)
    for factor, own, tier in zip([*keywords["tiers"], 1], decoded, summary.tiers, strict=True):
        assert_promises(values, own, -999, keep_zeros, **times(bounds, factor))
        present = np.isfinite(values) & (values != -999)
        assert np.abs(own[present] - values[present].astype(complex)).max(initial=0) <= tier.max_error * (1 + 1e-6)
    with tcompress.open(path) as file:
        key = tuple(slice(length // 3, None, 2) for length in values.shape)
        assert same_bits(file["v"][key], decoded[-1][key])
        assert not file.check()


def clouds(shape, width):
    noise = gaussian_filter(np.random.default_rng(0).normal(size=shape), width, mode="wrap")
    return (noise / noise.std()).astype("f4")


@pytest.mark.parametrize("bound", ["abs_error", "rms_error"])
def test_no_tier_has_a_bias_and_dry_cells_stay_dry(tmp_path, bound):
    rain = np.maximum(clouds((4, 100, 120), (0.5, 3, 3)) - 0.1, 0) ** 3
    limit = 1e-4 * float(rain.max())
    for factor, decoded in zip((100, 10, 1), stored(tmp_path / "a.tcz", rain, tiers=(100, 10), **{bound: limit})[1]):
        shares = (decoded - rain.astype("f8")) / (factor * limit)
        assert abs(shares.mean()) <= 0.01
        assert np.abs(shares.mean((1, 2))).max() <= 0.03
        assert bound == "rms_error" or not decoded[rain == 0].any()


@pytest.mark.parametrize(("width", "model"), [(0.8, "refined"), (3, "refined-tucker")])
@pytest.mark.parametrize("bound", ["range_error", "l2_error"])
def test_three_tiers_cost_little_more_than_one(tmp_path, width, model, bound):
    field = clouds((48, 50, 52), width)
    summary, _ = stored(tmp_path / "a.tcz", field, tiers=(100, 10), **{bound: 1e-4})
    first, last = (len(tcompress.encode(field, **{bound: value})) for value in (1e-2, 1e-4))
    assert model in summary.models or bound == "l2_error"
    assert summary.nbytes < 1.25 * last
    assert summary.tiers[0].nbytes < 1.25 * first


def test_exact_integers_refine_their_coarser_tiers(tmp_path):
    field = (1000 * clouds((100, 120), 1.5)).astype("i2")
    summary, decoded = stored(tmp_path / "a.tcz", field, abs_error=0.5, tiers=(200, 20))
    assert same_bits(decoded[-1], field)
    assert summary.nbytes < 1.25 * len(tcompress.encode(field, lossless=True))


def test_signs_are_stored_once(tmp_path):
    field = (5 + smooth((150, 160), noise=0)) * np.random.default_rng(0).choice([-1, 1], (150, 160))
    summary, _ = stored(tmp_path / "a.tcz", field, pointwise_rel_error=1e-2, tiers=(4, 2))
    assert field.size / 8 < summary.tiers[0].nbytes < summary.nbytes < 2 * field.size / 8


def test_no_tier_takes_more_than_it_would_alone(tmp_path):
    field = smooth((60, 70, 80), noise=0)
    summary, _ = stored(tmp_path / "a.tcz", field, abs_error=1e-4, tiers=(100, 10), effort="fast")
    alone = [len(tcompress.encode(field, abs_error=bound, effort="fast")) for bound in (1e-2, 1e-3, 1e-4)]
    assert (np.diff([0, *(tier.nbytes for tier in summary.tiers)]) < np.add(alone, 100)).all()


def test_holes_are_stored_once(tmp_path):
    field = np.where(np.random.default_rng(0).random((150, 160)) < 0.5, np.nan, smooth((150, 160), noise=0))
    summary, _ = stored(tmp_path / "a.tcz", field, abs_error=1e-2, tiers=(4, 2))
    assert field.size / 8 < summary.tiers[0].nbytes < summary.nbytes < 2 * field.size / 8


def test_a_chunk_of_several_blocks_is_read_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr("tcompress.codec.tier_job._BLOCK_CELLS", 3000)
    field = smooth((1, 30, 1, 20, 24), noise=0.1) * np.float32(np.arange(1, 31) ** 2)[:, None, None, None]
    field[:, :16, :, :10] = np.nan
    _, decoded = stored(tmp_path / "a.tcz", field, range_error=1e-4, range_per=1, tiers=(100, 10))
    assert_promises(field, decoded[-1], range_error=1e-4, range_per=1)
    with tcompress.open(tmp_path / "a.tcz") as file:
        assert same_bits(file["v"][0, 20:, 0, [3, 15]], decoded[-1][0, 20:, 0][:, [3, 15]])


def test_the_bytes_do_not_depend_on_the_workers(tmp_path):
    for workers in 1, 3:
        with tcompress.create(tmp_path / f"{workers}.tcz", workers=workers) as file:
            file.write("v", smooth((20, 30, 40), noise=0.1), psnr=80, tiers=(100, 10), chunks=(5, 30, 40))
    assert (tmp_path / "1.tcz").read_bytes() == (tmp_path / "3.tcz").read_bytes()


@settings(derandomize=True)
@given(st.floats(1e-9, 1e3), st.floats(1.01, 1e3), st.floats(1.01, 1e3))
def test_the_factors_that_an_append_finds_keep_the_recorded_bounds(value, first, second):
    bounds = tcompress.Bounds(abs_error=value, psnr=150)
    coarser, thinned = loosened(bounds, first * second), loosened(bounds, second)
    again = loosened(thinned, *factors_of([coarser], thinned))
    assert coarser.abs_error * (1 - 1e-6) < again.abs_error <= coarser.abs_error
    assert again.psnr >= coarser.psnr
