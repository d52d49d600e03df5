"""How far the errors of a chunk, and of each of its steps and levels, are from adding up to zero."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy import float32, float64, uint8

from tcompress.base.arrays import Array
from tcompress.compiled.jit import kernel
from tcompress.compiled.lanes import WIDTH, convert, full, load, total
from tcompress.spec.structure import Slicing


class Target(NamedTuple):
    """The mean error of each slice at fixed indices of `axes` may be `limit`, as a share of the bound."""

    axes: tuple[int, ...]
    limit: float
    aim: float  # where the mean errors have to be corrected, they are brought to this


# The promises are 1% and 3%. The limits leave room for sums that are added up in float32.
WHOLE = Target((), 0.0099, 0.005)
SLICE = Target((), 0.0298, 0.026)
_RUN = 16 * WIDTH  # cells


def targets(slicing: Slicing) -> list[Target]:
    return [*(SLICE._replace(axes=axes) for axes in slicing), WHOLE]


@kernel
def _add_rows(rows: Array, sums: Array) -> None:
    """Short runs are added up in float32, which is quick and loses little."""
    for number, row in enumerate(rows):
        own = full(0, float64)
        for start in range(0, row.size - _RUN + 1, _RUN):
            run = full(0, float32)
            for at in range(start, start + _RUN, WIDTH):
                run += convert(load(row, at), float32)
            own += convert(run, float64)
        rest = 0.0
        for value in row[row.size - row.size % WIDTH :]:
            rest += value
        for at in range(row.size - row.size % _RUN, row.size - WIDTH + 1, WIDTH):
            own += convert(convert(load(row, at), float32), float64)
        sums[number] = total(own) + rest


def slice_sums(values: Array, axes: tuple[int, ...]) -> Array:
    """Add up over all the other axes, and keep them with a length of 1."""
    if values.size == math.prod(values.shape[axis] for axis in axes):
        return values.astype(float, copy=False)
    last = max(axes, default=-1) + 1
    rows = values.reshape(math.prod(values.shape[:last]), -1)
    if rows.shape[1] < _RUN or rows.dtype == float64:
        sums = rows.sum(-1, float)
    else:
        _add_rows(
            np.ascontiguousarray(rows).view(uint8 if rows.dtype == bool else rows.dtype), sums := np.zeros(len(rows))
        )
    sums = sums.reshape(values.shape[:last] + (1,) * (values.ndim - last))
    return sums.sum(tuple(set(range(last)) - set(axes)), keepdims=True) if len(axes) < last else sums


def excess(sums: Array, sizes: Array, share: float) -> Array:
    """Return by how much each sum of errors passes a share of its slice's size, with its sign."""
    return np.copysign(np.maximum(np.abs(sums) - share * sizes, 0), sums)


class ErrorShares(NamedTuple):
    """A chunk's errors, and how much each cell counts in a mean."""

    shares: Array  # float32: each cell's error as a share of its bound; 0 where it is exact
    weights: Array | None  # None if every cell counts the same
    is_mirrored: Array | None = None  # true in any cells whose value falls as their number rises

    @property
    def weighted(self) -> Array:
        is_plain = self.weights is None or self.weights.dtype == bool  # a cell that does not count has no error
        return self.shares if is_plain else self.shares * self.weights

    def excesses(self, slicing: Slicing, aimed: bool = False) -> Iterator[tuple[Target, Array]]:
        """Yield each target that some slice misses, and each slice's excess."""
        axes = tuple(sorted({axis for each in slicing for axis in each}))
        sums = slice_sums(self.weighted, axes)
        if self.weights is None:
            sizes = np.full(sums.shape, self.shares.size / sums.size)
        else:
            sizes = slice_sums(self.weights, axes)
        for target in targets(slicing):
            own = slice_sums(sums, target.axes), slice_sums(sizes, target.axes)
            if np.count_nonzero(abs(own[0]) > target.limit * own[1]):
                yield target, excess(*own, target.aim if aimed else target.limit)

    def are_biased(self, slicing: Slicing) -> bool:
        return any(True for _ in self.excesses(slicing))

    def worst_cells(self, slicing: Slicing) -> Array:
        """Return the flat places of the fewest cells that, if they were exact, would meet the first missed target."""
        _, over = next(self.excesses(slicing, aimed=True))
        gains = self.weighted * np.sign(over).astype(np.float32)
        places = np.flatnonzero(gains > 0)
        return places[greedy(places, gains.shape, gains.reshape(-1)[places], over)[0]]


def greedy(places: Array, shape: tuple[int, ...], gains: Array, over: Array) -> tuple[Array, Array]:
    """Choose among some places of an array, the greatest gain first, until each slice has gained its excess.

    Return which are chosen, and what each one's slice still lacked before it.

    >>> greedy(np.arange(4), (2, 2), np.array([1.0, 3.0, 2.0, 2.0]), np.array([[2.5], [-3.0]]))
    (array([1, 2, 3]), array([2.5, 3. , 1. ]))
    """
    slices = np.broadcast_to(np.arange(over.size).reshape(over.shape), shape).flat[places]
    order = np.lexsort((-gains, slices))
    slices, before = slices[order], np.cumsum(gains[order], dtype=float) - gains[order]
    firsts = np.searchsorted(slices, np.arange(over.size))
    lacking = np.abs(over).reshape(-1)[slices] - (before - before[firsts[slices]])
    return order[lacking > 0], lacking[lacking > 0]
