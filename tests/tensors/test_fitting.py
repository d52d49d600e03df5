import json

import numpy as np
import pytest
from numpy.polynomial import hermite_e, legendre

from bench import surrogates
from tcompress import CorruptError, InputError, tensors
from tcompress.tensors import relative_error
from tcompress.tensors.fitting.routing import Router
from tcompress.tensors.fitting.sparsity import best_prefix, entry_order
from tcompress.tensors.solver import Problem


def fresh_error(sampler, count, fitter=tensors.fit, seed=0, **options):
    rng = np.random.default_rng(seed)
    model = fitter(*sampler(rng, count), **options)
    points, values = sampler(rng, 3000)
    return model, relative_error(model(points), values)


def on_cube(function, inputs):
    def sampler(rng, count):
        points = rng.uniform(-1, 1, (count, inputs))
        return points, function(*points.T)

    return sampler


@pytest.mark.parametrize(
    "basis",
    [
        tensors.Legendre(2, 5, 9),
        tensors.Cosine(2, 5, 9),
        tensors.PiecewisePolynomial(2, 5, 3, intervals=4),
        tensors.Wavelet(2, 5, 0, levels=3),
        tensors.Wavelet(2, 5, 3, levels=2),
        tensors.Hermite(2, 5),
        tensors.Hermite(1, 0.5, log=True),
    ],
    ids=str,
)
def test_bases_are_orthonormal_and_know_their_means(basis):
    if isinstance(basis, tensors.Hermite):
        x, weights = hermite_e.hermegauss(20)
        x = (np.exp if basis.log else np.array)(basis.mean + basis.std * x)
    else:
        x, weights = legendre.leggauss(20)
        x, weights = 2 + 3 * (np.arange(8)[:, None] + (x + 1) / 2).ravel() / 8, np.tile(weights, 8)
    weighted = basis(x).T * weights / weights.sum()
    np.testing.assert_allclose(weighted @ basis(x), np.eye(basis.size), atol=1e-9)
    np.testing.assert_allclose(weighted.sum(axis=1), basis.means, atol=1e-9)


def test_fast_leave_one_out_equals_refitting():
    rng = np.random.default_rng(0)
    design = rng.standard_normal((25, 8))
    targets = design[:, :3].sum(axis=1) + 0.1 * rng.standard_normal(25)
    solution = best_prefix(Problem(design, targets), np.arange(8))
    used = design[:, solution.coefficients != 0]
    assert 3 <= used.shape[1] < 8
    refits = [np.linalg.lstsq(np.delete(used, q, 0), np.delete(targets, q))[0] for q in range(25)]
    np.testing.assert_allclose(solution.left_out, targets - (used * refits).sum(axis=1))


def test_columns_enter_as_least_angle_regression_defines():
    rng = np.random.default_rng(0)
    design, residuals = rng.standard_normal((40, 12)) + 0.5, rng.standard_normal(40)
    order = entry_order(Problem(design, residuals), most=12).tolist()
    taken = [np.argmax(np.abs(residuals @ design))]
    while len(taken) < 12:
        residuals = residuals - 1e-3 * design[:, taken] @ np.linalg.lstsq(design[:, taken], residuals)[0]
        if (strongest := np.argmax(np.abs(residuals @ design))) not in taken:
            taken.append(strongest)
    assert order == taken
    assert len(entry_order(Problem(np.hstack([design, design]), residuals), most=24)) == 12


def test_borehole_from_100_samples():
    errors = [fresh_error(surrogates.borehole, 100, seed=s, bases=surrogates.BOREHOLE_BASES)[1] for s in range(5)]
    assert np.median(errors) < 5e-4


@pytest.mark.parametrize("format", ["tt", "cp"])
def test_an_open_degree_rises_where_the_function_needs_it(format):
    sampler = on_cube(lambda x, y: np.sin(14 * x) * (2 + y), 2)
    model, error = fresh_error(sampler, 600, format=format)
    assert error < 1e-6 and model.bases[0].degree > 20 and model.bases[1].degree == 8
    model, error = fresh_error(sampler, 600, format=format, bases="legendre:8", max_rank=2)
    assert error > 0.5 and model.tensor.shape == (9, 9)


def test_a_few_noisy_samples_of_a_plane_give_no_wild_fit():
    rng = np.random.default_rng(0)
    fresh, slopes = rng.random((1000, 4)), np.arange(4.0)
    for points in rng.random((8, 20, 4)):
        model = tensors.fit(points, 3 + points @ slopes + rng.normal(0, 0.3, 20))
        assert np.std(model(fresh) - fresh @ slopes) < 0.7 * np.std(fresh @ slopes)


