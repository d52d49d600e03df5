"""How far values may move from their originals."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, slabs

# An allowance is cut by these shares of itself and of the value, for the rounding of a function and of its inverse.
KEPT, ROUNDING = 1 - 2.0**-30, 2.0**-42
EPSILON = 2.0**-52
_PIECE = 1 << 14  # cells that NumPy works on at a time, so that temporaries stay in the cache


class Allowance(NamedTuple):
    """The most that each value may fall and rise. Each is one number, or an array that broadcasts."""

    down: Any
    up: Any

    @property
    def either_way(self) -> Any:
        return self.down if self.down is self.up else np.minimum(self.down, self.up)

    @property
    def is_uniform(self) -> bool:
        return np.ndim(self.down) == np.ndim(self.up) == 0

    @staticmethod
    def within(limit: Any) -> "Allowance":
        return Allowance(limit, limit)

    def mapped(self, function: Callable[[Any], Any]) -> "Allowance":
        """Apply a function to each side, and only once if they are the same."""
        down = function(self.down)
        return Allowance(down, down if self.down is self.up else function(self.up))

    def __and__(self, other: "Allowance") -> "Allowance":
        if self is FREE or other is FREE:
            return other if self is FREE else self
        down = np.minimum(self.down, other.down)
        return Allowance(
            down, down if self.down is self.up and other.down is other.up else np.minimum(self.up, other.up)
        )

    def over(self, factor: Any) -> "Allowance":
        """Return the allowance of values that are multiplied by a number to give these."""
        if not factor:
            return FREE
        down, up = self.mapped(lambda side: side / abs(factor))
        return Allowance(down, up) if factor > 0 else Allowance(up, down)

    def less(self, rounding: Any) -> "Allowance":
        """Leave room for rounding. Where that takes more than there is, the values must stay as they are."""
        return self.mapped(lambda side: np.where(side == np.inf, side, np.fmax(side * KEPT - rounding, 0))[()])


FREE = Allowance.within(np.inf)


def in_pieces(rule: Callable[..., Allowance], *arrays: Any) -> Allowance:
    """Apply a rule that works cell by cell to numbers and to arrays of one rank that broadcast."""
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    found = Allowance(np.empty(shape), np.empty(shape))
    for piece in slabs(Box.whole(shape), _PIECE):
        key = piece.slices
        found.down[key], found.up[key] = rule(*(part_of(each, key) for each in arrays))
    return found


def part_of(values: Any, key: tuple[slice, ...]) -> Array:
    """Slice a number, or an array that has a length of 1 on the axes along which it repeats."""
    if not np.ndim(values):
        return values
    return values[tuple(side if length > 1 else slice(None) for side, length in zip(key, values.shape))]
