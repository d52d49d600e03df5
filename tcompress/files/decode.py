"""A compressed file back to netCDF, HDF5, .npy or raw binary."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.container.read.file import StoredFile
from tcompress.errors import CorruptError, InputError
from tcompress.files.archive import carried_by, open_archive
from tcompress.files.coarse import Coarsening, coarsened
from tcompress.files.losses import marks_of
from tcompress.files.options import find
from tcompress.files.origin import Origin, distinct
from tcompress.files.restore import joins_by_records, restore, restore_records
from tcompress.files.views import FillValues, Picks, contents_of, refuse_to_drop, select, with_fill_values
from tcompress.files.work import Progress, Work
from tcompress.sources.export import (
    FOREIGN_SUFFIXES,
    GENERIC_SUFFIXES,
    SUFFIXES,
    Contents,
    family_of_format,
    family_of_suffix,
    new_bare,
    new_hdf5,
)
from tcompress.sources.export_netcdf import new_netcdf
from tcompress.sources.model import Slot
from tcompress.sources.output import PathLike, new_file, new_files
from tcompress.sources.tiles import copy


def decode_file(
    source: PathLike,
    target: PathLike,
    *,
    variables: Sequence[str] | None = None,
    slices: Picks | None = None,
    coarsen: Coarsening | None = None,
    fill_value: FillValues = None,
    format: str | None = None,
    split: bool = False,
    allow_lost: bool = False,
    force: bool = False,
    workers: int | None = None,
    memory: int = DEFAULT_MEMORY,
    progress: Progress | None = None,
) -> list[Path]:
    """Restore the file that was encoded, or write a part of it or another format. Return the paths written.

    Args:
        variables: names or patterns; their coordinates come along.
        slices: a slice or an index for each dimension's name or axis's number.
        coarsen: average boxes of so many cells, along every dimension of the fields or those named.
        fill_value: a missing value that the file does not declare, for `coarsen` to leave out.
        format: "netcdf", "hdf5", "npy" or "raw". By default the suffix tells, or else the source's format.
        split: give files that were joined back one by one, in the folder `target`.
        allow_lost: write a recovered file, though it holds missing values where data was lost.
    """
    source, target, work = Path(source), Path(target), Work.of(workers, memory, progress)
    words = [variables] if isinstance(variables, str) else variables
    if fill_value is not None and coarsen is None:
        raise InputError("--fill-value tells --coarsen what to leave out, and goes only with that")
    with open_archive(source, work, or_marked=True) as file:
        origin = Origin.of(file)
        is_whole = not words and not slices and coarsen is None
        if not allow_lost:
            refuse_lost([name for word in words for name in find(word, file)] if words else file, file)
        if split:
            if origin is None or not is_whole or format:
                raise InputError(
                    "--split gives back whole encoded files, so it takes no --var, --slice, --coarsen or --format"
                )
            return decode_split(file, origin, source, target, force, work)
        with new_file(target, force, [source]) as draft:
            family = output_family(target, format, origin)
            if not (is_whole and restored(file, origin, family, draft, work)):
                if target.suffix.lower() in FOREIGN_SUFFIXES:
                    raise InputError(f"only the whole source is a {target.suffix} file; use .nc, .h5, .npy or .raw")
                if not words:
                    whole = "--split" if origin and origin.concat else "decoding it whole, in its own format,"
                    refuse_to_drop(carried_by(file), f"{whole} keeps those, and --var '*' leaves them out")
                if coarsen is not None:
                    require_factors(file, "--coarsen")
                stored = with_fill_values(file, fill_value)
                chosen = select(stored, words, slices or {}, companions=family in ("netcdf", "hdf5"))
                if coarsen is not None:
                    chosen = coarsened(chosen, coarsen, file)
                for name, mark in marks_of(file, chosen).items():
                    chosen[name] = replace(chosen[name], attrs=mark.applied(chosen[name].attrs))
                export(draft, family, contents_of(file, chosen), work)
    return [target]


def require_factors(file: StoredFile, feature: str) -> None:
    if not isinstance(file, StoredFile):
        raise InputError(f"{feature} needs a .tcz file, not a filtered netCDF or HDF5 file")


def refuse_lost(names: Iterable[str], file: StoredFile) -> None:
    if lost := next((file[name] for name in names if file[name].lost), None):
        raise CorruptError(f"{lost.name} has lost {lost.lost[0]}; --allow-lost writes it with missing values there")


def restored(file: StoredFile, origin: Origin | None, family: str, path: Path, work: Work) -> bool:
    """Write the source's own structure, if that is what is wanted and the file has it."""
    if not isinstance(file, StoredFile) and is_own(family, file.source.format):
        file.write_plain(path)
    elif origin is None or len(file) != origin.variables or not is_own(family, origin.files[0].format):
        return False
    elif len(origin.files) == 1 and not any(map(is_stacked, file.values())):
        restore(file, origin, [path], work)
    elif joins_by_records(file, origin):
        restore_records(file, origin, path, work)
    else:
        return False
    return True


def is_stacked(variable: Any) -> bool:
    return "seam" in variable.notes and variable.notes["seam"][1]


def is_own(family: str, format: str) -> bool:
    return family == family_of_format(format) or (family == "hdf5" and format.startswith("NETCDF4"))


def output_family(target: Path, format: str | None, origin: Origin | None) -> str:
    suffix, family = target.suffix.lower(), family_of_suffix(target)
    if suffix == ".tcz":
        raise InputError(f"{target} would hold decoded data; give it another suffix")
    if format is not None and format not in SUFFIXES:
        raise InputError(f"format must be one of {', '.join(SUFFIXES)}, not {format!r}")
    own = origin and family_of_format(origin.files[0].format)
    if origin and suffix == Path(origin.files[0].name).suffix.lower() and format in (None, own):
        return family_of_format(origin.files[0].format)
    if format and family not in (None, format) and suffix not in GENERIC_SUFFIXES:
        raise InputError(f"{target} would hold {format}, which its suffix denies; use {SUFFIXES[format][0]}")
    if suffix in FOREIGN_SUFFIXES or not (chosen := format or family or own):
        raise InputError(f"the suffix of {target} names no format to write; use .nc, .h5, .npy or .raw")
    return chosen


def decode_split(file: StoredFile, origin: Origin, source: Path, folder: Path, force: bool, work: Work) -> list[Path]:
    if len(file) != origin.variables:
        raise InputError(f"{source} no longer has just the variables of its sources; decode it without --split")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--split writes into a folder, and {folder} is not one")
    paths, is_new = [folder / name for name in distinct([each.name for each in origin.files])], not folder.exists()
    folder.mkdir(exist_ok=True)
    try:
        with new_files(paths, force, [source]) as drafts:
            restore(file, origin, drafts, work)
    except BaseException:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
        raise
    return paths


def new_slots(path: Path, family: str, contents: Contents) -> AbstractContextManager[dict[str, Slot]]:
    if family in ("npy", "raw"):
        return new_bare(path, contents, family)
    return new_netcdf(path, contents) if family == "netcdf" else new_hdf5(path, contents)


def export(path: Path, family: str, contents: Contents, work: Work) -> None:
    advance = work.stage("decode", sum(variable.nbytes for variable in contents.variables.values()))
    with new_slots(path, family, contents) as slots:
        for name, variable in contents.variables.items():
            copy(variable.values, variable.grain, slots[name], work.space(path.parent), advance)
