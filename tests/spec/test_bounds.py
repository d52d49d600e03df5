"""Every bound, on arrays that Hypothesis makes, through the bytes API and through files."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from promises import assert_promises, smooth

import tcompress
from tcompress.base.boxes import grid
from tcompress.pipeline.surveyor import Surveyor
from tcompress.spec.missing import Missing
from tcompress.spec.survey import merged

DTYPES = ["f4", "f4", "f8", "f8", "f2", "c8", "c16", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "?"]
FILL = 77
# Raise this for a long search.
EXAMPLES = int(os.environ.get("TCOMPRESS_EXAMPLES", 300))
quick = settings(max_examples=EXAMPLES, deadline=None, derandomize=True, database=None)
powers = st.floats(-9, 0.3).map(lambda exponent: 10.0**exponent)


@st.composite
def fields(draw):
    """A smooth field of any dtype, scale and offset, with holes and zeros."""
    rank = draw(st.integers(1, 5))
    shape = draw(st.tuples(*[st.integers(1, round(9000 ** (1 / rank)))] * rank))
    dtype, seed = np.dtype(draw(st.sampled_from(DTYPES))), draw(st.integers(0, 99))
    values = smooth(shape, "f8", seed, draw(st.sampled_from([0, 1e-3, 1]))) + draw(st.sampled_from([0, 4, 300]))
    if dtype.kind == "c":
        values = values + 1j * smooth(shape, "f8", seed + 1)
    if dtype.kind in "iu":
        values = values / np.abs(values).max() * 0.99 * np.iinfo(dtype).max * draw(st.sampled_from([1, 0.01]))
        values = np.abs(values) if dtype.kind == "u" else values
    elif dtype.kind in "fc" and dtype != "f2":
        values = values * draw(st.sampled_from([1, 1, 1e-20, 1e20]))
    values = np.asarray(values > 0 if dtype.kind == "b" else values).astype(dtype)
    specials = [0, FILL, np.nan, np.inf] if dtype.kind in "fc" else [0, FILL]
    for special in draw(st.lists(st.sampled_from(specials), max_size=2)):
        values[smooth(shape, "f8", draw(st.integers(0, 99)), 0.3) > 1] = special
    return values


arbitrary = hnp.arrays(st.sampled_from(["f2", "f4", "f8", "i2", "i8", "u8"]), hnp.array_shapes(min_dims=0))


@st.composite
def requests(draw, values):
    """One or two bounds on about the scale of the values, and options."""
    finite = values[np.isfinite(values)]
    scale = min(float(np.abs(finite.astype(complex)).max(initial=0)), 1e300)
    choices = [
        st.fixed_dictionaries({"abs_error": powers.map(scale.__mul__)}),
        st.fixed_dictionaries({"rms_error": powers.map(scale.__mul__)}),
        st.fixed_dictionaries({"range_error": powers}),
        st.fixed_dictionaries({"pointwise_rel_error": powers}, optional={"floor": powers.map(scale.__mul__)}),
        st.fixed_dictionaries({"psnr": st.floats(5, 200)}),
        st.fixed_dictionaries({"l2_error": powers}),
    ]
    if values.ndim:
        axes = st.integers(-values.ndim, values.ndim - 1)
        choices.append(st.fixed_dictionaries({"range_error": powers, "range_per": axes}))
    request = draw(st.one_of(*choices, st.just({"lossless": True})))
    request = request | draw(st.one_of(st.just({}), st.just({}), *choices))
    if values.dtype.kind != "b" and draw(st.booleans()):
        request["fill_value"] = FILL
    return request | {"keep_zeros": draw(st.booleans())}


@quick
@given(st.data(), st.one_of(fields(), fields(), arbitrary))
def test_bytes_keep_every_bound(data, values):
    request = data.draw(requests(values))
    effort = data.draw(st.sampled_from(["fast", "default", "best"]))
    method = data.draw(st.sampled_from(["auto", "auto", "tucker", "tt", "predict"]))
    blob = tcompress.encode(values, effort=effort, method=method, **request)
    assert_promises(values, tcompress.decode(blob), **request)


@settings(quick, max_examples=EXAMPLES // 3)
@given(st.data(), fields())
def test_files_keep_every_bound_across_chunks(data, values):
    request = data.draw(requests(values))
    chunks = [data.draw(st.integers(-(-n // 2), n)) for n in values.shape]
    with tempfile.TemporaryDirectory() as folder:
        with tcompress.create(Path(folder) / "f.tcz") as f:
            summary = f.write("v", values, chunks=chunks, **request)
        with tcompress.open(Path(folder) / "f.tcz") as f:
            decoded = f["v"][...]
    assert_promises(values, decoded, **request)
    if values.dtype.kind == "f":
        finite = np.isfinite(values)
        assert np.abs(decoded[finite].astype(float) - values[finite]).max(initial=0) <= summary.max_error


@settings(quick, max_examples=100)
@given(st.data(), st.one_of(fields(), arbitrary).filter(lambda x: x.dtype.kind == "f" and x.ndim))
def test_surveys_of_slabs_merge_to_the_truth(data, values):
    surveyor = Surveyor(Missing((FILL,), valid_min=-2), counts=True, origin=0.0, level_axis=0)
    boxes = grid(values.shape, [data.draw(st.integers(-(-n // 2), n)) for n in values.shape])
    survey = merged(surveyor(values[box.key], box.start, values.shape) for box in boxes)
    present = np.isfinite(values) & (values != FILL) & (values >= -2)
    x = values[present].astype(float)
    distinct = np.unique(x).tolist()
    assert list(survey.extremes) == sorted({*distinct[:4], *distinct[-4:]})
    assert (survey.count, survey.zeros) == (x.size, np.count_nonzero(x == 0))
    if x.size:
        assert survey.magnitude == pytest.approx(np.hypot.reduce(np.abs(x) / x.size**0.5), 1e-12, 1e-320)
    levels = [row[chosen].astype(float) for row, chosen in zip(values[:, None], present[:, None])]
    assert survey.level_spreads == [np.ptp(level) if level.size else 0 for level in levels]


@pytest.mark.parametrize("dtype", ["f4", ">f8"])
@pytest.mark.parametrize(("holes", "piles"), [(0, 1), (0.9, 1), (0.3, 60)])
def test_a_large_arrays_piles_are_found_among_holes_and_zeros(dtype, holes, piles):
    rng = np.random.default_rng(0)
    values = rng.uniform(1, 2, (600, 1000)).astype(dtype)
    values[rng.random(values.shape) < 0.2] = 0
    for pile in range(piles):  # each in 1.1% of the columns
        values[:, pile::90] = 3 + pile
    values[:, 89::180] = 2.5  # in 0.6% of them
    values[rng.random(values.shape) < holes] = FILL
    survey = Surveyor(Missing((FILL,)), counts=True)(values, (0, 0), values.shape)
    assert survey.piles == tuple(range(3, 3 + piles))
    assert (survey.count, survey.zeros) == (np.sum(values != FILL), np.sum(values == 0))


@pytest.mark.parametrize("bounds", [{"range_error": 1e-3}, {"psnr": 60}, {"l2_error": 1e-3}])
@pytest.mark.parametrize("sentinels", [[-9999], [1e36], [-999, 9999, 9.96921e36], [-1e5]])
def test_undeclared_sentinels_stay_exact_and_out_of_the_range(tmp_path, sentinels, bounds):
    values = 280 + 10 * smooth((30, 40))
    values[3, : len(sentinels)] = sentinels
    values[20:, 30:] = sentinels[0]
    with tcompress.create(tmp_path / "f.tcz") as f:
        summary = f.write("v", values, chunks=(16, 16), **bounds)
    assert summary.sentinels == tuple(np.float32(sentinels).tolist())
    with tcompress.open(tmp_path / "f.tcz") as f:
        assert_promises(values, f["v"][...], fill_value=np.float32(sentinels), **bounds)


def test_attributes_declare_missing_values(tmp_path):
    values = smooth((30, 40))
    values[:9], values[20] = 0.25, 3.5
    with tcompress.create(tmp_path / "f.tcz") as f:
        f.write("v", values, range_error=1e-2, attrs={"_FillValue": 0.25, "valid_max": 3.2})
    with tcompress.open(tmp_path / "f.tcz") as f:
        assert_promises(values, f["v"][...], fill_value=[0.25, 3.5], range_error=1e-2)


def test_heavy_tails_and_masks_are_not_sentinels(tmp_path):
    rng = np.random.default_rng(0)
    with tcompress.create(tmp_path / "f.tcz") as f:
        assert not f.write("rain", rng.lognormal(0, 3, 9000), range_error=1e-3).sentinels
        assert not f.write("land", (rng.random(9000) > 0.5) * 1.0, range_error=1e-3).sentinels


@pytest.mark.parametrize(("zeros", "kept"), [(99, False), (100, True)])
def test_auto_keeps_zeros_from_one_percent(tmp_path, zeros, kept):
    values = smooth((10_000,))
    values[:zeros] = 0
    with tcompress.create(tmp_path / "f.tcz") as f:
        assert f.write("v", values, abs_error=0.1, keep_zeros="auto").keep_zeros == kept


@pytest.mark.parametrize("number", [np.float32, np.float64])
@pytest.mark.parametrize(
    "bounds", [{"abs_error": 0.05}, {"rms_error": 0.05}, {"l2_error": 1e-3}, {"pointwise_rel_error": 1e-3}]
)
@pytest.mark.parametrize("offset", [0, 5, 273.15])
def test_bounds_on_packed_integers_are_physical(tmp_path, number, bounds, offset):
    stored = (smooth((40, 50), noise=0.01) * 3000).astype("i2")
    scale, offset = number(0.01), number(offset)
    with tcompress.create(tmp_path / "f.tcz") as f:
        f.write("v", stored, attrs={"scale_factor": scale, "add_offset": offset}, **bounds)
    with tcompress.open(tmp_path / "f.tcz") as f:
        assert_promises(stored * scale + offset, f["v"][...] * scale + offset, **bounds)
