"""chunk.md, "Lattices". Each reader returns a function from the numbers to the values, not yet cast."""

import numpy as np

from .arrays import labels, plain
from .notation import clamp, confine, f64, fma64, unfold

LN2 = 0.6931471805599453


def lattice(fields, holes, dtype):
    return LATTICES[fields.count()](fields, holes, dtype)


def cast(values, dtype):
    return (np.rint(values) if dtype.kind != "f" and values.dtype == f64 else values).astype(dtype)


def even(fields, holes, dtype):
    base, unit, low, high = fields.reals(4)
    return lambda k: clamp((k + base) * unit, low, high)


def levels(fields, holes, dtype):
    axis = fields.count()
    along = [length if other == axis else 1 for other, length in enumerate(holes.shape)]
    low, high, limit = fields.items(3 * along[axis], f64).reshape(3, *along)
    inner = lattice(fields, holes, dtype)
    return lambda k: clamp(inner(k) * limit + low, -np.inf, high)


def exp2(g):
    g = clamp(g, -2000, 2000)
    w = np.rint(g).astype(int)
    r, s = (g - w) * LN2, 1.0
    for t in range(13, 0, -1):
        s = fma64(s, r * (1 / t), 1.0)
    return s * 2.0 ** (w >> 1) * 2.0 ** (w - (w >> 1))


def logarithmic(fields, holes, dtype):
    floor, ceiling, log_floor, log_ceiling, low, high = fields.reals(6)
    signs = labels(fields.sized(), holes.shape) if floor == 0 else None
    inner = lattice(fields, holes, dtype)

    def values(k):
        y = inner(k)
        g = np.abs(y) - 1 / LN2 + log_floor if floor > 0 else y
        size = exp2(g)
        if max(-low, high) > ceiling:
            size = np.where(g > log_ceiling, ((g - log_ceiling) * LN2 + 1) * ceiling, size)
        if floor > 0:
            return confine(np.copysign(np.where(g < log_floor, np.abs(y) * LN2 * floor, size), y), low, high)
        return confine(np.where(signs == 1, -size, size), low, high)

    return values


def read_keys(fields, shape):
    base, shift = unfold(fields.count()), fields.count()
    entries = plain(fields.sized(), shape, np.min_scalar_type(2**shift - 1)).astype(np.int64) if shift else 0
    return lambda k: (k + base) << shift | entries


def wide(fields, holes, dtype):
    unit, low, high = fields.reals(3)
    keys = read_keys(fields, holes.shape)
    return lambda k: clamp(keys(k) * unit, low, high)


def from_ordered_bits(ordered, dtype):
    if dtype.kind != "f":
        return ordered.astype(dtype)
    signed = ordered.astype(f"i{dtype.itemsize}")
    return np.where(signed < 0, signed ^ np.iinfo(signed.dtype).max, signed).view(dtype)


def bits(fields, holes, dtype):
    idle = fields.count()
    keys = read_keys(fields, holes.shape)
    filler = 2**idle - 1 if dtype.kind == "f" else 0
    return lambda k: from_ordered_bits(keys(k) << idle | np.where(keys(k) < 0, filler, 0), dtype)


def table(fields, holes, dtype):
    n = fields.count()
    entries = from_ordered_bits(np.cumsum(plain(fields.sized(), n, np.int64)), dtype)
    return lambda k: entries[k]


def mantissas(fields, holes, dtype):
    cut, zero = fields.count() - 1100, fields.count()
    words = "".join(f"{byte:08b}"[::-1] for byte in fields.take(8 * fields.count()))
    precision, unsigned = np.finfo(dtype).nmant + 1, np.dtype(f"u{dtype.itemsize}")

    def values(k):
        result, at = np.zeros(k.shape, dtype), 0
        for place in np.flatnonzero(~holes):
            s = int(k.flat[place]) - zero
            m = s if s >= 0 else -1 - s
            length = max(0, precision - m.bit_length()) if m else 8 * dtype.itemsize - 1
            low_bits = unsigned.type(int("0" + words[at : at + length][::-1], 2))
            at += length
            size = (dtype.type(np.ldexp(f64(m), cut)).view(unsigned) | low_bits).view(dtype)
            result.flat[place] = -size if s < 0 else size
        return result

    return values


LATTICES = [even, levels, logarithmic, wide, bits, table, mantissas]
