"""Adding files to a joined archive. The new chunks go at its end, and one commit makes them all a part of it."""

import math
from collections.abc import Container, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, cast

import numpy as np

from tcompress.base.arrays import Sliceable
from tcompress.base.boxes import Box, Shape
from tcompress.base.disk import sync
from tcompress.codec.encoded import EncodedChunk
from tcompress.container.format.entry import described
from tcompress.container.format.loss import EARLIER_NOTE, Loss
from tcompress.container.format.metadata import Declaration, Record
from tcompress.container.read.variable import StoredVariable
from tcompress.container.write.blobs import blob_chunks, blob_declaration
from tcompress.container.write.catalog import Catalog
from tcompress.errors import CorruptError, InputError
from tcompress.files.archives.losses import earlier_losses, worst_of
from tcompress.files.archives.members import Members, Window, archive_source, open_as_members, short_digest
from tcompress.files.archives.origin import NOTE, SKELETON, Origin, seam_note, seam_of
from tcompress.files.archives.tcz import TczArchive
from tcompress.files.chunks import Chunking
from tcompress.files.inputs import Inputs
from tcompress.files.keywords import FileKeywords
from tcompress.files.plan import Plan, work_of
from tcompress.files.recorded import for_repacking, recorded_settings, with_recorded_piles, without_promise
from tcompress.files.revising.copying import compact
from tcompress.files.revising.extensions import Extender, Extension
from tcompress.files.revising.options import check_options
from tcompress.files.revising.rejoining import rejoined
from tcompress.files.verify import compare_with
from tcompress.files.write import Encoded, one_by_one
from tcompress.pipeline import sequence
from tcompress.pipeline.executor import Blocks, Executor
from tcompress.pipeline.surveyor import Surveyor
from tcompress.sources.formats.registry import open_source
from tcompress.sources.joined import LENGTHS_ATTR, out_of_order, turning_note
from tcompress.sources.meanings import meanings
from tcompress.sources.model import listing
from tcompress.sources.skeleton import Skeletons, skeleton_size
from tcompress.spec.keywords import check_names
from tcompress.spec.packing import unit_of
from tcompress.spec.settings import Settings
from tcompress.spec.structure import Structure
from tcompress.spec.survey import Survey, outermost
from tcompress.spec.tiers import factors_of


def append_files(paths: Sequence[Path], target: Path, keywords: FileKeywords, verify: bool) -> list[str]:
    """Add those of the files that the archive does not hold yet, and sync it. Return remarks for the user.

    With `verify`, the archive changes only if every file passes, whether it is new or not.
    """
    check_names(keywords, FileKeywords)
    work = replace(work_of(keywords), cluster=keywords.get("cluster"))
    catalog = Catalog(target, append=True, overwrite=False)
    with closing(catalog.output), closing(TczArchive(target, work)) as archive:
        origin = joined_origin(archive, target)
        check_options(keywords, archive)
        members = Members(origin)
        held, new = dict[int, Path](), []
        for path in paths:
            if (place := place_of(path, members, archive, held)) is None:
                new.append(path.absolute() if work.cluster else path)
            else:
                held[place] = path
        notes = [f"{listing([str(path) for path in held.values()], 5)}: already in the archive"] * bool(held)
        if new:
            notes += Appender(catalog, archive, origin, keywords).add(new)
        if verify:
            with catalog.reader() as file, closing(TczArchive(target, work, file.commit, file.root)) as grown:
                found = compare_with(grown, held | dict(enumerate(new, len(origin.files))), work)
            if found.complaints:
                raise CorruptError(f"verification failed: {listing(found.complaints, 3)}")
            notes += found.notes
        catalog.commit()
        sync(target)  # also what a killed run committed, since a source may now be deleted
        if new:
            archive.close()  # on Windows, a file that is open cannot be replaced
            compact(catalog.output)
    return notes


def joined_origin(archive: TczArchive, path: Path) -> Origin:
    origin, file = archive.origin, archive.file
    if origin is None or origin.concat is None:
        raise InputError(f"{path} was not made with --concat, so it has no dimension to grow along")
    if len(file) != origin.variables or SKELETON not in file.blobs:
        raise InputError(f"{path} no longer has just what its sources had, and cannot take more of them")
    for stored in file.values():
        stored.declaration.check_readable()
        if stored.bounds.reaches_beyond_chunks:
            raise stored.bounds.refusal(f"for {stored.name} across an append; join all the files anew with --concat")
        if stored.lost:
            raise InputError(f"{path} has lost a part of {stored.name}; begin a new archive")
    return origin


def place_of(path: Path, members: Members, archive: TczArchive, taken: Container[int]) -> int | None:
    """Find the member that a file already is. One without a digest must verify against it."""
    for place in (each for each in members.candidates(path) if each not in taken):
        with suppress(InputError):  # it cannot even be joined like that member
            if members.digests[place] or not compare_with(archive, {place: path}, archive.work).complaints:
                return place
    return None


