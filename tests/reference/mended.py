"""mended.md."""

import math

import numpy as np

from .arrays import plain, put_stragglers
from .coder import integer_array, skipping_places
from .lattices import cast
from .notation import confine


def mended(chunk, fields, shape, dtype, coords):
    low, high = fields.reals(2)
    part_dtype, warp, v = np.dtype(["f4", "f8"][fields.count()]), fields.sized(), np.full(shape, np.nan)
    for _ in range(fields.count()):
        has = np.searchsorted(places(fields), np.arange(sum(shape)), "right") % 2 == 0
        cells = np.ix_(*np.split(has, np.cumsum(shape)[:-1]))
        own = chunk(fields.sized(), v[cells].shape, part_dtype, coords if has.all() else None)
        v[cells] = np.where(np.isnan(own), v[cells], own)
    v = unwarped(warp, v) if warp else v
    holes = fields.sized()
    for _ in range(fields.count()):
        v = shifted(fields, v)
    if sides := fields.sized():
        v = on_their_sides(sides, confine(v, low, high).ravel()).reshape(shape)
    values = cast(confine(np.where(np.isnan(v), low, v), low, high), dtype)
    if holes:
        values[np.isnan(v)] = chunk(holes, shape, dtype, coords)[np.isnan(v)]
    if moves := fields.sized():
        (quantum,), at = moves.reals(1), places(moves)
        h, f = (integer_array(moves.sized(), at.shape).astype(int) for _ in range(2))
        j = np.where(f % 2, -(f + 1) // 2, f // 2)
        m = np.where(h > 0, 2 * j + 1, np.where(j >= 0, j + 1, j))
        values.flat[at] = cast(confine(values.flat[at].astype(float) + m * (quantum / 2.0**h), low, high), dtype)
    if stragglers := fields.sized():
        put_stragglers(stragglers, values)
    return values


def places(fields):
    n = fields.count()
    return skipping_places(fields.sized(), n) if n else np.zeros(0, int)


def unwarped(fields, v):
    n = fields.count()
    (x, s), y, b = plain(fields, (2, n), np.dtype("f8")), np.zeros(n), np.zeros(n)
    for k in range(n - 1):
        y[k + 1] = y[k] + 2 * (x[k + 1] - x[k]) / (s[k] + s[k + 1])
        b[k] = (s[k + 1] - s[k]) / (2 * (y[k + 1] - y[k]))
    k = np.maximum(np.searchsorted(y, v, "right") - 1, 0)
    t = v - y[k]
    return x[k] + t * (s[k] + t * b[k])


def shifted(fields, v):
    sides, firsts, (manner, varying) = fields.counts(v.ndim), fields.counts(v.ndim), fields.counts(2)
    w = plain(fields.sized(), tuple(n if varying >> axis & 1 else 1 for axis, n in enumerate(v.shape)), np.dtype("f8"))
    blocks = tuple((index + side - first) // side for index, side, first in zip(np.indices(v.shape), sides, firsts))
    m = integer_array(fields.sized(), tuple(int(each.max()) + 1 for each in blocks))[blocks]
    return v + m * [w, w * v, w * np.abs(v)][manner]


def squash(d, k):
    e = 0.0 if math.isnan(d) else min(max(d, -2), 2)
    return e / (abs(e) + k)


def on_their_sides(fields, v):
    n = fields.count()
    below, above, (reach,) = np.array(fields.reals(n)), np.array(fields.reals(n)), fields.reals(1)
    distances, stream = fields.counts(fields.count()), iter(fields.rest())
    centres, surprises = below / 2 + above / 2, np.zeros(v.size, "f4")
    owners = (centres[:-1] / 2 + centres[1:] / 2 <= v[:, None]).sum(axis=1)
    low, high, x = 0, 2**32 - 1, int.from_bytes(next(stream, 0) for _ in range(4))
    w, g = np.zeros(3 + 4 * len(distances)), np.ones(3 + 4 * len(distances))
    for i in np.flatnonzero(np.abs(v - centres[owners]) <= reach):
        c = centres[owners[i]]
        z = (v[i] - c) / reach
        inputs = [1, 2 * z, squash(z, 0.125)]
        for distance in distances:
            p, q = max(i - distance, 0), min(i + distance, v.size - 1)
            inputs += [int(v[p] > c) - int(v[p] < c), float(surprises[p])]
            inputs += [squash((v[p] - v[i]) / reach, 0.5), squash((v[q] - v[i]) / reach, 0.5)]
        t = np.cumsum(w * inputs)[-1]
        o = 1 + min(abs(t), 16) / 16
        for _ in range(4):
            o *= o
        chance = o / (1 + o) if t > 0 else 1 / (1 + o)
        middle = low + ((high - low) * min(max(math.floor(chance * 65536), 1), 65535) >> 16)
        is_above = x <= middle
        low, high = (low, middle) if is_above else (middle + 1, high)
        while low >> 24 == high >> 24:
            low, high, x = low % 2**24 * 256, high % 2**24 * 256 + 255, x % 2**24 * 256 + next(stream, 0)
        if is_above != (v[i] > c):
            v[i] = c + (c - v[i])
        v[i] = max(v[i], above[owners[i]]) if is_above else min(v[i], below[owners[i]])
        miss = 1 - chance if is_above else -chance
        surprises[i] = 2 * miss
        if abs(miss) > 2**-10:
            d = miss * np.array(inputs)
            g = g + d * d
            w = w + 0.3 * d / np.sqrt(g)
    return v
