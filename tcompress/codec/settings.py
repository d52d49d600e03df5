"""What the encoder of one chunk is asked for, and what it answers."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Effort = Literal["fast", "default", "best"]
Method = Literal["auto", "tucker", "tt", "functional", "predict"]
# One entry per axis, taken as an outer product: a slice with a positive step, or ascending indices.
Selection = tuple[slice | NDArray[np.intp], ...]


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
    keep_zeros: bool = False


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
