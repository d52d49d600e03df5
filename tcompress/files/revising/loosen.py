"""Encoding an archive again, within looser bounds that hold against its first original."""

import math
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tcompress.base.boxes import Box
from tcompress.container.format.entry import Entry
from tcompress.container.format.frames import MAGIC
from tcompress.container.format.loss import Loss
from tcompress.container.format.metadata import Declaration
from tcompress.container.read.variable import StoredVariable
from tcompress.container.write.draft import Draft
from tcompress.errors import InputError
from tcompress.files.archives.losses import loss_of, stored_loss
from tcompress.files.archives.members import archive_source, member_source, seams_of
from tcompress.files.archives.origin import ON_GRID_NOTE, rounding_of
from tcompress.files.archives.tcz import TczArchive
from tcompress.files.inputs import Inputs
from tcompress.files.keywords import FileKeywords
from tcompress.files.options import AS_ASKED, NO_BOUND, FileOptions, option, refuse_conditions
from tcompress.files.plan import Plan, Planner, work_of
from tcompress.files.recorded import recorded_settings, with_recorded_piles, without_promise
from tcompress.files.refusals import refusal
from tcompress.files.revising.copying import Chunks, Copy, about, own_chunk
from tcompress.files.revising.options import check_kept
from tcompress.files.sharing.encoding import encode_group
from tcompress.files.sharing.groups import groups_of
from tcompress.pipeline import sequence
from tcompress.pipeline.executor import Blocks
from tcompress.pipeline.surveyor import Surveyor
from tcompress.sources.formats.registry import head_of
from tcompress.sources.layout import LAYOUT_KEYWORDS
from tcompress.sources.model import listing
from tcompress.spec import budget
from tcompress.spec.bounds import Bounds
from tcompress.spec.keywords import check_names
from tcompress.spec.points import names_in
from tcompress.spec.safeguards import Safeguards

# Chunks stay as they are unless at least this much of a bound is left, for each part that is spent.
WORTH_TRYING = 0.5


class Loosening(NamedTuple):
    declaration: Declaration
    plan: Plan | None  # with the part of the bounds that is left; or none, if the chunks stay


def is_archive(path: Path) -> bool:
    return path.is_file() and head_of(path).startswith(MAGIC)


def write_loosened(path: Path, source: Path, keywords: FileKeywords) -> list[str]:
    """Write a draft, and return remarks for the user."""
    check_names(keywords, FileKeywords)
    if given := [
        name for name in (*LAYOUT_KEYWORDS, "concat", "chunks", "coords", "cluster", "tiers") if keywords.get(name)
    ]:
        name = "--scheduler" if given[0] == "cluster" else option(given[0])
        raise InputError(f"{source} is compressed already, and takes only looser bounds: leave out {name}")
    refuse_conditions(keywords, f"{source}, whose original values are gone; encode the original")
    with closing(TczArchive(source, work_of(keywords))) as archive:
        loosener = Loosener(archive, source, keywords)
        loosenings, notes = loosener.plan()
        plans = {name: each.plan for name, each in loosenings.items() if each.plan}
        declarations = {name: each.declaration for name, each in loosenings.items()}
        with Draft(path, about(archive.file)) as draft:
            copy = Copy(draft, archive.file, declarations, plans)
            copy.write_kept()
            loosener.write(plans, {name: each.bounds for name, each in declarations.items()}, draft, copy)
        archive.file.check_unchanged()
    return notes


