"""A filtered chunk: a header, the codec's bytes and a checksum. See formats/filter.md."""

import math
import operator
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcompress.base.arrays import NUMERIC, Array
from tcompress.base.boxes import Box, Shape
from tcompress.base.limits import MAX_CHUNK_VALUES, MAX_RANK
from tcompress.container.format.chunks import parse_chunk
from tcompress.container.format.frames import VERSION, check_version, is_sealed, sealed
from tcompress.errors import CorruptError

MAGIC = b"\x89tf"
_HEAD = struct.Struct("<3sBBBB")
_BIG_ENDIAN = 0x80
_CHECKSUM_SIZE = 4


def type_code(dtype: np.dtype) -> int:
    return NUMERIC.index(dtype.newbyteorder("=")) | _BIG_ENDIAN * (dtype.str[0] == ">")


def parse_type(code: int) -> np.dtype:
    if code & ~_BIG_ENDIAN >= len(NUMERIC):
        raise CorruptError(f"there is no type with the code {code}")
    return NUMERIC[code & ~_BIG_ENDIAN].newbyteorder(">" if code & _BIG_ENDIAN else "<")


@dataclass(frozen=True)
class Framing:
    """A chunk whose `coded` corner holds data, and whose other cells all hold `padding`.

    Containers pad the chunks at an array's edge, and the step to the padding would cost many bytes.
    """

    dtype: np.dtype
    shape: Shape
    coded: Shape
    padding: bytes
    fortran: bool = False  # the shapes are then those of the transpose

    @classmethod
    def of(cls, values: Array) -> "Framing":
        """Leave out of the corner every trailing plane that has only the last value's bits."""
        fortran = values.flags.fnc
        values = values.T if fortran else values
        if not values.size:
            return cls(values.dtype, values.shape, values.shape, bytes(values.itemsize))
        bits = values[..., None].view(f"u{min(values.itemsize, 8)}")
        last, coded = bits[(-1,) * values.ndim], list(values.shape)
        padding = last.tobytes()
        for axis in range(values.ndim):
            first_of_last_plane = (0,) * axis + (-1,) + (0,) * (values.ndim - axis - 1)
            if 0 not in coded and bits[first_of_last_plane].tobytes() == padding:
                corner = np.moveaxis(bits[Box.whole(tuple(coded)).slices], axis, 0)
                used = np.flatnonzero((corner != last).any(axis=tuple(range(1, corner.ndim))))
                length = int(used[-1]) + 1 if used.size else 0
                # On a line, the last value alone is no sign of padding.
                coded[axis] = length if (coded[axis] - length) * corner[0].size > last.size else coded[axis]
        return cls(values.dtype, values.shape, tuple(coded), padding, fortran)

    def pack(self, data: bytes | memoryview) -> bytes:
        head = _HEAD.pack(MAGIC, VERSION, type_code(self.dtype), self.fortran, len(self.shape))
        shapes = struct.pack(f"<{2 * len(self.shape)}I", *self.shape, *self.coded)
        return sealed(b"".join([head, shapes, self.padding, data]))

    @classmethod
    def parse(cls, chunk: Any) -> tuple["Framing", memoryview]:
        """Check a framed chunk, and return its layout and the codec's bytes."""
        chunk = memoryview(chunk).cast("B")
        if chunk[: len(MAGIC)] != MAGIC or not is_sealed(chunk):
            raise CorruptError("a tcompress chunk is damaged or cut short: its checksum does not match")
        body = chunk[:-_CHECKSUM_SIZE]
        try:
            _, version, code, fortran, rank = _HEAD.unpack_from(body)
            check_version(version)
            dtype = parse_type(code)
            rest = struct.Struct(f"<{2 * rank}I{dtype.itemsize}s")
            *lengths, padding = rest.unpack_from(body, _HEAD.size)
        except struct.error as error:
            raise CorruptError("a tcompress chunk ends inside its header") from error
        shape, coded = tuple(lengths[:rank]), tuple(lengths[rank:])
        huge = rank > MAX_RANK or math.prod(max(length, 1) for length in shape) > MAX_CHUNK_VALUES
        if huge or fortran > 1 or any(map(operator.gt, coded, shape)):
            raise CorruptError(f"a tcompress chunk claims {coded} values in the shape {shape}")
        return cls(dtype, shape, coded, padding, bool(fortran)), body[_HEAD.size + rest.size :]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def decode(self, data: memoryview, memory: Any = None, workers: int = 1) -> Array:
        """Return the chunk's values, in `memory` if a buffer of `nbytes` is given."""
        out = np.ndarray(self.shape, self.dtype, memory)
        if self.coded != self.shape:
            out[...] = np.frombuffer(self.padding, self.dtype)[0]
        if math.prod(self.coded):
            native = self.dtype.newbyteorder("=")
            corner = out[Box.whole(self.coded).key].view(native)
            parse_chunk(data, self.coded, native).read(None, corner, workers)
            if not self.dtype.isnative:
                corner.byteswap(inplace=True)
        return out.T if self.fortran else out
