"""Many files as one, joined along a dimension."""

import bisect
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array, Sliceable
from tcompress.base.boxes import Box, Shape
from tcompress.errors import InputError
from tcompress.sources.access.tiles import Workspace, blocks
from tcompress.sources.conventions import VALUE_ATTRS
from tcompress.sources.conventions.registry import Conventions
from tcompress.sources.conversions import (
    PACKING_ATTRS,
    Conversion,
    can_unpack,
    conversion_of,
    converted_attrs,
    time_shift,
    time_units,
)
from tcompress.sources.fields.roles import exact_reason
from tcompress.sources.model import Slot, Source, SourceVariable, listing, unnamed_dim
from tcompress.spec.attributes import packing_of
from tcompress.spec.packing import Packing

# The joined variable has one set of attributes, so those that give its values their meaning must agree.
MEANING_ATTRS = (*VALUE_ATTRS, *PACKING_ATTRS, "units", "calendar")
# Of a variable whose length changes from file to file: how many of its elements each file has.
LENGTHS_ATTR = "tcompress_lengths"


def natural_order(paths: Iterable[Path]) -> list[Path]:
    """Sort by the numbers in the names.

    >>> [path.name for path in natural_order(map(Path, ["s_10.nc", "s_2.nc", "S_3.nc"]))]
    ['s_2.nc', 'S_3.nc', 's_10.nc']
    >>> [path.name for path in natural_order(map(Path, ["t0.5.nc", "t0.25.nc", "t10.0.nc"]))]
    ['t0.25.nc', 't0.5.nc', 't10.0.nc']
    """
    paths = list(paths)
    # "0.25" is a fraction, unless the names show a second counter, as "1.9" beside "1.10" does.
    counters = any(re.search(r"\d\.\d+\.\d|\d\.[1-9]\d*0(?!\d)", path.name) for path in paths)
    pattern = r"(\d+)" if counters else r"(\d+(?:\.\d+)?)"

    def key(path: Path) -> list[str | float]:
        words = re.split(pattern, str(path).lower())
        return [(float(word) if "." in word else int(word)) if i % 2 else word for i, word in enumerate(words)]

    return sorted(paths, key=key)


@dataclass(frozen=True)
class Seam:
    """How a variable's parts in the separate files make up the whole."""

    axis: int
    edges: tuple[int, ...]  # where each file's part starts, and where the last ends
    stacked: bool  # the axis is new, and the parts do not have it
    conversions: tuple[Conversion, ...] = ()  # of each file's values, if they are not joined as they are

    def parts(self, box: Box) -> Iterator[tuple[int, Box, tuple[slice | int, ...]]]:
        """Yield each file that a box touches, its part of the box there, and that part's index in the box."""
        axis, low, high = self.axis, box.start[self.axis], box.stop[self.axis]
        lead = (slice(None),) * axis
        for file in range(bisect.bisect_right(self.edges, low) - 1, bisect.bisect_left(self.edges, high)):
            edge = self.edges[file]
            start, stop = max(low, edge), min(high, self.edges[file + 1])
            if self.stacked:
                yield file, Box.of(box.slices[:axis] + box.slices[axis + 1 :]), (*lead, start - low)
            elif stop > start:
                yield file, box.along(axis, start - edge, stop - edge), (*lead, slice(start - low, stop - low))

    @property
    def lengths(self) -> list[int]:
        return [stop - start for start, stop in itertools.pairwise(self.edges)]

    @property
    def rounding(self) -> float:
        """The most that packing a lossy value again adds to its error."""
        return max((each.rounding for each in self.conversions), default=0.0)

    def of_files(self, files: range) -> "Seam":
        """Return the seam of some files alone."""
        edges = tuple(edge - self.edges[files.start] for edge in self.edges[files.start : files.stop + 1])
        return replace(self, edges=edges, conversions=self.conversions[files.start : files.stop])

    def followed_by(self, more: "Seam") -> "Seam":
        edges = (*self.edges, *(self.edges[-1] + edge for edge in more.edges[1:]))
        return replace(self, edges=edges, conversions=self.conversions + more.conversions)

    def joined_shape(self, part: Shape) -> Shape:
        return (*part[: self.axis], self.edges[-1], *part[self.axis + (not self.stacked) :])

    def joined_grain(self, part: Shape | None) -> Shape | None:
        return (1, *part) if part and self.stacked else part


@dataclass(frozen=True)
class JoinedValues:
    parts: Sequence[Sliceable]
    releases: Sequence[Callable[[], None]]
    seam: Seam
    shape: Shape
    dtype: np.dtype

    @property
    def is_fortran(self) -> bool:
        return getattr(self.parts[0], "is_fortran", False)

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        box = Box.of(key)
        values = np.empty(box.shape, self.dtype)
        for file, own, index in self.seam.parts(box):
            part = self.parts[file][own.slices]
            values[(*index, ...)] = self.seam.conversions[file].apply(part) if self.seam.conversions else part
            self.releases[file]()
        return values


