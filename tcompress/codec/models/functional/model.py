"""The functional model's bytes, and its values at the nodes or anywhere else."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from tcompress.codec import wire
from tcompress.codec.models import balance, registry
from tcompress.codec.models.base import ANY_STEP, HIGHEST_TOP, Frame, Indices, assemble, select
from tcompress.codec.models.correction import Corrected
from tcompress.codec.models.functional import spline
from tcompress.codec.settings import Array

MOST_AXES = 4
SHORTEST, LONGEST = 6, 1024  # of the grid's sides
_SLAB_CELLS = 1 << 18


def most_coefficients(cells: int) -> int:
    return 2 * cells + 4096


def points_of(shape: tuple[int, ...], coords: Array | None) -> Array:
    """Return the coords or, on a plain grid, the indices along its last three axes."""
    return np.moveaxis(np.indices(shape[-3:], np.float64), 0, -1) if coords is None else coords


@dataclass(frozen=True)
class Spline:
    """For each index of the leading axes, a spline over the box from `lows` to `highs`."""

    lows: Array
    highs: Array
    coefficients: Array  # [leading axes, grid axes]
    leading: int

    @staticmethod
    def of(lows: Array, highs: Array, origin: float, unit: float, numbers: Array, leading: int) -> "Spline":
        return Spline(lows, highs, spline.coefficients(numbers * unit + origin, leading), leading)

    def at(self, indices: Indices, points: Array) -> Array:
        """Evaluate some leading indices at points of shape (..., d)."""
        chosen = select(self.coefficients, indices) if indices else self.coefficients
        grids = chosen.reshape(-1, *chosen.shape[self.leading :])
        columns = points.reshape(-1, points.shape[-1]).T
        values = spline.evaluate(grids, spline.fractions(columns, self.lows, self.highs))
        return values.reshape(*chosen.shape[: self.leading], *points.shape[:-1])

    def synthesise(self, points: Array, indices: Indices) -> Iterator[Array]:
        height = max(1, _SLAB_CELLS // math.prod(map(len, indices[1:])))
        for start in range(0, len(indices[0]), height):
            slab = (indices[0][start : start + height], *indices[1:])
            yield self.at(slab[: self.leading], select(points, slab[self.leading :]))


class FunctionalDecoder(Corrected):
    def __init__(self, reader: wire.Reader, frame: Frame) -> None:
        points = points_of(frame.shape, frame.coords)
        leading = len(frame.shape) + 1 - points.ndim
        wire.require(leading >= 0 and frame.shape[leading:] == points.shape[:-1], "model for its mesh")
        lows, highs = np.array([[reader.real() for _ in range(points.shape[-1])] for _ in range(2)])
        axes = max(1, int(np.count_nonzero(highs > lows)))
        sides = tuple(reader.count(LONGEST, "spline grid", least=SHORTEST) for _ in range(axes))
        shape = (*frame.shape[:leading], *sides)
        wire.require(
            axes <= MOST_AXES and math.prod(shape) <= most_coefficients(math.prod(frame.shape)), "spline grid"
        )
        origin, unit, top = reader.real(), reader.real(), reader.count(HIGHEST_TOP, "top")
        inner = Frame(squeezed(shape), top, ANY_STEP, depth=frame.depth)
        numbers = assemble(registry.parse(reader.sized(), inner), inner.shape).reshape(shape)
        self.spline = Spline.of(lows, highs, origin, unit, numbers, leading)
        super().__init__(
            reader, balance.correction_frame(reader, frame), partial(self.spline.synthesise, points)
        )


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(length for length in shape if length > 1)


parse = FunctionalDecoder
