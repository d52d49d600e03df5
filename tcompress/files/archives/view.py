"""A part of an archived variable, as an array to read a box at a time."""

from dataclasses import dataclass

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Shape
from tcompress.files.archives.interface import ArchivedVariable


@dataclass(frozen=True)
class View:
    """A range or one index along each axis of a stored variable. An index drops its axis."""

    stored: ArchivedVariable
    picks: tuple[range | int, ...]

    @property
    def shape(self) -> Shape:
        return tuple(len(pick) for pick in self.picks if isinstance(pick, range))

    @property
    def dtype(self) -> np.dtype:
        return self.stored.dtype

    @property
    def grain(self) -> Shape:
        pairs = zip(self.picks, self.stored.chunk_shape)
        return tuple(-(-side // abs(pick.step)) for pick, side in pairs if isinstance(pick, range))

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        sides = iter(key)
        parts = (pick[next(sides)] if isinstance(pick, range) else pick for pick in self.picks)
        return np.asarray(self.stored[tuple(as_slice(p) if isinstance(p, range) else p for p in parts)], self.dtype)


def as_slice(cells: range) -> slice:
    return slice(cells.start, None if cells.stop < 0 else cells.stop, cells.step)
