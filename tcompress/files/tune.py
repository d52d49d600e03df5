"""What a ladder of bounds would cost and give, before one is chosen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Unpack

from tcompress.base.arguments import not_negative
from tcompress.container.format.compression import compress
from tcompress.errors import InputError
from tcompress.files.inputs import Inputs, Paths
from tcompress.files.keywords import FileKeywords
from tcompress.files.options import refuse_conditions
from tcompress.files.plan import Plan, planning
from tcompress.files.sampling import Sample, SampleEstimate
from tcompress.sources.skeleton import Skeletons, skeleton_size
from tcompress.spec.bounds import Bounds
from tcompress.spec.keywords import shows_keywords

LADDER = (1e-2, 1e-3, 1e-4, 1e-5)
SKELETON_SAMPLE = 1 << 23
FILE_BYTES, VARIABLE_BYTES = 300, 20  # what the container adds, about


@dataclass(frozen=True)
class Rung:
    """Errors are in physical units, as measured on the sample."""

    range_error: float
    ratio: float
    max_error: float
    rms_error: float
    mean_error: float  # the bias: decoded less original


@dataclass(frozen=True)
class FieldTuning:
    """One field, at each bound of the ladder."""

    name: str
    units: str
    raw_bytes: int
    range: float
    rungs: list[Rung]


@dataclass(frozen=True)
class Tuning:
    """What `tune_file` found."""

    ladder: list[float]
    ratios: list[float]  # of the whole file, at each rung
    stored_bytes: list[int]
    sampled: float  # the share of the values that was encoded
    fields: list[FieldTuning]
    exact: dict[str, str]


@shows_keywords
def tune_file(source: Paths, *, ladder: Sequence[float] = LADDER, **keywords: Unpack[FileKeywords]) -> Tuning:
    """Estimate each field's ratio and errors at several bounds.

    Args:
        source: As for `encode_file`, whose keywords this takes too.
        ladder: The values of `range_error` to try.
    """
    ladder = [not_negative("range_error", rung) for rung in ladder]
    if not ladder:
        raise InputError("the ladder needs at least one bound")
    refuse_conditions(keywords, "tune, which estimates sizes from samples")
    with planning(source, {**keywords, "range_error": ladder[0]}) as planner:
        plans, inputs = planner.plans(), planner.inputs
        sample = Sample(plans, planner.work)
        estimates = sample.estimate({name: rungs_of(plan, ladder) for name, plan in plans.items()})
        fields = [tuned(plan, ladder, estimates[name]) for name, plan in plans.items() if not plan.exact]
        fixed = structure_bytes(inputs) + sum(estimates[name][0].stored_bytes for name in plans if plans[name].exact)
    sizes = [
        math.ceil(fixed + sum(estimates[each.name][rung].stored_bytes for each in fields))
        for rung in range(len(ladder))
    ]
    raw = sum(plan.variable.nbytes for plan in plans.values())
    exact = {name: plan.exact for name, plan in plans.items() if plan.exact}
    return Tuning(ladder, [raw / size for size in sizes], sizes, sample.share, fields, exact)


def rungs_of(plan: Plan, ladder: Sequence[float]) -> list[Bounds]:
    bounds = plan.settings.bounds
    return [bounds] if plan.exact else [replace(bounds, range_error=rung) for rung in ladder]


def tuned(plan: Plan, ladder: Sequence[float], estimates: Sequence[SampleEstimate]) -> FieldTuning:
    variable = plan.variable
    rungs = [
        Rung(rung, variable.nbytes / e.stored_bytes, e.max_error, e.rms_error, e.mean_error)
        for rung, e in zip(ladder, estimates)
    ]
    units = str(variable.attrs.get("units", ""))
    return FieldTuning(variable.name, units, variable.nbytes, plan.spread, rungs)


def structure_bytes(inputs: Inputs) -> float:
    """Estimate the compressed skeletons. They hold the attributes, which cost little more in the declarations."""
    start = Skeletons(inputs.files).read(SKELETON_SAMPLE) or b" "
    skeletons = len(compress(start, thorough=True)) * sum(map(skeleton_size, inputs.files)) / len(start)
    return skeletons + FILE_BYTES + VARIABLE_BYTES * len(inputs.whole.variables)
