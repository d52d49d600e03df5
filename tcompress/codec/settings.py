"""What the encoder of one chunk is asked for, and what it answers."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Effort = Literal["fast", "default", "best"]
Method = Literal["auto", "tucker", "tt", "functional", "predict"]
# One entry per axis, taken as an outer product: a slice with a positive step, or ascending indices.
Selection = tuple[slice | NDArray[np.intp], ...]
# Ways to cut an array into steps or levels. Each is the axes at whose indices the slices lie.
Slicing = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Missing:
    """The values that hold no measurement, beside NaN and the infinities, which never do."""

    values: tuple[float, ...] = ()
    valid_min: float = -np.inf
    valid_max: float = np.inf

    def mask(self, array: Array) -> NDArray[np.bool_]:
        """Return True where an array is missing; a complex value is if either part is."""
        if array.dtype.kind == "c":
            return self.mask(array.real) | self.mask(array.imag)
        holes = ~np.isfinite(array)
        for value in self.values:
            holes |= array == value
        if self.valid_min > -np.inf or self.valid_max < np.inf:
            holes |= (array < self.valid_min) | (array > self.valid_max)
        return holes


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


@dataclass(frozen=True)
class Options:
    """How to look for a small encoding. Decoding needs none of this."""

    effort: Effort = "default"
    method: Method = "auto"
    # Return values of one fixed grid, so that re-encoding decoded values adds no error.
    # It goes with one of `absolute` and `relative`.
    snapped: bool = False


@dataclass(frozen=True)
class EncodedChunk:
    """A chunk's bytes, and what its encoder measured on the values that they decode to."""

    data: bytes
    models: tuple[str, ...]
    count: int  # of the cells that are not missing; the figures below cover only those
    minimum: float  # NaN where there is none, and for complex values
    maximum: float
    max_error: float
    rms_error: float
    mean_error: float = 0.0  # decoded less original; of the real parts, for complex values

    @staticmethod
    def joined(data: bytes, parts: "list[EncodedChunk]") -> "EncodedChunk":
        """Describe bytes that hold several chunks."""
        count = sum(part.count for part in parts)
        weights = [part.count / max(count, 1) for part in parts]
        return EncodedChunk(
            data,
            tuple(dict.fromkeys(model for part in parts for model in part.models)),
            count,
            float(np.fmin.reduce([part.minimum for part in parts])),
            float(np.fmax.reduce([part.maximum for part in parts])),
            max(part.max_error for part in parts),
            math.hypot(*(part.rms_error * math.sqrt(weight) for part, weight in zip(parts, weights))),
            sum(part.mean_error * weight for part, weight in zip(parts, weights)),
        )
