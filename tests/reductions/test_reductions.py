"""Every reduction against NumPy on the decoded values."""

import math
import tracemalloc
import warnings

import numpy as np
import pytest
import tensorly
from hypothesis import given, settings
from hypothesis import strategies as st

import tcompress
from tcompress.api.reading import stored
from tcompress.codec.reading import Chunk
from tcompress.reductions.blocks import TOLERANCE
from tcompress.reductions.statistics import MarkerWarning
from tcompress.spec.packing import Packing

LARGE, SMALL = (40, 168, 160), (11, 14, 9)
DIMS = ("t", "y", "x")


def waves(shape, seed=0):
    t, y, x = np.meshgrid(*(np.linspace(0, 1, n) for n in shape), indexing="ij", sparse=True)
    return 20 + (1 + t) * np.sin(7 * x + 3 * y * t + seed) + np.cos(5 * y - 4 * x * y + 2 * t)


def spiked(values):
    """A few cells that no low rank can follow, and so need corrections."""
    values = values.copy()
    values.flat[np.random.default_rng(0).integers(values.size, size=300)] += 0.015
    return values


def holed(values, marker):
    return np.where(waves(values.shape, 2) > 21.2, marker, values).astype(values.dtype)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path, large, small = tmp_path_factory.mktemp("reductions") / "a.tcz", waves(LARGE), waves(SMALL)
    tucker, cut = {"method": "tucker", "dims": DIMS}, {"chunks": (4, 9, 5), "dims": DIMS}
    with tcompress.create(path) as writer:
        writer.write("corrected", spiked(large).astype("f4"), range_error=1e-3, **tucker)
        writer.write("clamped", np.minimum(large, 22.4), range_error=1e-3, **tucker)
        writer.write("floored", np.maximum(large, 18.6), range_error=1e-3, **tucker)
        writer.write("rms", large, psnr=60, attrs={"scale_factor": -2.0, "add_offset": 5.0}, **tucker)
        writer.write("other_rms", waves(LARGE, 1), psnr=70, **tucker)
        writer.write("train", spiked(large), range_error=1e-3, method="tt", dims=DIMS)
        writer.write("rms_train", large[:, None], psnr=60, method="tt")
        writer.write("folded", np.sin(np.arange(50_001) / 70), psnr=60, method="tt")
        writer.write("split", waves((40, 30, 2100)), psnr=70, method="tucker", chunks=(40, 30, 2100))
        writer.write("thin", large[None], range_error=1e-3, method="tucker")
        writer.write("predicted", holed(small, np.nan), abs_error=0.01, method="predict", **cut)
        writer.write("filled", holed(small.astype("f4"), 19.5), abs_error=0.01, fill_value=19.5, **cut)
        writer.write("sentinel", holed(small, -9999), pointwise_rel_error=1e-3, **cut)
        writer.write(
            "packed", (small * 90).astype("i2"), abs_error=0.1, attrs={"scale_factor": -0.01, "add_offset": 3.0}, **cut
        )
        writer.write("complex", holed(small + 1j * waves(SMALL, 1), np.nan), abs_error=0.01, **cut)
        writer.write("flags", small > 20, lossless=True, **cut)
        writer.write("line", small.ravel(), abs_error=0.01, chunks=(500,))
        writer.write("scalar", np.float32(3), lossless=True)
        writer.write("empty", np.zeros((3, 0, 2)), lossless=True)
        writer.write("void", np.full(SMALL, np.nan), abs_error=1)
        writer.write("text", np.array(["a", "b"]), lossless=True)
        stream = writer.stream("cut", SMALL[1:], abs_error=0.01, chunks=(8, 14, 9))
        for step in [*small, *(small + 50)]:
            stream.append(step)
        writer.flush()
        stream.truncate(len(small))
    with tcompress.open(path) as file:
        yield file


FACTORED = ["corrected", "clamped", "rms", "other_rms", "thin", "train", "rms_train"]
DECODED = [
    "floored",
    "split",
    "predicted",
    "filled",
    "sentinel",
    "packed",
    "complex",
    "flags",
    "line",
    "scalar",
    "empty",
    "void",
    "cut",
]


def physical(variable):
    raw = variable[...]
    values = np.array(raw, np.result_type(raw, float))
    values[np.isin(raw, stored(variable).missing.values)] = np.nan
    packing = stored(variable).packing or Packing()
    return values * packing.scale + packing.offset


def content(variable):
    return stored(variable).chunk(stored(variable).entries()[0]).content