@pytest.mark.parametrize("format", ["tt", "cp"])
def test_checkerboard_is_recovered_with_its_moments(format):
    basis = tensors.PiecewisePolynomial(0, 1, degree=2, intervals=6)
    model, error = fresh_error(surrogates.checkerboard, 200, format=format, bases=basis)
    assert error < 1e-10 and model.ranks == (2,)
    assert (model.mean(), model.variance()) == pytest.approx((0.5, 0.25))


def test_ranks_rise_only_between_inputs_that_interact():
    model, error = fresh_error(on_cube(lambda *x: sum(np.square(x)) + x[2] * x[6], 9), 400)
    assert error < 1e-10 and model.ranks == (2, 2, 3, 3, 3, 3, 2, 2)


def test_greedy_terms_improve_on_one():
    sampler = on_cube(lambda x, y, z: 1 / (4 + x + y + z), 3)
    one, many = (fresh_error(sampler, 600, format="cp-greedy", max_rank=rank)[1] for rank in (1, 8))
    assert many < one / 5


def test_many_noisy_samples_are_sketched_and_not_overfitted():
    rng = np.random.default_rng(0)
    points, values = surrogates.ishigami(rng, 50_000)
    bases = tensors.Legendre(-np.pi, np.pi, 14)
    model = tensors.fit(points, values + rng.normal(0, 0.1, len(values)), bases=bases, rows=1000)
    assert relative_error(model(points), values) < 0.005
    assert (model.mean(), model.variance()) == pytest.approx((3.5, 13.8446), rel=3e-3)


def test_small_variance_survives_a_large_mean():
    model, _ = fresh_error(on_cube(lambda x, y: 1e8 + x * y, 2), 100, bases=tensors.Legendre(), l2_error=0)
    assert model.variance() == pytest.approx(1 / 9, rel=1e-4)


@pytest.mark.parametrize("format", ["tt", "cp", "cp-greedy"])
@pytest.mark.parametrize("scale", [0.0, 1e-300, 1e300])
def test_flat_inputs_repeated_points_and_any_scale(format, scale):
    x = np.repeat(np.linspace(1, 2, 20), 3)
    points = np.stack([x * 1e200, np.full(60, 7.0)], axis=1)
    assert relative_error(tensors.fit(points, scale * x**2, format)(points), scale * x**2) < 1e-9


def test_one_input_and_points_of_any_shape():
    x = np.linspace(0, 1, 40)
    model = tensors.fit(x, np.exp(x))
    np.testing.assert_allclose(model([0.25, np.nan]), [np.exp(0.25), np.nan], rtol=1e-6)
    assert model(np.zeros((2, 3, 1))).shape == (2, 3)
    assert model(np.zeros((0, 1))).shape == (0,)


def test_the_seed_fixes_the_result():
    points, values = on_cube(lambda x, y: np.exp(x * y), 2)(np.random.default_rng(0), 60)
    np.testing.assert_array_equal(*(tensors.fit(points, values, seed=3)(points) for _ in range(2)))


def test_cross_validation_is_not_fooled_by_noise_or_twins():
    rng = np.random.default_rng(0)
    points, values = np.tile(rng.random((40, 2)), (3, 1)), np.tile(rng.standard_normal(40), 3)
    assert relative_error(tensors.cross_validate(points, values, folds=3), values) > 0.9


def test_piecewise_model_halves_the_error_at_jumps(tmp_path):
    model, error = fresh_error(surrogates.fronts, 3000, tensors.fit_piecewise, l2_error=1e-3)
    assert len(model.pieces) == 3 and error < fresh_error(surrogates.fronts, 3000)[1] / 2
    model.save(tmp_path / "model")
    points = np.random.default_rng(1).uniform(-1, 1, (500, 2))
    np.testing.assert_array_equal(tensors.load(tmp_path / "model")(points), model(points))


@pytest.mark.parametrize(
    ("inside", "inputs", "most_astray"),
    [
        (lambda x, y: x * x + 2 * y * y + x * y < 0.5, 2, 0.0015),
        (lambda a, b, c, d, e: a + b - c + 0.5 * d > 0.2, 5, 0.002),
        (lambda x, y: np.sin(9 * x) * np.sin(9 * y) > 0.3, 2, 0.1),
    ],
    ids=["ellipse", "plane", "too intricate for one polynomial"],
)
def test_new_points_are_routed_to_their_side_of_a_border(inside, inputs, most_astray):
    sampler, rng = on_cube(inside, inputs), np.random.default_rng(0)
    (points, sides), (fresh, truth) = sampler(rng, 3000), sampler(rng, 5000)
    assert np.mean(Router(points, sides.astype(int))(fresh) != truth) < most_astray


