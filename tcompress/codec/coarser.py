"""What a later tier may use of the same chunk in the tier before: its values, model, holes and signs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.components import Part
from tcompress.codec.exceptions import Holes
from tcompress.codec.lattices.base import Lattice
from tcompress.codec.lattices.even import Even
from tcompress.codec.lattices.warped import LN2, Levels, Logarithm, Warped
from tcompress.codec.models.base import Decoder, Indices, Region, everything
from tcompress.codec.models.split import Split

SAME_HOLES = b"\0"  # in place of a chunk's holes, if they are those of the coarser tier
_LOG_TERMS = 10
_ROOT_OF_HALF = 0.7071067811865476


def _log2(sizes: Array) -> Array:
    """The logarithm by the series of artanh, since libm differs between machines."""
    mantissas, exponents = np.frexp(sizes)
    ratios = (mantissas - _ROOT_OF_HALF) / (mantissas + _ROOT_OF_HALF)
    squares, series = ratios * ratios, np.zeros(sizes.shape)
    for term in range(_LOG_TERMS - 1, -1, -1):
        series *= squares
        series += 1 / (2 * term + 1)
    return series * ratios * (2 / LN2) + (exponents - 0.5)


def signs_of(lattice: Lattice) -> Array | None:
    """Return the labels of the negative cells, if the lattice stores them."""
    return lattice.warp.negative if isinstance(lattice, Warped) and isinstance(lattice.warp, Logarithm) else None


def takes_guides(lattice: Lattice) -> bool:
    return isinstance(lattice.inner if isinstance(lattice, Warped) else lattice, Even)


@dataclass(frozen=True)
class Coarser:
    """A parsed chunk of any kind, or a component or a complex part of one."""

    content: Part
    shape: tuple[int, ...]
    dtype: np.dtype
    holes: Holes | None = None
    model: Decoder | None = None
    signs: Array | None = None
    parts: "Mapping[int, Coarser]" = field(default_factory=dict)

    def part(self, number: int, shape: tuple[int, ...], dtype: np.dtype) -> "Coarser | None":
        """Return a component or a complex part, if there is one of this number, shape and type."""
        part = self.parts.get(number)
        return part if part and (part.shape, part.dtype) == (shape, dtype) else None

    def guide(self, lattice: Lattice, top: int, shape: tuple[int, ...]) -> "LatticeGuide | None":
        """Return the guide for a model of this shape, if values can be placed on its lattice."""
        return LatticeGuide(self, lattice, top, everything(shape), self.model) if takes_guides(lattice) else None


@dataclass(frozen=True)
class LatticeGuide:
    """The coarser tier's values in a box, as they lie on the lattice of the finer tier."""

    coarser: Coarser
    lattice: Any
    top: int
    indices: Indices  # of the box, along the axes that models see
    model: Decoder | None

    def part(self, region: Region) -> "LatticeGuide":
        indices = tuple(along[side] for along, side in zip(self.indices, region))
        return replace(self, indices=indices, model=block_of(self.model, region))

    def numbers(self) -> Array:
        shape, seen, lattice = self.coarser.shape, iter(self.indices), self.lattice
        is_squeezed = len(self.indices) < len(shape)
        indices = tuple(np.arange(1) if is_squeezed and length == 1 else next(seen) for length in shape)
        values = np.empty(tuple(map(len, indices)), self.coarser.dtype)
        self.coarser.content.read(indices, values, 1)
        with np.errstate(all="ignore"):
            places = values.astype(float)
            if isinstance(lattice, Warped):
                warp, lattice = lattice.warp, lattice.inner
                if isinstance(warp, Levels):
                    places = replace(warp, table=warp.table[:, indices[warp.axis]]).warp(places)
                else:
                    places = warp.warp(places, _log2)
            places /= lattice.unit
            places -= lattice.base
            np.fmin(np.fmax(np.rint(places, out=places), 0, out=places), self.top, out=places)
        return places.astype(np.int32).reshape(tuple(map(len, self.indices)))


def block_of(model: Decoder | None, region: Region) -> Decoder | None:
    """Return the model of a region, if that is a block of a split model."""
    is_block = isinstance(model, Split) and region in model.regions
    return model.block(model.regions.index(region)) if is_block else None  # type: ignore[union-attr]
