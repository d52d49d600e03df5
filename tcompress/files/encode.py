"""A file, or a series of files, into one compressed file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from tcompress.errors import InputError
from tcompress.files.inputs import Paths, as_paths
from tcompress.files.keywords import FileKeywords
from tcompress.files.plan import Plan, Planner, planning
from tcompress.files.ratio import RatioSearch, with_ratio
from tcompress.files.refusals import refusal
from tcompress.files.summary import FileSummary, summarize_file
from tcompress.files.write import write_tcz
from tcompress.sources.formats.suffixes import filtered_family
from tcompress.sources.output import PathLike, new_file
from tcompress.spec.keywords import shows_keywords
from tcompress.spec.packing import Packing
from tcompress.spec.safeguards import Safeguards


@shows_keywords
def encode_file(
    source: Paths,
    target: PathLike,
    *,
    ratio: float | None = None,
    overwrite: bool = False,
    **keywords: Unpack[FileKeywords],
) -> FileSummary:
    """Compress a netCDF, HDF5, .npy or raw file. Only its fields are lossy; all else comes back as it was.

    A bound, `keep_zeros` or `fill_value` may be a mapping from variables' names to values, with "*" for the other
    fields. `lossless` may be a list of names.

    Args:
        source: A path or, with `concat`, several.
        target: A .tcz file, or a .nc or .h5 file whose fields go through the HDF5 filter.
        ratio: Find the tightest `range_error` at which the whole file reaches this ratio.
        overwrite: Replace `target` if it exists.
    """
    paths = as_paths(source)
    family = filtered_family(Path(target), paths)
    with new_file(target, overwrite, paths) as draft, planning(paths, with_ratio(keywords, ratio), family) as planner:
        inputs, work = planner.inputs, planner.work
        plans = accepted_plans(planner)

        def write(plans: Mapping[str, Plan]) -> int:
            draft.unlink(missing_ok=True)
            if family:
                from tcompress.files.filtered_write import write_filtered

                write_filtered(draft, family, inputs, plans, work)
            else:
                write_tcz(draft, inputs, plans, work)
            return draft.stat().st_size

        notes = planner.notes(plans)
        if ratio is None:
            write(plans)
        else:
            plans, ratio_notes = RatioSearch(ratio, plans, planner).run(write)
            notes += ratio_notes
        summary = summarize_file(draft)
    variables = [
        replace(each, exact=plans[each.name].exact) if each.name in plans else each for each in summary.variables
    ]
    return replace(summary, path=str(target), variables=variables, notes=summary.notes + notes)


def accepted_plans(planner: Planner) -> dict[str, Plan]:
    """Return the plans, unless a bound is refused."""
    plans = planner.plans()
    if reason := refusal(plans, planner.asked):
        raise InputError(reason)
    return plans


@dataclass(frozen=True)
class VariablePlan:
    """Figures are in physical units."""

    name: str
    raw_bytes: int
    bounds: dict[str, Any]
    exact: str  # why it stays exact, if it does
    minimum: float
    maximum: float
    max_error: float | None  # the largest that the bounds allow, if they limit it
    keep_zeros: bool
    sentinels: tuple[float, ...]
    coords: tuple[str, ...]
    safeguards: Safeguards | None

    @classmethod
    def of(cls, plan: Plan) -> "VariablePlan":
        settings, survey = plan.settings, plan.survey
        tolerance, packing = settings.tolerance(survey), settings.packing or Packing()
        low, high = sorted(float(packing.physical(end)) for end in (survey.minimum, survey.maximum))
        limit = tolerance.largest_error * plan.unit
        described = plan.variable.name, plan.variable.nbytes, settings.bounds.as_dict(), plan.exact, low, high
        kept = tolerance.keep_zeros, survey.sentinels, plan.coords, settings.safeguards(survey)
        return cls(*described, limit if limit < math.inf else None, *kept)


@dataclass(frozen=True)
class FilePlan:
    target: str
    variables: list[VariablePlan]
    carried: dict[str, str]
    notes: list[str]
    refusal: str  # why encoding would be refused, if it would


def plan_file(
    source: Paths, target: PathLike, *, ratio: float | None = None, **keywords: Unpack[FileKeywords]
) -> FilePlan:
    """Tell what `encode_file` would give each variable, and write nothing."""
    paths = as_paths(source)
    with planning(paths, with_ratio(keywords, ratio), filtered_family(Path(target), paths)) as planner:
        plans = planner.plans()
        notes = planner.inputs.whole.notes + planner.notes(plans)
        if ratio is not None:
            plans = RatioSearch(ratio, plans, planner).estimated_plans()
            notes = [*notes, "the bound for --ratio is an estimate from samples; encoding refines it"]
        variables = [VariablePlan.of(plan) for plan in plans.values()]
        return FilePlan(str(target), variables, planner.inputs.whole.carried, notes, refusal(plans, planner.asked))