class Loosener:
    def __init__(self, archive: TczArchive, path: Path, keywords: FileKeywords) -> None:
        self._file, self._work, self._keywords = archive.file, archive.work, keywords
        for stored in self._file.values():
            stored.declaration.check_readable()
            if stored.bounds.conditions:
                raise stored.bounds.refusal(f"for {stored.name} when {path} is loosened; encode the original again")
            if stored.lost:
                raise InputError(f"{path} has lost a part of {stored.name}, whose errors are therefore unknown")
        whole, seams = archive_source(archive, path), seams_of(archive)
        self._asked = FileOptions.of(keywords, whole.variables)
        self._has_grown = bool(archive.origin and archive.origin.appended)
        points = {name for each in self._file.values() for name in names_in(each.coords)}
        # `--exact` stays in force. Only in an archive without any loss does "as asked" mean `--lossless`.
        is_lossless = all(each.bounds.lossless for each in self._file.values())
        self._reasons = {name: each.notes.get("exact", AS_ASKED) for name, each in self._file.items()}
        free = {
            name
            for name, reason in self._reasons.items()
            if self._file[name].bounds.lossless and name not in points
            if reason == NO_BOUND or (reason == AS_ASKED and (is_lossless or name in self._asked.named))
        }
        # The planner decides on the variables that are exact so far, and leaves the pinned ones alone.
        variables = {n: each if n in free else replace(each, pinned="settled") for n, each in whole.variables.items()}
        first = [member_source(whole, archive, seams, 0)] if seams else []
        inputs = Inputs(first, replace(whole, variables=variables), seams, archive.joining.concat, None, [])
        self._planner, self._free = Planner(inputs, self._work, keywords), free

    def plan(self) -> tuple[dict[str, Loosening], list[str]]:
        plans = {name: plan for name, plan in self._planner.plans().items() if name in self._free and not plan.exact}
        lossy = {name: each for name, each in self._file.items() if not each.bounds.lossless}
        asked = {name: bounds for name in lossy if (bounds := self._asked.bounds(self._planner.variables[name]))}
        advance = self._work.stage("survey", sum(lossy[name].nbytes for name in asked))
        for name, bounds in asked.items():
            plans[name] = self._surveyed(lossy[name], Bounds(**bounds))
            advance(lossy[name].nbytes)
        if reason := refusal(plans, self._asked):
            raise InputError(reason)
        found = {name: loosening(self._file[name], plan, self._has_grown) for name, plan in plans.items()}
        reasons = {
            name: "" if name in plans else NO_BOUND if name in lossy else why for name, why in self._reasons.items()
        }
        notes = self._asked.idle_notes(reasons)
        if kept := [name for name, each in found.items() if not each.plan]:
            notes.append(f"{listing(kept, 5)}: too little of the bound is left to gain by, so the values are as before")
        if merged := [name for name, each in found.items() if each.plan and self._file[name].declaration.tiers]:
            notes.append(f"{listing(merged, 5)}: no longer in tiers; `tcompress thin` would keep the coarser ones")
        return found, notes

    def _surveyed(self, stored: StoredVariable, bounds: Bounds) -> Plan:
        """Only what was kept exact so far can still be: the decoded values have piles and order of their own making."""
        name, variable = stored.name, replace(self._planner.variables[stored.name], pinned="")
        check_kept(stored, self._asked.fill_value(variable), self._asked.get(name, "keep_zeros"))
        if bounds.lossless:
            raise InputError(f"{name} cannot be exact again: its errors reach {loss_of(stored).max_error:.3g}")
        settings = recorded_settings(
            stored, bounds, stored.shape, self._planner.meanings[name].structure, self._keywords
        )
        one_chunk = stored.summary.chunks == 1
        chunks = stored.shape if one_chunk else stored.chunk_shape
        plan = Plan(variable, settings, chunks, coords=stored.coords, alone=not one_chunk)
        survey = sequence.survey_with(Surveyor.of(settings, stored.sentinels), self._blocks(plan))
        is_ordered = (stored.declaration.safeguards or Safeguards()).structure.time_axis is not None
        survey = replace(survey, sentinels=stored.sentinels, directions=frozenset() if is_ordered else None)
        return replace(plan, survey=with_recorded_piles(survey, stored.declaration, with_own=False))

    def _blocks(self, plan: Plan) -> Blocks:
        """A lossy variable keeps its boxes, so that each chunk's two errors can be added up."""
        stored = self._file[plan.variable.name]
        blocks = self._work.threads.blocks(plan.variable.values, plan.settings, plan.chunks)
        if stored.bounds.lossless:
            return blocks
        return replace(blocks, boxes=sorted((entry.box for entry in stored.entries()), key=lambda box: -box.size))

    def write(self, plans: Mapping[str, Plan], promised: Mapping[str, Bounds], draft: Draft, copy: Copy) -> None:
        advance, left = self._work.stage("encode", sum(plan.variable.nbytes for plan in plans.values())), dict(plans)
        for group in groups_of(plans, self._work.codec_memory, promised):
            if chunk := encode_group(group, self._work.threads):
                members = {}
                for place, member in chunk.members.items():
                    stored = self._file[left.pop(group.plans[place].variable.name).variable.name]
                    members[copy.numbers[stored.name]] = member._replace(entry=after(member.entry, stored.entries()[0]))
                    advance(stored.nbytes)
                draft.write_shared(chunk._replace(members=members))
        for name, plan in left.items():
            copy.write(name, self._chunks(plan))
            advance(plan.variable.nbytes)

    def _chunks(self, plan: Plan) -> Chunks:
        stored, tolerance = self._file[plan.variable.name], plan.settings.tolerance(plan.survey)
        before: dict[Box, Entry] = {} if stored.bounds.lossless else {entry.box: entry for entry in stored.entries()}
        for box, chunk in sequence.encode_within(tolerance, self._blocks(plan), plan.settings):
            entry, old = Entry.of(box, chunk), before.get(box)
            # Order needs one grid for all chunks.
            kept = own_chunk(stored, old) if old and not (old.shared or old.tier or tolerance.ordered) else None
            if kept and len(kept[1]) <= len(chunk.data):
                yield kept
            else:
                yield after(entry, old) if old else entry, chunk.data


