"""The filters' chunks get the pyramid only where that costs few bytes."""

import numpy as np
import pytest
from promises import smooth

from tcompress.codec.chunk import encode_chunk
from tcompress.spec.options import Options
from tcompress.spec.tolerance import Tolerance

WALK = np.random.default_rng(0).normal(size=(200, 400))
ROUGH = np.fft.irfft2(np.fft.rfft2(WALK) / (np.hypot(np.fft.fftfreq(200)[:, None], np.fft.rfftfreq(400)) + 0.01) ** 1.5)


def snapped(values, error, effort):
    return encode_chunk(values, Tolerance(absolute=error * np.ptp(values)), Options(effort, snapped=True))


@pytest.mark.parametrize("values", [ROUGH, ROUGH[:100, :150]], ids=["large", "small"])
def test_a_rough_field_gets_the_pyramid_at_about_the_best_size(values):
    chunk = snapped(values, 1e-3, "default")
    assert chunk.models == ("pyramid",)
    assert len(chunk.data) < 1.08 * len(snapped(values, 1e-3, "best").data)


@pytest.mark.parametrize("values", [smooth((40, 50, 60)), WALK.cumsum(0).cumsum(1)], ids=["smooth", "summed"])
def test_a_field_that_suits_another_model_keeps_it(values):
    assert "pyramid" not in snapped(values, 1e-5, "default").models
