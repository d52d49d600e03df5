"""The order of the passes. The finest pass holds half the cells, so it runs along the axis that interpolates best."""

import numpy as np
from numpy import float32

from tcompress.base.arrays import Array
from tcompress.codec.models import rates
from tcompress.codec.models.base import ABSENT
from tcompress.codec.models.pyramid.passes import AXES, ROW_AXIS, Four, halvings
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import WIDTH, Vector, convert, count, full, gather, load, magnitude, total, where
from tcompress.compiled.rough import rough_log2

_SAMPLES = 256
_NOISE = 0.1  # of a step; smaller misses cost the same
_ROW_FAVOUR = 0.1  # bits. Along the other axes, earlier rows tell what interpolation cannot
_DEGREE_GAIN = 0.7  # the bits that interpolation must gain by a degree, for extrapolation to use it


@inline
def _bits(miss: Vector, present: Vector, noise: float) -> Vector:
    return where(present, rough_log2(magnitude(miss) + noise), 0)


@inline
def _mean(sums: Vector, seen: int) -> float:
    return total(sums) / seen if seen else 30.0


@kernel
def _measure(field: Array, shape: Four, points: Array, noise: float, ranks: Array) -> None:
    """Fill a row of `ranks` for each pass: the mean logarithm of its misses, and its axis + 4 × its degree."""
    pitch, row = field.size, 0
    for axis in range(AXES):
        pitch, level, bits = pitch // shape[axis], 0, -np.inf
        while 1 << level < shape[axis]:
            reach, constant, seen = 1 << level, full(0, float32), 0
            linear = cubic = constant
            for at in range(0, points.shape[1] >> min(level // 2, 2), WIDTH):
                cell = index = full(0, np.int32)
                for other in range(AXES):
                    length = (shape[other] - 1 + reach) // (2 * reach) if other == axis else shape[other]
                    along = convert(load(points[other + 1], at) * length, np.int32)
                    along = (2 * along + 1) * reach if other == axis else along
                    cell, index = cell * shape[other] + along, along if other == axis else index
                value, b = gather(field, cell, cell >= 0), gather(field, cell - reach * pitch, cell >= 0)
                has_c, has_all = index + reach < shape[axis], (index > reach) & (index + 3 * reach < shape[axis])
                c = where(has_c, gather(field, cell + reach * pitch, has_c), b)
                a, d = (
                    gather(field, cell - 3 * reach * pitch, has_all),
                    gather(field, cell + 3 * reach * pitch, has_all),
                )
                present = (value != ABSENT) & (b != ABSENT) & (c != ABSENT)
                bend = where(has_all & (a != ABSENT) & (d != ABSENT), convert(a + d - b - c, float32), 0)
                miss = convert(2 * value - b - c, float32) * 0.5
                constant += _bits(convert(value - b, float32), present, noise)
                linear, cubic = linear + _bits(miss, present, noise), cubic + _bits(miss + bend / 16, present, noise)
                seen += count(present)
            by_constant, by_line, by_cubic = _mean(constant, seen), _mean(linear, seen), _mean(cubic, seen)
            bits = max(bits + 0.05, min(by_line, by_cubic) - _ROW_FAVOUR * (axis == ROW_AXIS))  # coarser passes first
            degree = 2 if by_cubic < by_line - _DEGREE_GAIN else int(by_line < by_constant - _DEGREE_GAIN)
            ranks[row, 0], ranks[row, 1], row, level = bits, axis + AXES * degree, row + 1, level + 1


def axes_and_degrees(field: Array, shape: Four, step: float) -> list[int]:
    """Return each pass's axis + 4 × the degree of its ghosts, from the coarsest to the finest."""
    ranks = np.empty((sum(map(halvings, shape)), 2))
    _measure(field, shape, rates.even_points(AXES + 1, _SAMPLES), _NOISE * step, ranks)
    return [int(head) for _, head in sorted(ranks.tolist(), reverse=True)]
