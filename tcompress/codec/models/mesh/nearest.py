"""The nearest nodes among those coded earlier, with ties in a fixed order.

SciPy's tree cannot leave out the nodes that come later, and does not define its ties. This one has
sixteen children to a box, over runs of the Morton curve, so that one vector tests them all.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32, int64

from tcompress.base.arrays import Array
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    convert,
    count,
    full,
    greater,
    lane_numbers,
    lesser,
    load,
    padded,
    reinterpret,
    store,
)
from tcompress.compiled.permutes import append, shifted

# In more dimensions no tree prunes well, so only the leaves this near along the curve are searched.
MOST_AXES, REACH = 4, 16
_NONE = np.iinfo(int64).max
_NEVER = np.iinfo(int32).max


class _Tree(NamedTuple):
    """Row 0 holds the nodes, as boxes of no size; box b of a later row covers WIDTH * b onwards of the row before."""

    lows: Array  # [axis, box]
    highs: Array
    slots: Array  # the least in each box
    starts: Array  # of each row


def _tree(positions: Array, slots: Array) -> _Tree:
    rows: list[tuple[Array, Array, Array]] = []
    lows = highs = positions
    while not rows or len(slots) > 1:
        spare = padded(len(slots)) - len(slots)
        lows, highs = (np.pad(ends, [(0, 0), (0, spare)], mode="edge") for ends in (lows, highs))
        slots = np.pad(slots, (0, spare), constant_values=_NEVER)
        rows.append((lows, highs, slots))
        groups = np.arange(0, len(slots), WIDTH)
        lows, highs = np.minimum.reduceat(lows, groups, axis=1), np.maximum.reduceat(highs, groups, axis=1)
        slots = np.minimum.reduceat(slots, groups)
    lows, highs, slots = (np.ascontiguousarray(np.concatenate(parts, axis=-1)) for parts in zip(*rows))
    return _Tree(lows, highs, slots, np.cumsum([0, *(len(row[2]) for row in rows)]))


class _Nearest(NamedTuple):
    """Boxes or nodes, and their squared distances as the bits of a float32, which sort as the distances do."""

    distances: Array
    boxes: Array


@inline
def _closer(tree: _Tree, node: int, first: int, skipped: int, worst: int, out: _Nearest, size: int) -> int:
    """Append those of WIDTH boxes that are no further than `worst`, and return the new size.

    Rounding is monotonic, so no node's distance is less than that of its box.
    """
    squares = full(0, float32)
    for axis in range(len(tree.lows)):
        at = tree.lows[axis, node]
        gap = greater(greater(load(tree.lows[axis], first) - at, at - load(tree.highs[axis], first)), 0)
        squares += convert(gap, float32) * convert(gap, float32)
    boxes, distances = lane_numbers() + first, reinterpret(squares, int32)
    wanted = (distances <= worst) & (load(tree.slots, first) < tree.slots[node] & -WIDTH) & (boxes != skipped)
    append(out.distances, size, distances, wanted)
    append(out.boxes, size, boxes, wanted)
    return size + count(wanted)


@inline
def _visit(tree: _Tree, node: int, first: int, taps: int, best: Array, leaf: _Nearest) -> None:
    """Merge a leaf into `best`, which stays sorted. Its keys hold a distance above a node's number."""
    keys = load(best, 0)
    for entry in range(_closer(tree, node, first, -1, best[taps - 1] >> 32, leaf, 0)):
        keys = lesser(keys, greater(shifted(keys, -1), int64(leaf.distances[entry]) << 32 | leaf.boxes[entry]))
    store(best, 0, keys)


@kernel
def _search(tree: _Tree, size: int, neighbours: Array, best: Array, leaf: _Nearest, stack: _Nearest) -> None:
    taps, starts = neighbours.shape[1], tree.starts
    for node in range(1, size, 2):
        store(best, 0, _NONE)
        own = node // WIDTH
        _visit(tree, node, own * WIDTH, taps, best, leaf)
        if len(tree.lows) > MOST_AXES:
            for other in range(max(own - REACH, 0), min(own + REACH + 1, starts[1] // WIDTH)):
                if other != own:
                    _visit(tree, node, other * WIDTH, taps, best, leaf)
        for row in range(1, len(starts) - 1 if len(tree.lows) <= MOST_AXES else 1):
            depth = _closer(tree, node, starts[row] + (own & -WIDTH), starts[row] + own, best[taps - 1] >> 32, stack, 0)
            own //= WIDTH
            while depth:
                depth -= 1
                box, below, worst = stack.boxes[depth], row - 1, best[taps - 1] >> 32
                if stack.distances[depth] > worst:
                    continue
                while box < starts[below + 1]:
                    below -= 1
                first = starts[below] + (box - starts[below + 1]) * WIDTH
                if below:
                    depth = _closer(tree, node, first, -1, worst, stack, depth)
                else:
                    _visit(tree, node, first, taps, best, leaf)
        vector, lane = divmod(tree.slots[node], WIDTH)
        for tap in range(taps):
            neighbours[vector, tap, lane] = 0 if best[tap] == _NONE else tree.slots[best[tap] & _NEVER]


def search(positions: Array, slots: Array, neighbours: Array) -> None:
    """For each odd-numbered node, fill in the nearest nodes of earlier vectors; a tie goes to the lower number."""
    tree = _tree(positions, slots)
    leaf, stack = (_Nearest(*np.empty((2, WIDTH * rows), int32)) for rows in (1, len(tree.starts)))
    _search(tree, len(slots), neighbours, np.empty(WIDTH, int64), leaf, stack)
