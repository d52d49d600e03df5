"""The encoding of one tier of a chunk: the usual steps, with a model that continues the coarser tier's."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import plain
from tcompress.codec.coarser import SAME_HOLES, Coarser, block_of, signs_of, takes_guides
from tcompress.codec.job import Job
from tcompress.codec.lattices.base import Lattice, Placed
from tcompress.codec.lattices.warped import Logarithm, Warped
from tcompress.codec.models import constant, split
from tcompress.codec.models.base import Decoder, Encoded, Field, Guide, Region, everything
from tcompress.codec.models.refined import encoder as refiner
from tcompress.codec.models.refined import tucker_encoder
from tcompress.codec.models.selection import choice
from tcompress.codec.models.tucker.model import TuckerDecoder
from tcompress.spec.tolerance import Tolerance

_BLOCK_CELLS = 1 << 21  # the least that a read decodes


@dataclass(frozen=True)
class TierField(Field):
    guide: Guide | None = None
    target: Decoder | None = None  # the finest tier's model, whose bases are shared if it is a Tucker model

    def part(self, region: Region) -> "TierField":
        own: Any = super().part(region)
        return replace(own, guide=self.guide and self.guide.part(region), target=block_of(self.target, region))


@dataclass(frozen=True)
class TierJob(Job):
    finest: Coarser | None = None  # the finest tier under the Tucker model, if the tiers are to share its bases
    coarseness: float = 1.0  # this tier's bounds, over the finest's
    coarser: Coarser | None = None
    shares_bases: bool = False  # whether the coarser tier's Tucker models have the bases of the finest

    def part(self, number: int, values: Array, tolerance: Tolerance, coords: Array | None) -> "TierJob":
        own: Any = super().part(number, values, tolerance, coords)
        coarser, finest = (
            each and each.part(number, values.shape, values.dtype) for each in (self.coarser, self.finest)
        )
        return replace(own, coarser=coarser, finest=finest)

    def hole_bytes(self, holes: Array | None) -> bytes:
        if holes is not None and self.coarser and (known := self.coarser.holes) and np.array_equal(holes, known.mask):
            known.restore(everything(holes.shape), restored := self.values.copy())
            if np.array_equal(plain.bits_of(restored), plain.bits_of(self.values)):
                return SAME_HOLES
        return super().hole_bytes(holes)

    def to_bytes(self, placed: Placed, *rest: Any, **named: Any) -> bytes:
        lattice, known = placed.lattice, self.coarser.signs if self.coarser else None
        if known is not None and np.array_equal(signs_of(lattice), known):  # type: ignore[arg-type]
            assert isinstance(lattice, Warped) and isinstance(lattice.warp, Logarithm)
            placed = placed._replace(lattice=replace(lattice, warp=replace(lattice.warp, negative_bytes=b"")))
        return super().to_bytes(placed, *rest, **named)

    def chosen_model(self, field: Field, lattice: Lattice) -> Encoded:
        if not takes_guides(lattice):
            return super().chosen_model(field, lattice)
        guide = self.coarser.guide(lattice, field.top, field.values.shape) if self.coarser else None
        target = self.finest.model if self.finest else None
        return self._encode(TierField(**vars(field), guide=guide, target=target), self.workers)

    def _encode(self, field: Any, workers: int) -> Encoded:
        if encoded := constant.encode(field) or self._with_shared_bases(field, workers):
            return encoded
        if not field.guide:
            return choice.encode(field, self.options, workers)
        # With the coarser tier's blocks, a small read decodes no more of that tier than it would there.
        if isinstance(coarser := field.guide.model, split.Split):
            return split.encode(field, coarser.parts, self._encode, workers)
        return split.encode(field, split.parts_within(field.values.shape, _BLOCK_CELLS), self._refine, workers)

    def _with_shared_bases(self, field: TierField, workers: int) -> Encoded | None:
        target, coarser = field.target, field.guide.model if field.guide and self.shares_bases else None
        if isinstance(target, split.Split):
            return split.encode(field, target.parts, self._encode, workers)
        if not isinstance(target, TuckerDecoder):
            return None
        return tucker_encoder.encode(field, target, self.coarseness, coarser, self.options.effort, workers)

    def _refine(self, block: Any, workers: int) -> Encoded:
        return constant.encode(block) or refiner.encode(block, block.guide.numbers(), self.options.effort)
