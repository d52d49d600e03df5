"""One job of `encode_tree`: from its sources to a finished, recorded file, and the removal of the sources.

The steps come in an order that a kill cannot spoil. A draft is verified and synced before it gets its name, the
manifest records it after that, and a source is deleted only once the manifest says that it will be.
"""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tcompress.base import disk
from tcompress.errors import Error, InputError
from tcompress.files.encode import FilePlan, describe_plans, require_verified, write_draft
from tcompress.files.fingerprints import Fingerprint
from tcompress.files.plan import Planner, planning
from tcompress.files.policy.fitting import fitted, variables_of
from tcompress.files.ratio import with_ratio
from tcompress.files.removal import Dependents, remove_source
from tcompress.files.trees.crew import NETCDF_LIBRARY, Crew, error_text, library_turn
from tcompress.files.trees.jobs import FileJob
from tcompress.files.trees.manifest import Manifest, ManifestLine
from tcompress.files.trees.metadata import copy, link_or_copy, put, set_mode_and_time, sync_all
from tcompress.files.trees.reading import value_count
from tcompress.files.trees.replacing import check_replaceable, intact_output
from tcompress.files.trees.results import FileOutcome, Status
from tcompress.files.trees.workshop import Workshop
from tcompress.sources.formats.registry import is_source


