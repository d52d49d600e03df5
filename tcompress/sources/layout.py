"""How to read a source that does not tell it itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from tcompress.base.arguments import lengths
from tcompress.base.boxes import Shape
from tcompress.errors import InputError


@dataclass(frozen=True)
class RawLayout:
    """What a raw file does not say of itself."""

    shape: Shape
    dtype: np.dtype
    fortran: bool = False  # the first axis runs fastest
    offset: int = 0  # the length of a header

    def __str__(self) -> str:
        return f"{' x '.join(map(str, self.shape))} of {self.dtype}"


@dataclass(frozen=True)
class Engine:
    """The xarray backend that is to read a source."""

    name: str


Layout = RawLayout | Engine
LAYOUT_KEYWORDS = ("shape", "dtype", "order", "offset", "engine")


def layout_of(
    shape: Sequence[int] | None = None, dtype: Any = None, order: str = "C", offset: int = 0, engine: str | None = None
) -> Layout | None:
    """Check the keywords that describe a source."""
    if shape is None and dtype is None and order == "C" and not offset:
        return None if engine is None else Engine(engine)
    if engine is not None:
        raise InputError("--shape, --dtype, --order and --offset describe raw binary, and do not go with --engine")
    if shape is None or dtype is None:
        raise InputError("raw binary needs both --shape and --dtype")
    if order not in ("C", "F"):
        raise InputError(f"order must be 'C' or 'F', not {order!r}")
    if not isinstance(offset, Integral) or offset < 0:
        raise InputError(f"offset must be a number of bytes, not {offset!r}")
    try:
        parsed = np.dtype(dtype)
    except (TypeError, SyntaxError, ValueError) as error:
        raise InputError(f"{dtype!r} is not a type; try float32, float64 or, for big-endian, '>f4'") from error
    if parsed.kind not in "biufc" or parsed.char in "gG":
        raise InputError(f"raw binary must hold numbers of up to 64 bits, not {parsed}")
    if any(length < 0 for length in lengths("shape", shape)):
        raise InputError(f"the shape {tuple(shape)} has a negative length")
    return RawLayout(lengths("shape", shape), parsed, order == "F", int(offset))


def raw_only(layout: Layout | None) -> RawLayout:
    if not isinstance(layout, RawLayout):
        raise InputError("raw binary needs both --shape and --dtype")
    return layout


def layout_note(layout: Layout | None) -> Any:
    """Return a layout as a compressed file records it, in JSON's types."""
    if not isinstance(layout, RawLayout):
        return layout and {"engine": layout.name}
    return [list(layout.shape), layout.dtype.str, layout.fortran, *[layout.offset] * bool(layout.offset)]


def noted_layout(note: Any) -> Layout | None:
    """Undo `layout_note`."""
    if not note:
        return None
    if isinstance(note, dict):
        return Engine(str(note.get("engine")))
    shape, dtype, order, *offset = note
    return layout_of(shape, dtype, "F" if order in (True, "F") else "C", *offset)
