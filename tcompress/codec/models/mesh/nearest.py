"""The nearest nodes among those coded earlier, with ties in a fixed order.

SciPy's tree cannot leave out the nodes that come later, and does not define its ties. This one has sixteen children
to a box, over runs of the Morton curve. Sixteen nodes that follow each other on the curve have nearly the same
candidates, so they walk the tree together, one in each lane.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, float64, int32, int64, uint64

from tcompress.base.arrays import Array
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    aligned,
    convert,
    count,
    deinterleave,
    full,
    gather,
    greater,
    highest,
    lane_numbers,
    lesser,
    load,
    lowest,
    magnitude,
    padded,
    reinterpret,
    store,
    where,
)

# In more dimensions no tree prunes well, so only the leaves this near along the curve are searched.
MOST_AXES, REACH = 4, 16
_FEWEST_AXES = 3  # others are added, with every position 0, so that the loops over these are unrolled
_NEVER = np.iinfo(int32).max
# A candidate's key is its squared distance, a float32, as a float64 whose spare low bits hold the candidate's number.
_NUMBER = (1 << 29) - 1
_FAR = 2.0**100  # the key of no candidate


class _Tree(NamedTuple):
    """Row 0 holds the nodes, as boxes of no size; box b of a later row covers WIDTH * b onwards of the row before."""

    lows: Array  # [axis, box]
    highs: Array
    slots: Array  # the least in each box
    starts: Array  # of each row


class _Walkers(NamedTuple):
    """The nodes whose neighbours are being sought."""

    positions: Array  # [axis, lane]
    keys: Array  # a vector for each tap: of the nearest so far, ascending
    pending: Array  # a stack of boxes to visit
    offered: Array  # the nodes of a leaf that are near enough to any lane
    offers: Array  # a vector of squared distances for each of those


@kernel
def _enclose(tree: _Tree) -> None:
    """Fill in each row of boxes from the row before."""
    for row in range(1, len(tree.starts) - 1):
        for child in range(tree.starts[row - 1], tree.starts[row], WIDTH):
            box = tree.starts[row] + (child - tree.starts[row - 1]) // WIDTH
            slots = load(tree.slots, child)
            tree.slots[box] = lowest(slots)
            for axis in range(len(tree.lows)):
                tree.lows[axis, box] = lowest(where(slots < _NEVER, load(tree.lows[axis], child), _NEVER))
                tree.highs[axis, box] = highest(where(slots < _NEVER, load(tree.highs[axis], child), 0))


def _tree(positions: Array, slots: Array) -> _Tree:
    sizes = [2 * padded(-(-len(slots) // 2))]
    while len(sizes) < 2 or sizes[-1] > WIDTH:
        sizes.append(padded(sizes[-1] // WIDTH))
    starts = np.cumsum([0, *sizes])
    ends = np.zeros((2, max(len(positions), _FEWEST_AXES), starts[-1]), int32)
    ends[:, : len(positions), : len(slots)] = positions
    tree = _Tree(ends[0], ends[1], np.full(starts[-1], _NEVER, int32), starts)
    tree.slots[: len(slots)] = slots
    _enclose(tree)
    return tree


@inline
def _worst(walkers: _Walkers) -> Vector:
    """Return a squared distance beyond which no candidate can be among the nearest."""
    return convert(load(walkers.keys, walkers.keys.size - WIDTH), float32)


@inline
def _to_box(tree: _Tree, box: int, walkers: _Walkers, axis: int) -> Vector:
    at = load(walkers.positions[axis], 0)
    gap = convert(greater(greater(tree.lows[axis, uint64(box)] - at, at - tree.highs[axis, uint64(box)]), 0), float32)
    return gap * gap


@inline
def _is_wanted(tree: _Tree, box: int, walkers: _Walkers, limits: Vector) -> bool:
    """Tell whether a box may hold a neighbour of any lane. Rounding is monotonic, so no node is nearer than its box."""
    squares = _to_box(tree, box, walkers, 0) + _to_box(tree, box, walkers, 1) + _to_box(tree, box, walkers, 2)
    for axis in range(_FEWEST_AXES, len(tree.lows)):
        squares += _to_box(tree, box, walkers, axis)
    return count((squares <= _worst(walkers)) & (limits > tree.slots[uint64(box)])) > 0


@inline
def _to_node(tree: _Tree, node: int, walkers: _Walkers, axis: int) -> Vector:
    gap = convert(load(walkers.positions[axis], 0) - tree.lows[axis, uint64(node)], float32)
    return gap * gap


@inline
def _visit(tree: _Tree, leaf: int, walkers: _Walkers, limits: Vector) -> None:
    """Offer a leaf's nodes to each lane that has their slots below its limit."""
    worst, offers, size = _worst(walkers), walkers.offers, 0
    for node in range(leaf * WIDTH, (leaf + 1) * WIDTH):
        squares = _to_node(tree, node, walkers, 0) + _to_node(tree, node, walkers, 1) + _to_node(tree, node, walkers, 2)
        for axis in range(_FEWEST_AXES, len(tree.lows)):
            squares += _to_node(tree, node, walkers, axis)
        squares = where(limits > tree.slots[uint64(node)], squares, 2 * _FAR)
        store(offers, size * WIDTH, squares)
        walkers.offered[uint64(size)] = node
        size += count(squares <= worst) > 0
    for offer in range(size):
        squares = reinterpret(convert(load(offers, offer * WIDTH), float64), int64)
        key, before = reinterpret(squares | walkers.offered[offer], float64), full(0, float64)
        for at in range(0, walkers.keys.size, WIDTH):
            held = load(walkers.keys, at)
            store(walkers.keys, at, greater(lesser(held, key), before))
            before = held


