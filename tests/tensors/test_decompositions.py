import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tcompress import InputError, tensors
from tcompress.tensors import relative_error

quick = settings(max_examples=60, deadline=None, derandomize=True)
shapes = st.lists(st.integers(1, 7), min_size=1, max_size=5).map(tuple)


def smooth(shape, rng):
    return 1 / (1 + sum(rng.uniform(0.5, 2) * x for x in np.ix_(*(np.linspace(0, 1, n) for n in shape))))


def test_one_submodule_loads_no_scipy():
    code = "import sys; from tcompress.tensors.decompositions import folding, train; sys.exit('scipy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@quick
@given(shapes, st.sampled_from([0.3, 1e-2, 1e-5, 1e-9, 1e-13]), st.sampled_from([1, 1e-300, 1e300]), st.booleans())
def test_tt_svd_and_rounding_keep_their_bound(shape, error, scale, noisy):
    rng = np.random.default_rng(0)
    array = scale * (rng.standard_normal(shape) if noisy else smooth(shape, rng))
    assert relative_error(tensors.tt_svd(array, error).full(), array) <= error
    exact = tensors.tt_svd(array)
    assert relative_error(tensors.tt_round(exact + exact, error).full(), 2 * array) <= error


@pytest.mark.parametrize("error", [1e-2, 1e-4, 1e-6])
def test_random_probes_find_nearly_the_best_rank(error):
    rng = np.random.default_rng(0)
    left, right = np.linalg.qr(rng.standard_normal((2, 600, 150)))[0]
    values = 0.8 ** np.arange(150)
    matrix = (left * values) @ right.T
    train = tensors.tt_svd(matrix, error)
    assert relative_error(train.full(), matrix) <= error
    assert train.ranks[0] <= np.log(error) / np.log(0.8) + 2
    assert tensors.tt_svd(matrix, max_rank=7).ranks == (7,)


def test_randomized_rounding_is_nearly_as_good_as_plain():
    train = tensors.tt_svd(np.abs(smooth((9,) * 5, np.random.default_rng(1)) - 0.3))
    plain, randomized = tensors.tt_round(train, max_rank=4), tensors.tt_round_randomized(train, 4)
    assert min(train.ranks) > 4 and randomized.ranks == (4,) * 4
    assert relative_error(randomized.full(), train.full()) < 1.5 * relative_error(plain.full(), train.full())


@quick
@given(st.lists(st.integers(1, 40), min_size=1, max_size=3).map(tuple), st.integers(2, 5), st.booleans())
def test_folding_is_undone(shape, base, interleave):
    array = np.random.default_rng(0).random(shape)
    folding = tensors.quantized_folding(shape, base, interleave)
    assert folding.fold(array).shape == folding.sites and max(folding.sites) <= base
    np.testing.assert_array_equal(folding.unfold(folding.fold(array)), array)


def test_folding_exposes_low_rank():
    wave = np.sin(0.01 * np.arange(4096))
    assert max(tensors.tt_svd(tensors.quantized_folding(wave.shape).fold(wave), 1e-10).ranks) == 2
    laplacian = 2 * np.eye(256) - np.eye(256, k=1) - np.eye(256, k=-1)
    as_matrix = tensors.quantized_folding(laplacian.shape, interleave=True).fold(laplacian)
    assert tensors.tt_svd(as_matrix, 1e-10).parameters < 400


def test_axis_order_puts_coupled_axes_together():
    a, b, c, d, e, f = np.ix_(*[np.linspace(0, 2, 7)] * 6)
    array = np.sin(a * d) * np.cos(b * e) / (1 + c * f)
    order = tensors.choose_axis_order(array, 1e-6)
    assert tensors.tt_svd(array.transpose(order), 1e-6).ranks[1::2] == (1, 1)


@pytest.mark.parametrize("sketch", ["leverage", "mixed", "tensorsketch", "uniform"])
def test_sketches_cope_with_one_important_row_unless_uniform(sketch):
    rng = np.random.default_rng(0)
    design = rng.standard_normal((20_000, 6))
    design[:, 0] = np.eye(1, 20_000, 123) * 1000
    targets = design @ np.ones(6) + rng.standard_normal(20_000)
    excess = np.linalg.norm(design @ tensors.least_squares(design, targets, 300, sketch) - targets) / 20_000**0.5
    assert (excess < 1.05) == (sketch != "uniform")


@pytest.mark.parametrize("sketch", ["leverage", "mixed", "tensorsketch", "uniform"])
@pytest.mark.parametrize("kind", [tensors.Kronecker, tensors.KhatriRao])
def test_structured_designs_match_the_formed_matrix(kind, sketch):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((40, 3)), rng.standard_normal((50, 3))
    formed = np.kron(a, b)[:, :: 1 if kind is tensors.Kronecker else 4]
    solution = rng.standard_normal((formed.shape[1], 2))
    np.testing.assert_allclose(tensors.least_squares(kind([a, b]), formed @ solution, 99, sketch), solution)


