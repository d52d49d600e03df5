"""The Tucker model of a later tier: the coarser tier's factors and core, with further digits of both.

The corrections are the tier's own. Those of the coarser tier are not used.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import golomb, integers
from tcompress.codec.models import registry
from tcompress.codec.models.base import Frame
from tcompress.codec.models.cores import Core
from tcompress.codec.models.correction import Corrected
from tcompress.codec.models.tucker.factors import Factor
from tcompress.codec.models.tucker.model import TuckerDecoder, TuckerModel
from tcompress.spec.options import Effort

_PRECISIONS = (np.float32, np.float64)
MOST_DOUBLINGS = 28


def corner(shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(map(slice, shape))


def carried_directions(coarser: Array, rank: int, doublings: Array) -> Array:
    """Return `rank` directions: the coarser ones, each doubled so many times, and then zeros."""
    directions = np.zeros((rank, coarser.shape[1]), np.int32)
    directions[: len(coarser)] = coarser << doublings[:, None]
    return directions


def _below_diagonal(matrix: Array) -> Array:
    return np.arange(matrix.shape[1]) < np.arange(len(matrix))[:, None]


def factor_to_bytes(factor: Factor, coarser: Factor, doublings: Array) -> bytes:
    if factor.directions is None or coarser.directions is None:
        return wire.counts(factor.rank)
    rest = factor.directions - carried_directions(coarser.directions, factor.rank, doublings)
    digits = integers.encode(rest, integers.scan(rest.shape, True, 32), _below_diagonal(rest))
    return (
        wire.counts(factor.rank)
        + wire.sized(golomb.encode(np.diff(doublings, prepend=np.int32(0))))
        + wire.sized(digits)
    )


def _factor_from_bytes(reader: wire.Reader, coarser: Factor) -> Factor:
    if coarser.directions is None:
        return replace(coarser, rank=reader.count(coarser.length, "rank", least=coarser.rank))
    rank = reader.count(coarser.directions.shape[1], "rank", least=coarser.rank)
    doublings = golomb.decode(reader.sized(), coarser.rank).cumsum()
    wire.require(doublings.min() >= 0 and doublings.max() <= MOST_DOUBLINGS, "basis")
    directions = carried_directions(coarser.directions, rank, doublings.astype(np.int32))
    directions += integers.decode(reader.sized(), directions.shape, _below_diagonal(directions))
    wire.require(directions.diagonal().min() > 0, "basis")
    return replace(coarser, rank=rank, directions=directions)


@dataclass(frozen=True)
class Refinement:
    """A model whose core is only what is added to the coarser one, once that has been multiplied by `scale`."""

    tucker: TuckerModel
    scale: float

    def coefficients(self, coarser: Array) -> Array:
        precision, core = self.tucker.precision, self.tucker.core
        whole: Array = np.zeros([factor.rank for factor in self.tucker.factors], precision)
        whole[corner(coarser.shape)] = coarser.astype(precision, copy=False) * precision(self.scale)
        whole[corner(core.levels.shape)] += core.values(precision)
        return whole

    def to_bytes(self, factors: bytes, effort: Effort) -> bytes:
        own = self.tucker
        head = registry.tag("refined-tucker") + wire.counts(own.middle, _PRECISIONS.index(own.precision))
        return head + wire.reals(self.scale) + factors + wire.counts(*own.core.levels.shape) + own.core.to_bytes(effort)


class RefinedTuckerDecoder(TuckerDecoder):
    def __init__(self, reader: wire.Reader, frame: Frame) -> None:
        coarser = frame.guide and frame.guide.model
        wire.require(isinstance(coarser, TuckerDecoder), "model: it refines a Tucker model that is not there")
        assert isinstance(coarser, TuckerDecoder)
        middle, precision = reader.count(frame.top, "offset"), _PRECISIONS[reader.count(1, "precision")]
        scale, factors = reader.real(), [_factor_from_bytes(reader, each) for each in coarser.tucker.factors]
        core = Core.from_bytes(reader, tuple(reader.count(each.rank, "rank", least=1) for each in factors))
        self.tucker = TuckerModel(middle, precision, factors, core)
        with np.errstate(all="ignore"):
            self.coefficients = Refinement(self.tucker, scale).coefficients(coarser.coefficients)
        Corrected.__init__(self, reader, frame, partial(self.tucker.synthesise, self.coefficients))


parse = RefinedTuckerDecoder
