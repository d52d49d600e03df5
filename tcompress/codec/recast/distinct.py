"""Values that recur, as the vertices of a mesh do, and the coordinates of a grid with a symmetry.

Each is stored once, and each cell points to its own. Floats count as the same if they differ only in their sign or
by rounding, and residuals then mend them.
"""

import math

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import plain, wire
from tcompress.codec.lattices import exact
from tcompress.codec.recast.base import Decode, Encode, corrected, encode_residuals, signed_bits

# A pointer is a place in the list, or else the distance back to a cell like this one, and 0 for the list's next value.
_PLACES, _DISTANCES = range(2)
_FEWEST_CELLS = 128
_MOST_DISTINCT = 0.8  # of the cells
_ROUNDING_BITS = 14  # of a float64, that another order of arithmetic may change


def _groups(keys: Array, reach: int) -> tuple[Array, Array]:
    """Group flat keys that follow each other within `reach`. Return each group's first cell, and each cell's group."""
    order = np.argsort(keys)
    is_start = np.append(True, np.diff(keys[order]).astype(np.uint64) > reach)
    groups = np.empty(keys.size, np.int32)
    groups[order] = is_start.cumsum() - 1
    return np.minimum.reduceat(order, np.flatnonzero(is_start)), groups


def _distances(groups: Array) -> Array:
    order = np.argsort(groups, kind="stable")
    distances = np.zeros(groups.size, np.int32)
    distances[order[1:]] = np.diff(order) * (np.diff(groups[order]) == 0)
    return distances


def _places(distances: Array) -> Array:
    cells = np.arange(distances.size)
    wire.require(((distances >= 0) & (distances <= cells)).all(), "pointer")
    # Each round doubles the number of pointers that have been followed.
    firsts = cells - distances
    while not np.array_equal(further := firsts[firsts], firsts):
        firsts = further
    return (np.cumsum(distances == 0) - 1)[firsts]


def _without_signs(values: Array) -> Array:
    return (signed_bits(values) & np.iinfo(signed_bits(values).dtype).max).view(values.dtype)


def _with_signs(values: Array, signs: Array) -> Array:
    bits = plain.bits_of(values)
    return (bits ^ signs.astype(bits.dtype) << 8 * bits.itemsize - 1).view(values.dtype)


def _to_bytes(values: Array, listed: Array, firsts: Array, groups: Array, inner: Encode) -> bytes:
    """`listed` are the values as the list holds them: as they are, or without their signs."""
    flat, by_first = listed.reshape(-1), np.argsort(firsts)
    places = np.argsort(by_first).astype(np.int32)[groups]
    in_sorted_order, in_first_order = (wire.sized(inner(flat[cells])) for cells in (firsts, firsts[by_first]))
    lists = [
        wire.counts(style) + stored + wire.sized(inner(pointers.reshape(values.shape)))
        for style, stored, pointers in [
            (_PLACES, in_sorted_order, groups),
            (_PLACES, in_first_order, places),
            (_DISTANCES, in_first_order, _distances(groups)),
        ]
    ]
    signs = inner((signed_bits(values) != signed_bits(listed)).view(np.uint8))
    residuals = signed_bits(listed) - signed_bits(flat[firsts][groups].reshape(values.shape))
    return wire.counts(len(firsts)) + min(lists, key=len) + wire.sized(signs) + encode_residuals(residuals, inner)


def encode(values: Array, holes: Array | None, inner: Encode) -> bytes | None:
    if values.size < _FEWEST_CELLS or values.dtype.kind != "f":
        return None
    sizes, idle = _without_signs(values), _ROUNDING_BITS * (values.itemsize == 8)
    if exact.distinct_values(signed_bits(sizes) >> idle) > 2 * values.size:
        return None
    choices, most = [], _MOST_DISTINCT * values.size
    for listed, reach in (values, 0), (sizes, (1 << idle) - 1):
        firsts, groups = _groups(exact.ordered_bits(listed).reshape(-1), reach)
        if len(firsts) <= most:
            choices.append(_to_bytes(values, listed, firsts, groups, inner))
            most = _MOST_DISTINCT * len(firsts)
    return min(choices, key=len, default=None)


def decode(reader: wire.Reader, shape: tuple[int, ...], dtype: np.dtype, inner: Decode) -> Array:
    wire.require(dtype.kind == "f", "kind")
    count, style = reader.count(math.prod(shape), "list of values", least=1), reader.count(_DISTANCES, "pointer")
    listed = inner(reader.sized(), (count,), dtype)
    pointers = inner(reader.sized(), shape, np.dtype(np.int32)).reshape(-1)
    places = pointers if style == _PLACES else _places(pointers)
    wire.require(places.min() >= 0 and places.max() < count, "pointer")
    signs = inner(reader.sized(), shape, np.dtype(np.uint8))
    return _with_signs(corrected(listed[places].reshape(shape), reader.rest(), inner), signs)
