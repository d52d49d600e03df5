"""Cubic interpolation from coarse grids to fine ones, for fields that are smooth but for a few sharp places.

Each pass doubles the grid along one axis. A new cell is interpolated from decoded ones and corrected
by whole steps, so it keeps the bound at once, and a sharp feature costs bits only where it lies. The
steps of all passes share one array, laid out as a wavelet transform's coefficients would be.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy import float64, int32, uint64

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import integers
from tcompress.codec.entropy.context import MOST_TAPS
from tcompress.codec.models import rates, registry
from tcompress.codec.models.base import ABSENT, DecodedWhole, Decoder, Encoded, Field, Frame, Region
from tcompress.compiled.jit import kernel
from tcompress.compiled.lanes import (
    WIDTH,
    convert,
    greater,
    lane_numbers,
    lesser,
    load_where,
    nearest,
    store_where,
    where,
)
from tcompress.spec.options import Effort

# The step of each grid from the finest, in 16ths. Errors on a coarse grid pass into all the finer ones.
_SHARES = (16, 14, 12, 10, 8)
# To give up early, the final size is taken to be at least this many times the bits counted so far.
# The first factor holds before the finest grid, and the second within it.
_GROWTH, _LATE_GROWTH = 3.0, 1.8
_OWN_SHARE = 46
_FAST_TAPS = 4
# The runs of five cells that are sampled along each axis.
_RUNS = 512
# These weights give the error of a run's middle cell under a cubic through the other four.
_MISS = np.array([1, -4, 6, -4, 1]) / 6
# The extra bits that a cell of the coarser grids takes.
_COARSER_BITS = 2.0
_NO_ORIGINALS = np.zeros(0, int32)


@kernel
def _interpolate(known: Array, inner: int, step: int, top: int, originals: Array, jumps: Array, new: Array) -> None:
    """Fill each row of `new`, whose cell p lies between known[p] and known[p + inner].

    Given the originals, fill `jumps` too.
    """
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
            if originals.size:
                value = load_where(originals, out, inside)
                jump = where(value != ABSENT, convert(nearest(convert(value - guess, float64) * (1 / step)), int32), 0)
                store_where(jumps, out, jump, inside)
            else:
                jump = load_where(jumps, out, inside)
            store_where(new[row], start, lesser(greater(guess + jump * step, 0), top), inside)


@kernel
def _weave(even: Array, odd: Array, both: Array) -> None:
    """Alternate the cells of each row; there may be one more even than odd."""
    for row in range(len(both)):
        for at in range(odd.shape[1]):
            both[row, uint64(2 * at)], both[row, uint64(2 * at + 1)] = even[row, uint64(at)], odd[row, uint64(at)]
        both[row, 2 * even.shape[1] - 2] = even[row, -1]


class Pass(NamedTuple):
    level: int  # the new cells lie at odd multiples of 2**level along the axis
    axis: int
    cells: Region  # in the field
    block: Region  # in the array of jumps


def _passes(shape: tuple[int, ...], order: list[int]) -> Iterator[Pass]:
    levels = (max(shape) - 1).bit_length()
    strides = [1 << levels] * len(shape)
    for level in reversed(range(levels)):
        for axis in order:
            cells = [slice(0, None, stride) for stride in strides]
            block = [slice(-(-length // stride)) for length, stride in zip(shape, strides)]
            cells[axis], strides[axis] = slice(1 << level, None, 2 << level), 1 << level
            block[axis] = slice(block[axis].stop, -(-shape[axis] >> level))
            if shape[axis] > 1 << level:
                yield Pass(level, axis, tuple(cells), tuple(block))


def _doubled(known: Array, each: Pass, step: int, top: int, originals: Array, jumps: Array) -> Array:
    """Return the grid with the pass's cells; `jumps` is contiguous, and has their shape."""
    outer, before = math.prod(known.shape[: each.axis]), (slice(None),) * each.axis
    new, inner = np.empty(jumps.shape, int32), math.prod(known.shape[each.axis + 1 :])
    own_step = max(1, step * _SHARES[min(each.level, len(_SHARES) - 1)] // 16)
    _interpolate(
        known.reshape(outer, -1), inner, own_step, top, originals.reshape(-1), jumps.reshape(-1), new.reshape(outer, -1)
    )
    shape = list(known.shape)
    shape[each.axis] += new.shape[each.axis]
    both = np.empty(shape, int32)
    if inner == 1:
        _weave(known.reshape(outer, -1), new.reshape(outer, -1), both.reshape(outer, -1))
    else:
        both[(*before, slice(0, None, 2))], both[(*before, slice(1, None, 2))] = known, new
    return both


@functools.lru_cache(maxsize=16)
def _runs(shape: tuple[int, ...]) -> Array:
    """Return the flat places of runs of five cells, as [axis, run, cell]. On a short axis a run repeats its ends."""
    lengths = np.array(shape)[:, None]
    cells = (rates.even_points(len(shape), _RUNS) * lengths).astype(np.intp)
    along = (cells.clip(2, lengths - 3)[..., None] + np.arange(-2, 3)).clip(0, lengths[..., None] - 1)
    strides = np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])
    return (strides @ cells)[:, None] + (along - cells[..., None]) * strides[:, None, None]


