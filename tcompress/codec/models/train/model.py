"""The tensor-train model's bytes, and its synthesis."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.models import balance, registry
from tcompress.codec.models.base import Frame, Indices
from tcompress.codec.models.cores import Core
from tcompress.codec.models.correction import Corrected
from tcompress.codec.models.tucker import factors
from tcompress.codec.models.tucker.factors import Factor
from tcompress.spec.options import Effort
from tcompress.tensors.decompositions.folding import Folding
from tcompress.tensors.product import product

MOST_SITES, MOST_RANK = 32, 256
# Folding may pad a field to this many times its cells.
MOST_PADDING = 2
_SLAB_CELLS = 1 << 19


def unit_columns(core: Array) -> Array:
    """Scale each slice of the last axis to a norm of 1, summing in a fixed order."""
    norms = np.sqrt(np.cumsum(np.square(core).reshape(-1, core.shape[2]), axis=0)[-1])
    return core / np.where(norms > 0, norms, 1.0)


@dataclass(frozen=True)
class Train:
    """The approximation is `middle` plus a train over the folded axes, with a basis for each site.

    A core is stored with its columns weighted by their singular values, so that one step suits every
    coefficient. All but the last are scaled back to unit columns.
    """

    middle: int
    folding: Folding
    factors: list[Factor]
    cores: list[Core]

    def to_bytes(self, effort: Effort) -> bytes:
        digits = itertools.chain.from_iterable((len(axis), *axis) for axis in self.folding.digits)
        ranks = (core.levels.shape[2] for core in self.cores[:-1])
        header = registry.tag("tt") + wire.counts(self.middle, *digits, *self.folding.order, *ranks)
        return header + factors.to_bytes(self.factors) + b"".join(core.to_bytes(effort) for core in self.cores)

    @staticmethod
    def from_bytes(reader: wire.Reader, frame: Frame) -> "Train":
        middle, folding = reader.count(frame.top, "offset"), _read_folding(reader, frame.shape)
        sites = folding.sites
        limits = (min(math.prod(sites[:k]), math.prod(sites[k:]), MOST_RANK) for k in range(1, len(sites)))
        ranks = [1, *(reader.count(limit, "rank", least=1) for limit in limits), 1]
        bases = factors.from_bytes(reader, sites)
        cores = [Core.from_bytes(reader, shape) for shape in zip(ranks, (f.rank for f in bases), ranks[1:])]
        return Train(middle, folding, bases, cores)

    @cached_property
    def carriages(self) -> list[Array]:
        """The cores, with their middle axes running over the sites themselves."""
        *leading, last = (core.values(np.float64) for core in self.cores)
        return [product(f.columns, core, 1) for f, core in zip(self.factors, [*map(unit_columns, leading), last])]

    @cached_property
    def meeting(self) -> int:
        """The number of sites that are multiplied from the left; the rest are from the right."""
        sites = self.folding.sites
        return min(range(len(sites) + 1), key=lambda k: math.prod(sites[:k]) + math.prod(sites[k:]))

    def synthesise(self, indices: Indices) -> Iterator[Array]:
        height = max(1, _SLAB_CELLS // math.prod(map(len, indices[1:])))
        for start in range(0, len(indices[0]), height):
            yield self._select((indices[0][start : start + height], *indices[1:]))

    def _select(self, indices: Indices) -> Array:
        """Multiply out every combination of the digits that occur, and pick the cells from those."""
        digits, places = zip(*map(_digits_in, indices, self.folding.digits))
        used = list(itertools.chain(*digits))
        chosen = [core[:, used[digit]] for core, digit in zip(self.carriages, self.folding.order)]
        left = right = np.ones((1, 1))
        for core in chosen[: self.meeting]:
            left = product(left, core).reshape(-1, core.shape[2])
        for core in chosen[self.meeting :][::-1]:
            right = product(core.reshape(-1, core.shape[2]), right).reshape(len(core), -1)
        values = product(left, right).reshape([core.shape[1] for core in chosen])
        values += self.middle
        values = values.transpose(np.argsort(self.folding.order))
        values = values.reshape([math.prod(map(len, axis)) for axis in digits])
        for axis, place in enumerate(places):
            values = values if len(place) == values.shape[axis] else values.take(place, axis)
        return np.ascontiguousarray(values)


def _digits_in(indices: Array, bases: tuple[int, ...]) -> tuple[list[Array], Array]:
    """Return the values that each digit takes, and each index's place among their combinations."""
    used, places = [], np.zeros(len(indices), np.intp)
    for digit, base in zip(np.unravel_index(indices, bases), bases):
        occurs = np.bincount(digit, minlength=base) > 0
        used.append(np.flatnonzero(occurs))
        places = places * len(used[-1]) + (np.cumsum(occurs) - 1)[digit]
    return used, places


def _read_folding(reader: wire.Reader, shape: tuple[int, ...]) -> Folding:
    digits = tuple(
        tuple(reader.count(length, "digit", least=1) for _ in range(reader.count(MOST_SITES, "folding", least=1)))
        for length in shape
    )
    count = sum(map(len, digits))
    folding = Folding(shape, digits, tuple(reader.count(count - 1, "order") for _ in range(count)))
    wire.require(count <= MOST_SITES and len(set(folding.order)) == count, "order")
    covered = all(padded >= length for padded, length in zip(folding.padded_shape, shape))
    wire.require(covered and math.prod(folding.sites) <= MOST_PADDING * math.prod(shape), "folding")
    return folding


class TrainDecoder(Corrected):
    def __init__(self, reader: wire.Reader, frame: Frame) -> None:
        self.train = Train.from_bytes(reader, frame)
        super().__init__(reader, balance.correction_frame(reader, frame), self.train.synthesise)


parse = TrainDecoder
