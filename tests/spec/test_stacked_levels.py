"""Under `range_per`, unlike levels are coded apart and related ones together."""

from functools import cache

import h5py
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import tcompress
from tcompress.pipeline import sequence
from tcompress.pipeline.executor import Threads
from tcompress.spec.settings import Settings


def noise(shape, width, seed=0):
    return gaussian_filter(np.random.default_rng(seed).normal(size=shape), width, mode="wrap").astype("f4")


SPECIES = np.stack([10.0**-n * noise((32, 32, 32), 1 + n % 4, n) for n in range(6)])


@cache
def apart():
    return sum(len(tcompress.encode(each, range_error=1e-3)) for each in SPECIES)


def assert_each_level_holds(decoded, values, axis):
    for after, before in zip(np.moveaxis(decoded, axis, 0), np.moveaxis(values, axis, 0), strict=True):
        assert np.abs(after - before.astype(float)).max() <= 1e-3 * np.ptp(before.astype(float))


def surveyed(values, axis, blocks=None):
    settings = Settings.of(values.dtype, values.shape, {"range_error": 1e-3, "range_per": axis})
    return settings, sequence.survey(Threads(1, 1 << 28).blocks(values, settings, blocks or values.shape), settings)


@pytest.mark.parametrize("axis", [0, 3])
def test_stacked_species_are_no_larger_than_separate_ones(axis):
    values = np.moveaxis(SPECIES, 0, axis)
    data = tcompress.encode(values, range_error=1e-3, range_per=axis)
    assert len(data) <= 1.01 * apart()
    assert_each_level_holds(tcompress.decode(data), values, axis)


def test_stacked_species_in_a_file(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as f:
        f["species"] = SPECIES
    tcompress.encode_file(tmp_path / "a.h5", tmp_path / "a.tcz", range_error=1e-3, range_per=0)
    assert (tmp_path / "a.tcz").stat().st_size <= 1.1 * apart()
    assert tcompress.verify_file(tmp_path / "a.tcz", tmp_path / "a.h5")


@pytest.mark.parametrize("axis, more", [(1, {}), (0, {}), (0, {"psnr": 70})])
def test_stacked_species_in_a_stream_whose_steps_are_rounded(tmp_path, axis, more):
    values = np.moveaxis(SPECIES, 0, axis).astype("f8") * 1.1 + 10.0 ** -np.arange(6).reshape(-1, *[1] * (3 - axis))
    with tcompress.create(tmp_path / "a.tcz") as f:
        stream = f.stream("Y", values.shape[1:], "f4", range_error=1e-3, range_per=axis, **more)
        for step in values:
            stream.append(step)
    with tcompress.open(tmp_path / "a.tcz") as f:
        assert_each_level_holds(f["Y"][...], values, axis)
    assert (tmp_path / "a.tcz").stat().st_size <= 1.4 * apart()


@pytest.mark.parametrize(
    "values",
    [
        noise((6, 32, 32, 32), 1.5),  # related
        np.stack([noise((32, 32, 32), 3, seed) for seed in range(6)]),  # smooth, and alike
        SPECIES[:, :4],  # small
        np.ones((6, 32, 32, 32), "f4") * np.arange(6, dtype="f4").reshape(-1, 1, 1, 1),
    ],
)
def test_other_levels_stay_together(values):
    settings, survey = surveyed(values, 0)
    assert settings.tolerance(survey).components is None


def test_the_sample_does_not_depend_on_the_blocks():
    whole, cut = (surveyed(SPECIES, 0, blocks)[1].parts.sample.runs for blocks in (None, (4, 9, 32, 7)))
    assert np.isfinite(whole).all() and np.array_equal(whole, cut)
