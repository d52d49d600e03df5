"""The cells that come back bit for bit whatever the model says: holes, and stragglers.

Holes are the missing values and the kept zeros. They have a mask, and the model skips them.
Stragglers are a list of the few cells that rounding left outside the bound.
"""

import math

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import labels, plain, wire
from tcompress.codec.entropy import integers
from tcompress.codec.models.base import Indices, select
from tcompress.compiled.jit import kernel
from tcompress.compiled.lanes import WIDTH, lane_numbers, load, load_where, store_where, where
from tcompress.spec.options import Effort

_FEW_STRAGGLERS = 4  # are stored as they are, as most chunks have only their two extremes
_MOST_KINDS = 254  # of hole with a label of their own; the label after them is for all the others


def encode_holes(values: Array, holes: Array | None, effort: Effort, workers: int) -> bytes:
    if holes is None:
        return b""
    bits = plain.bits_of(values)
    kinds = bits.reshape(-1)[holes.argmax() :][:1]
    marks, others = holes.view(np.uint8), kinds[:0]
    if ((bits != kinds[0]) & holes).any():
        bits = bits[holes]
        starts = np.flatnonzero(np.append(True, bits[1:] != bits[:-1]))  # of runs, which are far fewer to sort
        (distinct, which), lengths = np.unique(bits[starts], return_inverse=True), np.diff(starts, append=bits.size)
        common = np.argsort(-np.bincount(which, lengths), kind="stable")
        common = common[: _MOST_KINDS if len(distinct) <= _MOST_KINDS else 8]
        numbers = np.full(len(distinct), len(common) + 1, np.uint8)
        numbers[common] = np.arange(len(common)) + 1
        own = numbers[which].repeat(lengths)
        kinds, marks, others = distinct[common], marks.copy(), bits[own > len(common)]
        marks[holes] = own
    palette = wire.counts(len(kinds)) + plain.item_bytes(kinds)
    return palette + wire.sized(labels.encode(marks, effort, workers)) + (plain.encode(others) if others.size else b"")


@kernel
def _put_bits(out: Array, bits: int, mask: Array) -> None:
    for at in range(0, out.size, WIDTH):
        inside = lane_numbers() < out.size - at
        marks = load(mask, at) if at + WIDTH <= out.size else load_where(mask, at, inside)
        store_where(out, at, where(marks != 0, bits, load_where(out, at, inside)), inside)


def _put(out: Array, item: Array, mask: Array) -> None:
    """Put one item's bits wherever the mask is set. NumPy takes several times as long."""
    if out.flags.c_contiguous and out.flags.aligned and out.dtype == item.dtype and out.itemsize >= 4:
        _put_bits(plain.bits_of(out).reshape(-1), plain.bits_of(item)[0], mask.flatten().view(np.uint8))
    else:
        np.copyto(out, item[0], where=mask)


class Holes:
    def __init__(self, data: wire.Buffer, shape: tuple[int, ...], dtype: np.dtype) -> None:
        reader = wire.Reader(data)
        self._kinds = plain.read_items(reader, reader.count(_MOST_KINDS, "hole count", least=1), dtype)
        marks = labels.decode(reader.sized(), shape)
        self._marks, self._others = np.broadcast_to(marks, shape), None
        if marks.max() > len(self._kinds):
            rare = self._marks > len(self._kinds)
            self._others = np.zeros(shape, dtype)
            self._others[rare] = plain.decode(reader.rest(), (int(np.count_nonzero(rare)),), dtype)
        self.mask = np.broadcast_to(marks != 0, shape)

    def restore(self, indices: Indices, out: Array) -> None:
        if self._others is None and len(self._kinds) == 1:
            _put(out, self._kinds[:1], select(self.mask, indices))
            return
        if self._others is not None:
            np.copyto(out, select(self._others, indices), where=select(self.mask, indices))
        marks = select(self._marks, indices)
        for number, value in enumerate(self._kinds, 1):
            np.copyto(out, value, where=marks == number)


def encode_stragglers(values: Array, places: Array) -> bytes:
    """Encode the cells at these ascending flat places."""
    if not places.size:
        return b""
    if places.size <= _FEW_STRAGGLERS:
        return wire.counts(0, places.size, *places.tolist()) + plain.item_bytes(values.reshape(-1)[places])
    gaps = integers.encode(places - np.concatenate(([-1], places[:-1])) - 1)
    return wire.counts(len(places)) + wire.sized(gaps) + plain.encode(values.reshape(-1)[places])


class Stragglers:
    def __init__(self, data: wire.Buffer, shape: tuple[int, ...], dtype: np.dtype) -> None:
        reader, size, self._shape = wire.Reader(data), math.prod(shape), shape
        if count := reader.count(size, "straggler count"):
            self.places = (integers.decode(reader.sized(), (count,)) + 1).cumsum(dtype=np.int64) - 1
            wire.require(self.places.view(np.uint64).max() < size, "straggler")  # a negative one counts as huge
            self.values = plain.decode(reader.rest(), (count,), dtype)
        else:
            places = [reader.count(size - 1, "straggler") for _ in range(reader.count(_FEW_STRAGGLERS, least=1))]
            wire.require(places == sorted(set(places)), "straggler")
            self.places, self.values = np.array(places), plain.read_items(reader, len(places), dtype)

    def restore(self, indices: Indices, out: Array) -> None:
        if out.shape == self._shape:
            out.flat[self.places] = self.values
            return
        cells = np.unravel_index(self.places, self._shape)
        targets = [np.searchsorted(along, cell).clip(max=len(along) - 1) for along, cell in zip(indices, cells)]
        wanted = np.logical_and.reduce([along[target] == cell for along, target, cell in zip(indices, targets, cells)])
        out[tuple(target[wanted] for target in targets)] = self.values[wanted]
