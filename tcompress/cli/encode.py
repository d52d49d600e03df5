"""`tcompress encode`"""

import os
from pathlib import Path
from typing import Any

import click

from tcompress.cli import options, show
from tcompress.errors import InputError
from tcompress.files.encode import FilePlan, encode_file, plan_file
from tcompress.files.inputs import as_paths
from tcompress.sources.formats.suffixes import format_of_suffix
from tcompress.sources.output import check_target


def parse_chunks(text: str) -> dict[str, int] | tuple[int, ...]:
    """
    >>> parse_chunks("time=1, lev=10"), parse_chunks("1,90,180")
    ({'time': 1, 'lev': 10}, (1, 90, 180))
    """
    if "=" not in text:
        return options.parse_shape(text)
    chunks: dict[str, int] = {}
    for word in text.split(","):
        dim, _, length = map(str.strip, word.rpartition("="))
        if not dim or not length.isdecimal():
            raise ValueError(f"{word.strip()!r} is not a dimension with a length, as in time=1")
        if chunks.setdefault(dim, int(length)) != int(length):
            raise ValueError(f"there are two lengths for {dim}")
    return chunks


@click.command()
@click.argument("sources", nargs=-1, required=True, type=options.PATH)
@options.output_option("A .tcz file, a filtered .nc or .h5 file, or a folder.")
@options.bound_options
@click.option("--ratio", type=float, help="Find the tightest --range-error that reaches this ratio.")
@options.source_options
@click.option(
    "--chunks",
    metavar="DIM=N,...",
    callback=options.parsed(parse_chunks),
    help="A chunk's lengths, as in time=1,lev=10, or one for each axis, as in 1,90,180.",
)
@options.work_options
@click.option("--scheduler", metavar="ADDRESS", help="Encode on this Dask cluster, which sees the same files.")
@click.option("-n", "--dry-run", is_flag=True, help="Show what each variable would get, and write nothing.")
@options.overwrite_option
@options.json_option
def encode(
    sources: tuple[Path, ...], output: Path | None, dry_run: bool, overwrite: bool, as_json: bool, **given: Any
) -> None:
    """Compress netCDF, HDF5, .npy or raw files.

    Name at least one bound; all that are named hold. A bound is for every field, or, as in
    --abs-error T=0.01, for one variable, where it replaces the same option's value for the file.
    Coordinates, integers and small variables stay exact unless they are named.
    """
    keywords, paths = options.as_keywords(given), as_paths(sources)
    for path in paths:  # before any work, since a stray word is often an output or a variable's name
        if not path.exists():
            hint = "; the output goes after -o, and names in a list take commas" * (path != sources[0])
            raise InputError(f"there is no file {path}{hint}")
    jobs = [paths] if "concat" in keywords else [[path] for path in paths]
    targets = [target_for(job, output, len(jobs)) for job in jobs]
    if len(set(targets)) < len(targets):
        raise InputError(f"two of the files would become {max(targets, key=targets.count)}")
    for target in targets if not dry_run else ():
        check_target(target, overwrite, paths)
    if (scheduler := keywords.pop("scheduler", None)) and not dry_run:
        from tcompress.plugins.dask import connect

        keywords["cluster"] = click.get_current_context().with_resource(connect(scheduler))
    results: list[Any] = []
    for job, target in zip(jobs, targets):
        with show.progress_bar() as progress:
            if dry_run:
                results.append(plan_file(job, target, progress=progress, **keywords))
            else:
                results.append(encode_file(job, target, overwrite=overwrite, progress=progress, **keywords))
        if not as_json:
            (print_plan if dry_run else show.print_summary)(results[-1])
    if as_json:
        show.print_json(results if len(results) > 1 else results[0])
    if refusals := [result.refusal for result in results if dry_run and result.refusal]:
        raise InputError(refusals[0])


def target_for(paths: list[Path], output: Path | None, jobs: int) -> Path:
    if output is not None and not output.is_dir():
        if jobs > 1:
            raise InputError("several files go into one only with --concat DIMENSION; or give -o a folder, as in out/")
        return output
    # A suffix that names no format may be a step's number or a part of a date.
    stems = [path.stem if format_of_suffix(path) else path.name for path in paths]
    shared = os.path.commonprefix(stems)  # noqa: RUF071  (these are names, not paths)
    stem = shared if len(paths) == 1 else shared.rstrip("0123456789_-.:") or "joined"
    return (output or paths[0].parent) / f"{stem}.tcz"


def print_plan(plan: FilePlan) -> None:
    rows = [
        [
            each.name,
            show.size_text(each.raw_bytes),
            f"{each.minimum:.6g} to {each.maximum:.6g}",
            show.bounds_text(each.bounds),
            "" if each.max_error is None else f"{each.max_error:.3g}",
            show.kept_text(each.keep_zeros, each.sentinels),
            ", ".join(each.coords),
        ]
        for each in plan.variables
        if not each.exact
    ]
    if rows:
        show.print_table(["variable", ">size", "values", "bound", ">error allowed", "kept exact", "mesh"], rows)
    show.print_groups("exact", ((each.name, each.exact) for each in plan.variables if each.exact))
    show.print_groups("carried untouched", plan.carried.items())
    for note in plan.notes:
        show.say(f"note: {note}")
    show.say(f"dry run: {plan.target} was not written")
