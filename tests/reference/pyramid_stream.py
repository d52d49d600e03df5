"""pyramid.md, "Jumps in a stream" and "Networks"."""

import numpy as np

from .notation import exp, f32, fma32, log
from .predictor import Network


def read_networks(fields):
    networks = {}
    for _ in range(fields.count()):
        number, is_wide, groups = fields.counts(3)
        networks[number] = Network(fields, 30 if is_wide else 16, 8 * groups)
    return networks


def beside(row, mode):
    """Return each cell's left and right neighbour."""
    padded = np.pad(row, 1, mode)
    return padded[:-2], padded[2:]


class Coded:
    """The jumps of one pass."""

    def __init__(self, stream, tuning, network, absent):
        self.stream, self.network, self.absent = stream, network, absent
        self.weights = [f32((8 + byte % 8) * 2.0 ** (byte // 8 - 27)) for byte in tuning[:4]]
        self.echo = f32((tuning[4] - 128) / 128)
        self.plane_rows = next((length for length in absent.shape[2::-1] if length > 1), 1)
        self.sizes, self.plain_jumps = [], []

    def around(self, rows, first, mode):
        """Return the rows above, behind and below the next one."""
        (plane, index), length = divmod(len(rows), self.plane_rows), self.plane_rows
        above = rows[-1] if index else rows[-length] if plane else first
        if not plane:
            return above, *beside(above, mode)
        return above, rows[-length], rows[1 - length if index + 1 < length else -length]

    def __call__(self, row):
        a, b, c, d = (row.row_of(row.i + k * row.e) for k in (-1, 0, 1, 2))
        slope, even, odd = (each.astype(f32) for each in (c - b, a - b - c + d, d - a - 3 * (c - b)))
        bend, cubic, step = np.maximum(abs(even), abs(odd)), fma32(even, f32(-1 / 16), slope * f32(0.5)), f32(row.step)
        sizes = self.around(self.sizes, fma32(bend, f32(0.25) / step, f32(0.125)), "edge")
        near = fma32(sum(beside(sizes[0], "edge")), f32(0.5), sizes[0] + sizes[1] + sizes[2]) * f32(0.25)
        by_near, by_bend, by_move, least = self.weights
        moved = abs(row.r - cubic)
        expected = fma32(near, by_near, fma32(moved, by_move / step, fma32(bend, by_bend / step, least)))
        present, r, shifts = ~self.absent[row.index], row.r, np.zeros(len(b), f32)
        if self.network:
            level = log(expected + f32(0.03))
            activity = fma32(bend, f32(0.5), fma32(expected + f32(0.25), step, moved))
            relative = [log(each + f32(0.03)) - level for each in (near, *sizes)]
            differences = [slope, even, odd, row.s - cubic, r - row.s, *row.details, *[0 * r] * 4][:9]
            differences = [each * (1 / activity) for each in (*differences, *self.sideways(row))]
            jumps = self.around(self.plain_jumps, np.zeros(len(b), f32), "constant")[:2]
            plane, index = divmod(len(self.sizes), self.plane_rows)
            inputs = [1, level / 2, log(activity / step) / 2, relative[0], b.astype(f32) * (4 / f32(row.top + 1))]
            inputs += [np.arange(len(b)) % 2, *differences[:5]]
            inputs += [*(each * (1 / (expected + f32(0.15))) for each in jumps), relative[1], *differences[5:]]
            inputs += [*relative[2:], index % 2, plane % 2]
            inputs = [np.broadcast_to(each, len(b)).astype(f32).clip(-8, 8) for each in inputs]
            shift, spread = self.network.run(inputs[: len(self.network.inner)])
            vectors, unit = np.arange(len(b)) // 16, expected + f32(0.02)
            runs = present & np.isin(vectors, vectors[present & (expected >= 2**-6)])
            shifts = np.where(runs, (shift * unit).clip(-(2**24), 2**24), shifts)
            r, expected = fma32(shifts, step, r), np.where(runs, unit * exp(spread.clip(-8, 8)), expected)
        jumps, lanes = np.zeros(len(b), np.int32), np.flatnonzero(present)
        jumps[lanes] = self.stream.read(lanes, 0 * lanes, expected[lanes])
        plain = jumps + np.rint(shifts).astype(np.int32)
        size = fma32(abs(plain.astype(f32)) - near, f32(7 / 16), near)
        self.sizes.append(np.maximum(np.where(present, size, near), f32(2**-12)))
        self.plain_jumps.append(plain.astype(f32))
        echoed = np.where(np.arange(len(b)) % 2, 0, np.add(*beside(plain, "constant")))
        return jumps, fma32(echoed.astype(f32), self.echo * step, r)

    @staticmethod
    def sideways(row):
        axes = [axis for axis in (3, 2, 1, 0) if axis != row.axis and row.known[axis] > 1]
        for axis in [*axes, None, None][:2]:
            for cell in row.i, row.i + row.e:
                for way in -1, 1:
                    is_there = axis == 3 or (axis is not None and 0 <= cell[axis] + way < row.known[axis])
                    other = cell + way * np.eye(4, dtype=int)[axis] if is_there else cell
                    yield (row.row_of(other) - row.row_of(cell)).astype(f32)
