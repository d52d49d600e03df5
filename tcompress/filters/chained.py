"""What the zarr codecs do about the filters that may come before them, which zarr does not name.

`Delta` would add the errors up, and `FixedScaleOffset` would scale them. Both hand on a flat array.
`BitRound` hands on the bits of floats, as integers.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.errors import InputError
from tcompress.filters.snapped import Snapped
from tcompress.spec.keywords import FilterKeywords


@dataclass(frozen=True)
class Chained:
    """A zarr codec's settings."""

    snapped: Snapped
    unfiltered: bool = False  # the user's word that no filter comes before the codec

    @classmethod
    def of(cls, unfiltered: bool, keywords: FilterKeywords) -> "Chained":
        return cls(Snapped.of("tcompress.create", keywords), bool(unfiltered))

    def as_dict(self) -> dict[str, Any]:
        """Return the keywords that `of` takes."""
        return self.snapped.as_dict() | ({"unfiltered": True} if self.unfiltered else {})

    def encode(self, values: Array, container_fill: Any = None, workers: int = 1) -> bytes:
        """Return a framed chunk, which is lossless if the values may not be the array's own."""
        snapped = self.snapped
        if values.ndim == 1 and not (self.unfiltered or snapped.bounds.lossless):
            warnings.warn(
                "tcompress stores 1-D chunks losslessly, since a filter such as Delta may have made them: "
                "if the array has no filters, give the codec unfiltered=True",
                stacklevel=1,
            )
            snapped = snapped.lossless()
        return snapped.encode(values, container_fill, workers)


def refuse_float_bits(values: Array) -> None:
    """Refuse integers that are a view of floats, since a bound on those is none on the floats."""
    if values.dtype.kind == "i" and isinstance(values.base, np.ndarray) and values.base.dtype.kind == "f":
        raise InputError("tcompress needs the array itself, not its bits: use no filter before it")
