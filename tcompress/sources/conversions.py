"""Bringing files that have their own packing or time origin to common units, and back."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box
from tcompress.sources.access.tiles import Workspace, blocks
from tcompress.sources.conventions import VALUE_ATTRS, missing_of, text
from tcompress.sources.model import SourceVariable
from tcompress.spec.attributes import packing_of
from tcompress.spec.missing import Missing
from tcompress.spec.packing import Packing

PACKING_ATTRS = ("scale_factor", "add_offset")
_QUIET_NAN, _CODE_BITS = np.uint64(0x7FF8 << 48), np.uint64(0xFFFFFFFF)
_SPACE = Workspace(1 << 24)


@dataclass(frozen=True)
class Conversion:
    """The joined value of a file's stored x is scale · x + offset, in float64.

    A missing x becomes a NaN that has x in its lowest 32 bits, so that every marker comes back.
    """

    dtype: str
    scale: float = 1.0
    offset: float = 0.0
    markers: tuple[float, ...] = ()
    low: float = -math.inf  # of the file's values that are not missing, if they are integers
    high: float = math.inf
    rounding: float = 0.0  # the most that `undo` adds to the error of a lossy value
    verbatim: Array | None = None  # the file's own values, where the arithmetic cannot be undone

    def apply(self, stored: Array) -> Array:
        stored = np.asarray(stored)
        with np.errstate(all="ignore"):
            joined = stored.astype(np.float64) * self.scale + self.offset
            codes = np.where(np.isfinite(stored), stored, 0).astype(np.int64).view(np.uint64) & _CODE_BITS
        holes = Missing(self.markers, self.low, self.high).mask(stored)
        return np.where(holes, (codes | _QUIET_NAN).view(np.float64), joined)

    def undo(self, joined: Array, box: Box) -> Array:
        """Return a box of the file: the stored values that are nearest to the joined ones, and not missing."""
        if self.verbatim is not None:
            return np.asarray(self.verbatim[box.key])
        joined, dtype = np.asarray(joined, np.float64), np.dtype(self.dtype)
        with np.errstate(all="ignore"):
            exact = (joined - self.offset) / self.scale
            if dtype.kind == "f":
                return exact.astype(dtype)
            exact = np.clip(exact, self.low, self.high)
            nearest = np.rint(exact)
            for marker in self.markers:
                below, above = (self._unmarked(marker, step) for step in (-1, 1))
                nearest = np.where(nearest == marker, np.where(exact - below < above - exact, below, above), nearest)
            codes = joined.view(np.uint64).astype(np.uint32).view(np.int32)
            return np.where(np.isnan(joined), codes.astype(dtype), nearest.astype(dtype))

    def admitting(self, other: "Conversion") -> "Conversion":
        """Take for present also the values that `other` does. Those of a decoded file may reach a little further."""
        low, high = min(self.low, other.low), max(self.high, other.high)
        return replace(self, markers=(*self.markers, *other.markers), low=low, high=high)

    def _unmarked(self, value: float, step: int) -> float:
        return self._unmarked(value + step, step) if value in self.markers else value

    def as_note(self) -> list[Any]:
        return [self.dtype, self.scale, self.offset, [*self.markers], self.low, self.high, self.rounding, self.verbatim]

    @classmethod
    def of_note(cls, note: Sequence[Any]) -> "Conversion":
        dtype, scale, offset, markers, low, high, rounding, verbatim = note
        are_numbers = all(isinstance(each, Real) for each in (scale, offset, *markers, low, high, rounding))
        if not (are_numbers and np.dtype(dtype).kind in "fiu" and isinstance(verbatim, np.ndarray | None)):
            raise ValueError("a conversion has a value of the wrong type")
        return cls(dtype, scale, offset, tuple(markers), low, high, rounding, verbatim)


def can_unpack(variable: SourceVariable) -> bool:
    dtype = variable.values.dtype
    return dtype.kind in "iu" and dtype.itemsize <= 4 and packing_of(variable.attrs) is not None


def time_units(variable: SourceVariable, variables: Mapping[str, SourceVariable]) -> tuple[str, str] | None:
    """Return the units and the calendar of a variable of times. Cell bounds have those of their coordinate."""
    if variable.values.dtype.kind not in "iuf" or packing_of(variable.attrs):
        return None
    attrs = variable.attrs
    if "units" not in attrs:
        group, _, name = variable.name.rpartition("/")
        owners = (each for each in variables.values() if each.name.rpartition("/")[0] == group)
        attrs = next((e.attrs for e in owners if name in (text(e.attrs, "bounds"), text(e.attrs, "climatology"))), {})
    units = text(attrs, "units")
    return (units, text(attrs, "calendar").lower() or "standard") if " since " in units else None


def time_shift(own: tuple[str, str], common: tuple[str, str]) -> Packing | None:
    """Return the scale and the offset from one reckoning of time to another, if both are understood.

    >>> time_shift(("hours since 2001-01-01", "noleap"), ("minutes since 2000-12-31", "noleap"))
    Packing(scale=60.0, offset=1440.0)
    """
    import cftime

    if own == common:
        return Packing()
    try:
        (zero, one), (origin, next_one) = (cftime.num2date([0, 1], *each) for each in (own, common))
        return Packing((one - zero) / (next_one - origin), (zero - origin) / (next_one - origin))
    except (ValueError, OverflowError, TypeError):
        return None


def conversion_of(variable: SourceVariable, to_common: Packing) -> Conversion:
    """Read a file's variable, and return a conversion that gives every one of its values back."""
    values, missing = variable.values, missing_of(variable)
    dtype, scale, offset = values.dtype.newbyteorder("="), float(to_common.scale), float(to_common.offset)
    found = Conversion(dtype.name, scale, offset, missing.values, missing.valid_min, missing.valid_max)
    low, high, returns = math.inf, -math.inf, True
    for box in blocks(values, variable.grain, _SPACE):
        stored = np.asarray(values[box.slices], dtype)
        if (present := stored[~missing.mask(stored)]).size:
            low, high = min(low, present.min().item()), max(high, present.max().item())
        returns = returns and found.undo(found.apply(stored), box).tobytes() == stored.tobytes()
    if not returns:
        return replace(found, verbatim=np.asarray(values[Box.whole(values.shape).slices], dtype))
    if dtype.kind == "f" or low > high:
        return found
    # A marker among the values pushes a neighbour further. Programs that unpack round as well.
    markers = tuple(marker for marker in missing.values if low < marker < high)
    unpacking = 2 * to_common.epsilon * (abs(offset) + abs(scale) * max(-low, high))
    return replace(found, markers=markers, low=low, high=high, rounding=abs(scale) * (1 + len(markers)) / 2 + unpacking)


def converted_attrs(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out what describes one file's stored values."""
    return {name: value for name, value in attrs.items() if name not in (*PACKING_ATTRS, *VALUE_ATTRS, "actual_range")}
