"""chunk.md, "Notation": the fields, and the arithmetic."""

import struct

import numpy as np

f32, f64 = np.float32, np.float64


class Fields:
    def __init__(self, data):
        self.data, self.at = bytes(data), 0

    def __bool__(self):
        return self.at < len(self.data)

    def take(self, size):
        assert self.at + size <= len(self.data)
        self.at += size
        return self.data[self.at - size : self.at]

    def count(self):
        byte = self.take(1)[0]
        return byte if byte < 128 else byte - 128 + (self.count() << 7)

    def counts(self, n):
        return [self.count() for _ in range(n)]

    def reals(self, n):
        return struct.unpack(f"<{n}d", self.take(8 * n))

    def items(self, n, dtype):
        dtype = np.dtype(dtype)
        return np.frombuffer(self.take(n * dtype.itemsize), dtype.newbyteorder("<")).astype(dtype)

    def sized(self):
        return Fields(self.take(self.count()))

    def rest(self):
        return self.take(len(self.data) - self.at)


def squeezed(shape):
    return tuple(length for length in shape if length != 1) or (1,)


def unfold(f):
    return f // 2 if f % 2 == 0 else -(f + 1) // 2


def clamp(x, low, high):
    raised = np.where(x <= low, low, x)
    return np.where(raised >= high, high, raised)


def confine(x, low, high):
    raised = np.where(x < low, low, x)
    return np.where(raised > high, high, raised)


def two_sum(a, b):
    """Return a + b, and what rounding took from it."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def two_product(a, b):
    """Return a * b, and what rounding took from it. Products of 26-bit halves are exact."""
    a_high, b_high = (x * (2**27 + 1) - (x * (2**27 + 1) - x) for x in (a, b))
    a_low, b_low = a - a_high, b - b_high
    product = a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def odd_sum(a, b):
    """Return a + b, or if that is inexact its neighbour with an odd last bit, which rounds again without harm."""
    total, lost = two_sum(a, b)
    move = (lost != 0) & (total.view(np.int64) & 1 == 0)
    return np.where(move, np.nextafter(total, np.copysign(np.inf, lost)), total)


def fma32(a, b, c):
    a, b, c = (np.asarray(x, f32).astype(f64) for x in (a, b, c))
    return odd_sum(a * b, c).astype(f32)


def fma64(a, b, c):
    product, product_lost = two_product(a, b)
    total, sum_lost = two_sum(c, product)
    return total + odd_sum(sum_lost, product_lost)


def log(x):
    return (x.view(np.int32) - 127 * 2**23).astype(f32) * f32(2**-23)


def exp(y):
    return ((y * f32(2**23)).astype(np.int32) + 127 * 2**23).view(f32)


def alternate(c, lean):
    """Return the jump for c at a step of 1: 0, 1, -1, 2, -2 and so on, first in the direction of `lean`."""
    return ((c + 1) >> 1) * np.where(c % 2 == 0, -1, 1) * np.where(lean < 0, -1, 1)
