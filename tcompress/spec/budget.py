"""Sharing a bound between an encoding and another error that the same values get, before or after it."""

import math
from dataclasses import dataclass, replace

from tcompress.spec.bound_kinds import MARGIN, ratio
from tcompress.spec.bounds import Bounds
from tcompress.spec.packing import Packing
from tcompress.spec.survey import Survey


@dataclass(frozen=True)
class OtherError:
    """Limits on the error that is not the encoding's own, in physical units."""

    largest: float
    rms: float
    bounds: Bounds | None = None  # that it is known to keep


def as_share(keyword: str, value: float) -> float:
    """Return a bound as a figure that grows in proportion to the errors."""
    return 10 ** (-value / 20) if keyword == "psnr" else value


def with_shares(bounds: Bounds, shares: dict[str, float]) -> Bounds:
    """Undo `as_share` for each bound."""
    values = {key: -20 * math.log10(max(share, 1e-300)) if key == "psnr" else share for key, share in shares.items()}
    return replace(bounds, **{key: max(value, 0.0) for key, value in values.items()})  # type: ignore[arg-type]


def spent(bounds: Bounds, other: OtherError, survey: Survey, packing: Packing | None = None) -> dict[str, float]:
    """Return, as shares, the most that the other error may reach of each bound.

    The survey is of the values that have that error. Their range lies within the originals'. Their magnitudes, and the
    range of a level or a component, may exceed the originals' by the error.
    """
    packing, error, known = packing or Packing(), other.largest, other.bounds or Bounds(lossless=True)
    spread = survey.spread * packing.unit
    low, high = sorted(float(packing.physical(end)) for end in (survey.minimum, survey.maximum))
    parts = survey.parts
    is_divided = parts is not None and (parts.level_axis is not None or parts.components is not None)
    narrowest = min(map(min, parts.spreads()[1])) * packing.unit - 2 * error if parts and is_divided else spread
    smallest = max(0.0 if survey.imaginary else max(low, -high) - error, bounds.floor or 0.0)
    shares = {
        "abs_error": error,
        "rms_error": other.rms,
        "range_error": ratio(error, max(narrowest, 0.0)),
        "pointwise_rel_error": ratio(error, smallest),
        "psnr": ratio(other.rms, spread),
        "l2_error": ratio(other.rms, max(survey.magnitude * packing.unit - other.rms, 0.0)),
    }
    covers = {
        "range_error": bounds.range_per in (None, known.range_per),
        "pointwise_rel_error": (known.floor or 0.0) <= (bounds.floor or 0.0),
    }
    for bound in known.each:
        if covers.get(bound.keyword, True):
            shares[bound.keyword] = min(shares[bound.keyword], as_share(bound.keyword, bound.value))
    return {bound.keyword: shares[bound.keyword] for bound in bounds.each}


def left(bounds: Bounds, shares: dict[str, float]) -> dict[str, float]:
    """Return the share of each bound that remains beside those that are spent. It is negative if there is none.

    A relative bound is applied to ranges and magnitudes that the other error may have raised, by twice its share.

    >>> {key: round(share, 6) for key, share in left(Bounds(abs_error=0.2), {"abs_error": 0.05}).items()}
    {'abs_error': 0.15}
    """
    remaining = {}
    for bound in bounds.each:
        share = shares[bound.keyword]
        rest = (as_share(bound.keyword, bound.value) - share) * MARGIN
        remaining[bound.keyword] = rest / (1 + 2 * share * bound.is_relative) if rest > 0 else rest
    return remaining


def before_rounding(bounds: Bounds, rounding: float, survey: Survey) -> Bounds:
    """Return the bounds for values that will be moved to the nearest point of a grid on which the originals lie.

    That adds at most `rounding` to an error, and at most doubles it.
    """
    if not rounding or bounds.lossless or not survey.extremes:
        return bounds
    rest = left(bounds, spent(bounds, OtherError(rounding, rounding), survey))
    halves = {bound.keyword: as_share(bound.keyword, bound.value) * 0.499 for bound in bounds.each}
    return with_shares(bounds, {key: max(half, rest[key]) for key, half in halves.items()})
