"""Conditions on arrays and streams, the messages for bad ones, and the doors that refuse them."""

import re

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from promises import smooth
from quantities import assert_kept

import tcompress
from tcompress import InputError
from tcompress.plugins import hdf5

FIELD = smooth((12, 48, 48), noise=0.02)


def round_trip(values, **keywords):
    return tcompress.decode(tcompress.encode(values, **keywords))


@pytest.mark.parametrize(
    ("keywords", "tight", "share"),
    [
        ({"derived": {"exp(2 * x)": 0.01}}, 0.005 / np.exp(2 * FIELD.max()), 0.6),
        ({"derived": {"coarsen(x, 4)": 1e-3}}, 1e-3, 0.3),
        ({"derived": {"sum(x**2)": 0.1}}, 0.05 / np.abs(FIELD).sum(), 0.15),
        ({"derived": {"diff(x, 2)": 0.02}}, 0.005, 1),
        ({"abs_error": np.where(np.arange(48) < 8, 1e-4, 0.05)}, 1e-4, 0.4),
        ({"thresholds": 0.5}, 0.05, 1.15),
    ],
)
def test_a_condition_costs_less_than_the_one_bound_that_would_keep_it(keywords, tight, share):
    own = tcompress.encode(FIELD, **{"abs_error": 0.05} | keywords)
    assert len(own) < share * len(tcompress.encode(FIELD, abs_error=tight))


@pytest.mark.parametrize("text", ["x**2", "log(x + 2.5)", "sqrt(x)", "1 / x", "2 * sin(5 * x) - 1", "x / 100"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_function_of_the_value_holds_on_a_large_chunk_of_which_only_a_sample_is_traced(text, dtype):
    values = smooth((8, 96, 96), dtype, noise=0.02)
    values[0, :9], values[3, 5, 5:8] = np.nan, (0, 1e-30, -2.5)
    assert_kept(text, 1e-4, {"x": values}, {"x": round_trip(values, abs_error=0.05, derived={text: 1e-4})})


@pytest.mark.parametrize(
    "text",
    [
        *["sqrt(x) > 0.05", "sqrt(x) > -1", "sqrt(x)**3", "exp(log(x))", "0 * log(x)", "sign(log(x))"],
        *["log(x) * (x > 1)", "log(diff(x)) * x[..., 1:]", "mean(sqrt(x) * x[0], 1)", "where(sqrt(x), 1, 0) * log(x)"],
    ],
)
def test_a_part_of_an_expression_neither_leaves_nor_enters_its_domain(text):
    assert_kept(text, 0.5, {"x": FIELD}, {"x": round_trip(FIELD, abs_error=0.2, derived={text: 0.5})})


def test_a_branch_that_is_not_chosen_costs_nothing():
    guarded, alone = ({text: 0.05} for text in ("where(x > 1, log(x), 0)", "x > 1"))
    sizes = [len(tcompress.encode(FIELD, abs_error=0.02, derived=each)) for each in (guarded, alone)]
    assert sizes[0] < 1.05 * sizes[1]


def test_a_condition_that_holds_anyway_costs_nothing():
    idle = {"derived": {"diff(x)": 1, "x**2": 5}, "thresholds": 100}
    assert tcompress.encode(FIELD, abs_error=0.05, **idle) == tcompress.encode(FIELD, abs_error=0.05)


@pytest.mark.parametrize(
    "keywords", [{"thresholds": 0.002}, {"derived": {"x**2": 0.01}}, {"derived": {"sum(x, 0)": 0.01}}]
)
def test_rain_stays_without_bias_and_never_turns_negative(keywords):
    rain = np.maximum(smooth((3, 100, 110), noise=0.1), 0) ** 3 / 5
    rain[0, 0, :3] = -1e-20
    decoded = round_trip(rain, abs_error=0.05, **keywords)
    errors = decoded.astype(float) - rain
    assert abs(errors.mean()) <= 0.01 * 0.05 and np.abs(errors.mean(axis=(1, 2))).max() <= 0.03 * 0.05
    assert decoded[rain >= 0].min() == 0 and (decoded.min(), decoded.max()) == (rain.min(), rain.max())


@pytest.mark.parametrize(
    "values",
    [
        *(FIELD[0].astype(dtype) for dtype in ("f2", ">f4", "?")),
        (FIELD[0] * 30 + 100).astype("u1"),
        (FIELD[0] * 1e17).astype("i8"),
        FIELD[0].astype(float) * 1e150,
        FIELD[::-1, 3, ::2].T,
        FIELD[0, 0, :5],
        FIELD[0, :1],
        np.full((9, 9), np.nan),
        np.full((9, 9), 7.0),
        np.where(FIELD[0] > 1, np.inf, FIELD[0]),
        np.where(FIELD[0] > 1, 1e20, FIELD[0]),
        np.where(FIELD[0] > 1, -9999, FIELD[0]),
    ],
    ids=lambda values: f"{values.dtype}{values.shape}",
)
def test_odd_arrays(values):
    size = float(np.median(np.abs(np.nan_to_num(values.astype(float))))) or 1
    limits = {"x**2": 0.01 * size**2, "diff(x)": 0.01 * size, "coarsen(x, 2)": 1e-3 * size}
    decoded = round_trip(values, abs_error=0.1 * size, thresholds=size, derived=limits)
    assert decoded.dtype == values.dtype and np.array_equal(decoded > size, values > size)
    for text, limit in limits.items():
        assert_kept(text, limit, {"x": values}, {"x": decoded})


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,)])
def test_arrays_of_no_or_one_value(shape):
    values = np.full(shape, 2.5)
    decoded = round_trip(values, abs_error=np.ones(shape), thresholds=1, derived={"sum(x**2)": 0.1})
    assert np.array_equal(decoded, values)


