"""What bases that span whole axes would gain on a field, over interpolation, judged on sampled fibres."""

import functools
import math

import numpy as np
from numpy import uint64

from tcompress.base.arrays import Array
from tcompress.codec.entropy import sweep
from tcompress.codec.models import rates
from tcompress.codec.models.base import ABSENT, Field
from tcompress.codec.models.tucker import factors
from tcompress.compiled.jit import kernel

_CELLS, _MANY_VALUES = 48, 1 << 20  # along a fibre; a field of fewer values has time for only half as many
_FIBRES_PER_CELL = 6  # that are sampled, for each cell that is taken along the axis
_SHORTEST_FOR_WAVELETS = 12
_LEAST_BITS = 0.023  # a value: fewer are too few to compare


@kernel
def _draw(values: Array, starts: Array, offsets: Array, step: float, judged: Array, learned: Array) -> None:
    """Fill the two halves of a sample with fibres in turn: in steps from their common mean, and 0 in the holes."""
    total = count = 0
    for start in starts:
        for offset in offsets:
            value = values[uint64(start + offset)]
            total, count = total + value * (value != ABSENT), count + (value != ABSENT)
    mean = total // max(count, 1)
    for number, start in enumerate(starts):
        row, squares = (judged if number & 1 else learned)[number >> 1], 0.0
        for cell, offset in enumerate(offsets):
            value = values[uint64(start + offset)]
            row[cell] = (value - mean) * (value != ABSENT) * (1 / step)
            squares += row[cell] * row[cell]
        # In the fit each fibre counts about the same, as it does in bits.
        weight = 1 / (math.sqrt(squares / offsets.size) + 1)
        for cell in range(0 if number & 1 else offsets.size):
            row[cell] *= weight


@functools.lru_cache(maxsize=64)
def _places(shape: tuple[int, ...], axis: int, most_cells: int) -> tuple[Array, Array]:
    """Return where distinct fibres start in the flat field, and how far from there their evenly spread cells lie."""
    length, inner = shape[axis], math.prod(shape[axis + 1 :])
    fibres = math.prod(shape) // length
    outer, within = np.divmod(np.arange(0, fibres, rates.stride(fibres, _FIBRES_PER_CELL * most_cells)), inner)
    return outer * length * inner + within, rates.spread(length, min(length, most_cells, fibres // 4)) * inner


def _bits(coefficients: Array) -> float:
    return rates.bits_and_error(coefficients, 1.0)[0] / coefficients.size + _LEAST_BITS


def _axis_ratio(field: Field, starts: Array, offsets: Array) -> float:
    """The basis is learned on half the fibres and judged on the others, so that it cannot flatter itself."""
    cells = len(offsets)
    judged, learned = np.empty((len(starts) // 2, cells)), np.empty(((len(starts) + 1) // 2, cells))
    _draw(field.values.reshape(-1), starts, offsets, field.error_scale, judged, learned)
    bases = np.linalg.eigh(learned.T @ learned)[1], factors.fixed(factors.COSINE, cells).synthesis
    local = factors.fixed(factors.WAVELET if cells >= _SHORTEST_FOR_WAVELETS else factors.COSINE, cells).analysis.T
    *whole, wavelet = (_bits(judged @ basis) for basis in (*bases, local))
    return min(whole) / min(wavelet, _bits(judged))


def ratio(field: Field) -> float:
    """Return the bits under learned or cosine bases over those under wavelets, multiplied over the axes."""
    shape = sweep.coded_shape(field.values.shape)
    most_cells = _CELLS if field.values.size >= _MANY_VALUES else _CELLS // 2
    places = (_places(shape, axis, most_cells) for axis in range(len(shape)))
    return math.prod(_axis_ratio(field, starts, offsets) for starts, offsets in places if len(offsets) > 1)
