"""A file, or a series of files, into one compressed file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tcompress.errors import InputError
from tcompress.files.inputs import Paths, as_paths
from tcompress.files.plan import Plan, planning
from tcompress.files.ratio import RatioSearch, with_ratio
from tcompress.files.summary import FileSummary, summarize_file
from tcompress.files.write import write_tcz
from tcompress.sources.formats.suffixes import filtered_family
from tcompress.sources.output import PathLike, new_file
from tcompress.spec.packing import Packing


def encode_file(
    source: Paths, target: PathLike, *, ratio: float | None = None, force: bool = False, **options: Any
) -> FileSummary:
    """Compress a netCDF, HDF5, .npy or raw file. Only its fields are lossy; all else comes back as it was.

    Args:
        source: a path or, with `concat`, several, which are joined along that dimension in natural order.
        target: a .tcz file, or a .nc or .h5 file whose fields go through the HDF5 filter.
        ratio: find the tightest `range_error` at which the whole file reaches this ratio.
        force: overwrite `target`.

    Options:
        concat: the dimension along which to join the sources.
        shape, dtype, order: the layout of a raw file.
        workers: threads; by default one for each core.
        memory: about how many bytes to use.
        progress: called with a stage's name, its bytes done, and its bytes in all.
        cluster: a `tcompress.plugins.dask.Cluster`, whose workers see the source under the same path.
        And the bounds and options of `tcompress.encode`. A bound, `keep_zeros` or `fill_value` may
            be a mapping from variables' names to values, with "*" for the other fields. `lossless` may be
            a list of names. `coords` names a mesh's coordinates, where the file's attributes do not.
    """
    paths = as_paths(source)
    family = filtered_family(Path(target), paths)
    with new_file(target, force, paths) as draft, planning(paths, family, **with_ratio(options, ratio)) as planner:
        inputs, work = planner.inputs, planner.work
        plans = planner.plans()
        if refusal := planner.refusal(plans):
            raise InputError(refusal)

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

    @classmethod
    def of(cls, plan: Plan) -> "VariablePlan":
        recipe, survey = plan.recipe, plan.survey
        tolerance, packing = recipe.tolerance(survey), recipe.packing or Packing()
        low, high = sorted(x * float(packing.scale) + float(packing.offset) for x in (survey.minimum, survey.maximum))
        limit = min(tolerance.absolute, max(tolerance.level_errors, default=math.inf)) * plan.unit
        figures = low, high, limit if limit < math.inf else None, tolerance.keep_zeros, survey.sentinels
        return cls(plan.variable.name, plan.variable.nbytes, recipe.bounds.as_dict(), plan.exact, *figures, plan.coords)


@dataclass(frozen=True)
class FilePlan:
    target: str
    variables: list[VariablePlan]
    carried: dict[str, str]
    notes: list[str]
    refusal: str  # why encoding would be refused, if it would


def plan_file(source: Paths, target: PathLike, *, ratio: float | None = None, **options: Any) -> FilePlan:
    """Tell what `encode_file` would give each variable, and write nothing."""
    paths = as_paths(source)
    with planning(paths, filtered_family(Path(target), paths), **with_ratio(options, ratio)) as planner:
        plans = planner.plans()
        notes = planner.inputs.whole.notes + planner.notes(plans)
        if ratio is not None:
            plans = RatioSearch(ratio, plans, planner).estimated_plans()
            notes = [*notes, "the bound for --ratio is an estimate from samples; encoding refines it"]
        variables = [VariablePlan.of(plan) for plan in plans.values()]
        return FilePlan(str(target), variables, planner.inputs.whole.carried, notes, planner.refusal(plans))
