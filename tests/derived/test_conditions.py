"""Each kind of condition holds on chunked arrays with holes, by NumPy's own arithmetic."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from promises import assert_promises, smooth
from quantities import assert_kept, computed, scale_of

import tcompress

FILL = -9999
POINTWISE = [
    *[
        "x**2",
        "x**3",
        "x**-2",
        "1/x",
        "abs(x)**1.5",
        "sqrt(x)",
        "cbrt(x)",
        "2**x",
        "abs(x)**x",
        "x*x - x",
        "x/(1 + x*x)",
    ],
    *["exp(x)", "exp2(-x)", "expm1(x)", "log(x)", "log2(abs(x))", "log10(x + 3)", "log1p(x)", "reciprocal(x)"],
    *[
        "sin(3*x)",
        "cos(x)",
        "tan(x)",
        "arcsin(x/2)",
        "arccos(x/2)",
        "arctan(x)",
        "arctan2(x, x - 1)",
        "hypot(x, 1 - x)",
    ],
    *["sinh(x)", "cosh(x)", "tanh(4*x)", "arcsinh(x)", "arccosh(x)", "arctanh(x/2)", "deg2rad(x)", "-rad2deg(x)"],
    *["maximum(x, 0.5)", "minimum(x, -x)", "clip(x, -1, 1)", "where(x > 0, log(x), x**2)", "sign(x)", "floor(4*x)"],
    *["ceil(x)", "rint(x)", "x % 0.7", "x // -0.7", "(x > -1) & ~(x >= 1) | (x == 2)", "sqrt(x**2 + (x - 1)**2)"],
]
LINEAR = [
    *["diff(x)", "diff(x, 2, axis=0)", "diff(diff(x, axis=0), axis=1)", "gradient(x, axis=1)", "x[1:] - x[:-1]"],
    *["gradient(x, 0.5, axis=-1, edge_order=2)", "gradient(gradient(x, axis=0), axis=0) + 2*x", "x - mean(x, axis=0)"],
    *[
        "sum(x)",
        "sum(x, axis=0)",
        "mean(x, axis=(1, 2))",
        "coarsen(x, 4)",
        "coarsen(x, (1, 2, 3))",
        "diff(coarsen(x, 2))",
    ],
]
MIXED = [
    *[
        "coarsen(x**2, 3)",
        "sum(x*x)",
        "diff(exp(x), 2)",
        "mean(log(x), axis=1)",
        "sum(x > 0.5, axis=0)",
        "x[0] * x[-1]",
    ],
    *["sqrt(gradient(x, axis=1)**2 + gradient(x, axis=2)**2)", "x / sum(abs(x), axis=2, keepdims=True)"],
    *["sqrt(mean(x**2))", "coarsen(x, 2)**2", "x * gradient(x, axis=0)", "coarsen(abs(diff(x)), 2)"],
]
BOUNDS = [{"abs_error": 0.2}, {"range_error": 0.01}, {"pointwise_rel_error": 0.05}, {"rms_error": 0.05}]
BOUNDS.append({"range_error": 0.02, "range_per": 0})


def seeded(examples):
    return settings(max_examples=examples, deadline=None, derandomize=True, database=None)


def a_field(pick):
    """Return values with holes of two kinds and maybe a pile of zeros, and a chunk shape. `pick` makes each choice."""
    shape = pick(range(3, 8)), pick(range(6, 25)), pick(range(6, 25))
    seed, dtype = pick(range(100)), pick(["f4", "f8", "f4", "i2"])
    values = np.maximum(smooth(shape, "f8", seed, pick([1e-3, 0.3])), pick([-9, 0]))
    values = (values * (20 if dtype == "i2" else 1)).astype(dtype)
    if pick([True, True, False]):
        values[:, : shape[1] // 3, : shape[2] // 2] = FILL
        values[np.random.default_rng(seed).random(shape) < 0.03] = FILL if dtype == "i2" else np.nan
    return values, tuple(pick(range(-(-length // 2), length + 1)) for length in shape)


@st.composite
def fields(draw):
    return a_field(lambda choices: draw(st.sampled_from(choices)))


def round_trip(folder, values, **keywords):
    with tcompress.create(path := folder.mktemp("derived") / "a.tcz") as file:
        summary = file.write("x", values, fill_value=FILL, **keywords)
    with tcompress.open(path) as file:
        decoded = file["x"][...]
    present = np.isfinite(values) & (values != FILL)
    errors = decoded[present].astype(float) - values[present]
    assert (decoded[present].min(), decoded[present].max()) == (values[present].min(), values[present].max())
    assert summary.max_error == pytest.approx(np.abs(errors).max())
    assert summary.mean_error == pytest.approx(errors.mean(), abs=1e-5)
    return decoded


def check_expressions(folder, field, texts, share, bounds):
    values, chunks = field
    limits = {text: share * scale_of(computed(text, FILL, x=values)) for text in texts}
    decoded = round_trip(folder, values, chunks=chunks, derived=limits, keep_zeros="auto", **bounds)
    assert_promises(values, decoded, FILL, **bounds)
    for text, limit in limits.items():
        assert_kept(text, limit, {"x": values}, {"x": decoded}, FILL)


@pytest.mark.parametrize("text", POINTWISE + LINEAR + MIXED)
@seeded(2)
@given(seed=st.integers(0, 2**32))
def test_each_expression_keeps_its_limit(tmp_path_factory, text, seed):
    pick = random.Random(f"{seed} {text}").choice  # so that each expression meets other fields
    check_expressions(tmp_path_factory, a_field(pick), [text], pick([1e-3, 1e-3, 0.05, 1e-6, 0]), pick(BOUNDS))


@seeded(15)
@given(
    fields(), st.lists(st.sampled_from(POINTWISE[:8] + LINEAR + MIXED), min_size=2, max_size=3), st.sampled_from(BOUNDS)
)
def test_several_expressions_all_hold(tmp_path_factory, field, texts, bounds):
    check_expressions(tmp_path_factory, field, texts, 2e-3, bounds)


@seeded(20)
@given(
    fields(), st.lists(st.sampled_from([0, 0.1, -1, 1, 1.5, 2, 30]), min_size=1, max_size=4), st.sampled_from(BOUNDS)
)
def test_no_value_changes_its_side(tmp_path_factory, field, thresholds, bounds):
    values, chunks = field
    values[-1, -1, ::2] = thresholds[0]
    decoded = round_trip(tmp_path_factory, values, chunks=chunks, thresholds=thresholds, **bounds)
    assert_promises(values, decoded, FILL, **bounds)
    for threshold in (*thresholds, *map(np.float64, thresholds)):
        for compare in (np.less, np.equal, np.greater):
            assert np.array_equal(compare(values, threshold), compare(decoded, threshold))


@seeded(20)
@given(fields(), st.tuples(*[st.booleans()] * 3), st.sampled_from(["smooth", "two", "scattered", "exact"]))
def test_each_cell_keeps_its_own_limit(tmp_path_factory, field, varying, kind):
    values, chunks = field
    shape = tuple(length if varies else 1 for length, varies in zip(values.shape, varying))
    pattern = smooth(shape, "f8", 7, noise=2 * (kind == "scattered"))
    limits = {"two": np.where(pattern > 0, 0.3, 0.002), "exact": np.where(pattern > 0, 0.3, 0)}.get(
        kind, 0.05 * 4**pattern
    )
    limits = limits * (20 if values.dtype.kind == "i" else 1)
    decoded = round_trip(tmp_path_factory, values, chunks=chunks, abs_error=limits)
    assert_promises(values, decoded, FILL, abs_error=limits.max())
    present = np.isfinite(values) & (values != FILL)
    errors, limits = (decoded.astype(float) - values)[present], np.broadcast_to(limits, values.shape)[present]
    assert np.all(np.abs(errors) <= limits)
    assert abs(errors.sum()) <= 0.01 * limits.sum()
