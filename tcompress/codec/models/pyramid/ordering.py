"""The order of the passes. The finest pass holds half the cells, so it runs along the axis that interpolates best."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from tcompress.base.arrays import Array
from tcompress.codec.models import rates
from tcompress.codec.models.base import ABSENT, Field
from tcompress.codec.models.pyramid.passes import AXES, ROW_AXIS, Four, four_axes, four_pitches, halvings
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import WIDTH, Vector, convert, count, full, gather, lesser, load, magnitude, total, where
from tcompress.compiled.rough import rough_log2

_SAMPLES = 256
_NOISE = 0.1  # of a step; smaller misses cost the same
_CALM, _CALM_PASSES = 0.04, 3  # in steps; and how far from the end a pass is looked at
_ROW_FAVOUR = 0.1  # bits. Along the other axes, earlier rows tell what interpolation cannot
_DEGREE_GAIN = 0.7  # the bits that interpolation must gain by a degree, for extrapolation to use it


@inline
def _bits(miss: Vector, present: Vector, noise: float) -> Vector:
    return where(present, rough_log2(magnitude(miss) + noise), 0)


@inline
def _mean(sums: Vector, seen: int) -> float:
    return total(sums) / seen if seen else 30.0


@kernel
def _measure(field: Array, shape: Four, pitches: Four, points: Array, noise: float, ranks: Array) -> None:
    """Fill a row of `ranks` for each pass: its misses' mean logarithm, and then its entries in an `Order`."""
    row = 0
    for axis in range(AXES):
        pitch, level, bits = pitches[axis], 0, -np.inf
        while 1 << level < shape[axis]:
            reach, constant, seen = 1 << level, full(0, float32), 0
            calm = 0
            linear = cubic = spent = constant
            for at in range(0, points.shape[1] >> min(level // 2, 2), WIDTH):
                cell = index = full(0, np.int32)
                for other in range(AXES):
                    length = (shape[other] - 1 + reach) // (2 * reach) if other == axis else shape[other]
                    along = convert(load(points[other + 1], at) * length, np.int32)
                    along = (2 * along + 1) * reach if other == axis else along
                    cell, index = cell + along * pitches[other], along if other == axis else index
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
                steps = lesser(magnitude(miss + bend / 16) * (_NOISE / noise), 1e8)
                spent += where(present, rough_log2(steps * steps * (steps * steps) * 300 + 1) * 0.25, 0)
                seen, calm = seen + count(present), calm + count(present & (steps < _CALM))
            by_constant, by_line, by_cubic = _mean(constant, seen), _mean(linear, seen), _mean(cubic, seen)
            bits = max(bits + 0.05, min(by_line, by_cubic) - _ROW_FAVOUR * (axis == ROW_AXIS))  # coarser passes first
            degree = 2 if by_cubic < by_line - _DEGREE_GAIN else int(by_line < by_constant - _DEGREE_GAIN)
            ranks[row, 0], ranks[row, 1], ranks[row, 2] = bits, axis + AXES * degree, total(spent) / max(seen, 1)
            ranks[row, 3] = calm / max(seen, 1)
            row, level = row + 1, level + 1


class Order(NamedTuple):
    heads: list[int]  # each pass's axis + 4 × the degree of its ghosts, from the coarsest to the finest
    bits: list[float]  # about what a cell of each would take under plain cubic interpolation
    calm: float  # the share of cells that a cubic all but hits, even some passes before the last

    @property
    def is_smooth(self) -> bool:
        """Tell whether a cubic interpolates some pass far better than a line."""
        return max(self.heads) >= 2 * AXES

    @property
    def looks_like_noise(self) -> bool:
        """Tell whether even the nearest cells say little about each other."""
        return self.bits[-1] > max(2, max(self.bits[len(self.bits) // 2 :]) - 0.5)

    @property
    def mean_bits(self) -> float:
        return sum(bits / 2**finer for finer, bits in enumerate(reversed(self.bits), 1))


def of(field: Field) -> Order:
    """Order a field's passes."""
    axes, pitches = four_axes(field.values.shape), four_pitches(field.values.shape)
    ranks, values = np.empty((sum(map(halvings, axes)), 4)), field.values.reshape(-1)
    _measure(values, axes, pitches, rates.even_points(AXES + 1, _SAMPLES), _NOISE * field.error_scale, ranks)
    _, heads, bits, calm = zip(*sorted(ranks.tolist(), reverse=True))
    return Order(list(map(int, heads)), list(bits), calm[len(calm) - min(len(calm), _CALM_PASSES)])
