"""Labels come back exactly in each style, and masks in patches take few bytes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import masks as reference
from scipy.ndimage import uniform_filter

from tcompress.codec import labels
from tcompress.codec.entropy import masks
from tcompress.errors import CorruptError


def patches(shape, seed=0, size=5):
    return uniform_filter(np.random.default_rng(seed).normal(size=shape), size) * size ** (len(shape) / 2)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(1, 5), max_size=3), st.sampled_from([1, 2, 15, 16, 17, 31, 32, 33, 70]),
    st.sampled_from([1, 9, 40]), st.floats(-3, 3), st.integers(0, 99),
)  # fmt: skip
def test_any_mask_comes_back_also_from_the_reference(leading, width, size, level, seed):
    mask = patches((*leading, width), seed, size) > level
    data = masks.encode(mask)
    assert np.array_equal(masks.decode(data, mask.shape), mask)
    assert np.array_equal(reference.mask(data, mask.shape), mask)


@pytest.mark.parametrize("effort", ["fast", "default", "best"])
@pytest.mark.parametrize("top", [0, 1, 3, 7, 8, 255])
def test_labels_come_back(top, effort):
    values = np.rint(patches((3, 40, 50)) * top / 2).clip(0, top).astype(np.uint8)
    decoded = labels.decode(labels.encode(values, effort, 1), values.shape)
    assert np.array_equal(np.broadcast_to(decoded, values.shape), values)


def test_land_among_changing_dry_cells_is_stored_once():
    land, dry = patches((60, 80), 1) > 0, np.zeros((50, 60, 80), bool)
    dry[:, :20] = patches((50, 20, 80), 2, 15) > 1
    both = np.where(land, 1, 2 * dry).astype(np.uint8)
    size = len(labels.encode(both, "default", 1))
    assert size < 1.1 * (len(masks.encode(land)) + len(masks.encode(both == 2)))
    assert size < 0.5 * len(labels.encode(both, "fast", 1))


def test_a_mask_of_the_wrong_length_is_refused():
    mask = patches((30, 40)) > 0
    with pytest.raises(CorruptError, match="mask"):
        masks.decode(masks.encode(mask) + bytes(1), mask.shape)
