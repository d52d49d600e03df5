"""The error bounds that users name, and the tolerance that keeps them."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

from tcompress.base.arguments import not_negative
from tcompress.errors import InputError
from tcompress.spec.bound_kinds import KINDS, QUALIFIERS, Bound
from tcompress.spec.packing import Packing
from tcompress.spec.survey import Survey
from tcompress.spec.tolerance import LOSSLESS, Tolerance


@dataclass(frozen=True)
class Bounds:
    """What a user asks of one variable. At least one bound is named, and all that are named hold.

    >>> print(Bounds(abs_error=0.01, psnr=60))
    abs_error=0.01, psnr=60
    """

    abs_error: float | None = None
    range_error: float | None = None
    range_per: int | str | None = None
    pointwise_rel_error: float | None = None
    floor: float | None = None
    rms_error: float | None = None
    psnr: float | None = None
    l2_error: float | None = None
    lossless: bool = False

    def __post_init__(self) -> None:
        for name in (*KINDS, "floor"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, not_negative(name, getattr(self, name)))
        if self.lossless not in (True, False):
            raise InputError(f"lossless must be True or False, not {self.lossless!r}")
        object.__setattr__(self, "lossless", bool(self.lossless))
        if self.range_per is not None and not isinstance(self.range_per, str):
            if not isinstance(self.range_per, Integral) or isinstance(self.range_per, bool):
                raise InputError(f"range_per must be an axis or a dimension's name, not {self.range_per!r}")
            object.__setattr__(self, "range_per", int(self.range_per))
        for option, bound in QUALIFIERS.items():
            if getattr(self, option) is not None and getattr(self, bound) is None:
                raise InputError(f"{option} needs {bound}")
        if not self.as_dict():
            raise InputError(f"no bound is assumed: name one of {', '.join(KINDS)}, or lossless=True")

    def as_dict(self) -> dict[str, Any]:
        """Return the keywords that were given."""
        given = ((name, getattr(self, name)) for name in self.__dataclass_fields__)
        return {name: value for name, value in given if value is not None and value is not False}

    def __str__(self) -> str:
        if self.lossless:
            return "lossless"
        return ", ".join(f"{name}={value}".removesuffix(".0") for name, value in self.as_dict().items())

    def level_axis(self, rank: int, dims: tuple[str, ...] | None = None) -> int | None:
        """Return the axis that `range_per` names, counted from the front."""
        axis = self.range_per
        if isinstance(axis, str):
            if axis not in (dims or ()):
                raise InputError(f"range_per={axis!r} is not one of the dimensions {dims or ()}")
            return (dims or ()).index(axis)
        if axis is not None and not -rank <= axis < rank:
            raise InputError(f"range_per={axis} is not an axis of an array of rank {rank}")
        return None if axis is None else axis % rank

    @cached_property
    def each(self) -> tuple[Bound, ...]:
        # The bounds that were named, other than `lossless`.
        return tuple(
            kind(getattr(self, keyword), kind.qualifier and getattr(self, kind.qualifier))
            for keyword, kind in KINDS.items()
            if getattr(self, keyword) is not None
        )

    def tolerance(self, survey: Survey, packing: Packing | None = None, ranges: Survey | None = None) -> Tolerance:
        # The limits, in stored units, that keep every bound on the surveyed values. Ranges come from any `ranges`.
        if self.lossless or not survey.extremes:
            return LOSSLESS
        return Tolerance.of_all(bound.limits(survey, ranges or survey, packing) for bound in self.each)
