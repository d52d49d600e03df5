"""Tucker decompositions for a given error, hierarchical Tucker, and CP by pairwise perturbation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tcompress import InputError, tensors
from tcompress.tensors import relative_error
from tcompress.tensors.decompositions import pairwise

quick = settings(max_examples=40, deadline=None, derandomize=True)
shapes = st.lists(st.integers(1, 7), min_size=2, max_size=5).map(tuple)
generators = st.integers(0, 999).map(np.random.default_rng)
errors = st.sampled_from([0.5, 1e-2, 1e-5, 1e-9, 1e-13])
scales = st.sampled_from([1, 1e-40, 1e-300, 1e300])


def field(shape, rng):
    smooth = 1 / (0.1 + sum(rng.uniform(0.5, 2) * x for x in np.ix_(*(np.linspace(0, 1, n) for n in shape))))
    return smooth + rng.choice([0, 1e-3, 1]) * rng.standard_normal(shape)


def low_rank(shape, ranks, rng):
    factors = [np.linalg.qr(rng.standard_normal(size))[0] for size in zip(shape, ranks)]
    return tensors.Tucker(rng.standard_normal(ranks), factors).full()


def random_tree(axes, rng):
    cut = rng.integers(1, max(len(axes), 2))
    return axes[0] if len(axes) == 1 else [random_tree(axes[:cut], rng), random_tree(axes[cut:], rng)]


@quick
@given(shapes, generators, errors, scales, st.sampled_from([0, 1j]))
def test_hierarchical_tucker_keeps_its_bound_on_any_tree(shape, rng, error, scale, imaginary):
    array = field(shape, rng) + imaginary * field(shape, rng)
    for tree in (None, random_tree(rng.permutation(len(shape)), rng)):
        result = tensors.ht_svd(scale * array, error, tree=tree)
        assert result.shape == shape
        assert np.linalg.norm(result.full() / scale - array) <= error * np.linalg.norm(array)
    assert max(tensors.ht_svd(array, max_rank=2).ranks.values()) <= 2


def test_a_tree_that_follows_the_coupling_has_low_ranks():
    a, b, c, d, e, f = np.ix_(*[np.linspace(0, 2, 6)] * 6)
    array = np.sin(np.sin(a * d) + np.cos(b * e) + 1 / (1 + c * f))
    result = tensors.ht_svd(array, 1e-10, tree=(((0, 3), (1, 4)), (2, 5)))
    assert [rank for node, rank in result.ranks.items() if isinstance(node, tuple)] == [2] * 4
    assert result.parameters < tensors.ht_svd(array, 1e-10).parameters / 10


@quick
@given(shapes | st.sampled_from([(150, 20, 9), (200, 140)]), generators, errors, scales, st.booleans())
def test_hooi_keeps_its_bound(shape, rng, error, scale, as_sparse):
    array = scale * field(shape, rng)
    result = tensors.sketched_hooi(sparse.coo_array(array) if as_sparse and error > 1e-6 else array, l2_error=error)
    assert relative_error(result.full(), array) <= error
    for factor in result.factors:
        np.testing.assert_allclose(factor.T @ factor, np.eye(factor.shape[1]), atol=1e-12)


@pytest.mark.parametrize("shape", [(40, 40, 40), (140, 40, 40)])
def test_hooi_finds_the_ranks_under_noise_and_obeys_limits(shape):
    rng = np.random.default_rng(0)
    signal = low_rank(shape, (12, 5, 4), rng)
    array = signal + rng.normal(0, 0.05 * signal.std(), shape)
    assert tensors.sketched_hooi(array, l2_error=0.055).core.shape == (12, 5, 4)
    assert tensors.sketched_hooi(array, (10, 9, 3), l2_error=0.055).core.shape == (10, 9, 3)
    assert tensors.sketched_hooi(0 * array, l2_error=0.1).core.shape == (1, 1, 1)


def test_hooi_chooses_the_ranks_of_a_tensor_too_large_to_be_dense():
    rng = np.random.default_rng(0)
    block, places = low_rank((20, 20, 20), (11, 3, 9), rng), rng.permutation(3000)[:60].reshape(3, 20)
    coords = tuple(index.ravel() for index in np.meshgrid(*places, indexing="ij"))
    core, factors = tensors.sketched_hooi(sparse.coo_array((block.ravel(), coords), (3000,) * 3), l2_error=1e-5)
    assert core.shape == (11, 3, 9)
    assert relative_error(tensors.Tucker(core, [f[p] for f, p in zip(factors, places)]).full(), block) < 1e-5


def test_hooi_gives_up_on_sparse_noise(monkeypatch):
    monkeypatch.setattr("tcompress.tensors.decompositions.hooi.LARGEST_CORE", 5000)
    noise = sparse.coo_array((np.ones(500), tuple(np.random.default_rng(0).integers(0, 300, (3, 500)))))
    with pytest.raises(InputError, match="give ranks"):
        tensors.sketched_hooi(noise, l2_error=0.1)


@quick
@given(shapes.filter(lambda shape: len(shape) > 2), generators)
def test_contractions_are_exact_and_their_expansion_is_of_second_order(shape, rng):
    array, anchor = rng.standard_normal(shape), [rng.standard_normal((3, length)) for length in shape]
    moved = [factor + 1e-5 * rng.standard_normal(factor.shape) for factor in anchor]
    found = zip(pairwise._exact_contractions(array, moved), pairwise._Expansion(array, anchor).contractions(moved))
    for axis, (exact, expanded) in enumerate(found):
        operands = [each for k, factor in enumerate(moved) if k != axis for each in (factor, [9, k])]
        expected = np.einsum(array, range(len(shape)), *operands, [9, axis])
        np.testing.assert_allclose(exact, expected, atol=1e-10)
        np.testing.assert_allclose(expanded, expected, atol=1e-6 * np.abs(expected).max())


@quick
@given(shapes, generators, st.integers(1, 9), scales)
def test_cp_als_improves_on_any_start(shape, rng, rank, scale):
    array = scale * field(shape, rng)
    start = tensors.cp_als(array, rank, sweeps=2)
    result = tensors.cp_als(array, rank, sweeps=30, start=start)
    assert relative_error(result.full(), array) <= relative_error(start.full(), array) + 1e-9 < 1


@pytest.mark.parametrize("shape", [(30, 32, 34), (9, 10, 11, 12)])
def test_pairwise_perturbation_reaches_the_same_fit_in_fewer_passes(shape, monkeypatch):
    rng = np.random.default_rng(0)
    signal = tensors.Canonical(tuple(rng.standard_normal((n, 4)) + 2 for n in shape)).full()
    array = signal + rng.normal(0, 0.01 * signal.std(), shape)
    passes, exact = [], pairwise._exact_contractions
    monkeypatch.setattr(pairwise, "_exact_contractions", lambda *both: passes.append(1) or exact(*both))
    plain, plain_passes = tensors.cp_als(array, 4, pairwise=False), len(passes)
    fast = tensors.cp_als(array, 4)
    assert len(passes) - plain_passes < plain_passes / 4
    assert relative_error(fast.full(), array) < 1.001 * relative_error(plain.full(), array) < 0.01


def test_an_expansion_that_misleads_is_undone(monkeypatch):
    array = field((20, 20, 20), np.random.default_rng(0))
    monkeypatch.setattr(pairwise._Expansion, "_along", lambda self, axis, other, vectors: 10 * vectors)
    monkeypatch.setattr(pairwise, "REACH", 1.0)
    errors = [relative_error(tensors.cp_als(array, 3, sweeps=count).full(), array) for count in (3, 8, 60)]
    assert errors == sorted(errors, reverse=True)


def test_cp_als_of_zeros_and_of_too_high_a_rank():
    assert not tensors.cp_als(np.zeros((9, 9, 9)), 2).full().any()
    np.testing.assert_allclose(tensors.cp_als(np.ones((20, 20, 20)), 5).full(), 1)


CUBE = np.ones((3, 3, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tensors.ht_svd(np.ones(3)), "two axes"),
        (lambda: tensors.ht_svd(CUBE, tree=(0, 1, 2)), "an axis or a pair"),
        (lambda: tensors.ht_svd(CUBE, tree=(0, (1, 1))), "each of the axes 0 to 2 once"),
        (lambda: tensors.sketched_hooi(CUBE), "ranks or l2_error"),
        (lambda: tensors.sketched_hooi(CUBE, l2_error=-1), "l2_error"),
        (lambda: tensors.sketched_hooi(sparse.coo_array(CUBE), l2_error=1e-9), "at least 1e-06"),
        (lambda: tensors.cp_als(sparse.coo_array(CUBE), 1), "sketched_cp"),
        (lambda: tensors.cp_als(CUBE, 1, tolerance=np.nan), "tolerance"),
        (lambda: tensors.cp_als(CUBE, 2, start=tensors.cp_als(CUBE, 1)), "rank 2"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
