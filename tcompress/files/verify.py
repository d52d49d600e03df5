"""Checking a compressed file: its checksums and, given the original, every promise."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tcompress.base.arrays import storable
from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.container.read.file import StoredFile
from tcompress.errors import CorruptError, InputError
from tcompress.files.archive import open_archive
from tcompress.files.inputs import Inputs, Paths, as_paths, open_inputs, raw_layout
from tcompress.files.measure import measure
from tcompress.files.origin import Origin
from tcompress.files.structure import filtered_differences, skeleton_differences
from tcompress.files.work import Progress, Work
from tcompress.filters.sealed import ATTRIBUTE
from tcompress.sources.bare import NAME, RawLayout
from tcompress.sources.model import SourceVariable
from tcompress.sources.ordinary import NO_LIBRARY, open_ordinary
from tcompress.sources.output import PathLike
from tcompress.sources.tiles import Advance, Workspace


@dataclass(frozen=True)
class VariableCheck:
    """Errors are in physical units."""

    name: str
    bounds: dict[str, Any]
    breaches: list[str]
    max_error: float = 0.0
    rms_error: float = 0.0
    reached: dict[str, float] = field(default_factory=dict)  # the figure that each bound limits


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
    """Check every byte's checksum and, given the original file or files, measure the errors afresh."""
    work, checks, notes = Work.of(workers, memory, progress), [], list[str]()
    try:
        with open_archive(Path(path), work) as file:
            damage = file.check()
            faults = damage + [f"{name} has lost {box}" for name, each in file.items() for box in each.lost]
            if original is None and not damage and not isinstance(file, StoredFile):
                from tcompress.sources.hdf5 import checksums

                faults, notes = checksums.check(Path(path))
            if original is not None and not damage:
                with open_originals(file, original) as inputs:
                    notes = [NO_LIBRARY] * (NO_LIBRARY in inputs.whole.notes)
                    faults += differences(file, inputs)
                    checks = check_values(file, inputs, work)
    except CorruptError as error:
        faults = [str(error)]
    ok = not faults and not any(check.breaches for check in checks)
    return Verification(str(path), ok, bool(checks) or (ok and original is not None), faults, checks, notes)


@contextmanager
def open_originals(file: StoredFile, original: Paths) -> Iterator[Inputs]:
    """Open the originals as one, as they were for encoding, but read them through their own libraries."""
    paths = as_paths(original)
    expected, concat, layout = how_opened(file)
    if len(paths) != expected:
        raise InputError(f"this was made from {expected} file{'s' * (expected > 1)}, not {len(paths)}")
    with open_inputs(paths, concat, layout, open_ordinary) as inputs:
        yield inputs


def how_opened(file: Any) -> tuple[int, str | None, RawLayout | None]:
    """Return how many files were encoded, the dimension that joined them, and the layout of raw ones."""
    if origin := Origin.of(file):
        return len(origin.files), origin.concat, origin.layout
    for variable in () if isinstance(file, StoredFile) else file.source.variables.values():
        with suppress(KeyError, TypeError, ValueError):  # Only one field's note has this, if any does.
            noted = json.loads(variable.attrs[ATTRIBUTE])["sources"]
            return noted["count"], noted["concat"], raw_layout(*noted["raw"]) if noted["raw"] else None
    return 1, None, None


def counterparts(file: StoredFile, inputs: Inputs) -> dict[str, SourceVariable]:
    """Find the original of each stored variable. A file of one array has no name for it."""
    variables = inputs.whole.variables
    if len(file) == 1 and inputs.whole.format == "NPY" and NAME in variables:
        return {next(iter(file)): variables[NAME]}
    return dict(variables)


def differences(file: StoredFile, inputs: Inputs) -> Iterator[str]:
    origin, originals = Origin.of(file), counterparts(file, inputs)
    yield from (f"{name} is only in the original" for name in originals if name not in file)
    yield from (f"{name} is not in the original" for name in file if name not in originals)
    if not isinstance(file, StoredFile):
        yield from filtered_differences(file, inputs)
    elif origin:
        for index, source in enumerate(inputs.files):
            yield from skeleton_differences(origin.skeleton(file, index), source)


def mismatch(original: SourceVariable, stored: Any) -> str:
    ours, theirs = (stored.dtype, stored.shape), (storable(original.values.dtype), original.values.shape)
    return "" if ours == theirs else "it is {} {}, but the original is {} {}".format(*ours, *theirs)


def check_values(file: StoredFile, inputs: Inputs, work: Work) -> list[VariableCheck]:
    originals = counterparts(file, inputs)
    shared = [name for name in file if name in originals]
    advance = work.stage("verify", sum(file[name].nbytes for name in shared))
    return [check_variable(originals[name], file[name], work, work.space(), advance) for name in shared]


def check_variable(
    original: SourceVariable, stored: Any, work: Work, space: Workspace, advance: Advance
) -> VariableCheck:
    bounds = stored.bounds
    if difference := mismatch(original, stored):
        return VariableCheck(stored.name, bounds.as_dict(), [difference])
    errors = measure(original, stored, work, space, advance)
    figures = errors.max_error, errors.rms_error, errors.reached(bounds)
    return VariableCheck(stored.name, bounds.as_dict(), errors.breaches(bounds), *figures)
