"""Tiers: a variable stored within several multiples of its bounds, of which a reader takes as many as it needs.

Tiers are numbered from 0, the coarsest. The last has the bounds themselves, so a variable that was
given no tiers has just tier 0.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from tcompress.errors import InputError
from tcompress.spec.bounds import Bounds

MOST_TIERS = 8  # the last one included
_LARGEST_FACTOR = 1e15
NOT_KEPT = (
    "tiers are kept only by the arrays of a .tcz file, as encode_file and Writer.write store them; "
    "{} cannot be read in part, so leave them out"
)


def checked_factors(given: Any) -> tuple[float, ...]:
    """Return the multiples of the bounds that the coarser tiers have, the largest first.

    >>> checked_factors([10, 100]), checked_factors((100, 10, 1)), checked_factors(30)
    ((100.0, 10.0), (100.0, 10.0), (30.0,))
    """
    factors: list[Any] = [given] if isinstance(given, Real | str | bytes) or not np.iterable(given) else list(given)
    if not all(isinstance(each, Real) and not isinstance(each, bool) for each in factors):
        raise InputError(f"tiers must be numbers, such as (100, 10) for 100 and 10 times the bounds, not {given!r}")
    if odd := [each for each in factors if not 1 <= each <= _LARGEST_FACTOR]:
        raise InputError(f"tiers are multiples of the bounds, from 1 to {_LARGEST_FACTOR:g}, and {odd[0]} is not one")
    coarser = sorted((float(each) for each in factors if each != 1), reverse=True)
    if factors and not coarser:
        raise InputError("tiers are multiples of the bounds, such as 100 and 10; 1 alone adds no tier")
    if twice := [one for one, other in itertools.pairwise(coarser) if one == other]:
        raise InputError(f"tiers has {twice[0]:g} twice")
    if len(coarser) >= MOST_TIERS:
        raise InputError(f"tiers takes at most {MOST_TIERS - 1} multiples of the bounds, not {len(coarser)}")
    return tuple(coarser)


def checked_tier(tier: Any, count: int) -> int:
    """Return the number of a tier, of which a file has `count`."""
    if not isinstance(tier, Integral) or isinstance(tier, bool) or int(tier) < 0:
        raise InputError(f"tier must be a whole number, from 0 for the coarsest, not {tier!r}")
    if int(tier) >= count:
        there = f"its tiers are 0 to {count - 1}" if count > 1 else "it was encoded without tiers"
        raise InputError(f"the file has no tier {tier}: {there}")
    return int(tier)


def loosened(bounds: Bounds, factor: float) -> Bounds:
    """Return the bounds that allow so many times the error. Products are decimal, as users would write them.

    >>> print(loosened(Bounds(abs_error=0.007, psnr=80), 100))
    abs_error=0.7, psnr=40
    """

    def looser(keyword: str, value: float) -> float:
        if keyword == "psnr":
            return max(value - 20 * math.log10(factor), 0.0)
        return min(float(Decimal(repr(value)) * Decimal(repr(factor))), float(np.finfo(float).max))

    values: dict[str, Any] = {bound.keyword: looser(bound.keyword, bound.value) for bound in bounds.each}
    return replace(bounds, **values)


def factors_of(tiers: Sequence[Bounds], bounds: Bounds) -> tuple[float, ...]:
    """Undo `loosened`. Where no factor gives a tier's bounds exactly, return one that keeps them."""

    def factor(tier: Bounds) -> float:
        pairs = ((own.keyword, own.value, other.value) for own, other in zip(tier.each, bounds.each) if other.value)
        found = min((10 ** ((b - a) / 20) if key == "psnr" else a / b for key, a, b in pairs), default=1.0)
        return neat if loosened(bounds, neat := float(f"{found:.12g}")) == tier else found * (1 - 1e-9)

    return tuple(map(factor, tiers))
