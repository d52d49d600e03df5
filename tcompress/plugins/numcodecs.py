"""The numcodecs codec, for zarr format 2 and whatever else takes one. Readers find it by entry point."""

from typing import Any

import numpy as np

from tcompress.errors import InputError
from tcompress.extras import needs
from tcompress.filters.cores import with_share_of_cores
from tcompress.filters.framing import Layout
from tcompress.filters.snapped import Snapped

with needs("zarr"):
    import numcodecs.abc
    import numcodecs.compat


class Codec(numcodecs.abc.Codec):
    """A compressor with the keywords of `hdf5.Filter`. It is not told an array's `fill_value`."""

    codec_id = "tcompress"

    def __init__(self, **settings: Any) -> None:
        self._snapped = Snapped.of("tcompress.create", **settings)

    def encode(self, buf: Any) -> bytes:
        # Bytes would pass for integers, and an error of 1 in a float's exponent keeps no bound.
        values = numcodecs.compat.ensure_ndarray(buf)
        if values.dtype == np.uint8 and values.ndim == 1 and not self._snapped.bounds.lossless:
            raise InputError(
                "tcompress needs the array itself, not its bytes: use no filter before it. "
                "A 1-D array of uint8 looks like bytes, and takes only lossless=True"
            )
        return with_share_of_cores(self._snapped.encode, values)

    def decode(self, buf: Any, out: Any = None) -> Any:
        layout, data = Layout.parse(numcodecs.compat.ensure_contiguous_ndarray(buf))
        return numcodecs.compat.ndarray_copy(with_share_of_cores(layout.decode, data), out)

    def get_config(self) -> dict[str, Any]:
        return {"id": self.codec_id, **self._snapped.as_dict()}

    def __repr__(self) -> str:
        return f"tcompress.plugins.numcodecs.Codec(**{self._snapped.as_dict()})"


numcodecs.register_codec(Codec)
