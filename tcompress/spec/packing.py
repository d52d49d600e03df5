"""Values that are stored as scaled and offset numbers, usually integers."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcompress.errors import InputError


@dataclass(frozen=True)
class Packing:
    """The physical value of a stored x is scale · x + offset, computed in the precision of those two."""

    scale: Any = 1.0
    offset: Any = 0.0

    def __post_init__(self) -> None:
        if not (math.isfinite(self.scale) and math.isfinite(self.offset) and self.scale):
            raise InputError(f"cannot unpack with scale_factor {self.scale} and add_offset {self.offset}")

    @property
    def origin(self) -> float:
        """The stored value that stands for zero."""
        return -float(self.offset) / float(self.scale)

    @property
    def epsilon(self) -> float:
        return float(np.finfo(np.result_type(self.scale, self.offset, 1.0)).eps)

    @property
    def unit(self) -> float:
        """The physical size of one stored unit."""
        return abs(float(self.scale))

    def physical(self, stored: Any) -> Any:
        """Unpack a number or an array, in float64."""
        return stored * np.float64(self.scale) + np.float64(self.offset)


def unit_of(packing: Packing | None) -> float:
    return packing.unit if packing else 1.0
