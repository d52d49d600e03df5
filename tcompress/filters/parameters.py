"""The HDF5 filter's parameters, as the words that a dataset stores. See formats/filter.md."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from tcompress.base.boxes import Shape
from tcompress.container.format.frames import VERSION, check_version
from tcompress.errors import InputError
from tcompress.filters.framing import parse_type, type_code
from tcompress.filters.snapped import Snapped
from tcompress.spec.bounds import Bounds
from tcompress.spec.options import Effort, Method

# From the range that HDF5 leaves for private use.
FILTER_ID = 46211
MODES = ("lossless", "abs_error", "pointwise_rel_error", "sealed")
# h5py reads at most 16 words of any filter, which leaves six for the chunk's shape.
MAX_AXES = 6
_INHERITED = 0x80  # added to the mode
_ASKED = struct.Struct("<BBBBddd")
_LOCAL = struct.Struct("<Id")
_ASKED_WORDS, _LOCAL_WORDS = _ASKED.size // 4, _LOCAL.size // 4


@dataclass(frozen=True)
class Local:
    """What the filter learns of a dataset when that is created."""

    dtype: np.dtype
    fill_value: float  # NaN where the dataset defines none
    chunk_shape: Shape

    @property
    def nbytes(self) -> int:
        return math.prod(self.chunk_shape) * self.dtype.itemsize

    @property
    def is_opaque(self) -> bool:
        return self.chunk_shape == OPAQUE.chunk_shape


# For a dataset whose chunks reach the filter as something other than plain numbers, in any length.
OPAQUE = Local(np.dtype("u1"), math.nan, (0,))


@dataclass(frozen=True)
class Parameters:
    snapped: Snapped
    # The chunks were written around the filter, off any grid, so encoding one again must be lossless.
    sealed: bool = False
    local: Local | None = None
    # A tool passed them on from another dataset. Nobody chose the bound for this one, which may be a
    # mean, a difference or a coordinate, so it keeps every bit.
    inherited: bool = False

    def words(self) -> tuple[int, ...]:
        asked = self.snapped
        named = asked.bounds.as_dict()
        mode = "sealed" if self.sealed else next(name for name in MODES if name in named)
        data = _ASKED.pack(
            VERSION,
            MODES.index(mode) | _INHERITED * self.inherited,
            get_args(Effort).index(asked.effort),
            get_args(Method).index(asked.method),
            asked.bounds.abs_error or asked.bounds.pointwise_rel_error or 0,
            asked.bounds.floor or 0,
            math.nan if asked.fill_value is None else asked.fill_value,
        )
        shape: Shape = ()
        if self.local:
            data += _LOCAL.pack(type_code(self.local.dtype), self.local.fill_value)
            shape = self.local.chunk_shape
            shape = (math.prod(shape[: 1 - MAX_AXES]), *shape[1 - MAX_AXES :]) if shape[MAX_AXES:] else shape
        return (*struct.unpack(f"<{len(data) // 4}I", data), *shape)

    @classmethod
    def parse(cls, words: Sequence[int]) -> "Parameters":
        data = struct.pack(f"<{len(words)}I", *words)
        if not (len(words) == _ASKED_WORDS or 0 < len(words) - _ASKED_WORDS - _LOCAL_WORDS <= MAX_AXES):
            raise InputError(
                f"the tcompress filter takes {_ASKED_WORDS} parameters, not {len(words)}: "
                "`tcompress plugin options` prints them"
            )
        version, mode, effort, method, limit, floor, fill = _ASKED.unpack_from(data)
        check_version(version)
        try:
            name, choices = MODES[mode & ~_INHERITED], (get_args(Effort)[effort], get_args(Method)[method])
        except IndexError:
            raise InputError(f"the tcompress filter's first parameter, {words[0]}, is not valid") from None
        exact = name in ("lossless", "sealed")
        bounds = Bounds(lossless=True) if exact else Bounds(**{name: limit}, floor=floor or None)
        local = None
        if len(words) > _ASKED_WORDS:
            code, own_fill = _LOCAL.unpack_from(data, _ASKED.size)
            local = Local(parse_type(code), own_fill, tuple(words[_ASKED_WORDS + _LOCAL_WORDS :]))
        snapped = Snapped(bounds, *choices, None if math.isnan(fill) else fill)
        return cls(snapped, name == "sealed", local, bool(mode & _INHERITED))
