"""Telling in which region a point lies, from its nearest labelled samples."""

import math

import numpy as np
from scipy import spatial, special

from tcompress.tensors.checks import Array, unit_of

MOST_NEIGHBOURS = 180
NEWTON_STEPS = 12
RIDGE = 1e-4


def standardised(points: Array, like: Array) -> Array:
    """Scale each input as it takes to give `like` a mean of 0 and a deviation of 1."""
    units = np.array([unit_of(column) for column in like.T])
    spread = (like / units).std(axis=0)
    return (points / units - (like / units).mean(axis=0)) / np.where(spread > 0, spread, 1.0)


class Router:
    """Called on points, a router returns their labels."""

    def __init__(self, points: Array, labels: Array) -> None:
        self.points, self.labels = points, labels
        self._tree = spatial.KDTree(standardised(points, points))

    def __call__(self, points: Array) -> Array:
        """Where the neighbours disagree, a sphere or plane that separates the two nearest labels decides.

        It follows a border more closely than a vote, which leans to the side with more samples.
        """
        scaled = standardised(points, self.points)
        # More samples allow more neighbours, and yet a smaller patch in which the border is simple.
        count = min(math.isqrt(len(self.points)) * points.shape[1], MOST_NEIGHBOURS, len(self.points))
        distances, neighbours = self._tree.query(scaled, k=range(1, count + 1))
        near = self.labels[neighbours]
        labels = near[:, 0].copy()
        mixed = np.flatnonzero((near != near[:, :1]).any(axis=1))
        near, reach = near[mixed], np.maximum(distances[mixed, -1], 1e-100)
        rival = near[np.arange(len(near)), np.argmax(near != near[:, :1], axis=1)]
        sides = (near == near[:, :1]).astype(float) - (near == rival[:, None])
        offsets = (self._tree.data[neighbours[mixed]] - scaled[mixed, None]) / reach[:, None, None]
        labels[mixed] = np.where(_side_of_origin(offsets, sides) >= 0, near[:, 0], rival)
        return labels


def _side_of_origin(offsets: Array, sides: Array) -> Array:
    """Return the intercept of a logistic regression on offsets and their squared lengths; a side of 0 is ignored."""
    design = np.dstack([np.ones(sides.shape), offsets, np.square(offsets).sum(axis=2)]) * sides[..., None]
    weights = np.zeros((len(design), design.shape[2], 1))
    for _ in range(NEWTON_STEPS):
        miss = special.expit(-design @ weights)
        curvature = design.mT @ (design * (miss * (1 - miss))) + RIDGE * np.eye(design.shape[2])
        weights += np.linalg.solve(curvature, design.mT @ miss - RIDGE * weights)
    return weights[:, 0, 0]
