"""The error bounds that users name, and the tolerance that keeps them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

from tcompress.base.arguments import not_negative
from tcompress.errors import InputError
from tcompress.spec.bound_kinds import KINDS, QUALIFIERS, Bound
from tcompress.spec.packing import Packing
from tcompress.spec.survey import Survey
from tcompress.spec.thresholds import checked_thresholds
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
    # Conditions, which hold beside the bounds on the values.
    thresholds: tuple[float, ...] | None = None
    limits: str | None = None  # where each cell's `abs_error` came from, "array" or "@name"; that field is the largest
    derived: tuple[tuple[str, float], ...] | None = None  # expressions with their limits; a mapping may be given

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
        if self.thresholds is not None:
            object.__setattr__(self, "thresholds", checked_thresholds(self.thresholds))
        if self.derived is not None:
            object.__setattr__(self, "derived", checked_expressions(self.derived))
        if not (self.lossless or self.each):
            hint = (
                f"{self.conditions[0]} leaves the values themselves free" if self.conditions else "no bound is assumed"
            )
            raise InputError(f"{hint}: name one of {', '.join(KINDS)}, or lossless=True")

    def as_dict(self) -> dict[str, Any]:
        """Return the keywords that were given."""
        given = ((name, getattr(self, name)) for name in self.__dataclass_fields__)
        found = {name: value for name, value in given if value is not None and value is not False}
        return found | {"derived": dict(self.derived)} if self.derived else found

    @cached_property
    def conditions(self) -> list[str]:
        """Which of `thresholds`, an array for `abs_error`, and `derived` were given."""
        given = {"thresholds": self.thresholds, "an array for abs_error": self.limits, "derived": self.derived}
        return [name for name, value in given.items() if value]

    @property
    def reaches_beyond_chunks(self) -> bool:
        """Whether encoding a chunk takes other values than its own."""
        return bool(self.limits or self.derived)

    def refusal(self, where: str) -> InputError:
        """Return the error of a place that cannot keep the last of the conditions."""
        return InputError(f"{self.conditions[-1]} cannot be kept {where}")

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


def checked_expressions(given: Any) -> tuple[tuple[str, float], ...] | None:
    """Return each expression's text with its limit, or None if there are none."""
    if isinstance(given, tuple) and all(isinstance(each, tuple) and len(each) == 2 for each in given):
        given = dict(given)
    if not isinstance(given, Mapping) or not all(isinstance(text, str) for text in given):
        raise InputError(f'derived must map expressions to their limits, as in {{"x**2": 0.1}}, not {given!r}')
    return tuple((text, not_negative(f"the limit of {text!r}", limit)) for text, limit in given.items()) or None
