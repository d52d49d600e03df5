"""models.md, "Tucker" and "Corrections"."""

import numpy as np

from .bases import basis, product
from .coder import bit_string, integer_array, short_list, skipping_places
from .notation import clamp, f32, f64


def tucker(fields, absent, top, step, coords):
    middle, precision = fields.count(), (f32, f64)[fields.count()]
    axes = [fields.counts(3) for _ in absent.shape]
    factors = list(read_factors(fields, axes, absent.shape))
    core = read_core(fields, [rank for _, _, rank in axes], precision)
    return corrected(fields, synthesis(core, factors, middle), absent, top, step)


def synthesis(tensor, factors, middle):
    precision = tensor.dtype.type
    for axis, factor in enumerate(factors):
        tensor = product(factor.astype(precision), tensor, axis)
    return tensor + precision(middle)


def read_core(fields, ranks, precision):
    unit, (first, second) = precision(*fields.reals(1)), fields.counts(2)
    k = integer_array(fields.sized(), ranks)
    pull = np.select([abs(k) == 1, abs(k) == 2], [first / 64, second / 128], 1)
    return k.astype(precision) * pull.astype(precision) * unit


def read_factors(fields, axes, shape):
    return factors_of(axes, directions_by_axis(fields, axes), shape)


def directions_by_axis(fields, axes):
    directions = read_directions(fields, [span - j for _, span, rank in axes if span for j in range(rank)])
    return [[next(directions) for _ in range(rank if span else 0)] for _, span, rank in axes]


def factors_of(axes, directions, shape):
    for (number, span, rank), own, length in zip(axes, directions, shape):
        if span:
            yield product(basis(number, length)[:, :span], rotation(own, span))
        else:
            yield basis(number, length)[:, :rank]


def read_directions(fields, lengths):
    heads = short_list(fields.sized(), len(lengths)) + 1
    skipped = np.arange(max(lengths)) >= np.array(lengths)[:, None] - 1
    tails = integer_array(fields.sized(), skipped.shape, skipped=skipped)
    for head, tail, length in zip(heads, tails, lengths):
        yield np.array([head, *tail[: length - 1]], f64)


def rotation(directions, span):
    q = np.eye(span, len(directions))
    for j, t in reversed(list(enumerate(directions))):
        v = t / np.sqrt(sum(t * t))
        v[0] += 1
        q[j:, j:] -= (v / v[0])[:, None] * sum(v[:, None] * q[j:, j:])
    return q


def corrected(fields, approximation, absent, top, step):
    style, highest = fields.count(), approximation.dtype.type(top)
    y = clamp(approximation, 0, highest)
    if style == 2:
        y[absent] = 0
        y = clamp(np.concatenate([flipped(fields.sized(), band) for band in bands(y)]), 0, highest)
    guess = np.minimum(np.rint(y).astype(np.int64), top)
    jumps = banded_jumps(fields, y) if style == 1 else listed_jumps(fields, y.shape)
    return clamp(guess + jumps * step, 0, top)


def bands(y):
    run = 12 * max(1, 2**20 * len(y) // y.size // 12)
    return [y[start : start + run] for start in range(0, len(y), run)]


def flipped(fields, y):
    f = y - np.rint(y)
    classes = np.minimum((16 * np.sqrt(1 - 2 * np.abs(f.astype(f32)))).astype(int), 15)
    return np.rint(y) + (bit_string(fields, classes) * np.where(f < 0, -1, 1)).astype(y.dtype)


def listed_jumps(fields, shape):
    jumps, n = np.zeros(shape, np.int64), fields.count()
    places = skipping_places(fields.sized(), n)
    magnitudes = integer_array(fields.sized(), (n,)) + 1
    negative = np.unpackbits(fields.items((n + 7) // 8, "u1"))[:n]
    jumps.flat[places] = np.where(negative, -magnitudes, magnitudes)
    return jumps


def banded_jumps(fields, y):
    stored = [(fields.sized(), band.shape) for band in bands(y)]
    return np.concatenate([integer_array(data, shape) if data else np.zeros(shape, int) for data, shape in stored])
