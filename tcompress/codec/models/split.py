"""A grid of blocks, each with a model of its own, which decode alone."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from tcompress.base.threads import each
from tcompress.codec import wire
from tcompress.codec.models import registry, sharing
from tcompress.codec.models.base import ABSENT, Decoder, Encoded, Field, Frame, Indices, Piece, Region, Task


def regions(shape: tuple[int, ...], parts: tuple[int, ...]) -> list[Region]:
    """Cut each axis into so many even parts."""
    cuts = ([length * index // count for index in range(count + 1)] for length, count in zip(shape, parts))
    return list(itertools.product(*([slice(*ends) for ends in itertools.pairwise(along)] for along in cuts)))


def parts_within(shape: tuple[int, ...], most_cells: int, longest: float = math.inf) -> tuple[int, ...]:
    """Return cuts that leave blocks of at most this size and side, with as little surface as may be.

    >>> parts_within((600, 72, 80), 2_000_000)
    (2, 1, 1)
    """
    parts = [max(1, math.ceil(length / longest)) for length in shape]
    while math.prod(sides := [-(-length // count) for length, count in zip(shape, parts)]) > most_cells:
        axis = sides.index(max(sides))
        parts[axis] = -(-shape[axis] // (sides[axis] - 1))
    return tuple(parts)


def encode(field: Field, parts: tuple[int, ...], inner: Callable[[Field, int], Encoded], workers: int) -> Encoded:
    """Encode each block with `inner(block, workers)`."""
    if math.prod(parts) == 1:
        return inner(field, workers)

    blocks, decoded = regions(field.values.shape, parts), np.empty(field.values.shape, np.int32)

    def encode_block(job: tuple[Region, float]) -> tuple[bytes, tuple[str, ...]]:
        """The block's own arrays are freed at once, so that the next one can have their memory."""
        block = inner(replace(field.part(job[0]), rms=job[1]), max(1, workers // len(blocks)))
        decoded[job[0]] = block.decoded
        return wire.sized(block.data), block.names

    def demand(region: Region) -> sharing.Demand:
        return sharing.demand(np.ascontiguousarray(field.values[region]), field.rms, lambda values: values != ABSENT)

    limits = [math.inf] * len(blocks)
    if field.rms < math.inf:
        limits = sharing.shares(each(demand, blocks, workers), field.rms)
    data, names = zip(*each(encode_block, zip(blocks, limits), workers))
    head = registry.tag("split") + wire.counts(*parts)
    return Encoded(b"".join([head, *data]), decoded, tuple(dict.fromkeys(itertools.chain(*names))))


class Split:
    def __init__(self, reader: wire.Reader, frame: Frame) -> None:
        self.parts = parts = tuple(reader.count(length, "split", least=1) for length in frame.shape)
        self._frame, self._data = frame, [reader.sized() for _ in range(math.prod(parts))]
        self.regions = regions(frame.shape, parts)
        self.block = functools.cache(self._parse_block)

    def _parse_block(self, number: int) -> Decoder:
        region, absent = self.regions[number], self._frame.absent
        shape = tuple(side.stop - side.start for side in region)
        frame = replace(self._frame, shape=shape, absent=absent and (lambda: absent()[region]), coords=None)
        return registry.parse(self._data[number], replace(frame, guide=frame.guide and frame.guide.part(region)))

    def tasks(self, indices: Indices) -> Iterator[Task]:
        for number, region in enumerate(self.regions):
            places = [slice(*np.searchsorted(along, (side.start, side.stop))) for along, side in zip(indices, region)]
            if all(place.start < place.stop for place in places):
                inside = tuple(along[place] - side.start for along, place, side in zip(indices, places, region))
                yield functools.partial(self._read_block, number, inside, places)

    def _read_block(self, number: int, indices: Indices, places: list[slice]) -> Iterator[Piece]:
        for task in self.block(number).tasks(indices):
            for region, values in task():
                yield (tuple(slice(p.start + r.start, p.start + r.stop) for p, r in zip(places, region)), values)


parse = Split