def test_ill_conditioned_and_singular_designs():
    design = np.vander(np.linspace(0, 1, 200), 13)
    np.testing.assert_allclose(tensors.least_squares(design, design.sum(axis=1)), 1, rtol=1e-5)
    np.testing.assert_allclose(tensors.least_squares(np.ones((5, 2)), np.ones(5)), 0.5)


@pytest.mark.parametrize("sketch", ["leverage", "uniform", "tensorsketch"])
def test_sketched_hooi_fits_as_well_as_hooi(sketch):
    decomposition = pytest.importorskip("tensorly.decomposition")
    rng = np.random.default_rng(0)
    shape, ranks = (60, 70, 80), (3, 4, 5)
    tensor = tensors.Tucker(rng.standard_normal(ranks), [rng.standard_normal(s) for s in zip(shape, ranks)]).full()
    tensor += rng.normal(0, 0.3 * tensor.std(), shape)
    best = relative_error(
        tensors.Tucker(*decomposition.tucker(tensor, ranks, init="random", random_state=0)).full(), tensor
    )
    ours = tensors.sketched_hooi(tensor, ranks, rows=2000, sketch=sketch)
    assert ours.core.shape == ranks
    assert 1 - relative_error(ours.full(), tensor) >= 0.98 * (1 - best)


@pytest.mark.parametrize("sketch", ["leverage", "tensorsketch"])
def test_sparse_tensor_too_large_to_be_dense(sketch):
    rng = np.random.default_rng(0)
    block = tensors.Canonical(tuple(rng.standard_normal((3, 12, 3)))).full()
    places = [rng.choice(5000, 12, replace=False) for _ in range(3)]
    coords = tuple(index.ravel() for index in np.meshgrid(*places, indexing="ij"))
    tensor = sparse.coo_array((block.ravel(), coords), shape=(5000,) * 3)
    core, factors = tensors.sketched_hooi(tensor, 3, rows=2000, sketch=sketch)
    assert relative_error(tensors.Tucker(core, [f[p] for f, p in zip(factors, places)]).full(), block) < 1e-8
    factors = tensors.sketched_cp(tensor, 3, sketch=sketch).factors
    assert relative_error(tensors.Canonical(tuple(f[p] for f, p in zip(factors, places))).full(), block) < 1e-3


@pytest.mark.parametrize("kind", [np.asarray, sparse.coo_array])
def test_hooi_at_ranks_too_high_for_a_sketch(kind):
    rng = np.random.default_rng(0)
    shape, ranks = (9, 10, 11, 12), (8, 6, 9, 10)
    tensor = tensors.Tucker(rng.standard_normal(ranks), [rng.standard_normal(s) for s in zip(shape, ranks)]).full()
    assert relative_error(tensors.sketched_hooi(kind(tensor), ranks).full(), tensor) < 1e-9


def test_sketched_cp_reaches_the_noise():
    rng = np.random.default_rng(0)
    signal = tensors.Canonical(tuple(rng.standard_normal((4, 25, 4)))).full()
    found = tensors.sketched_cp(signal + rng.normal(0, 0.1 * signal.std(), signal.shape), 4, sweeps=20)
    assert relative_error(found.full(), signal) < 0.02
    np.testing.assert_allclose(found.as_train().full(), found.full(), atol=1e-9)


@pytest.mark.parametrize("scale", [0.0, 1e-200, 1e200])
def test_decompositions_at_any_scale(scale):
    tensor = scale * np.ones((50, 50, 50))
    assert relative_error(tensors.sketched_hooi(tensor, 2).full(), tensor) < 1e-12
    assert relative_error(tensors.sketched_cp(tensor, 1).full(), tensor) < 1e-12


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tensors.tt_svd([[1.0, np.nan]]), r"array\[0, 1\]"),
        (lambda: tensors.tt_svd(np.ones((2, 2)), -1), "l2_error"),
        (lambda: tensors.tt_svd(np.ones((2, 0))), "shape"),
        (lambda: tensors.tt_svd(["a"]), "numbers"),
        (lambda: tensors.sketched_hooi(np.ones((3, 3, 3)), (2, 2)), "one rank or 3"),
        (lambda: tensors.sketched_cp(np.ones((3, 3)), 0), "rank"),
        (lambda: tensors.least_squares(np.ones((9, 3)), np.ones(8)), "9 rows"),
        (lambda: tensors.least_squares(np.ones((9, 3)), np.ones(9), rows=2), "at least 3"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
