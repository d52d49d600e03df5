"""A call's arguments, checked and put in the file's order of axes.

Fortran lists axes the other way round, and counts from 1. So its array u(nx, ny) is stored with the shape (ny, nx),
and no value has to move.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from tcompress.base.boxes import Box, Shape
from tcompress.capi.memory import SolverArray
from tcompress.capi.messages import MAX_RANK, Link, Request, Values
from tcompress.capi.options import parse_options
from tcompress.errors import InputError

# In the order of tcz_type, which starts at 1.
TYPES = tuple(map(np.dtype, ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "c8", "c16"]))
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_NUMBERED_AXIS = re.compile(r"axis\s*=[\s(\[]*-?\d")
_FORMS: dict[str, tuple[Any, str]] = {"attrs": (dict, "{units='K'}"), "dims": (list | str, "['y', 'x']")}
Ghosts = tuple[tuple[int, int], ...]  # the cells before and after the values, along each axis


class Arguments:
    def __init__(self, link: Link, request: Request) -> None:
        self._link, self.request = link, request
        for text in (request.name, request.text):
            if _NOT_UTF8.search(text):  # other formats would refuse it later, when the file is decoded
                raise InputError(f"names and text must be in UTF-8, unlike {text.encode(errors='surrogateescape')!r}")

    def turned(self, axes: Any) -> Any:
        """Return a list by axis, from the caller's order in the file's or the other way round."""
        return axes[::-1] if self.request.is_fortran else axes

    @property
    def dtype(self) -> np.dtype:
        if not 1 <= self.request.type <= len(TYPES):
            raise InputError(f"{self.request.type} is not a tcz_type")
        return TYPES[self.request.type - 1]

    def axes(self, what: str) -> Shape | None:
        if (given := self.request.given(what)) is None:
            return None
        rank, at = given
        if not 0 <= rank <= MAX_RANK:
            raise InputError(f"the number of axes must be from 0 to {MAX_RANK}, not {rank}")
        if what == "strides":
            return at
        least = int(what == "start" and self.request.is_fortran)
        if min(at, default=least) < least:
            raise InputError(f"{what} must be whole numbers from {least} on, not {at}")
        return self.turned(tuple(each - least for each in at))

    def rank(self) -> int:
        return len(self.axes("shape") or self.axes("extents") or ())

    def shape(self, default: Shape | None = None) -> Shape:
        given = self.axes("shape")
        if (shape := default if given is None else given) is None:
            raise InputError("the shape is missing")
        return shape

    def region(self, whole: Shape, count: Shape | None) -> Box | None:
        """Return the part of a variable that this rank holds, or None if the call says nothing of parts."""
        box = self.box(whole, count)
        return box if self.axes("start") or self.axes("count") or box.shape != whole else None

    def box(self, whole: Shape, count: Shape | None) -> Box:
        """Return the box of `count` cells from the call's start, which must lie in the whole."""
        start = self.axes("start")
        start, count = (0,) * len(whole) if start is None else start, whole if count is None else count
        name, shown = self.request.name, self.turned(whole)
        if not len(start) == len(count) == len(whole):
            raise InputError(f"{name!r} has the shape {shown}, so start and count need {len(whole)} numbers each")
        box = Box(start, count)
        if box.size and any(stop > length for stop, length in zip(box.stop, whole)):
            first = self.turned(tuple(each + self.request.is_fortran for each in start))
            raise InputError(f"{self.turned(count)} cells from {first} do not lie in {name!r}, of the shape {shown}")
        return box

    def options(self, rank: int) -> dict[str, Any]:
        """Return the options of a variable with so many axes, its steps included."""
        options = parse_options(self.request.text)
        for name, (form, example) in _FORMS.items():
            if name in options and not isinstance(options[name], form):
                raise InputError(f"{name} must be written as in {name}={example}, not {options[name]!r}")
        return self._from_fortran(options, rank) if self.request.is_fortran else options

    def _from_fortran(self, options: dict[str, Any], rank: int) -> dict[str, Any]:
        if _NUMBERED_AXIS.search(str(options.get("derived"))):
            raise InputError("in Fortran, give the axes in derived by their names in dims, since numbers are NumPy's")
        dims, axis = options.get("dims"), options.get("range_per")
        if self.request.call == "stream" and isinstance(dims, list) and "time" in [str(x).lower() for x in dims[:-1]]:
            raise InputError(f"in Fortran, dims follow the array's axes and the steps come last, not {dims}")
        if type(axis) is int:
            if not 1 <= axis <= rank:
                raise InputError(f"range_per must be the name of a dimension or an axis from 1 to {rank}, not {axis}")
            options["range_per"] = rank - axis
        listed = [name for name in ("dims", "chunks") if isinstance(options.get(name), list)]
        return options | {name: options[name][::-1] for name in listed}

    def ghosts(self, options: dict[str, Any], rank: int) -> Ghosts:
        """Take `ghosts` out of the options: one width, or for each axis a width or the widths before and after."""
        given = options.pop("ghosts", 0)
        by_axis = given if isinstance(given, list) else [given] * rank
        pairs = tuple(tuple(each) if isinstance(each, list) else (each, each) for each in by_axis)
        if len(pairs) != rank or not all(len(pair) == 2 and all(map(_is_width, pair)) for pair in pairs):
            raise InputError(f"ghosts must be a width, or {rank} widths or [before, after] pairs, not {given}")
        return self.turned(pairs)

    def interior(self, ghosts: Ghosts) -> Shape | None:
        """Return the shape of a Fortran array without its ghost cells."""
        if (extents := self.axes("extents")) is None:
            return None
        shape = tuple(extent - sum(pair) for extent, pair in zip(extents, ghosts))
        if min(shape, default=0) < 0:
            raise InputError(f"an array of the shape {self.turned(extents)} has no room for its ghost cells")
        return shape

    def array(self, dtype: np.dtype, shape: Shape, ghosts: Ghosts = ()) -> SolverArray:
        """Return the values that the call points to."""
        ghosts = ghosts or ((0, 0),) * len(shape)
        padded = tuple(length + sum(pair) for length, pair in zip(shape, ghosts))
        whole = SolverArray.dense(self._link, dtype, padded)
        if all(shape):
            if self.request.values == Values.NONE:
                raise InputError("the pointer to the values is NULL")
            if (strides := self.axes("strides")) is not None:
                return replace(whole, shape=shape, strides=strides)
            if (extents := self.axes("extents")) is not None and _squeezed(extents) != _squeezed(padded):
                counted = ", ghost cells included" * (padded != shape)
                raise InputError(
                    f"the array must have the shape {self.turned(padded)}{counted}, not {self.turned(extents)}"
                )
        return whole.part(Box(tuple(before for before, _ in ghosts), shape))


def _is_width(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**31


def _squeezed(shape: Shape) -> list[int]:
    return [length for length in shape if length != 1]
