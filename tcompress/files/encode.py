"""A file, or a series of files, into one compressed file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Unpack

from tcompress.errors import CorruptError, InputError
from tcompress.files.fingerprints import Fingerprint
from tcompress.files.inputs import Paths, as_paths
from tcompress.files.keywords import FileKeywords
from tcompress.files.options import refuse_conditions
from tcompress.files.plan import Plan, Planner, planning
from tcompress.files.policy.fitting import fitted
from tcompress.files.policy.reading import RUN_KEYWORDS, PolicyLike, policy_of
from tcompress.files.policy.rules import Policy, merged
from tcompress.files.ratio import RatioSearch, with_ratio
from tcompress.files.refusals import refusal
from tcompress.files.removal import Dependents, remove_source
from tcompress.files.revising.append import append_files
from tcompress.files.revising.loosen import is_archive, write_loosened
from tcompress.files.summary import FileSummary, summarize_file
from tcompress.files.verify import complaints, verify_file
from tcompress.files.work import Work
from tcompress.files.write import write_tcz
from tcompress.sources.formats.suffixes import filtered_family
from tcompress.sources.model import listing
from tcompress.sources.output import PathLike, new_file
from tcompress.spec.keywords import shows_keywords
from tcompress.spec.packing import Packing
from tcompress.spec.points import names_in
from tcompress.spec.safeguards import Safeguards


@dataclass(frozen=True)
class EncodedFile(FileSummary):
    """What `encode_file` wrote, and what became of the sources."""

    verified: bool = False
    removed: list[str] = field(default_factory=list)


@shows_keywords
def encode_file(
    source: Paths,
    target: PathLike,
    *,
    ratio: float | None = None,
    policy: PolicyLike | None = None,
    verify: bool = False,
    remove: bool = False,
    append: bool = False,
    overwrite: bool = False,
    **keywords: Unpack[FileKeywords],
) -> EncodedFile:
    """Compress a netCDF, HDF5, .npy or raw file. Only its fields are lossy; all else comes back as it was.

    A bound, `keep_zeros` or `fill_value` may be a mapping from variables' names to values, with "*" for the other
    fields. `lossless` may be a list of names.

    Args:
        source: A path or, with `concat` or `append`, several. A .tcz file is encoded again within looser bounds.
        target: A .tcz file, or a .nc or .h5 file whose fields go through the HDF5 filter.
        ratio: Find the tightest `range_error` at which the whole file reaches this ratio.
        policy: A TOML file of keywords and rules, as `encode_tree` takes, or the mapping that it holds.
        verify: Measure the output against the source, and write nothing unless it passes.
        remove: Verify, sync, and then delete the source, unless another file in its folder needs it.
        append: Add the sources to the joined archive `target`, under its recorded settings.
        overwrite: Replace `target` if it exists.
    """
    paths = as_paths(source)
    keywords, ratio = under_policy(policy, paths, keywords, ratio)
    result, originals = write_file(paths, Path(target), keywords, ratio, verify or remove, overwrite, append)
    return without_sources([(result, originals)])[0] if remove else result


def under_policy(
    policy: Policy | PolicyLike | None, paths: Sequence[Path], keywords: FileKeywords, ratio: float | None
) -> tuple[FileKeywords, float | None]:
    """Return the keywords and the ratio for sources that are in no tree."""
    if policy is None:
        return keywords, ratio
    rules = policy if isinstance(policy, Policy) else policy_of(policy, {**keywords, "ratio": ratio})
    first, *others = map(rules.rules_for_file, paths)
    if odd := next((path for path, own in zip(paths[1:], others) if own != first), None):
        raise InputError(f"{odd} and {paths[0]} fall under different rules, and so cannot be joined")
    chosen = merged(first)
    if chosen.get("copy"):
        raise InputError(f"the policy says to copy {paths[0]} as it is, and not to encode it")
    if len(paths) == 1 and not keywords.get("concat"):
        chosen.pop("concat", None)
    return fitted(chosen | {name: value for name, value in keywords.items() if name in RUN_KEYWORDS}, paths)


def write_file(
    paths: Sequence[Path],
    target: Path,
    keywords: FileKeywords,
    ratio: float | None,
    verify: bool,
    overwrite: bool,
    append: bool = False,
) -> tuple[EncodedFile, dict[Path, Fingerprint]]:
    """Write and sync the output. Return also the fingerprints of the sources that it was verified against."""
    if append and grows(paths, target, keywords, ratio, overwrite):
        return write_appended(paths, target, keywords, verify)
    if any(map(is_archive, paths)):
        return write_looser(paths, target, keywords, ratio, verify, overwrite), {}
    family = filtered_family(target, paths)
    with new_file(target, overwrite, paths) as draft:
        originals = {path: Fingerprint.of(path.resolve()) for path in paths if verify and path.exists()}
        with planning(paths, with_ratio(keywords, ratio), family) as planner:
            summary = write_draft(draft, planner, ratio)
        notes = require_verified(draft, paths, planner.work) if verify else []
        for path, before in originals.items():
            before.check_unchanged(path.resolve())
    summary = replace(summary, path=str(target), notes=summary.notes + notes)
    return EncodedFile(**vars(summary), verified=verify), originals


def grows(paths: Sequence[Path], target: Path, keywords: FileKeywords, ratio: float | None, overwrite: bool) -> bool:
    """Tell whether an append has an archive to add to, or begins one."""
    if overwrite or ratio is not None:
        raise InputError(f"--append keeps what the archive has, so it takes no {'--force' if overwrite else '--ratio'}")
    if filtered_family(target, paths) or any(map(is_archive, paths)) or (target.exists() and not is_archive(target)):
        raise InputError("--append adds files that are not compressed yet to a .tcz file")
    refuse_conditions({**keywords, "thresholds": None}, "--append; join all the files at once with --concat")
    if not target.exists() and not keywords.get("concat"):
        raise InputError(f"there is no archive {target} to append to; with --concat and a bound, --append begins one")
    return target.exists()


def write_appended(
    paths: Sequence[Path], target: Path, keywords: FileKeywords, verify: bool
) -> tuple[EncodedFile, dict[Path, Fingerprint]]:
    originals = {path: Fingerprint.of(path.resolve()) for path in paths if verify and path.exists()}
    notes = append_files(paths, target, keywords, verify)
    for path, before in originals.items():
        before.check_unchanged(path.resolve())
    summary = summarize_file(target)
    return EncodedFile(**vars(replace(summary, notes=summary.notes + notes)), verified=verify), originals


def write_looser(
    paths: Sequence[Path], target: Path, keywords: FileKeywords, ratio: float | None, verify: bool, overwrite: bool
) -> EncodedFile:
    if len(paths) > 1 or ratio is not None or filtered_family(target, paths):
        raise InputError("a .tcz file is loosened alone, into another .tcz file, and by bounds rather than by --ratio")
    if verify:
        raise InputError(
            f"--verify and --rm measure against the original, which {paths[0]} is not; "
            f"if you still have that, run `tcompress verify {target} ORIGINAL` afterwards"
        )
    with new_file(target, overwrite, paths) as draft:
        notes = write_loosened(draft, paths[0], keywords)
        summary = summarize_file(draft)
    return EncodedFile(**vars(replace(summary, path=str(target), notes=summary.notes + notes)))


def write_draft(draft: Path, planner: Planner, ratio: float | None) -> FileSummary:
    inputs, work, family = planner.inputs, planner.work, planner.filtered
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
    return replace(summary, variables=variables, notes=summary.notes + notes)


def require_verified(archive: Path, originals: Sequence[Path] | None, work: Work) -> list[str]:
    """Raise an error unless an archive passes `verify_file`. Return the remarks on what could not be checked."""
    result = verify_file(archive, originals, workers=work.workers, memory=work.memory, progress=work.progress)
    if not result:
        raise CorruptError(f"verification failed: {listing(complaints(result.faults, result.variables), 3)}")
    return result.notes


def without_sources(written: Sequence[tuple[EncodedFile, Mapping[Path, Fingerprint]]]) -> list[EncodedFile]:
    """Delete the sources of verified outputs, and note in each result which went and which had to stay."""
    left = {path: each for _, originals in written for path, each in originals.items()}
    dependents = Dependents.beside(left)
    for path in dependents.removable(left):
        remove_source(path, left.pop(path))
    return [
        replace(
            result,
            removed=[str(path) for path in originals if path not in left],
            notes=result.notes + [dependents.reason_to_keep(path) for path in originals if path in left],
        )
        for result, originals in written
    ]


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
    piles: tuple[float, ...]
    ordered: bool
    tiers: tuple[float, ...]  # the coarser tiers' multiples of the bounds

    @classmethod
    def of(cls, plan: Plan) -> "VariablePlan":
        settings, survey = plan.settings, plan.survey
        tolerance, packing = settings.tolerance(survey), settings.packing or Packing()
        low, high = sorted(float(packing.physical(end)) for end in (survey.minimum, survey.maximum))
        limit = tolerance.largest_error * plan.unit
        described = plan.variable.name, plan.variable.nbytes, settings.bounds.as_dict(), plan.exact, low, high
        guards = settings.safeguards(survey) or Safeguards()
        kept = tolerance.keep_zeros, survey.sentinels, names_in(plan.coords), guards.piles, bool(tolerance.ordered)
        return cls(*described, limit if limit < math.inf else None, *kept, settings.tiers)


@dataclass(frozen=True)
class FilePlan:
    """What encoding a file would do, as a dry run shows it."""

    target: str
    variables: list[VariablePlan]
    carried: dict[str, str]
    notes: list[str]
    refusal: str  # why encoding would be refused, if it would


def plan_file(
    source: Paths,
    target: PathLike,
    *,
    ratio: float | None = None,
    policy: PolicyLike | None = None,
    **keywords: Unpack[FileKeywords],
) -> FilePlan:
    """Tell what `encode_file` would give each variable, and write nothing."""
    paths = as_paths(source)
    if any(map(is_archive, paths)):
        raise InputError(f"--dry-run does not take a compressed file; `tcompress info {paths[0]}` shows its errors")
    keywords, ratio = under_policy(policy, paths, keywords, ratio)
    with planning(paths, with_ratio(keywords, ratio), filtered_family(Path(target), paths)) as planner:
        return describe_plans(planner, target, ratio)


def describe_plans(planner: Planner, target: PathLike, ratio: float | None) -> FilePlan:
    plans = planner.plans()
    notes = planner.inputs.whole.notes + planner.notes(plans)
    if ratio is not None:
        plans = RatioSearch(ratio, plans, planner).estimated_plans()
        notes = [*notes, "the bound for --ratio is an estimate from samples; encoding refines it"]
    variables = [VariablePlan.of(plan) for plan in plans.values()]
    return FilePlan(str(target), variables, planner.inputs.whole.carried, notes, refusal(plans, planner.asked))