def far_shifted_cells(variable):
    """Count the cells of the steps in which a shift takes most of the slack."""
    own, middle = content(variable), np.full(variable.shape, content(variable).frame.top // 2, "i4")
    moves = np.abs(own.shifts.apply(middle, tuple(map(np.arange, variable.shape))) - middle).reshape(LARGE)
    room = TOLERANCE * stored(variable).entries()[0].max_error / own.lattice.unit  # before unpacking
    return np.count_nonzero(moves.max((1, 2)) + 1.5 > room) * moves[0].size


def slack(variable):
    """How far one value, as a reduction sees it, may be from the decoded one."""
    return TOLERANCE * variable.summary.max_error if variable.size > 1e6 else 1e-9 if variable.sentinels else 1e-11


@st.composite
def queries(draw, shape):
    """Return a box of slices, weights for some axes, and their product over the box."""
    box, weights, dense = [], {}, np.ones(())
    for axis, length in enumerate(shape):
        ends = sorted(draw(st.tuples(st.integers(0, length), st.integers(0, length))))
        cut = slice(ends[0], ends[1] + 1, draw(st.sampled_from([1, 1, 3])))
        box.append(draw(st.sampled_from([slice(None), cut])))
        if draw(st.booleans()):
            weights[axis] = np.random.default_rng(axis).uniform(-0.2, 2, length).clip(0)
        dense = np.multiply.outer(dense, weights.get(axis, np.ones(length))[box[-1]])
    return tuple(box), weights, dense


def assert_close(found, expected, tolerance):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_array_equal(np.isnan(found), np.isnan(expected))
    assert not np.any(np.abs(found - expected) > tolerance)


def box_means(values, dense, groups):
    weight = np.where(np.isnan(values), 0, dense)
    total = np.nan_to_num(values) * weight
    for axis, group in enumerate(groups):
        starts = np.flatnonzero(np.diff(group, prepend=-1))
        total, weight = (np.add.reduceat(each, starts, axis) for each in (total, weight))
    return total / weight


@pytest.mark.parametrize("name", FACTORED + DECODED)
@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::tcompress.reductions.statistics.MarkerWarning")
def test_reductions_equal_numpy_on_the_decoded_values(file, name):
    variable = file[name]
    other = file["other_rms"] if variable.shape == LARGE else file["filled"] if variable.shape == SMALL else variable
    decoded, others, near = physical(variable), physical(other), slack(variable)

    @settings(max_examples=15, deadline=None, derandomize=True)
    @given(queries(variable.shape), st.data())
    def check(query, data):
        box, weights, dense = query
        axis = tuple(n for n in range(variable.ndim) if data.draw(st.integers(0, 2)) < 2)
        x, y, options = decoded[box], others[box], {"box": box, "weights": weights}
        w = np.where(np.isnan(x), 0, dense)
        weight, total = w.sum(axis), np.nansum(w * x, axis)
        mean = total / weight
        squares = np.nansum(w * np.abs(x - np.expand_dims(mean, axis)) ** 2, axis)
        assert_close(variable.sum(axis, **options), total, near * weight)
        assert_close(variable.mean(axis, **options), mean, near)
        assert_close(variable.std(axis, **options), np.sqrt(squares / weight), near)
        assert_close(variable.norm(axis, **options), np.nansum(w * np.abs(x) ** 2, axis) ** 0.5, near * weight**0.5)
        assert_close(variable.dot(other, axis, **options), np.nansum(w * x * y, axis), 90 * near * weight)
        if variable.dtype.kind != "c":
            assert_close(variable.min(axis, box=box), np.fmin.reduce(x, axis, initial=np.nan), 1e-11)
            assert_close(variable.max(axis, box=box), np.fmax.reduce(x, axis, initial=np.nan), 1e-11)
        if x.size:
            sizes = [data.draw(st.integers(1, 50)) for _ in x.shape]
            groups = [np.arange(n) * min(m, n) // n for m, n in zip(sizes, x.shape)]
            assert_close(variable.preview(sizes, **options), box_means(x, dense, groups), near)
            groups = [np.arange(n) // m for m, n in zip(sizes, x.shape)]
            assert_close(variable.coarsen(sizes, **options), box_means(x, dense, groups), near)

    check()


@pytest.fixture
def decoded_cells(monkeypatch):
    counts, read = [], Chunk.read

    def counting(*arguments):
        counts.append((values := read(*arguments)).size)
        return values

    monkeypatch.setattr(Chunk, "read", counting)
    return counts


@pytest.mark.parametrize("name", FACTORED)
def test_means_and_extremes_decode_only_large_shifts(file, decoded_cells, name):
    variable = file[name]
    variable.mean(), variable.mean((-2, -1)), variable.min(), variable.max()
    assert sum(decoded_cells) <= 2 * far_shifted_cells(variable) < 1.5 * variable.size


@pytest.mark.parametrize("name", FACTORED)
def test_a_mean_from_the_factors_is_as_free_of_bias_as_the_decoded_values(file, name):
    variable, decoded = file[name], physical(file[name])
    assert_close(variable.mean(), decoded.mean(), slack(variable) / 100)
    assert_close(variable.mean((-2, -1)), decoded.mean((-2, -1)), slack(variable) / 50)


def test_other_reductions_decode_only_the_clamped_and_shifted_rows(file, decoded_cells):
    rms = file["rms"]
    file["corrected"].preview((10, 42, 40)), rms.var(), rms.norm("t"), rms.dot(file["other_rms"])
    file["rms_train"].var((1, 2, 3)), file["train"].preview((10, 42, 40))
    assert sum(decoded_cells) < 3.5 * rms.size  # of the 7 that decoding would take


def test_the_fixtures_hold_what_their_names_say(file):
    def model(name):
        return content(file[name]).model

    floored = content(file["floored"]).lattice
    assert floored.base * floored.unit < floored.low - 100 * floored.unit
    assert content(file["other_rms"]).shifts.layers
    assert all(content(file[name]).stragglers for name in FACTORED)
    assert len(model("split").regions) > 1
    assert len(model("folded").train.folding.order) > 1
    assert model("clamped").clamping.any()
    assert len(model("corrected").listed[0]) and len(model("train").listed[0])


@pytest.mark.parametrize("name", FACTORED)
def test_a_straggler_counts_with_its_exact_value(file, name):
    variable, decoded = file[name], physical(file[name])
    for cell in zip(*np.unravel_index(content(variable).stragglers.places, variable.shape)):
        assert abs(variable.mean(box=cell) - decoded[cell]) <= slack(variable)


@pytest.mark.parametrize("name", ["corrected", "clamped", "train"])
def test_stragglers_that_replace_clamped_or_corrected_cells(file, decoded_cells, monkeypatch, name):
    variable, own = file[name], content(file[name])
    places = np.union1d(own.stragglers.places, own.model.listed[0][:8])
    monkeypatch.setattr(own.stragglers, "places", places)
    monkeypatch.setattr(own.stragglers, "values", np.arange(len(places)) * 1e3)
    totals = variable.sum((1, 2))
    assert sum(decoded_cells) <= far_shifted_cells(variable)
    assert_close(totals, physical(variable).sum((1, 2)), slack(variable) * math.sqrt(variable.size))


def test_the_whole_array_is_never_held(tmp_path):
    values = waves((128, 320, 320)).astype("f4")
    with tcompress.create(tmp_path / "a.tcz") as writer:
        writer.write("a", values, range_error=1e-3, method="tucker")
    with tcompress.open(tmp_path / "a.tcz", workers=1) as file:
        tracemalloc.start()
        file["a"].mean(), file["a"].preview((32, 80, 80)), file["a"].var(), file["a"].max(0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 0.6 * values.nbytes


def test_names_integers_and_numpys_own_functions(file):
    variable, x = file["packed"], physical(file["packed"])
    np.testing.assert_allclose(variable.mean("x", box={"t": 3}), x[3].mean(1))
    np.testing.assert_allclose(variable.preview((7, 3), box=(2, ...)), x[2].reshape(7, 2, 3, 3).mean((1, 3)))
    np.testing.assert_allclose(np.var(variable, axis=0, ddof=1, keepdims=True), x.var(0, ddof=1, keepdims=True))
    np.testing.assert_allclose([np.mean(variable), np.sum(variable), np.max(variable)], [x.mean(), x.sum(), x.max()])


@pytest.mark.parametrize("size", [1e-300, 1e-170, 1e200, 1e306])
@pytest.mark.parametrize("kind", [1, 1 + 0.5j])
def test_no_square_under_or_overflows(tmp_path, size, kind):
    with tcompress.create(tmp_path / "a.tcz") as writer:
        writer.write("a", (waves(SMALL) - 20) * size * kind, range_error=1e-3, chunks=(4, 9, 5))
        writer.write("inverse", waves(SMALL) / size, range_error=1e-3)
    with tcompress.open(tmp_path / "a.tcz") as file:
        a, x, y = file["a"], file["a"][...] / size, file["inverse"][...] * size
        np.testing.assert_allclose([a.std() / size, a.mean() / size], [x.std(), x.mean()])
        np.testing.assert_allclose(a.norm(0) / size, np.linalg.norm(x, axis=0))
        np.testing.assert_allclose(a.dot(file["inverse"]), (x * y).sum())


@pytest.mark.filterwarnings("ignore::tcompress.reductions.statistics.MarkerWarning")
def test_rows_of_very_different_sizes_and_products_that_cancel(tmp_path):
    sizes, row = np.array([[1e300], [1], [1e-160]]), waves(SMALL).ravel()
    with tcompress.create(tmp_path / "a.tcz") as writer:
        writer.write("rows", sizes * row, lossless=True)
        writer.write("x", np.array([2.0**600, 2.0**600, 2.0**500]), lossless=True)
        writer.write("y", np.array([2.0**440, -(2.0**440), 2.0**500]), lossless=True)
    with tcompress.open(tmp_path / "a.tcz") as file:
        np.testing.assert_allclose(file["rows"].std(1), sizes[:, 0] * row.std())
        assert file["x"].dot(file["y"]) == 2.0**1000


@pytest.mark.parametrize("chunks", [(11, 14, 9), (1, 14, 9)])
def test_a_likely_marker_is_counted_until_it_is_declared(tmp_path, chunks):
    values = holed(waves(SMALL).astype("f4"), 998.2)
    values[0] = 998.2
    with tcompress.create(tmp_path / "a.tcz") as writer:
        writer.write("rho", values, abs_error=1e-3, chunks=chunks)
    with tcompress.open(tmp_path / "a.tcz") as file:
        rho = file["rho"]
        with pytest.warns(MarkerWarning, match=r"with_fill_value\(998\.2\)"):
            found = [rho.mean(), rho.max(), rho.min(), rho.min(box=0), rho.coarsen(SMALL).item()]
        np.testing.assert_allclose(found, [values.mean(), 998.2, values.min(), 998.2, values.mean()], atol=1e-3)
        air, rest = rho.with_fill_value(998.2), values[values < 900]
        with warnings.catch_warnings(action="error"):
            np.testing.assert_allclose([air.mean(), air.max()], [rest.mean(), rest.max()], atol=1.1e-3)
        with pytest.raises(tcompress.InputError, match="not kept exactly"):
            rho.with_fill_value(20)


def test_any_exact_value_can_be_declared_missing(tmp_path):
    values = np.arange(60).reshape(6, 10)
    with tcompress.create(tmp_path / "a.tcz") as writer:
        writer.write("a", values, lossless=True, chunks=(2, 10))
    with tcompress.open(tmp_path / "a.tcz") as file:
        a = file["a"].with_fill_value(0, 25, 59)
        assert (a.min(), a.max(), a.sum()) == (1, 58, values.sum() - 84)


def test_packing_in_the_attributes_is_applied(tmp_path):
    packed = (waves(SMALL) * 90).astype("i2")
    with tcompress.create(tmp_path / "a.tcz") as writer:
        writer.write("a", packed, lossless=True, attrs={"scale_factor": -0.01, "add_offset": 280.0})
    with tcompress.open(tmp_path / "a.tcz") as file:
        a, x = file["a"], packed * -0.01 + 280
        np.testing.assert_allclose([a.mean(), a.max(), a.std()], [x.mean(), x.max(), x.std()])


@pytest.mark.parametrize("name", ["rms", "floored", "thin", "split", "train", "rms_train", "folded"])
def test_tensorly_takes_the_factors(file, name):
    variable = file[name]
    factors = variable.factors()
    full = getattr(tensorly, f"{factors.format}_to_tensor")(factors.tensor)
    misses = factors.arrange(full) - physical(variable)[factors.box]
    assert np.median(np.abs(misses)) < TOLERANCE * variable.summary.max_error


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda f: f["packed"].mean("depth"), "no axis 'depth'; it has t, y, x"),
        (lambda f: f["packed"].mean((0, "t")), "twice"),
        (lambda f: f["packed"].mean(weights=np.ones(11)), "must map each axis"),
        (lambda f: f["packed"].mean(weights={"t": [1, 2]}), "11 real numbers"),
        (lambda f: f["packed"].mean(weights={"t": -np.ones(11)}), "not negative"),
        (lambda f: f["packed"].mean(box=[1, 2]), "ascending slices"),
        (lambda f: f["packed"].preview((2, 2)), "3 positive numbers"),
        (lambda f: f["packed"].dot(f["line"]), "of shape"),
        (lambda f: f["predicted"].factors(), "no decomposition"),
        (lambda f: f["complex"].max(), "complex"),
        (lambda f: f["text"].sum(), "not numbers"),
    ],
)
def test_bad_arguments_are_named(file, call, cause):
    with pytest.raises(tcompress.InputError, match=cause):
        call(file)


def test_a_mean_of_the_largest_floats_does_not_overflow(tmp_path):
    values = np.repeat([1.7e308, -1.6e308], 5000)
    with tcompress.create(tmp_path / "f.tcz") as f:
        f.write("v", values, lossless=True)
    with tcompress.open(tmp_path / "f.tcz") as f:
        assert f["v"].mean() == pytest.approx(0.05e308)
        assert f["v"].sum(box=slice(4990, 5010)) == pytest.approx(1e308)