@dataclass(frozen=True)
class JoinedSlot:
    """Spreads the values over the files. A file without a slot keeps the variable in its skeleton."""

    parts: Sequence[Slot | None]
    seam: Seam
    shape: Shape
    dtype: np.dtype
    grain: Shape | None

    def write(self, box: Box, values: Array) -> None:
        for file, own, index in self.seam.parts(box):
            if (slot := self.parts[file]) is not None:
                own = own.clipped(slot.shape)
                part = np.asarray(values[index])[Box.whole(own.shape).slices]
                slot.write(own, self.seam.conversions[file].undo(part, own) if self.seam.conversions else part)


class Manner(NamedTuple):
    """How a variable's parts are joined."""

    axis: int
    stacked: bool = False
    unpacked: bool = False  # the files have their own packing
    times: tuple[str, str] | None = None  # the common units and calendar, if the files have their own


def join(sources: Sequence[Source], dim: str) -> tuple[Source, dict[str, Seam]]:
    """Join variables along `dim`. One without it is stored once if it never changes, and else gains it.

    Where no variable has the dimension, each file is one step, and every field gains it. A variable whose length
    along another axis changes, as a list of particles does, is joined along that axis.
    """
    first = sources[0]
    check_names(sources)
    known = {name for variable in first.variables.values() for name in variable.dims or ()}
    if dim not in known and (near := [name for name in known if name.lower() == dim.lower()]):
        raise InputError(f"{first.path} has no dimension {dim}, but it has {near[0]}")
    if first.unlimited and dim not in (*known, *first.unlimited):
        raise InputError(f"{first.path} has no dimension {dim}; its unlimited one is {first.unlimited[0]}")
    conventions = Conventions(first)
    fields = {name for name, each in first.variables.items() if not exact_reason(each, conventions.role(each))}
    manners = {name: manner_of(sources, name, dim, dim not in known and name in fields) for name in first.variables}
    whole, seams = join_as(sources, dim, manners)
    if dim in seams and (late := out_of_order(whole.variables[dim].values, seams[dim])) is not None:
        whole.notes.append(turning_note(dim, sources[late].path))
    if ragged := [name for name, seam in seams.items() if is_ragged(whole.variables[name].dims, seam, dim)]:
        whole.notes.append(f"the length of {listing(ragged, 5)} changes, so each file's part follows the last one's")
    return whole, seams


def join_as(
    sources: Sequence[Source], dim: str, manners: Mapping[str, Manner | None]
) -> tuple[Source, dict[str, Seam]]:
    """Join each variable in a given manner. One that has none is taken from the first file."""
    first = sources[0]
    check_names(sources)
    variables, seams = dict(first.variables), {}
    for name in first.variables:
        check_match(sources, name, manner := manners.get(name))
        if manner:
            variables[name], seams[name] = joined_variable(sources, name, dim, manner)
    notes = list(dict.fromkeys(note for source in sources for note in source.notes))
    first.release()
    return replace(first, variables=variables, notes=notes), seams


def manner_of(sources: Sequence[Source], name: str, dim: str, is_step: bool = False) -> Manner | None:
    """Decide how to join a variable, unless it is the same in every file."""
    parts = [source.variables[name] for source in sources]
    first, shapes = parts[0], [part.values.shape for part in parts]
    unpacked = all(map(can_unpack, parts)) and len({packing_of(part.attrs) for part in parts}) > 1
    common = time_units(first, sources[0].variables)
    reckonings = [time_units(part, source.variables) for part, source in zip(parts, sources)] if common else []
    times = common if len(set(reckonings)) > 1 else None
    varying = [axis for axis, lengths in enumerate(zip(*shapes)) if len(set(lengths)) > 1]
    if len(varying) == 1 and not is_grid_axis(sources[0], first, varying[0]):
        return Manner(varying[0], False, unpacked, times)
    if first.dims and dim in first.dims:
        return Manner(first.dims.index(dim), False, unpacked, times)
    stacked = Manner(0, True, unpacked, times)
    check_match(sources, name, stacked)
    changed = sources[-1] if is_step or unpacked or times else next(changes(sources, name), None)
    if changed and not all(map(is_one_step, sources, itertools.repeat(dim))):
        raise InputError(f"{changed.path}: {name} differs from that in {sources[0].path}, and has no dimension {dim}")
    return stacked if changed else None


def is_grid_axis(source: Source, variable: SourceVariable, axis: int) -> bool:
    """Tell whether an axis has a coordinate of real numbers. Files that differ in such a one are of unlike runs."""
    coordinate = variable.dims and source.variables.get(variable.dims[axis])
    return bool(coordinate and coordinate.values.dtype.kind == "f")


def is_one_step(source: Source, dim: str) -> bool:
    timed = next((each for each in source.variables.values() if dim in (each.dims or ())), None)
    return timed is None or timed.values.shape[(timed.dims or ()).index(dim)] == 1


def is_ragged(dims: tuple[str, ...] | None, seam: Seam, dim: str | None) -> bool:
    """Tell whether a joined variable with these dimensions is joined along another one than the series."""
    return not dims or dims[seam.axis] != dim


