"""What the encoder of one chunk is asked for, and what it answers."""

from dataclasses import dataclass, field, replace

import numpy as np

from tcompress.base.arrays import Array
from tcompress.spec.missing import Missing

# Ways to cut an array into steps or levels. Each is the axes at whose indices the slices lie.
Slicing = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Tolerance:
    """The error that one chunk may have, in the units of its stored values.

    Every limit holds; infinity is no limit, and any zero makes the chunk lossless.
    """

    absolute: float = np.inf
    rms: float = np.inf  # over the cells that are not missing
    relative: float = np.inf  # of each value's own magnitude
    floor: float = 0.0  # smaller magnitudes count as this under `relative`
    level_axis: int = 0
    level_errors: tuple[float, ...] = ()  # a further absolute limit per index along `level_axis`
    missing: Missing = field(default_factory=Missing)
    kept: tuple[float, ...] = ()  # values that come back exactly wherever they occur, such as zeros
    extremes: tuple[float, ...] = ()  # the variable's least and greatest value, whose first cells are exact
    slicing: Slicing = ()  # the slices whose mean errors are limited, as the whole chunk's always is
    variable_rms: float = np.inf  # the variable's own limit, where `rms` is one chunk's share of that
    thresholds: tuple[float, ...] = ()  # values below one of these stay below it, and no others get there
    ordered: float = 0.0  # if not 0, no two values change their order, and they use this share of their limits
    # Where quantities are stacked along an axis: the component of each index, and each component's own limits.
    component_axis: int = 0
    components: Array | None = field(default=None, compare=False)
    component_limits: tuple["Tolerance", ...] = ()

    def within(self, box: tuple[slice, ...]) -> "Tolerance":
        """Return the part of a variable's tolerance that concerns one box."""
        if self.ordered or not (self.level_errors or self.component_limits):
            return self
        return replace(
            self,
            level_errors=self.level_errors[box[self.level_axis]],
            components=None if self.components is None else self.components[box[self.component_axis]],
            component_limits=tuple(each.within(box) for each in self.component_limits),
        )

    @property
    def keep_zeros(self) -> bool:
        return 0 in self.kept

    @property
    def bias_scale(self) -> float:
        """The error against which a mean error is judged, where no cell has a tighter limit of its own."""
        return min(self.absolute, self.rms, self.variable_rms)


LOSSLESS = Tolerance(absolute=0.0)
