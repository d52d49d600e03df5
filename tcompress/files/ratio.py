"""Finding the tightest bound at which a file reaches a ratio."""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real

from tcompress.errors import InputError
from tcompress.files.keywords import FileKeywords
from tcompress.files.options import EVERY, refuse_conditions
from tcompress.files.plan import Plan, Planner
from tcompress.files.sampling import Sample, sampled_share

FIRST, LOOSEST, TIGHTEST = 1e-3, 0.1, 1e-16
AIM, NEAR, PROMISED = 1.015, 1.03, 1.05  # times the ratio asked for
MOST_TRIES = 16
USUAL_SLOPE = 0.4  # of log ratio against log bound


def with_ratio(keywords: FileKeywords, ratio: float | None) -> FileKeywords:
    """Give every field a `range_error`, for the search to vary."""
    if ratio is None:
        return keywords
    if not isinstance(ratio, Real) or not 1 <= ratio <= sys.float_info.max:
        raise InputError(f"the ratio must be a number of at least 1, not {ratio!r}")
    refuse_conditions(keywords, "--ratio, which estimates sizes from samples")
    given, lossless = keywords.get("range_error") or {}, keywords.get("lossless")
    if not isinstance(given, Mapping) or EVERY in given or lossless is True or EVERY in (lossless or ()):
        raise InputError("--ratio chooses the whole file's --range-error; give one or the other, and no --lossless")
    return {**keywords, "range_error": {EVERY: FIRST, **given}}


def search(ratio_at: Callable[[float], float], target: float, start: float, slope: float) -> dict[float, float]:
    """Try bounds until one gives just over the target, or none can. Return the ratio of each bound tried."""
    tried: dict[float, float] = {}
    bound = start
    while bound not in tried and len(tried) < MOST_TRIES:
        ratio = tried[bound] = ratio_at(bound)
        if target <= ratio <= NEAR * target:
            break
        low = max((b for b, r in tried.items() if r < target), default=None)
        high = min((b for b, r in tried.items() if r >= target), default=None)
        if len(tried) > 1:
            slope = slope_of(tried)
        bound *= math.exp(max(min(math.log(AIM * target / ratio) / slope, 8), -8))
        if low and high:
            # Near a jump in size the secant creeps, so later tries must cut the bracket well.
            margin = 0.02 if len(tried) < 5 else 0.35
            least, most = sorted(low * (high / low) ** share for share in (margin, 1 - margin))
            bound = min(max(bound, least), most)
        bound = float(f"{min(max(bound, TIGHTEST), LOOSEST):.3g}")
    return tried


def slope_of(tried: Mapping[float, float]) -> float:
    """Take the slope between the last two tries."""
    if len(tried) < 2:
        return USUAL_SLOPE
    (a, at_a), (b, at_b) = list(tried.items())[-2:]
    return max(math.log(at_b / at_a) / math.log(b / a), 0.01)


class RatioSearch:
    """One `range_error` for all fields that have none of their own. The ratio is the whole file's."""

    def __init__(self, target: float, plans: Mapping[str, Plan], planner: Planner) -> None:
        self.target, self.plans, self.work = target, plans, planner.work
        own = planner.asked.own
        self.free = [name for name, plan in plans.items() if not plan.exact and "range_error" not in own.get(name, {})]
        self.raw_bytes = sum(plan.variable.nbytes for plan in plans.values())
        if not self.free:
            raise InputError("--ratio has no field whose bound it could choose; --dry-run with a bound shows why")

    def plans_at(self, bound: float) -> dict[str, Plan]:
        def at(plan: Plan) -> Plan:
            if bound == TIGHTEST:
                return plan.kept_exact("ratio reached")
            return plan.with_bounds(replace(plan.settings.bounds, range_error=bound))

        return {name: at(plan) if name in self.free else plan for name, plan in self.plans.items()}

    def _search_samples(self) -> dict[float, float]:
        sample = Sample(self.plans, self.work)

        def size(plans: Mapping[str, Plan], names: list[str]) -> float:
            estimates = sample.estimate({name: [plans[name].settings.bounds] for name in names})
            return sum(estimate.stored_bytes for (estimate,) in estimates.values())

        fixed = size(self.plans, [name for name in self.plans if name not in self.free])
        return search(
            lambda bound: self.raw_bytes / (fixed + size(self.plans_at(bound), self.free)),
            self.target,
            FIRST,
            USUAL_SLOPE,
        )

    def estimated_plans(self) -> dict[str, Plan]:
        return self.plans_at(list(self._search_samples())[-1])

    def run(self, write: Callable[[Mapping[str, Plan]], int]) -> tuple[dict[str, Plan], list[str]]:
        """Leave the right file written; `write` returns a file's size. Return the plans, and any notes."""
        guesses = self._search_samples() if sampled_share(self.plans) < 0.5 else {FIRST: math.nan}
        tried = search(
            lambda bound: self.raw_bytes / write(self.plans_at(bound)),
            self.target,
            list(guesses)[-1],
            slope_of(guesses),
        )
        reaching = [bound for bound, ratio in tried.items() if ratio >= self.target]
        if not reaching:
            raise InputError(self._why_not(max(tried), tried[max(tried)]))
        best = min(reaching, key=lambda bound: (tried[bound] > PROMISED * self.target, bound))
        if best != list(tried)[-1]:
            write(self.plans_at(best))
        notes = []
        if tried[best] > PROMISED * self.target:
            tight = "with no loss at all" if best == TIGHTEST else "because the size jumps between neighbouring bounds"
            notes.append(f"the ratio is more than 5% above {self.target:g} {tight}")
        return self.plans_at(best), notes

    def _why_not(self, bound: float, ratio: float) -> str:
        fixed = [plan.variable for name, plan in self.plans.items() if name not in self.free]
        largest = sorted(fixed, key=lambda variable: -variable.nbytes)[:5]
        share = sum(variable.nbytes for variable in fixed) / self.raw_bytes
        why = f"a ratio of {self.target:g} is out of reach: even --range-error {bound:g} gives only {ratio:.3g}"
        why += ". Structure, missing values, zeros and any other bounds are kept at any ratio"
        if share * self.target > 0.1:
            why += f", as are {', '.join(variable.name for variable in largest)} ({share:.1%} of the values)"
        return why
