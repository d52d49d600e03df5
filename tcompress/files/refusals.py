"""Absolute bounds that would wipe a field out, and so were nearly always meant in other units or for other fields."""

import math
from collections.abc import Mapping

from tcompress.files.options import FileOptions, option, varies_by_cell
from tcompress.files.plan import Plan
from tcompress.sources.conventions import text
from tcompress.sources.model import listing
from tcompress.spec.bound_kinds import KINDS

LARGEST_SHARE = 0.1  # of any field's range, that one absolute bound for a whole file may be


def refusal(plans: Mapping[str, Plan], asked: FileOptions) -> str:
    """Say why the bounds are refused, if they are. A relative bound that goes with an absolute one makes it safe."""
    exposed = {
        name: plan
        for name, plan in plans.items()
        if plan.spread > 0 and not any(bound.is_relative for bound in plan.settings.bounds.each)
        if not plan.settings.bounds.limits
    }
    absolute = [keyword for keyword, kind in KINDS.items() if not kind.is_relative]
    reasons = (check(keyword, exposed, asked) for check in (_of_shared_bound, _of_own_bound) for keyword in absolute)
    return next(filter(None, reasons), "")


def _of_shared_bound(keyword: str, plans: Mapping[str, Plan], asked: FileOptions) -> str:
    limit = asked.everywhere.get(keyword, 0)
    if varies_by_cell(keyword, limit):
        return ""
    harmed = {
        name: plan.spread
        for name, plan in plans.items()
        if LARGEST_SHARE * plan.spread < limit and name not in asked.named and keyword not in asked.own.get(name, {})
    }
    if not harmed:
        return ""
    worst = min(harmed, key=harmed.__getitem__)
    listed = listing([f"{name} ({spread:.3g})" for name, spread in harmed.items()], 8)
    return (
        f"{option(keyword)} {limit:g} is more than a tenth of the range of {listed}. "
        f"Give each its own bound, as in {_suggestion(keyword, plans[worst])}, or add --range-error 1e-3"
    )


def _of_own_bound(keyword: str, plans: Mapping[str, Plan], asked: FileOptions) -> str:
    """A bound beyond a field's whole range was nearly always meant in other units."""
    for name, plan in plans.items():
        if (limit := asked.own.get(name, {}).get(keyword) or 0) > plan.spread:
            units = text(plan.variable.attrs, "units") or "in the file's own units"
            return (
                f"{option(keyword)} {limit:g} is more than the whole range of {name}, which is "
                f"{plan.spread:.3g} {units}. Give the bound in those units, "
                f"as in {_suggestion(keyword, plan)}, or add --range-error 1e-3"
            )
    return ""


def _suggestion(keyword: str, plan: Plan) -> str:
    """Spell out a bound of about a thousandth of a field's range."""
    return f"{option(keyword)} {plan.variable.name}={10.0 ** math.floor(math.log10(plan.spread) - 3):g}"
