"""A folder into a packed tree."""

import os
import posixpath
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import Unpack

from tcompress.base import disk
from tcompress.base.system import system
from tcompress.errors import Error, InputError
from tcompress.files.fingerprints import Fingerprint
from tcompress.files.inputs import Paths, as_paths
from tcompress.files.keywords import FileKeywords
from tcompress.files.plan import work_of
from tcompress.files.policy.fitting import require_named_variables
from tcompress.files.policy.reading import RUN_KEYWORDS, PolicyLike, policy_of
from tcompress.files.removal import DISCARDED, NEEDED, Dependents
from tcompress.files.summary import summarize_file
from tcompress.files.trees.crew import Crew, error_text
from tcompress.files.trees.jobs import FileJob, plan_jobs
from tcompress.files.trees.manifest import Manifest, ManifestLine
from tcompress.files.trees.metadata import make_folder
from tcompress.files.trees.names import OWN_FOLDER, ROOT, folder_of, mirrored
from tcompress.files.trees.packer import Packer
from tcompress.files.trees.replacing import drop_superseded
from tcompress.files.trees.results import FileOutcome, Report, TreeResult
from tcompress.files.trees.walk import TreeEntry, check_target_folder, is_tree, require_folder, walk
from tcompress.files.trees.workshop import Workshop
from tcompress.sources.output import PathLike
from tcompress.spec.keywords import shows_keywords


@shows_keywords
def encode_tree(
    source: Paths,
    target: PathLike,
    *,
    policy: PolicyLike | None = None,
    ratio: float | None = None,
    verify: bool = False,
    remove: bool = False,
    dry_run: bool = False,
    overwrite: bool = False,
    report: Report | None = None,
    **keywords: Unpack[FileKeywords],
) -> TreeResult:
    """Mirror a folder, with each source compressed: `a/x.nc` becomes `a/x.nc.tcz`. All else is copied.

    A second call skips what is finished, and redoes what has changed. A file that fails does not stop the others
    and raises nothing, so test the result. A variable's name that a file lacks is no error.

    Args:
        source: A folder. Several folders and files are mirrored from the folder that holds them all.
        target: The packed tree, which is made if need be. Several jobs may write to it at once.
        policy: A TOML file of keywords and rules, or the mapping that it holds.
        ratio: Find for each file the tightest `range_error` at which it reaches this ratio.
        verify: Measure each archive against its sources, unless that has been done.
        remove: Verify, sync, and then delete each compressed source that no remaining file of the tree needs.
        dry_run: Tell what would be done, with a plan for each archive, and change nothing.
        overwrite: Replace files in `target` that were not made from this folder.
        report: Called with the outcome of each file, as soon as it is known.
    """
    rules, tree = policy_of(policy, {**keywords, "ratio": ratio}), Path(target)
    work = replace(work_of(keywords), cluster=keywords.get("cluster"))
    root, tops = root_of(as_paths(source))
    check_target_folder(tree)
    if inside := next((root / top for top in tops if (root / top).resolve().is_relative_to(tree.resolve())), None):
        raise InputError(f"the output {tree} is the input {inside}, or holds it; choose another folder")
    above = sorted({str(folder) for top in tops for folder in PurePosixPath(top).parents})
    entries = [TreeEntry(path, "folder") for path in above] + list(walk(root, tree, tops))
    manifest = Manifest(tree)  # after the walk, so that it has every source that another job has removed by then
    files = [entry for entry in entries if entry.kind not in ("folder", "special") and not entry.error]
    jobs = plan_jobs(files, rules, manifest, root)
    sources = (([root / job.sources[0]], job.keywords) for job in jobs if job.kind == "archive")
    require_named_variables(rules, sources, (variables() for _, variables in files_seen([], manifest)))
    outcomes, unmade = mirror_folders(entries, root, manifest, dry_run)
    outcomes += [job.failure("its folder could not be made") for job in jobs if folder_of(job.sources[0]) in unmade]
    jobs = [job for job in jobs if folder_of(job.sources[0]) not in unmade]
    for outcome in outcomes if report else ():
        report(outcome)  # type: ignore[misc]
    crew = Crew(work, "encode", jobs, report)
    dependents = Dependents(root / entry.path for entry in files) if remove else None
    running = {name: value for name, value in keywords.items() if name in RUN_KEYWORDS and name != "progress"}
    packer = Packer(root, manifest, crew, running, verify or remove, overwrite, dependents, dry_run)
    for batch in first_names_first(jobs):
        outcomes += crew.run(packer.run, batch)
    if dependents and dry_run:
        outcomes = foresee_removal(outcomes, root, dependents)
    elif dependents:
        outcomes = remove_freed(outcomes, jobs, packer, dependents)
    if not dry_run:
        drop_superseded(manifest)
        Workshop(tree / OWN_FOLDER).sweep()
        manifest.sync()
    return TreeResult.of(tree, outcomes, rules.unmatched(files_seen(outcomes, manifest)))


def root_of(paths: Sequence[Path]) -> tuple[Path, list[str]]:
    """Return the folder to mirror, and the paths within it that were asked for."""
    if len(paths) == 1:
        require_folder(paths[0])
        if not is_tree(paths[0]):
            raise InputError(f"{paths[0]} is one source, and not a folder of them; use encode_file")
        return paths[0], [ROOT]
    real = sorted(path.resolve(strict=True) for path in paths)
    root = Path(os.path.commonpath(real))
    listed = set(real)
    return root, [path.relative_to(root).as_posix() for path in real if listed.isdisjoint(path.parents)]


