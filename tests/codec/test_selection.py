"""The choice of model, on kinds of field for which one model is clearly the best."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from tcompress.codec.chunk import Chunk, encode_chunk
from tcompress.codec.models import balance
from tcompress.codec.models.predictor import encoder as predictor
from tcompress.codec.models.pyramid import encoder as pyramid
from tcompress.codec.models.selection import contest, screening
from tcompress.codec.models.selection.screening import Estimate
from tcompress.codec.models.split import Split
from tcompress.codec.models.tucker import encoder as tucker
from tcompress.spec.options import Options
from tcompress.spec.tolerance import Tolerance

CUBE = (44, 48, 52)


def waves(shape, seed=0):
    random, axes = np.random.default_rng(seed), np.ogrid[tuple(map(slice, shape))]
    return sum(np.sin(sum(axis * random.uniform(0.02, 0.3) for axis in axes) + phase) for phase in range(4))


def walk(shape):
    """A random walk along every axis: the neighbours say all that can be said of a cell."""
    values = np.random.default_rng(0).laplace(size=shape) ** 3
    for axis in range(len(shape)):
        values = values.cumsum(axis)
    return values


def peaks(shape):
    random, axes = np.random.default_rng(0), np.ogrid[tuple(map(slice, shape))]
    return sum((sum((axis - random.uniform(0, axis.size)) ** 2 for axis in axes) + 0.3) ** -0.5 for _ in range(6))


def noisy(shape):
    return peaks(shape) + 0.02 * np.random.default_rng(0).laplace(size=shape)


def low_rank(shape):
    random = np.random.default_rng(0)
    return random.standard_normal((shape[0], 30)) @ random.standard_normal((30, shape[1]))


def encode(values, bound="max", effort="default", method="auto", share=1e-3):
    error = share * np.ptp(values)
    tolerance = Tolerance(rms=error) if bound == "rms" else Tolerance(absolute=error)
    return encode_chunk(values, tolerance, Options(effort, method, snapped=bound == "snapped"))


@pytest.mark.parametrize("effort", ["default", "best"])
@pytest.mark.parametrize("bound", ["max", "rms", "snapped"])
@pytest.mark.parametrize(
    ("make", "shape", "model", "other"),
    [
        (waves, CUBE, "tucker", "predict"),
        (waves, (24, 26, 28), "tucker", "predict"),
        (waves, (400, 420), "tucker", "predict"),
        (low_rank, (500, 520), "tucker", "predict"),
        (walk, CUBE, "predict", "tucker"),
        (walk, (300, 320), "predict", "tucker"),
    ],
)
def test_a_clear_kind_of_field_gets_its_model(make, shape, model, other, bound, effort):
    values, share = make(shape), 1e-5 if make is walk else 1e-3
    chosen = encode(values, bound, effort, share=share)
    assert chosen.models == (model,)
    assert len(chosen.data) < 0.9 * len(encode(values, bound, effort, other, share).data)


@pytest.mark.parametrize("effort", ["default", "best"])
def test_a_smooth_field_with_sharp_peaks_gets_the_pyramid(effort):
    assert encode(peaks((500, 520)), effort=effort, share=3e-3).models == ("pyramid",)


@pytest.mark.parametrize(
    ("make", "share", "losers"), [(waves, 1e-4, (predictor, pyramid)), (noisy, 1e-3, (tucker, predictor))]
)
def test_no_time_is_spent_on_a_clear_loser(make, share, losers, monkeypatch):
    for loser in losers:
        monkeypatch.setattr(loser, "encode", lambda *_: pytest.fail("a model without a chance was run"))
    encode(make(CUBE), share=share)


@pytest.mark.parametrize("is_scattered", [True, False])
def test_all_models_compete_only_where_holes_are_scattered(is_scattered, monkeypatch):
    holes = np.random.default_rng(0).random((150, 160)) < 0.5 if is_scattered else waves((150, 160)) > 1
    contests, run = [], contest.encode
    monkeypatch.setattr(contest, "encode", lambda *arguments: contests.append(1) or run(*arguments))
    encode_chunk(np.where(holes, np.nan, peaks((150, 160))), Tolerance(1e-3), Options())
    assert len(contests) == is_scattered


def test_unrelated_components_each_get_their_own_model():
    smooth, rough = waves(CUBE), walk(CUBE)
    values = np.stack([smooth / np.ptp(smooth), rough / np.ptp(rough)], axis=-1)
    encoded = encode(values, effort="best", share=1e-5)
    assert isinstance(Chunk(encoded.data, values.shape, values.dtype).content.model, Split)
    assert encoded.models == ("tucker", "predict")


@pytest.mark.parametrize("estimate", [Estimate(0.0, 0.0), Estimate(0.0, 99.0), Estimate(99.0, 99.0)])
@pytest.mark.parametrize("make", [waves, walk])
def test_a_wrong_estimate_still_keeps_the_bound(make, estimate, monkeypatch):
    monkeypatch.setattr(screening, "estimate", lambda _: estimate)
    values = make(CUBE)
    decoded = Chunk(encode(values).data, values.shape, values.dtype).read()
    assert np.abs(decoded - values).max() <= 1e-3 * np.ptp(values)


def front(shape=(6, 6, 8, 24, 24)):
    """A sharp front whose place depends on three parameters: Tucker's core is large, but its bonds are of low rank."""
    a, b, c, y, x = np.meshgrid(*(np.linspace(0, 1, length) for length in shape), indexing="ij", sparse=True)
    return np.tanh((y + 0.3 * a * np.sin(4 * x) - c * (0.5 + b)) / 0.04)


def test_a_sweep_that_tucker_does_not_suit_gets_a_train(monkeypatch):
    monkeypatch.delattr(tucker, "encode")
    assert encode_chunk(front(), Tolerance(1e-3), Options()).models == ("tt",)


def test_no_train_is_finished_for_many_axes_of_full_rank(monkeypatch):
    values = gaussian_filter(np.random.default_rng(0).normal(size=(5, 8, 10, 32, 32)), (1, 2, 2, 4, 4))
    monkeypatch.delattr(balance, "encode")
    assert encode_chunk(values, Tolerance(1e-4 * np.ptp(values)), Options()).models == ("tucker",)