@dataclass(frozen=True)
class Packer:
    root: Path
    manifest: Manifest
    crew: Crew
    running: Mapping[str, Any]  # the keywords that say how to run
    verify: bool
    overwrite: bool
    dependents: Dependents | None  # given if sources are to be removed
    dry_run: bool

    def run(self, job: FileJob) -> list[FileOutcome]:
        """Do a job. If some files of a series cannot be read, join the others."""
        try:
            return [self._attempt(job)]
        except Error:
            errors = {each: self._unreadable(job, each.path) for each in job.entries if len(job.entries) > 1}
            if not any(errors.values()):
                raise
        outcomes = [replace(job, entries=[each]).failure(error) for each, error in errors.items() if error]
        rest = replace(job, entries=[each for each, error in errors.items() if not error])
        try:
            return outcomes + ([self._attempt(rest)] if rest.entries else [])
        except (Error, OSError) as error:
            return [*outcomes, rest.failure(error_text(error))]

    def _unreadable(self, job: FileJob, source: str) -> str:
        try:
            variables_of({**job.keywords, "concat": None}, [self.root / source])
        except (Error, OSError) as error:
            return error_text(error)
        return ""

    def _attempt(self, job: FileJob) -> FileOutcome:
        if self.dry_run:
            return self._pack(job, None)
        with Workshop(self.manifest.path.parent).bench(job.stored) as scratch:
            self.manifest.refresh()
            return self._pack(job, scratch)

    def _pack(self, job: FileJob, scratch: Path | None) -> FileOutcome:
        old = self.manifest.records.get(job.stored)
        known = old.sources if old else {}
        # Another job may have removed some since the tree was listed.
        paths = {
            each: self.root / each for each in job.sources if each not in known or os.path.lexists(self.root / each)
        }
        now = {
            each: known[each].renewed(path) if each in known else Fingerprint.of(path) for each, path in paths.items()
        }
        notes: list[str] = []
        status: Status = "skipped"
        if not (record := self._finished(job, old, now, notes)):
            status = "encoded" if job.kind == "archive" else "copied"
            record = ManifestLine(
                job.stored, job.kind, tuple(now.values()), None, str(self.root.resolve()), job.settings
            )
            check_replaceable(record, self.manifest, self.overwrite)
            if scratch is None:
                plan = self._plan(job, list(paths.values())) if job.kind == "archive" else None
                return FileOutcome(job.stored, job.sources, job.kind, status, job.size, plan=plan)
            record = self._publish(self._draft(job, record, scratch / "draft", notes), scratch / "draft")
        elif scratch:
            if self.verify and not record.verified:
                record = self._verified(record, self.manifest.tree / job.stored, notes)
            if record != old or not now.keys() <= self.manifest.owned(record).keys():
                self.manifest.add(record)
        stored_bytes = record.output.size if record.output else 0
        sizes = sum(each.size for each in record.members), stored_bytes
        outcome = FileOutcome(
            job.stored, job.sources, record.kind, status, *sizes, verified=record.verified, notes=notes
        )
        return self._remove(record, outcome, self.dependents) if scratch and self.dependents else outcome

    def _finished(
        self, job: FileJob, old: ManifestLine | None, now: dict[str, Fingerprint], notes: list[str]
    ) -> ManifestLine | None:
        """Return the job's record, with the sources' present modes and times, if nothing is to be redone."""
        if old is None or old.kind != job.kind or not (output := intact_output(old, self.manifest)):
            return None
        known = old.sources
        if any(each not in known or known[each].sha256 != now[each].sha256 for each in now):
            return None
        if job.kind != "archive" and any(known[each] != now[each] for each in now):
            return None  # A copy shows its source's mode and time itself.
        is_whole = not old.removed and self.manifest.owned(old).keys() <= now.keys()
        wanted = job.settings if len(known) > 1 else {k: v for k, v in job.settings.items() if k != "concat"}
        if is_whole and (now.keys() != known.keys() or old.settings not in (wanted, job.settings)):
            return None
        if not is_whole and now and old.settings != wanted:
            notes.append(f"{job.stored} keeps its settings, since the removal of its sources has begun")
        return replace(old, members=tuple((known | now).values()), output=output)

    @contextmanager
    def _planning(self, job: FileJob, paths: Sequence[Path]) -> Iterator[tuple[Planner, float | None]]:
        """Open the sources, and wait for their share of the workers. Yield their planner, and the ratio to reach."""
        with NETCDF_LIBRARY if "engine" in job.keywords else nullcontext():
            keywords, ratio = fitted({**job.keywords, **self.running}, paths)
            with (
                planning(paths, with_ratio(keywords, ratio)) as planner,
                self.crew.share(sum(each.size for each in planner.variables.values())) as planner.work,
            ):
                yield planner, ratio

    def _plan(self, job: FileJob, paths: Sequence[Path]) -> FilePlan:
        with self._planning(job, paths) as (planner, ratio):
            plan = describe_plans(planner, job.stored, ratio)
        if plan.refusal:
            raise InputError(plan.refusal)
        return plan

    def _draft(self, job: FileJob, record: ManifestLine, draft: Path, notes: list[str]) -> ManifestLine:
        paths = [self.root / each for each in record.sources]
        twin = self.manifest.twin(record)
        if twin and intact_output(twin, self.manifest) and job.kind != "link":
            link_or_copy(self.manifest.tree / twin.stored, draft)
        elif job.kind != "archive":
            copy(paths[0], draft)
        else:
            notes += self._encode(job, paths, draft)
        if job.kind == "archive":  # It shows its contents to nobody who could not read all of its sources.
            hidden = [bit for bit in (0o040, 0o004) if not all(each.mode & bit for each in record.members)]
            draft.chmod(stat.S_IMODE(draft.stat().st_mode) & ~sum(bit | bit >> 1 for bit in hidden))
        else:
            set_mode_and_time(draft, replace(record.members[0], mode=record.members[0].mode | stat.S_IRUSR))
        if self.verify or job.kind != "archive":
            record = self._verified(record, draft, notes)
        for path, before in zip(paths, record.members):
            before.check_unchanged(path)
        return record

    def _encode(self, job: FileJob, paths: Sequence[Path], draft: Path) -> list[str]:
        try:
            with self._planning(job, paths) as (planner, ratio):
                return write_draft(draft, planner, ratio).notes
        except InputError as error:
            if all(map(is_source, paths)):
                raise
            raise InputError(f"{error}. A rule with copy = true stores such a file as it is") from error

    def _verified(self, record: ManifestLine, output: Path, notes: list[str]) -> ManifestLine:
        paths = [self.root / each for each in record.sources]
        if record.kind != "archive":
            if not record.members[0].matches(output):
                raise InputError(f"{paths[0]} changed while it was being copied; wait until its writer has finished")
        elif not all(path.exists() for path in paths):
            raise InputError(f"{record.stored} cannot be verified, since some of its sources are gone")
        else:
            with library_turn(paths), self.crew.share(value_count(output)) as work:
                notes += require_verified(output, paths, work)
        return replace(record, verified=True)

    def _publish(self, record: ManifestLine, draft: Path) -> ManifestLine:
        target = self.manifest.tree / record.stored
        sync_all(draft)
        self.crew.check_running()
        self.manifest.begin(record.stored)
        put(draft, target)
        disk.sync(target.parent)
        record = replace(record, output=Fingerprint.of(target))
        self.manifest.add(record)
        return record

    def _remove(self, record: ManifestLine, outcome: FileOutcome, dependents: Dependents) -> FileOutcome:
        if record.kind != "archive" or record.output is None:
            return outcome
        present = [each for each in outcome.sources if os.path.lexists(self.root / each)]
        reasons = {each: dependents.reason_to_keep(self.root / each) for each in present}
        outcome = replace(outcome, notes=outcome.notes + list(filter(None, reasons.values())))
        if all(reasons.values()):
            return outcome
        target, sources = self.manifest.tree / record.stored, record.sources
        if not record.verified or not record.output.matches(target):
            raise InputError(f"{target} has changed since it was verified; delete it, and run again")
        disk.sync(target)
        disk.sync(target.parent)
        if not record.removed:
            self.manifest.add(replace(record, removed=True))
        self.manifest.sync()
        removed = []
        try:
            for source in (each for each, reason in reasons.items() if not reason):
                self.crew.check_running()
                remove_source(self.root / source, sources[source])
                removed.append(source)
        except (Error, OSError) as error:
            if not removed and not record.removed:
                self.manifest.add(record)
            return replace(outcome, status="failed", error=error_text(error), removed=removed)
        return replace(outcome, removed=removed)
