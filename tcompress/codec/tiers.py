"""A chunk in tiers: several encodings within ever tighter limits, each of which refines the one before it.

Every tier takes the steps of `chunk`, with its own lattice, audit and shifts, and so keeps its own limits without bias.
Only its model differs. If the finest tier on its own would take the Tucker model, all tiers share that model's bases,
and each adds digits to the core. Otherwise the first tier is an ordinary chunk, and each later one is predicted from
its own neighbours and the coarser tier's values together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import plain, recasting
from tcompress.codec.chunk import encode_job
from tcompress.codec.coarser import SAME_HOLES, Coarser, block_of
from tcompress.codec.encoded import EncodedChunk
from tcompress.codec.job import Job
from tcompress.codec.lattices.base import Lattice
from tcompress.codec.models import constant, split
from tcompress.codec.models.base import Decoder, Encoded, Field, Guide, Region, everything, smallest
from tcompress.codec.models.refined import encoder as refiner
from tcompress.codec.models.refined import tucker_encoder
from tcompress.codec.models.selection import choice
from tcompress.codec.models.tucker.model import TuckerDecoder
from tcompress.codec.reading import Chunk
from tcompress.spec.options import Options
from tcompress.spec.tolerance import Tolerance

_BLOCK_CELLS = 1 << 21  # the least that a read decodes


@dataclass(frozen=True)
class TierField(Field):
    guide: Guide | None = None
    target: Decoder | None = None  # the model that the finest tier would have on its own

    def part(self, region: Region) -> "TierField":
        own: Any = super().part(region)
        return replace(own, guide=self.guide and self.guide.part(region), target=block_of(self.target, region))


@dataclass(frozen=True)
class TierJob(Job):
    coarser: Coarser | None
    finest: Coarser | None  # the finest tier, encoded on its own
    coarseness: float  # this tier's bound, over the finest

    def part(self, number: int, values: Array, tolerance: Tolerance, coords: Array | None) -> "TierJob":
        own: Any = super().part(number, values, tolerance, coords)
        coarser, finest = (each and each.part(number, values.shape) for each in (self.coarser, self.finest))
        return replace(own, coarser=coarser, finest=finest)

    def hole_bytes(self, holes: Array | None) -> bytes:
        if holes is not None and self.coarser and (known := self.coarser.holes) and np.array_equal(holes, known.mask):
            known.restore(everything(holes.shape), restored := self.values.copy())
            if np.array_equal(plain.bits_of(restored), plain.bits_of(self.values)):
                return SAME_HOLES
        return super().hole_bytes(holes)

    def chosen_model(self, field: Field, lattice: Lattice) -> Encoded:
        shape = field.values.shape
        guide, target = self.coarser and self.coarser.guide(lattice, field.top, shape), self.finest and self.finest.model(shape)
        return self._encode(TierField(**vars(field), guide=guide, target=target), self.workers)

    def _encode(self, field: Any, workers: int) -> Encoded:
        if encoded := constant.encode(field) or self._as_tucker(field, workers):
            return encoded
        if not field.guide:
            return choice.encode(field, self.options, workers)
        return split.encode(field, split.parts_within(field.values.shape, _BLOCK_CELLS), self._refine, workers)

    def _as_tucker(self, field: TierField, workers: int) -> Encoded | None:
        target, coarser = field.target, field.guide and field.guide.model
        if isinstance(target, split.Split):
            if any(isinstance(target.block(number), TuckerDecoder) for number in range(len(target.regions))):
                return split.encode(field, target.parts, self._encode, workers)
        if not isinstance(target, TuckerDecoder):
            return None
        if not (isinstance(coarser, TuckerDecoder) and tucker_encoder.continues(coarser, target)):
            coarser = None
        content: Any = self.finest and self.finest.content
        step = target.tucker.core.unit / 0.62 / content.frame.step
        return tucker_encoder.encode(field, tucker_encoder.Target(target, step, self.coarseness), coarser, self.options.effort, workers)

    def _refine(self, block: Any, workers: int) -> Encoded:
        return constant.encode(block) or refiner.encode(block, block.guide.numbers(), self.options.effort)


def encode(
    values: Array, tiers: Sequence[tuple[float, Tolerance]], options: Options, workers: int = 1, coords: Array | None = None
) -> EncodedChunk:
    values = np.atleast_1d(np.require(values, values.dtype.newbyteorder("="), ("C", "A")))
    alone = recasting.encode(values, tiers[-1][1], options, workers, coords)
    finest = Chunk(alone.data, values.shape, values.dtype, coords).as_coarser()
    chunks, parsed = [], None
    for coarseness, tolerance in tiers:
        job = TierJob(values, tolerance, options, workers, coords, parsed and parsed.as_coarser(), finest, coarseness)
        chunks.append(encode_job(job))
        parsed = Chunk(chunks[-1].data, values.shape, values.dtype, coords, parsed)
    return replace(chunks[-1], coarser=tuple(chunks[:-1]))
