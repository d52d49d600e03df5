"""The ranges of a field's parts: of its stacked components, and of their levels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Shape
from tcompress.spec.likeness import LevelSample
from tcompress.spec.structure import Components, Structure
from tcompress.spec.tolerance import MOST_COMPONENTS, Tolerance


@dataclass(frozen=True)
class Parts:
    """How a variable is divided, and the extremes that have been found in each part."""

    components: Components | None
    level_axis: int | None  # the one that `range_per` names
    vertical_axis: int | None
    # [least or negated greatest, real or imaginary, component, level, height], where an absent axis has one index.
    ends: Array | None = None
    sample: LevelSample | None = None  # of the levels, if they could be coded apart

    @classmethod
    def of(cls, structure: Structure, level_axis: int | None) -> "Parts | None":
        """Return how a variable is divided, if it is."""
        components = structure.components
        if components and components.axis == level_axis:  # each level then is a component, or lies within one
            components, level_axis = (None, level_axis) if components.runs else (components, None)
        if not components and level_axis is None and structure.vertical_axis is None:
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
        has_only_levels = self.level_axis is not None and not self.components
        sample = LevelSample.of(values, start, whole, self.level_axis or 0) if has_only_levels else None
        return replace(self, ends=ends, sample=sample)

    def merge(self, other: "Parts") -> "Parts":
        assert self.ends is not None and other.ends is not None
        sample = self.sample.merge(other.sample) if self.sample and other.sample else self.sample or other.sample
        return replace(self, ends=np.minimum(self.ends, other.ends), sample=sample)

    def spreads(self) -> tuple[list[float], list[list[float]], list[list[float]]]:
        """Return max − min of each component: in all, in each of its levels, and at each of its heights."""
        assert self.ends is not None
        with np.errstate(over="ignore"):
            whole, by_level, by_height = (
                (-self.ends.min(axes).sum(axis=0)).max(axis=0, initial=0.0).tolist() for axes in ((3, 4), 4, 3)
            )
        return whole, by_level, by_height

    def has_unlike_levels(self) -> bool:
        return self.sample is not None and self.sample.are_unlike(self.spreads()[1][0])


def with_levels_apart(tolerance: Tolerance) -> Tolerance:
    """Return the same limits, with each level as a component, which the codec gives a model of its own."""
    common = replace(tolerance, level_errors=(), components=None, component_limits=())
    limits = tuple(replace(common, absolute=min(common.absolute, error)) for error in tolerance.level_errors)
    levels = Components(tolerance.level_axis, tuple(map(str, range(len(limits)))))
    return replace(tolerance, components=levels, component_limits=limits)


def with_limits(tolerance: Tolerance, **limits: Any) -> Tolerance:
    """Replace some limits of a tolerance whose only components, if it has any, are its levels."""
    changed = replace(tolerance, **limits)
    return with_levels_apart(changed) if tolerance.components else changed