class Appender:
    """Writes new files' chunks and changes the catalog, but commits nothing."""

    def __init__(self, catalog: Catalog, archive: TczArchive, origin: Origin, keywords: FileKeywords) -> None:
        self._catalog, self._archive, self._origin, self._keywords = catalog, archive, origin, keywords
        self._work, self._dim = archive.work, str(origin.concat)
        self._path = catalog.output.path
        self._extensions: dict[str, Extension] = {}
        self._stored = dict(archive.file)
        self._surveys: dict[str, Survey] = {}

    def add(self, paths: Sequence[Path]) -> list[str]:
        archive, origin, work = self._archive, self._origin, self._work
        with ExitStack() as stack:
            opened = [stack.enter_context(open_as_members(archive, [path], {}, open_source)) for path in paths]
            files, stamps = [each.files[0] for each in opened], [each.stamps[0] for each in opened]
            digests = list(map(short_digest, paths))
            extender = Extender(archive, archive_source(archive, self._path), self._dim)
            self._extensions = extensions = extender.extensions(files)
            anew = {name: each.earlier for name, each in extensions.items() if each.earlier}
            self._stored |= {
                name: rejoined(archive.file[name], *each, self._catalog, work) for name, each in anew.items()
            }
            whole = replace(files[0], variables=files[0].variables | {n: e.variable for n, e in extensions.items()})
            seams = {name: each.seam for name, each in extensions.items()}
            inputs = Inputs(files, whole, seams, self._dim, origin.layout, stamps)
            found, earlier = meanings(whole, files, seams), earlier_losses(inputs)
            chunking = Chunking(self._keywords, whole.variables, False)
            plans = {name: self._plan(each, found[name].structure, chunking) for name, each in extensions.items()}
            advance = work.stage("encode", sum(plan.variable.nbytes for plan in plans.values()))
            for name, chunks in one_by_one(plans.values(), self._encode, work, work.space(self._path.parent)):
                self._store(plans[name], chunks, earlier.get(name))
                advance(plans[name].variable.nbytes)
            self._store_origin(inputs, digests)
            inputs.check_unchanged()
        lossy = [name for name in anew if not archive.file[name].bounds.lossless]
        note = (
            f"{listing(lossy, 5)} had to be joined in another way; the earlier values are the same, but take more room"
        )
        return [note] * bool(lossy) + self._order_notes(paths)

    def _plan(self, extension: Extension, found: Structure, chunking: Chunking) -> Plan:
        variable, keywords = extension.variable, self._keywords
        stored, shape = self._stored[variable.name], variable.values.shape
        settings = recorded_settings(stored, stored.bounds, shape, found, keywords)
        settings = replace(settings, tiers=factors_of(stored.declaration.tiers, stored.bounds))
        chunks = chunking.shape(variable, settings, self._work.codec_memory)
        was_cut = any(side < length for side, length in zip(stored.chunk_shape, stored.shape))
        if was_cut and not extension.earlier and not keywords.get("chunks") and stored.summary.chunks > 1:
            chunks = tuple(map(min, stored.chunk_shape, (max(length, 1) for length in shape)))
        return Plan(variable, settings, chunks)

    def _encode(self, plan: Plan, values: Sliceable, executor: Executor) -> Encoded:
        """The new part keeps each bound by itself, and so the whole does: ranges only grow, and norms add up."""
        name = plan.variable.name
        stored, blocks = self._stored[name], executor.blocks(values, plan.settings, plan.chunks)
        survey = self._surveys[name] = surveyed(blocks, plan.settings, stored)
        settings = for_repacking(replace(plan, survey=survey), self._extensions[name].seam).settings
        ranges = None if self._extensions[name].seam.rounding else widened(survey, stored)
        return name, sequence.encode_within(settings.tolerance(survey, ranges), blocks, settings)

    def _store(self, plan: Plan, chunks: Iterable[tuple[Box, EncodedChunk]], earlier: Loss | None) -> None:
        name, shape = plan.variable.name, plan.variable.values.shape
        stored, start = self._stored[name], [0] * len(shape)
        before = self._origin.seam(stored)
        assert before is not None
        start[before.axis], seam = before.edges[-1], before.followed_by(self._extensions[name].seam)
        declared, top = grown(stored.declaration, plan, self._surveys[name], seam.axis), stored.record.top
        if LENGTHS_ATTR in declared.attrs:
            declared = replace(declared, attrs=declared.attrs | {LENGTHS_ATTR: np.array(seam.lengths, np.int64)})
        notes = declared.notes | {"seam": seam_note(seam)}
        if losses := [loss for loss in (Loss.from_json(notes.get(EARLIER_NOTE)), earlier) if loss]:
            notes[EARLIER_NOTE] = worst_of(losses).to_json()
        self._write(Record(stored.record.number, replace(declared, notes=notes), top), chunks, Box(tuple(start), shape))

    def _write(self, record: Record, chunks: Iterable[tuple[Box, EncodedChunk]], region: Box) -> None:
        entries = described((box.moved(region.start), chunk) for box, chunk in chunks)
        self._catalog.keep(self._catalog.extended(record, entries, region))

    def _store_origin(self, inputs: Inputs, digests: list[str]) -> None:
        blob, origin, size = self._archive.file.blobs[SKELETON], self._origin, sum(map(skeleton_size, inputs.files))
        chunks = blob_chunks(blob_declaration(SKELETON, size), cast(IO[bytes], Skeletons(inputs.files)), 9)
        declared = replace(blob.declaration, shape=(blob.size + size,))
        self._write(replace(blob.record, declaration=declared), chunks, Box((blob.size,), (size,)))
        added = Origin.of_inputs(inputs)
        files = origin.files + [replace(each, skeleton=blob.size + each.skeleton) for each in added.files]
        notes = list(dict.fromkeys([*origin.notes, *(note for file in inputs.files for note in file.notes)]))
        carried, appended = origin.carried | added.carried, [*origin.appended, digests]
        longer = replace(origin, files=files, notes=notes, carried=carried, appended=appended)
        self._catalog.about["notes"][NOTE] = longer.as_note()

    def _order_notes(self, paths: Sequence[Path]) -> list[str]:
        notes, count = [], len(self._origin.files)
        with self._catalog.reader() as file:
            stored = file.get(self._dim)
            if stored is not None and stored.ndim == 1 and (seam := seam_of(stored.notes, count + len(paths))):
                first = max(count - 2, 0)  # two earlier files show which way the coordinate runs
                last = seam.of_files(range(first, count + len(paths)))
                late = out_of_order(Window(stored, Box((seam.edges[first],), (last.edges[-1],))), last)
                if late is not None and first + late >= count:
                    notes.append(turning_note(self._dim, paths[first + late - count]))
        guards = {name: each.declaration.safeguards for name, each in self._archive.file.items()}
        if ordered := [
            name for name in self._extensions if (own := guards[name]) and own.structure.time_axis is not None
        ]:
            notes.append(f"{listing(ordered, 5)} may turn back, within the bound, where the new files begin")
        return notes


