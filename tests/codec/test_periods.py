"""A field that repeats along an axis is folded at its period."""

import numpy as np
import pytest

import tcompress
from tcompress.codec.models.base import Field
from tcompress.codec.models.periods import periodic_folding


def crystal(period, length=500):
    """Rough cells whose strength drifts from one to the next."""
    cell = np.random.default_rng(0).standard_normal((period, 16, 20))
    return np.resize(cell, (length, 16, 20)) * (1 + np.arange(length) // period / 40)[:, None, None]


def folding_of(array):
    return periodic_folding(Field((1000 * (array + 9)).astype(np.int32), top=20_000, step=1))


@pytest.mark.parametrize(("period", "axis"), [(4, 0), (25, 1), (61, 2)])
def test_the_period_is_found_on_any_axis(period, axis):
    assert folding_of(np.moveaxis(crystal(period), 0, axis)).digits[axis] == (-(-500 // period), period)


def test_smooth_rough_and_flat_fields_have_no_period():
    ramp = np.linspace(0, 9, 500)[:, None, None] + np.zeros((16, 20))
    assert not any(map(folding_of, [ramp, np.sin(ramp), 0 * ramp, crystal(500)]))


def test_a_crystal_is_smaller_than_under_the_other_models():
    array = crystal(61)
    blob = tcompress.encode(array, abs_error=1e-3)
    assert np.abs(tcompress.decode(blob) - array).max() <= 1e-3
    others = (tcompress.encode(array, abs_error=1e-3, method=method) for method in ("tucker", "predict"))
    assert len(blob) < 0.8 * min(map(len, others))
