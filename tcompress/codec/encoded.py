"""What the encoder of one chunk answers."""

import math
from dataclasses import dataclass

import numpy as np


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
    coarser: "tuple[EncodedChunk, ...]" = ()  # the same cells in the tiers that this one refines, the coarsest first

    @property
    def tiers(self) -> "tuple[EncodedChunk, ...]":
        return *self.coarser, self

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
