"""Values that are stored as scaled and offset numbers, usually integers."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcompress.errors import InputError
from tcompress.spec.survey import Survey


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

    def stored_limit(self, limit: float, survey: Survey) -> float:
        """Return a physical limit in stored units, less what unpacking two values can round away."""
        largest = abs(self.origin) + max(abs(survey.minimum), abs(survey.maximum))
        return max(0.0, limit / abs(float(self.scale)) - 2 * self.epsilon * largest)
