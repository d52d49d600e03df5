"""Fields that rest on a floor, as rain does on zero and a flame's temperature on the ambient one.

No value is returned below the floor, so the errors of the cells that lie on it are all upwards: dry cells
would drizzle. So the model is asked for values below the floor there, and whatever it returns is clamped.
"""

from dataclasses import replace

import numpy as np
from numpy import float32, int32

from tcompress.base.arrays import Array
from tcompress.codec.audit import Auditor, cell_limits
from tcompress.codec.lattices.base import Placed
from tcompress.codec.lattices.even import Even
from tcompress.codec.lattices.warped import Warped
from tcompress.codec.models import rates
from tcompress.codec.models.base import ABSENT, HIGHEST_TOP, Field
from tcompress.compiled.jit import kernel

_SAMPLES, _GLANCE = 1 << 12, 1 << 8
_NEAR = 0.1  # of the bound
_MANY = 0.002  # of the cells
# Negative values are taken for rounding errors if their sum is below this share of a bound for each cell,
_NEGLIGIBLE = 0.002
_FEW = 0.0005  # and if at most this share of the cells lie more than a bound below zero.
_SLOPE_WIDTH = 0.125  # cells within this share of the bound from the floor are asked for lower than they are
_DEPTH = 2  # under a bound on the average error, so many times that is enough to sink nearly every cell


def _sample(values: Array, samples: int = _SAMPLES) -> Array:
    return values.reshape(-1)[:: rates.stride(values.size, samples)].copy()


def raised_to_zero(auditor: Auditor) -> tuple[Array, Auditor] | None:
    """Return values of both signs with the negative ones made zero, if those are only a few rounding errors.

    The floor is then zero, and no other value turns negative. The new auditor pins the cells that lie too far below.
    """
    values, tolerance = auditor.floats, auditor.tolerance
    if np.count_nonzero(_sample(values, _GLANCE) < -tolerance.bias_scale) > 20 * _FEW * _GLANCE:
        return None
    zero = np.zeros([length if axis == tolerance.level_axis else 1 for axis, length in enumerate(values.shape)])
    limits = cell_limits(zero, (slice(None),) * values.ndim, tolerance).clip(0, tolerance.bias_scale)
    sample = _sample(values) / (
        np.broadcast_to(limits, values.shape).flat[:: rates.stride(values.size, _SAMPLES)]
        if limits.size > 1
        else limits.item()
    )
    if np.mean(sample < -1) > 4 * _FEW or -sample.sum(where=(sample < 0) & (sample > -1)) > _NEGLIGIBLE * sample.size:
        return None
    negative = np.flatnonzero((values < 0) & (values > -np.inf))
    depths = -values.flat[negative] / np.broadcast_to(limits, values.shape).flat[negative]
    deep, is_crowded = negative[depths >= 1], np.mean(np.abs(sample) < _NEAR) >= 5 * _MANY
    if depths.sum(where=depths < 1) > _NEGLIGIBLE * values.size or len(deep) > _FEW * values.size * is_crowded:
        return None
    raised = values.copy()
    raised.flat[negative] = 0
    return raised, auditor._replace(pinned=np.union1d(auditor.pinned, deep))


def _is_crowded(field: Field, per_bound: float) -> bool:
    """Tell whether many cells lie near the floor."""
    sample = _sample(field.values)
    absent = np.count_nonzero(sample == ABSENT) if field.holes else 0
    return bool(np.count_nonzero(sample <= int(_NEAR * per_bound)) - absent > max(_MANY * (sample.size - absent), 1))


@kernel
def _steepen(numbers: Array, depth: int, slope: float) -> None:
    for at in range(numbers.size):
        number = numbers[at]
        steep = int32(float32(min(number, int32(depth))) * float32(slope))
        lowered = min(steep, int32(number + depth)) if number < int32(depth) else int32(number + depth)
        numbers[at] = number if number == ABSENT else lowered


def sunk(placed: Placed, per_bound: float) -> tuple[Placed, int]:
    """Lower the numbers of the cells near the floor, if there are many, by up to one bound. That is done in place.

    Return also the number that now stands for the floor.
    """
    lattice, field = placed
    even, depth = (
        lattice.inner if isinstance(lattice, Warped) else lattice,
        int(min(field.step // 2, _DEPTH * field.rms)),
    )
    is_possible = isinstance(even, Even) and 0 < depth < field.top < HIGHEST_TOP - depth
    if not is_possible or not _is_crowded(field, per_bound):
        return placed, 0
    assert isinstance(even, Even)
    _steepen(field.values.reshape(-1), depth, 1 + 1 / _SLOPE_WIDTH)
    deeper = replace(even, base=even.base - depth)
    lattice = replace(lattice, inner=deeper) if isinstance(lattice, Warped) else deeper
    return Placed(lattice, replace(field, top=field.top + depth)), depth
