"""The codec's functional train: scattered samples of many inputs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from promises import same_bits
from reference.chunk import decode
from test_families import BOUNDS, awkward_meshes, check, spoiled

import tcompress
from bench.surrogates import borehole
from tcompress.codec.chunk import Chunk, encode_chunk
from tcompress.codec.models.functional_train import encoder
from tcompress.codec.models.functional_train.model import TrainDecoder
from tcompress.spec.options import Options
from tcompress.spec.tolerance import Tolerance


def response(points, leading=()):
    times = np.linspace(0, 1, np.prod(leading, dtype=int)).reshape(*leading, *[1] * (points.ndim - 1))
    return np.cos(points.mean(axis=-1) + times * points[..., 0]) / (1 + points[..., -1])


def encoded(values, points, method="functional", error=1e-4):
    """Return what a decoder takes."""
    data = encode_chunk(values, Tolerance(error), Options(method=method), coords=points).data
    return data, values.shape, values.dtype, points


def is_train(chunk):
    return isinstance(Chunk(*chunk).content.model, TrainDecoder)


def test_borehole_samples_take_a_small_part_of_the_predictors_bytes():
    points, values = borehole(np.random.default_rng(0), 20_000)
    sizes = [check(values, {"range_error": 1e-4}, coords=points, method=each) for each in ("auto", "predict")]
    assert 30 * sizes[0] < sizes[1]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from([(300, 5), (12, 20, 7), (200, 16), (40, 6), (17, 5), (3, 9), (1, 5)]),
    st.sampled_from([(), (1,), (20,), (2, 3)]),
    st.sampled_from(BOUNDS),
    st.sampled_from([0, 0.1]),
    st.sampled_from([0, 0.2]),
    st.sampled_from(["f4", "f8"]),
)
def test_every_bound_holds(mesh, leading, bounds, noise, holes, dtype):
    rng = np.random.default_rng(0)
    points = rng.random(mesh)
    values = spoiled(response(points, leading), noise, holes, rng).astype(dtype)
    check(values, bounds, method="functional", coords=points, effort="fast")


@pytest.mark.parametrize(
    "awkward", [pytest.param(points[:300], id=name) for name, points in awkward_meshes() if len(points) > 2]
)
def test_awkward_inputs_decode_as_specified(awkward):
    plain = np.random.default_rng(1).random((len(awkward), 5))
    values = response(plain, (9,)) + np.sin(np.nan_to_num(awkward[:, 0]).clip(-9, 9))
    chunk = encoded(values, np.c_[awkward, plain], error=0.01)
    assert is_train(chunk)
    assert same_bits(decode(*chunk), Chunk(*chunk).read())


def test_a_slice_equals_the_same_slice_of_the_whole():
    rng = np.random.default_rng(0)
    points = rng.random((15, 20, 5))
    for leading in (), (1,), (3, 4):
        chunk = encoded(spoiled(response(points, leading), 1e-4, 0.05, rng), points)
        whole = Chunk(*chunk).read()
        for _ in range(10):
            picks = tuple(np.sort(rng.choice(n, rng.integers(1, n + 1), replace=False)) for n in whole.shape)
            assert same_bits(Chunk(*chunk).read(picks), whole[np.ix_(*picks)])


def test_inputs_that_act_together_are_found_wherever_they_stand():
    points = np.random.default_rng(0).uniform(-1, 1, (3000, 16))
    values = sum((k + 1) * points[:, k] * points[:, 15 - k] for k in range(8))
    assert len(encoded(values, points, "auto", 1e-3)[0]) < 600


def test_auto_finds_a_function_of_the_sum_of_many_inputs():
    points = np.random.default_rng(0).random((2000, 16))
    assert is_train(encoded(np.sin(4 * points.mean(axis=1)), points, "auto", 1e-3))


def test_an_input_that_spans_decades_costs_no_more_than_its_logarithm():
    places = np.random.default_rng(0).random((2000, 5))
    values = np.sin(3 * places[:, 0] + places[:, 1]) * places[:, 2]
    plain, steep = (len(encoded(values, points)[0]) for points in (places, 10 ** (8 * places)))
    assert steep < 1.2 * plain < 600


@pytest.mark.parametrize("inputs", [2, 3, 8])
def test_auto_fits_no_train_to_rough_values(inputs, monkeypatch):
    rng = np.random.default_rng(0)
    points = rng.random((5000, inputs))
    rough = sum(np.sin(points @ (k * rng.normal(size=inputs)) + k) / k for k in np.geomspace(3, 300, 30))
    tried = []
    monkeypatch.setattr(encoder, "encode", lambda *given: tried.append(True))
    for values in rough, rng.normal(size=len(points)), response(points) + rng.normal(0, 0.1, len(points)):
        encoded(values, points, "auto")
    assert not tried
    encoded(response(points), points, "auto", 1e-7)
    assert tried


def test_a_study_is_evaluated_at_new_parameters(tmp_path):
    rng = np.random.default_rng(0)
    runs, fresh = rng.random((1000, 7)), rng.uniform(0.1, 0.9, (4, 5, 7))
    values, truth = response(runs, (3, 6)), response(fresh, (3, 6))
    values[..., ::50] = np.nan  # runs that failed
    with tcompress.create(tmp_path / "study.tcz") as file:
        file.write("drag", values, abs_error=1e-4, coords=runs, method="functional")
    with tcompress.open(tmp_path / "study.tcz") as file:
        for index in (), 2, (slice(None), [5, 0]):
            np.testing.assert_allclose(tcompress.evaluate(file["drag"], fresh, index=index), truth[index], atol=2e-4)
        beyond, edge = tcompress.evaluate(file["drag"], [np.full(7, 9.0), runs.max(axis=0)], index=(0, 0))
        assert beyond == edge
