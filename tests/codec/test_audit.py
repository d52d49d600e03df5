"""The audit's quick screening of blocks must report what measuring every cell would."""

import math

import numpy as np
import pytest

from tcompress.codec.audit import Auditor
from tcompress.codec.extremes import ends, extremes
from tcompress.codec.lattices import even
from tcompress.spec.missing import Missing
from tcompress.spec.tolerance import Tolerance

BOUND = 0.01


@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")], ids=str)
@pytest.mark.parametrize("offset", [0.0, 300.0])
def test_the_audit_finds_every_straggler_and_the_worst_error(dtype, offset):
    random = np.random.default_rng(0)
    values = (np.sin(np.arange(40 * 5003) / 9000) + offset).astype(dtype)
    values[random.integers(0, values.size, 300)] = np.nan
    lattice, field = even.place(values, float(np.nanmin(values)), float(np.nanmax(values)), 0.99 * BOUND, math.inf)
    numbers = (field.values + random.integers(-100, 128, values.size)).clip(0, field.top).astype(np.int32)
    numbers[random.integers(0, values.size, 40)] += 300
    lattice.restore(numbers, (), decoded := np.empty_like(values))
    marker, pinned = float(decoded[123_456]), np.array([70_000, 150_001])
    tolerance = Tolerance(BOUND, missing=Missing((marker,)))
    audit = Auditor(values, offset + 1, dtype, tolerance, False, pinned).measure(lattice, numbers, 1)

    errors = np.subtract(decoded, values, dtype=float)
    exact = ((np.abs(errors) > BOUND) | (decoded == marker) | np.isin(np.arange(values.size), pinned)) & ~np.isnan(
        values
    )
    errors[exact | np.isnan(values)] = 0
    returned = np.where(exact | np.isnan(values), values, decoded)
    assert np.array_equal(audit.stragglers, np.flatnonzero(exact))
    assert (audit.minimum, audit.maximum) == (np.nanmin(returned), np.nanmax(returned))
    assert audit.max_error == np.abs(errors).max()
    assert (audit.norm, audit.total) == pytest.approx((np.linalg.norm(errors), errors.sum()), rel=1e-6)
    assert np.allclose(audit.shares, errors / BOUND, rtol=1e-6, atol=0)
    by_runs = Auditor(values, offset + 1, dtype, tolerance, False, pinned).measure(lattice, numbers, 1, 5003)
    assert np.array_equal(by_runs.stragglers, audit.stragglers)
    assert np.allclose(by_runs.shares, errors.reshape(-1, 5003).mean(axis=1) / BOUND, atol=1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_extremes_leave_out_what_is_not_finite_or_outside_the_window(dtype):
    values = np.random.default_rng(0).standard_normal(20_011).astype(dtype)
    values[[5, 3000, 7000]], values[9000:12000] = (np.inf, -np.inf, np.nan), np.nan
    for low, high in (-math.inf, math.inf), (-1.5, 3.25):
        inside = np.unique(values[np.isfinite(values) & (values >= low) & (values <= high)]).tolist()
        assert sorted(extremes(values, low, high, 3)) == inside[:3] + inside[-3:]
    values[[1024, 20_010, 15_000]] = -9, 9, -9
    assert ends(values) == (-9, 9, (1024, 20_010))
