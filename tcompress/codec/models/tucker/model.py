"""The Tucker model's bytes, and its synthesis."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.models import registry
from tcompress.codec.models.base import Frame, Indices
from tcompress.codec.models.cores import Core
from tcompress.codec.models.correction import Corrected
from tcompress.codec.models.tucker import factors
from tcompress.codec.models.tucker.factors import Factor
from tcompress.spec.options import Effort
from tcompress.tensors.product import Operator

# Smaller slabs would suit the cache better, but threads would then wait for the GIL.
_SLAB_CELLS = 1 << 18
_PRECISIONS = (np.float32, np.float64)


@dataclass(frozen=True)
class TuckerModel:
    """The approximation is `middle` plus the core, multiplied by each factor along its axis in turn."""

    middle: int
    precision: type
    factors: list[Factor]
    core: Core

    def to_bytes(self, effort: Effort) -> bytes:
        header = registry.tag("tucker") + wire.counts(self.middle, _PRECISIONS.index(self.precision))
        return header + factors.to_bytes(self.factors) + self.core.to_bytes(effort)

    @staticmethod
    def from_bytes(reader: wire.Reader, frame: Frame) -> "TuckerModel":
        middle, precision = reader.count(frame.top, "offset"), _PRECISIONS[reader.count(1, "precision")]
        stored = factors.from_bytes(reader, frame.shape)
        core = Core.from_bytes(reader, tuple(each.rank for each in stored))
        return TuckerModel(middle, precision, stored, core)

    @cached_property
    def operators(self) -> list[Operator]:
        return [factor.synthesis(self.precision) for factor in self.factors]

    def synthesise(self, coefficients: Array, indices: Indices) -> Iterator[Array]:
        """Yield the approximation of a selection, from the core's values and the rows of the factors that it needs."""
        first, *others = (
            operator if len(along) == len(operator.matrix) else Operator(operator.matrix[along])
            for operator, along in zip(self.operators, indices)
        )
        rows = first.apply(coefficients, 0)
        height = max(1, _SLAB_CELLS // math.prod(map(len, indices[1:])))
        for start in range(0, len(rows), height):
            slab = rows[start : start + height]
            for axis, operator in enumerate(others, 1):
                slab = operator.apply(slab, axis)
            slab += self.middle
            yield slab


class TuckerDecoder(Corrected):
    def __init__(self, reader: wire.Reader, frame: Frame) -> None:
        self.tucker = TuckerModel.from_bytes(reader, frame)
        self.coefficients = self.tucker.core.values(self.tucker.precision, spend=True)
        super().__init__(reader, frame, partial(self.tucker.synthesise, self.coefficients))


parse = TuckerDecoder
