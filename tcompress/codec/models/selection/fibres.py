"""What bases that span whole axes would gain on a field, over interpolation, judged on sampled fibres."""

import math

import numpy as np
from numpy import float32

from tcompress.base.arrays import Array
from tcompress.codec.entropy import sweep
from tcompress.codec.models import rates
from tcompress.codec.models.base import ABSENT, Field
from tcompress.codec.models.tucker import factors

_CELLS, _MANY_VALUES = 48, 1 << 20  # along a fibre; a field of fewer values has time for only half as many
_FIBRES_PER_CELL = 6  # that are sampled, for each cell that is taken along the axis
_SHORTEST_FOR_WAVELETS = 12
_LEAST_BITS = 0.023  # a value: fewer are too few to compare


def _sample(values: Array, axis: int, most_cells: int) -> Array:
    """Return distinct fibres as rows, each at evenly spread cells."""
    length, inner = values.shape[axis], math.prod(values.shape[axis + 1 :])
    fibres = values.size // length
    cells = min(length, most_cells, fibres // 4)
    outer, within = np.divmod(np.arange(0, fibres, rates.stride(fibres, _FIBRES_PER_CELL * most_cells)), inner)
    return values.reshape(-1).take((outer * length * inner + within)[:, None] + rates.spread(length, cells) * inner)


def _bits(coefficients: Array) -> float:
    return rates.bits_and_error(coefficients, 1.0)[0] / coefficients.size + _LEAST_BITS


def _axis_ratio(sample: Array, step: float) -> float:
    """The basis is learned on half the fibres and judged on the others, so that it cannot flatter itself."""
    present, cells = sample != ABSENT, sample.shape[1]
    steps = np.where(present, sample, 0)
    steps = (steps - steps.sum() // max(np.count_nonzero(present), 1)).astype(float32) * present / float32(step)
    learned, judged = steps[::2], steps[1::2]
    # Each fibre counts about the same, as it does in bits.
    learned = learned / (np.sqrt(np.einsum("ij,ij->i", learned, learned) / cells, dtype=float)[:, None] + 1)
    bases = np.linalg.eigh(learned.T @ learned)[1], factors.fixed(factors.COSINE, cells).synthesis
    local = factors.fixed(factors.WAVELET if cells >= _SHORTEST_FOR_WAVELETS else factors.COSINE, cells).analysis.T
    return min(_bits(judged @ basis) for basis in bases) / min(_bits(judged @ local), _bits(judged))


def ratio(field: Field) -> float:
    """Return the bits under learned or cosine bases over those under wavelets, multiplied over the axes."""
    values = field.values.reshape(sweep.coded_shape(field.values.shape))
    most_cells = _CELLS if values.size >= _MANY_VALUES else _CELLS // 2
    samples = (_sample(values, axis, most_cells) for axis in range(values.ndim))
    return math.prod(_axis_ratio(sample, field.error_scale) for sample in samples if sample.shape[1] > 1)
