"""Splitting the samples of an irregular function into regions in which it is smooth."""

import heapq
import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy import spatial
from scipy.cluster import vq

from tcompress.tensors.checks import Array
from tcompress.tensors.fitting.bases import Legendre
from tcompress.tensors.fitting.borders import powers_up_to
from tcompress.tensors.fitting.routing import standardised
from tcompress.tensors.fitting.sparsity import best_prefix
from tcompress.tensors.solver import Problem

MOST_CLUSTERS = 64
MOST_TERMS = 100
MOST_ROWS = 1500
NEIGHBOURS = 8
ROUNDS = 12
# Two regions merge if that adds less than this fraction of the variance to their squared error.
NEGLIGIBLE = 1e-5


class _Patch(NamedTuple):
    """A polynomial fitted to some samples. It costs little, and stands in for their low-rank model."""

    bases: list[Legendre]
    powers: Array
    coefficients: Array
    left_out: Array

    def __call__(self, points: Array) -> Array:
        return _monomials(self.bases, self.powers, points) @ self.coefficients


def find_regions(points: Array, values: Array, rng: np.random.Generator) -> Array:
    """Label each sample: cluster by distance, move samples to the fit that suits them, and merge."""
    points, values = standardised(points, points), standardised(values[:, None], values[:, None])[:, 0]
    least = 4 * (points.shape[1] + 1)
    count = min(len(np.unique(points, axis=0)) // (5 * least), MOST_CLUSTERS)
    if count < 2:
        return np.zeros(len(points), np.intp)
    labels = vq.vq(points, vq.kmeans(points, count, iter=1, thresh=1e-3, rng=rng)[0])[0]
    neighbours = spatial.KDTree(points).query(points, k=NEIGHBOURS * points.shape[1])[1]
    for degree in (1, 2, 4):
        labels = _reassign(points, values, labels, neighbours, degree, least)
    for _ in range(2):
        labels = _merge(points, values, labels, neighbours)
        labels = _reassign(points, values, labels, neighbours, None, least)
    return np.unique(labels, return_inverse=True)[1]


def _reassign(points: Array, values: Array, labels: Array, neighbours: Array, degree: int | None, least: int) -> Array:
    """Give each sample to the neighbouring region that predicts it best. Regions under `least` are given up."""
    for _ in range(ROUNDS):
        names, sizes = np.unique(labels, return_counts=True)
        near, best = labels[neighbours], np.full(len(points), np.inf)
        moved = labels.copy()
        for name in names[sizes >= least]:
            own = labels == name
            rows = np.flatnonzero(own | (near == name).any(axis=1))
            patch = _fit_patch(points[own], values[own], degree)
            misses = np.abs(patch(points[rows]) - values[rows])
            if len(patch.left_out) == own.sum():
                misses[own[rows]] = np.abs(patch.left_out)
            # A sample leaves its region only for a clearly better one, so that borders stay tidy.
            misses = (misses + NEGLIGIBLE) * np.where(own[rows], 0.5, 1.0)
            better = misses < best[rows]
            best[rows[better]], moved[rows[better]] = misses[better], name
        if np.array_equal(moved, labels):
            break
        labels = moved
    return labels


def _merge(points: Array, values: Array, labels: Array, neighbours: Array) -> Array:
    """Join touching regions, cheapest first, while one polynomial does about as well as two."""

    def cost(rows: Array) -> float:
        return float(np.mean(_fit_patch(points[rows], values[rows], None).left_out ** 2) * rows.sum())

    def offer(name: int) -> None:
        own = labels == name
        for other in np.unique(labels[neighbours[own]]):
            if other != name and other in costs:
                both = own | (labels == other)
                excess = (cost(both) - 1.1 * (costs[name] + costs[other])) / both.sum()
                heapq.heappush(offers, (excess, name, other))

    labels, fresh = labels.copy(), itertools.count(labels.max() + 1)
    costs: dict[int, float] = {}
    offers: list[tuple[float, int, int]] = []
    for name in np.unique(labels):
        costs[name] = cost(labels == name)
        offer(name)
    while offers and offers[0][0] < NEGLIGIBLE:
        _, one, other = heapq.heappop(offers)
        if one in costs and other in costs:
            del costs[one], costs[other]
            labels[(labels == one) | (labels == other)] = name = next(fresh)
            costs[name] = cost(labels == name)
            offer(name)
    return labels


def _fit_patch(points: Array, values: Array, degree: int | None) -> _Patch:
    """Fit polynomials by rising total degree, up to the term with the least leave-one-out error."""
    stride = math.ceil(len(points) / MOST_ROWS)
    bases = [Legendre(x.min(), x.max() + 1e-9, degree or 12) for x in points.T]
    powers = powers_up_to(points.shape[1], bases[0].degree, min(MOST_TERMS, max(len(points) // 3, 1)))
    problem = Problem(_monomials(bases, powers, points[::stride]), values[::stride])
    solution = best_prefix(problem, np.arange(len(powers)))
    return _Patch(bases, powers, solution.coefficients, solution.left_out)


def _monomials(bases: list[Legendre], powers: Array, points: Array) -> Array:
    return np.prod([basis(x)[:, power] for basis, x, power in zip(bases, points.T, powers.T)], axis=0)
