"""The addresses in a skeleton, as distances.

A file with many like groups repeats their structure, but for the addresses by which its parts point to each other.
The distances between those parts do repeat. Any word that looks like an address is taken for one: a wrong guess
costs bytes, and is undone like the others.
"""

import re

import numpy as np

from tcompress.base.arrays import Array
from tcompress.errors import CorruptError

# A word that was an address holds a 32-bit distance, and then one of these marks.
TO_PIECE, TO_HOLE = b"\xfc\xfd\xfe\x7f", b"\xfb\xfd\xfe\x7f"
_WORD, _DISTANCE = 8, 4
# Smaller numbers, and those that occur more often, are sizes and flags.
_LEAST_ADDRESS, _MOST_MENTIONS = 256, 4


def as_distances(body: bytes, pieces: Array, file_size: int) -> bytes | None:
    """Rewrite the bytes of contiguous pieces, given as (offset, length), unless that could not be undone."""
    if len(body) < _WORD:
        return None
    words = _words(result := bytearray(body))
    places = _likely_addresses(words, file_size)
    addresses, (offsets, lengths) = words[places], pieces.T
    order = np.argsort(offsets)
    piece = order[np.searchsorted(offsets[order], addresses, "right") - 1]
    into = addresses - offsets[piece]
    inside = (into >= 0) & (into < lengths[piece])
    targets = (np.cumsum(lengths) - lengths)[piece] + into
    words[places[inside]] = _marked((targets - places)[inside], TO_PIECE)
    words[places[~inside]] = _marked(np.diff(addresses[~inside], prepend=0), TO_HOLE)
    try:
        return bytes(result) if as_addresses(bytes(result), pieces) == body else None
    except CorruptError:  # the file had a mark of its own
        return None


def as_addresses(body: bytes, pieces: Array) -> bytes:
    """Undo `as_distances`."""
    (places, distances), (to_holes, steps) = _found(body, TO_PIECE), _found(body, TO_HOLE)
    targets, (offsets, lengths) = places + distances, pieces.T
    if np.any((targets < 0) | (targets >= len(body))):
        raise CorruptError("an address in the skeleton points outside it")
    words, ends = _words(result := bytearray(body)), np.cumsum(lengths)
    piece = np.searchsorted(ends, targets, "right")
    words[places], words[to_holes] = targets + (offsets + lengths - ends)[piece], np.cumsum(steps)
    return bytes(result)


def _words(data: bytes | bytearray) -> Array:
    """Return a view of the word that starts at each byte."""
    return np.ndarray(max(len(data) - _WORD + 1, 0), "<i8", data, strides=(1,))


def _likely_addresses(words: Array, file_size: int) -> Array:
    """Return the places of words that do not overlap."""
    places = np.flatnonzero((words >= _LEAST_ADDRESS) & (words < file_size))
    places = places[words[places] % _WORD == 0]
    _, which, mentions = np.unique(words[places], return_inverse=True, return_counts=True)
    places = places[mentions[which] <= _MOST_MENTIONS]
    # Of words that overlap, an aligned one is the likeliest, and then the first.
    is_taken = np.isin(places + -places % _WORD, places) | np.isin(places - places % _WORD, places)
    places = places[(places % _WORD == 0) | ~is_taken]
    return places[np.diff(places, prepend=-_WORD) >= _WORD]


def _marked(distances: Array, mark: bytes) -> Array:
    return distances & 0xFFFFFFFF | int.from_bytes(mark, "little") << 32


def _found(body: bytes, mark: bytes) -> tuple[Array, Array]:
    """Return the places of the words that have a mark, and their distances."""
    places = np.array([each.start() - _DISTANCE for each in re.finditer(re.escape(mark), body)], np.int64)
    if np.any(places < 0):
        raise CorruptError("the skeleton starts inside an address")
    return places, _words(body)[places].astype(np.int32).astype(np.int64)
