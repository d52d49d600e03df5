"""What the report shows of one derived quantity, gathered while it is measured."""

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box
from tcompress.files.derived.measuring import Measurer, Quantity, Watcher
from tcompress.files.report.gather import BINS, Section, sections_of
from tcompress.spec.derived.nodes import Node


class DerivedDepiction:
    def __init__(self, measurer: Measurer, quantity: Quantity) -> None:
        self.edges = np.linspace(-1, 1, BINS + 1) * (quantity.limit or 1)
        self.histogram, self._ends = np.zeros(BINS, np.int64), np.array([np.inf, -np.inf])
        self.check = measurer.check(quantity, self._watcher)

    def _watcher(self, root: Node) -> Watcher:
        self.axes = [axis for axis, length in enumerate(root.shape) if length > 1][-2:]
        self.names = [root.dims[axis] or f"axis {axis}" for axis in self.axes]
        self._sections = sections_of(root.shape, self.axes)
        return self._add

    def _add(self, box: Box, before: Array, after: Array) -> None:
        pair = np.stack([before, after])
        pair[~np.isfinite(pair)] = np.nan
        for section in self._sections:
            section.take(box, pair)
        errors = np.ravel(pair[1] - pair[0])
        self.histogram += np.histogram(errors[~np.isnan(errors)].clip(*self.edges[[0, -1]]), self.edges)[0]
        self._ends[:] = (
            np.fmin.reduce(pair[0], None, initial=self._ends[0]),
            np.fmax.reduce(pair[0], None, initial=self._ends[1]),
        )

    @property
    def section(self) -> Section:
        return max(self._sections, key=lambda section: section.interest)

    @property
    def spread(self) -> float:
        return max(float(self._ends[1] - self._ends[0]), 0.0)
