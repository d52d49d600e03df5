"""Sobol indices, moments under correlated inputs, and bases made from samples."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.surrogates import ishigami
from bench.uncertainty import ISHIGAMI_INDICES
from tcompress import InputError, tensors

MIXTURE = tensors.GaussianMixture(
    [0.3, 0.7],
    [[1, 0, -1], [-0.5, 0.5, 0]],
    [[[1, 0.8, 0], [0.8, 1, 0.3], [0, 0.3, 0.5]], [[0.2, -0.1, 0], [-0.1, 0.3, 0], [0, 0, 0]]],
)


def product_model(offset=0.0, scale=1.0):
    """offset + scale · x₀ x₁, with a third input that does not matter."""
    basis, x, one = tensors.Hermite(degree=1), [0.0, 1.0], [1.0, 0.0]
    factors = np.array([one, x]).T * [offset, scale], np.array([one, x]).T, np.array([one, one]).T
    return tensors.Model((basis,) * 3, tensors.Canonical(factors))


def test_the_indices_of_the_ishigami_function():
    model = tensors.fit(
        *ishigami(np.random.default_rng(0), 400), bases=tensors.Legendre(-np.pi, np.pi, 12), l2_error=1e-4
    )
    np.testing.assert_allclose(model.sobol(), ISHIGAMI_INDICES, atol=1e-3)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 4), st.integers(1, 3), st.integers(0, 99))
def test_the_indices_are_those_of_the_models_values_on_a_grid(inputs, rank, seed):
    rng, basis = np.random.default_rng(seed), tensors.PiecewisePolynomial(0, 1, degree=0, intervals=3)
    ranks = [1, *[rank] * (inputs - 1), 1]
    cores = tuple(rng.normal(size=(before, 3, after)) for before, after in pairwise(ranks))
    model = tensors.Model((basis,) * inputs, tensors.TensorTrain(cores))
    values, axes = model(np.moveaxis(np.indices((3,) * inputs) + 0.5, 0, -1) / 3), range(inputs)
    first_order = [values.mean(axis=tuple(set(axes) - {axis})).var() for axis in axes]
    total = [values.var(axis=axis).mean() for axis in axes]
    np.testing.assert_allclose(model.sobol(), np.array([first_order, total]) / values.var(), atol=1e-12)
    np.testing.assert_allclose([model.mean(), model.variance()], [values.mean(), values.var()])


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e200), (0, 1e-200)])
def test_the_indices_depend_on_neither_offset_nor_scale(offset, scale):
    np.testing.assert_allclose(product_model(offset, scale).sobol(), [[0, 0, 0], [1, 1, 0]], atol=1e-6)


def test_a_constant_has_no_indices():
    model = tensors.fit(np.random.default_rng(0).random((30, 2)), np.full(30, 0.1))
    assert model.variance() == 0 and np.isnan(model.sobol()).all()


def test_moments_under_a_mixture_are_those_of_isserlis():
    (a, b, _), covariances = MIXTURE.means.T, MIXTURE.covariances
    aa, ab, bb = covariances[:, 0, 0], covariances[:, 0, 1], covariances[:, 1, 1]
    mean = MIXTURE.weights @ (a * b + ab)
    square = MIXTURE.weights @ ((a * a + aa) * (b * b + bb) + 2 * ab * ab + 4 * a * b * ab)
    assert product_model(5).mean(MIXTURE) == pytest.approx(5 + mean, rel=1e-5)
    assert product_model(5).variance(MIXTURE) == pytest.approx(square - mean**2, rel=1e-3)
    assert product_model()(MIXTURE.sample(100_000)).mean() == pytest.approx(mean, abs=0.02)


def test_a_mixture_may_be_that_of_logarithms():
    mixture = tensors.GaussianMixture([1], [[0, 1, 0]], [0.04 * (np.eye(3) + 1)], log=[True, True, False])
    assert product_model().mean(mixture) == pytest.approx(np.exp(1 + 0.04 * 6 / 2), rel=1e-5)


def test_a_mixture_beyond_the_samples_is_warned_of():
    points = np.random.default_rng(0).random((40, 3))
    with pytest.warns(UserWarning, match="outside its basis's range"):
        tensors.fit(points, points.sum(axis=1)).mean(MIXTURE)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1], [0, 0], np.eye(2)), "shapes"),
        (([1], [[0, 0]], [[1, 1]]), "shapes"),
        (([0.5, 0.4], np.zeros((2, 1)), np.ones((2, 1, 1))), "add up to 1"),
        (([1], [[0, 0]], [[[1, 2], [2, 1]]]), "negative eigenvalue"),
        (([1], [[0, 0]], [[[1, 0.5], [0, 1]]]), "symmetric"),
        (([1], [[0, np.nan]], [np.eye(2)]), "finite"),
        (([1], [[0, 0]], [np.eye(2)], [True]), "one for each"),
        (([1], [[0, 0]], [np.eye(2)]), "of 3 inputs"),
    ],
)
def test_bad_mixtures_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        product_model().mean(tensors.GaussianMixture(*arguments))


@pytest.mark.parametrize("draw", ["exponential", "lognormal", "standard_cauchy", "poisson"])
def test_a_basis_from_samples_is_orthonormal_over_them(draw):
    samples = 1e6 + getattr(np.random.default_rng(0), draw)(size=5000)
    values = tensors.Empirical.from_samples(samples, degree=20)(samples)
    assert values.shape[1] > 4
    np.testing.assert_allclose(values.T @ values / len(samples), np.eye(values.shape[1]), atol=1e-6)


def test_one_models_output_is_the_next_ones_input(tmp_path):
    rng = np.random.default_rng(0)
    outputs = product_model(1)(rng.normal(size=(50_000, 3)))
    bases = [tensors.Empirical.from_samples(outputs, degree=3), tensors.Legendre(0, 1, degree=2)]
    points = np.c_[outputs[:100], rng.random(100)]
    tensors.fit(points, points[:, 0] ** 2 + points[:, 1], bases=bases).save(tmp_path / "next.npz")
    model, variance = tensors.load(tmp_path / "next.npz"), np.var(outputs**2)
    assert model.bases == tuple(bases)
    np.testing.assert_allclose([model.mean(), model.variance()], [np.mean(outputs**2) + 0.5, variance + 1 / 12], 1e-6)
    assert model.sobol().total[0] == pytest.approx(variance / (variance + 1 / 12))


@pytest.mark.parametrize("samples", [[], [2, 2], [[1, 2], [3, 4]], [1, np.inf]])
def test_samples_that_give_no_basis_are_refused(samples):
    with pytest.raises(InputError, match="samples"):
        tensors.Empirical.from_samples(samples)
