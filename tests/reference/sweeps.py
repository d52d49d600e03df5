"""coder.md, "Sweeps" and "Contexts"."""

from itertools import product
from math import prod

import numpy as np

from .notation import clamp, f32, fma32, squeezed

ROWS, DIAGONALS, FOLDED = range(3)


class Sweep:
    """Cells are known by their flat places."""

    def __init__(self, fields, active):
        shape = squeezed(active.shape)
        self.shape = shape if len(shape) <= 4 else (prod(shape[:-3]), *shape[-3:])
        self.active = active.ravel()
        self.style, self.axis = divmod(fields.count(), 4)
        self.index = np.indices(self.shape).reshape(len(self.shape), -1)

        self.row_axes = [axis for axis in range(len(self.shape)) if axis != self.axis]
        self.lengths, within, self.lane = list(self.shape), self.index.copy(), self.index[self.axis]
        if self.style == FOLDED:
            self.row_axes.insert(0, self.axis)
            self.lengths[self.axis] = -(-self.shape[self.axis] // fields.count())
            self.lane, within[self.axis] = divmod(self.lane, self.lengths[self.axis])
        self.strides, stride = np.zeros(len(self.shape), int), 1
        for axis in reversed(self.row_axes):
            self.strides[axis] = stride
            stride *= self.lengths[axis] + 2
        self.step = self.strides @ within + (2 * self.lane if self.style == DIAGONALS else 0)
        self.offsets = self.list_offsets()

    def list_offsets(self):
        reaches = [2] * len(self.shape)
        if self.row_axes:
            reaches[self.row_axes[0]] = {1: 8, 2: 4}.get(len(self.shape), 2)
        reaches = [min(reach, length - 1) for reach, length in zip(reaches, self.shape)]
        offsets = []
        for offset in product(*(range(-reach, reach + 1) for reach in reaches)):
            r = self.strides @ offset
            delay = -r - (2 * offset[self.axis] if self.style == DIAGONALS else 0)
            if r <= 2 and delay > 0:
                offsets.append(offset)
        offsets.sort(key=lambda offset: (np.dot(offset, offset), max(offset) > 0, [-x for x in offset]))
        return np.array(offsets, int).reshape(-1, len(self.shape))

    def steps(self):
        """Yield the active cells of each step, by ascending lane. None of them is another's neighbour."""
        order = np.lexsort((self.lane, self.step))
        order = order[self.active[order]]
        if order.size:
            yield from np.split(order, np.flatnonzero(np.diff(self.step[order])) + 1)

    def neighbours(self, cells, which, sign=1):
        """Return the places of these neighbours, and whether they are there; each is (neighbour, cell).

        With a `sign` of -1, they are the cells on the opposite side.
        """
        index = self.index[:, None, cells] + sign * self.offsets[which].T[:, :, None]
        inside = ((index >= 0) & (index < np.array(self.shape)[:, None, None])).all(axis=0)
        places = np.ravel_multi_index(tuple(index), self.shape, mode="clip")
        there = inside & self.active[places]
        if self.style == FOLDED:
            there &= self.lane[places] == self.lane[cells]
        return places, there


class Context:
    def __init__(self, fields, sweep):
        self.own = fields.count()
        weights = np.array(fields.counts(fields.count()), int)
        self.kept = np.flatnonzero(weights)
        self.weights = weights[self.kept].astype(f32)
        self.sweep, self.traces = sweep, np.ones(sweep.active.size, f32)

    def usual(self, cells):
        mass = total = np.zeros(len(cells), f32)
        for places, there, weight in zip(*self.sweep.neighbours(cells, self.kept), self.weights):
            mass = np.where(there, fma32(self.traces[places], weight, mass), mass)
            total = np.where(there, total + weight, total)
        return np.where(total > 0, mass / np.maximum(total, 1), f32(4))

    def leave(self, cells, size, usual):
        self.traces[cells] = clamp(fma32(size - usual, self.own / 64, usual), 2**-10, 2**30)