def test_masked_cells_need_no_limit_and_others_do():
    masked = np.ma.masked_greater(FIELD, 1)
    limits = np.ma.masked_array(np.abs(FIELD) / 100, masked.mask)
    decoded = round_trip(masked, abs_error=limits)
    assert np.array_equal(decoded.mask, masked.mask) and np.all(np.abs(decoded - masked.astype(float)) <= limits)
    with pytest.raises(InputError, match="where the value is not missing"):
        tcompress.encode(FIELD, abs_error=limits)


def test_complex_values_take_limits_but_no_threshold_or_expression():
    values, limits = FIELD[0] + 1j * FIELD[1], np.linspace(0.01, 0.1, 48)
    assert np.all(np.abs(round_trip(values, abs_error=limits) - values.astype(complex)) <= limits)
    for keywords in ({"thresholds": 0}, {"derived": {"abs(x)": 1}}):
        with pytest.raises(InputError, match="real numbers"):
            tcompress.encode(values, abs_error=1, **keywords)


def test_values_on_a_mesh():
    points = np.random.default_rng(0).random((3000, 2))
    values, keywords = np.sin(5 * points.sum(axis=1)), {"thresholds": 0.3, "derived": {"exp(3 * x)": 0.01}}
    decoded = tcompress.decode(tcompress.encode(values, abs_error=0.02, coords=points, **keywords), coords=points)
    assert np.array_equal(decoded > 0.3, values > 0.3)
    assert_kept("exp(3 * x)", 0.01, {"x": values}, {"x": decoded})


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"abs_error": [0.1, 0.2]}, "do not broadcast to the shape (12, 48, 48)"),
        ({"abs_error": -np.ones(48)}, "not negative"),
        ({"abs_error": np.full(48, np.inf)}, "finite"),
        ({"abs_error": ["a"]}, "array of numbers"),
        ({"range_error": np.ones(48)}, "range_error must be a finite number"),
        ({"abs_error": 1, "thresholds": [np.nan]}, "thresholds must be"),
        ({"abs_error": 1, "thresholds": "273"}, "thresholds must be"),
        ({"abs_error": 1, "derived": "x**2"}, "must map expressions"),
        ({"abs_error": 1, "derived": {"x": -1}}, "the limit of 'x'"),
        ({"abs_error": 1, "derived": {"1 + 1": 1}}, "does not use the values"),
        ({"derived": {"x": 1}}, "derived leaves the values themselves free"),
    ],
)
def test_bad_arguments(keywords, complaint):
    with pytest.raises(InputError, match=re.escape(complaint)):
        tcompress.encode(FIELD, **keywords)


@pytest.mark.parametrize(
    ("marked", "complaint"),
    [
        ("x«^»2", "write ** for a power"),
        ("2«x»", "expected an operator"),
        ("sqrt(x«»", "the expression ends"),
        ("x + «*» 2", "expected a value"),
        ("1 + «sqr»(x)", "did you mean sqrt?"),
        ("«max»(x, 0)", "did you mean maximum?"),
        ("«max»(x**2, axis=0)", "give the limit to the expression inside it"),
        ("x * «y»", "needs encode_file"),
        ("x«.»sum()", "write a function"),
        ("«__import__»('os')", "there is no function"),
        ("0 < x «<» 1", "cannot be chained"),
        ("«gradient(x)»", "name the axis"),
        ("sum(x, axis=«3»)", "from -3 to 2"),
        ("sum(x, axis=«'time'»)", "these axes have no names"),
        ("diff(x, «axes»=1)", "has no argument axes"),
        ("«diff(x, 12, axis=0)»", "needs 13 cells"),
        ("coarsen(x, «0»)", "at least 1"),
        ("«exp(x, 2)»", "takes 1 argument"),
        ("2 * («diff(x) - x»)", "do not match"),
        ("x[«::2»]", "cannot have a step"),
    ],
)
def test_a_bad_expression_gets_a_message_that_points_at_the_place(marked, complaint):
    before, place, after = re.split("[«»]", marked)
    with pytest.raises(InputError, match=re.escape(complaint)) as caught:
        tcompress.encode(FIELD, abs_error=1, derived={before + place + after: 1})
    shown = [f"  {before}{place}{after}", "  " + " " * len(before) + "^" * max(len(place), 1)]
    assert str(caught.value).splitlines()[1:] == shown