def out_of_order(coordinate: Sliceable, seam: Seam) -> int | None:
    """Find the first file in which the joined coordinate stops rising, or stops falling."""
    shape = coordinate.shape
    if len(shape) != 1 or shape[0] < 2 or coordinate.dtype.kind not in "iuf":
        return None
    signs = np.sign(np.diff(coordinate[Box.whole(shape).slices].astype(float)))
    turns = np.flatnonzero(signs != (signs[0] or 1))
    return bisect.bisect_right(seam.edges, turns[0] + 1) - 1 if turns.size else None


def turning_note(dim: str, path: Path | str) -> str:
    return f"{dim} does not run one way: it repeats or turns back in {path}"


def joined_variable(sources: Sequence[Source], name: str, dim: str, manner: Manner) -> tuple[SourceVariable, Seam]:
    parts = [source.variables[name] for source in sources]
    first, shape = parts[0], parts[0].values.shape
    lengths = [1 if manner.stacked else part.values.shape[manner.axis] for part in parts]
    converted = tuple(conversion(source, name, manner) for source in sources if manner.unpacked or manner.times)
    seam = Seam(manner.axis, (0, *itertools.accumulate(lengths)), manner.stacked, converted)
    dtype = max((part.values.dtype for part in parts), key=lambda dtype: dtype.itemsize)  # labels vary in length
    pinned = next((part.pinned for part in parts if part.pinned and part.size), "")
    if converted:
        first, dtype = replace(first, attrs=converted_attrs(first.attrs), default_fill=None), np.dtype(np.float64)
        pinned = pinned or "time" * bool(manner.times)
    releases = [source.release for source in sources]
    values = JoinedValues([part.values for part in parts], releases, seam, seam.joined_shape(shape), dtype)
    dims, attrs = first.dims, first.attrs
    if seam.stacked:
        dims = (dim, *(dims or (unnamed_dim(axis, n) for axis, n in enumerate(shape, start=1))))
    elif is_ragged(dims, seam, dim):  # its own steps, if it has any, are not those of the series
        dims = dims and tuple(unnamed_dim(axis, shape[axis]) if own == dim else own for axis, own in enumerate(dims))
        attrs = attrs | {LENGTHS_ATTR: np.array(lengths, np.int64)}
    grain = seam.joined_grain(first.grain)
    return replace(first, values=values, dims=dims, attrs=attrs, grain=grain, pinned=pinned), seam


def conversion(source: Source, name: str, manner: Manner) -> Conversion:
    variable = source.variables[name]
    to_common: Packing | None = packing_of(variable.attrs) if can_unpack(variable) else None
    if manner.times:
        own = time_units(variable, source.variables)
        to_common = own and time_shift(own, manner.times)
    if to_common is None:
        what = f"the units of {name} cannot be turned into {manner.times[0]!r}" if manner.times else ""
        raise InputError(f"{source.path} does not match the others: {what or f'{name} is not packed'}")
    found = conversion_of(variable, to_common)
    source.release()
    return found


def changes(sources: Sequence[Source], name: str) -> Iterator[Source]:
    """Yield the files in which a variable has other bits than in the first of all."""
    model, unchanged = sources[0].variables[name], dict(enumerate(sources[1:]))
    for box in blocks(model.values, model.grain, Workspace(1 << 24)) if unchanged else ():
        expected = model.values[box.slices].tobytes()
        for place, source in list(unchanged.items()):
            found = source.variables[name].values[box.slices].tobytes()
            source.release()
            if found != expected:
                yield unchanged.pop(place)


def check_names(sources: Sequence[Source]) -> None:
    for other in sources[1:]:
        if extra := sorted(other.variables.keys() ^ sources[0].variables.keys()):
            raise no_match(other, sources[0], f"only one of them has {listing(extra, 5)}")


def check_match(sources: Sequence[Source], name: str, manner: Manner | None) -> None:
    ours = traits(sources[0].variables[name], manner)
    for other in sources[1:]:
        for trait, value in traits(other.variables[name], manner).items():
            if ours[trait] != value:
                raise no_match(other, sources[0], f"the {trait} of {name} is {value}, not {ours[trait]}")


def no_match(other: Source, first: Source, difference: str) -> InputError:
    return InputError(f"{other.path} does not match {first.path}: {difference}")


def traits(variable: SourceVariable, manner: Manner | None) -> dict[str, str]:
    """Describe what must be the same in every file."""
    dtype, shape = variable.values.dtype, variable.values.shape
    free = manner.axis if manner and not manner.stacked else None
    names = variable.dims or ("",) * len(shape)
    sides = [
        (name or "any") if axis == free else f"{name}={shape[axis]}".lstrip("=") for axis, name in enumerate(names)
    ]
    attrs: Sequence[str] = MEANING_ATTRS
    kind = "text" if dtype.kind == "U" else str(dtype.newbyteorder("="))
    if manner and (manner.unpacked or manner.times):
        attrs, kind = ("calendar",) if manner.times else ("units", "calendar"), "numbers"
    return {
        "type": kind,
        "shape": f"({', '.join(sides)})",
        **{attr: repr(np.asarray(variable.attrs.get(attr, "absent")).tolist()) for attr in attrs},
    }
