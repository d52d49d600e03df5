"""models.md, "Bases", and the product."""

from itertools import pairwise
from math import pi, sqrt

import numpy as np

from .notation import f32, fma32, fma64

MIXERS = {
    4: [[182, -86], [61, 172]],
    8: [[193, -131, 27, -11], [123, 169, -89, -5], [24, 82, 191, -46], [7, 4, 37, 211]],
}
LIFTS = (0.443506852043971, 0.882911075530934, -0.052980118572961, -1.586134342059924)


def product(matrix, tensor, axis=0):
    fma = fma32 if tensor.dtype == f32 else fma64
    tensor = np.moveaxis(tensor, axis, -1)
    output = np.zeros((*tensor.shape[:-1], len(matrix)), tensor.dtype)
    for k in range(tensor.shape[-1]):
        output = fma(matrix[:, k], tensor[..., k, None], output)
    return np.moveaxis(output, -1, axis)


def cos(a, b):
    h = np.minimum(a % (2 * b), 2 * b - a % (2 * b))
    x = np.minimum(h, b - h) * pi / b
    s = 1
    for p in range(22, 0, -2):
        s = 1 - s * (x * x) / (p * (p - 1))
    return np.where(2 * h > b, -s, s)


def cosines(n):
    i, k = np.ogrid[:n, :n]
    return np.where(k == 0, sqrt(1 / n), cos((2 * i + 1) * k, 2 * n) * sqrt(2 / n))


def wavelets(n):
    if n < 8:
        return cosines(n)
    c, matrix = (n + 1) // 2, np.zeros((n, n))
    matrix[0::2, :c], matrix[1::2, c:] = wavelets(c), np.eye(n - c)
    for lift, w in enumerate(LIFTS):
        r = np.arange(lift % 2, n, 2)
        matrix[r] = matrix[r] - w * (matrix[abs(r - 1)] + matrix[n - 1 - abs(n - 2 - r)])
    return matrix


def fourth_cosines(m):
    i, k = np.ogrid[:m, :m]
    return cos((2 * i + 1) * (2 * k + 1), 4 * m) * sqrt(2 / m)


def blocks(n, block, inner):
    p = max(1, n // block)
    edges = [n * i // p for i in range(p + 1)]
    matrix = np.zeros((n, n))
    for start, end in pairwise(edges):
        matrix[start:end, start:end] = cosines(end - start) if end == n else inner(end - start)
    return matrix, edges


def by_frequency(matrix, edges):
    return matrix[:, np.argsort(np.concatenate([np.arange(size) for size in np.diff(edges)]), stable=True)]


def lapped(n, block):
    (matrix, edges), h, v = blocks(n, block, cosines), block // 2, np.array(MIXERS[block]) / 256
    for edge in edges[1:-1]:
        before, after = edge - 1 - np.arange(h), edge + np.arange(h)
        even, odd = (matrix[before] + matrix[after]) / 2, product(v, (matrix[before] - matrix[after]) / 2)
        matrix[before], matrix[after] = even + odd, even - odd
    return by_frequency(matrix, edges)


def windowed(n, block):
    matrix, edges = blocks(n, block, fourth_cosines)
    h = n // (len(edges) - 1) // 2
    for edge in edges[1:-1]:
        for j in range(h):
            t = (j + 0.5) / h
            u = t * (1 + {16: 0.1, 32: 0.2}[block] * (1 - (t * t) * (t * t)))
            a, b = (1 + u) / sqrt(2 + 2 * u * u), (1 - u) / sqrt(2 + 2 * u * u)
            before, after = matrix[edge - 1 - j].copy(), matrix[edge + j].copy()
            matrix[edge - 1 - j], matrix[edge + j] = a * before + b * after, a * after - b * before
    for start, end in pairwise(edges):
        m = matrix[:, start:end]
        v = sum(m) / sqrt(sum(sum(m) * sum(m)))
        v[0] += 1
        m -= np.outer(sum((m * v).T), v / v[0])
    return by_frequency(matrix, edges)


def basis(number, n):
    if number == 0:
        return np.eye(n)
    if number == 1:
        return cosines(n)
    if number >= 5:
        return windowed(n, 2 ** (number - 1))
    matrix = wavelets(n) if number == 2 else lapped(n, 2 ** (number - 1))
    return matrix / np.sqrt(sum(matrix * matrix))
