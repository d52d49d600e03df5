"""Arithmetic on trains and TT-matrices, against the same on dense arrays."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from scipy.sparse import linalg

from tcompress import InputError, tensors

quick = settings(max_examples=50, deadline=None, derandomize=True)
shapes = st.lists(st.integers(1, 6), min_size=1, max_size=5).map(tuple)
generators = st.integers(0, 999).map(np.random.default_rng)
errors = st.sampled_from([0.5, 1e-2, 1e-4, 3e-6, 1e-9, 1e-12])


def random_cores(sites, rng, highest=6):
    """Real or complex cores, whose ranks matter less and less."""
    ranks, kind = [1, *rng.integers(1, highest + 1, len(sites) - 1), 1], rng.choice([1, 1j])
    cores = [rng.standard_normal((2, a, *site, b)) for a, site, b in zip(ranks, sites, ranks[1:])]
    decay = rng.choice([1, 0.1, 0.01])
    return tuple(np.real_if_close(x + kind * y) * decay ** np.arange(x.shape[-1]) for x, y in cores)


def random_train(shape, rng, highest=6):
    return tensors.TensorTrain(random_cores([(n,) for n in shape], rng, highest))


def assert_within(result, exact, error=1e-12):
    dense = result.full() if hasattr(result, "full") else result
    assert np.shape(dense) == np.shape(exact)
    unit = np.abs(exact).max() or 1
    assert np.linalg.norm((dense - exact) / unit) <= error * np.linalg.norm(exact / unit)


@quick
@given(shapes, generators, st.sampled_from([3, -0.5, 2j, np.float64(4), np.uint8(7)]))
def test_operators_match_numpy(shape, rng, number):
    a, b = random_train(shape, rng), random_train(shape, rng)
    formulas = [
        lambda x, y: x + y,
        lambda x, y: x - y,
        lambda x, y: -x * y,
        lambda x, y: number * x - y / number,
        lambda x, y: (number - x) * (y - number),
        lambda x, y: sum([x, y, x]).conj(),
        lambda x, y: x.real + 2 * y.imag,
    ]
    for formula in formulas:
        assert_within(formula(a, b), formula(a.full(), b.full()))
    assert a.real.dtype == b.imag.dtype == float
    assert a.inner(b) == pytest.approx(np.vdot(a.full(), b.full()))
    assert a.norm() == pytest.approx(np.linalg.norm(a.full()))


@quick
@given(shapes, generators, st.data())
def test_indices_and_sums_match_numpy(shape, rng, data):
    train = random_train(shape, rng)
    dense, key = train.full(), data.draw(basic_indices(shape))
    if dense[key].size:
        assert_within(train[key], dense[key], 1e-10)
    points = tuple(rng.integers(-n, n, size) for n, size in zip(shape, [(7, 1), 3, None, 1, 3]))
    assert_within(train[points], dense[points], 1e-10)
    axes = tuple(int(axis) - len(shape) for axis in np.flatnonzero(rng.random(len(shape)) < 0.5))
    for axis in (None, 0, axes):
        assert_within(train.sum(axis), dense.sum(axis), 1e-10)
        assert_within(train.mean(axis), dense.mean(axis), 1e-10)


def test_many_entries_and_none():
    train = random_train((5, 6, 7), np.random.default_rng(0))
    points = tuple(np.random.default_rng(0).integers(0, 5, (3, 50_000)))
    assert_within(train[points], train.full()[points])
    assert train[[], [], []].shape == (0,)


@quick
@given(shapes, generators, errors, st.sampled_from([1, 1e-200, 1e200]))
def test_rounding_and_rounded_products_keep_their_bound(shape, rng, error, scale):
    a, b = scale * random_train(shape, rng), random_train(shape, rng)
    assert_within(tensors.tt_svd(a.full(), error), a.full(), error)
    assert_within(tensors.tt_round(a + scale * b, error), a.full() + scale * b.full(), error)
    assert_within(tensors.tt_multiply(a, b, error), a.full() * b.full(), error)
    assert_within(tensors.tt_round_randomized(a + a, 6), 2 * a.full(), 1e-10)
    assert all(np.less_equal(tensors.tt_round(a + a, error).ranks, a.ranks))


@quick
@given(generators, st.sampled_from([1e-4, 2e-6, 1e-7, 1e-10, 1e-12]), st.sampled_from([1, 1e-3, 1e-8]), st.booleans())
def test_high_ranks_are_rounded_as_low_as_a_dense_svd_does(rng, error, size, shared_end):
    a, b = (random_train((7, 8, 8, 7), rng, highest=30) for _ in range(2))
    # Terms that differ only in their first core are redundant from the right, but not from the left.
    other = tensors.TensorTrain((rng.standard_normal(a.cores[0].shape), *a.cores[1:])) if shared_end else a
    train = a + other + size * b
    result = tensors.tt_round(train, error)
    assert_within(result, train.full(), error)
    assert all(np.less_equal(result.ranks, tensors.tt_svd(train.full(), error / 4).ranks))


@pytest.mark.parametrize("size", [1e-3, 1e-6, 1e-9])
def test_rounding_a_small_difference_of_large_trains(size):
    rng = np.random.default_rng(0)
    large, small = (random_train((6,) * 5, rng) for _ in range(2))
    small = small * (size * large.norm() / small.norm())
    result = tensors.tt_round(large + small - large, 1e-4)
    assert_within(result, small.full(), 1e-4)
    assert all(np.less_equal(result.ranks, small.ranks))


def test_rounding_terms_whose_scales_sit_in_different_cores():
    rng = np.random.default_rng(0)
    a, b = (random_train((5,) * 4, rng) for _ in range(2))
    lopsided = tensors.TensorTrain((1e200 * a.cores[0], *a.cores[1:3], 1e-200 * a.cores[3]))
    assert_within(tensors.tt_round(lopsided + b, 1e-4), a.full() + b.full(), 1e-4)
    assert tensors.tt_round(0 * a, 1e-4).ranks == (1, 1, 1)


def test_trains_of_more_entries_than_a_float_can_count():
    ones = tensors.TensorTrain((np.ones((1, 10, 1)),) * 400)
    four = tensors.tt_multiply(ones + 1, ones + ones, 1e-4)
    assert set(four.ranks) == {1} and four.mean() == pytest.approx(4) and four[(3,) * 400] == pytest.approx(4)


@pytest.mark.parametrize(("error", "max_rank"), [(1e-4, None), (1e-11, 60)])
@pytest.mark.parametrize(("kind", "seed"), [(1j, 0), *((0, seed) for seed in range(4))])
def test_random_probes_keep_the_bound(error, max_rank, kind, seed):
    rng = np.random.default_rng(seed)
    left, right = np.linalg.qr(rng.standard_normal((2, 400, 60)) + kind * rng.standard_normal((2, 400, 60)))[0]
    matrix = (left * np.r_[0.1 ** np.arange(9), np.full(41, 1e-9), np.zeros(10)]) @ right.T
    train = tensors.tt_svd(matrix, error, max_rank)
    assert_within(train, matrix, error)
    assert train.ranks[0] <= 50


@quick
@given(st.lists(st.tuples(*[st.integers(1, 4)] * 3), min_size=1, max_size=4), generators, errors)
def test_tt_matrices_match_dense_ones(sites, rng, error):
    rows, inner, columns = zip(*sites)
    a = tensors.TrainMatrix(random_cores(list(zip(rows, inner)), rng, 4), error)
    b = tensors.TrainMatrix(random_cores(list(zip(inner, columns)), rng, 4), error)
    train, dense = random_train(inner, rng), a.full()
    vector, batch = train.full().ravel(), rng.standard_normal((3, len(dense)))
    assert_within(a @ vector, dense @ vector)
    assert_within(a @ b.full(), dense @ b.full())
    assert_within(batch @ a, batch @ dense)
    assert_within(a.rmatvec(batch[0]), dense.conj().T @ batch[0])
    assert_within(a @ train, (dense @ vector).reshape(rows), error)
    assert_within(train @ b, (vector @ b.full()).reshape(columns), error)
    assert_within(a @ b, dense @ b.full(), error)
    assert_within(sum([a, a]) - 1j * a.conj() / 2, 2 * dense - 0.5j * dense.conj())
    assert_within((a + a).rounded(error), 2 * dense, error)
    for shapes in [(rows, inner), (rows, None), (None, inner), (None, None)]:
        assert_within(tensors.tt_matrix(dense, *shapes, l2_error=error), dense, error)


def laplacian(length, axes):
    second = np.eye(length, k=1) - 2 * np.eye(length) + np.eye(length, k=-1)
    terms = ([second if k == axis else np.eye(length) for k in range(axes)] for axis in range(axes))
    return sum(map(tensors.TrainMatrix.kronecker, terms)).rounded(1e-12)


def test_an_operator_too_large_to_form_keeps_its_eigenvector():
    operator = laplacian(15, 20)
    mode = tensors.TensorTrain((np.sin(np.pi * np.arange(1, 16) / 16).reshape(1, -1, 1),) * 20)
    image = operator @ mode
    assert set(operator.ranks) == {2} and set(image.ranks) == {1}
    assert (image - 40 * (np.cos(np.pi / 16) - 1) * mode).norm() < 1e-11 * image.norm()


def test_scipy_solves_with_a_tt_matrix():
    operator, source = -laplacian(6, 3), np.arange(216.0)
    assert_within(linalg.cg(operator, source, rtol=1e-12)[0], np.linalg.solve(operator.full(), source), 1e-9)


TRAIN, MATRIX = tensors.tt_svd(np.ones((2, 3))), tensors.tt_matrix(np.eye(16))


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: TRAIN[2], IndexError, "index 2 is out of bounds for axis 0"),
        (lambda: TRAIN[[0], [-4]], IndexError, "index -4 is out of bounds for axis 1"),
        (lambda: TRAIN[0, 0, 0], IndexError, "too many"),
        (lambda: TRAIN[0.5], IndexError, "whole numbers"),
        (lambda: TRAIN[[True, False], 0], IndexError, "not bool"),
        (lambda: TRAIN[[0, 1]], IndexError, "every axis"),
        (lambda: TRAIN[1:1], IndexError, "empty"),
        (lambda: TRAIN.sum(2), IndexError, "axis 2"),
        (lambda: TRAIN * TRAIN[:1], InputError, r"shapes \(2, 3\) and \(1, 3\)"),
        (lambda: np.ones((2, 3)) * TRAIN, TypeError, "unsupported"),
        (lambda: TRAIN.inner(np.ones((2, 3))), InputError, "not ndarray"),
        (lambda: tensors.tt_round(MATRIX), InputError, "not TrainMatrix"),
        (lambda: tensors.tt_round(TRAIN * np.nan, 0.1), InputError, "finite"),
        (lambda: tensors.tt_multiply(TRAIN, TRAIN, "0.1"), InputError, "l2_error"),
        (lambda: tensors.tt_svd([1, complex(0, np.inf)]), InputError, r"array\[1\]"),
        (lambda: MATRIX @ TRAIN, InputError, r"shape \(4, 4\), not \(2, 3\)"),
        (lambda: MATRIX @ np.ones(15), InputError, "16 numbers"),
        (lambda: MATRIX + tensors.tt_matrix(np.eye(16), (2, 8)), InputError, "cannot add"),
        (lambda: tensors.tt_matrix(np.eye(16), (4, 3)), InputError, "row_shape must be 16"),
        (lambda: tensors.tt_matrix(np.eye(16), (4, 4), (16,)), InputError, "equally long"),
        (lambda: tensors.tt_matrix(np.ones(16)), InputError, "rows and columns"),
    ],
)
def test_bad_arguments_are_named(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
