"""more-models.md, "Functional"."""

import itertools
from math import prod

import numpy as np

from .bases import product
from .notation import clamp, squeezed
from .tucker import corrected


def functional(inner_model, fields, absent, top, step, coords):
    if coords is None:
        coords = np.moveaxis(np.indices(absent.shape[-3:], float), 0, -1)
    leading, points = absent.shape[: absent.ndim - coords.ndim + 1], coords.reshape(-1, coords.shape[-1])
    lows, highs, linear = fields.reals(points.shape[1]), fields.reals(points.shape[1]), fields.count()
    places = [(x - low) / (high - low) for x, low, high in zip(points.T, lows, highs) if high > low]
    places = [clamp(np.nan_to_num(u), 0, 1) for u in places] or [np.zeros(len(points))]
    sides = fields.counts(len(places))
    coefficients = nested(inner_model, fields, (*leading, *sides)).reshape(-1, *sides)
    for axis, side in enumerate(sides, 1):
        coefficients = product(coefficient_matrix(side, linear), coefficients, axis)
    approximation = evaluate(coefficients, places, linear)
    return corrected(fields, approximation.reshape(absent.shape), absent, top, fields.count())


def nested(inner_model, fields, shape):
    (origin, unit), top = fields.reals(2), fields.count()
    numbers = inner_model(fields.sized(), np.zeros(squeezed(shape), bool), top, 2**30 - 1)
    return numbers.reshape(shape) * unit + origin


def coefficient_matrix(side, linear):
    if linear:
        return np.eye(side + 2, side, -1)
    e, matrix = np.eye(side), np.eye(side)
    matrix[2:-2] = 1.5 * e[2:-2] - 0.25 * (e[1:-3] + e[3:-1])
    matrix[:2] = 6 * (e[0] - e[1]) + matrix[2], (3 * e[1] - matrix[2]) / 2
    matrix[-2:] = matrix[1::-1, ::-1]
    return matrix


def first_and_weights(u, n, linear):
    first = np.minimum(np.floor(u * (n - 3)), n - 4)
    t = u * (n - 3) - first
    s = 1 - t
    cubic = s * s * s * (1 / 6), 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2), t * t * t * (1 / 6)
    return first.astype(int), (0, s, t, 0) if linear else cubic


def evaluate(coefficients, places, linear):
    firsts, weights = zip(*(first_and_weights(u, n, linear) for u, n in zip(places, coefficients.shape[1:])))
    sums = [0] * 4
    for choice in itertools.product(range(4), repeat=len(places)):
        w = prod(along[j] for along, j in zip(weights, choice[:-1]))
        sums[choice[-1]] += w * coefficients[:, *(first + j for first, j in zip(firsts, choice))]
    return sum(total * w for total, w in zip(sums, weights[-1]))