@pytest.mark.parametrize("count", [10, 500])
def test_smooth_function_stays_in_one_piece(count):
    model, error = fresh_error(on_cube(lambda x, y: 1 + x + 0 * y, 2), count, tensors.fit_piecewise)
    assert len(model.pieces) == 1 and error < 1e-6


@pytest.mark.parametrize("format", ["tt", "cp"])
def test_saved_model_comes_back_or_is_reported_damaged(tmp_path, format):
    points = np.random.default_rng(0).uniform(1, 2, (80, 4))
    bases = ["log-hermite:2", "cosine:2", "wavelet:1:1", tensors.Legendre(np.float32(1), 2, np.int64(2))]
    model, path = (tensors.fit(points, points.prod(axis=1), format, bases=bases, max_rank=2), tmp_path / "m.npz")
    model.save(path)
    np.testing.assert_array_equal(tensors.load(path)(points), model(points))
    data = path.read_bytes()
    for place in range(0, len(data), 11):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]):
            path.write_bytes(damaged)
            try:
                np.testing.assert_array_equal(tensors.load(path)(points[:2]), model(points[:2]))
            except CorruptError as error:
                assert "m.npz" in str(error)


def test_the_documented_model_file_opens(tmp_path):
    bases = [["Legendre", {"low": 0, "high": 2, "degree": 1}], ["Hermite", {"mean": 1, "std": 2, "degree": 1}]]
    header = json.dumps({"version": 1, "format": "cp", "bases": bases})
    np.savez(tmp_path / "m.npz", [[5.0, 0], [0, 1]], [[1.0, 0], [0, 7]], header=header)
    assert tensors.load(tmp_path / "m.npz")([2, 4]) == pytest.approx(5 + 7 * 3**0.5 * 1.5)


@pytest.mark.parametrize(
    ("points", "values", "options", "message"),
    [
        (np.eye(5), np.ones(5), {}, "at least 8 samples"),
        (np.eye(9), np.ones(8), {}, "shapes"),
        (np.ones((9, 2)), np.arange(9), {}, "all the points are the same"),
        (np.where(np.eye(9), np.nan, 0), np.ones(9), {}, r"points\[0, 0\]"),
        (np.eye(9), np.ones(9), {"format": "tucker"}, "format"),
        (np.eye(9), np.ones(9), {"bases": "spline"}, "legendre"),
        (np.eye(9), np.ones(9), {"bases": "wavelet:2:99"}, "512 functions"),
        (np.eye(9), np.ones(9), {"bases": "log-hermite"}, "positive"),
        (np.eye(9), np.ones(9), {"bases": ["cosine"] * 2}, "9 inputs"),
    ],
)
def test_bad_arguments_are_named(points, values, options, message):
    with pytest.raises(InputError, match=message):
        tensors.fit(points, values, **options)


def test_completion_from_a_tenth_and_across_an_empty_slice():
    x, y, z = np.ix_(*(np.linspace(0, 1, length) for length in (40, 35, 30)))
    field = (np.sin(4 * x + y) * np.exp(z) + x * z).astype("f4")
    gaps = np.random.default_rng(0).random(field.shape) > 0.1
    gaps[17] = True
    filled = tensors.complete(np.ma.array(field, mask=gaps), max_rank=6)
    assert filled.dtype == field.dtype and np.array_equal(filled[~gaps], field[~gaps])
    assert relative_error(filled[gaps], field[gaps]) < 0.005


def test_completion_needs_no_smoothness_and_does_not_fit_noise():
    rng = np.random.default_rng(0)
    signal = tensors.Canonical(tuple(rng.standard_normal((3, 30, 3)))).full()
    gaps = rng.random(signal.shape) > 0.2
    filled = tensors.complete(np.where(gaps, np.nan, signal + rng.normal(0, 0.1 * signal.std(), signal.shape)))
    assert relative_error(filled[gaps], signal[gaps]) < 0.05


@pytest.mark.parametrize("shape", [(60,), (1, 60), (2, 30), (10_000,)])
def test_completion_of_thin_arrays(shape):
    line = np.linspace(1, 2, np.prod(shape)).reshape(shape)
    holed = line.copy()
    holed.flat[25] = np.nan
    np.testing.assert_allclose(tensors.complete(holed), line, rtol=1e-2)
    with pytest.raises(InputError, match="known entries"):
        tensors.complete(np.full(shape, np.nan))
