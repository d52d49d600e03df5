"""Many files as one, joined along a dimension."""

import bisect
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tcompress.base.arrays import Array, Sliceable
from tcompress.base.boxes import Box, Shape
from tcompress.errors import InputError
from tcompress.sources.access.tiles import Workspace, blocks
from tcompress.sources.conventions import VALUE_ATTRS
from tcompress.sources.conventions.registry import Conventions
from tcompress.sources.fields.roles import exact_reason
from tcompress.sources.model import Slot, Source, SourceVariable, listing, unnamed_dim

# The joined variable has one set of attributes, so those that give its values their meaning must agree.
MEANING_ATTRS = (*VALUE_ATTRS, "scale_factor", "add_offset", "units", "calendar")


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
            values[(*index, ...)] = self.parts[file][own.slices]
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
                slot.write(own, np.asarray(values[index])[Box.whole(own.shape).slices])


def join(sources: Sequence[Source], dim: str) -> tuple[Source, dict[str, Seam]]:
    """Join variables along `dim`. One without it is stored once if it never changes, and else gains it.

    Where no variable has the dimension, each file is one step, and every field gains it.
    """
    first = sources[0]
    for source in sources[1:]:
        check_match(first, source, dim)
    known = {name for variable in first.variables.values() for name in variable.dims or ()}
    if dim not in known and (near := [name for name in known if name.lower() == dim.lower()]):
        raise InputError(f"{first.path} has no dimension {dim}, but it has {near[0]}")
    if first.unlimited and dim not in (*known, *first.unlimited):
        raise InputError(f"{first.path} has no dimension {dim}; its unlimited one is {first.unlimited[0]}")
    timed = next((each for each in first.variables.values() if dim in (each.dims or ())), None)
    steps = [length_along(source.variables[timed.name], dim) if timed else 1 for source in sources]
    conventions = Conventions(first)
    variables, seams = dict(first.variables), {}
    for name, variable in first.variables.items():
        is_step = timed is None and not exact_reason(variable, conventions.role(variable))
        if variable.dims and dim in variable.dims:
            lengths = [length_along(source.variables[name], dim) for source in sources]
            seams[name] = Seam(variable.dims.index(dim), (0, *itertools.accumulate(lengths)), False)
        elif is_step or (changed := first_change(sources, name)):
            if set(steps) != {1}:
                raise InputError(f"{changed}: {name} differs from that in {first.path}, and has no dimension {dim}")
            seams[name] = Seam(0, tuple(range(len(sources) + 1)), True)
        else:
            continue
        variables[name] = joined_variable(sources, name, dim, seams[name])
    notes = list(dict.fromkeys(note for source in sources for note in source.notes))
    if dim in seams and (late := out_of_order(variables[dim], seams[dim])) is not None:
        notes.append(f"{dim} does not run one way: it repeats or turns back in {sources[late].path}")
    first.release()
    return replace(first, variables=variables, notes=notes), seams


def out_of_order(coordinate: SourceVariable, seam: Seam) -> int | None:
    """Find the first file in which the joined coordinate stops rising, or stops falling."""
    shape = coordinate.values.shape
    if len(shape) != 1 or shape[0] < 2 or coordinate.values.dtype.kind not in "iuf":
        return None
    signs = np.sign(np.diff(coordinate.values[Box.whole(shape).slices].astype(float)))
    turns = np.flatnonzero(signs != (signs[0] or 1))
    return bisect.bisect_right(seam.edges, turns[0] + 1) - 1 if turns.size else None


def length_along(variable: SourceVariable, dim: str) -> int:
    return variable.values.shape[(variable.dims or ()).index(dim)]


def joined_variable(sources: Sequence[Source], name: str, dim: str, seam: Seam) -> SourceVariable:
    parts = [source.variables[name] for source in sources]
    first = parts[0]
    dtype = max((part.values.dtype for part in parts), key=lambda dtype: dtype.itemsize)  # labels vary in length
    releases = [source.release for source in sources]
    values = JoinedValues([part.values for part in parts], releases, seam, seam.joined_shape(first.values.shape), dtype)
    dims = first.dims
    if seam.stacked:
        dims = (dim, *(dims or (unnamed_dim(axis, n) for axis, n in enumerate(first.values.shape, start=1))))
    pinned = next((part.pinned for part in parts if part.pinned), "")
    return replace(first, values=values, dims=dims, grain=seam.joined_grain(first.grain), pinned=pinned)


def first_change(sources: Sequence[Source], name: str) -> Path | None:
    """Find the first file in which a variable has other bits than in the first of all."""
    model = sources[0].variables[name].values
    for box in blocks(model, sources[0].variables[name].grain, Workspace(1 << 24)):
        expected = model[box.slices].tobytes()
        for source in sources[1:]:
            found = source.variables[name].values[box.slices].tobytes()
            source.release()
            if found != expected:
                return source.path
    return None


def check_match(first: Source, other: Source, dim: str) -> None:
    def refuse(difference: str) -> InputError:
        return InputError(f"{other.path} does not match {first.path}: {difference}")

    if extra := sorted(other.variables.keys() ^ first.variables.keys()):
        raise refuse(f"only one of them has {listing(extra, 5)}")
    for name, model in first.variables.items():
        ours, theirs = traits(model, dim), traits(other.variables[name], dim)
        for trait, value in ours.items():
            if theirs[trait] != value:
                raise refuse(f"the {trait} of {name} is {theirs[trait]}, not {value}")


def traits(variable: SourceVariable, dim: str) -> dict[str, str]:
    """Describe what must be the same in every file."""
    dtype, shape = variable.values.dtype, variable.values.shape
    sides = [name if name == dim else f"{name}={n}" for name, n in zip(variable.dims or (), shape)]
    return {
        "type": "text" if dtype.kind == "U" else str(dtype.newbyteorder("=")),
        "shape": f"({', '.join(sides or map(str, shape))})",
        **{attr: repr(np.asarray(variable.attrs.get(attr, "absent")).tolist()) for attr in MEANING_ATTRS},
    }
