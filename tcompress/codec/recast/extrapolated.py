"""A line or a plane of floats that is smooth to its last bits, as the coordinates of a curvilinear grid are.

Each value is extrapolated in float64 from those before it, so that its difference of a given order down the rows
and along them is zero. Unlike a model of the floats' bits, this is not disturbed where their exponent changes.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.recast.base import Decode, Encode, encode_residuals, residual_bits, signed_bits
from tcompress.compiled.jit import kernel

_HIGHEST_ORDER = 7
_ORDERS = range(_HIGHEST_ORDER + 1)
# Row n holds the weights of the difference of order n.
_WEIGHTS = np.array([[(-1) ** back * math.comb(order, back) for back in _ORDERS] for order in _ORDERS], float)
_TURNS = (360.0, 2 * math.pi)  # the periods of longitudes
_DTYPES = (np.float32, np.float64)
_FEWEST_CELLS = 256
_MOST_FACES = 16  # an array of more planes is a field, which a model predicts along all its axes
_SAMPLE = 1 << 11  # cells
_MOST_BITS = {4: 9, 8: 40}  # of a residual, by the size of a float; rougher values are left to the models
_BITS_PER_ORDER = 0.25  # that a higher order has to save, since it also spreads each irregular cell further


class _Rule(NamedTuple):
    down: int  # the order of the difference between rows
    along: int
    low: float  # with a period, predictions are brought into [low, low + period)
    period: float


@kernel
def _run(values: Array, bits: Array, residuals: Array, weights: Array, rule: tuple, decoding: bool) -> None:
    """Fill in the residuals, or else the values. `bits` is a view of the values, which are overwritten either way."""
    down, along, low, period = rule
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            rows, columns = min(row, down), min(column, along)
            # The first rows and columns make up along one axis for the order that they lack along the other.
            if rows < down:
                columns = min(column, max(along, 2))
            if columns < along:
                rows = min(row, max(down, 2))
            guess = 0.0
            for up in range(rows + 1):
                for left in range(up == 0, columns + 1):
                    guess -= weights[rows, up] * weights[columns, left] * values[row - up, column - left]
            if period > 0:
                guess -= np.floor((guess - low) / period) * period
            original = bits[row, column]
            values[row, column] = guess if abs(guess) < np.inf else 0.0
            if not decoding:
                residuals[row, column] = original - bits[row, column]
            bits[row, column] += residuals[row, column]


def _plane(shape: tuple[int, ...]) -> tuple[int, int]:
    """The rows lie along the last axis that is longer than 1. Several faces of a grid follow each other."""
    width = next((length for length in reversed(shape) if length > 1), 1)
    return math.prod(shape) // width, width


def _residuals(plane: Array, rule: _Rule) -> Array:
    values = np.array(plane, order="C")
    residuals = np.empty_like(signed_bits(values))
    _run(values, signed_bits(values), residuals, _WEIGHTS, tuple(rule), False)
    return residuals


def _best_rule(plane: Array) -> _Rule | None:
    """Choose on four windows, whose first rows and columns do not count."""
    height = min(len(plane), math.isqrt(_SAMPLE // 4))
    width = min(plane.shape[1], _SAMPLE // 4 // height)
    tops, lefts = ((length - side) * np.arange(1, 8, 2) // 8 for length, side in zip(plane.shape, (height, width)))
    windows = [plane[top : top + height, left : left + width] for top, left in zip(tops, lefts[[1, 3, 0, 2]])]
    inside = slice(min(height // 3, _HIGHEST_ORDER), None), slice(min(width // 3, _HIGHEST_ORDER), None)

    def bits(orders: tuple[int, int]) -> float:
        return residual_bits(np.array([_residuals(each, _Rule(*orders, 0.0, 0.0))[inside] for each in windows]))

    orders = range(4 if plane.itemsize == 4 else 6)
    costs = {each: bits(each) for each in itertools.product(orders[:height], orders) if sum(each) >= 2}
    best = min(costs, key=lambda each: costs[each] + _BITS_PER_ORDER * sum(each))
    if costs[best] > _MOST_BITS[plane.itemsize]:
        return None
    low, high = float(plane.min()), float(plane.max())
    period = next((turn for turn in _TURNS if 0.95 * turn < high - low <= turn), 0.0)
    return _Rule(*best, low if period else 0.0, period)


def encode(values: Array, holes: Array | None, inner: Encode) -> bytes | None:
    shape, faces = _plane(values.shape), math.prod(values.squeeze().shape[:-2])
    if values.dtype not in _DTYPES or values.size < _FEWEST_CELLS or faces > _MOST_FACES:
        return None
    if not (rule := _best_rule(values.reshape(shape))):
        return None
    residuals = _residuals(values.reshape(shape), rule)
    return wire.counts(rule.down, rule.along) + wire.reals(rule.low, rule.period) + encode_residuals(residuals, inner)


def decode(reader: wire.Reader, shape: tuple[int, ...], dtype: np.dtype, inner: Decode) -> Array:
    wire.require(dtype in _DTYPES, "kind")
    rule = reader.count(_HIGHEST_ORDER, "order"), reader.count(_HIGHEST_ORDER, "order"), reader.real(), reader.real()
    values = np.zeros(_plane(shape), dtype)
    residuals = np.require(inner(reader.rest(), values.shape, signed_bits(values).dtype), None, ("C", "W"))
    _run(values, signed_bits(values), residuals, _WEIGHTS, rule, True)
    return values.reshape(shape)
