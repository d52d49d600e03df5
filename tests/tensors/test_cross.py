"""Cross approximation, judged on whole tensors where they can be formed."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tcompress import InputError, tensors

quick = settings(max_examples=40, deadline=None, derandomize=True)
shapes = st.lists(st.sampled_from([1, 2, 7, 10, 13]), min_size=1, max_size=3).map(lambda rest: (11, *rest, 12, 9))
seeds = st.integers(0, 999)


def crossed(array, l2_error, **options):
    """Return the train, its true error over the one asked for, and the number of entries taken."""
    counts = []

    def function(indices):
        counts.append(len(indices))
        assert indices.min() >= 0
        return array[tuple(indices.T)]

    train, unit = tensors.cross(function, array.shape, l2_error, **options), np.abs(array).max()
    return train, np.linalg.norm((train.full() - array) / unit) / np.linalg.norm(array / unit) / l2_error, sum(counts)


def grid(shape):
    return np.ix_(*(np.linspace(0, 1, length) for length in shape))


def squared_distance(shape, centre):
    return sum((x - centre) ** 2 for x in grid(shape))


@quick
@given(
    shapes, seeds, st.sampled_from([1e-2, 1e-5, 1e-10]), st.sampled_from([1, 1e-200, 1e200]), st.sampled_from([0, 5j])
)
def test_smooth_tensors_meet_the_error(shape, seed, error, scale, wave):
    distance = np.sqrt(squared_distance(shape, -np.random.default_rng(seed).uniform(0.02, 1)))
    assert crossed(scale * np.exp(wave * distance) / distance, error, seed=seed)[1] <= 1


@quick
@given(shapes, seeds)
def test_exact_ranks_are_found(shape, seed):
    rng = np.random.default_rng(seed)
    ranks = [1, *rng.integers(1, 8, len(shape) - 1), 1]
    array = tensors.TensorTrain(tuple(map(rng.standard_normal, zip(ranks, shape, ranks[1:])))).full()
    train, error, _ = crossed(array, 1e-9, seed=seed)
    assert error <= 1 and train.ranks == tensors.tt_svd(array, 1e-9).ranks


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", ["two narrow peaks", "a peak on a plain", "a ridge", "the ends coupled"])
def test_features_that_a_local_search_misses(case, seed):
    shape = (10,) * 5
    x = grid(shape)
    array = {
        "two narrow peaks": np.exp(-80 * squared_distance(shape, 0.2)) + np.exp(-80 * squared_distance(shape, 0.8)),
        "a peak on a plain": 1 + 1e3 * np.exp(-40 * squared_distance(shape, 0.33)),
        "a ridge": np.exp(-30 * sum((a - b) ** 2 for a, b in pairwise(x))),
        "the ends coupled": np.broadcast_to(np.sin(5 * x[0] * x[-1]), shape),
    }[case]
    assert crossed(array, 1e-5, seed=seed)[1] <= 1


def test_a_tensor_too_large_to_form_takes_a_few_entries_for_each_value_stored():
    counts = []

    def function(indices):
        counts.append(len(indices))
        return 1 / (1 + indices.mean(axis=1))

    train = tensors.cross(function, [16] * 30, 1e-6)
    assert sum(counts) < 10 * train.parameters
    points = np.random.default_rng(1).integers(0, 16, (2000, 30))
    assert tensors.relative_error(train[tuple(points.T)], function(points)) < 1e-6


def test_a_needle_needs_a_hint():
    array = np.zeros((20,) * 4)
    array[3, 4, 5, 6] = 2
    with pytest.warns(UserWarning, match="hints"):
        assert tensors.cross(lambda indices: array[tuple(indices.T)], array.shape, 1e-6).norm() == 0
    assert crossed(array, 1e-9, hints=[3, 4, 5, 6])[1] <= 1
    assert crossed(array + 1, 1e-9, hints=[[0, 0, 0, 0], [3, 4, 5, 6]])[1] <= 1


def test_a_rank_limit_gives_nearly_the_best_train():
    array = 1 / np.sqrt(0.01 + squared_distance((12,) * 5, 0))
    train, error, _ = crossed(array, 1e-20, max_rank=4)
    best = tensors.relative_error(tensors.tt_svd(array, max_rank=4).full(), array)
    assert train.ranks == (4,) * 4 and error * 1e-20 < 2 * best


@pytest.mark.parametrize("shape", [(5000,), (1, 5000), (3, 4, 5)])
def test_small_tensors_and_vectors_are_evaluated_once(shape):
    array = np.random.default_rng(0).random(shape)
    _, error, count = crossed(array, 1e-9)
    assert error <= 1 and count == array.size


def test_noise_ends_in_an_error_that_keeps_the_work():
    rng, counts = np.random.default_rng(0), []

    def function(indices):
        counts.append(len(indices))
        return 1 + 1e-4 * rng.standard_normal(len(indices))

    with pytest.raises(tensors.NotConvergedError, match="max_evaluations=20,000") as caught:
        tensors.cross(function, [10] * 8, 1e-8, max_evaluations=20_000)
    assert sum(counts) <= 20_000
    assert 1e-4 < caught.value.error < 0.1 and caught.value.train.mean() == pytest.approx(1, abs=0.01)


def test_the_function_may_overwrite_its_indices():
    def function(indices):
        indices += 1
        return 1 / indices.sum(axis=1, keepdims=True)

    assert tensors.cross(function, [9] * 6, 1e-8)[(8,) * 6] == pytest.approx(1 / 54)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"function": np.sum}, "one number for each"),
        ({"function": lambda indices: np.where(indices[:, 0] == 3, np.nan, 1)}, r"nan at \[3, "),
        ({"function": lambda indices: np.ma.masked_equal(indices[:, 0], 3)}, r"nan at \[3, "),
        ({"shape": (9, 0)}, "a length in shape"),
        ({"shape": ()}, "an axis"),
        ({"l2_error": 0}, "unless max_rank"),
        ({"hints": [[0, 0, 0, 9]]}, "within the shape"),
        ({"max_evaluations": 0}, "max_evaluations"),
    ],
)
def test_bad_arguments_are_named(changed, message):
    arguments = {"function": lambda indices: indices.sum(axis=1), "shape": (9,) * 4, "l2_error": 1e-3}
    with pytest.raises(InputError, match=message):
        tensors.cross(**arguments | changed)
