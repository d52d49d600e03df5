"""Telling in which region a point lies, from its nearest labelled samples."""

import itertools
import math
from functools import cached_property

import numpy as np
from scipy import spatial

from tcompress.tensors.checks import Array, unit_of
from tcompress.tensors.fitting.borders import Border, fit_border, side_of_origin

MOST_NEIGHBOURS = 180
# A point is near a border if its CLOSE_PER_INPUT × inputs nearest samples have more than one label.
CLOSE_PER_INPUT = 16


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
        self._close = min(CLOSE_PER_INPUT * points.shape[1], MOST_NEIGHBOURS, len(points))

    def __call__(self, points: Array) -> Array:
        """Where the neighbours disagree, the border between the two nearest labels decides.

        It is closer to the truth than a vote, which leans to the side with more samples.
        """
        scaled = standardised(points, self.points)
        labels, rivals = _two_nearest(self.labels[self._neighbours(scaled, self._close)])
        pairs, doubtful = np.sort([labels, rivals], axis=0).T, labels != rivals
        for low, high in np.unique(pairs[doubtful], axis=0):
            rows = (pairs == (low, high)).all(axis=1)
            if border := self._borders.get((low, high)):
                labels[rows], doubtful[rows] = np.where(border(scaled[rows]) > 0, high, low), False
        labels[doubtful] = self._by_patches(scaled[doubtful], labels[doubtful], rivals[doubtful])
        return labels

    @cached_property
    def _borders(self) -> dict[tuple[int, int], Border | None]:
        """For each pair of labels that touch, one surface fitted to the samples along their whole border."""
        scaled = self._tree.data
        near = self.labels[self._neighbours(scaled, self._close)]
        beside = {label: (near == label).any(axis=1) for label in np.unique(self.labels)}
        borders = {}
        for low, high in itertools.combinations(beside, 2):
            rows = ((self.labels == low) & beside[high]) | ((self.labels == high) & beside[low])
            if rows.any():
                borders[low, high] = fit_border(scaled[rows], np.where(self.labels[rows] == high, 1.0, -1.0))
        return borders

    def _by_patches(self, scaled: Array, labels: Array, rivals: Array) -> Array:
        """Decide each point from the samples around it, where the border as a whole is too intricate."""
        # With about √n of n samples as neighbours, more samples give a patch that is both fuller and smaller.
        count = min(math.isqrt(len(self.points)) * scaled.shape[1], MOST_NEIGHBOURS, len(self.points))
        neighbours = self._neighbours(scaled, count)
        near, offsets = self.labels[neighbours], self._tree.data[neighbours] - scaled[:, None]
        reach = np.maximum(np.linalg.norm(offsets[:, -1], axis=1), 1e-100)
        sides = (near == labels[:, None]).astype(float) - (near == rivals[:, None])
        return np.where(side_of_origin(offsets / reach[:, None, None], sides) >= 0, labels, rivals)

    def _neighbours(self, scaled: Array, count: int) -> Array:
        return self._tree.query(scaled, k=range(1, count + 1))[1]


def _two_nearest(near: Array) -> tuple[Array, Array]:
    """Return each row's first label, and the first that differs from it, or else the same again."""
    return near[:, 0].copy(), near[np.arange(len(near)), np.argmax(near != near[:, :1], axis=1)]
