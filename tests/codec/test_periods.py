"""A field that repeats along an axis is folded at its period."""

import numpy as np
import pytest

import tcompress
from tcompress.codec.chunk import Chunk, encode_chunk
from tcompress.codec.models.base import Field
from tcompress.codec.models.folded import Folded
from tcompress.codec.models.periods import period_of
from tcompress.spec.options import Options
from tcompress.spec.tolerance import Tolerance


def crystal(period, length=500):
    """Rough cells whose strength drifts from one to the next."""
    cell = np.random.default_rng(0).standard_normal((period, 16, 20))
    return np.resize(cell, (length, 16, 20)) * (1 + np.arange(length) // period / 40)[:, None, None]


def found_in(array):
    return period_of(Field((1000 * (array + 9)).astype(np.int32), top=20_000, step=1), "default")


@pytest.mark.parametrize(("period", "axis"), [(4, 0), (25, 1), (61, 2)])
def test_the_period_is_found_on_any_axis(period, axis):
    assert found_in(np.moveaxis(crystal(period), 0, axis)) == (axis, period)


def test_smooth_rough_and_flat_fields_have_no_period():
    ramp = np.linspace(0, 9, 500)[:, None, None] + np.zeros((16, 20))
    assert not any(map(found_in, [ramp, np.sin(ramp), 0 * ramp, crystal(500)]))


@pytest.mark.parametrize("effort", ["default", "best"])
def test_a_crystal_is_smaller_than_under_the_other_models(effort):
    array = crystal(61)
    blob = tcompress.encode(array, abs_error=1e-3, effort=effort)
    assert np.abs(tcompress.decode(blob) - array).max() <= 1e-3
    others = (tcompress.encode(array, abs_error=1e-3, method=method) for method in ("tucker", "predict"))
    assert len(blob) < 0.8 * min(map(len, others))


@pytest.mark.parametrize("axis", [0, 2])
def test_any_selection_of_a_folded_field_with_holes_equals_that_of_the_whole(axis):
    array, random = crystal(12, 505), np.random.default_rng(0)
    array[:, :3, :4] = np.nan
    array = np.moveaxis(array, 0, axis)
    chunk = Chunk(encode_chunk(array, Tolerance(1e-2), Options()).data, array.shape, array.dtype)
    assert isinstance(chunk.content.model, Folded)
    assert np.nanmax(np.abs((values := chunk.read()) - array)) <= 1e-2
    for count in (1, 2, 7, 30, 500):
        indices = tuple(np.unique(random.integers(length, size=count)) for length in array.shape)
        assert np.array_equal(chunk.read(indices), values[np.ix_(*indices)], equal_nan=True)
