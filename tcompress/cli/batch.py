"""`encode` of files that are named one by one."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

import click

from tcompress.base import disk
from tcompress.cli import printable, show
from tcompress.errors import Error, InputError
from tcompress.files.encode import EncodedFile, plan_file, under_policy, without_sources, write_file
from tcompress.files.keywords import FileKeywords
from tcompress.files.policy.fitting import require_named_variables
from tcompress.files.policy.patterns import absolute_name
from tcompress.files.policy.reading import policy_of
from tcompress.files.policy.rules import Policy, merged
from tcompress.files.trees.jobs import shared_stem
from tcompress.sources.formats.suffixes import format_of_suffix
from tcompress.sources.formats.zarr.store import is_plain_folder
from tcompress.sources.output import check_target


@dataclass(frozen=True)
class Batch:
    verify: bool
    remove: bool
    dry_run: bool
    overwrite: bool
    as_json: bool
    append: bool = False

    def run(self, paths: list[Path], output: Path | None, policy: Path | None, keywords: dict[str, Any]) -> None:
        """Encode each file or series. Among several, one that fails or lacks a variable does not stop the others."""
        is_one = len(paths) == 1 or "concat" in keywords or self.append
        rules = None if is_one and not policy else policy_of(policy, keywords)
        jobs = [paths] if is_one or rules is None else series_of(paths, rules)
        targets = targets_for(jobs, output)
        if rules:
            require_named_variables(rules, ((job, merged(rules.rules_for_file(job[0]))) for job in jobs))
        results, written, failures = list[Any](), [], 0
        for job, target in zip(jobs, targets):
            try:
                result, originals = self._encode(job, target, rules, dict(keywords), paths)
            except (Error, OSError) as error:
                if len(jobs) == 1:
                    raise
                click.echo(printable(f"FAILED: {job[0]}: {error}"), err=True)
                results.append({"path": str(target), "source_files": list(map(str, job)), "error": str(error)})
                failures += 1
                continue
            results.append(result)
            written.append((job, result, originals))
            if not self.as_json:
                (show.print_plan if self.dry_run else print_encoded)(result)
        seen = ((absolute_name(p), partial(names_in, result)) for job, result, _ in written for p in job)
        for note in rules.unmatched(seen, anywhere=True) if rules and not failures else ():
            click.echo(printable(f"note: {note}"), err=self.as_json)
        if self.remove and not self.dry_run:
            after = {each.path: each for each in without_sources([each[1:] for each in written])}
            for before, result in zip((each[1] for each in written), after.values()) if not self.as_json else ():
                for line in [f"removed {path}" for path in result.removed] + result.notes[len(before.notes) :]:
                    show.say(line)
            results = [after[each.path] if isinstance(each, EncodedFile) else each for each in results]
        if self.as_json:
            show.print_json(results if len(results) > 1 else results[0])
        if refusals := [result.refusal for _, result, _ in written if self.dry_run and result.refusal]:
            raise InputError(refusals[0])
        if failures:
            raise InputError(f"{failures:,} of {len(jobs):,} failed")

    def _encode(
        self, job: list[Path], target: Path, rules: Policy | None, given: dict[str, Any], inputs: Sequence[Path]
    ) -> tuple[Any, Any]:
        with show.progress_bar() as progress:
            ratio = given.pop("ratio", None)
            keywords, ratio = under_policy(rules, job, cast(FileKeywords, given | {"progress": progress}), ratio)
            if self.dry_run:
                return plan_file(job, target, ratio=ratio, **keywords), {}
            with folders_for(target, len(inputs) > len(job)):
                if not self.append:
                    check_target(target, self.overwrite, inputs)
                return write_file(job, target, keywords, ratio, self.verify or self.remove, self.overwrite, self.append)


def names_in(result: Any) -> list[str]:
    return [each.name for each in result.variables]


def print_encoded(result: EncodedFile) -> None:
    show.print_summary(result)
    if result.verified:
        show.say(f"{result.path} is verified")


def series_of(paths: Sequence[Path], policy: Policy) -> list[list[Path]]:
    """Put together the files of one folder that a rule joins."""
    series: dict[Any, list[Path]] = {}
    for path in paths:
        rules = policy.rules_for_file(path)
        series.setdefault((path.parent, rules) if "concat" in merged(rules) else path, []).append(path)
    return list(series.values())


def targets_for(jobs: Sequence[Sequence[Path]], output: Path | None) -> list[Path]:
    """Name each output. Those that would be equal keep their source's suffix or, if need be, its folders."""
    if output is not None and not is_plain_folder(output):
        if len(jobs) > 1:
            raise InputError("several files go into one only with --concat DIMENSION; or give -o a folder, as in out/")
        return [output]
    folders = [Path(os.path.abspath(job[0].parent)) for job in jobs]  # noqa: PTH100  (links keep their names)
    top = os.path.commonpath(folders)
    below = [folder.relative_to(top) if output else Path() for folder in folders]
    targets = [(output or job[0].parent) / f"{stem_of(job)}.tcz" for job in jobs]
    for with_folders in (True, False):
        counts, places = Counter(targets), Counter(zip(targets, below))
        for index, (job, target) in enumerate(zip(jobs, targets)):
            if with_folders and counts[target] > places[target, below[index]]:
                targets[index] = target.parent / below[index] / target.name
            elif not with_folders and counts[target] > 1:
                targets[index] = target.with_name(f"{job[0].name}.tcz")
    if (most := Counter(targets).most_common(1)[0])[1] > 1:
        raise InputError(f"two of the files would become {most[0]}; encode their folder instead")
    return targets


def stem_of(paths: Sequence[Path]) -> str:
    # A suffix that names no format may be a step's number or a part of a date.
    stems = [path.stem if format_of_suffix(path) else path.name for path in paths]
    return stems[0] if len(paths) == 1 else shared_stem(stems) or "joined"


@contextmanager
def folders_for(target: Path, is_among_several: bool) -> Iterator[None]:
    """Make the folders that keep an output apart from others of its name, for good only if it is written."""
    new = [folder for folder in target.parents if is_among_several and not folder.exists()]
    for folder in reversed(new):
        folder.mkdir()
        disk.sync(folder.parent)
    try:
        yield
    except BaseException:
        for folder in new:
            folder.rmdir()
        raise