def surveyed(blocks: Blocks, settings: Settings, stored: StoredVariable) -> Survey:
    """Survey new values. A new sentinel must stand apart from the stored values too, or it would hide one of those."""
    if settings.bounds.lossless:
        return Survey()
    settings, summary = replace(settings, missing=settings.missing.with_values(stored.sentinels)), stored.summary
    survey = sequence.survey(blocks, settings)
    if (sentinels := survey.sentinels) and summary.count:
        reach = summary.max_error / unit_of(stored.packing)
        ends = summary.minimum - reach, summary.maximum + reach
        apart = Survey(outermost((*survey.extremes, *sentinels, *ends))).without_sentinels().sentinels
        sentinels = tuple(each for each in sentinels if each in apart and not ends[0] <= each <= ends[1])
    if sentinels != survey.sentinels:
        survey = sequence.survey_with(Surveyor.of(settings, sentinels), blocks)
    survey = replace(survey, sentinels=tuple(sorted({*stored.sentinels, *sentinels})))
    return with_recorded_piles(survey, stored.declaration, with_own=True)


def widened(survey: Survey, stored: StoredVariable) -> Survey:
    """Add the stored values' range to that of new ones, unless it lies so far off that it would wipe them out."""
    ends = stored.summary.minimum, stored.summary.maximum
    if not survey.extremes or math.isnan(ends[0]):
        return survey
    both = replace(survey, extremes=outermost((*survey.extremes, *ends)), sentinels=())
    return survey if {*both.without_sentinels().sentinels} & {*ends} else both


def grown(declared: Declaration, plan: Plan, survey: Survey, axis: int) -> Declaration:
    """Return a variable's declaration once it has the planned values too."""
    added: Shape = plan.variable.values.shape
    shape = (*declared.shape[:axis], declared.shape[axis] + added[axis], *declared.shape[axis + 1 :])
    usual = max(declared.chunk_shape, plan.chunks, key=lambda chunk: chunk[axis])
    declared = replace(declared, shape=shape, chunk_shape=usual, sentinels=survey.sentinels or declared.sentinels)
    time_axis = declared.safeguards.structure.time_axis if declared.safeguards else None
    own = plan.settings.safeguards(survey)
    if (
        time_axis is None
        or added[time_axis] < 2
        or len(survey.extremes) < 2
        or (own and own.structure.time_axis is not None)
    ):
        return declared
    return without_promise(declared, time_axis=None)
