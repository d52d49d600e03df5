"""A compressed file back to netCDF, HDF5, .npy or raw binary."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.base.names import local_name
from tcompress.errors import CorruptError, InputError
from tcompress.files.archives.interface import Archive, ArchivedVariable
from tcompress.files.archives.losses import marks_of
from tcompress.files.archives.members import Members
from tcompress.files.archives.opening import open_archive
from tcompress.files.archives.origin import Origin, distinct
from tcompress.files.decoding.coarse import Coarsening, coarsened
from tcompress.files.decoding.selection import FillValues, Picks, contents_of, refuse_to_drop, select, with_fill_values
from tcompress.files.labels.picking import Labels, with_labels
from tcompress.files.options import find
from tcompress.files.work import Progress, Work
from tcompress.sources.access.tiles import copy
from tcompress.sources.formats.export import ExportContents
from tcompress.sources.formats.interface import Format
from tcompress.sources.formats.suffixes import EXPORTS, FOREIGN_SUFFIXES, GENERIC_SUFFIXES, format_of_suffix
from tcompress.sources.formats.zarr.store import is_plain_folder
from tcompress.sources.output import PathLike, new_file, new_files


def decode_file(
    source: PathLike,
    target: PathLike,
    *,
    variables: Sequence[str] | None = None,
    slices: Picks | None = None,
    sel: Labels | None = None,
    coarsen: Coarsening | None = None,
    fill_value: FillValues = None,
    tier: int | None = None,
    format: str | None = None,
    split: bool = False,
    member: str | None = None,
    allow_lost: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    memory: int = DEFAULT_MEMORY,
    progress: Progress | None = None,
) -> list[Path]:
    """Restore the file that was encoded, or write a part of it or another format. Return the paths written.

    Args:
        source: a .tcz file, or a filtered netCDF-4 or HDF5 file.
        target: the file to write or, with `split`, the folder.
        variables: names or patterns; their coordinates come along.
        slices: a slice or an index for each dimension's name or axis's number.
        sel: a slice or one value for each coordinate's name, as in xarray; both ends of a slice count.
        coarsen: average boxes of so many cells, along every dimension of the fields or those named.
        fill_value: a missing value that the file does not declare, for `coarsen` to leave out.
        tier: read only up to this tier, from 0 for the coarsest. The values then keep that tier's bounds.
        format: "netcdf", "hdf5", "zarr", "npy" or "raw". By default the suffix tells, or else the source's format.
        split: give files that were joined back one by one, in the folder `target`.
        member: give back only the joined file of this name, as `target` or in that folder.
        allow_lost: write a recovered file, though it holds missing values where data was lost.
        overwrite: replace `target` if it exists.
        workers: threads; by default one for each core.
        memory: about how many bytes to use.
        progress: called with a stage's name, its bytes done, and its bytes in all.
    """
    source, target, work = Path(source), Path(target), Work.of(workers, memory, progress)
    words = [variables] if isinstance(variables, str) else variables
    if fill_value is not None and coarsen is None:
        raise InputError("--fill-value tells --coarsen what to leave out, and goes only with that")
    with open_archive(source, work, or_marked=True, tier=tier) as archive:
        file, origin = archive.variables, archive.origin
        slices = with_labels(slices, sel, file, words)
        is_whole = not words and not slices and coarsen is None
        if not allow_lost:
            refuse_lost([name for word in words for name in find(word, file)] if words else file, file)
        if split or member is not None:
            if origin is None or not is_whole or format:
                raise InputError(
                    f"{'--split' if split else '--member'} gives back whole encoded files, "
                    "so it takes no --var, --slice, --coarsen or --format"
                )
            if len(file) != origin.variables:
                raise InputError(f"{source} no longer has just the variables of its sources; decode it without --split")
            if member is not None:
                return [decode_member(archive, origin, member, source, target, overwrite)]
            return decode_split(archive, origin, source, target, overwrite)
        with new_file(target, overwrite, [source]) as draft:
            family = output_family(target, format, origin)
            if not (is_whole and archive.restore(draft, family)):
                if target.suffix.lower() in FOREIGN_SUFFIXES:
                    raise InputError(f"only the whole source is a {target.suffix} file; use .nc, .h5, .npy or .raw")
                if family not in EXPORTS:
                    raise InputError(f"the format {family} needs a newer tcompress; use .nc, .h5, .npy or .raw")
                if not words:
                    whole = "--split" if origin and origin.concat else "decoding it whole, in its own format,"
                    refuse_to_drop(archive.carried, f"{whole} keeps those, and --var '*' leaves them out")
                companions = not EXPORTS[family].is_single_array
                if coarsen is None:
                    chosen = select(file, words, slices or {}, companions)
                else:
                    stored = with_fill_values(archive.reducible("--coarsen"), fill_value)
                    chosen = coarsened(select(stored, words, slices or {}, companions), coarsen, stored)
                for name, mark in marks_of(archive, chosen).items():
                    chosen[name] = replace(chosen[name], attrs=mark.applied(chosen[name].attrs))
                export(draft, EXPORTS[family], contents_of(archive, chosen), work)
    return [target]


def refuse_lost(names: Iterable[str], file: Mapping[str, ArchivedVariable]) -> None:
    if lost := next((file[name] for name in names if file[name].lost), None):
        raise CorruptError(f"{lost.name} has lost {lost.lost[0]}; --allow-lost writes it with missing values there")


def output_family(target: Path, format: str | None, origin: Origin | None) -> str:
    """Choose the family of format to write: the one asked for, else the suffix's, else the source's."""
    suffix, named = target.suffix.lower(), format_of_suffix(target)
    family, own = named.family if named else None, origin.format.family if origin else None
    if suffix == ".tcz":
        raise InputError(f"{target} would hold decoded data; give it another suffix")
    if format is not None and format not in EXPORTS:
        raise InputError(f"format must be one of {', '.join(EXPORTS)}, not {format!r}")
    if (
        origin
        and origin.format.is_restored
        and suffix == Path(origin.files[0].name).suffix.lower()
        and format in (None, own)
    ):
        return origin.format.family
    if format and family not in (None, format) and suffix not in GENERIC_SUFFIXES:
        raise InputError(f"{target} would hold {format}, which its suffix denies; use {EXPORTS[format].suffixes[0]}")
    if suffix in FOREIGN_SUFFIXES or not (chosen := format or family or own):
        raise InputError(f"the suffix of {target} names no format to write; use .nc, .h5, .npy or .raw")
    return chosen


def decode_member(archive: Archive, origin: Origin, name: str, source: Path, target: Path, overwrite: bool) -> Path:
    place = Members(origin).named(name)
    path = target / local_name(name) if is_plain_folder(target) else target
    alone = replace(origin, files=origin.files[place : place + 1])
    if not alone.format.belongs_to(output_family(path, None, alone)):
        raise InputError(f"a member comes back in its own format, so {path} needs the suffix of {name}")
    with new_file(path, overwrite, [source]) as draft:
        archive.restore_each([draft], place)
    return path


def decode_split(archive: Archive, origin: Origin, source: Path, folder: Path, overwrite: bool) -> list[Path]:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--split writes into a folder, and {folder} is not one")
    paths, is_new = [folder / name for name in distinct([each.name for each in origin.files])], not folder.exists()
    folder.mkdir(exist_ok=True)
    try:
        with new_files(paths, overwrite, [source]) as drafts:
            archive.restore_each(drafts)
    except BaseException:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
        raise
    return paths


def export(path: Path, format: Format, contents: ExportContents, work: Work) -> None:
    advance = work.stage("decode", sum(variable.nbytes for variable in contents.variables.values()))
    with format.export(path, contents) as slots:
        for name, variable in contents.variables.items():
            copy(variable.values, variable.grain, slots[name], work.space(path.parent), advance)
