"""Checking a compressed file: its checksums and, given the original, every promise."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from tcompress.base.arrays import Sliceable, storable
from tcompress.base.boxes import Box
from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.errors import CorruptError, InputError
from tcompress.files.archives.interface import Archive, ArchivedVariable
from tcompress.files.archives.members import Members, Repacked, Window, manners_of, open_as_members, region_of, seams_of
from tcompress.files.archives.opening import open_archive
from tcompress.files.derived.check import DerivedCheck
from tcompress.files.inputs import Inputs, Paths, as_paths
from tcompress.files.measure import Errors, measure
from tcompress.files.partial import unproven, within_series
from tcompress.files.work import Progress, Work
from tcompress.sources.formats.registry import format_named, open_ordinary
from tcompress.sources.joined import Seam, changes
from tcompress.sources.model import SourceVariable, listing
from tcompress.sources.output import PathLike


@dataclass(frozen=True)
class VariableCheck:
    """Errors are in physical units."""

    name: str
    bounds: dict[str, Any]
    breaches: list[str]
    max_error: float = 0.0
    rms_error: float = 0.0
    reached: dict[str, float] = field(default_factory=dict)  # the figure that each bound limits
    mean_error: float = 0.0  # the bias: decoded less original
    tiers: "tuple[VariableCheck, ...]" = ()  # if it has tiers: the check of each, the coarsest first


@dataclass(frozen=True)
class Verification:
    """True if nothing is wrong."""

    path: str
    ok: bool
    compared: bool  # with the original
    faults: list[str]  # damage, and differences in anything but values
    variables: list[VariableCheck]
    notes: list[str] = field(default_factory=list)  # what could not be checked
    derived: list[DerivedCheck] = field(default_factory=list)  # a breach is also among the faults

    def __bool__(self) -> bool:
        return self.ok


class Findings(NamedTuple):
    faults: list[str]
    checks: Sequence[VariableCheck] = ()
    notes: Sequence[str] = ()
    derived: Sequence[DerivedCheck] = ()

    @property
    def complaints(self) -> list[str]:
        return complaints(self.faults, self.checks)


def complaints(faults: Sequence[str], checks: Sequence[VariableCheck]) -> list[str]:
    return [*faults, *(f"{check.name}: {breach}" for check in checks for breach in check.breaches)]


def verify_file(
    path: PathLike,
    original: Paths | None = None,
    *,
    workers: int | None = None,
    memory: int = DEFAULT_MEMORY,
    progress: Progress | None = None,
) -> Verification:
    """Check every byte's checksum and, given the original file or files, measure the errors afresh.

    Args:
        path: a .tcz file, or a filtered netCDF-4 or HDF5 file.
        original: the file that was encoded, or some or all of those that were joined.
        workers: threads; by default one for each core.
        memory: about how many bytes to use.
        progress: called with a stage's name, its bytes done, and its bytes in all.
    """
    try:
        with open_archive(Path(path), work := Work.of(workers, memory, progress)) as archive:
            damage = archive.damage()
            lost = [f"{name} has lost {box}" for name, each in archive.variables.items() for box in each.lost]
            found = Findings(damage)
            if original is None and not damage:
                more, notes = archive.other_damage()
                found = Findings(more, [], notes)
            elif original is not None and not damage:
                found = compare_with(archive, placed(archive, original), work)
            found = found._replace(faults=lost + found.faults)
    except CorruptError as error:
        found = Findings([str(error)])
    ok, checks = not found.complaints, list(found.checks)
    compared = bool(checks) or (ok and original is not None)
    return Verification(str(path), ok, compared, found.faults, checks, list(found.notes), list(found.derived))


def placed(archive: Archive, original: Paths) -> dict[int, Path]:
    """Tell which of the encoded files each original is: by its name or, if all are there, else by natural order."""
    paths, expected, origin = as_paths(original), archive.joining.file_count, archive.origin
    members = Members(origin) if origin and expected > 1 else None
    # The first files are in natural order whatever they are called now.
    is_in_order = len(paths) == expected and not (origin and origin.appended)
    if members and not is_in_order and (places := members.places(paths)):
        return dict(sorted(zip(places, paths)))
    if len(paths) != expected:
        hint = f"; to be checked alone, a file needs its own name: {listing(members.names, 6)}" if members else ""
        raise InputError(f"this was made from {expected} file{'s' * (expected > 1)}, not {len(paths)}{hint}")
    return dict(enumerate(paths))


def open_originals(archive: Archive, original: Paths) -> AbstractContextManager[Inputs]:
    """Open all the originals as one, as they were for encoding, but read them through their own libraries."""
    paths, expected = placed(archive, original), archive.joining.file_count
    if len(paths) != expected:
        raise InputError(f"this was made from {expected} files, not {len(paths)}")
    return open_as_members(archive, list(paths.values()), manners_of(archive), open_ordinary)


def counterparts(archive: Archive, inputs: Inputs) -> dict[str, SourceVariable]:
    """Find the original of each stored variable. A file of one array has no name for it."""
    variables = inputs.whole.variables
    if len(archive.variables) == len(variables) == 1 and format_named(inputs.whole.format).is_single_array:
        return dict(zip(archive.variables, variables.values()))
    return dict(variables)


def mismatch(original: SourceVariable, stored: ArchivedVariable, region: Box | None = None) -> str:
    dtype, shape = storable(original.values.dtype), region.shape if region else stored.shape
    if dtype.kind == stored.dtype.kind == "U" and dtype.itemsize < stored.dtype.itemsize:  # another file has longer
        dtype = stored.dtype
    ours, theirs = (stored.dtype, shape), (dtype, original.values.shape)
    return "" if ours == theirs else "it is {} {}, but the original is {} {}".format(*ours, *theirs)


def compare_with(archive: Archive, paths: Mapping[int, Path], work: Work) -> Findings:
    """Measure an archive against some or all of its originals, which are given by their places in it."""
    comparison = Comparison(archive, len(paths), work)
    for batch in archive.origin.batches if archive.origin else [range(len(paths))]:
        for is_given, places in itertools.groupby(batch, paths.__contains__):
            if is_given:
                files = list(places)
                comparison.add(
                    range(files[0], files[-1] + 1), [paths[each] for each in files], len(files) == len(batch)
                )
    return comparison.findings()


class Comparison:
    """Gathers the errors of each variable, from one run of neighbouring files at a time."""

    def __init__(self, archive: Archive, given: int, work: Work) -> None:
        self._archive, self._work, self._share = archive, work, given / archive.joining.file_count
        self._seams, self._manners = seams_of(archive), manners_of(archive)
        self._faults, self._notes = dict[str, None](), dict[str, None]()
        self._tiers = {name: [*each.coarser_tiers(), each] for name, each in archive.variables.items()}
        self._errors, self._mismatches = defaultdict[tuple[str, int], Errors](Errors), dict[str, str]()
        measured = itertools.chain(*self._tiers.values())
        sizes = (each.nbytes * (self._share if each.name in self._seams else 1) for each in measured)
        self._derived: list[DerivedCheck] = []
        self._advance = work.stage("verify", round(sum(sizes)))

    def add(self, files: range, paths: Sequence[Path], is_batch: bool) -> None:
        archive = self._archive
        with open_as_members(archive, paths, self._manners, open_ordinary) as inputs:
            file, originals = archive.variables, counterparts(archive, inputs)
            faults = [f"{name} is only in the original" for name in originals if name not in file]
            faults += [f"{name} is not in the original" for name in file if name not in originals]
            self._faults |= dict.fromkeys([*faults, *archive.differences(inputs, files.start)])
            self._notes |= dict.fromkeys(note for source in inputs.files for note in source.unchecked)
            for name in filter(originals.__contains__, file):
                # A variable that is stored once stands for that of every file.
                own = originals[name].name
                others = () if own in inputs.seams else changes(inputs.files, own)
                for original in itertools.chain([originals[name]], (each.variables[own] for each in others)):
                    for tier, stored in enumerate(self._tiers[name]):
                        self._measure(original, stored, files, inputs.seams.get(name), is_batch, tier)
            if linked := [name for name, each in file.items() if each.bounds.reaches_beyond_chunks]:
                self._measure_beyond_chunks(linked, originals, len(files) == archive.joining.file_count)

    def _measure_beyond_chunks(self, names: list[str], originals: Mapping[str, SourceVariable], are_all: bool) -> None:
        """Measure the limits of each cell, and those on expressions, which some variables have."""
        from tcompress.files.derived.measuring import Measurer, quantities_of

        file = self._archive.variables
        if not are_all:
            self._notes[f"only all the originals can show the further limits of {listing(names, 5)}"] = None
        if not are_all or self._mismatches or file.keys() - originals.keys():
            return
        measurer = Measurer(originals, file, self._work)
        self._derived = [measurer.check(quantity) for quantity in quantities_of(file)]
        self._faults |= dict.fromkeys(breach for check in self._derived for breach in check.breaches)
        for name in (name for name in names if file[name].bounds.limits):
            if (count := measurer.cells_past_their_limits(name)) is None:
                self._notes[f"the limits of {name} were too many to record, so only the largest is checked"] = None
            self._errors[name, 0].faults["values are past their own limits"] = count or 0

    def _measure(
        self, original: SourceVariable, stored: ArchivedVariable, files: range, own: Seam | None, is_batch: bool,
        tier: int,
    ) -> None:  # fmt: skip
        total, seam = self._errors[stored.name, tier], self._seams.get(stored.name)
        region = region_of(stored, seam, files)
        if difference := mismatch(original, stored, region):
            self._mismatches[stored.name] = difference
            return
        decoded: Sliceable = Window(stored, region)
        if seam and own and seam.conversions:
            decoded = Repacked(decoded, seam.of_files(files), own)
        errors = measure(original, stored, decoded, region, self._work, self._advance)
        if seam and not is_batch:
            errors.heights = {}
        errors.judge_heights()
        total.add(errors)

    def findings(self) -> Findings:
        variables = self._archive.variables
        checks = [self._check_tiers(name) for name in variables if (name, 0) in self._errors]
        partial = [variables[check.name] for check in checks if self._share < 1 and check.name in self._seams]
        return Findings(list(self._faults), checks, [*self._notes, *unproven(partial)], self._derived)

    def _check_tiers(self, name: str) -> VariableCheck:
        """The variable's own figures are those of its last tier, and its breaches are those of all."""
        *coarser, last = (self._check(stored, tier) for tier, stored in enumerate(self._tiers[name]))
        if not coarser or name in self._mismatches:
            return last
        breaches = [f"in tier {tier}, {breach}" for tier, check in enumerate(coarser) for breach in check.breaches]
        return replace(last, breaches=breaches + last.breaches, tiers=(*coarser, last))

    def _check(self, stored: ArchivedVariable, tier: int) -> VariableCheck:
        name, bounds, errors = stored.name, stored.bounds, self._errors[stored.name, tier]
        if name in self._mismatches:
            return VariableCheck(name, bounds.as_dict(), [self._mismatches[name]])
        is_part = self._share < 1 and name in self._seams and not bounds.lossless
        judged = within_series(errors, stored, self._work) if is_part else errors
        figures = errors.max_error, errors.rms_error, judged.reached(bounds), errors.mean_error
        return VariableCheck(name, bounds.as_dict(), judged.breaches(bounds, stored.summary.safeguards), *figures)
