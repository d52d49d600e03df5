"""Fits whose values are whole fields."""

import numpy as np
import pytest

import tcompress
from tcompress import InputError, tensors

X, Y = np.ogrid[0:1:6j, 0:1:7j]


def simulate(points):
    a, b, c = points.T[:3, :, None, None]
    return 300 + np.sin(2 * X * a + Y) * np.exp(b * Y) + c * X


@pytest.fixture(scope="module")
def ensemble():
    points = np.random.default_rng(0).random((120, 4))
    fields = simulate(points)
    fields[:, 2, 3], fields[:, 4, 4] = np.nan, 0.1  # land, and a cell that never changes
    return points, fields, tensors.fit(points, fields, bases=tensors.Legendre(0, 1), l2_error=1e-9)


def test_the_field_at_new_parameters(ensemble, tmp_path):
    ensemble[2].save(tmp_path / "model.npz")
    model, fresh = tensors.load(tmp_path / "model.npz"), np.random.default_rng(1).random((50, 4))
    truth = simulate(fresh)
    truth[:, 2, 3], truth[:, 4, 4] = np.nan, 0.1
    np.testing.assert_allclose(model(fresh), truth, atol=1e-3)
    assert tensors.relative_error(model(fresh), truth) < 1e-6
    assert model(fresh[0]).shape == model.shape == (6, 7) and model(fresh.reshape(5, 10, 4)).shape == (5, 10, 6, 7)
    assert np.isnan(model([0, np.nan, 0, 0])).all()


def test_each_cell_has_the_moments_and_indices_of_its_own_values(ensemble):
    model, (nodes, weights) = ensemble[2], np.polynomial.legendre.leggauss(8)
    grid = np.moveaxis((nodes[np.indices((8, 8, 8))] + 1) / 2, 0, -1)
    values, w = simulate(grid.reshape(-1, 3))[:, 5, 6].reshape(8, 8, 8), weights / 2
    mean = values @ w @ w @ w
    variance = (values - mean) ** 2 @ w @ w @ w
    first_order, total = model.sobol()
    np.testing.assert_allclose([model.mean()[5, 6], model.variance()[5, 6]], [mean, variance], rtol=1e-4)
    assert first_order[0, 5, 6] == pytest.approx((values @ w @ w - mean) ** 2 @ w / variance, abs=1e-4)
    assert total[2, 5, 6] == pytest.approx(1 / 12 / variance, abs=1e-4) and total[3, 5, 6] < 1e-6
    assert np.isnan([model.mean()[2, 3], model.variance()[2, 3], *total[:, 2, 3], *total[:, 4, 4]]).all()
    assert (model.mean()[4, 4], model.variance()[4, 4]) == (0.1, 0)


def test_fields_under_correlated_inputs(ensemble):
    mixture = tensors.GaussianMixture([1], [[0.5] * 4], [0.005 * (np.eye(4) + 1)])
    truth = simulate(mixture.sample(40_000))
    np.testing.assert_allclose(ensemble[2].variance(mixture)[5], truth.var(axis=0)[5], rtol=0.03)


def test_a_stored_ensemble_is_fitted_as_it_is(ensemble, tmp_path):
    points, fields, _ = ensemble
    with tcompress.create(tmp_path / "runs.tcz") as file:
        file.write("T", fields[:60], abs_error=1e-3)
    with tcompress.open(tmp_path / "runs.tcz") as file:
        model = tensors.fit(points[:60], file["T"])
    assert np.nanmean(np.abs(model(points[60:]) - fields[60:])) < 3e-3


@pytest.mark.parametrize("basis", ["piecewise:1:2", "wavelet:1:1", "hermite:1", "empirical:1"])
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_any_basis_at_any_scale(basis, scale):
    points = np.random.default_rng(0).random((80, 2))
    fields = scale * np.c_[points[:, 0] * points[:, 1], points[:, 1], 1 - points[:, 0]]
    assert tensors.relative_error(tensors.fit(points, fields, bases=basis)(points), fields) < 1e-5


@pytest.mark.parametrize("value", [0, 2.5, np.nan])
def test_fields_that_never_change(value):
    model = tensors.fit(np.arange(8), np.full((8, 3), value))
    np.testing.assert_array_equal(model([0.5]), [[value] * 3])


def test_fields_are_cross_validated():
    x = np.linspace(0, 1, 30)
    fields = np.c_[x, x**2]
    np.testing.assert_allclose(tensors.cross_validate(x, fields, folds=3), fields, atol=1e-5)


def test_bad_fields_are_refused(ensemble):
    points, fields, _ = ensemble
    failed = fields.copy()
    failed[7, 1, 2] = np.nan
    for fitter, values, options, message in [
        (tensors.fit, failed, {}, r"values\[7, 1, 2\]"),
        (tensors.fit, fields.T, {}, r"\(n, \.\.\.\) for fields"),
        (tensors.fit, fields[:, :0], {}, "shapes"),
        (tensors.fit, fields, {"format": "cp"}, 'must be "tt"'),
        (tensors.fit_piecewise, fields, {}, "one value for each point"),
    ]:
        with pytest.raises(InputError, match=message):
            fitter(points, values, **options)