@inline
def _walk(tree: _Tree, own: int, walkers: _Walkers, limits: Vector) -> None:
    """Visit the wanted leaves other than `own` and the next, those in the same boxes first."""
    starts, pending = tree.starts, walkers.pending
    for row in range(1, len(starts) - 1):
        depth = 0
        for turn in range(WIDTH - 1, 1 if row == 1 else 0, -1):  # the nearest along the curve come on top
            pending[depth] = starts[row] + (own ^ turn)
            depth += 1
        own //= WIDTH
        while depth:
            depth -= 1
            box, below = pending[depth], row - 1
            if not _is_wanted(tree, box, walkers, limits):
                continue
            while box < starts[below + 1]:
                below -= 1
            if below:
                store(pending, depth, lane_numbers() + int32(starts[below] + (box - starts[below + 1]) * WIDTH))
                depth += WIDTH
            else:
                _visit(tree, box - starts[1], walkers, limits)


@kernel
def _search(tree: _Tree, walkers: _Walkers, found: Array) -> None:
    for at in range(0, found.shape[1], WIDTH):
        first, own = 2 * at, 2 * at // WIDTH
        for axis, along in enumerate(tree.lows):
            store(walkers.positions[axis], 0, deinterleave(load(along, first), load(along, first + WIDTH))[1])
        slots = deinterleave(load(tree.slots, first), load(tree.slots, first + WIDTH))[1]
        limits = where(slots < _NEVER, slots & -WIDTH, 0)
        for tap in range(len(found)):
            store(walkers.keys, tap * WIDTH, _FAR)
        reach, leaves = REACH if len(tree.lows) > MOST_AXES else 0, own + (lane_numbers() >> 3)
        for leaf in range(max(own - reach, 0), min(own + 2 + reach, tree.starts[1] // WIDTH)):
            _visit(tree, leaf, walkers, where(magnitude(leaves - leaf) <= REACH, limits, 0))
        if not reach:
            _walk(tree, own, walkers, limits)
        for tap in range(len(found)):
            key = load(walkers.keys, tap * WIDTH)
            nodes, exists = convert(reinterpret(key, int64) & _NUMBER, int32), key < _FAR
            store(found[tap], at, where(exists, gather(tree.slots, nodes, exists), 0))


def search(positions: Array, slots: Array, taps: int) -> Array:
    """Return [tap, i]: the slots of the nearest nodes to node 2i + 1 among those of earlier vectors, or else 0.

    A tie goes to the lower number. The result is padded with zeros to whole vectors.
    """
    tree, found = _tree(positions, slots), np.empty((taps, padded(len(slots) // 2)), int32)
    walkers = _Walkers(
        aligned(len(tree.lows) * WIDTH, int32).reshape(-1, WIDTH),
        aligned(taps * WIDTH, float64),
        np.empty(WIDTH * len(tree.starts), int32),
        np.empty(WIDTH, int64),
        aligned(WIDTH * WIDTH, float32),
    )
    _search(tree, walkers, found)
    return found
