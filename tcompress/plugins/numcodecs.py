"""The numcodecs codec, for zarr format 2 and whatever else takes one. Readers find it by entry point."""

from typing import Any, Unpack

import numpy as np

from tcompress.errors import InputError
from tcompress.extras import needs
from tcompress.filters.chained import Chained, refuse_float_bits
from tcompress.filters.cores import with_share_of_cores
from tcompress.filters.framing import Framing
from tcompress.spec.keywords import FilterKeywords, shows_keywords

with needs("zarr"):
    import numcodecs.abc
    import numcodecs.compat

__all__ = ["Codec"]


class Codec(numcodecs.abc.Codec):
    """A compressor with the keywords of `hdf5.Filter`, and `unfiltered`. It is not told an array's `fill_value`."""

    codec_id = "tcompress"

    @shows_keywords
    def __init__(self, *, unfiltered: bool = False, **keywords: Unpack[FilterKeywords]) -> None:
        """Name one bound.

        Args:
            unfiltered: Your word that no filter comes before the codec, without which 1-D chunks are lossless.
        """
        self._settings = Chained.of(unfiltered, keywords)

    def encode(self, buf: Any) -> bytes:
        values = numcodecs.compat.ensure_ndarray(buf)
        if not self._settings.snapped.bounds.lossless:
            refuse_float_bits(values)
            # Bytes would pass for integers, and an error of 1 in a float's exponent keeps no bound.
            if values.dtype == np.uint8 and values.ndim == 1:
                raise InputError(
                    "tcompress needs the array itself, not its bytes: use no filter before it. "
                    "A 1-D array of uint8 looks like bytes, and takes only lossless=True"
                )
        return with_share_of_cores(self._settings.encode, values)

    def decode(self, buf: Any, out: Any = None) -> Any:
        layout, data = Framing.parse(numcodecs.compat.ensure_contiguous_ndarray(buf))
        return numcodecs.compat.ndarray_copy(with_share_of_cores(layout.decode, data), out)

    def get_config(self) -> dict[str, Any]:
        return {"id": self.codec_id, **self._settings.as_dict()}

    def __repr__(self) -> str:
        return f"tcompress.plugins.numcodecs.Codec(**{self._settings.as_dict()})"


numcodecs.register_codec(Codec)
