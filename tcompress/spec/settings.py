"""Everything that is asked of one variable's values, checked once, and the tolerance that follows from it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from tcompress.base.arguments import is_array
from tcompress.base.arrays import NUMERIC, Array, Sliceable, is_masked, storable
from tcompress.base.boxes import Box, Shape
from tcompress.base.limits import MAX_RANK
from tcompress.errors import InputError
from tcompress.spec.attributes import declared_missing, disputed_limits, packing_of
from tcompress.spec.bounds import Bounds
from tcompress.spec.keywords import ArrayKeywords, KeepZeros
from tcompress.spec.missing import Missing, fill_values
from tcompress.spec.options import Effort, Method, Options
from tcompress.spec.packing import Packing
from tcompress.spec.safeguards import Safeguards
from tcompress.spec.structure import Slicing, Structure
from tcompress.spec.survey import Survey
from tcompress.spec.thresholds import cuts
from tcompress.spec.tiers import checked_factors, loosened
from tcompress.spec.tolerance import Tolerance

if TYPE_CHECKING:
    from tcompress.spec.derived.request import Request

_BOUND_KEYWORDS = frozenset(each.name for each in fields(Bounds))
_EFFORTS, _METHODS = get_args(Effort), get_args(Method)
_NO_STRUCTURE, _NOTHING_MISSING = Structure(), Missing()


@dataclass(frozen=True)
class Settings:
    dtype: np.dtype
    bounds: Bounds
    options: Options
    missing: Missing
    keep_zeros: KeepZeros = False
    packing: Packing | None = None
    level_axis: int | None = None  # the one that `range_per` names
    thresholds: tuple[float, ...] = ()  # that no value may cross
    structure: Structure = field(default_factory=Structure)
    slicing: Slicing = ()  # the steps and levels that are kept free of bias
    points: Array | None = field(default=None, compare=False)  # of a mesh, on the trailing axes
    tiers: tuple[float, ...] = ()  # the coarser tiers' multiples of the bounds
    request: "Request | None" = field(default=None, compare=False)  # what the bounds' arrays and expressions refer to

    @classmethod
    def of(
        cls,
        dtype: Any,
        shape: Shape,
        keywords: ArrayKeywords,
        dims: tuple[str, ...] | None = None,
        attrs: Mapping[str, Any] | None = None,
        default_fill: Any = None,
        structure: Structure | None = None,
    ) -> "Settings":
        """Check the values of a user's keywords, and read the attributes. Every way into tcompress comes through here.

        `default_fill` is what the source's format puts in cells that nobody wrote. Only a file's variable has a
        `structure`.
        """
        if structure == _NO_STRUCTURE and dims is None and len(shape) > 1:  # a file's steps are likely to come first
            structure = Structure(time_axis=0)
        dtype, attrs, structure = storable(dtype), attrs or {}, structure or _NO_STRUCTURE
        if len(shape) > MAX_RANK:
            raise InputError(f"an array can have at most {MAX_RANK} axes, not {len(shape)}")
        given: dict[str, Any] = {name: value for name, value in keywords.items() if value is not None}
        request = None
        if "derived" in given or (type(limit := given.get("abs_error", 0.0)) is not float and is_array(limit)):
            from tcompress.spec.derived.request import requested

            request, given = requested(given, dims)
        bounds = Bounds(**{name: given[name] for name in given.keys() & _BOUND_KEYWORDS})
        if dtype not in NUMERIC and not bounds.lossless:
            raise InputError(f"values of dtype {dtype} are not numbers: store them with lossless=True")
        effort = _chosen("effort", given.get("effort", "default"), _EFFORTS)
        options = Options(effort, _chosen("method", given.get("method", "auto"), _METHODS))
        keep_zeros = _chosen("keep_zeros", given.get("keep_zeros", False), (False, True, "auto"))
        level_axis = bounds.level_axis(len(shape), dims)
        missing, packing, thresholds = _NOTHING_MISSING, None, tuple[float, ...]()
        if dtype.kind in "iuf" and (attrs or default_fill is not None):
            missing, packing = declared_missing(dtype, attrs, default_fill), packing_of(attrs)
            low, high = disputed_limits(dtype, attrs)
            thresholds = low, math.nextafter(high, math.inf)
        if "fill_value" in given:
            missing = replace(missing, values=fill_values(given["fill_value"], dtype) + missing.values)
        if bounds.thresholds:
            if dtype.kind not in "biuf":
                raise InputError(f"thresholds are for real numbers, not for values of dtype {dtype}")
            thresholds += cuts(bounds.thresholds, dtype, packing)
        slicing = structure.slicing(shape, level_axis)
        if (tiers := checked_factors(given.get("tiers", ()))) and bounds.lossless:
            raise InputError("tiers are multiples of a bound, and lossless=True has none: name a tight bound instead")
        if tiers and bounds.conditions:
            raise bounds.refusal("in tiers: give one or the other")
        settings = cls(dtype, bounds, options, missing, keep_zeros, packing, level_axis, thresholds, structure, slicing)
        return replace(settings, tiers=tiers, request=request) if tiers or request else settings

    @property
    def origin(self) -> float:
        """The stored value that stands for zero."""
        return self.packing.origin if self.packing else 0.0

    @property
    def coarser_bounds(self) -> tuple[Bounds, ...]:
        return tuple(loosened(self.bounds, factor) for factor in self.tiers)

    def tolerance(self, survey: Survey, ranges: Survey | None = None) -> Tolerance:
        """Return the tolerance of the whole variable. Ranges are taken from `ranges`, if that is given."""
        if self.tiers:
            finest = replace(self, tiers=())
            coarser = (replace(finest, bounds=each).tolerance(survey, ranges) for each in self.coarser_bounds)
            return replace(finest.tolerance(survey, ranges), coarser=tuple(zip(self.tiers, coarser)))
        limits = self.bounds.tolerance(survey, self.packing, ranges)
        is_real = survey.imaginary is None
        guards = Tolerance(
            missing=self.missing.with_values(survey.sentinels),
            kept=self.kept(survey),
            extremes=survey.extremes[:1] + survey.extremes[-1:] if is_real else (),
            slicing=self.slicing,
            thresholds=tuple(each for each in self.thresholds if survey.minimum < each <= survey.maximum),
            ordered=float(self._is_ordered(survey)),
        )
        return limits.guarded(guards)

    def kept(self, survey: Survey) -> tuple[float, ...]:
        """Return the values that come back exactly wherever they occur."""
        if not self.keep_zeros:
            return ()
        zero = self.origin if self.dtype.kind in "fc" else float(round(self.origin))
        is_kept = survey.has_many_zeros and not zero if self.keep_zeros == "auto" else abs(zero - self.origin) < 1e-3
        return tuple(sorted({*survey.piles, *[zero] * is_kept, *[0.0] * survey.has_many_zeros}))

    def safeguards(self, survey: Survey) -> Safeguards | None:
        """Return what `tolerance` keeps beside the bounds."""
        if self.bounds.lossless:
            return None
        parts = survey.parts
        time_axis = self.structure.time_axis if self._is_ordered(survey) else None
        structure = Structure(parts and parts.vertical_axis, time_axis, parts and parts.components)  # type: ignore[arg-type]
        return Safeguards(tuple(value for value in self.kept(survey) if value), structure)

    def _is_ordered(self, survey: Survey) -> bool:
        return survey.directions is not None and len(survey.directions) < 2 and len(survey.extremes) > 1

    def unmasked(self, values: Any) -> Array:
        """Return a plain array, with a missing value in each masked cell."""
        if not is_masked(values) or not np.ma.is_masked(values):
            return np.asarray(values)
        if not self.missing.values and self.dtype.kind not in "fc":
            raise InputError(f"masked values of dtype {self.dtype} need a fill_value to stand for them")
        return np.where(values.mask, self.dtype.type((*self.missing.values, math.nan)[0]), values.data)

    def read(self, source: Sliceable, box: Box) -> Array:
        return self.checked(source[box.slices or ...], box)

    def checked(self, values: Any, box: Box) -> Array:
        """Return what a source gave for a box, as a plain array in native byte order."""
        values = self.unmasked(values)
        if values.shape != box.shape or not np.can_cast(values.dtype, self.dtype, "safe"):
            raise InputError(
                f"the source gave {values.dtype} of shape {values.shape} for {box}, "
                f"where {self.dtype} of shape {box.shape} was expected"
            )
        return values.astype(self.dtype, copy=False)


def _chosen(name: str, value: Any, choices: tuple[Any, ...]) -> Any:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value
