"""The order in which a mesh's nodes are coded, and the neighbours of each.

Nodes are sorted along a Morton curve. Every 2**k-th of them is then an even sample of the mesh, so
halving that stride goes from coarse to fine. Each such level is dealt to the sixteen lanes in
contiguous runs, and one vector of lanes is coded at a time. A slot is a lane of a vector.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy import int32

from tcompress.base.arrays import Array
from tcompress.codec.models.mesh import nearest
from tcompress.compiled.jit import kernel
from tcompress.compiled.lanes import WIDTH, padded
from tcompress.tensors.transforms import cos_pi

PLAIN, STRETCHED, DEGREES, RADIANS = range(4)
BITS = 30  # of a node's position along each axis
_FILL = 1e30  # a coordinate beyond this marks a node with no position
_TURN = 1 << 16  # entries of the cosine table


class MeshLayout(NamedTuple):
    """Vector 0 holds no node: its first slot stands for a neighbour that does not exist."""

    nodes: Array  # [slot]: its node, or -1
    positions: Array  # [axis, slot]
    neighbours: Array  # [vector, tap, lane]: slots, nearest first; for a twin, only the first counts
    # A twin is a node at the same position as an earlier one. Twins come last, from this vector on.
    first_twin: int


def known(points: Array) -> Array:
    """Return [axis, node] coordinates, in which each that is missing is the least of its axis."""
    columns = np.stack(list(points.reshape(-1, points.shape[-1]).T))
    for column in columns:
        if not -_FILL < column.min() <= column.max() < _FILL:
            missing = ~(np.abs(column) < _FILL)
            column[missing] = 0 if missing.all() else column[~missing].min()
    return columns


def likely_metrics(columns: Array) -> list[int]:
    """Return the ways of measuring distance that may suit these coordinates."""
    extents = np.ptp(columns, axis=1)
    spread = extents[extents > 0]
    if len(columns) == 2:
        for metric, turn in (DEGREES, 360), (RADIANS, 2 * np.pi):
            if 0.9 * turn < extents[0] < 1.01 * turn and turn / 8 < np.abs(columns[1]).max() < 0.2501 * turn:
                return [metric]
    return [PLAIN, STRETCHED] if len(spread) and spread.max() > 8 * spread.min() else [PLAIN]


def positions(columns: Array, metric: int) -> Array:
    """Return whole-number positions from 0 to 2**BITS - 1, without the axes on which all agree."""
    if metric in (DEGREES, RADIANS):
        longitude, latitude = columns * (_TURN / (360 if metric == DEGREES else 2 * np.pi))
        ring = _cosine(latitude)
        columns = np.stack(
            [ring * _cosine(longitude), ring * _cosine(longitude - _TURN / 4), _cosine(latitude - _TURN / 4)]
        )
    offsets = columns - columns.min(axis=1, keepdims=True)
    extents = offsets.max(axis=1, keepdims=True)
    if not extents.any():
        return np.zeros((1, columns.shape[1]), int32)
    spread = extents[:, 0] > 0
    fractions = offsets[spread] / (extents[spread] if metric == STRETCHED else extents.max())
    return (fractions * (2**BITS - 1)).astype(int32)


@functools.cache
def _cosines() -> tuple[Array, Array]:
    """Return a table of a full turn, and the rise from each entry to the next."""
    table = cos_pi(np.arange(_TURN + 1), _TURN // 2)
    return table, np.diff(table)


def _cosine(angles: Array) -> Array:
    """Interpolate in a table, so that no machine's own cosine enters; a full turn is _TURN."""
    (table, rises), whole = _cosines(), np.floor(angles)
    index = np.clip(whole, -(2.0**52), 2.0**52).astype(np.int64) & _TURN - 1
    return table.take(index) + (angles - whole) * rises.take(index)


@kernel
def _interleave(positions: Array, codes: Array) -> None:
    axes = len(positions)
    for start in range(0, codes.size, 2048):
        block = codes[start : start + 2048]
        for bit in range(BITS - 1, BITS - 1 - min(BITS, 63 // axes), -1):
            for axis in range(axes):
                along = positions[axis, start : start + 2048]
                for node in range(block.size):
                    block[node] = block[node] << 1 | along[node] >> bit & 1


def morton_codes(positions: Array) -> Array:
    """Interleave the highest bits of the axes, as many of each as fit in 63."""
    codes = np.zeros(positions.shape[1], np.int64)
    _interleave(positions, codes)
    return codes


def _in_order(codes: Array) -> tuple[Array, Array]:
    """Return the nodes by code and then by number, and whether each is the first with its code."""
    order = np.argsort(codes)  # a stable sort takes three times as long
    fresh = np.diff(codes[order], prepend=-1) != 0
    if not fresh.all():
        order = np.sort(np.cumsum(fresh) << 32 | order) & (1 << 32) - 1
    return order, fresh


def curve_order(columns: Array) -> Array:
    """Return the nodes in the order of a Morton curve through their bounding box."""
    return _in_order(morton_codes(positions(columns, STRETCHED)))[0]


def _dealt(count: int, first_slot: int) -> tuple[Array, int]:
    """Return the slots of `count` items, dealt in one run per lane, and the first slot after them."""
    vectors = padded(count) // WIDTH
    lanes, turns = np.divmod(np.arange(count, dtype=int32), max(vectors, 1))
    return first_slot + turns * WIDTH + lanes, first_slot + vectors * WIDTH


def of(columns: Array, metric: int, taps: int) -> MeshLayout:
    return _build(positions(columns, metric), taps)


def _build(positions: Array, taps: int) -> MeshLayout:
    order, fresh = _in_order(morton_codes(positions))
    distinct, twins = order[fresh], order[~fresh]
    strides = [1 << level for level in range((len(distinct) - 1).bit_length() - 1, -1, -1)]
    slots, end = np.full(len(distinct), WIDTH, int32), 2 * WIDTH
    for stride in strides:
        slots[stride :: 2 * stride], end = _dealt(len(slots[stride :: 2 * stride]), end)
    twin_slots, total = _dealt(len(twins), end)
    nodes = np.full(total, -1, int32)
    nodes[slots], nodes[twin_slots] = distinct, twins
    neighbours = np.zeros((total // WIDTH, taps, WIDTH), int32)
    along_curve = positions.take(distinct, axis=1)
    for stride in strides:
        found, first = nearest.search(along_curve[:, ::stride], slots[::stride], taps), slots[stride] // WIDTH
        neighbours[first : first + found.shape[1] // WIDTH] = found.reshape(taps, WIDTH, -1).transpose(2, 0, 1)
    neighbours[twin_slots // WIDTH, 0, twin_slots % WIDTH] = slots[np.cumsum(fresh)[~fresh] - 1]
    return MeshLayout(nodes, positions.take(nodes, axis=1), neighbours, end // WIDTH)
