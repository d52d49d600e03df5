"""more-models.md, "Mesh predictor"."""

from math import pi, sqrt

import numpy as np

from .bases import cos
from .coder import Stream
from .notation import clamp, f32, f64, fma32

PLAIN, STRETCHED, DEGREES, RADIANS = range(4)
EMPTY = -1


def cosine(x):
    i = clamp(np.floor(x), -(2**52), 2**52).astype(int) % 65536
    return cos(i, 32768) + (x - np.floor(x)) * (cos(i + 1, 32768) - cos(i, 32768))


def positions(points, metric):
    good = np.abs(points) < 1e30
    least = points.min(axis=0, where=good, initial=np.inf)
    points = np.where(good, points, np.where(good.any(axis=0), least, 0))
    if metric >= DEGREES:
        a, b = points.T * (65536 / 360 if metric == DEGREES else 65536 / (2 * pi))
        points = np.stack([cosine(b) * cosine(a), cosine(b) * cosine(a - 16384), cosine(b - 16384)], axis=1)
    points = points - points.min(axis=0)
    points = points[:, points.max(axis=0) > 0]
    if not points.size:
        return np.zeros((len(points), 1), int)
    return (points / points.max(axis=0 if metric == STRETCHED else None) * (2**30 - 1)).astype(int)


def deal(nodes):
    vectors = -(-len(nodes) // 16)
    return np.pad(nodes, (0, 16 * vectors - len(nodes)), constant_values=EMPTY).reshape(16, vectors).T.ravel()


def lay_out(position, taps):
    """Return each slot's node and its neighbours' slots, and the first slot of the twins."""
    codes, m = np.zeros(len(position), np.uint64), position.shape[1]
    for bit in range(min(30, 63 // m)):
        for along in position.T:
            codes = codes << 1 | (along >> 29 - bit & 1).astype(np.uint64)
    order = np.argsort(codes, stable=True)
    is_first = np.append(True, np.diff(codes[order]) != 0)
    ranked, ranks = order[is_first], np.arange(is_first.sum())
    powers = [2**k for k in reversed(range(int(ranks[-1]).bit_length()))]
    parts = [np.full(16, EMPTY), deal(ranked[:1]), *(deal(ranked[p :: 2 * p]) for p in powers)]
    nodes = np.concatenate([*parts, deal(order[~is_first])])
    slots = np.argsort(nodes)[-len(position) :]

    near = np.zeros((len(nodes), taps), int)
    near[slots[order[~is_first]], 0] = slots[ranked[np.cumsum(is_first) - 1]][~is_first]
    for rank in ranks[1:]:
        p, slot = rank & -rank, slots[ranked[rank]]
        allowed = (ranks % p == 0) & (slots[ranked] // 16 < slot // 16)
        if m > 4:
            allowed &= abs(ranks // p // 16 - rank // p // 16) <= 16
        distances = sum((position[ranked[allowed]] - position[ranked[rank]]).T.astype(f32) ** 2)
        nearest = slots[ranked[allowed]][np.argsort(distances, stable=True)[:taps]]
        near[slot, : len(nearest)] = nearest
    return nodes, near, sum(map(len, parts))


def kriging(places, near, core, roughness, nugget):
    """Return each slot's weights and its scale. `places` are the slots' positions."""
    k, own = near.shape[1], np.arange(len(near))[:, None]
    points = places[np.hstack([np.where(near == 0, own, near), own])].T.astype(f64)
    d = sum((points[:, :, None] - points[:, None]) ** 2)
    f = np.maximum(1, d[:, k].max(axis=0))
    s = d * (1 / f)
    g = np.sqrt(s + core) - sqrt(core) + roughness * np.sqrt(s) + nugget
    m = g[:, :1] + g[None, :, 0] - g
    m[range(k + 1), range(k + 1)] = 2 * g[:, 0]
    for p in range(1, k):
        inverse = np.where(near[:, p] == 0, 0, 1 / np.maximum(m[p, p], 1e-9))
        for i in range(k, p, -1):
            share = m[i, p] * inverse
            m[i, p + 1 : i + 1] -= share * m[p + 1 : i + 1, p]
            m[i, p] = share
    for p in range(k - 1, 0, -1):
        for j in range(p + 1, k):
            m[k, p] -= m[j, p] * m[k, j]
    return m[k, :k].astype(f32), (np.maximum(m[k, k], 1e-9) * np.sqrt(f)).astype(f32)


class Mesh:
    def __init__(self, fields, top, coords):
        self.top = top
        metric, self.taps, self.step = fields.counts(3)
        self.lags = fields.counts(fields.count())
        position = positions(coords.reshape(-1, coords.shape[-1]), metric)
        self.nodes, self.near, self.twins = lay_out(position, self.taps)
        self.weights, self.scales = kriging(position[self.nodes], self.near, *fields.reals(3))
        self.gains = fields.reals(len(self.lags))
        self.stream = Stream(fields, 2, signed=True)
        self.sizes, self.values, self.surprises = (
            np.ones(len(self.nodes), f32),
            np.full(len(self.nodes), top // 2),
            [],
        )

    def decode_slice(self, absent):
        self.surprises.append(np.zeros(len(self.nodes), f32))
        active = (self.nodes != EMPTY) & ~absent[self.nodes]
        for slots in np.arange(16, len(self.nodes)).reshape(-1, 16):
            self.decode_vector(slots, active[slots], len(self.surprises) - 1)
        return self.values[np.argsort(self.nodes)[-len(absent) :]]

    def predict(self, slots, base, n):
        """Return the kriged change and the usual size, for a vector with no twins."""
        kriged = mass = np.zeros(16, f32)
        for p in range(1, self.taps):
            kriged = fma32(self.values[self.near[slots, p]] - base, self.weights[p, slots], kriged)
        shares = [1 / (p + 2) for p in range(min(self.taps, 8))]
        for p, share in enumerate(shares):
            mass = fma32(self.sizes[self.near[slots, p]], share, mass)
        usual = mass * f32(1 / sum(np.array(shares)))
        return kriged, fma32(self.sizes[slots] - usual, 0.625, usual) if n else usual

    def decode_vector(self, slots, active, n):
        base, kind = self.values[self.near[slots, 0]], int(slots[0] >= self.twins)
        if kind:
            kriged, scale = np.zeros(16, f32), f32(1)
            usual = np.ones(16, f32) if slots[0] == self.twins else self.sizes[slots - 16]
        else:
            (kriged, usual), scale = self.predict(slots, base, n), self.scales[slots]
        offset = kriged
        for lag, gain in zip(self.lags, self.gains) if n else ():
            offset = fma32(self.surprises[max(n - lag, 0)][slots], gain, offset)
        guess = np.rint(clamp(base + offset.astype(f64), 0, self.top)).astype(int)
        expected = np.maximum(np.minimum(usual * scale, f32(self.top / self.step / 4)), 2**-10)
        miss = np.zeros(16, int)
        miss[active] = self.stream.read(np.flatnonzero(active), np.full(active.sum(), kind), expected[active])
        self.values[slots] = clamp(guess + miss * self.step, 0, self.top)
        seen = np.where(active, np.abs(miss).astype(f32), expected)
        self.sizes[slots] = fma32(seen - expected, 0.875, expected) / scale
        self.surprises[n][slots] = (self.values[slots] - base).astype(f32) - kriged


def mesh(fields, absent, top, step, coords):
    decoder = Mesh(fields, top, coords)
    numbers = [decoder.decode_slice(each) for each in absent.reshape(-1, coords[..., 0].size)]
    decoder.stream.finish()
    return np.reshape(numbers, absent.shape)
