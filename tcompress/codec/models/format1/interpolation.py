"""The decoder of cubic interpolation from coarse grids to fine ones.

Each pass doubles the grid along one axis. A new cell is interpolated from decoded ones and corrected
by whole steps. The steps of all passes share one array, laid out as a wavelet transform's coefficients would be.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy import int32, uint64

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import integers
from tcompress.codec.models.base import DecodedWhole, Decoder, Frame, Region
from tcompress.compiled.jit import kernel
from tcompress.compiled.lanes import WIDTH, greater, lane_numbers, lesser, load_where, store_where, where

# The step of each grid from the finest, in 16ths. Errors on a coarse grid pass into all the finer ones.
_SHARES = (16, 14, 12, 10, 8)


@kernel
def _interpolate(known: Array, inner: int, step: int, top: int, jumps: Array, new: Array) -> None:
    """Fill each row of `new`, whose cell p lies between known[p] and known[p + inner]."""
    size, wanted, flat = known.shape[1], new.shape[1], known.reshape(-1)
    for row in range(len(known)):
        for start in range(0, wanted, WIDTH):
            place, at, out = lane_numbers() + start, row * size + start, row * wanted + start
            inside = place < wanted
            has_a, has_c, has_d = inside & (place >= inner), place < size - inner, place < size - 2 * inner
            a, b = load_where(flat, at - inner, has_a), load_where(flat, at, inside)
            c, d = load_where(flat, at + inner, has_c), load_where(flat, at + 2 * inner, has_d)
            left, right = where(has_a, 2 * b - a - c, 0), where(has_d, 2 * c - b - d, 0)
            bend = where(has_a & has_d, left + right >> 3, left + right >> 2)
            guess = where(has_c, b + c + bend + 1 >> 1, where(has_a, b + (b - a >> 1), b))
            guess = lesser(greater(guess, 0), top)
            jump = load_where(jumps, out, inside)
            store_where(new[row], start, lesser(greater(guess + jump * step, 0), top), inside)


@kernel
def _weave(even: Array, odd: Array, both: Array) -> None:
    """Alternate the cells of each row; there may be one more even than odd."""
    for row in range(len(both)):
        for at in range(odd.shape[1]):
            both[row, uint64(2 * at)], both[row, uint64(2 * at + 1)] = even[row, uint64(at)], odd[row, uint64(at)]
        both[row, 2 * even.shape[1] - 2] = even[row, -1]


class Doubling(NamedTuple):
    level: int  # the new cells lie at odd multiples of 2**level along the axis
    axis: int
    block: Region  # in the array of jumps


def _passes(shape: tuple[int, ...], order: list[int]) -> Iterator[Doubling]:
    levels = (max(shape) - 1).bit_length()
    strides = [1 << levels] * len(shape)
    for level in reversed(range(levels)):
        for axis in order:
            block = [slice(-(-length // stride)) for length, stride in zip(shape, strides)]
            strides[axis] = 1 << level
            block[axis] = slice(block[axis].stop, -(-shape[axis] >> level))
            if shape[axis] > 1 << level:
                yield Doubling(level, axis, tuple(block))


def _doubled(known: Array, each: Doubling, step: int, top: int, jumps: Array) -> Array:
    """Return the grid with the pass's cells; `jumps` is contiguous, and has their shape."""
    outer, before = math.prod(known.shape[: each.axis]), (slice(None),) * each.axis
    new, inner = np.empty(jumps.shape, int32), math.prod(known.shape[each.axis + 1 :])
    own_step = max(1, step * _SHARES[min(each.level, len(_SHARES) - 1)] // 16)
    _interpolate(known.reshape(outer, -1), inner, own_step, top, jumps.reshape(-1), new.reshape(outer, -1))
    shape = list(known.shape)
    shape[each.axis] += new.shape[each.axis]
    both = np.empty(shape, int32)
    if inner == 1:
        _weave(known.reshape(outer, -1), new.reshape(outer, -1), both.reshape(outer, -1))
    else:
        both[(*before, slice(0, None, 2))], both[(*before, slice(1, None, 2))] = known, new
    return both


def parse(reader: wire.Reader, frame: Frame) -> Decoder:
    step, first = reader.count(frame.step, "step", least=1), reader.count(frame.top, "first value")
    order, stream = [reader.count(len(frame.shape) - 1, "order of axes") for _ in frame.shape], reader.rest()
    wire.require(len(set(order)) == len(order), "order of axes")

    def decode() -> Array:
        known, jumps = np.full((1,) * len(order), first, int32), integers.decode(stream, frame.shape)
        for each in _passes(frame.shape, order):
            known = _doubled(known, each, step, frame.top, np.ascontiguousarray(jumps[each.block]))
        return known

    return DecodedWhole(decode)
