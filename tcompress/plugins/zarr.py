"""The array-to-bytes codec for zarr format 3. Readers find it by entry point."""

import asyncio
from dataclasses import dataclass
from typing import Any, Self, Unpack

import numpy as np

from tcompress.errors import CorruptError, InputError
from tcompress.extras import needs
from tcompress.filters.chained import Chained, refuse_float_bits
from tcompress.filters.cores import with_share_of_cores
from tcompress.filters.framing import Framing
from tcompress.spec.keywords import FilterKeywords, shows_keywords

with needs("zarr"):
    from zarr.abc.buffer import Buffer, NDBuffer
    from zarr.abc.codec import ArrayBytesCodec
    from zarr.core.array_spec import ArraySpec
    from zarr.registry import register_codec

__all__ = ["Codec"]

NAME = "tcompress"


@dataclass(frozen=True)
class Codec(ArrayBytesCodec):
    """A `serializer` for `zarr.create_array`, with the keywords of `hdf5.Filter`, and `unfiltered`."""

    settings: Chained
    is_fixed_size = False

    @shows_keywords
    def __init__(self, *, unfiltered: bool = False, **keywords: Unpack[FilterKeywords]) -> None:
        """Name one bound.

        Args:
            unfiltered: Your word that no filter comes before the codec, without which 1-D chunks are lossless.
        """
        object.__setattr__(self, "settings", Chained.of(unfiltered, keywords))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls(**data.get("configuration", {}))

    def to_dict(self) -> dict[str, Any]:
        return {"name": NAME, "configuration": self.settings.as_dict()}

    def __repr__(self) -> str:
        return f"tcompress.plugins.zarr.Codec(**{self.settings.as_dict()})"

    def evolve_from_array_spec(self, array_spec: ArraySpec) -> Self:
        # The shape here may be the whole array's, so only the dtype can be checked.
        self.settings.snapped.settings(array_spec.dtype.to_native_dtype(), ())
        return self

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError("the size of a tcompress chunk depends on its values")

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        values, dtype = chunk_data.as_numpy_array(), chunk_spec.dtype.to_native_dtype()
        if values.shape != chunk_spec.shape:
            raise InputError("tcompress needs the array itself, not a flat copy: use no filter before it")
        refuse_float_bits(values)
        # Every array has a fill value, so the default of 0 marks nothing as missing.
        fill = chunk_spec.fill_value or None
        data = await asyncio.to_thread(with_share_of_cores, self.settings.encode, np.asarray(values, dtype), fill)
        return chunk_spec.prototype.buffer.from_bytes(data)

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        layout, data = Framing.parse(chunk_data.as_numpy_array())
        dtype, shape = chunk_spec.dtype.to_native_dtype(), layout.shape[:: -1 if layout.fortran else 1]
        if (layout.dtype.name, shape) != (dtype.name, chunk_spec.shape):
            raise CorruptError(f"a chunk holds {layout.dtype} {shape}, not {dtype} {chunk_spec.shape}")
        values = await asyncio.to_thread(with_share_of_cores, layout.decode, data)
        return chunk_spec.prototype.nd_buffer.from_numpy_array(values.astype(dtype, copy=False))


register_codec(NAME, Codec)
