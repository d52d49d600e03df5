"""A coder for masks: arrays of bits that come in patches, as land, dry cells and signs do.

Each bit goes through a binary arithmetic coder, with a chance that is learned for each pattern of its neighbours.
Where all the neighbours of a *group* of 16 cells are alike, one flag first says whether the group is like them too.
So the time goes mostly into the edges of the patches.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import int32, int64, uint8, uint64

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import WIDTH
from tcompress.compiled.words import load_bits

_GROUP = 16
_MARGIN = 8  # bits of zeros before each packed row. A group's *window* starts so far before it
_AFTER_FLAG, _FIRST_FLAG = 1 << 11, 1 << 12  # contexts
_CHANCE_BITS, _RATE_BITS = 24, 16
_MOST_SEEN = 127
_RATES = (2 << _RATE_BITS) // (2 * np.arange(_MOST_SEEN + 1) + 3)  # 1 / (seen + 1.5)
_WORD = 0xFFFFFFFF


class _Coder(NamedTuple):
    data: Array
    is_decoding: bool
    chances: Array  # of a 1, in each context
    seen: Array  # how often each context was met


class _Interval(NamedTuple):
    """The next four bytes of the data, as a number, lie from `low` to `high`."""

    low: int
    high: int
    at: int
    point: int  # that number, in the decoder


class _Windows(NamedTuple):
    """The bits around a group in the rows that are known. *Behind* is the plane before."""

    above: int
    two_above: int
    behind: int
    behind_above: int
    behind_below: int


@inline
def _code(coder: _Coder, interval: _Interval, context: int, bit: int) -> tuple[_Interval, int]:
    """Encode the bit, or return the decoded one."""
    (low, high, at, point), data, own = interval, coder.data, uint64(context)
    chance, seen = int(int64(coder.chances[own])), coder.seen[own]
    middle = low + ((high - low) * chance >> _CHANCE_BITS)
    bit = int(point <= middle) if coder.is_decoding else bit
    low, high = low if bit else middle + 1, middle if bit else high
    move = ((1 << _CHANCE_BITS) - chance if bit else chance) * _RATES[uint64(seen)] >> _RATE_BITS
    coder.chances[own], coder.seen[own] = chance + move if bit else chance - move, min(seen + 1, _MOST_SEEN)
    while (low ^ high) >> 24 == 0:
        if coder.is_decoding:
            point = (point << 8 | data[min(at + 4, data.size - 1)]) & _WORD
        else:
            data[min(at, data.size - 1)] = low >> 24
        low, high, at = low << 8 & _WORD, (high << 8 | 255) & _WORD, at + 1
    return _Interval(low, high, at, point), bit


@inline
def _code_group(
    coder: _Coder, interval: _Interval, near: _Windows, left: int, cells: int, around: int, bits: int
) -> tuple[_Interval, int]:
    """Code a group's bits. `left` has the two before it, and `around` marks it and one more each side, in a window."""
    usual, every, context = near.above >> _MARGIN & 1, (1 << cells) - 1, 0
    is_left_alike = left >> 1 == usual or not around >> _MARGIN - 1 & 1
    if is_left_alike and not ((near.above ^ -usual) | (near.behind ^ -usual)) & around:
        interval, is_alike = _code(coder, interval, _FIRST_FLAG + usual, int(bits == every * usual))
        if is_alike:
            return interval, every * usual
        context = _AFTER_FLAG
    found = 0
    for cell in range(cells):
        at = _MARGIN + cell
        rows = (near.above >> at - 1 & 7) << 2 | (near.behind >> at - 1 & 7) << 5 | (near.two_above >> at & 1) << 8
        rows |= (near.behind_above >> at & 1) << 9 | (near.behind_below >> at & 1) << 10
        interval, bit = _code(coder, interval, context | rows | left, bits >> cell & 1)
        left, found = left >> 1 | bit << 1, found | bit << cell
    return interval, found


@kernel
def _run(coder: _Coder, point: int, packed: Array, planes: int, rows: int, columns: int, pitch: int) -> int:
    """Read or fill `packed`, whose first row is of zeros. Return the length of the data."""
    interval = _Interval(0, _WORD, 0, point)
    for plane in range(planes):
        for row in range(rows):
            own = (1 + plane * rows + row) * pitch
            behind = own - rows * pitch if plane else own - pitch
            above = own - pitch if row else behind
            two_above = above - pitch * (row > 1)
            behind_above = behind - pitch * (plane > 0 and row > 0)
            behind_below, left = behind + pitch * (plane > 0 and row + 1 < rows), 0
            for column in range(0, columns, _GROUP):
                cells, at = min(columns - column, _GROUP), column >> 3
                near = _Windows(
                    load_bits(packed, above + at), load_bits(packed, two_above + at), load_bits(packed, behind + at),
                    load_bits(packed, behind_above + at), load_bits(packed, behind_below + at),
                )  # fmt: skip
                around = (1 << _MARGIN + min(columns - column, _GROUP + 1)) - (1 << _MARGIN - (column > 0))
                bits = 0 if coder.is_decoding else load_bits(packed, own + at + 1) & 0xFFFF
                interval, bits = _code_group(coder, interval, near, left, cells, around, bits)
                packed[uint64(own + at + 1)], packed[uint64(own + at + 2)] = bits & 255, bits >> 8
                left = bits >> _GROUP - 2
    if not coder.is_decoding:  # with zeros after it, this byte lies within the interval
        coder.data[min(interval.at, coder.data.size - 1)] = (interval.low >> 24) + 1
    return interval.at + 1


def _coder(data: Array, is_decoding: bool) -> _Coder:
    chances = np.full(_FIRST_FLAG + 2, 1 << _CHANCE_BITS - 1, int32)
    return _Coder(data, is_decoding, chances, np.zeros(chances.size, uint8))


def _room(shape: tuple[int, ...]) -> tuple[tuple[int, int, int, int], Array, Array]:
    """Return the planes, rows, columns and bytes of a packed row; zeros for those rows; and a view of the cells."""
    *leading, rows, columns = 1, 1, *(length for length in shape if length > 1)
    lines, pitch = math.prod(leading) * rows, 2 * -(-columns // _GROUP) + 1
    packed = np.zeros((1 + lines) * pitch + WIDTH, uint8)
    cells = packed[pitch:-WIDTH].reshape(lines, pitch)[:, 1 : 1 - (-columns // 8)]
    return (math.prod(leading), rows, columns, pitch), packed, cells


def encode(mask: Array) -> bytes | None:
    """Encode a boolean array, unless that takes far more than a bit for each cell."""
    sizes, packed, cells = _room(mask.shape)
    cells[:] = np.packbits(mask.reshape(len(cells), -1), axis=1, bitorder="little")
    length = _run(_coder(data := np.empty(mask.size // 6 + 16, uint8), False), 0, packed, *sizes)
    return data[:length].tobytes() if length <= data.size else None


def decode(data: wire.Buffer, shape: tuple[int, ...]) -> Array:
    """Return the mask as uint8."""
    (sizes, packed, cells), padded = _room(shape), bytearray().join((data, bytes(4)))
    length = _run(_coder(np.frombuffer(padded, uint8), True), int.from_bytes(padded[:4]), packed, *sizes)
    wire.require(length == len(data), "mask")
    return np.unpackbits(cells, axis=1, count=sizes[2], bitorder="little").reshape(shape)
