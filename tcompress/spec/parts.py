"""The ranges of a field's parts: of its stacked components, and of their levels."""

from dataclasses import dataclass, replace

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Shape
from tcompress.spec.structure import Components, Structure
from tcompress.spec.tolerance import MOST_COMPONENTS


@dataclass(frozen=True)
class Parts:
    """How a variable is divided, and the extremes that have been found in each part."""

    components: Components | None
    level_axis: int | None  # the one that `range_per` names
    vertical_axis: int | None
    # [least or negated greatest, real or imaginary, component, level, height], where an absent axis has one index.
    ends: Array | None = None

    @classmethod
    def of(cls, structure: Structure, level_axis: int | None) -> "Parts | None":
        """Return how a variable is divided, unless `range_per` says it all."""
        components = structure.components
        if components and components.axis == level_axis:  # each level then is a component, or lies within one
            components, level_axis = (None, level_axis) if components.runs else (components, None)
        if not components and structure.vertical_axis is None:
            return None
        if components and not components.runs and level_axis is None and len(components.names) > MOST_COMPONENTS:
            return cls(None, components.axis, structure.vertical_axis)
        return cls(components, level_axis, structure.vertical_axis)

    def surveyed(self, values: Array, start: Shape, whole: Shape) -> "Parts":
        """Return the parts' extremes within the slab at `start`, which has NaN in its holes."""
        axes = [self.components.axis if self.components else None, self.level_axis, self.vertical_axis]
        counts = [1 if axis is None else whole[axis] for axis in axes]
        owners = [
            np.zeros(1, np.intp) if axis is None else np.arange(start[axis], start[axis] + values.shape[axis])
            for axis in axes
        ]
        if self.components:
            counts[0], owners[0] = len(self.components.names), self.components.of(owners[0])
        kept = sorted({axis for axis in axes if axis is not None})
        others = tuple(axis for axis in range(values.ndim) if axis not in kept)
        places = tuple(
            each.reshape([len(each) if axis == own else 1 for axis in kept] or [1]) for each, own in zip(owners, axes)
        )
        ends = np.full((2, 1 + (values.dtype.kind == "c"), *counts), np.inf)
        for number, part in enumerate((values.real, values.imag)[: ends.shape[1]]):
            np.minimum.at(ends[0, number], places, np.fmin.reduce(part, others, initial=np.inf).astype(float))
            np.minimum.at(ends[1, number], places, -np.fmax.reduce(part, others, initial=-np.inf).astype(float))
        return replace(self, ends=ends)

    def merge(self, other: "Parts") -> "Parts":
        assert self.ends is not None and other.ends is not None
        return replace(self, ends=np.minimum(self.ends, other.ends))

    def spreads(self) -> tuple[list[float], list[list[float]], list[list[float]]]:
        """Return max − min of each component: in all, in each of its levels, and at each of its heights."""
        assert self.ends is not None
        with np.errstate(over="ignore"):
            whole, by_level, by_height = (
                (-self.ends.min(axes).sum(axis=0)).max(axis=0, initial=0.0).tolist() for axes in ((3, 4), 4, 3)
            )
        return whole, by_level, by_height
