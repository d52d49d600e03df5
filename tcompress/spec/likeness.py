"""Whether the levels along an axis are better coded together or apart, judged from a small sample of each.

Together, a level is predicted from its neighbours and shares their model. That pays for heights or steps, and costs
up to twice the bytes for stacked quantities, such as chemical species. A wrong guess changes only the size.
"""

import math
from dataclasses import dataclass

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Shape

_MOST_LEVELS = 128
_FEWEST_CELLS = 30_000  # of a level; on fewer, a model of its own costs more than it gains
_RUNS, _RUN_LENGTH = 512, 4
_PLACES = np.random.default_rng(0).random((32, _RUNS))  # of the runs, as shares of each axis
# Neighbours predict each other if their second differences are correlated by more than this.
_RELATED = 0.5
# Unrelated levels still gain from one transform if all are smooth, and about equally so. Roughness is the mean size of
# the third differences, as a share of the level's range.
_SMOOTH, _ALIKE = 0.02, 1.5


@dataclass(frozen=True)
class LevelSample:
    """Short runs of cells, at the same places in each level. They do not depend on how the array was cut into slabs."""

    cells: int  # in each level
    runs: Array  # [level, run, cell], with NaN for holes and for what lies in other slabs

    @classmethod
    def of(cls, slab: Array, start: Shape, whole: Shape, axis: int) -> "LevelSample | None":
        """Sample the slab at `start`, unless the levels are too many or too small to be coded apart."""
        others = [each for each in range(len(whole)) if each != axis]
        cells = math.prod(whole[each] for each in others)
        if not 1 < whole[axis] <= _MOST_LEVELS or cells < _FEWEST_CELLS:
            return None
        along, indices = max(reversed(others), key=whole.__getitem__), []
        for each in others:
            run = np.arange(_RUN_LENGTH) * (each == along)
            indices.append((_PLACES[each, :, None] * (whole[each] - run[-1])).astype(np.intp) + run - start[each])
        inside = np.all([(at >= 0) & (at < slab.shape[each]) for each, at in zip(others, indices)], axis=0)
        runs = np.full((whole[axis], _RUNS, _RUN_LENGTH), np.nan)
        found = np.moveaxis(slab.real, axis, 0)[:, *(at[inside] for at in indices)]
        runs[start[axis] : start[axis] + slab.shape[axis], inside] = found
        return cls(cells, runs)

    def merge(self, other: "LevelSample") -> "LevelSample":
        """Blocks of a stream differ in length, and then the longest speaks for all."""
        if self.cells != other.cells:
            return max(self, other, key=lambda sample: sample.cells)
        return LevelSample(self.cells, np.where(np.isnan(self.runs), other.runs, self.runs))

    def are_unlike(self, spreads: list[float]) -> bool:
        """Tell whether the levels, which have these ranges, are better coded apart."""
        with np.errstate(all="ignore"):
            bends = np.nan_to_num(np.diff(self.runs / np.reshape(spreads, (-1, 1, 1)), 2), posinf=0.0, neginf=0.0)
        bends = bends[bends.any(axis=(1, 2))]  # a flat level costs next to nothing either way
        if len(bends) < 2:
            return False
        rows = bends.reshape(len(bends), -1)
        rows = rows / np.abs(rows).max(axis=1, keepdims=True)
        norms = np.sqrt(np.square(rows).sum(axis=1))
        correlation = np.abs((rows[1:] * rows[:-1]).sum(axis=1) / (norms[1:] * norms[:-1])).mean()
        roughness = np.abs(np.diff(bends)).mean(axis=(1, 2))
        return bool(correlation < _RELATED and roughness.max() > min(_SMOOTH, _ALIKE * roughness.min()))
