"""The tree of an expression, whose nodes give their values and pass allowances down, one box at a time."""

import functools
import math
import os
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection
from typing import IO, Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape, slabs
from tcompress.spec.derived.allowance import Allowance
from tcompress.spec.derived.operands import Operand

SLAB_CELLS = 1 << 20  # of an axis that is worked through from end to end
_MOST_IN_MEMORY = 1 << 25  # bytes that a node remembers
_SAMPLE_CELLS = 1 << 15
Dims = tuple[str | None, ...]
# The values that have been worked out for one box of the root.
Known = dict[tuple["Node", Box], Array]
# Gives the allowance of a box of some node's values.
Allowed = Callable[[Box, Known], Allowance]


class Node(ABC):
    """An array in float64, with NaN where it is missing."""

    is_never_negative = False
    ceiling = math.inf  # on the size of its finite values, if one is known without reading them

    def __init__(self, shape: Shape, dims: Dims, *operands: "Node") -> None:
        self.shape, self.dims, self.operands = shape, dims, operands
        # How often it uses each lossy variable.
        self.uses: Counter[str] = sum((operand.uses for operand in operands), Counter())

    def values(self, box: Box, known: Known) -> Array:
        if (self, box) not in known:
            known[self, box] = self._compute(box, known)
        return known[self, box]

    @abstractmethod
    def _compute(self, box: Box, known: Known) -> Array: ...

    def passed(self, index: int, allowed: Allowed, moving: Collection[str]) -> Allowed:
        """Return what an operand is allowed, if this node is `allowed` so much and these variables move."""
        raise NotImplementedError

    @functools.cached_property
    def largest(self) -> float:
        """A size that none of its finite values passes."""
        if self.ceiling < math.inf:
            return self.ceiling
        sizes = (np.abs(self.values(slab, {})) for slab in slabs(Box.whole(self.shape), SLAB_CELLS))
        return max((float(np.max(each, where=each < np.inf, initial=0.0)) for each in sizes), default=0.0)

    @functools.cached_property
    def typical(self) -> float:
        """About the size of its values, from a box in the middle."""
        side = max(2, int(_SAMPLE_CELLS ** (1 / max(sum(length > 1 for length in self.shape), 1))))
        middle = Box(tuple(max(length - side, 0) // 2 for length in self.shape), (side,) * len(self.shape))
        sizes = np.abs(self.values(middle.clipped(self.shape), {}))
        sizes = sizes[(sizes > 0) & (sizes < np.inf)]
        return float(np.median(sizes)) if sizes.size else self.largest or 1.0


class Constant(Node):
    def __init__(self, value: float) -> None:
        super().__init__((), ())
        self.value, self.is_never_negative = np.float64(value), value >= 0
        self.ceiling = abs(value) if math.isfinite(value) else 0.0

    def _compute(self, box: Box, known: Known) -> Any:
        return self.value


class Variable(Node):
    def __init__(self, operand: Operand) -> None:
        shape, packing = tuple(map(int, operand.source.shape)), operand.packing
        super().__init__(shape, operand.dims or (None,) * len(shape))
        self.operand = operand
        self.uses = Counter([operand.name] * operand.is_lossy)
        low, high = sorted(float(packing.physical(end)) if packing else end for end in operand.ends)
        # No decoded value leaves the range of the originals.
        self.is_never_negative, self.ceiling = low >= 0, max(-low, high)

    def _compute(self, box: Box, known: Known) -> Array:
        return self.operand.read(box)


class View(Node):
    """A box of an operand, with its axes in another order. Axes of length 1 may be added and left out."""

    def __init__(self, operand: Node, axes: tuple[int | None, ...], window: Box | None = None) -> None:
        """`axes` gives, for each of the view's axes, the operand's or None."""
        self._axes, self._window = axes, window or Box.whole(operand.shape)
        shape = tuple(1 if axis is None else self._window.shape[axis] for axis in axes)
        super().__init__(shape, tuple(None if axis is None else operand.dims[axis] for axis in axes), operand)
        self.is_never_negative, self.ceiling = operand.is_never_negative, operand.ceiling

    def _compute(self, box: Box, known: Known) -> Array:
        sides = dict(zip(self._axes, box.slices))
        inner = Box.of(tuple(sides.get(axis, slice(0, 1)) for axis in range(len(self._window.shape))))
        values = self.operands[0].values(inner.moved(self._window.start), known)
        kept = [axis for axis in self._axes if axis is not None]
        return np.moveaxis(values, kept, range(len(kept))).reshape(box.shape)

    def passed(self, index: int, allowed: Allowed, moving: Collection[str]) -> Allowed:
        def of_operand(box: Box, known: Known) -> Allowance:
            starts, stops = map(max, box.start, self._window.start), map(min, box.stop, self._window.stop)
            if min((seen := Box.between(starts, stops)).shape, default=1) < 1:
                return Allowance.within(np.inf)
            sides = seen.relative_to(self._window).slices
            own = allowed(Box.of(tuple(slice(0, 1) if axis is None else sides[axis] for axis in self._axes)), known)
            own = own.mapped(self._in_operand_order)
            return own if seen == box else own.mapped(functools.partial(_padded, seen.relative_to(box), box.shape))

        return of_operand

    def _in_operand_order(self, values: Any) -> Any:
        if not np.ndim(values):
            return values
        kept = sorted((axis, own) for own, axis in enumerate(self._axes) if axis is not None)
        lengths = {axis: values.shape[own] for axis, own in kept}
        ordered = np.moveaxis(values, [own for _, own in kept], range(len(kept)))
        return ordered.reshape([lengths.get(axis, 1) for axis in range(len(self._window.shape))])


def _padded(inner: Box, shape: Shape, side: Any) -> Array:
    whole = np.full(shape, np.inf)
    whole[inner.slices] = side
    return whole


class Remembered:
    """Results for boxes, which take whole axes to work out, and which many chunks may ask for. Many go to a file."""

    def __init__(self, compute: Callable[[Box], Array]) -> None:
        self._compute, self._offsets = compute, dict[Box, int]()

    @functools.cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def __call__(self, box: Box) -> Array:
        if box in self._offsets:
            self._file.seek(self._offsets[box])
            return np.lib.format.read_array(self._file)
        results, offset = self._compute(box), self._file.seek(0, os.SEEK_END)
        np.lib.format.write_array(self._file, np.asarray(results))
        self._offsets[box] = offset
        return results
