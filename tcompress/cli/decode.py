"""`tcompress decode`"""

import re
from functools import partial
from pathlib import Path
from typing import Any

import click

from tcompress.base.names import local_name
from tcompress.cli import options, show
from tcompress.cli.trees import run_on_tree
from tcompress.errors import InputError
from tcompress.files.decoding.coarse import Coarsening
from tcompress.files.decoding.decode import decode_file
from tcompress.files.decoding.selection import FillValues
from tcompress.files.decoding.subsets import Picks
from tcompress.files.summary import summarize_file
from tcompress.files.trees.decode import decode_tree
from tcompress.sources.formats.registry import format_named
from tcompress.sources.formats.suffixes import EXPORTS, format_of_suffix
from tcompress.sources.formats.zarr.store import is_plain_folder, size_and_time


def parse_slices(given: tuple[str, ...]) -> dict[str | int, slice | int]:
    """
    >>> parse_slices(("time=0:10,z=5",)), parse_slices(("::2,-1",))
    ({'time': slice(0, 10, None), 'z': 5}, {0: slice(None, None, 2), 1: -1})
    """
    picks: dict[str | int, slice | int] = {}
    for axis, word in enumerate(options.split_names(tuple(text.strip("[]") for text in given))):
        dim, _, text = (part.replace(" ", "") if i else part.strip() for i, part in enumerate(word.rpartition("=")))
        if not re.fullmatch(r"-?\d+|(-?\d+)?(:(-?\d+)?){1,2}", text):
            raise ValueError(f"{word!r} is not an index or a range of indices, such as z=5 or time=0:10:2")
        if dim in picks:
            raise ValueError(f"{dim} is sliced twice")
        ends = [int(end) if end else None for end in text.split(":")]
        picks[dim or axis] = slice(*ends) if ":" in text else int(text)
    return picks


def parse_factors(given: tuple[str, ...]) -> int | dict[str | int, int]:
    """
    >>> parse_factors(("4",)), parse_factors(("lat=4,lon=2",))
    (4, {'lat': 4, 'lon': 2})
    """
    factors: dict[str | int, Any] = parse_slices(given)
    if not all(isinstance(factor, int) for factor in factors.values()):
        raise ValueError("factors are whole numbers, as in 4, lat=4,lon=4 or 1,4,4")
    return factors[0] if list(factors) == [0] else factors


slice_option = click.option(
    "--slice",
    "slices",
    multiple=True,
    metavar="DIM=A:B,...",
    callback=options.parsed(parse_slices),
    help="Only these indices, as in time=0:10,z=5 or 0:10,:,5.",
)


fill_value_option = options.per_variable("fill_value", "A value to leave out, which the file does not declare missing.")


@click.command()
@click.argument("source", type=options.PATH)
@options.output_option("The file to write or, for a folder or with --split, the folder.")
@options.variables_option("Only this variable, with its coordinates.")
@slice_option
@options.sel_option
@click.option(
    "--coarsen",
    multiple=True,
    metavar="[DIM=]N,...",
    callback=options.parsed(parse_factors),
    help="Average boxes of N cells, as in 4 or lat=4,lon=4.",
)
@fill_value_option
@options.tier_option
@click.option("--format", type=click.Choice(list(EXPORTS), False), help="[default: by the suffix, or the source's]")
@click.option("--split", is_flag=True, help="Give joined files back one by one.")
@click.option("--member", metavar="NAME", help="Give back only the joined file of this name.")
@click.option("--allow-lost", is_flag=True, help="Write a recovered file, with missing values where data was lost.")
@options.work_options
@options.overwrite_option
@options.json_option
def decode(
    source: Path,
    output: Path | None,
    variables: list[str] | None,
    slices: Picks | None,
    sel: dict[str, Any] | None,
    coarsen: Coarsening | None,
    fill_value: FillValues,
    tier: int | None,
    format: str | None,
    split: bool,
    member: str | None,
    allow_lost: bool,
    workers: int | None,
    memory: int,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Restore the original file, or write a part of it. Given a packed folder, restore that."""
    if source.is_dir():
        if any((variables, slices, sel, coarsen, fill_value, format, split, member, allow_lost)):
            raise InputError("a folder is restored whole; for a part or another format, decode one of its files")
        if output is None:
            raise InputError("a folder is restored into another; name that with -o, as in -o restored/")
        if tier is not None:
            raise InputError("a folder is restored at its full accuracy; --tier is for decoding one of its files")
        run_on_tree(partial(decode_tree, source, output, overwrite=overwrite, workers=workers, memory=memory), as_json)
        return
    if tier is not None and output is None:
        raise InputError("give -o a name for the tier, so that nobody takes it for the file at full accuracy")
    if split or member is not None:
        output = output or source.parent
    elif output is None or is_plain_folder(output):
        if any(given is not None for given in (variables, slices, sel, coarsen, tier)):
            raise InputError("give -o a name for the part, so that nobody takes it for the whole")
        output = (output or source.parent) / local_name(default_name(source, format))
        if output.exists() and not overwrite:
            raise InputError(f"{output} exists, and may be the original; give -o another name, or --force")
    with show.warnings_as_notes(), show.progress_bar() as progress:
        paths = decode_file(
            source,
            output,
            variables=variables,
            slices=slices,
            sel=sel,
            coarsen=coarsen,
            fill_value=fill_value,
            tier=tier,
            format=format,
            split=split,
            member=member,
            allow_lost=allow_lost,
            overwrite=overwrite,
            workers=workers,
            memory=memory,
            progress=progress,
        )
    size = sum(size_and_time(path)[0] for path in paths)
    if as_json:
        show.print_json({"paths": list(map(str, paths)), "bytes": size})
    else:
        show.say(f"{paths[0] if len(paths) == 1 else f'{len(paths):,} files in {output}'}: {show.size_text(size)}")


def default_name(source: Path, format: str | None) -> str:
    """Put the original's suffix in the place of .tcz."""
    if format:
        return source.stem + EXPORTS[format].suffixes[0]
    summary = summarize_file(source)
    names = summary.source_files if summary.source_format and format_named(summary.source_format).is_restored else []
    if names and not format_of_suffix(Path(names[0])):
        return source.stem
    return source.stem + (Path(names[0]).suffix if names else ".nc")