def _bits_by_axis(field: Field) -> list[float]:
    """Return about the bits of a cell that is interpolated from its nearest neighbours along each axis."""
    runs = field.values.reshape(-1)[_runs(field.values.shape)]
    misses = runs @ _MISS * (runs.min(axis=2) != ABSENT) if field.holes else runs @ _MISS
    return [rates.bits_and_error(each, field.error_scale)[0] / _RUNS for each in misses]


def rough_bits(field: Field) -> float:
    """Return about the bits a value that the field would take; each pass has half the cells of the next."""
    bits = sorted(bits for bits, length in zip(_bits_by_axis(field), field.values.shape) if length > 1)
    finest = sum(each / 2**number for number, each in enumerate(bits, 1))
    return (finest + (bits[-1] + _COARSER_BITS * min(bits[-1], 1)) / 2 ** len(bits)) * field.values.size / field.count


def _roughest_first(field: Field) -> list[int]:
    """The last axis makes half of each grid's cells, so it should be the one that interpolates best."""
    shape, bits = field.values.shape, _bits_by_axis(field)
    return sorted(range(len(shape)), key=lambda axis: (shape[axis] < 5, bits[axis]), reverse=True)


def encode(field: Field, effort: Effort, most_bytes: float = math.inf) -> Encoded | None:
    """Keep the field's step, but not its `rms`. Return None as soon as the result looks set to pass `most_bytes`."""
    values, order = field.values, _roughest_first(field)
    step, first = min(field.step, 2 * field.top + 1), max(int(values.flat[0]), 0)
    known, jumps, bits = np.full((1,) * values.ndim, first, int32), np.empty(values.shape, int32), 0.0
    jumps.flat[0] = 0
    for each in _passes(values.shape, order):
        if bits * (_GROWTH if each.level or each.axis == order[0] else _LATE_GROWTH) > 8 * most_bytes:
            return None
        originals = np.ascontiguousarray(values[each.cells])
        own = np.empty_like(originals)
        known, jumps[each.block] = _doubled(known, each, step, field.top, originals, own), own
        if most_bytes < math.inf and (count := np.count_nonzero(own)):
            bits += count * (2 + 0.5 * math.log2(own.size / count))
    scan = integers.scan(
        jumps.shape, effort == "best", _OWN_SHARE, most_taps=_FAST_TAPS if effort == "fast" else MOST_TAPS
    )
    stream = integers.encode(jumps, scan)
    data = registry.tag("interpolate") + wire.counts(step, first, *order) + stream
    return Encoded(data, known, ("interpolate",))


def parse(reader: wire.Reader, frame: Frame) -> Decoder:
    step, first = reader.count(frame.step, "step", least=1), reader.count(frame.top, "first value")
    order, stream = [reader.count(len(frame.shape) - 1, "order of axes") for _ in frame.shape], reader.rest()
    wire.require(len(set(order)) == len(order), "order of axes")

    def decode() -> Array:
        known, jumps = np.full((1,) * len(order), first, int32), integers.decode(stream, frame.shape)
        for each in _passes(frame.shape, order):
            known = _doubled(known, each, step, frame.top, _NO_ORIGINALS, np.ascontiguousarray(jumps[each.block]))
        return known

    return DecodedWhole(decode)
