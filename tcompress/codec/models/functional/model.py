"""The functional model's bytes, and its values at the nodes or anywhere else."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.models import balance
from tcompress.codec.models.base import Frame, Indices, select
from tcompress.codec.models.correction import Corrected
from tcompress.codec.models.functional import nested, spline

MOST_AXES = 4
SHORTEST, LONGEST = 6, 1024  # of the grid's sides
_SLAB_CELLS = 1 << 18


def most_coefficients(cells: int) -> int:
    return 2 * cells + 4096


def points_of(shape: tuple[int, ...], coords: Array | None) -> Array:
    """Return the coords or, on a plain grid, the indices along its last three axes."""
    return np.moveaxis(np.indices(shape[-3:], np.float64), 0, -1) if coords is None else coords


def leading_shape(frame: Frame, points: Array) -> tuple[int, ...]:
    """Return the lengths of the axes before those of the points."""
    wire.require(frame.shape[1 - points.ndim :] == points.shape[:-1], "model for its mesh")
    return frame.shape[: 1 - points.ndim]


def slabs(indices: Indices) -> Iterator[Indices]:
    """Cut a selection along its first axis, into parts that stay in the cache."""
    height = max(1, _SLAB_CELLS // math.prod(map(len, indices[1:])))
    return ((indices[0][start : start + height], *indices[1:]) for start in range(0, len(indices[0]), height))


class Domain(NamedTuple):
    """The box that a spline covers, and its kind."""

    lows: Array
    highs: Array
    linear: bool = False

    def places(self, points: Array) -> Array:
        return spline.fractions(points, self.lows, self.highs)

    def to_bytes(self) -> bytes:
        return wire.reals(*self.lows, *self.highs) + wire.counts(self.linear)

    @staticmethod
    def from_bytes(reader: wire.Reader, axes: int) -> "Domain":
        lows, highs = np.array([[reader.real() for _ in range(axes)] for _ in range(2)])
        return Domain(lows, highs, bool(reader.count(1, "kind of spline")))


@dataclass(frozen=True)
class Splines:
    """One spline for each index of the leading axes."""

    domain: Domain
    coefficients: Array  # [leading axes, grid axes]
    leading: int

    @staticmethod
    def of(domain: Domain, stored: Array, leading: int) -> "Splines":
        grids = spline.coefficients(stored.reshape(-1, *stored.shape[leading:]), domain.linear)
        return Splines(domain, grids.reshape(*stored.shape[:leading], *grids.shape[1:]), leading)

    def at(self, indices: Indices, points: Array) -> Array:
        """Evaluate some leading indices at points of shape (..., d)."""
        chosen = select(self.coefficients, indices) if indices else self.coefficients
        grids = chosen.reshape(-1, *chosen.shape[self.leading :])
        values = spline.evaluate(grids, self.domain.places(points), self.domain.linear)
        return values.reshape((*chosen.shape[: self.leading], *points.shape[:-1]))

    def synthesise(self, points: Array, indices: Indices) -> Iterator[Array]:
        return (self.at(slab[: self.leading], select(points, slab[self.leading :])) for slab in slabs(indices))


class FunctionalDecoder(Corrected):
    """The decoder of a function that also has values between the nodes."""

    # Takes some leading indices, and points of shape (..., d).
    at: Callable[[Indices, Array], Array]


class SplineDecoder(FunctionalDecoder):
    def __init__(self, reader: wire.Reader, frame: Frame) -> None:
        points = points_of(frame.shape, frame.coords)
        leading = leading_shape(frame, points)
        domain = Domain.from_bytes(reader, points.shape[-1])
        axes = max(1, int(np.count_nonzero(domain.highs > domain.lows)))
        shape = (*leading, *(reader.count(LONGEST, "spline grid", least=SHORTEST) for _ in range(axes)))
        small_enough = axes <= MOST_AXES and math.prod(shape) <= most_coefficients(math.prod(frame.shape))
        wire.require(small_enough, "spline grid")
        splines = Splines.of(domain, nested.decode(reader, shape, frame), len(leading))
        self.at = splines.at
        super().__init__(reader, balance.correction_frame(reader, frame), partial(splines.synthesise, points))


parse = SplineDecoder
