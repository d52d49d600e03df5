"""Adaptive Exp-Golomb codes, for lists too short to pay for frequency tables.

A cursor is an int64 array of the bit position and the running mean magnitude, times 4.
"""

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.wire import Buffer, require
from tcompress.compiled.jit import inline, kernel

MOST_BYTES_PER_VALUE = 9
_LONGEST_PREFIX = 33


@inline
def _order(cursor: Array) -> int:
    order = 0
    while cursor[1] >> (order + 3):
        order += 1
    return order


@inline
def put(data: Array, cursor: Array, value: int) -> None:
    """Append a signed value to zeroed bytes. The zigzag code numbers 0, -1, 1, -2, ... as 0, 1, 2, 3, ..."""
    zigzag = 2 * value if value >= 0 else -2 * value - 1
    order = _order(cursor)
    code, length = zigzag + (1 << order), order
    while code >> (length + 1):
        length += 1
    position = cursor[0] + length - order
    for bit in range(length, -1, -1):
        data[position >> 3] |= (code >> bit & 1) << (position & 7)
        position += 1
    cursor[0], cursor[1] = position, (cursor[1] >> 1) + 2 * zigzag


@inline
def get(data: Array, cursor: Array) -> int:
    """Read what `put` wrote. Past the end come ones, which the caller notices from the cursor."""
    order = _order(cursor)
    position, code, length = cursor[0], 0, order
    while code >> length == 0:
        bit = data[position >> 3] >> (position & 7) & 1 if position >> 3 < data.size else 1
        position += 1
        if code or bit or length >= _LONGEST_PREFIX:
            code = 2 * code + bit if code else 1
        else:
            length += 1
    zigzag = code - (1 << order)
    cursor[0], cursor[1] = position, (cursor[1] >> 1) + 2 * (zigzag & 0xFFFFFFFF)
    return (zigzag >> 1) ^ -(zigzag & 1)


@kernel
def _put_all(values: Array, data: Array, cursor: Array) -> None:
    for index in range(values.size):
        put(data, cursor, np.int64(values[index]))


@kernel
def _get_all(data: Array, cursor: Array, values: Array) -> None:
    for index in range(values.size):
        values[index] = get(data, cursor)


def encode(values: Array) -> bytes:
    """Encode a flat int32 array."""
    data, cursor = np.zeros(values.size * MOST_BYTES_PER_VALUE, np.uint8), np.zeros(2, np.int64)
    _put_all(values, data, cursor)
    return data[: (cursor[0] + 7) // 8].tobytes()


def decode(data: Buffer, size: int) -> Array:
    require(size <= 8 * len(data), "list of integers")
    values, cursor = np.empty(size, np.int32), np.zeros(2, np.int64)
    _get_all(np.frombuffer(bytes(data), np.uint8), cursor, values)
    require((cursor[0] + 7) // 8 == len(data), "list of integers")
    return values
