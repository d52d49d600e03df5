"""Totals and averages of the decoded values are right, and dry cells stay dry."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from promises import assert_promises
from scipy.ndimage import gaussian_filter

import tcompress
from tcompress.codec.bias import planning, removal
from tcompress.codec.chunk import encode_chunk
from tcompress.codec.models.base import Encoded, everything
from tcompress.codec.models.selection import choice
from tcompress.spec.options import Options
from tcompress.spec.tolerance import Tolerance


def clouds(shape, seed=0, width=3):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=shape), (0.5,) * (len(shape) - 2) + (width, width))
    return noise / noise.std()


def rain(shape=(4, 100, 120), seed=0):
    """Mostly dry or drizzling, with a few storms, and with the rounding negatives that models leave."""
    wet = np.maximum(clouds(shape, seed) - 0.1, 0) ** 3
    return np.where(wet > 0, wet, 1e-12 * clouds(shape, seed + 1, 0.5)).astype("f4")


def plateaus(shape=(4, 100, 120), seed=0):
    """Flat regions, over which a prediction may drift to one side at no cost."""
    return (np.tanh(4 * clouds(shape, seed, 12)) + np.exp(3 * clouds(shape, seed + 1, 5) - 9)).astype("f4")


def errors(field, **keywords):
    return tcompress.decode(tcompress.encode(field, **keywords)) - field.astype("f8")


@pytest.mark.parametrize("effort", ["fast", "default", "best"])
@pytest.mark.parametrize("bound", ["abs_error", "rms_error"])
@pytest.mark.parametrize("make", [rain, plateaus])
def test_the_whole_and_each_step_have_no_bias(make, bound, effort):
    field = make()
    limit = (1e-2 if bound == "abs_error" else 2e-3) * float(np.ptp(field))
    shares = errors(field, effort=effort, **{bound: limit}) / limit
    assert (np.abs(shares).max() if bound == "abs_error" else np.sqrt(np.mean(shares**2))) <= 1
    assert abs(shares.mean()) <= 0.01
    assert np.abs(shares.mean((1, 2))).max() <= 0.03


def test_steps_and_levels_have_no_bias_across_chunks(tmp_path):
    field = plateaus((6, 5, 50, 60)) + rain((6, 5, 50, 60)) / 20
    field[..., :9, :20] = np.nan
    with tcompress.create(tmp_path / "a.tcz") as file:
        summary = file.write("v", field, abs_error=0.05, chunks=(4, 3, 25, 60))
    with tcompress.open(tmp_path / "a.tcz") as file:
        whole = file["v"][...]
        assert np.array_equal(file["v"][1::2, 4, 7::3, [2, 40]], whole[1::2, 4, 7::3][..., [2, 40]], equal_nan=True)
    shares = (whole - field.astype("f8")) / 0.05
    assert summary.mean_error == pytest.approx(0.05 * np.nanmean(shares), abs=1e-9)
    assert abs(np.nanmean(shares)) <= 0.01
    assert max(np.abs(np.nanmean(shares, others)).max() for others in ((1, 2, 3), (0, 2, 3))) <= 0.03


def test_a_pointwise_bound_leaves_the_total_and_the_mean_relative_error_right():
    field = np.exp(3 * plateaus())
    error = errors(field, pointwise_rel_error=0.2)
    assert abs(error.sum()) <= 0.01 * 0.2 * field.sum(dtype="f8")
    assert abs(np.mean(error / field)) <= 0.01 * 0.2


@pytest.mark.parametrize("deepest", [0.0, -3.0], ids=["rounding negatives", "an undershoot"])
@pytest.mark.parametrize("level", [1e-2, 1e-3])
def test_dry_cells_stay_dry_and_none_turns_negative(level, deepest):
    field = rain()
    bound = level * float(np.ptp(field))
    field[0, 0, :3] = deepest * bound
    back = tcompress.decode(tcompress.encode(field, abs_error=bound))
    assert_promises(field, back, abs_error=bound)
    assert back[field < 0.02 * bound].mean() <= 0.05 * bound
    assert back[field >= 0].min() >= 0


@pytest.mark.parametrize("effort", ["fast", "default"])
def test_dry_cells_stay_dry_under_a_bound_on_the_average_error(effort):
    field = rain()
    bound = 2e-3 * float(np.ptp(field))
    assert (field + errors(field, rms_error=bound, effort=effort))[field < 0.02 * bound].mean() <= 0.05 * bound


def test_a_field_of_faint_drizzle_keeps_its_total():
    field = np.full((3, 100, 100), 0.1, "f4") + 0.02 * clouds((3, 100, 100)).astype("f4")
    field[0, 0, 0], field[2, 5, 5] = 0, 50
    assert np.abs(errors(field, abs_error=1.0).mean((1, 2))).max() <= 0.03


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from([(30,), (700,), (9, 11), (40, 50), (3, 20, 30)]),
    st.sampled_from(["f4", "f8", "i2"]),
    st.floats(1e-3, 0.3),
    st.integers(0, 99),
)
def test_any_array_has_no_bias_and_its_exact_extremes(shape, dtype, level, seed):
    field = (3000 * plateaus((1, 1, *shape)[-max(len(shape), 2) :], seed).reshape(shape)).astype(dtype)
    bound = level * float(np.ptp(field.astype("f8")))
    back = tcompress.decode(tcompress.encode(field, abs_error=bound))
    assert_promises(field, back, abs_error=bound)
    assert abs(np.mean(back - field.astype("f8"))) <= 0.01 * bound
    assert (back.min(), back.flat[field.argmax()]) == (field.min(), field.max())


@pytest.mark.parametrize("has_floor", [False, True])
@pytest.mark.parametrize("has_holes", [False, True])
def test_whole_slices_are_shifted_where_the_model_left_room(has_floor, has_holes, monkeypatch):
    values = clouds((6, 100, 120))
    values = np.maximum(values - np.quantile(values, 0.2), 0) if has_floor else values
    values = np.where(has_holes & (clouds(values.shape, seed=5) > 1), np.nan, values)
    bound, lean = 0.01, np.array([-7, 6, 0, 7, -3, 5])[:, None, None]

    def leaning(field, *_):
        noise = np.random.default_rng(0).integers(-90, 91, field.values.shape)
        return Encoded(b"", (np.maximum(field.values, 0) + noise + lean).clip(0, field.top).astype(np.int32))

    found, remove = [], removal.remove
    monkeypatch.setattr(choice, "encode", leaning)
    monkeypatch.setattr(planning, "plan", lambda *_: pytest.fail("blocks were planned"))
    monkeypatch.setattr(removal, "remove", lambda *given: found.append((given, remove(*given))) or found[-1][1])
    encode_chunk(values, Tolerance(bound, slicing=((0,),)), Options("fast"))
    ((placed, floor, numbers, *_), (shifts, _)), decoded = found[0], np.empty_like(values)
    placed.lattice.restore(shifts.apply(numbers, everything(values.shape)), (), decoded)
    shares = (decoded - values) / bound
    assert shifts.layers and bool(floor) == has_floor
    assert np.nanmax(np.abs(shares)) <= 1 and np.abs(np.nanmean(shares, (1, 2))).max() < 0.03
    assert abs(np.nanmean(shares)) < 0.01 and not decoded[values == 0].any()


@pytest.mark.parametrize("signs", ["negative", "mixed"])
def test_the_signs_of_a_field_cost_little_under_a_pointwise_bound(signs):
    sizes = np.exp(plateaus((6, 100, 120)) + np.linspace(0, 1, 120) ** 2)
    values = -sizes if signs == "negative" else np.where(np.arange(100)[:, None] < 70, -sizes, sizes)
    positive, signed = (tcompress.encode(each, pointwise_rel_error=0.1) for each in (sizes, values))
    shares = (tcompress.decode(signed) - values) / (0.1 * sizes)
    assert np.abs(shares).max() <= 1 and np.abs(shares.mean((1, 2))).max() < 0.03 and abs(shares.mean()) < 0.01
    assert len(signed) < 1.25 * len(positive) + 200
