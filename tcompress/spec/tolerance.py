"""The limits that the encoder of a chunk has to keep, in stored units, whichever bounds they came from."""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from tcompress.base.boxes import Box
from tcompress.spec.missing import Missing
from tcompress.spec.structure import Components, Slicing

MOST_COMPONENTS = 256  # that have limits of their own; component i shares those of i modulo this


@dataclass(frozen=True)
class Tolerance:
    """Every limit holds. Infinity is no limit, and a zero makes the values that it concerns lossless."""

    absolute: float = math.inf
    rms: float = math.inf  # over the cells that are not missing
    relative: float = math.inf  # of each value's own magnitude
    floor: float = 0.0  # smaller magnitudes count as this under `relative`
    level_axis: int = 0
    level_errors: tuple[float, ...] = ()  # a further absolute limit for each index along `level_axis`
    variable_rms: float = math.inf  # the variable's own limit, where `rms` is one chunk's share of that
    components: Components | None = None
    component_limits: tuple["Tolerance", ...] = ()  # each stands in for this one, but for `rms`
    # What is kept beside the limits.
    missing: Missing = Missing()  # noqa: RUF009  (it is immutable)
    kept: tuple[float, ...] = ()  # values that come back exactly wherever they occur, such as zeros
    extremes: tuple[float, ...] = ()  # the variable's least and greatest value, whose first cells are exact
    slicing: Slicing = ()  # the slices whose mean errors are limited, as the whole chunk's always is
    thresholds: tuple[float, ...] = ()  # values below one of these stay below it, and no others get there
    ordered: float = 0.0  # if not 0, no two values change their order, and they use this share of their limits
    coarser: tuple[tuple[float, "Tolerance"], ...] = ()  # each earlier tier's multiple of the bounds, and its limits

    @property
    def keep_zeros(self) -> bool:
        return 0 in self.kept

    @property
    def bias_scale(self) -> float:
        """The error against which a mean error is judged, where no cell has a tighter limit of its own."""
        return min(self.absolute, self.rms, self.variable_rms)

    @property
    def largest_error(self) -> float:
        """The most by which any value may be off."""
        return min(self.absolute, max(self.level_errors, default=math.inf))

    @property
    def tiers(self) -> tuple[tuple[float, "Tolerance"], ...]:
        return *self.coarser, (1.0, replace(self, coarser=()))

    def in_each_tier(self, change: Callable[["Tolerance"], "Tolerance"]) -> "Tolerance":
        *coarser, (_, finest) = ((factor, change(tier)) for factor, tier in self.tiers)
        return replace(finest, coarser=tuple(coarser))

    def __and__(self, other: "Tolerance") -> "Tolerance":
        """Return the limits that keep both. At most one of the two has components or a relative limit."""
        if other.component_limits:
            return other & self
        first, second = (self, other) if self.level_errors else (other, self)
        absolute, level_errors = min(self.absolute, other.absolute), first.level_errors
        if second.level_errors and second.level_axis == first.level_axis:
            level_errors = tuple(map(min, level_errors, second.level_errors))
        elif second.level_errors:  # limits can vary along one axis only
            absolute = min(absolute, *second.level_errors)
        return replace(
            self,
            absolute=absolute,
            rms=min(self.rms, other.rms),
            relative=min(self.relative, other.relative),
            floor=max(self.floor, other.floor),
            level_axis=first.level_axis,
            level_errors=level_errors,
            variable_rms=min(self.variable_rms, other.variable_rms),
            component_limits=tuple(each & other for each in self.component_limits),
        )

    @staticmethod
    def of_all(tolerances: Iterable["Tolerance"]) -> "Tolerance":
        return functools.reduce(operator.and_, tolerances)

    def guarded(self, guards: "Tolerance") -> "Tolerance":
        """Return these limits, with what another tolerance keeps beside its own."""
        return replace(
            self,
            missing=guards.missing,
            kept=guards.kept,
            extremes=guards.extremes,
            slicing=guards.slicing,
            thresholds=guards.thresholds,
            ordered=guards.ordered,
            component_limits=tuple(each.guarded(guards) for each in self.component_limits),
        )

    def within(self, box: Box) -> "Tolerance":
        """Return the part of a variable's tolerance that concerns one box. Order needs one grid for all boxes."""
        if self.ordered or not (self.level_errors or self.components):
            return self
        return replace(
            self,
            level_errors=self.level_errors[box.slices[self.level_axis]],
            components=self.components and self.components.after(box.start[self.components.axis]),
            component_limits=tuple(each.within(box) for each in self.component_limits),
        )


LOSSLESS = Tolerance(absolute=0.0)
