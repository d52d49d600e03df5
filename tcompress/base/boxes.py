"""Boxes: the regions of a variable that chunks hold."""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tcompress.base.limits import MAX_RANK

Shape = tuple[int, ...]
_PRIME = 2**61 - 1
_BASES = [pow(37, 1_000_003 ** (axis + 1) % (_PRIME - 1), _PRIME) for axis in range(MAX_RANK)]


class Box(NamedTuple):
    start: Shape
    shape: Shape

    @classmethod
    def whole(cls, shape: Shape) -> "Box":
        return cls((0,) * len(shape), shape)

    @classmethod
    def between(cls, start: Iterable[int], stop: Iterable[int]) -> "Box":
        start = tuple(start)
        return cls(start, tuple(map(operator.sub, stop, start)))

    @classmethod
    def of(cls, slices: tuple[slice, ...]) -> "Box":
        """Undo `slices`. Each must have its start and its stop, and no step."""
        return cls(tuple(side.start for side in slices), tuple(side.stop - side.start for side in slices))

    @property
    def stop(self) -> Shape:
        return tuple(map(operator.add, self.start, self.shape))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.start, self.stop))

    @property
    def key(self) -> Any:
        """The index that gives a view of this box, also of an array with no axes."""
        return (*self.slices, ...)

    def moved(self, offset: Shape) -> "Box":
        return Box(tuple(map(operator.add, self.start, offset)), self.shape)

    def relative_to(self, outer: "Box") -> "Box":
        """Count this box's place from the start of another."""
        return Box(tuple(map(operator.sub, self.start, outer.start)), self.shape)

    def clipped(self, shape: Shape) -> "Box":
        """Return the part that lies in an array of this shape."""
        return Box.between(map(min, self.start, shape), map(min, self.stop, shape))

    def along(self, axis: int, start: int, stop: int) -> "Box":
        """Return this box with other ends on one axis.

        >>> str(Box((1, 2), (3, 4)).along(-1, 0, 9))
        '[1:4, 0:9]'
        """
        starts, stops = list(self.start), list(self.stop)
        starts[axis], stops[axis] = start, stop
        return Box.between(starts, stops)

    def split(self, part_shape: Shape) -> Iterator["Box"]:
        """Cut this box as `grid` cuts an array."""
        return (part.moved(self.start) for part in grid(self.shape, part_shape))

    def contains(self, other: "Box") -> bool:
        return all(a <= b and c <= d for a, b, c, d in zip(self.start, other.start, other.stop, self.stop))

    def __str__(self) -> str:
        return "[" + ", ".join(f"{low}:{high}" for low, high in zip(self.start, self.stop)) + "]"


def grid(shape: Shape, chunk_shape: Shape) -> Iterator[Box]:
    """Cut an array into boxes of `chunk_shape`, in C order; those at the far edges may be smaller.

    >>> [str(box) for box in grid((5, 2), (3, 2))]
    ['[0:3, 0:2]', '[3:5, 0:2]']
    """
    if 0 in shape:
        return
    for start in itertools.product(*(range(0, length, step) for length, step in zip(shape, chunk_shape))):
        yield Box(start, tuple(min(step, n - low) for low, step, n in zip(start, chunk_shape, shape)))


def grid_size(shape: Shape, chunk_shape: Shape) -> int:
    return math.prod(-(-length // step) for length, step in zip(shape, chunk_shape))


def slabs(box: Box, cells: int) -> Iterator[Box]:
    """Cut a box along its leading axes into parts of at most so many cells."""
    if 0 < box.size <= cells:
        return iter([box])
    step = [max(1, min(n, cells // max(1, math.prod(box.shape[axis + 1 :])))) for axis, n in enumerate(box.shape)]
    return box.split(tuple(step))


def hull(boxes: Iterable[Box]) -> Box:
    starts, stops = zip(*((box.start, box.stop) for box in boxes))
    return Box.between(map(min, zip(*starts)), map(max, zip(*stops)))


def tiles(boxes: Iterable[Box], whole: Box) -> bool:
    """Tell whether the boxes cover each cell of `whole` once, and nothing else.

    Give cell i the weight ∏ (x_a − 1)·x_a^i_a over the axes a. A box then weighs ∏ (x_a^stop − x_a^start),
    and two sets of cells weigh the same modulo a large prime only if they are equal, or by a fluke.
    """

    def weight(box: Box) -> int:
        ends = zip(box.start, box.stop, _BASES)
        return math.prod(pow(x, high, _PRIME) - pow(x, low, _PRIME) for low, high, x in ends)

    boxes = list(boxes)
    return boxes == [whole] or (sum(map(weight, boxes)) - weight(whole)) % _PRIME == 0


def gaps(boxes: Iterable[Box], whole: Box) -> list[Box]:
    """Return disjoint boxes that cover what `boxes` leave of `whole`.

    >>> [str(gap) for gap in gaps([Box((0, 0), (2, 4)), Box((2, 0), (1, 1))], Box.whole((3, 4)))]
    ['[2:3, 1:4]']
    """
    found, pending = [], [(whole, list(boxes))] if whole.size else []
    while pending:
        region, near = pending.pop()
        near = [box for box in near if overlap(box, region)]
        if not near:
            found.append(region)
        elif not any(box.contains(region) for box in near):
            pending += [(half, near) for half in reversed(_halves(region, near))]
    return found


def overlap(one: Box, other: Box) -> bool:
    return all(max(a, b) < min(c, d) for a, b, c, d in zip(one.start, other.start, one.stop, other.stop))


def _halves(region: Box, boxes: list[Box]) -> tuple[Box, Box]:
    """Cut a region at the middle one of the boxes' faces inside it, on the first axis that has any."""
    for axis, (low, high) in enumerate(zip(region.start, region.stop)):
        ends = {end for box in boxes for end in (box.start[axis], box.stop[axis]) if low < end < high}
        if ends:
            break
    cut = sorted(ends)[len(ends) // 2]
    return (
        Box.between(region.start, (*region.stop[:axis], cut, *region.stop[axis + 1 :])),
        Box.between((*region.start[:axis], cut, *region.start[axis + 1 :]), region.stop),
    )