@pytest.mark.parametrize(
    "text", ["(" * 3000 + "x", "-" * 3000 + "x", "x*" * 3000 + "x", "x**" * 3000 + "x", "x+" * 9000]
)
def test_a_huge_expression_is_refused_quickly(text):
    with pytest.raises(InputError, match=r"nested|characters"):
        tcompress.encode(FIELD, abs_error=1, derived={text: 1})


WORDS = (
    "x x x 0 1 -1 2.5 1e999 ( ) ) [ ] : , , + - * / ** < & ~ ... None axis= sum( diff( gradient( coarsen( where( 'a'"
)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=9).map(" ".join) | st.text(max_size=9))
def test_any_text_is_taken_or_refused(text):
    try:
        decoded = round_trip(FIELD[0, :3, :4], abs_error=0.1, derived={text: 0.1})
    except InputError as error:
        assert str(error).startswith("derived: ")
    else:
        assert np.abs(decoded - FIELD[0, :3, :4]).max() <= 0.1


STREAMED = [
    "x**2",
    "diff(x, axis=0)",
    "gradient(x**2, 2, axis=0) - gradient(x, axis=1)",
    "coarsen(x, 4)",
    "sum(x, (1, 2))",
]


@pytest.mark.parametrize("text", STREAMED)
def test_a_stream_keeps_its_limits_across_blocks_restarts_and_cuts(tmp_path, text):
    limits, path = np.linspace(0.02, 0.1, 48), tmp_path / "s.tcz"
    keywords = {"abs_error": limits, "thresholds": 0.5, "derived": {text: 0.01}, "chunks": (5, 30, 48)}
    for start, stop in ((0, 9), (7, 11)):
        with tcompress.create(path, append=True) as file:
            stream = file.stream("x", FIELD.shape[1:], "f4", **keywords)
            stream.truncate(start)
            for step in FIELD[start:stop]:
                stream.append(step)
        with tcompress.open(path) as file:
            decoded = file["x"][...]
        assert_kept(text, 0.01, {"x": FIELD[:stop]}, {"x": decoded})
        assert np.array_equal(decoded > 0.5, FIELD[:stop] > 0.5) and np.all(np.abs(decoded - FIELD[:stop]) <= limits)


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"derived": {"sum(T)": 1}}, "does not know all its steps"),
        ({"derived": {"T[0]": 1}}, "does not know all its steps"),
        ({"derived": {"diff(T, axis=0)**2": 1}}, "can only be added"),
        ({"derived": {"T * q": 1}}, "called T or x"),
        ({"abs_error": np.ones((2, 48, 48))}, "a step's shape"),
        ({"thresholds": 1, "tiers": 10}, "cannot be kept in tiers"),
    ],
)
def test_a_stream_refuses_at_once_what_it_cannot_keep(tmp_path, keywords, complaint):
    with tcompress.create(tmp_path / "s.tcz") as file, pytest.raises(InputError, match=complaint):
        file.stream("T", (48, 48), **{"abs_error": 1} | keywords)


def test_a_stream_does_not_round_steps_under_a_condition(tmp_path):
    with tcompress.create(tmp_path / "s.tcz") as file, pytest.raises(InputError, match="give both one dtype"):
        file.stream("T", (2,), "f4", abs_error=1, thresholds=0.1).append([0.1, 0.2])


@pytest.mark.parametrize("keywords", [{"thresholds": 1}, {"derived": {"x**2": 1}}, {"abs_error": np.ones(48)}])
def test_filters_refuse_every_condition(tmp_path, keywords):
    keywords = {"abs_error": 1} | keywords
    with pytest.raises(InputError, match="cannot be kept in filtered"):
        hdf5.Filter(**keywords)
    with h5py.File(tmp_path / "a.h5", "w") as file, pytest.raises(InputError, match="cannot be kept in filtered"):
        hdf5.write(file, "a", FIELD, **keywords)


def test_dask_keeps_thresholds_and_refuses_what_reaches_beyond_a_chunk(tmp_path):
    source = pytest.importorskip("dask.array").from_array(FIELD, (6, 48, 48))
    from tcompress.plugins import dask

    with tcompress.create(tmp_path / "d.tcz") as file:
        with pytest.raises(InputError, match="derived cannot be kept on a cluster"):
            dask.write(file, "x", source, abs_error=0.1, derived={"diff(x)": 0.01})
        dask.write(file, "x", source, abs_error=0.1, thresholds=0.5, chunks=(6, 48, 48))
    with tcompress.open(tmp_path / "d.tcz") as file:
        assert np.array_equal(file["x"][...] > 0.5, FIELD > 0.5)