def mirror_folders(
    entries: Sequence[TreeEntry], root: Path, manifest: Manifest, dry_run: bool
) -> tuple[list[FileOutcome], set[str]]:
    """Make and record the folders. Return the outcomes of all that cannot be packed, and the paths that failed."""
    tree, outcomes, records, failed = manifest.tree, [], [], set()
    # Removing a source changes its folder's time, which is then not the one to restore.
    emptied = {folder_of(stored) for stored, record in manifest.records.items() if record.removed}
    if not dry_run:
        tree.mkdir(exist_ok=True)
        if not any(tree.iterdir()):  # It is no more open to others than its source.
            with suppress(PermissionError):
                tree.chmod(tree.stat().st_mode & (root.stat().st_mode | 0o7700))
        make_folder(tree / OWN_FOLDER)
        Workshop(tree / OWN_FOLDER).sweep()
    for entry in entries:
        stored, name = mirrored(entry.path), posixpath.basename(entry.path)
        try:
            if entry.error or (entry.kind == "folder" and folder_of(entry.path) in failed):
                raise InputError(entry.error or "its folder could not be made")
            if entry.kind == "special" and name.startswith(DISCARDED) and not dry_run:
                system.remove_folder(root / entry.path, ignore_errors=True)
            elif entry.kind == "special":
                note = f"{root / entry.path} is left out: it is a pipe, socket, device, junction or unfinished draft"
                outcomes.append(FileOutcome(stored, [entry.path], "special", "ignored", notes=[note]))
            elif entry.kind == "folder" and not dry_run:
                record = ManifestLine(stored, "folder", (Fingerprint.of_folder(root / entry.path, name),))
                if entry.path != ROOT:
                    make_folder(tree / stored, record.members[0].mode)
                if stored not in manifest.records or (stored not in emptied and record != manifest.records[stored]):
                    records.append(record)
        except (Error, OSError) as error:
            failed.add(entry.path)
            outcomes.append(FileOutcome(stored, [entry.path], entry.kind, "failed", error=error_text(error)))
    if not dry_run:
        manifest.add(*records)
        for folder in {tree.resolve().parent, tree / OWN_FOLDER, *(tree / folder_of(each.stored) for each in records)}:
            disk.sync(folder)
    return outcomes, failed


def first_names_first(jobs: Sequence[FileJob]) -> tuple[list[FileJob], list[FileJob]]:
    """Put off the further names of a file with hard links, which can then share the first one's output."""
    firsts: dict[int, FileJob] = {}
    batches: tuple[list[FileJob], list[FileJob]] = [], []
    for job in jobs:
        inode = job.entries[0].inode
        batches[bool(inode) and firsts.setdefault(inode, job) is not job].append(job)
    return batches


def remove_freed(
    outcomes: list[FileOutcome], jobs: Sequence[FileJob], packer: Packer, dependents: Dependents
) -> list[FileOutcome]:
    """Come back to the sources that were needed only by files which have been removed since."""
    by_stored = {job.stored: job for job in jobs}
    packer = replace(packer, crew=Crew(replace(packer.crew.work, progress=None), "remove", []))

    def is_freed(outcome: FileOutcome) -> bool:
        paths = (packer.root / each for each in outcome.sources)
        is_verified = outcome.kind == "archive" and outcome.status != "failed"
        return is_verified and any(os.path.lexists(path) and not dependents.reason_to_keep(path) for path in paths)

    for _ in jobs:  # Each round frees at least one more.
        freed = {outcome.stored: outcome for outcome in outcomes if is_freed(outcome)}
        if not freed:
            break
        outcomes = [each for each in outcomes if freed.get(each.stored) is not each]
        for again in packer.crew.run(packer.run, [only(by_stored[key], each.sources) for key, each in freed.items()]):
            first = freed[again.stored]
            notes = [note for note in first.notes if NEEDED not in note] + again.notes
            status = again.status if again.status == "failed" else first.status
            outcomes.append(replace(again, status=status, removed=first.removed + again.removed, notes=notes))
    return outcomes


def foresee_removal(outcomes: list[FileOutcome], root: Path, dependents: Dependents) -> list[FileOutcome]:
    def sources(outcome: FileOutcome) -> list[str]:
        return outcome.sources if outcome.kind == "archive" and outcome.status != "failed" else []

    gone = dependents.removable([root / path for outcome in outcomes for path in sources(outcome)])
    return [
        replace(
            each,
            removed=[path for path in sources(each) if root / path in gone],
            notes=each.notes + list(filter(None, (dependents.reason_to_keep(root / p, gone) for p in sources(each)))),
        )
        for each in outcomes
    ]


def only(job: FileJob, sources: Collection[str]) -> FileJob:
    wanted = set(sources)
    return replace(job, entries=[entry for entry in job.entries if entry.path in wanted])


def files_seen(outcomes: Sequence[FileOutcome], manifest: Manifest) -> Iterator[tuple[str, Callable[[], list[str]]]]:
    """Yield every source, also those that earlier runs removed, with a way to list its variables."""

    @lru_cache(maxsize=1)  # The sources of a series come one after another.
    def variables(stored: str) -> list[str]:
        try:
            summary = plans.get(stored) or summarize_file(manifest.tree / stored)
        except (Error, OSError):
            return []
        return [each.name for each in summary.variables]

    plans = {each.stored: each.plan for each in outcomes}
    files = [(each.stored, each.kind, each.sources) for each in outcomes]
    files += [(stored, each.kind, list(each.sources)) for stored, each in manifest.records.items() if each.removed]
    for stored, kind, sources in files:
        yield from ((path, partial(variables, stored) if kind == "archive" else list) for path in sources)
