"""Checking a compressed file: its checksums and, given the original, every promise."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from tcompress.base.arrays import storable
from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.errors import CorruptError, InputError
from tcompress.files.archives.interface import Archive, ArchivedVariable
from tcompress.files.archives.opening import open_archive
from tcompress.files.inputs import Inputs, Paths, as_paths, open_inputs
from tcompress.files.measure import measure
from tcompress.files.work import Progress, Work
from tcompress.sources.access.tiles import Advance, Workspace
from tcompress.sources.formats.hdf5 import NO_PLAIN_ARRAY
from tcompress.sources.formats.registry import format_named, open_ordinary
from tcompress.sources.layout import Layout
from tcompress.sources.model import Source, SourceVariable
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


@dataclass(frozen=True)
class Verification:
    """True if nothing is wrong."""

    path: str
    ok: bool
    compared: bool  # with the original
    faults: list[str]  # damage, and differences in anything but values
    variables: list[VariableCheck]
    notes: list[str] = field(default_factory=list)  # what could not be checked

    def __bool__(self) -> bool:
        return self.ok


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
        original: the file that was encoded, or all of those that were joined.
        workers: threads; by default one for each core.
        memory: about how many bytes to use.
        progress: called with a stage's name, its bytes done, and its bytes in all.
    """
    work, checks, notes = Work.of(workers, memory, progress), [], list[str]()
    try:
        with open_archive(Path(path), work) as archive:
            damage = archive.damage()
            lost = [f"{name} has lost {box}" for name, each in archive.variables.items() for box in each.lost]
            faults = damage + lost
            if original is None and not damage:
                more, notes = archive.other_damage()
                faults += more
            if original is not None and not damage:
                with open_originals(archive, original) as inputs:
                    notes = list(dict.fromkeys(note for source in inputs.files for note in source.unchecked))
                    faults += differences(archive, inputs)
                    checks = check_values(archive, inputs, work)
    except CorruptError as error:
        faults = [str(error)]
    ok = not faults and not any(check.breaches for check in checks)
    return Verification(str(path), ok, bool(checks) or (ok and original is not None), faults, checks, notes)


@contextmanager
def open_originals(archive: Archive, original: Paths) -> Iterator[Inputs]:
    """Open the originals as one, as they were for encoding, but read them through their own libraries."""
    paths = as_paths(original)
    expected, concat, layout = archive.joining
    if len(paths) != expected:
        raise InputError(f"this was made from {expected} file{'s' * (expected > 1)}, not {len(paths)}")
    whole = {name for name, why in archive.carried.items() if why == NO_PLAIN_ARRAY}

    def without_members(path: Path, layout: Layout | None) -> Source:
        """Records that were stored whole are compared as a part of the skeleton."""
        source = open_ordinary(path, layout)
        parents = {name: {name, *map(str, PurePosixPath(name).parents)} for name in source.variables if whole}
        members = {name for name in parents if parents[name] & whole}
        return replace(source, variables={name: each for name, each in source.variables.items() if name not in members})

    with open_inputs(paths, concat, layout, without_members) as inputs:
        yield inputs


def counterparts(archive: Archive, inputs: Inputs) -> dict[str, SourceVariable]:
    """Find the original of each stored variable. A file of one array has no name for it."""
    variables = inputs.whole.variables
    if len(archive.variables) == len(variables) == 1 and format_named(inputs.whole.format).is_single_array:
        return dict(zip(archive.variables, variables.values()))
    return dict(variables)


def differences(archive: Archive, inputs: Inputs) -> Iterator[str]:
    file, originals = archive.variables, counterparts(archive, inputs)
    yield from (f"{name} is only in the original" for name in originals if name not in file)
    yield from (f"{name} is not in the original" for name in file if name not in originals)
    yield from archive.differences(inputs)


def mismatch(original: SourceVariable, stored: ArchivedVariable) -> str:
    ours, theirs = (stored.dtype, stored.shape), (storable(original.values.dtype), original.values.shape)
    return "" if ours == theirs else "it is {} {}, but the original is {} {}".format(*ours, *theirs)


def check_values(archive: Archive, inputs: Inputs, work: Work) -> list[VariableCheck]:
    file, originals = archive.variables, counterparts(archive, inputs)
    shared = [name for name in file if name in originals]
    advance = work.stage("verify", sum(file[name].nbytes for name in shared))
    return [check_variable(originals[name], file[name], work, work.space(), advance) for name in shared]


def check_variable(
    original: SourceVariable, stored: ArchivedVariable, work: Work, space: Workspace, advance: Advance
) -> VariableCheck:
    bounds = stored.bounds
    if difference := mismatch(original, stored):
        return VariableCheck(stored.name, bounds.as_dict(), [difference])
    errors = measure(original, stored, work, space, advance)
    figures = errors.max_error, errors.rms_error, errors.reached(bounds), errors.mean_error
    return VariableCheck(stored.name, bounds.as_dict(), errors.breaches(bounds, stored.summary.safeguards), *figures)