def after(entry: Entry, earlier: Entry) -> Entry:
    """Add the errors that a chunk's values had already, so that its figures are limits against the original."""
    sums = {key: getattr(entry, key) + getattr(earlier, key) for key in ("max_error", "rms_error", "mean_error")}
    return entry._replace(**sums)


def loosening(stored: StoredVariable, plan: Plan, has_grown: bool) -> Loosening:
    """Divide the new bounds between the errors that were made and those that may be added.

    A stream becomes an array, since its new bounds hold for all of its steps, and not for wherever it might be cut.
    """
    declared, settings, survey, loss = stored.declaration, plan.settings, plan.survey, stored_loss(stored)
    name, bounds, rounding = stored.name, settings.bounds, rounding_of(stored.notes)
    if math.isnan(loss.max_error) or math.isnan(loss.rms_error):
        raise InputError(f"the source of {name} had errors of unknown size, so no bound can hold against the original")
    # The recorded bounds say nothing of the errors that the source had.
    known = None if loss.earlier_error else stored.bounds
    made = budget.spent(bounds, budget.OtherError(loss.max_error, loss.rms_error, known), survey, settings.packing)
    whole = loss_of(stored)
    restored = budget.spent(
        bounds, budget.OtherError(whole.max_error, whole.rms_error, known), survey, settings.packing
    )
    if over := list(excesses(bounds, restored, whole, stored)):
        raise InputError(over[0])
    rest = budget.left(budget.before_rounding(bounds, rounding, survey), made)
    stays = any(share <= WORTH_TRYING * made[keyword] for keyword, share in rest.items()) or not survey.extremes
    if stored.bounds.lossless:
        if stays:
            return Loosening(declared, None)
        declared = plan.declaration({key: value for key, value in declared.notes.items() if key != "exact"})
        if rounding:
            declared = without_promise(declared, time_axis=None, vertical_axis=None)
        elif has_grown:  # that promise is of each append's own ranges, and the plan has only those of the whole
            declared = without_promise(declared, vertical_axis=None)
    elif stays and declared.tiers:  # those are multiples of the recorded bounds, which keep the new ones too
        return Loosening(declared, None)
    else:
        notes = {key: value for key, value in declared.notes.items() if stays or key != ON_GRID_NOTE}
        declared = replace(declared, bounds=bounds, notes=notes, features=(), tiers=(), role="array")
        if (guards := declared.safeguards) and not (stays and bounds == stored.bounds):
            structure = replace(
                guards.structure, vertical_axis=None, components=survey.parts.components if survey.parts else None
            )
            declared = replace(declared, safeguards=replace(guards, structure=structure))
    return Loosening(declared, None if stays else plan.with_bounds(budget.with_shares(bounds, rest)))


def excesses(bounds: Bounds, spent: Mapping[str, float], loss: Loss, stored: StoredVariable) -> Iterator[str]:
    """Describe each bound that the errors made so far may break."""
    # The figure is raised a little, so that it is still enough when it has been rounded for the message.
    reached = budget.with_shares(bounds, {key: min(share * 1.0001, 1e300) for key, share in spent.items()})
    for bound in bounds.each:
        if spent[bound.keyword] > budget.as_share(bound.keyword, bound.value):
            can = f"the tightest that can be promised is {getattr(reached, bound.keyword):.6g}"
            if math.isinf(spent[bound.keyword]) or (bound.keyword == "psnr" and spent["psnr"] > 1):
                can = "they cannot be held to a bound of that kind"
            yield (
                f"{option(bound.keyword)} {bound.value:g} cannot hold for {stored.name}: under {stored.bounds} "
                f"its errors reach {loss.max_error:.3g}, with a root mean square of {loss.rms_error:.3g}, and {can}"
            )
